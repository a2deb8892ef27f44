// Package isolation takes cores away from the host, for dedicated pods.
//
// Only the kernel's command line can take a CPU off the tick, and ours is signed. So our kernel adds the words of an
// EFI variable to it, if they are these and no others: see kernel/patches/host.
package isolation

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/cpulist"
	"fastiov/packages/internal/device"
)

const (
	variable = "/sys/firmware/efi/efivars/FastIOVIsolation-3f0c7a52-91d4-4b6e-a827-5c1e6d40f107"
	// attributes begin the file: the variable is kept, and is seen both before and after the boot.
	attributes = "\x07\x00\x00\x00"
	// immutable is the flag with which efivarfs guards a variable that it does not know.
	immutable = 0x10
)

// Node is a machine.
type Node struct {
	// Root comes before every path.
	Root string
	Host device.Host
	Run  func(ctx context.Context, command ...string) error
}

// words returns what the command line needs for node.toml's list of CPUs.
func (n Node) words(list string) (string, error) {
	cores, err := n.Host.Cores(list)
	if len(cores) == 0 {
		return "", err
	}
	cpus := device.CPUsOf(cores)
	words := fmt.Sprintf(" nohz_full=%s isolcpus=domain,managed_irq,%[1]s irqaffinity=%s", cpulist.Format(cpus), cpulist.Format(cpulist.Without(n.Host.OnlineCPUs(), cpus)))
	// KVM leaves AVIC off. On the CPUs before x2AVIC it can lose an IPI to a vCPU that sleeps, as ordinary pods' do.
	if slices.Contains(n.Host.Processor().Flags, "x2avic") {
		words += " kvm_amd.avic=1"
	}
	return words, nil
}

// Prepare has the next boot set a list of CPUs aside, and no others. It writes to the firmware only if that is a change.
func (n Node) Prepare(list string) error {
	words, err := n.words(list)
	if err != nil {
		return fmt.Errorf("dedicated.cpus: %w", err)
	}
	path := n.Root + variable
	have, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = nil
	case string(have) == attributes+words:
		return nil
	default:
		err = remove(path)
	}
	if err == nil && words != "" {
		err = os.WriteFile(path, []byte(attributes+words), 0o644)
	}
	if err != nil {
		return fmt.Errorf("dedicated.cpus: storing it in the firmware: %w", err)
	}
	return nil
}

func remove(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if flags, err := unix.IoctlGetInt(int(file.Fd()), unix.FS_IOC_GETFLAGS); err == nil {
		_ = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, flags&^immutable) // The removal reports it.
	}
	return os.Remove(path)
}

// SetAside lists the CPUs that this boot has taken from the host. A pod may be on one that node.toml has lost since.
func (n Node) SetAside() []int {
	commandLine, _ := n.Host.Files.Read("/proc/cmdline") // It then has none of the words.
	words := ours.FindStringSubmatch(commandLine)
	if words == nil {
		return nil
	}
	named := cpulist.Parse(words[1])
	return slices.DeleteFunc(n.Host.OnlineCPUs(), func(cpu int) bool { return !slices.Contains(named, cpu) })
}

// Fence keeps the node's own services, and plain pods, off those. The scheduler puts nothing there, but a process could ask.
func (n Node) Fence(ctx context.Context) (err error) {
	quiet := n.SetAside()
	if len(quiet) == 0 {
		return nil
	}
	allowed := "AllowedCPUs=" + cpulist.Format(cpulist.Without(n.Host.OnlineCPUs(), quiet))
	for _, unit := range []string{"init.scope", "system.slice", "user.slice"} {
		err = errors.Join(err, n.Run(ctx, "systemctl", "set-property", "--runtime", unit, allowed))
	}
	return err
}

// Waits says whether the next boot would set other cores aside than this one has.
func (n Node) Waits(list string) bool {
	words, err := n.words(list)
	if err != nil {
		return false
	}
	commandLine, _ := n.Host.Files.Read("/proc/cmdline") // It then has none of the words.
	if words == "" {
		return ours.MatchString(commandLine)
	}
	return !strings.HasSuffix(commandLine, words)
}

var ours = regexp.MustCompile(` isolcpus=domain,managed_irq,([0-9,-]+) irqaffinity=[0-9,-]+( kvm_amd.avic=1)?$`)
