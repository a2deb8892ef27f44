package kata

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	"fastiov/packages/internal/config"
	"fastiov/packages/internal/spelling"
)

// errNoEffect is a value that changes nothing here, and promises nothing that a pod would miss.
var errNoEffect = errors.New("it has no effect on this runtime")

// honoured has a setter for each key, which takes a TOML value.
var honoured = map[string]func(*Settings, any) error{
	"hypervisor.default_memory":     (*Settings).setMemory,
	"hypervisor.default_vcpus":      func(s *Settings, value any) error { return setVCPUs(&s.DefaultVCPUs, value) },
	"hypervisor.default_maxvcpus":   func(s *Settings, value any) error { return setVCPUs(&s.MaxVCPUs, value) },
	"hypervisor.kernel_params":      (*Settings).addKernelParams,
	"hypervisor.enable_annotations": (*Settings).setEnabledAnnotations,
	"hypervisor.enable_hugepages":   (*Settings).checkHugePages,
	"hypervisor.enable_debug":       (*Settings).addDebug,
	"agent.enable_debug":            (*Settings).addDebug,
	"runtime.enable_debug":          (*Settings).addDebug,
	"agent.kernel_modules":          (*Settings).setModules,
	"agent.debug_console_enabled":   func(s *Settings, value any) error { return setSwitch(&s.DebugConsole, value) },
	"runtime.enable_vcpus_pinning":  func(s *Settings, value any) error { return setSwitch(&s.PinVCPUs, value) },
	"runtime.vfio_mode":             (*Settings).setVFIOMode,
}

// refused keys promise a protection or a service. A pod must not run as if it had that.
var refused = map[string]string{
	"hypervisor.confidential_guest":       "guests are not confidential",
	"hypervisor.sev_snp_guest":            "guests are not confidential",
	"hypervisor.guest_hook_path":          "guests run no hooks",
	"hypervisor.rx_rate_limiter_max_rate": "the VMM limits no traffic",
	"hypervisor.tx_rate_limiter_max_rate": "the VMM limits no traffic; a network's max_tx_rate limits a VF",
	"runtime.disable_new_netns":           "a VMM never runs in the host's network",
	"runtime.guest_selinux_label":         "guests have no SELinux",
	"runtime.sandbox_bind_mounts":         "a guest gets only its containers' volumes",
}

func (s *Settings) set(name string, value any) error {
	err := errNoEffect
	if set, known := honoured[name]; known {
		err = set(s, value)
	} else if reason, known := refused[name]; known && !isOff(value) {
		err = fmt.Errorf("it is refused, since %s", reason)
	}
	if errors.Is(err, errNoEffect) {
		s.Ineffective = append(s.Ineffective, name)
		return nil
	}
	return err
}

func isOff(value any) bool {
	if list, isList := value.([]any); isList {
		return len(list) == 0
	}
	return value == false || value == "" || value == int64(0)
}

func refuse(value any, accepted string) error {
	return fmt.Errorf("%.80q is refused; accepted: %s", fmt.Sprint(value), accepted)
}

func setSwitch(to *bool, value any) error {
	var ok bool
	if *to, ok = value.(bool); !ok {
		return refuse(value, "true or false, without quotes")
	}
	return nil
}

func (s *Settings) addDebug(value any) error {
	var on bool
	err := setSwitch(&on, value)
	s.Debug = s.Debug || on
	return err
}

func (*Settings) checkHugePages(value any) error {
	var on bool
	if err := setSwitch(&on, value); err != nil || on {
		return err
	}
	return errNoEffect
}

func (s *Settings) setMemory(value any) error {
	mib, ok := value.(int64)
	if !ok || mib != 0 && mib < config.MinGuestMemory/spelling.MiB || mib > spelling.MaxSize/spelling.MiB {
		return refuse(value, "a whole number of MiB, from 64 up, without a unit")
	}
	s.DefaultMemory = mib * spelling.MiB
	return nil
}

// setVCPUs rounds a fraction up, and takes a negative number for all that the node has.
func setVCPUs(to *int, value any) error {
	count, ok := value.(float64)
	if whole, isWhole := value.(int64); isWhole {
		count, ok = float64(whole), true
	}
	if !ok || math.IsNaN(count) {
		return refuse(value, "a number of vCPUs")
	}
	if *to = config.MaxVCPUs; count >= 0 {
		*to = int(math.Ceil(min(count, config.MaxVCPUs)))
	}
	return nil
}

func (s *Settings) setVFIOMode(value any) error {
	if !slices.Contains([]any{"", "guest-kernel", "vfio"}, value) {
		return refuse(value, `"guest-kernel" or "vfio"`)
	}
	s.VFIO = value == "vfio"
	return nil
}

func texts(value any) (all []string, ok bool) {
	list, ok := value.([]any)
	for _, element := range list {
		text, isText := element.(string)
		all, ok = append(all, text), ok && isText
	}
	return all, ok
}

func (s *Settings) setEnabledAnnotations(value any) error {
	patterns, ok := texts(value)
	for _, pattern := range patterns {
		_, err := regexp.Compile(pattern)
		ok = ok && err == nil
	}
	if !ok {
		return refuse(value, `a list of names or regular expressions, such as ["default_memory"]`)
	}
	s.EnabledAnnotations = patterns
	return nil
}
