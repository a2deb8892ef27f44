package device

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"fastiov/packages/internal/hugepages"
)

const (
	numaNodes = "/sys/devices/system/node/"
	fastiovd  = "/sys/kernel/mm/fastiovd/"
)

// HugePages is one NUMA node's pool, in bytes.
type HugePages struct {
	Node        int
	Total, Free int64
}

func poolFolder(node int) string {
	return fmt.Sprintf("%snode%d/hugepages/hugepages-2048kB/", numaNodes, node)
}

// HugePages lists the pool of each NUMA node that has one, in the order of the nodes.
func (h Host) HugePages() []HugePages {
	var pools []HugePages
	for _, name := range h.entries(numaNodes) {
		node, err := strconv.Atoi(strings.TrimPrefix(name, "node"))
		if err != nil {
			continue
		}
		total, err := h.number(poolFolder(node) + "nr_hugepages")
		if err != nil {
			continue
		}
		free, _ := h.number(poolFolder(node) + "free_hugepages")
		pools = append(pools, HugePages{node, int64(total) * hugepages.Size, int64(free) * hugepages.Size})
	}
	slices.SortFunc(pools, func(a, b HugePages) int { return a.Node - b.Node })
	return pools
}

// HomeAmong returns the NUMA node whose huge pages serve a device: its own or, if that has none, the first. There must be a pool.
func (vf VF) HomeAmong(pools []HugePages) int {
	return pools[max(0, slices.IndexFunc(pools, func(pool HugePages) bool { return pool.Node == vf.NUMANode && pool.Total > 0 }))].Node
}

// NodeMemory returns all the memory of a NUMA node, its huge pages included.
func (h Host) NodeMemory(node int) (int64, error) {
	path := fmt.Sprintf("%snode%d/meminfo", numaNodes, node)
	text, err := h.Files.Read(path)
	if err != nil {
		return 0, err
	}
	var kib int64
	_, figure, _ := strings.Cut(text, "MemTotal:")
	if _, err := fmt.Sscan(figure, &kib); err != nil {
		return 0, fmt.Errorf("reading MemTotal in %s: %w", path, err)
	}
	return kib << 10, nil
}

// ReserveHugePages resizes a node's pool, and returns the size that the kernel could give it.
func (h Host) ReserveHugePages(node int, bytes int64) (int64, error) {
	path := poolFolder(node) + "nr_hugepages"
	want := int(bytes / hugepages.Size)
	got, err := hugepages.Reserve(want, func() (int, error) {
		if err := h.Files.Write(path, strconv.Itoa(want)); err != nil {
			return 0, err
		}
		return h.number(path)
	})
	return int64(got) * hugepages.Size, err
}

// KnownZero returns how much of a node's free pool fastiovd has zeroed.
func (h Host) KnownZero(node int) int64 {
	pages, _ := h.number(fmt.Sprintf("%snode%d/known_zero", fastiovd, node))
	return int64(pages) * hugepages.Size
}

// SetIdleZeroing starts fastiovd, or stops it and has it forget the pages that it has zeroed.
func (h Host) SetIdleZeroing(on bool) error {
	if on {
		return h.Files.Write(fastiovd+"paused", "0")
	}
	if err := h.Files.Write(fastiovd+"paused", "1"); err != nil {
		return err
	}
	return h.Files.Write(fastiovd+"forget", "1")
}

// IdleZeroing reports whether fastiovd is running.
func (h Host) IdleZeroing() (bool, error) {
	paused, err := h.number(fastiovd + "paused")
	return paused == 0, err
}
