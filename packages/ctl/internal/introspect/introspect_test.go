package introspect

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

const layoutText = `direct_map -131391639519232
	kernel_map -2147483648
	init_task 0xffff888000000000
	kernel_thread_flag 2
	task_size 160
	tasks 0
	children 16
	sibling 32
	thread_node 48
	real_parent 64
	signal 72
	tgid 80
	flags 84
	start_time 88
	comm 96
	thread_head 128`

// kernel has its tasks in a row. Each is its own signal_struct.
type kernel struct {
	Layout
	memory []byte
}

func (k *kernel) task(i int) uint64 { return k.initTask + uint64(i)*k.taskSize }
func (k *kernel) set(address, value uint64) {
	binary.LittleEndian.PutUint64(k.memory[address-k.directMap:], value)
}

func (k *kernel) link(head, offset uint64, tasks ...int) {
	last := head
	for _, i := range tasks {
		k.set(last, k.task(i)+offset)
		last = k.task(i) + offset
	}
	k.set(last, head)
}

// newKernel has the processes 1 and 2, and 4, which 2's thread 3 has made.
func newKernel(t testing.TB) *kernel {
	layout, err := ParseLayout(layoutText)
	if err != nil {
		t.Fatal(err)
	}
	k := &kernel{layout, make([]byte, 5*layout.taskSize)}
	for i, parent := range []int{0, 0, 1, 1, 3} {
		k.set(k.task(i)+k.parent, k.task(parent))
		k.set(k.task(i)+k.signal, k.task(i))
		k.set(k.task(i)+k.pid, []uint64{0, 1, 2, 2, 4}[i])
		k.set(k.task(i)+k.name, uint64('a'+i))
		k.link(k.task(i)+k.children, k.sibling, [][]int{{1}, {2}, nil, {4}, nil}[i]...)
	}
	for _, threads := range [][]int{{0}, {1}, {2, 3}, {4}} {
		k.link(k.task(threads[0])+k.threadHead, k.threadNode, threads...)
	}
	k.link(k.initTask+k.tasks, k.tasks, 1, 2, 4)
	return k
}

func (k *kernel) walk() ([]Process, error) { return k.Walk(bytes.NewReader(k.memory)) }

func describe(processes []Process) (text string) {
	for _, p := range processes {
		text += fmt.Sprint(p.Name, p.PID, "<", p.ParentPID, map[bool]string{true: "!"}[p.Hidden], " ")
	}
	return text
}

func TestAProcessIsFoundByEitherListAndFlaggedIfItOutlivesAListingWithoutIt(t *testing.T) {
	for name, unlink := range map[string]func(*kernel){
		"tasks":    func(k *kernel) { k.link(k.initTask+k.tasks, k.tasks, 1, 2) },
		"children": func(k *kernel) { k.link(k.task(3)+k.children, k.sibling) },
	} {
		k := newKernel(t)
		unlink(k)
		found, err := k.walk()
		if got := describe(Compare(found, []int{1, 2}, found)); err != nil || got != "b1<0 c2<1 e4<2! " {
			t.Errorf("out of %s: got %s and %v", name, got, err)
		}
		if got := describe(Compare(found[:2], []int{1, 2}, found)); strings.Contains(got, "!") {
			t.Errorf("one that began after the listing is flagged: %s", got)
		}
	}
}

func TestAProcessCannotHideUnderAnothersID(t *testing.T) {
	k := newKernel(t)
	k.set(k.task(4)+k.pid, 2)
	if found, _ := k.walk(); !strings.Contains(describe(Compare(found, []int{1, 2}, found)), "!") {
		t.Errorf("none is flagged of %s", describe(found))
	}
}

func TestAWalkOfForgedListsEndsAndSaysWhy(t *testing.T) {
	for cause, target := range map[string]uint64{
		"does not come back": newKernel(t).task(1), "not the kernel's memory": 0x1000, "a list leads to 0xffff888000100000": 0xffff888000100000,
	} {
		k := newKernel(t)
		k.set(k.task(2)+k.tasks, target)
		if found, err := k.walk(); err == nil || !strings.Contains(err.Error(), cause) || len(found) < 3 {
			t.Errorf("want %q: got %s and %v", cause, describe(found), err)
		}
	}
}

// endless is memory in which each word points to the next.
type endless struct{ reads int }

func (e *endless) ReadAt(to []byte, offset int64) (int, error) {
	for i := 0; i+8 <= len(to); i += 8 {
		binary.LittleEndian.PutUint64(to[i:], 0xffff888000000008+uint64(offset)+uint64(i))
	}
	e.reads++
	return len(to), nil
}

func TestAWalkOfAnEndlessListIsBounded(t *testing.T) {
	memory := &endless{}
	if _, err := newKernel(t).Walk(memory); err == nil || !strings.Contains(err.Error(), "more than") || memory.reads > 4*MaxSteps {
		t.Errorf("after %d reads: %v", memory.reads, err)
	}
}

func TestAWalkOfScrambledMemoryFindsNoMoreThanThatCanHold(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		k := newKernel(t)
		word := func() uint64 { return k.directMap + 8*random.Uint64N(uint64(len(k.memory)/8)) }
		for range random.IntN(20) {
			k.set(word(), word())
		}
		if found, _ := k.walk(); len(found) > len(k.memory)/8 {
			t.Fatalf("it found %d processes", len(found))
		}
	}
}
