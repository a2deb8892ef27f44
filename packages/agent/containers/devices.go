package containers

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/bpf"
)

// standardDevices are the character devices that crun allows every container, beside pseudo-terminals:
// null, zero, full, random, urandom, tty, console, ptmx and net/tun.
var standardDevices = [][2]int32{{1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {5, 0}, {5, 1}, {5, 2}, {10, 200}}

const pseudoTerminalMajor = 136

// standardFilter lets a process make any device node, and open only the standard ones.
func standardFilter() []bpf.Instruction {
	// The registers. The request is a struct bpf_cgroup_dev_ctx.
	const verdict, request, access, major, minor = 0, 1, 2, 3, 4
	const opening = (unix.BPF_DEVCG_ACC_READ | unix.BPF_DEVCG_ACC_WRITE) << 16
	load := func(register uint8, offset int16) bpf.Instruction { return bpf.LoadWord(register, request, offset) }
	skipIf, allow, deny, exit := bpf.SkipIf, bpf.Set(verdict, 1), bpf.Set(verdict, 0), bpf.Exit

	program := []bpf.Instruction{
		load(access, 0), load(major, 4), load(minor, 8),
		skipIf(access, unix.BPF_JSET, opening, 2), allow, exit,
		skipIf(access, unix.BPF_JSET, unix.BPF_DEVCG_DEV_CHAR, 2), deny, exit,
		skipIf(major, unix.BPF_JNE, pseudoTerminalMajor, 2), allow, exit,
	}
	for _, device := range standardDevices {
		program = append(program, skipIf(major, unix.BPF_JNE, device[0], 3), skipIf(minor, unix.BPF_JNE, device[1], 2), allow, exit)
	}
	return append(program, deny, exit)
}

// loadedFilter is the filter's descriptor. crun would have the kernel verify its own for each container.
var loadedFilter = sync.OnceValues(func() (uint32, error) {
	return bpf.Load(unix.BPF_PROG_TYPE_CGROUP_DEVICE, unix.BPF_CGROUP_DEVICE, standardFilter())
})

// makeFilteredCgroup makes a cgroup whose processes can open only the standard devices.
func makeFilteredCgroup(path string) error {
	filter, err := loadedFilter()
	if err != nil {
		return fmt.Errorf("loading the device filter: %w", err)
	}
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	cgroup, err := unix.Open(path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(cgroup)
		_, err = bpf.Call(unix.BPF_PROG_ATTACH, &[...]uint32{uint32(cgroup), filter, unix.BPF_CGROUP_DEVICE, unix.BPF_F_ALLOW_MULTI})
	}
	if err != nil {
		return fmt.Errorf("filtering the devices of %s: %w", path, err)
	}
	return nil
}
