// Package exits counts a guest's exits, from the statistics that KVM keeps for each vCPU.
package exits

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/vmm"
)

// Reason is a kind of exit that KVM counts.
type Reason struct{ Name, statistic string }

// Other has the exits that KVM counts only in the total: above all MSR writes, which set timers and send IPIs.
const Other, Total = "other", "total"

// Reasons are in the order in which they are shown.
var Reasons = []Reason{
	{"hlt", "halt_exits"}, {"host-interrupt", "irq_exits"}, {"interrupt-window", "irq_window_exits"}, {"nmi-window", "nmi_window_exits"},
	{"page-fault", "pf_taken"}, {"port-io", "io_exits"}, {"mmio", "mmio_exits"}, {"hypercall", "hypercalls"}, {Other, ""}, {Total, "exits"},
}

// Counters are the vCPUs' statistics files.
type Counters []*os.File

// Open takes copies of the descriptors that QEMU keeps, which disturbs no vCPU.
func Open(qemuPID int) (c Counters, err error) {
	process, err := unix.PidfdOpen(qemuPID, 0)
	if err != nil {
		return nil, fmt.Errorf("finding QEMU: %w", err)
	}
	defer unix.Close(process)
	for theirs, name := range vmm.OpenFiles(qemuPID) {
		if !strings.HasPrefix(name, "anon_inode:kvm-vcpu-stats:") {
			continue
		}
		ours, err := unix.PidfdGetfd(process, theirs, 0)
		if err != nil {
			c.Close()
			return nil, fmt.Errorf("opening a vCPU's statistics: %w", err)
		}
		c = append(c, os.NewFile(uintptr(ours), "a vCPU's statistics"))
	}
	if c == nil {
		return nil, errors.New("QEMU has no vCPU")
	}
	return c, nil
}

// Close closes the files.
func (c Counters) Close() {
	for _, file := range c {
		_ = file.Close()
	}
}

// Counts has the sum over the vCPUs of each of KVM's statistics, by its name there.
type Counts map[string]uint64

// Read returns the counts since the guest's start on this node.
func (c Counters) Read() (Counts, error) {
	counts := Counts{}
	for _, file := range c {
		if err := counts.add(file); err != nil {
			return nil, fmt.Errorf("reading %s: %w", file.Name(), err)
		}
	}
	return counts, nil
}

// add reads the format of KVM_GET_STATS_FD.
func (c Counts) add(file io.ReaderAt) error {
	const largest = 64 << 10
	whole := make([]byte, largest)
	size, err := file.ReadAt(whole, 0)
	if !errors.Is(err, io.EOF) {
		return errors.Join(err, errors.New("it does not end"))
	}
	decode := func(offset uint64, into any) error {
		_, err := binary.Decode(whole[min(offset, uint64(size)):size], binary.NativeEndian, into)
		return err
	}
	var header struct{ Flags, NameSize, Count, IDOffset, DescriptionsOffset, DataOffset uint32 }
	if err := decode(0, &header); err != nil {
		return err
	}
	var description struct {
		Flags              uint32
		Exponent, Size     uint16
		Offset, BucketSize uint32
	}
	name, at := make([]byte, min(header.NameSize, largest)), uint64(header.DescriptionsOffset)
	for range header.Count {
		var value uint64
		fixed := uint64(binary.Size(description))
		if err := errors.Join(decode(at, &description), decode(at+fixed, name), decode(uint64(header.DataOffset)+uint64(description.Offset), &value)); err != nil {
			return err
		}
		word, _, _ := bytes.Cut(name, []byte{0})
		c[string(word)] += value
		at += fixed + uint64(len(name))
	}
	return nil
}

// Since returns the exits after an earlier reading, by the name of their Reason.
func (c Counts) Since(earlier Counts) map[string]uint64 {
	exits, named := map[string]uint64{}, uint64(0)
	for _, reason := range Reasons {
		if exits[reason.Name] = c[reason.statistic] - earlier[reason.statistic]; reason.Name != Total {
			named += exits[reason.Name]
		}
	}
	// An access to MMIO may count as a page fault too.
	exits[Other] = exits[Total] - min(named, exits[Total])
	return exits
}
