// Package machine runs the lab: one FastIOV OS node in QEMU, or two, with emulated SR-IOV NICs, in a network
// namespace that has no route out.
//
// The QEMU process is the lab. It alone holds the network namespace and a mount namespace of the build
// root, and every other command joins those two, so they vanish with it. Its files are in out/lab.
// All of this needs root, and works both on the host and inside the build root.
package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// stateDir is relative to the checkout, which is the working directory of every tool that the lab runs.
// That makes it valid on both sides of the build root, and keeps socket paths short.
const stateDir = "out/lab"

// The files of one node, for Lab.file.
const (
	consoleLog    = "console.log"
	qemuLog       = "qemu.log"
	processFile   = "qemu.pid"
	monitorSocket = "qmp.sock"
	diskFile      = "disk.qcow2"
	firmwareVars  = "efi-vars.fd"
	credentialDir = "credentials"
	sshConfig     = "ssh_config"
	sshKey        = "id_ed25519"
)

const (
	imageFile    = "out/fastiov.raw"
	emulator     = "out/lab-emulator"
	extensionDir = "out/lab-extension"
)

// ErrDown is the error of whatever needs a running lab and finds none.
var ErrDown = errors.New("the lab is not up: run `lab up`")

// Lab is the lab of one checkout, running or not. It keeps no state, so several processes can share a lab.
type Lab struct {
	checkout    string
	inBuildRoot bool
	// first is set for the second node.
	first *Lab
}

// Second returns another node, on this one's two networks. It can be up only while this one is.
func (l *Lab) Second() *Lab { return &Lab{l.checkout, l.inBuildRoot, l} }

// number is 1 or 2.
func (l *Lab) number() int { return map[bool]int{true: 1, false: 2}[l.first == nil] }

// file returns the path of one of this node's files, relative to the checkout.
func (l *Lab) file(name string) string {
	if l.first != nil {
		return filepath.Join(stateDir, "second", name)
	}
	return filepath.Join(stateDir, name)
}

// Open finds the checkout that holds this program or, failing that, the working directory.
func Open() (*Lab, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("finding this program: %w", err)
	}
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working directory: %w", err)
	}
	checkout, ok := findCheckout(filepath.Dir(program), dir)
	if !ok {
		return nil, fmt.Errorf("neither %s nor %s is in a FastIOV OS checkout", program, dir)
	}
	return &Lab{checkout: checkout, inBuildRoot: checkout == "/src" && exists("/etc/fastiov-packages")}, nil
}

func findCheckout(starts ...string) (string, bool) {
	for _, dir := range starts {
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if exists(filepath.Join(dir, "build/enter")) && exists(filepath.Join(dir, "mkosi.conf")) {
				return dir, true
			}
		}
	}
	return "", false
}

// Running reports whether the node's QEMU is alive. The node may still be booting.
func (l *Lab) Running() bool {
	_, ok := l.qemu()
	return ok
}

// Accelerator returns "kvm" if the CPU shows hardware virtualisation, and otherwise "tcg".
// It never looks at /dev/kvm, which may exist where it must not be used.
func (l *Lab) Accelerator() string {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // Emulation is the safe answer if this is unreadable.
	return accelerator(string(cpuinfo))
}

func accelerator(cpuinfo string) string {
	words := strings.Fields(cpuinfo)
	if slices.Contains(words, "svm") || slices.Contains(words, "vmx") {
		return "kvm"
	}
	return "tcg"
}

func (l *Lab) path(name string) string { return filepath.Join(l.checkout, name) }

// tool returns a command that runs in the build root, outside the lab's network.
func (l *Lab) tool(ctx context.Context, name string, args ...string) *exec.Cmd {
	if !l.inBuildRoot {
		name, args = l.path("build/enter"), append([]string{name}, args...)
	}
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = l.checkout
	return cmd
}

// run runs a command, and returns what it printed. Its error holds what the command said on stderr.
func run(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if said := strings.TrimSpace(stderr.String()); err != nil && said != "" {
		err = fmt.Errorf("%w: %s", err, said)
	}
	return strings.TrimSpace(string(out)), err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
