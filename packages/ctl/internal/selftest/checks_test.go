package selftest

import "testing"

func TestALimitCountsAsEnforcedOnlyIfThePodCouldHaveSentMore(t *testing.T) {
	for want, rates := range map[Verdict][2]float64{Enforced: {900, 2.1}, NotEnforced: {900, 800}, Untested: {2.5, 2.1}} {
		if got := judgeRate(rates[0], rates[1]); got != want {
			t.Errorf("%v: got %s, want %s", rates, got, want)
		}
	}
}
