package vmm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Guest is a running guest's memory, by physical address, as another process than its shim sees it.
type Guest struct {
	// Layout is where its kernel keeps its processes: see kernel/guest-layout.c.
	Layout  string
	regions []region
	files   []*os.File
}

type region struct {
	start int64
	*io.SectionReader
}

// Examine opens the guest of a QEMU that Launch has started.
func Examine(pid int) (_ *Guest, err error) {
	arguments, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if err != nil {
		return nil, err
	}
	g := &Guest{}
	defer func() {
		if err != nil {
			g.Close()
		}
	}()
	uses := func(descriptor int) bool {
		return strings.Contains(string(arguments), "mem-path="+inherited(descriptor)+",")
	}
	theirs := func(descriptor int) string { return fmt.Sprintf("/proc/%d/fd/%d", pid, descriptor) }
	layoutPath := Config{VCPUs: 2}.LayoutPath()
	if uses(rootDescriptor) {
		layoutPath = theirs(layoutDescriptor)
	} else if strings.Contains(string(arguments), ",maxcpus=1\x00") {
		layoutPath = Config{VCPUs: 1}.LayoutPath()
	}
	layout, err := g.open(layoutPath)
	if err != nil {
		return nil, err
	}
	const longestLayout = 4 << 10
	text, err := io.ReadAll(io.LimitReader(layout, longestLayout))
	if err != nil {
		return nil, err
	}
	g.Layout = string(text)
	ram, err := g.open(theirs(memoryDescriptor))
	if err != nil {
		return nil, err
	}
	var spare *io.SectionReader
	if uses(spareDescriptor) {
		if spare, err = g.open(theirs(spareDescriptor)); err != nil {
			return nil, err
		}
	}
	g.regions = placeMemory(ram, spare)
	return g, nil
}

// placeMemory follows q35: RAM that would reach the PCI hole goes on at 4 GiB, and added memory at the next GiB after all that.
func placeMemory(ram, spare *io.SectionReader) []region {
	const hole, gib = 0xb000_0000, 1 << 30
	low := ram.Size()
	if low >= hole {
		low = 2 * gib
	}
	high := ram.Size() - low
	regions := []region{{0, io.NewSectionReader(ram, 0, low)}, {4 * gib, io.NewSectionReader(ram, low, high)}}
	if spare != nil {
		regions = append(regions, region{(4*gib + high + gib - 1) &^ (gib - 1), spare})
	}
	return regions
}

// open does not trust QEMU to have left a plain file under a descriptor.
func (g *Guest) open(path string) (*io.SectionReader, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	g.files = append(g.files, file)
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, fmt.Errorf("%s is no plain file", path))
	}
	return io.NewSectionReader(file, 0, info.Size()), nil
}

// ReadAt allocates no page: one that the guest has not touched reads as zeroes.
func (g *Guest) ReadAt(to []byte, address int64) (int, error) {
	for _, r := range g.regions {
		if address >= r.start && address-r.start < r.Size() {
			return r.ReadAt(to, address-r.start)
		}
	}
	return 0, fmt.Errorf("the guest has no memory at %#x", uint64(address))
}

// Close lets go of the memory.
func (g *Guest) Close() {
	for _, file := range g.files {
		_ = file.Close()
	}
}
