package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// cgroupOf returns where a victim runs, and how the name of its program begins.
func cgroupOf(victim, sandboxID string) (cgroup, program string, known bool) {
	const containerd = "system.slice/containerd.service"
	place, known := map[string][2]string{
		"qemu":       {"fastiov/fastiov-" + sandboxID, "qemu"},
		"virtiofsd":  {"fastiov/fastiov-" + sandboxID, "virtiofsd"},
		"shim":       {containerd, "containerd-shim"},
		"containerd": {containerd, "containerd\n"},
		"daemon":     {"system.slice/fastiov-node.service", "fastiov-node"},
	}[victim]
	return place[0], place[1], known
}

// processesOf reads only the kernel's files, as a start would outrun any command.
func processesOf(victim, sandboxID string) (pids []int) {
	cgroup, program, _ := cgroupOf(victim, sandboxID)
	members, _ := os.ReadFile(filepath.Join("/sys/fs/cgroup", cgroup, "cgroup.procs"))
	if victim == "shim" {
		warm, _ := os.ReadFile("/sys/fs/cgroup/system.slice/fastiov-warm.service/cgroup.procs")
		members = append(members, warm...)
	}
	for member := range strings.FieldsSeq(string(members)) {
		name, _ := os.ReadFile("/proc/" + member + "/comm")
		bundle, _ := os.Readlink("/proc/" + member + "/cwd")
		if pid, _ := strconv.Atoi(member); pid > 0 && strings.HasPrefix(string(name), program) && (victim != "shim" || strings.Contains(bundle, sandboxID)) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// kill sends SIGKILL to a pod's victim, or the node's.
func kill(victim, sandboxID string) error {
	err := fmt.Errorf("there is no %s to kill", victim)
	for _, pid := range processesOf(victim, sandboxID) {
		if unix.Kill(pid, unix.SIGKILL) == nil {
			err = nil
		}
	}
	return err
}
