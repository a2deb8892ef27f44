// Package device reads and sets the node's hardware: PFs and their VFs, huge pages, the IOMMU and KVM.
package device

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Host is a machine, as its kernel shows it.
type Host struct {
	Files Files
	Links Links
}

// Files is /sys, /proc and /dev. Paths are absolute.
type Files interface {
	Read(path string) (string, error)
	// Write stores a value in a file that exists.
	Write(path, value string) error
	List(folder string) ([]string, error)
	Readlink(path string) (string, error)
	// Probe opens a device and closes it again.
	Probe(path string) error
}

// Links is the part of netlink that governs PFs.
type Links interface {
	LinkByIndex(index int) (netlink.Link, error)
	LinkSetUp(link netlink.Link) error
	LinkSetVfHardwareAddr(link netlink.Link, vf int, mac net.HardwareAddr) error
	LinkSetVfVlanQosProto(link netlink.Link, vf, vlan, qos, protocol int) error
	LinkSetVfSpoofchk(link netlink.Link, vf int, check bool) error
	LinkSetVfTrust(link netlink.Link, vf int, trust bool) error
	LinkSetVfState(link netlink.Link, vf int, state uint32) error
	LinkSetVfRate(link netlink.Link, vf, least, most int) error
}

// Local is this machine. Its netlink handle opens a socket for each call, so calls don't queue on it.
func Local() Host { return Host{Files: kernelFiles{}, Links: kernelLinks{&netlink.Handle{}}} }

type kernelLinks struct{ *netlink.Handle }

// LinkByIndex leaves out the VFs' statistics, which the library asks for. With those the reply outgrows
// its buffer at about 215 VFs, and some drivers ask their firmware for each VF's.
func (kernelLinks) LinkByIndex(index int) (netlink.Link, error) {
	const skipStatistics = 1 << 3
	request, link := nl.NewNetlinkRequest(syscall.RTM_GETLINK, syscall.NLM_F_ACK), nl.NewIfInfomsg(syscall.AF_UNSPEC)
	link.Index = int32(index)
	request.AddData(link)
	request.AddData(nl.NewRtAttr(unix.IFLA_EXT_MASK, nl.Uint32Attr(nl.RTEXT_FILTER_VF|skipStatistics)))
	replies, err := request.Execute(syscall.NETLINK_ROUTE, syscall.RTM_NEWLINK)
	if err != nil || len(replies) == 0 {
		return nil, cmp.Or(err, error(syscall.ENODEV))
	}
	return netlink.LinkDeserialize(nil, replies[0])
}

type kernelFiles struct{}

func (kernelFiles) Read(path string) (string, error) {
	text, err := os.ReadFile(path)
	return strings.TrimSpace(string(text)), err
}

func (kernelFiles) Write(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

func (kernelFiles) List(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (kernelFiles) Readlink(path string) (string, error) { return os.Readlink(path) }

func (kernelFiles) Probe(path string) error {
	fd, err := syscall.Open(path, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return syscall.Close(fd)
}

func (h Host) number(path string) (int, error) {
	text, err := h.Files.Read(path)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
}

// target is the name of what a symbolic link points to, or "" if there is no such link.
func (h Host) target(path string) string {
	target, err := h.Files.Readlink(path)
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// entries lists a folder whose absence means that there is nothing to list.
func (h Host) entries(folder string) []string {
	names, _ := h.Files.List(folder)
	return names
}
