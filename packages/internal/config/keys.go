package config

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"fastiov/packages/internal/spelling"
)

// key is one setting. set stores a TOML value, or reports that it is not one that the key accepts.
type key struct {
	name    string
	accepts string
	set     func(value any) bool
}

// table is one [section] of the file.
type table struct {
	name string
	keys []key
}

const poolTable = "pool"

// tables binds the file's keys to c, and those of a [[pool]] to pool.
func tables(c *Config, pool *Pool) []table {
	return []table{
		{"fast_path", []key{
			switchKey("skip_image_map", &c.FastPath.SkipImageMap),
			switchKey("decoupled_zeroing", &c.FastPath.DecoupledZeroing),
			switchKey("map_on_demand", &c.FastPath.MapOnDemand),
			switchKey("async_driver", &c.FastPath.AsyncDriver),
			switchKey("idle_reset", &c.FastPath.IdleReset),
			switchKey("guest_templates", &c.FastPath.GuestTemplates),
			switchKey("long_turns", &c.FastPath.LongTurns),
		}},
		{"timeouts", []key{durationKey("start", &c.Timeouts.Start), durationKey("call", &c.Timeouts.Call)}},
		{"memory", []key{shareKey("huge_pages", &c.HugePages)}},
		{"guest", []key{
			sizeKey("default_memory", &c.Guest.DefaultMemory, MinGuestMemory),
			countKey("default_vcpus", &c.Guest.DefaultVCPUs, MaxVCPUs),
			sizeKey("memory_allowance", &c.Guest.MemoryAllowance, 0),
		}},
		{"admission", []key{countKey("concurrent_starts", &c.ConcurrentStarts, 65535)}},
		{poolTable, poolKeys(pool)},
	}
}

var (
	poolName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,62}$`)
	// An interface's name has no colon, so a mistyped PCI address is not taken for one.
	interfaceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,14}$`)
)

const acceptedPF = `an interface's name or a PCI address, such as "enp1s0f0" or "0000:01:00.0"`

func poolKeys(pool *Pool) []key {
	return []key{
		textKey("name", `1 to 63 ASCII letters, digits, '_', '.', ':' and '-' that begin with a letter or digit, in quotes`, func(text string) bool {
			pool.Name = text
			return poolName.MatchString(text)
		}),
		textKey("pf", acceptedPF, func(text string) (ok bool) {
			if pool.PF, ok = spelling.PCIAddress(text); !ok {
				pool.PF = text
			}
			return ok || interfaceName.MatchString(text)
		}),
		countKey("vfs", &pool.VFs, MaxVFs),
	}
}

func switchKey(name string, to *bool) key {
	return key{name, "true or false, without quotes", func(value any) (ok bool) {
		*to, ok = value.(bool)
		return ok
	}}
}

func countKey(name string, to *int, most int64) key {
	return key{name, fmt.Sprintf("a whole number from 1 to %d, without quotes", most), func(value any) bool {
		number, ok := value.(int64)
		*to = int(number)
		return ok && number >= 1 && number <= most
	}}
}

func textKey(name, accepts string, set func(text string) bool) key {
	return key{name, accepts, func(value any) bool {
		// Zero needs no unit, and so no quotes.
		if value == int64(0) {
			value = "0"
		}
		text, ok := value.(string)
		return ok && set(strings.TrimSpace(text))
	}}
}

func sizeKey(name string, to *int64, least int64) key {
	accepts := `a size with its unit, such as "512MiB" or "2GiB"`
	if least > 0 {
		accepts += ", of at least " + spelling.FormatSize(least)
	}
	return textKey(name, accepts, func(text string) (ok bool) {
		*to, ok = spelling.Size(text)
		return ok && *to >= least
	})
}

func shareKey(name string, to *Share) key {
	const accepts = `a size with its unit, such as "64GiB", or a share of the memory from "1%" to "95%"`
	return textKey(name, accepts, func(text string) bool {
		if number, unit, ok := spelling.Quantity(text); ok && unit == "%" {
			*to = Share{Percent: number}
			return number >= 1 && number <= 95
		}
		bytes, ok := spelling.Size(text)
		*to = Share{Bytes: bytes}
		return ok
	})
}

var durationWords = strings.NewReplacer(" ", "",
	"seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h")

func durationKey(name string, to *time.Duration) key {
	return textKey(name, `a time from "1s" to "24h", such as "90s" or "10m"`, func(text string) bool {
		var err error
		*to, err = time.ParseDuration(durationWords.Replace(strings.ToLower(text)))
		return err == nil && *to >= time.Second && *to <= 24*time.Hour
	})
}
