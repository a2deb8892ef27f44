package cpulist

import "testing"

func TestAListHasOneSpellingAndAWrongOneNamesNoCPU(t *testing.T) {
	for list, want := range map[string]string{
		"0-2,8,10-11\n": "0-2,8,10-11", "5, 3 - 4,4,7": "3-5,7", "1023": "1023",
		"\n": "", "3-1": "", "1,,2": "", "-1": "", "1-": "", "1 2": "", "0-1024": "", "1;2": "", "(null)": "",
	} {
		if got := Format(Parse(list)); got != want {
			t.Errorf("%q: got %q, want %q", list, got, want)
		}
	}
}
