package demand

import (
	"math"
	"slices"
	"testing"
	"time"
)

func TestAShorterTraceIsTheBeginningOfALongerOne(t *testing.T) {
	hour, day := NewTrace(7, time.Hour).Bursts, NewTrace(7, 24*time.Hour).Bursts
	if len(hour) == 0 || !slices.Equal(hour, day[:len(hour)]) || day[len(hour)].At < time.Hour {
		t.Errorf("the hour is %v, and the day %v", hour, day)
	}
}

func TestAFixedPoolMustCoverWhatItCannotRefill(t *testing.T) {
	trace := Trace{[]Burst{{0, 5}, {2 * time.Second, 5}}, 10 * time.Second}
	// 8 guests: 4 and 5 before the second burst, and then from 1 to 8.
	if o := trace.FixedMatch(10); o.Warm != 10 || math.Abs(o.MeanGuests-4.5) > 1e-9 {
		t.Errorf("to serve all, it is %+v", o)
	}
	if o := trace.FixedMatch(7); o.Warm != 7 || o.PercentWarm() != 70 {
		t.Errorf("to serve 7, it is %+v", o)
	}
}
