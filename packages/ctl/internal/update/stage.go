package update

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"fastiov/packages/ctl/internal/release"
	"fastiov/packages/internal/spelling"
)

const (
	// downloadFolder is the source of units/*.transfer.
	downloadFolder = "/var/lib/fastiov/download"
	sysupdate      = "/usr/lib/systemd/systemd-sysupdate"
	// slack is for a file system's own blocks, and for what the node writes meanwhile.
	slack = 16 * spelling.MiB
)

// Request names a release, and what the operator allows.
type Request struct {
	Source release.Source
	// Version is empty for the newest.
	Version           string
	AllowOlder, Retry bool
}

// Verdict is what a node makes of a release.
type Verdict string

// Only an Available release is taken without a flag.
const (
	Available     Verdict = "available"
	Current       Verdict = "current"
	AlreadyStaged Verdict = "staged"
	Older         Verdict = "older"
	Rejected      Verdict = "rejected"
)

// Offer is a signed release.
type Offer struct {
	Running string  `json:"running"`
	Version string  `json:"offered"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
}

// Check downloads only the signed list.
func (n Node) Check(ctx context.Context, request Request) (Offer, error) {
	s, err := n.read()
	if err != nil {
		return Offer{}, err
	}
	r, err := request.Source.Find(ctx, request.Version)
	if err != nil {
		return Offer{}, err
	}
	return n.judge(s, r.Version, request), nil
}

func (n Node) judge(s *state, version string, request Request) Offer {
	offer := func(verdict Verdict, format string, values ...any) Offer {
		return Offer{n.Running, version, verdict, version + fmt.Sprintf(format, values...)}
	}
	departure, _ := s.departure(version)
	switch order := spelling.CompareVersions(version, n.Running); {
	case order == 0:
		return offer(Current, " is running already")
	case s.phase() == Staged && s.next() == version:
		return offer(AlreadyStaged, " is staged, and runs from the next boot")
	case order < 0 && !request.AllowOlder:
		return offer(Older, " is older than the running %s; --allow-older takes it", n.Running)
	case departure.Rejected && !request.Retry:
		return offer(Rejected, " was given up, because %s; --retry takes it again", departure.Reason)
	}
	return offer(Available, " is available")
}

// Stage writes an Available release to the other slot, and has the next boot try it.
// Until all of it has been verified, both slots stay as they are.
func (n Node) Stage(ctx context.Context, request Request) (offer Offer, _ error) {
	err := n.change(false, func(s *state) error {
		if s.phase() == Trial {
			return fmt.Errorf("%s is not blessed yet, and the other slot is its way back: see `journalctl -u fastiov-trial`", n.Running)
		}
		r, err := request.Source.Find(ctx, request.Version)
		if err != nil {
			return err
		}
		s.CheckedAt = time.Now()
		// On a full disk, the check for room has the better error.
		_ = s.write(n.Root)
		if offer = n.judge(s, r.Version, request); offer.Verdict != Available {
			return nil
		}
		if s.phase() == Staged {
			return fmt.Errorf("%s is staged, and not blessed yet: reboot, or call it off with `fastiovctl update cancel`", s.next())
		}
		if err := n.choose(ctx, s); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(n.Root + downloadFolder) }()
		if err := n.download(ctx, s, r); err != nil {
			return fmt.Errorf("%w\nnothing was changed", err)
		}
		if err := n.install(context.WithoutCancel(ctx), s, r.Version); err != nil {
			return fmt.Errorf("%w\n%s still boots next", err, n.Running)
		}
		offer.Verdict, offer.Detail = AlreadyStaged, r.Version+" is staged, and runs from the next boot"
		return nil
	})
	return offer, err
}

func (n Node) download(ctx context.Context, s *state, r release.Release) error {
	folder := n.Root + downloadFolder
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	sizes, err := r.Sizes(ctx)
	if err != nil {
		return err
	}
	var total, done, shown int64
	for _, size := range sizes {
		total += size
	}
	if err := errors.Join(checkRoom("state partition", filepath.Dir(folder), total), checkRoom("ESP", s.menu.Mount, sizes[release.UKI])); err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	n.Say("Downloading %s: %d MiB", r.Version, total/spelling.MiB)
	err = r.Download(ctx, folder, func(bytes int) {
		if done += int64(bytes); done <= total && done*10/max(total, 1) > shown {
			shown = done * 10 / total
			n.Say("  %d%%", shown*10)
		}
	})
	if err != nil {
		return err
	}
	path := filepath.Join(folder, "fastiov_"+r.Version+".efi")
	if err := n.checkBootable(path); err != nil {
		return err
	}
	// The server may have given no size, or a wrong one.
	uki, err := os.Stat(path)
	if err != nil {
		return err
	}
	return checkRoom("ESP", s.menu.Mount, uki.Size())
}

func checkRoom(name, path string, bytes int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(path, &disk); err != nil {
		return fmt.Errorf("looking at the %s: %w", name, err)
	}
	if free := int64(disk.Bavail) * disk.Bsize; free < bytes+slack {
		return fmt.Errorf("the %s is too full: the update needs %d MiB in %s, and %d MiB are free",
			name, (bytes+slack+spelling.MiB-1)/spelling.MiB, path, free/spelling.MiB)
	}
	return nil
}

func (n Node) install(ctx context.Context, s *state, version string) error {
	n.Say("Writing %s to the other slot", version)
	// systemd-sysupdate would remove the UKI only after its partitions.
	if s.other.Version != "" {
		if err := s.menu.Remove(s.other); err != nil {
			return err
		}
	}
	s.Proven = []string{n.Running}
	if departure, found := s.departure(version); found && !departure.Rejected {
		s.Retakes = map[string]int{version: s.Retakes[version] + 1}
	}
	s.forgive(version)
	if err := s.write(n.Root); err != nil {
		return err
	}
	// Without the first, it would keep partitions that have this version's name, whatever is in them.
	for _, arguments := range [][]string{{"vacuum", "--instances-max=1"}, {"update", version}} {
		if err := n.Run(ctx, append([]string{sysupdate}, arguments...)...); err != nil {
			return err
		}
	}
	if spelling.CompareVersions(version, n.Running) > 0 {
		return nil
	}
	// The newer version would boot first. If the older fails, both are bad, and it does.
	s.depart(Departure{n.Running, "the operator chose " + version, true})
	if err := s.write(n.Root); err != nil {
		return err
	}
	return s.running.Retire()
}
