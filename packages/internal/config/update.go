package config

import (
	"cmp"
	"path"
	"strings"
	"time"
	"unicode"

	"fastiov/packages/internal/spelling"
)

const (
	// AcceptedSource describes what UpdateSource takes.
	AcceptedSource = `a folder of release files: a URL that begins with "https://" or "http://", or a path that begins with "/"`
	// AcceptedVersion describes what spelling.Version takes.
	AcceptedVersion = `numbers with dots between them, such as "1.2.0", of up to 21 characters`
)

// Update says where a node's releases come from, and when it takes them. An empty time is the default.
type Update struct {
	Source       string `toml:"source,omitempty"`
	Version      string `toml:"version,omitempty"`
	Automatic    bool   `toml:"automatic,omitempty"`
	Interval     string `toml:"interval,omitempty"`
	RandomDelay  string `toml:"random_delay,omitempty"`
	RebootWindow string `toml:"reboot_window,omitempty"`
	LinkTimeout  string `toml:"link_timeout,omitempty"`
}

// Schedule is the times of an Update, with their defaults.
type Schedule struct {
	Interval, RandomDelay, LinkTimeout time.Duration
	RebootWindow                       spelling.Window
}

// Schedule can't fail, as the parser has checked each value.
func (u Update) Schedule() (s Schedule) {
	s.Interval, _ = time.ParseDuration(cmp.Or(u.Interval, "1h"))
	s.RandomDelay, _ = time.ParseDuration(cmp.Or(u.RandomDelay, "10m"))
	s.LinkTimeout, _ = time.ParseDuration(cmp.Or(u.LinkTimeout, "30m"))
	s.RebootWindow, _ = spelling.ParseWindow(u.RebootWindow)
	return s
}

func updateKeys(u *Update) []key {
	return []key{
		secret(spelledKey("source", AcceptedSource, &u.Source, UpdateSource)),
		spelledKey("version", AcceptedVersion+", in quotes", &u.Version, spelling.Version),
		switchKey("automatic", &u.Automatic),
		spelledKey("interval", `a time from "1m" to "24h", such as "6h"`, &u.Interval, timeOfAtLeast(time.Minute)),
		spelledKey("random_delay", `a time from 0 to "24h", such as "30m"`, &u.RandomDelay, timeOfAtLeast(0)),
		spelledKey("reboot_window", `days and times in UTC, such as "02:00-04:00" or "Mon-Fri 23:00-01:00"`, &u.RebootWindow, window),
		spelledKey("link_timeout", `a time from "1s" to "24h", such as "10m"`, &u.LinkTimeout, timeOfAtLeast(time.Second)),
	}
}

// UpdateSource reads the place of a release's files.
func UpdateSource(text string) (string, bool) {
	if folder := strings.TrimPrefix(text, "file://"); path.IsAbs(folder) {
		return path.Clean(folder), len(folder) <= 2048 && !strings.ContainsFunc(folder, unicode.IsControl)
	}
	return ConfigURL(text)
}

func timeOfAtLeast(least time.Duration) speller {
	return func(text string) (string, bool) {
		d, ok := duration(text, least)
		return d.String(), ok
	}
}

func window(text string) (string, bool) {
	w, ok := spelling.ParseWindow(text)
	return w.String(), ok
}

func (p *parser) checkUpdate() {
	u := p.config.Host.Update
	switch s := u.Schedule(); {
	case u.Automatic && u.Source == "":
		p.refuse("update.automatic", "there is nowhere to update from: set update.source")
	case u.RebootWindow != "" && s.RebootWindow.Length <= s.RandomDelay:
		p.refuse("update.reboot_window", "it lasts %s, and a random delay of up to %s could miss it: widen it, or lower update.random_delay",
			s.RebootWindow.Length, s.RandomDelay)
	}
}
