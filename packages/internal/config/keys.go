package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"fastiov/packages/internal/spelling"
)

// key is one setting. set stores a TOML value, or reports that it is not one that the key accepts.
type key struct {
	name    string
	accepts string
	set     func(value any) bool
	// split makes the key a list. It cuts a string into values, and set gets each in turn.
	split func(text string) []string
	// secret keeps a value that may hold a password out of errors, which reach the journal.
	secret bool
}

// table is one [section] of the file.
type table struct {
	name string
	keys []key
}

// The tables that a file may have several of.
const (
	poolTable     = "pool"
	registryTable = "registry"
)

// tables binds the file's keys to c, and those of a [[pool]] and a [[registry]] to the other two.
func tables(c *Config, pool *Pool, registry *Registry) []table {
	return append([]table{
		{"fast_path", []key{
			switchKey("skip_image_map", &c.FastPath.SkipImageMap),
			switchKey("decoupled_zeroing", &c.FastPath.DecoupledZeroing),
			switchKey("map_on_demand", &c.FastPath.MapOnDemand),
			switchKey("async_driver", &c.FastPath.AsyncDriver),
			switchKey("idle_reset", &c.FastPath.IdleReset),
			switchKey("guest_templates", &c.FastPath.GuestTemplates),
			switchKey("long_turns", &c.FastPath.LongTurns),
		}},
		{"timeouts", []key{durationKey("start", &c.Timeouts.Start), durationKey("call", &c.Timeouts.Call), optionalDurationKey("hang", &c.Timeouts.Hang)}},
		{"memory", []key{shareKey("huge_pages", &c.HugePages)}},
		{"guest", []key{
			sizeKey("default_memory", &c.Guest.DefaultMemory, MinGuestMemory),
			countKey("default_vcpus", &c.Guest.DefaultVCPUs, MaxVCPUs),
			sizeKey("memory_allowance", &c.Guest.MemoryAllowance, 0),
			switchKey("core_scheduling", &c.Guest.CoreScheduling),
		}},
		{"admission", admissionKeys(&c.Admission)},
		warmTable(&c.Warm),
		{poolTable, poolKeys(pool)},
	}, hostTables(&c.Host, registry)...)
}

func switchKey(name string, to *bool) key {
	return key{name: name, accepts: "true or false, without quotes", set: func(value any) (ok bool) {
		*to, ok = value.(bool)
		return ok
	}}
}

func countKey(name string, to *int, most int64) key { return numberKey(name, to, 1, most) }

func numberKey(name string, to *int, least, most int64) key {
	return key{name: name, accepts: fmt.Sprintf("a whole number from %d to %d, without quotes", least, most), set: func(value any) bool {
		number, ok := value.(int64)
		*to = int(number)
		return ok && number >= least && number <= most
	}}
}

func textKey(name, accepts string, set func(text string) bool) key {
	return key{name: name, accepts: accepts, set: func(value any) bool {
		// Zero needs no unit, and so no quotes.
		if value == int64(0) {
			value = "0"
		}
		text, ok := value.(string)
		return ok && set(strings.TrimSpace(text))
	}}
}

// speller checks a value, and returns its one spelling.
type speller func(text string) (spelled string, ok bool)

func spelledKey(name, accepts string, to *string, spell speller) key {
	return textKey(name, accepts, func(text string) (ok bool) {
		*to, ok = spell(text)
		return ok
	})
}

func listKey(name, accepts string, to *[]string, split func(string) []string, spell speller) key {
	k := textKey(name, accepts, func(text string) bool {
		text, ok := spell(text)
		if ok && !slices.Contains(*to, text) {
			*to = append(*to, text)
		}
		return ok
	})
	k.split = split
	return k
}

// orNumber lets a text that is all digits go without its quotes.
func orNumber(k key) key {
	setText := k.set
	k.set = func(value any) bool {
		if number, isNumber := value.(int64); isNumber {
			value = strconv.FormatInt(number, 10)
		}
		return setText(value)
	}
	return k
}

func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// verbatimKey keeps every byte, as a password needs. Some registries take a whole JSON key as one.
func verbatimKey(name string, to *string) key {
	return key{name: name, accepts: "text of up to 16 KiB, in quotes; single quotes keep a backslash as it is", set: func(value any) (ok bool) {
		*to, ok = value.(string)
		return ok && len(*to) <= 16<<10
	}}
}

func secret(k key) key {
	k.secret = true
	return k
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
	return textKey(name, `a time from "1s" to "24h", such as "90s" or "10m"`, func(text string) (ok bool) {
		*to, ok = duration(text, time.Second)
		return ok
	})
}

func optionalDurationKey(name string, to *time.Duration) key {
	return textKey(name, `a time from "1s" to "24h", such as "90s" or "10m", or 0 for none`, func(text string) (ok bool) {
		*to, ok = duration(text, 0)
		return ok && (*to == 0 || *to >= time.Second)
	})
}

func duration(text string, least time.Duration) (time.Duration, bool) {
	d, err := time.ParseDuration(durationWords.Replace(strings.ToLower(text)))
	return d, err == nil && d >= least && d <= 24*time.Hour
}
