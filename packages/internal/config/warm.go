package config

import (
	"fmt"
	"time"

	"fastiov/packages/internal/spelling"
)

const (
	mostWarmGuests = 1000
	// mostWarmMemory is within the room that the guest's kernel leaves for memory that is added.
	mostWarmMemory = 64 * spelling.GiB
)

// Warm bounds the pool of booted guests. With no MaxGuests there is none.
type Warm struct {
	MinGuests, MaxGuests int
	// A guest waits with Memory and one vCPU, and can grow to MaxMemory and MaxVCPUs.
	Memory, MaxMemory int64
	MaxVCPUs          int
	SpareLink         bool
	// Keep is how long a guest stays in the pool after the one time that it was needed.
	Keep time.Duration
}

var defaultWarm = Warm{Memory: 128 * spelling.MiB, MaxMemory: 4 * spelling.GiB, MaxVCPUs: 4, Keep: 7 * time.Minute}

func warmTable(w *Warm) table {
	return table{"warm", []key{
		numberKey("min_guests", &w.MinGuests, 0, mostWarmGuests),
		numberKey("max_guests", &w.MaxGuests, 0, mostWarmGuests),
		sizeKey("memory", &w.Memory, MinGuestMemory),
		sizeKey("max_memory", &w.MaxMemory, MinGuestMemory),
		countKey("max_vcpus", &w.MaxVCPUs, MaxVCPUs),
		switchKey("spare_link", &w.SpareLink),
		durationKey("keep", &w.Keep),
	}}
}

func (p *parser) checkWarm() {
	w, fast, size := p.config.Warm, p.config.FastPath, spelling.FormatSize
	switch {
	case w.MinGuests > w.MaxGuests:
		p.refuse("warm.min_guests", "%d is refused; accepted: up to warm.max_guests, which is %d", w.MinGuests, w.MaxGuests)
	case w.MaxMemory > mostWarmMemory:
		p.refuse("warm.max_memory", "%s is refused; accepted: up to %s", size(w.MaxMemory), size(mostWarmMemory))
	case w.Memory > w.MaxMemory:
		p.refuse("warm.memory", "%s is refused; accepted: up to warm.max_memory, which is %s", size(w.Memory), size(w.MaxMemory))
	case w.MaxGuests > 0 && (!fast.DecoupledZeroing || !fast.MapOnDemand):
		p.refuse("warm.max_guests", "a warm guest needs fast_path.decoupled_zeroing and map_on_demand; accepted without those: 0")
	}
}

func (w Warm) String() string {
	if w == defaultWarm {
		return ""
	}
	return fmt.Sprintf("\n[warm]\nmin_guests = %d\nmax_guests = %d\nmemory = %q\nmax_memory = %q\nmax_vcpus = %d\nspare_link = %t\nkeep = %q\n",
		w.MinGuests, w.MaxGuests, spelling.FormatSize(w.Memory), spelling.FormatSize(w.MaxMemory), w.MaxVCPUs, w.SpareLink, w.Keep)
}
