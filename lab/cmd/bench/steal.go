package main

import (
	"fmt"
	"os"
)

// ticks is the processor time of the machine that the benchmark runs on, and so of a lab node's emulator.
type ticks struct{ all, stolen int64 }

// readTicks returns zeros on a machine that does not tell.
func readTicks() ticks {
	stat, _ := os.ReadFile("/proc/stat")
	return parseTicks(string(stat))
}

func parseTicks(stat string) ticks {
	var user, nice, system, idle, waiting, irq, softIRQ, stolen int64
	if _, err := fmt.Sscanf(stat, "cpu %d %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &waiting, &irq, &softIRQ, &stolen); err != nil {
		return ticks{}
	}
	return ticks{user + nice + system + idle + waiting + irq + softIRQ + stolen, stolen}
}

func (t ticks) stolenSince(before ticks) float64 {
	return float64(t.stolen-before.stolen) / float64(max(t.all-before.all, 1))
}
