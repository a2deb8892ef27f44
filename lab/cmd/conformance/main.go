// conformance runs critest on a lab node for runc and for fastiov, and compares the two. docs/conformance.md has the method.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"fastiov/lab/internal/registry"
	"fastiov/lab/machine"
	"fastiov/lab/node"
)

const (
	outputFolder   = "out/conformance"
	exceptionsPage = "docs/conformance.md"
)

// The specs reach a pod from the node, and by its host ports, so its eth0 is on runc's bridge. Its VF is the second interface.
const twoNetworks = `sed 's/10.88.0.0/10.87.0.0/; s/cni0/cni1/; s/"name": "bridge"/"name": "guests"/' /etc/cni/net.d/90-bridge.conflist >/etc/cni/fastiov.d/10-bridge.conflist
	printf 'version = 3\n[plugins."io.containerd.cri.v1.runtime".cni]\nmax_conf_num = 2\n' >/etc/containerd/conf.d/conformance.toml
	systemctl restart containerd`

func main() {
	programs := flag.String("programs", "", "the `folder` with critest")
	focus := flag.String("focus", "", "run only the specs that match this `pattern`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *programs, *focus)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, programs, focus string) (err error) {
	page, err := os.ReadFile(exceptionsPage)
	if err = errors.Join(err, os.MkdirAll(outputFolder, 0o755)); err != nil {
		return err
	}
	lab, err := machine.Open()
	if err != nil {
		return err
	}
	if !lab.Running() {
		if err := lab.Up(ctx, machine.Options{MemoryBytes: 3 << 30, Config: []byte("[memory]\nhuge_pages = '1GiB'\n"), Progress: os.Stdout}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, lab.Down(context.WithoutCancel(ctx))) }()
	}
	if err := prepare(ctx, lab, programs); err != nil {
		return err
	}
	control, err := critest(ctx, lab, "runc", focus)
	if err != nil {
		return err
	}
	ours, err := critest(ctx, lab, "fastiov", focus)
	if err != nil {
		return err
	}
	return judge(os.Stdout, control, ours, string(page))
}

func prepare(ctx context.Context, lab *machine.Lab, programs string) error {
	suite, suiteErr := os.ReadFile(filepath.Join(programs, "critest"))
	effectiveUID, programErr := os.ReadFile(filepath.Join(programs, "effective-uid"))
	images, err := registry.New(".", standIns(effectiveUID))
	if err = errors.Join(suiteErr, programErr, err); err != nil {
		return err
	}
	address, err := lab.Serve(0, images)
	if err != nil {
		return err
	}
	script := "install /dev/stdin /var/tmp/critest\n" + registry.Use(address) + "\n" + twoNetworks
	_, err = node.Node{Shell: lab}.Run(ctx, script, bytes.NewReader(suite))
	return err
}

func critest(ctx context.Context, lab *machine.Lab, handler, focus string) (outcomes, error) {
	stem := filepath.Join(outputFolder, handler)
	fmt.Printf("Running critest for %s: its log is %s.log\n", handler, stem)
	log, err := os.Create(stem + ".log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// A spec that fails is in the report. The node's /tmp is a tmpfs, where the specs' volumes would be unlike a user's.
	command := lab.Command(ctx, fmt.Sprintf(`cd /var/tmp; rm -f report.json
		TMPDIR=/var/tmp ./critest --runtime-handler %s --ginkgo.focus %s --ginkgo.skip benchmark --ginkgo.v --ginkgo.no-color \
			--ginkgo.timeout 3h --ginkgo.json-report report.json >&2
		cat report.json`, handler, node.Quote(focus)))
	command.Stderr = log
	report, err := command.Output()
	if err = errors.Join(err, os.WriteFile(stem+".json", report, 0o644)); err != nil {
		return nil, fmt.Errorf("critest for %s: %w", handler, err)
	}
	return readReport(report)
}
