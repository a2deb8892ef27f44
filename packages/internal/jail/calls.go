package jail

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// refusedCalls are open to any user, and reach beyond the namespaces or into large parts of the kernel.
var refusedCalls = []uint32{
	// vsock has no namespaces, so a new socket could call any pod's agent.
	unix.SYS_SOCKET,
	// A ring can make sockets too.
	unix.SYS_IO_URING_SETUP,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_MODIFY_LDT, unix.SYS_SYSLOG,
	unix.SYS_ADD_KEY, unix.SYS_KEYCTL, unix.SYS_REQUEST_KEY,
}

// filterCalls makes those calls fail, and any call by the numbers of i386 or x32.
func filterCalls() error {
	const numberField, architectureField, firstX32Call = 0, 4, 1 << 30
	load := func(field uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: field}
	}
	refuse := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	program := []unix.SockFilter{
		load(architectureField), {Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.AUDIT_ARCH_X86_64, Jt: 1}, refuse,
		load(numberField), {Code: unix.BPF_JMP | unix.BPF_JGE, K: firstX32Call, Jf: 1}, refuse,
	}
	for _, call := range refusedCalls {
		program = append(program, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 1}, refuse)
	}
	program = append(program, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&filter))); errno != 0 {
		return errno
	}
	return nil
}
