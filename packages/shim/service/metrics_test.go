package service

import (
	"math"
	"testing"

	"github.com/containerd/cgroups/v3/cgroup2/stats"
	"google.golang.org/protobuf/proto"

	"fastiov/packages/internal/agentapi"
)

func TestCgroupFilesBecomeMetricsAndNonsenseIsIgnored(t *testing.T) {
	data, err := metrics(map[string]string{
		"cpu.stat": "usage_usec 12\npsi 3\nnew_key 4\n\n", "memory.stat": "inactive_file 5\nanon many\n",
		"memory.current": "4096\n", "memory.max": "max\n", "memory.events": "oom_kill 1\n",
	})
	if err != nil {
		t.Fatal(err)
	}
	got := &stats.Metrics{}
	want := &stats.Metrics{
		Pids: &stats.PidsStat{}, CPU: &stats.CPUStat{UsageUsec: 12}, MemoryEvents: &stats.MemoryEvents{OomKill: 1},
		Memory: &stats.MemoryStat{InactiveFile: 5, Usage: 4096, UsageLimit: math.MaxUint64},
	}
	if err := proto.Unmarshal(data.Value, got); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzNoTextOfAGuestsMakesItsMetricsLargeOrUnreadable(f *testing.F) {
	for _, text := range []string{"usage_usec 12\n", "psi 3\nanon -1", "max", "99999999999999999999999"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		files := map[string]string{}
		for _, name := range agentapi.StatsFiles {
			files[name] = text
		}
		data, err := metrics(files)
		if err != nil || len(data.Value) > 2048 || proto.Unmarshal(data.Value, &stats.Metrics{}) != nil {
			t.Errorf("got %v and %v", data, err)
		}
	})
}
