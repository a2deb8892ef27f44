package machine

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	// MaxPFs is enough for 200 pods, at 7 VFs each.
	MaxPFs = 29
	// NoPFs, as Options.PFs, makes a node without any SR-IOV NIC.
	NoPFs = -1
	// DefaultMemory is the size of a node for which none is given.
	DefaultMemory = 6 * gib

	minMemory = 1 * gib
	// spareMemory is what a node must leave to the machine that runs it.
	spareMemory = 3 * gib
	// emulatorMemory is for QEMU's translated code and its heap.
	emulatorMemory = 1536 * mib
)

// Options describe a node. The zero value is a node with one PF and DefaultMemory.
type Options struct {
	// PFs is the number of emulated igb NICs.
	PFs         int
	MemoryBytes int64
	// Config is the node's node.toml. Unless it sets timeouts itself, the lab adds generous ones.
	Config []byte
	// NUMANodes is 1 or 2. With 2, processors, memory and PFs are split between them.
	NUMANodes int
	// CPUs is 0 for as many as this machine has, within the lab's bounds.
	CPUs int
	// SMT gives each core two threads.
	SMT bool
	// Progress gets a line for each stage of the boot.
	Progress io.Writer
}

// Sized describes a node that holds so many pods, VFs and MiB of guests, and prints its progress.
func Sized(pods, vfs, poolMiB int) Options {
	const vfsPerPF, systemMiB, mibPerPod = 7, 1792, 16
	return Options{
		PFs: max(1, (vfs+vfsPerPF-1)/vfsPerPF), MemoryBytes: int64(poolMiB+systemMiB+pods*mibPerPod) * mib,
		Config: fmt.Appendf(nil, "[memory]\nhuge_pages = \"%dMiB\"\n", poolMiB), Progress: os.Stdout,
	}
}

// resolve fills in the defaults, and refuses a node that can't be had with that much memory available.
func (o Options) resolve(available int64) (Options, error) {
	if o.PFs < NoPFs || o.PFs > MaxPFs {
		return o, fmt.Errorf("a node has 0 to %d PFs, not %d", MaxPFs, o.PFs)
	}
	o.PFs = max(cmp.Or(o.PFs, 1), 0)
	o.NUMANodes = cmp.Or(o.NUMANodes, 1)
	o.MemoryBytes = cmp.Or(o.MemoryBytes, DefaultMemory)
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	switch fits := max(available-spareMemory-emulatorMemory, 0); {
	case o.NUMANodes != 1 && o.NUMANodes != 2:
		return o, fmt.Errorf("a node has 1 or 2 NUMA nodes, not %d", o.NUMANodes)
	case o.MemoryBytes < minMemory:
		return o, fmt.Errorf("a node needs at least %dM of memory, not %dM", minMemory/mib, o.MemoryBytes/mib)
	case o.MemoryBytes > fits:
		return o, fmt.Errorf("a node of %dM would leave this machine less than %dG free: at most %dM fits now",
			o.MemoryBytes/mib, spareMemory/gib, fits/mib)
	}
	return o, nil
}

// ParseSize reads a memory size such as 6G, 1.5GiB or 4096M. All units are binary.
func ParseSize(text string) (int64, error) {
	size := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(text), "B"), "I")
	for suffix, unit := range map[string]float64{"M": mib, "G": gib} {
		digits, found := strings.CutSuffix(size, suffix)
		if n, err := strconv.ParseFloat(digits, 64); found && err == nil && n*unit >= 1 && n < 1<<30 {
			return int64(n * unit), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size: give a number and M or G, such as 6G", text)
}

// availableMemory reads MemAvailable, in bytes, from the text of /proc/meminfo.
func availableMemory(meminfo string) (int64, error) {
	_, rest, _ := strings.Cut(meminfo, "MemAvailable:")
	var kib int64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("reading MemAvailable in /proc/meminfo: %w", err)
	}
	return kib << 10, nil
}
