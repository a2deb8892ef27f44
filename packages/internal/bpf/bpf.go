// Package bpf loads the few, short BPF programs that the shim and the agent need. A library would take longer to start than they do.
package bpf

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Instruction is the kernel's struct bpf_insn.
type Instruction struct {
	code, registers uint8
	offset          int16
	value           int32
}

// Op returns any instruction.
func Op(code, destination, source uint8, offset int16, value int32) Instruction {
	return Instruction{code, source<<4 | destination, offset, value}
}

// LoadWord reads 32 bits of the structure that a register points to.
func LoadWord(destination, structure uint8, offset int16) Instruction {
	return Op(unix.BPF_LDX|unix.BPF_MEM|unix.BPF_W, destination, structure, offset, 0)
}

// SkipIf passes over so many instructions if a test of a register holds.
func SkipIf(register, test uint8, value int32, count int16) Instruction {
	return Op(unix.BPF_JMP|test, register, 0, count, value)
}

// Set gives a register a value.
func Set(register uint8, value int32) Instruction {
	return Op(unix.BPF_ALU|unix.BPF_MOV, register, 0, 0, value)
}

// Exit returns register 0.
var Exit = Instruction{code: unix.BPF_JMP | unix.BPF_EXIT}

// Call is the system call. Its result is mostly a descriptor.
func Call[Attributes any](command uintptr, attributes *Attributes) (uint32, error) {
	result, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
	if errno != 0 {
		return 0, errno
	}
	return uint32(result), nil
}

// Load has the kernel verify a program, and returns its descriptor.
func Load(kind, attachment uint32, program []Instruction) (uint32, error) {
	licence := []byte("Apache-2.0\x00")
	return Call(unix.BPF_PROG_LOAD, &struct {
		kind, length uint32
		program      *Instruction
		licence      *byte
		_            [11]uint32
		attachment   uint32
	}{kind: kind, length: uint32(len(program)), program: &program[0], licence: &licence[0], attachment: attachment})
}
