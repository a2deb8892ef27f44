package update

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"fastiov/packages/ctl/internal/probe"
)

var errBroken = errors.New("QEMU exited")

func TestASecondUpdateWaitsUntilTheFirstIsBlessed(t *testing.T) {
	r := newRig(t)
	r.expect(r.stage("2", Request{}), "running already")
	r.expect(r.stage("3", Request{}), "3 is staged")
	r.expect(r.stage("4", Request{}), "3 is staged, and not blessed yet")
	r.expectStatus("2 staged [{3 counted 3} {2 good 0}] []")
	r.boot()
	r.expect(r.stage("4", Request{}), "3 is not blessed yet")
	r.expectStatus("3 trial [{3 counted 2} {2 good 0}] []")
	r.must(r.try(errBroken, errBroken, nil))
	r.expect(r.stage("4", Request{}), "4 is staged")
	r.expectStatus("3 staged [{4 counted 3} {3 good 0}] []")
}

func TestAVersionThatStartsNoPodIsNotTakenAgainEvenAfterAnotherHadItsSlot(t *testing.T) {
	r := newRig(t)
	for _, version := range []string{"3", "4"} {
		r.stage(version, Request{})
		r.boot()
		r.expect(r.try(errBroken), "returning to 2, because QEMU exited")
		r.boot()
	}
	r.expectStatus("2 idle [{2 good 0} {4 bad 0}] [{3 QEMU exited true} {4 QEMU exited true}]")
	r.expect(r.stage("3", Request{}), "3 was given up, because QEMU exited")
	r.expect(r.Rollback(t.Context()), "no version to return to")
	r.expect(r.stage("3", Request{Retry: true}), "3 is staged")
}

func TestAnOutageOrAFullNodeCondemnsNoVersion(t *testing.T) {
	r := newRig(t)
	r.stage("3", Request{})
	r.boot()
	r.expect(r.try(probe.ErrNoLink), "returning to 2")
	r.boot()
	r.expectStatus("2 idle [{2 good 0} {3 bad 0}] [{3 no PF has a link false}]")
	r.expect(r.stage("3", Request{}), "3 is staged")
	r.boot()
	r.must(r.try(append(slices.Repeat([]error{probe.ErrFull}, 2*maxFailures), nil)...))
	r.expectStatus("3 idle [{3 good 0} {2 good 0}] []")
}

func TestRebootsInAnOutageAreNoCrashesAndAVersionThatNeverHasALinkIsNotTriedForEver(t *testing.T) {
	r := newRig(t)
	for range maxRetakes + 1 {
		r.expect(r.stage("3", Request{}), "3 is staged")
		for r.boot(); r.Running == "3"; r.boot() {
			ctx, powerOff := context.WithCancel(t.Context())
			_ = r.Try(ctx, Examiner{Pause: time.Hour, LinkTimeout: time.Hour, Probe: func(context.Context, bool, func()) error {
				powerOff()
				return probe.ErrNoLink
			}})
		}
	}
	r.expect(r.stage("3", Request{}), "3 was given up, because no PF has a link")
}

func TestACrashAfterAWaitForTheLinkIsACrash(t *testing.T) {
	r := newRig(t)
	r.stage("3", Request{})
	for r.boot(); r.Running == "3"; r.boot() {
		ctx, crash := context.WithCancel(t.Context())
		probes := 0
		_ = r.Try(ctx, Examiner{LinkTimeout: time.Hour, Pause: 20 * time.Millisecond, Probe: func(_ context.Context, _ bool, begin func()) error {
			if probes++; probes == 1 {
				return probe.ErrNoLink
			}
			begin()
			crash()
			return errBroken
		}})
	}
	r.expect(r.stage("3", Request{}), "3 was given up, because it did not finish booting")
}

func TestTheWaitForALinkCountsFromItsLoss(t *testing.T) {
	r := newRig(t)
	r.stage("3", Request{})
	r.boot()
	results := []error{probe.ErrFull, probe.ErrNoLink, nil}
	r.must(r.Try(t.Context(), Examiner{LinkTimeout: time.Second, Probe: func(context.Context, bool, func()) (result error) {
		if result, results = results[0], results[1:]; errors.Is(result, probe.ErrFull) {
			time.Sleep(1100 * time.Millisecond)
		}
		return result
	}}))
}

func TestAWatcherSeesEachChangeAndOtherwiseLeavesTheESPAlone(t *testing.T) {
	r := newRig(t)
	watch := r.Watch()
	phase := func() string { return fmt.Sprint(watch()) }
	r.expect(phase(), "2 idle")
	r.stage("3", Request{})
	r.expect(phase(), "2 staged")
	r.must(os.RemoveAll(r.Root + "/boot"))
	r.expect(phase(), "2 staged")
}

