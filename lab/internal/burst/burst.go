// Package burst describes a burst of pods, as labtool takes it and reports it.
package burst

// DPDKImage has the programs forward and uart, once plain-pods has run on the node.
const DPDKImage = "localhost/dpdk:latest"

// Tools is a folder of the node, with the program steady and the guests' modules.
const Tools = "/usr/lib/fastiov-lab"

// Request asks for pods that all start at once.
type Request struct {
	Pods      int `json:"pods"`
	MemoryMiB int `json:"memory_mib"`
	// Script runs in each pod's shell. The pod is ready at its first line of output, and then stays.
	Script string `json:"script"`
	// Image is busybox if empty.
	Image string `json:"image,omitempty"`
	// Handler is fastiov if empty.
	Handler string `json:"handler,omitempty"`
	// Direct leaves each pod's device to its script, under the name in $PCIDEVICE_LAB.
	Direct bool `json:"direct,omitempty"`
	// CPUs is each pod's limit, or 0 for none.
	CPUs int `json:"cpus,omitempty"`
	// Tools makes the container privileged, and gives it that folder.
	Tools bool `json:"tools,omitempty"`
	// SecondLine also waits for a second line, at which the workload is done.
	SecondLine bool `json:"second_line,omitempty"`
	// Replacements is how often each pod is replaced by a new one, as soon as it is ready. Only those are reported.
	Replacements int `json:"replacements,omitempty"`
}

// Sample is one pod's start. Its times count from the beginning of the burst or, for a replacement, from its request.
type Sample struct {
	Name        string `json:"name"`
	SandboxID   string `json:"sandbox_id"`
	ContainerID string `json:"container_id"`
	IP          string `json:"ip"`
	// BeganAt is the moment that they count from, on the clock of the timelines.
	BeganAt        int64   `json:"began_ns"`
	SandboxSeconds float64 `json:"sandbox_s"`
	ReadySeconds   float64 `json:"ready_s"`
	DoneSeconds    float64 `json:"done_s,omitempty"`
	// Line is the last that was waited for.
	Line  string `json:"line"`
	Error string `json:"error,omitempty"`
}
