package spelling

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Window is a span of time, in UTC, that opens on some days of each week. Its zero value never opens.
type Window struct {
	Days          [7]bool
	Start, Length time.Duration
}

var (
	windowMarks = strings.NewReplacer("–", "-", "—", "-", "..", "-", " to ", "-")
	spacedDash  = regexp.MustCompile(`\s*-\s*`)
	windowParts = regexp.MustCompile(`^([a-z, -]*)(\d\d?):([0-5]\d)-(\d\d?):([0-5]\d)(?: ?utc)?$`)
)

// ParseWindow reads "02:00-04:00", or "Mon-Fri,Sun 23:00-01:00". One that passes midnight ends on the next day.
func ParseWindow(text string) (w Window, ok bool) {
	text = windowMarks.Replace(strings.Join(strings.Fields(strings.ToLower(text)), " "))
	parts := windowParts.FindStringSubmatch(spacedDash.ReplaceAllString(text, "-"))
	if parts == nil {
		return Window{}, false
	}
	start, end := clock(parts[2], parts[3]), clock(parts[4], parts[5])
	if w.Start, w.Length = start, end-start; w.Length < 0 {
		w.Length += day
	}
	w.Days, ok = weekdays(parts[1])
	return w, ok && start < day && end <= day && w.Length > 0
}

func clock(hours, minutes string) time.Duration {
	h, _ := strconv.Atoi(hours) // The pattern lets only digits through.
	m, _ := strconv.Atoi(minutes)
	return time.Duration(h)*time.Hour + time.Duration(m)*time.Minute
}

func weekdays(text string) (days [7]bool, ok bool) {
	spans := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(spans) == 0 {
		spans = []string{"sun-sat"}
	}
	for _, span := range spans {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return days, false
		}
		for d := first; d != last; d = (d + 1) % 7 {
			days[d] = true
		}
		days[last] = true
	}
	return days, true
}

func weekday(name string) time.Weekday {
	for d := range time.Weekday(7) {
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(d.String()), name) {
			return d
		}
	}
	return -1
}

// Contains reports whether the window is open at a time.
func (w Window) Contains(t time.Time) bool {
	// The last time of day at which it could have opened.
	opened := t.UTC().Add(-w.Start).Truncate(day).Add(w.Start)
	return w.Days[opened.Weekday()] && t.Sub(opened) < w.Length
}

// Opening is when the window opens, as systemd.time(7) writes that, less the time zone.
func (w Window) Opening() string {
	var names []string
	for d, open := range w.Days {
		if open {
			names = append(names, time.Weekday(d).String()[:3])
		}
	}
	if len(names) == len(w.Days) {
		return timeOfDay(w.Start)
	}
	return strings.Join(names, ",") + " " + timeOfDay(w.Start)
}

func (w Window) String() string {
	end := w.Start + w.Length
	if end > day {
		end -= day
	}
	return w.Opening() + "-" + timeOfDay(end)
}

func timeOfDay(d time.Duration) string {
	return fmt.Sprintf("%02d:%02d", int(d.Hours()), int(d.Minutes())%60)
}
