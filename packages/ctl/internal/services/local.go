package services

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/spelling"
)

// Local is this machine.
func Local() System {
	return System{Run: run, SetHostname: func(name string) error { return unix.Sethostname([]byte(name)) }, Ports: ports, RemoveLink: removeLink}
}

func run(ctx context.Context, command ...string) error {
	_, err := Output(ctx, command...)
	return err
}

// Output runs a command, and returns what it printed. Its error holds all that the command said.
func Output(ctx context.Context, command ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	// An operator's hang-up must not reach a program that is writing a disk.
	cmd.Stderr, cmd.SysProcAttr = &complaints, &unix.SysProcAttr{Setsid: true}
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", strings.Join(command, " "), err, bytes.TrimSpace(append(output, complaints.Bytes()...)))
	}
	return string(output), nil
}

func ports() (ports []Port, _ error) {
	links, err := netlink.LinkList()
	for _, link := range links {
		attrs := link.Attrs()
		if link.Type() != "device" || attrs.EncapType != "ether" {
			continue
		}
		port := Port{Name: attrs.Name, MAC: attrs.PermHWAddr.String(), OtherNames: attrs.AltNames}
		// A virtio device has its PCI function one level up.
		device, _ := filepath.EvalSymlinks("/sys/class/net/" + attrs.Name + "/device")
		for _, folder := range []string{filepath.Dir(device), device} {
			if address, ok := spelling.PCIAddress(filepath.Base(folder)); ok {
				port.PCIAddress = address
			}
		}
		ports = append(ports, port)
	}
	return ports, err
}

func removeLink(name string) error {
	link, err := netlink.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil
	}
	if err != nil {
		return err
	}
	return netlink.LinkDel(link)
}
