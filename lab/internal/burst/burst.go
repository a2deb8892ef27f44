// Package burst describes a burst of pods, as labtool takes it and reports it.
package burst

// Request asks for pods that all start at once.
type Request struct {
	Pods      int `json:"pods"`
	MemoryMiB int `json:"memory_mib"`
	// Script runs in each pod's shell. The pod is ready at its first line of output, and then stays.
	Script string `json:"script"`
}

// Sample is one pod's start. Its times count from the beginning of the burst.
type Sample struct {
	Name           string  `json:"name"`
	SandboxID      string  `json:"sandbox_id"`
	ContainerID    string  `json:"container_id"`
	IP             string  `json:"ip"`
	SandboxSeconds float64 `json:"sandbox_s"`
	ReadySeconds   float64 `json:"ready_s"`
	Line           string  `json:"line"`
	Error          string  `json:"error,omitempty"`
}
