// Package wipe erases the disk that a node runs from.
//
// The node can't do that under itself. So this program becomes systemd's exitrd, which runs from memory
// as the last step of a shutdown, when nothing writes to the disk any more.
package wipe

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	exitrd = "/run/initramfs"
	// These two are within it.
	program, diskName = "/shutdown", "/disk"

	step = 1 << 30
)

// Arm has the next power-off erase a disk.
func Arm(root, disk string) error {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	folder := root + exitrd
	if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(folder+diskName, []byte(disk), 0o600)); err != nil {
		return err
	}
	if err := os.WriteFile(folder+program, self, 0o700); err != nil {
		return errors.Join(err, Disarm(root))
	}
	return nil
}

// Disarm undoes Arm.
func Disarm(root string) error { return os.RemoveAll(root + exitrd + program) }

// IsExitrd reports whether systemd has started this program to do what Arm asked for.
func IsExitrd() bool { return os.Getpid() == 1 && os.Args[0] == program }

// Finish erases the disk and cuts the power. After a failure the machine stays on, so that nobody takes it for wiped.
func Finish() {
	// Only the power-off that came with Arm may erase. Any other shutdown has nothing to do with it.
	if !slices.Contains(os.Args, "poweroff") {
		_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
	}
	disk, err := os.ReadFile(diskName)
	if err == nil {
		err = erase(string(disk))
	}
	if err == nil {
		fmt.Printf("%s is wiped.\n", disk)
		time.Sleep(2 * time.Second) // For a serial port to send that.
		err = unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)
	}
	for {
		fmt.Printf("The wipe has FAILED: %v\n", err)
		time.Sleep(time.Minute)
	}
}

// erase works backwards, so that a disk whose wipe was cut short still has its partition table, and doesn't look blank.
func erase(path string) error {
	disk, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	size, err := disk.Seek(0, unix.SEEK_END)
	for end, shown := size, int64(-1); end > 0 && err == nil; end -= step {
		if percent := (size - end) * 100 / size; percent/5 > shown {
			fmt.Printf("Wiping %s: %d%%\n", path, percent)
			shown = percent / 5
		}
		span := [2]int64{max(end-step, 0), min(end, step)}
		// This also reaches the spare blocks of a flash disk that offers it.
		_ = control(disk, unix.BLKSECDISCARD, &span)
		err = control(disk, unix.BLKZEROOUT, &span)
	}
	return errors.Join(err, disk.Sync(), disk.Close())
}

func control(disk *os.File, request uintptr, span *[2]int64) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, disk.Fd(), request, uintptr(unsafe.Pointer(span))); errno != 0 {
		return fmt.Errorf("%s, at byte %d: %w", disk.Name(), span[0], errno)
	}
	return nil
}
