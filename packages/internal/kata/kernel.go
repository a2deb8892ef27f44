package kata

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// longestParams leaves our own arguments room in the kernel's 2048 bytes.
	longestParams = 1024
	mostModules   = 32
)

var (
	parameter  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*(=[A-Za-z0-9_.,:;/+=@!-]*)?$`)
	moduleName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,54}$`)
	// ownParams are how a guest finds its root and its agent, reports, and ends.
	ownParams = []string{"init", "rdinit", "root", "rootfstype", "rootflags", "ro", "rw", "console", "panic", "reboot", "dma_doorbell"}
)

func (s *Settings) addKernelParams(value any) error {
	text, ok := value.(string)
	if !ok || len(text)+len(strings.Join(s.KernelParams, " ")) > longestParams {
		return refuse(value, fmt.Sprintf("text of up to %d bytes in all", longestParams))
	}
	for word := range strings.FieldsSeq(text) {
		name, _, _ := strings.Cut(word, "=")
		switch {
		case !parameter.MatchString(word):
			return refuse(word, "NAME or NAME=VALUE, with no quote or space")
		case slices.Contains(ownParams, strings.ReplaceAll(name, "-", "_")):
			return fmt.Errorf("%s is refused, since the runtime sets that itself", name)
		// Kata's stock file has such words, which would cost each guest its template.
		case strings.HasPrefix(name, "systemd.") || strings.HasPrefix(name, "agent.") || name == "cgroup_no_v1":
			s.Ineffective = append(s.Ineffective, name+" in hypervisor.kernel_params")
		default:
			s.KernelParams = append(s.KernelParams, word)
		}
	}
	return nil
}

func (s *Settings) setModules(value any) error {
	lines, ok := texts(value)
	if !ok || len(lines) > mostModules {
		return refuse(value, fmt.Sprintf(`a list of up to %d modules, each with its parameters, such as ["igbvf debug=3"]`, mostModules))
	}
	s.Modules = nil
	for _, line := range lines {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		isOdd := func(word string) bool { return !parameter.MatchString(word) }
		if !moduleName.MatchString(words[0]) || slices.ContainsFunc(words[1:], isOdd) || len(line) > longestParams {
			return refuse(line, "a module's name, and then its parameters as NAME=VALUE")
		}
		s.Modules = append(s.Modules, strings.Join(words, " "))
	}
	return nil
}
