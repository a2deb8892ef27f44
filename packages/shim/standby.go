package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"fastiov/packages/internal/handover"
	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/rpc"
	"fastiov/packages/shim/pod"
	"fastiov/packages/shim/service"
)

// ownFolder is covered by a tmpfs that only this shim sees, so that nothing of it can be left behind.
const ownFolder = "/run/fastiov-warm"

// standBy boots a warm guest, and becomes the shim of the pod that claims it. If it ends before that, the node daemon ends the guest.
func standBy() error {
	unix.CloseOnExec(handover.VerdictDescriptor)
	verdict := os.NewFile(handover.VerdictDescriptor, "verdict")
	warm, listener, err := warmUp()
	if err != nil {
		_, _ = fmt.Fprint(verdict, err)
	} else {
		_, _ = fmt.Fprint(verdict, handover.NoFailure)
	}
	if _ = verdict.Close(); warm == nil {
		return nil
	}
	stop := context.AfterFunc(warm.Life(), func() { _ = listener.Close() })
	namespace, socket, err := receivePod(listener)
	if _ = listener.Close(); !stop() && err != nil {
		err = fmt.Errorf("a warm guest has failed: %w", context.Cause(warm.Life()))
	}
	if err != nil {
		warm.Discard()
		return err
	}
	return serve(namespace, socket, service.Options{Warm: warm})
}

// warmUp returns nothing at all if no guest is wanted any more.
func warmUp() (_ *pod.Warm, _ *net.UnixListener, err error) {
	ctx := context.Background()
	err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
	if err == nil {
		err = errors.Join(unix.Mount("warm", ownFolder, "tmpfs", 0, "mode=700,size=1m"), os.Chdir(ownFolder))
	}
	if err != nil {
		return nil, nil, fmt.Errorf("making %s: %w", ownFolder, err)
	}
	grant, err := nodeapi.ReserveWarm.Call(ctx, nodeapi.Dial, os.Getpid())
	if rpc.Code(err) == nodeapi.CodeExhausted {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: grant.Socket})
	if err != nil {
		return nil, nil, err
	}
	outcome := nodeapi.WarmedRequest{ID: grant.ID}
	warm, err := pod.WarmUp(grant, ownFolder)
	if err != nil {
		outcome.Problem = err.Error()
	}
	if _, failure := nodeapi.Warmed.Call(ctx, nodeapi.Dial, outcome); err != nil || failure != nil {
		warm.Discard()
		return nil, nil, errors.Join(err, failure, listener.Close())
	}
	return warm, listener, nil
}

// receivePod takes what a launcher would have started a shim with. Only root can reach the socket.
func receivePod(listener *net.UnixListener) (namespace string, socket *os.File, _ error) {
	launcher, err := listener.AcceptUnix()
	if err != nil {
		return "", nil, err
	}
	defer launcher.Close()
	text, control := make([]byte, 4*unix.PathMax), make([]byte, unix.CmsgSpace(2*4))
	size, controlSize, _, _, err := launcher.ReadMsgUnix(text, control)
	if err != nil {
		return "", nil, err
	}
	var descriptors []int
	if messages, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(messages) == 1 {
		descriptors, _ = unix.ParseUnixRights(&messages[0])
	}
	words := strings.Split(string(text[:size]), "\x00")
	if len(words) != 3 || len(descriptors) != 2 {
		return "", nil, fmt.Errorf("the launcher sent %d words and %d descriptors", len(words), len(descriptors))
	}
	log := descriptors[1]
	err = errors.Join(os.Chdir(words[1]), os.Setenv("TTRPC_ADDRESS", words[2]), unix.Dup2(log, unix.Stderr), unix.Close(log))
	if err == nil {
		_, err = launcher.Write([]byte{1})
	}
	return words[0], os.NewFile(uintptr(descriptors[0]), "socket"), err
}
