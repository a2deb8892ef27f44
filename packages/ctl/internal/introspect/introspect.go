// Package introspect finds a guest's processes in its memory.
//
// That memory is hostile, and changes while it is read. No value from it sizes anything, no address is followed twice,
// and one budget of steps bounds the whole walk.
package introspect

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// MaxSteps is ample for the 32,768 ids that a guest has, since a task is in three lists.
const MaxSteps = 200_000

// Process is a thread group.
type Process struct {
	PID       int    `json:"pid"`
	ParentPID int    `json:"parent_pid"`
	Name      string `json:"name"`
	Kernel    bool   `json:"kernel"`
	// Hidden is set if the guest's own listing leaves it out.
	Hidden bool `json:"hidden"`

	address, startTime uint64
}

type walk struct {
	Layout
	memory io.ReaderAt
	steps  int
	// found has each process by its task's address, and queue those whose children are yet to be looked for.
	found map[uint64]Process
	queue []uint64
	// problem is the first.
	problem error
}

// Walk follows the kernel's list of processes, and also its tree of children, since a rootkit may unlink a process from just one.
// With an error it returns as many as it has found.
func (l Layout) Walk(memory io.ReaderAt) ([]Process, error) {
	w := &walk{Layout: l, memory: memory, found: map[uint64]Process{}, queue: []uint64{l.initTask}}
	w.follow(l.initTask+l.tasks, l.tasks, w.note)
	for i := 0; i < len(w.queue) && w.steps < MaxSteps; i++ {
		// A child is in the list of the thread that made it.
		w.follow(w.pointer(w.queue[i]+l.signal)+l.threadHead, l.threadNode, func(thread uint64) {
			w.follow(thread+l.children, l.sibling, w.note)
		})
	}
	return slices.SortedFunc(maps.Values(w.found), func(a, b Process) int {
		return cmp.Or(cmp.Compare(a.PID, b.PID), cmp.Compare(a.address, b.address))
	}), w.problem
}

func (w *walk) fail(err error) { w.problem = cmp.Or(w.problem, err) }

// read needs no page table, as the guest's kernel has no KASLR, and keeps tasks in its image and in its map of all memory.
func (w *walk) read(address uint64, to []byte) bool {
	base := w.directMap
	if address >= w.kernelMap {
		base = w.kernelMap
	}
	const addressBits = 46
	if address < base || (address-base)>>addressBits != 0 {
		w.fail(fmt.Errorf("a list leads to %#x, which is not the kernel's memory", address))
		return false
	}
	if _, err := w.memory.ReadAt(to, int64(address-base)); err != nil {
		w.fail(fmt.Errorf("a list leads to %#x: %w", address, err))
		return false
	}
	return true
}

// pointer returns 0 if it can't be read.
func (w *walk) pointer(address uint64) uint64 {
	var word [8]byte
	if !w.read(address, word[:]) {
		return 0
	}
	return binary.LittleEndian.Uint64(word[:])
}

// follow visits each task of a circular list, whose links are at an offset in their tasks.
func (w *walk) follow(head, offset uint64, visit func(task uint64)) {
	seen := map[uint64]bool{}
	for link := w.pointer(head); link != head; link = w.pointer(link) {
		switch w.steps++; {
		case w.steps >= MaxSteps:
			w.fail(fmt.Errorf("its lists have more than %d entries", MaxSteps))
		case seen[link] || link == 0:
			w.fail(errors.New("a list does not come back to its beginning"))
		default:
			seen[link] = true
			visit(link - offset)
			continue
		}
		return
	}
}

func (w *walk) note(address uint64) {
	if _, known := w.found[address]; known || address == w.initTask {
		return
	}
	task := make([]byte, w.taskSize)
	if !w.read(address, task) {
		return
	}
	little := binary.LittleEndian
	name, _, _ := bytes.Cut(task[w.name:w.name+nameSize], []byte{0})
	w.found[address] = Process{
		PID: int(int32(little.Uint32(task[w.pid:]))), ParentPID: int(int32(w.pointer(little.Uint64(task[w.parent:]) + w.pid))),
		Name: string(name), Kernel: uint64(little.Uint32(task[w.flags:]))&w.kernelThreadFlag != 0,
		address: address, startTime: little.Uint64(task[w.startTime:]),
	}
	w.queue = append(w.queue, address)
}

// Compare returns the later walk, with each process flagged that was there before and after the guest made a listing without it.
// A listing accounts for one process under each id.
func Compare(before []Process, listing []int, after []Process) []Process {
	type life struct{ address, startTime uint64 }
	lived, listed := map[life]bool{}, map[int]bool{}
	for _, p := range before {
		lived[life{p.address, p.startTime}] = true
	}
	for _, pid := range listing {
		listed[pid] = true
	}
	after = slices.Clone(after)
	for i, p := range after {
		if lived[life{p.address, p.startTime}] {
			after[i].Hidden, listed[p.PID] = !listed[p.PID], false
		}
	}
	return after
}
