package vmm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// imageBlock is the grain of an image's holes. A finer one would cost Load more calls than it spares bytes.
const imageBlock = 16 << 10

// Save writes the memory of a guest that has stopped to an empty file, with holes for its zeroes.
func (m *Memory) Save(image *os.File) error {
	if err := image.Truncate(m.size); err != nil {
		return err
	}
	block, zeroes := make([]byte, imageBlock), make([]byte, imageBlock)
	return eachExtent(m.file, func(start, end int64) error {
		for offset := start &^ (imageBlock - 1); offset < end; offset += imageBlock {
			_, err := m.file.ReadAt(block, offset)
			if err == nil && !bytes.Equal(block, zeroes) {
				_, err = image.WriteAt(block, offset)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Load copies an image into memory that no guest has used, and takes the pages from a NUMA node.
func (m *Memory) Load(ctx context.Context, image *os.File, node int) error {
	info, err := image.Stat()
	if err != nil {
		return err
	}
	if info.Size() != m.size {
		return fmt.Errorf("the image has %d bytes, and the guest %d", info.Size(), m.size)
	}
	// A file of huge pages can be written only through a mapping.
	mapping, err := unix.Mmap(int(m.file.Fd()), 0, int(m.size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("mapping the guest's memory: %w", err)
	}
	err = onNode(node, func() error {
		return eachExtent(image, func(start, end int64) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			_, err := image.ReadAt(mapping[start:end], start)
			return err
		})
	})
	return errors.Join(err, unix.Munmap(mapping))
}

// eachExtent visits the parts of a file that are not holes.
func eachExtent(file *os.File, visit func(start, end int64) error) error {
	for end := int64(0); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err == nil {
			end, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err == nil {
			err = visit(start, end)
		}
		if err != nil {
			return err
		}
	}
}