func TestARollbackToAVersionThatStartsNoPodIsUndone(t *testing.T) {
	r := newRig(t)
	r.updateTo("3")
	r.must(r.Rollback(t.Context()))
	r.boot()
	r.expect(r.try(errBroken), "returning to 3")
	r.boot()
	r.expectStatus("3 idle [{3 good 0} {2 bad 0}] [{2 QEMU exited true}]")
}

func TestTheLastVersionSaysWhyANewOneDidNotBoot(t *testing.T) {
	const dmesg = pstoreFolder + "/1/dmesg.txt"
	for want, leave := range map[string]func(*rig){
		"its kernel panicked: no init": func(r *rig) {
			r.write(dmesg, "<0>[ 1.0] Kernel panic - not syncing: no init\n")
			r.must(os.Chtimes(r.Root+dmesg, time.Time{}, time.Now().Add(time.Minute)))
		},
		"did not finish booting in 3 tries": func(r *rig) {
			r.write(dmesg, "Kernel panic - not syncing: long ago\n")
			r.must(os.Chtimes(r.Root+dmesg, time.Time{}, time.Unix(1, 0)))
		},
		"/usr is corrupt": func(r *rig) { r.write("/boot/loader/fastiov_3.corrupt", "") },
	} {
		r := newRig(t)
		r.stage("3", Request{})
		leave(r)
		for range 4 {
			r.boot()
		}
		r.expect(r.stage("3", Request{}), want)
	}
}

func TestARollbackCanBeRepeatedCalledOffAndSurvived(t *testing.T) {
	r := newRig(t)
	r.expect(r.Rollback(t.Context()), "the disk holds only 2")
	r.updateTo("3")
	r.must(errors.Join(r.Rollback(t.Context()), r.Rollback(t.Context())))
	r.expectStatus("3 staged [{2 counted 3} {3 bad 0}] [{3 the operator rolled it back true}]")
	r.must(r.Cancel())
	r.expectStatus("3 idle [{3 good 0} {2 counted 3}] []")
	r.must(r.Rollback(t.Context()))
	for range 4 {
		r.boot()
	}
	r.must(r.try(errBroken))
	r.expect(r.stage("2", Request{AllowOlder: true}), "2 was given up, because it did not finish booting")
}

func TestARollbackCallsOffWhatIsStagedAndLeavesAVersionOnTrial(t *testing.T) {
	r := newRig(t)
	r.stage("3", Request{})
	r.must(r.Rollback(t.Context()))
	r.expectStatus("2 idle [{2 good 0} {3 bad 0}] [{3 the operator called it off true}]")
	r.stage("3", Request{Retry: true})
	r.boot()
	r.must(r.Rollback(t.Context()))
	r.expect(r.Cancel(), "has not passed its trial")
	r.must(r.try(nil))
	r.expectStatus("3 staged [{2 good 0} {3 bad 0}] [{3 the operator rolled it back true}]")
}

func TestAnOlderVersionNeedsAFlagAndIsOnTrialToo(t *testing.T) {
	r := newRig(t)
	r.expect(r.stage("1", Request{}), "--allow-older")
	r.expect(r.stage("1", Request{AllowOlder: true}), "1 is staged")
	r.boot()
	r.expect(r.try(errBroken), "returning to 2")
	r.boot()
	r.expectStatus("2 idle [{2 good 0} {1 bad 0}] [{1 QEMU exited true}]")
}

func TestAFixedDefaultOrAnotherUpdateStopsAnUpdateButADamagedRecordDoesNot(t *testing.T) {
	r := newRig(t)
	r.must(r.change(false, func(*state) error {
		r.expect(r.stage("3", Request{}), ErrBusy.Error())
		return nil
	}))
	r.write(recordPath, "{")
	r.updateTo("3")
	r.write("/sys/firmware/efi/efivars/LoaderEntryDefault-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f", "")
	r.expect(r.stage("4", Request{}), "bootctl set-default")
}

// Odd versions start no pod, and multiples of 3 never get as far as their trial.
func TestWhateverHappensTheNodeEndsUpOnAVersionThatWorks(t *testing.T) {
	for seed := range uint64(12) {
		r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
		works := func() bool { n, _ := strconv.Atoi(r.Running); return n%2 == 0 && n%3 != 0 }
		settle := func() {
			for range 10 {
				n, _ := strconv.Atoi(r.Running)
				if works() && r.try(nil) == nil {
					return
				}
				if n%3 != 0 {
					_ = r.try(errBroken)
				}
				r.boot()
			}
			t.Fatalf("seed %d: the node is left on %s", seed, r.Running)
		}
		for range 25 {
			switch random.IntN(6) {
			case 0, 1:
				r.writeError = []error{nil, nil, errors.New("power cut")}[random.IntN(3)]
				r.stage(strconv.Itoa(1+random.IntN(10)), Request{AllowOlder: true, Retry: true})
			case 2:
				_ = r.Rollback(t.Context())
			case 3:
				_ = r.Cancel()
			default:
				r.boot()
				settle()
			}
		}
	}
}
