// Package spelling reads addresses, sizes and names in the forms that people write them.
package spelling

import (
	"encoding/hex"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// PCIAddress returns an address as sysfs spells it. It accepts lspci's short form, lshw's
// "pci@" and devlink's "pci/", in either case.
func PCIAddress(text string) (address string, ok bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	text = strings.TrimPrefix(strings.TrimPrefix(text, "pci@"), "pci/")
	slot, function, _ := strings.Cut(text, ".")
	fields := append(strings.Split(slot, ":"), function)
	if len(fields) == 3 {
		fields = append([]string{"0"}, fields...)
	}
	if len(fields) != 4 {
		return "", false
	}
	var numbers [4]uint64
	for i, bits := range []int{32, 8, 5, 3} {
		var err error
		if numbers[i], err = strconv.ParseUint(fields[i], 16, bits); err != nil {
			return "", false
		}
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", numbers[0], numbers[1], numbers[2], numbers[3]), true
}

// Device returns the PCI address of a VF, or the UUID of a mediated device, as sysfs spells it.
func Device(text string) (name string, ok bool) {
	if text = strings.ToLower(strings.TrimSpace(text)); IsUUID(text) {
		return text, true
	}
	return PCIAddress(text)
}

// IsUUID takes only sysfs's spelling.
func IsUUID(text string) bool {
	groups := strings.Split(text, "-")
	return slices.EqualFunc(groups, []int{8, 4, 4, 4, 12}, func(group string, digits int) bool {
		return len(group) == digits && strings.Trim(group, "0123456789abcdef") == ""
	})
}

// MAC reads a unicast Ethernet address with colons, hyphens, Cisco's dots or no separator.
func MAC(text string) (mac net.HardwareAddr, ok bool) {
	text = strings.TrimSpace(text)
	mac, err := net.ParseMAC(text)
	if err != nil {
		mac, err = hex.DecodeString(text)
	}
	if err != nil || len(mac) != 6 || mac[0]&1 != 0 || [6]byte(mac) == [6]byte{} {
		return nil, false
	}
	return mac, true
}
