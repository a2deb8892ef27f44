package service

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/containerd/cgroups/v3/cgroup2/stats"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"

	"fastiov/packages/internal/agentapi"
)

func readCgroup(folder string) map[string]string {
	files := map[string]string{}
	for _, name := range agentapi.StatsFiles {
		text, _ := os.ReadFile(filepath.Join(folder, name))
		files[name] = string(text)
	}
	return files
}

// metrics turns the text of a cgroup's files into containerd's message. What is missing or malformed is 0.
func metrics(files map[string]string) (*anypb.Any, error) {
	out := &stats.Metrics{
		Pids: &stats.PidsStat{Current: number(files["pids.current"]), Limit: number(files["pids.max"])},
		CPU:  &stats.CPUStat{},
		Memory: &stats.MemoryStat{
			Usage: number(files["memory.current"]), MaxUsage: number(files["memory.peak"]), UsageLimit: number(files["memory.max"]),
		},
		MemoryEvents: &stats.MemoryEvents{},
	}
	setCounters(out.CPU, files["cpu.stat"])
	setCounters(out.Memory, files["memory.stat"])
	setCounters(out.MemoryEvents, files["memory.events"])
	return typeurl.MarshalAnyToProto(out)
}

// setCounters reads lines of "key value". containerd names its fields after the kernel's keys.
func setCounters(message proto.Message, text string) {
	fields := message.ProtoReflect()
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, " ")
		if field := fields.Descriptor().Fields().ByName(protoreflect.Name(key)); field != nil && field.Kind() == protoreflect.Uint64Kind {
			fields.Set(field, protoreflect.ValueOfUint64(number(value)))
		}
	}
}

func number(text string) uint64 {
	if text = strings.TrimSpace(text); text == "max" {
		return math.MaxUint64
	}
	value, _ := strconv.ParseUint(text, 10, 64)
	return value
}
