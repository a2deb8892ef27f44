package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// handOver gives the pod to the warm shim that it has claimed. It is false if there is none, or that has gone.
func handOver(folder string, request request, socket, log int) bool {
	shim, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(shim)
	if syscall.Connect(shim, &syscall.SockaddrUnix{Name: filepath.Join(folder, "pods", request.id)}) != nil {
		return false
	}
	bundle, err := os.Getwd()
	if err != nil {
		return false
	}
	words := strings.Join([]string{request.namespace, bundle, os.Getenv("TTRPC_ADDRESS")}, "\x00")
	if syscall.Sendmsg(shim, []byte(words), syscall.UnixRights(socket, log), nil, syscall.MSG_NOSIGNAL) != nil {
		return false
	}
	// No timeout: a shim that took the pod late would share its listener with the one that is started in its place.
	for {
		if size, err := syscall.Read(shim, make([]byte, 1)); !errors.Is(err, syscall.EINTR) {
			return size == 1
		}
	}
}
