package forecast

import (
	"testing"
	"time"
)

func burst(f *Forecast, now time.Duration, pods int) {
	f.Observe(now, 1000)
	for range pods - 1 {
		f.Observe(now, 0)
	}
}

func expect(t *testing.T, f *Forecast, now time.Duration, want int) {
	t.Helper()
	if got := f.Want(now); got != want {
		t.Errorf("after %s it wants %d guests, and should %d", now, got, want)
	}
}

func TestABurstIsCoveredWithRoomToSpareUntilItIsForgotten(t *testing.T) {
	f := New(time.Minute, 100)
	expect(t, f, 0, 0)
	burst(f, 0, 8)
	expect(t, f, 59*time.Second, 16)
	expect(t, f, 61*time.Second, 4)
	expect(t, f, 19*time.Minute, 4)
	expect(t, f, 21*time.Minute, 0)
}

func TestAFewPodsLeaveNoReserve(t *testing.T) {
	f := New(time.Minute, 100)
	burst(f, 0, 3)
	expect(t, f, 59*time.Second, 6)
	expect(t, f, 61*time.Second, 0)
}

func TestWhatIsNeededOftenIsKeptLongerThanWhatWasNeededOnce(t *testing.T) {
	f := New(time.Minute, 100)
	burst(f, 0, 40)
	for range 7 {
		burst(f, 0, 4)
	}
	expect(t, f, 90*time.Second, 8)
	expect(t, f, 121*time.Second, 4)
}

func TestPodsThatComeNoFasterThanTheRefillNeedFewGuests(t *testing.T) {
	f := New(time.Minute, 100)
	for i := range 100 {
		f.Observe(time.Duration(i)*time.Second, 1)
	}
	expect(t, f, 100*time.Second, 2)
	for i := range 15 {
		f.Observe(time.Duration(100+i)*time.Second, 0.5)
	}
	expect(t, f, 115*time.Second, 18)
}

func TestAFloodStaysWithinTheBound(t *testing.T) {
	f := New(time.Minute, 6)
	burst(f, 0, 1000)
	expect(t, f, 0, 6)
}
