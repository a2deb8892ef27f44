package kata

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	configPrefix     = "io.katacontainers.config."
	hypervisorPrefix = configPrefix + "hypervisor."
)

// annotation is the key that one sets, and how its text becomes that key's value.
type annotation struct {
	key   string
	value func(text string) any
}

var annotations = map[string]annotation{
	hypervisorPrefix + "default_memory":           {"hypervisor.default_memory", scalar},
	hypervisorPrefix + "default_vcpus":            {"hypervisor.default_vcpus", scalar},
	hypervisorPrefix + "default_max_vcpus":        {"hypervisor.default_maxvcpus", scalar},
	hypervisorPrefix + "enable_hugepages":         {"hypervisor.enable_hugepages", scalar},
	hypervisorPrefix + "kernel_params":            {"hypervisor.kernel_params", func(text string) any { return text }},
	configPrefix + "agent.kernel_modules":         {"agent.kernel_modules", list},
	configPrefix + "runtime.vfio_mode":            {"runtime.vfio_mode", scalar},
	configPrefix + "runtime.enable_vcpus_pinning": {"runtime.enable_vcpus_pinning", scalar},
	// Kata's Go runtime reads this spelling.
	"io.katacontainers.enable_vcpus_pinning": {"runtime.enable_vcpus_pinning", scalar},
}

func scalar(text string) any {
	text = strings.TrimSpace(text)
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return whole
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return number
	}
	if on, err := strconv.ParseBool(text); err == nil {
		return on
	}
	return text
}

func list(text string) any {
	elements := []any{}
	for element := range strings.SplitSeq(text, ";") {
		elements = append(elements, element)
	}
	return elements
}

// With returns the settings of a pod. An annotation that would have no effect is refused: nothing else would tell its owner.
func (s Settings) With(given map[string]string) (Settings, error) {
	s.KernelParams, s.Ineffective = slices.Clone(s.KernelParams), nil
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if err := s.annotate(name, given[name]); err != nil {
			return Settings{}, fmt.Errorf("annotation %.140q: %w", name, err)
		}
	}
	if _, asked := given[hypervisorPrefix+"default_memory"]; asked {
		s.AskedMemory = s.DefaultMemory
	}
	if _, asked := given[hypervisorPrefix+"default_vcpus"]; asked {
		s.AskedVCPUs = s.DefaultVCPUs
	}
	return s, nil
}

func (s *Settings) annotate(name, text string) error {
	if short, isHypervisors := strings.CutPrefix(name, hypervisorPrefix); isHypervisors && !s.enables(short) {
		return fmt.Errorf("enable_annotations in %s does not list it", Folder)
	}
	known, isKnown := annotations[name]
	if !isKnown {
		if strings.HasPrefix(name, configPrefix) {
			return errors.New("this runtime has no such setting: remove it from the pod")
		}
		return nil
	}
	if err := s.set(known.key, known.value(text)); err != nil {
		return err
	}
	if s.Ineffective != nil {
		return fmt.Errorf("%s would have no effect: remove it from the pod", s.Ineffective[0])
	}
	return nil
}

// enables matches anywhere in the name, as Kata does.
func (s Settings) enables(name string) bool {
	return slices.ContainsFunc(s.EnabledAnnotations, func(pattern string) bool {
		matches, _ := regexp.MatchString(pattern, name) // Load has compiled it.
		return matches
	})
}
