package vmm

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// fillStep bounds how long a fill holds the file's lock, which whoever maps the file needs too.
const fillStep = 16 << 20

// Memory is a guest's RAM: a new file of huge pages. The kernel zeroes each page before it becomes
// part of the file, so nothing that maps or pins it can ever see another tenant's data.
type Memory struct {
	file *os.File
	size int64
}

// NewMemory reserves huge pages, and allocates none. No later fault can find the pool empty.
func NewMemory(size int64) (*Memory, error) {
	memory, err := NewSpareMemory(size)
	if err != nil {
		return nil, err
	}
	if err := memory.reserve(size); err != nil {
		return nil, errors.Join(err, memory.Close())
	}
	return memory, nil
}

// NewSpareMemory reserves nothing: GrowMemory does that for the part that a guest gets.
func NewSpareMemory(size int64) (*Memory, error) {
	return newMemory("guest", unix.MFD_HUGETLB|unix.MFD_HUGE_2MB, size)
}

// NewPlainMemory is for a guest that no pod will use. It takes ordinary pages, as they are touched.
func NewPlainMemory(size int64) (*Memory, error) { return newMemory("template", 0, size) }

func newMemory(name string, flags int, size int64) (*Memory, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|flags)
	if err != nil {
		return nil, fmt.Errorf("creating the guest's memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), "guest memory")
	if err := file.Truncate(size); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Memory{file, size}, nil
}

// reserve maps the first bytes. The reservation of a shared mapping belongs to the file, and outlasts the mapping.
func (m *Memory) reserve(size int64) error {
	mapping, err := unix.Mmap(int(m.file.Fd()), 0, int(size), unix.PROT_NONE, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("reserving %d MiB of huge pages: %w", size>>20, err)
	}
	return unix.Munmap(mapping)
}

// Size is 0 for nil.
func (m *Memory) Size() int64 {
	if m == nil {
		return 0
	}
	return m.size
}

// Fill brings in, from a NUMA node, every page that the guest has not touched yet.
// It holds hugetlb's fault mutex, for which a vCPU may wait, so it must keep its priority.
func (m *Memory) Fill(ctx context.Context, node int) error {
	return onNode(node, func() error {
		for offset := int64(0); offset < m.size; {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			switch err := unix.Fallocate(int(m.file.Fd()), 0, offset, min(fillStep, m.size-offset)); {
			case err == nil:
				offset += fillStep
			case !errors.Is(err, unix.EINTR):
				return fmt.Errorf("allocating huge pages: %w", err)
			}
		}
		return nil
	})
}

// Close lets go of the memory. It returns to the pool when no process maps it.
func (m *Memory) Close() error {
	if m == nil {
		return nil
	}
	return m.file.Close()
}
