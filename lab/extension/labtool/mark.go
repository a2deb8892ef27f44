package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// markFreePages fills every huge page that no guest has booked with a text, over and over, and frees it again.
func markFreePages(marker string) error {
	const hugePage = 2 << 20
	count := func(file string) int {
		text, _ := os.ReadFile("/sys/kernel/mm/hugepages/hugepages-2048kB/" + file)
		pages, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		return pages
	}
	free := count("free_hugepages") - count("resv_hugepages")
	if marker == "" || free == 0 {
		return errors.New("there is no marker, or no free huge page")
	}
	pages, err := unix.Mmap(-1, 0, free*hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_HUGETLB)
	if err != nil {
		return fmt.Errorf("taking %d huge pages: %w", free, err)
	}
	for filled := copy(pages, marker); filled < len(pages); {
		filled += copy(pages[filled:], pages[:filled])
	}
	return unix.Munmap(pages)
}
