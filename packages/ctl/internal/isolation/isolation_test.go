package isolation

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"fastiov/packages/internal/device/devicetest"
)

func TestTheNextBootGetsWholeCoresAndAVICOnlyWithX2AVIC(t *testing.T) {
	machine := devicetest.New()
	machine.AddCores("")
	n := Node{Root: t.TempDir(), Host: machine.Host()}
	if err := os.MkdirAll(filepath.Dir(n.Root+variable), 0o755); err != nil {
		t.Fatal(err)
	}
	const words = " nohz_full=2-3,10-11 isolcpus=domain,managed_irq,2-3,10-11 irqaffinity=0-1,4-9,12-15"
	for _, c := range []struct{ list, flags, want string }{{"2,11", "avic", words}, {"2-3", "avic x2avic", words + " kvm_amd.avic=1"}, {"", "avic", ""}} {
		machine.Set("/proc/cpuinfo", "flags : "+c.flags)
		err := n.Prepare(c.list)
		stored, _ := os.ReadFile(n.Root + variable)
		if got := string(stored[min(len(stored), len(attributes)):]); err != nil || got != c.want || !n.Waits(c.list) {
			t.Errorf("%+v: got %q and %v, or no reboot is asked for", c, got, err)
		}
		if machine.Set("/proc/cmdline", "quiet"+c.want); n.Waits(c.list) {
			t.Errorf("%+v: it waits for a reboot that it has had", c)
		}
	}
	for _, list := range []string{"8", "16"} {
		if n.Prepare(list) == nil {
			t.Errorf("CPU %s was accepted", list)
		}
	}
}

func TestTheFenceGoesByThisBootAlone(t *testing.T) {
	for commandLine, want := range map[string]string{
		"quiet nohz_full=2-3,10-11,99 isolcpus=domain,managed_irq,2-3,10-11,99 irqaffinity=0-1,4-9,12-15": "AllowedCPUs=0-1,4-9,12-15",
		"quiet isolcpus=2-3": "",
	} {
		machine, got := devicetest.New(), ""
		machine.AddCores("2-3,10-11")
		machine.Set("/proc/cmdline", commandLine)
		n := Node{Host: machine.Host(), Run: func(_ context.Context, command ...string) error {
			got = command[len(command)-1]
			return nil
		}}
		if err := n.Fence(t.Context()); err != nil || got != want {
			t.Errorf("%s: got %q and %v", commandLine, got, err)
		}
	}
}
