package pcidp

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"fastiov/packages/internal/device"
	"fastiov/packages/internal/spelling"
)

type test func(device.Identity) bool

// selector has a list of tests for each of its keys. A VF must pass one of each list.
type selector [][]test

func (s selector) matches(vf device.Identity) bool {
	return !slices.ContainsFunc(s, func(tests []test) bool {
		return !slices.ContainsFunc(tests, func(passes test) bool { return passes(vf) })
	})
}

var testMakers = map[string]func(text string) (test, error){
	"vendors": func(text string) (test, error) {
		return byID(text, func(vf device.Identity) string { return vf.Vendor })
	},
	"devices": func(text string) (test, error) {
		return byID(text, func(vf device.Identity) string { return vf.Device })
	},
	"drivers": func(text string) (test, error) {
		return func(vf device.Identity) bool { return slices.Contains(vf.Drivers, text) }, nil
	},
	"linkTypes": func(text string) (test, error) {
		return func(device.Identity) bool { return strings.EqualFold(text, "ether") }, nil
	},
	"pciAddresses": func(text string) (test, error) {
		return byAddress(text, func(vf device.Identity) string { return vf.Address })
	},
	"pfNames": withRanges(func(name string) (test, error) {
		return func(vf device.Identity) bool { return vf.PFName == name }, nil
	}),
	"rootDevices": withRanges(func(text string) (test, error) {
		return byAddress(text, func(vf device.Identity) string { return vf.PF })
	}),
}

func (s *selector) add(key string, value any) error {
	list, isList := value.([]any)
	// Generated files set every key, and leave most of them empty.
	if value == nil || value == false || value == "" || isList && len(list) == 0 {
		return nil
	}
	makeTest := testMakers[key]
	if makeTest == nil {
		return fmt.Errorf("this node can't select by it; %s", spelling.Suggest(key, slices.Sorted(maps.Keys(testMakers))))
	}
	if !isList {
		list = []any{value}
	}
	var tests []test
	for _, element := range list {
		text, isText := element.(string)
		if !isText {
			return errors.New("accepted: a list of texts, each in quotes")
		}
		one, err := makeTest(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("%.80q is refused; accepted: %w", text, err)
		}
		tests = append(tests, one)
	}
	*s = append(*s, tests)
	return nil
}

func byID(text string, of func(device.Identity) string) (test, error) {
	id, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(text), "0x"), 16, 16)
	if err != nil {
		return nil, errors.New(`four hexadecimal digits, such as "8086"`)
	}
	return func(vf device.Identity) bool { return of(vf) == fmt.Sprintf("%04x", id) }, nil
}

func byAddress(text string, of func(device.Identity) string) (test, error) {
	address, ok := spelling.PCIAddress(text)
	if !ok {
		return nil, errors.New(`a PCI address, such as "0000:3b:00.0"`)
	}
	return func(vf device.Identity) bool { return of(vf) == address }, nil
}

// withRanges lets a PF be followed by the numbers of its VFs, as in "eth0#0-3,6".
func withRanges(byPF func(string) (test, error)) func(string) (test, error) {
	return func(text string) (test, error) {
		pf, ranges, hasRanges := strings.Cut(text, "#")
		isOnPF, err := byPF(pf)
		if err != nil || !hasRanges {
			return isOnPF, err
		}
		var bounds [][2]int
		for part := range strings.SplitSeq(ranges, ",") {
			from, to, isRange := strings.Cut(part, "-")
			if !isRange {
				to = from
			}
			first, firstErr := strconv.Atoi(strings.TrimSpace(from))
			last, lastErr := strconv.Atoi(strings.TrimSpace(to))
			if firstErr != nil || lastErr != nil || last < first {
				return nil, errors.New(`a PF, and after a # the numbers of its VFs, such as "#0-3,6"`)
			}
			bounds = append(bounds, [2]int{first, last})
		}
		return func(vf device.Identity) bool {
			return isOnPF(vf) && slices.ContainsFunc(bounds, func(b [2]int) bool { return b[0] <= vf.Index && vf.Index <= b[1] })
		}, nil
	}
}
