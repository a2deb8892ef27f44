package boot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/mdlayher/socket"
	"golang.org/x/sys/unix"

	"fastiov/packages/internal/agentapi"
)

// warmMemory is what the kernel managed when the guest began to wait.
var warmMemory int64

func totalMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // Only a bad address can fail it.
	return int64(info.Totalram) * int64(info.Unit)
}

// Warm does the part of Setup that needs no pod, and lets the kernel use memory as it is added.
func Warm() error {
	warmMemory = totalMemory()
	// Not as movable memory, which could hold none of the kernel's own.
	return errors.Join(mountShare(), os.WriteFile("/sys/devices/system/memory/auto_online_blocks", []byte("online_kernel"), 0))
}

func takeClaim(claim agentapi.Claim) error {
	if err := reseed(claim.Seed); err != nil {
		return err
	}
	// The clock has run on, and missed any step of the host's. A host that does not keep time by the TSC offers none.
	if err := takeHostTime(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading the host's clock: %w", err)
	}
	if claim.AddedBytes == 0 {
		return nil
	}
	return scaleLimits(warmMemory + claim.AddedBytes)
}

// sizedAtBoot has the settings that the kernel derives from its memory once. Each ends with so many such numbers, and has a bound.
var sizedAtBoot = []struct {
	path    string
	numbers int
	most    int64
}{
	{"kernel/threads-max", 1, 1<<30 - 1}, {"fs/file-max", 1, 1 << 40}, {"fs/epoll/max_user_watches", 1, 1 << 40},
	{"user/max_inotify_watches", 1, 1 << 20}, {"net/ipv4/tcp_mem", 3, 1 << 40}, {"net/ipv4/udp_mem", 3, 1 << 40},
	{"net/ipv4/tcp_rmem", 1, 6 << 20}, {"net/ipv4/tcp_wmem", 1, 4 << 20},
	{"net/ipv4/tcp_max_orphans", 1, 1 << 18}, {"net/ipv4/tcp_max_tw_buckets", 1, 1 << 18},
}

// scaleLimits gives a guest that grows the limits that it would have booted with.
func scaleLimits(memory int64) error {
	scale := func(value int64) int64 { return int64(float64(value) * float64(memory) / float64(warmMemory)) }
	for _, setting := range sizedAtBoot {
		path := filepath.Join("/proc/sys", setting.path)
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		words := strings.Fields(string(text))
		for i := max(len(words)-setting.numbers, 0); i < len(words); i++ {
			value, _ := strconv.ParseInt(words[i], 10, 64)
			words[i] = strconv.FormatInt(max(value, min(scale(value), setting.most)), 10)
		}
		if err := os.WriteFile(path, []byte(strings.Join(words, " ")), 0); err != nil {
			return err
		}
	}
	// A small guest has this one's floor, which says nothing of its scale.
	if err := setSysctl("net.ipv4.tcp_max_syn_backlog", strconv.FormatInt(max(128, memory>>24), 10)); err != nil {
		return err
	}
	// The crun that waits has its limits already.
	for _, pid := range append(children(), os.Getpid()) {
		for _, resource := range []int{unix.RLIMIT_NPROC, unix.RLIMIT_SIGPENDING} {
			var limit unix.Rlimit
			err := unix.Prlimit(pid, resource, nil, &limit)
			if scaled := uint64(scale(int64(limit.Max))); err == nil {
				err = unix.Prlimit(pid, resource, &unix.Rlimit{Cur: scaled, Max: scaled}, nil)
			}
			if err != nil {
				return fmt.Errorf("raising the limits of process %d: %w", pid, err)
			}
		}
	}
	return unix.Mount("", "/run", "", unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprint("size=", memory/2))
}

// children lists the processes that run a program, but for the agent.
func children() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid > 1 && unix.Access("/proc/"+entry.Name()+"/exe", unix.F_OK) == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Grow looks again whenever the kernel announces a device, as it does each block of memory and each CPU.
func Grow(ctx context.Context, growth agentapi.Growth) error {
	events, err := socket.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT, "uevents", nil)
	if err != nil {
		return err
	}
	defer events.Close()
	if err := events.Bind(&unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1}); err != nil {
		return fmt.Errorf("watching the devices: %w", err)
	}
	for online := 1; ; {
		for ; online < growth.VCPUs; online++ {
			err := os.WriteFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/online", online), []byte("1"), 0)
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
				break
			}
			if err != nil {
				return err
			}
		}
		if online == growth.VCPUs && totalMemory() >= warmMemory+growth.AddedBytes {
			return nil
		}
		if _, err := events.ReadContext(ctx, make([]byte, 1)); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return err
		}
	}
}
