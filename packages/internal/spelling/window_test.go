package spelling

import (
	"testing"
	"time"
)

func TestAWindowIsReadAsPeopleWriteItAndMeansTheSameWrittenBack(t *testing.T) {
	for text, want := range map[string]string{
		"2:00-4:00": "02:00-04:00", "02:00 to 04:00\u00a0UTC": "02:00-04:00", "00:00-24:00": "00:00-24:00", "23:00-00:00": "23:00-24:00",
		"Mon..Wed 23:00–01:00": "Mon,Tue,Wed 23:00-01:00", "fri - sun, Tues 1:05-1:35": "Sun,Tue,Fri,Sat 01:05-01:35",
		"02:00": "", "02:00-02:00": "", "24:00-01:00": "", "01:00-25:00": "", "S 1:00-2:00": "", "1:00-2:00 CET": "", "Mon- 1:00-2:00": "",
	} {
		w, ok := ParseWindow(text)
		if again, _ := ParseWindow(w.String()); ok != (want != "") || ok && (w.String() != want || again != w) {
			t.Errorf("%q: got %q, %t; want %q", text, w, ok, want)
		}
	}
}

func TestAWindowThatPassesMidnightBelongsToTheDayThatItOpens(t *testing.T) {
	w, _ := ParseWindow("Fri 23:00-01:00")
	for when, want := range map[string]bool{
		"2027-01-01T22:59:59Z": false, "2027-01-01T23:00:00Z": true, "2027-01-02T00:59:59Z": true, "2027-01-02T01:00:00Z": false,
		"2027-01-01T00:30:00Z": false, "2027-01-02T23:30:00Z": false, "2027-01-02T08:30:00+09:00": true,
	} {
		if at, _ := time.Parse(time.RFC3339, when); w.Contains(at) != want || (Window{}).Contains(at) {
			t.Errorf("%s: want %t", when, want)
		}
	}
}

func TestVersionsAreOrderedByTheirNumbers(t *testing.T) {
	ascending := []string{"0.9", "0.10", "0.10.0", "0.10.0.1", "1", "2026.02.1", "2026.10.1", "99999999999999999999"}
	for i, older := range ascending {
		for _, newer := range ascending[i+1:] {
			if CompareVersions(older, newer) >= 0 || CompareVersions(newer, older) <= 0 {
				t.Errorf("%s is not older than %s", older, newer)
			}
		}
	}
}
