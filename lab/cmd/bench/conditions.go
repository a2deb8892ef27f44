package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"fastiov/lab/node"
)

// preparePages brings the free pool into the state in which a trial begins.
// Unless that is clean, fastiovd stays paused, or it would zero what the pods need while their request is on its way.
func (s *site) preparePages(ctx context.Context, t trial) error {
	// Every trial gets pages that hold no code: TCG is slow to zero what it has translated, and hardware is not.
	if err := errors.Join(s.resumeZeroing(ctx), s.WaitIdle(ctx)); err != nil {
		return err
	}
	v := variants[t.Variant]
	if !v.settings.EagerZeroing && t.Pages == clean {
		return nil
	}
	script := "echo 1 >paused; echo 1 >forget"
	if v.prezeroed > 0 {
		script += fmt.Sprintf(`; echo 0 >paused
			enough() { local sum=0 file pages; for file in node*/known_zero; do read -r pages <$file; sum=$((sum + pages)); done; [ $sum -ge %d ]; }
			until enough; do :; done; echo 1 >paused`, t.Pods*t.MemoryMiB/2*v.prezeroed/100)
	}
	if _, err := s.Run(ctx, "cd /sys/kernel/mm/fastiovd; "+script, nil); err != nil {
		return err
	}
	return s.WaitIdle(ctx)
}

func (s *site) resumeZeroing(ctx context.Context) error {
	_, err := s.Run(ctx, "echo 0 >/sys/kernel/mm/fastiovd/paused", nil)
	return err
}

// giveVFsTo binds every VF to a driver. The lab's CNI plugin "rebind" takes one from igbvf for each pod.
func (s *site) giveVFsTo(ctx context.Context, driver string) error {
	_, err := s.Run(ctx, `[ -d /sys/module/igbvf ] || insmod /usr/lib/fastiov-lab/igbvf.ko
		rm -rf /run/lab-rebind
		for vf in /sys/bus/pci/devices/*/physfn; do /usr/lib/cni/rebind "$(basename "${vf%/physfn}")" `+driver+`; done
		udevadm settle`, nil)
	return err
}

// checkTemplates makes sure that no guest booted because its template had failed.
func (s *site) checkTemplates(ctx context.Context, m measurement, v variant) error {
	for _, pod := range m.Timelines {
		has := func(name string) bool {
			return slices.ContainsFunc(pod.Stages, func(stage node.Stage) bool { return stage.Name == name })
		}
		if has("start") && !has("claim") && has("template") == v.settings.NoTemplates {
			findings, _ := s.Run(ctx, "fastiovctl check", nil)
			return fmt.Errorf("sandbox %s began in the wrong way, by a boot or as a copy. The node's check says:\n%s", pod.SandboxID, findings)
		}
	}
	return nil
}

type usage struct{ cpuSeconds, availableMiB float64 }

// readUsage counts the free pages on each CPU's own list as available: MemAvailable leaves them out,
// and they swing by more than a pod uses. The guests' RAM is in huge pages, which it never includes.
func (b *bench) readUsage(ctx context.Context) (usage, error) {
	text, err := b.Run(ctx, `echo 1 >/proc/sys/vm/stat_refresh
		read -r _ user nice system _ _ irq softirq _ </proc/stat
		kib=0
		while read -r key value _; do
			case $key in MemAvailable:) kib=$((kib + value)) ;; count:) kib=$((kib + 4 * value)) ;; esac
		done < <(grep -hE 'MemAvailable:| count:' /proc/meminfo /proc/zoneinfo)
		echo $((user + nice + system + irq + softirq)) $kib`, nil)
	var ticks, kib float64
	if err == nil {
		_, err = fmt.Sscan(text, &ticks, &kib)
	}
	return usage{ticks/100 - b.pollSeconds, kib / 1024}, err
}
