package netconf

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"fastiov/packages/internal/nodeapi"
	"fastiov/packages/internal/spelling"
)

// key is one setting. set stores a JSON value, or reports that it is not one that the key accepts.
type key struct {
	name    string
	accepts string
	set     func(value json.RawMessage) bool
}

func (k key) refusal(value json.RawMessage) string {
	var oneLine bytes.Buffer
	_ = json.Compact(&oneLine, value)
	return fmt.Sprintf("%s: %.100s is refused; accepted: %s", k.name, oneLine.String(), k.accepts)
}

var pluginName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// maxRate is 10 Tbit/s, in Mbit/s.
const maxRate = 10_000_000

func (n *Network) keys() []key {
	s := &n.Settings
	return append([]key{
		valueKey("name", "the network's name", store(&n.Name)),
		valueKey("cniVersion", `"0.3.1", "0.4.0", "1.0.0" or "1.1.0"`, store(&n.CNIVersion)),
		choiceKey("device", &n.NoDevice, map[string]bool{"vf": false, "none": true}),
		valueKey("pool", "the name of a pool that `fastiovctl vfs` lists", func(name string) bool {
			n.Selector.Pool = strings.TrimSpace(name)
			return true
		}),
		switchKey("dan", func(on bool) { n.DAN = on }),
		n.deviceIDKey("deviceID"),
		n.macKey("mac"),
		numberKey("vlan", &s.VLAN, 0, 4094),
		numberKey("vlanQoS", &s.QoS, 0, 7),
		choiceKey("vlanProto", &s.ServiceTag, map[string]bool{"802.1q": false, "802.1ad": true}),
		switchKey("spoofchk", func(on bool) { s.AllowSpoofing = !on }),
		switchKey("trust", func(on bool) { s.Trust = on }),
		choiceKey("link_state", &s.LinkState, map[string]nodeapi.LinkState{
			"auto": nodeapi.LinkAuto, "enable": nodeapi.LinkEnable, "disable": nodeapi.LinkDisable,
		}),
		numberKey("min_tx_rate", &s.MinTxRate, 0, maxRate),
		numberKey("max_tx_rate", &s.MaxTxRate, 0, maxRate),
		valueKey("mtu", "a whole number from 68 to 65535, or 0 for the VF's own, without quotes", func(mtu int) bool {
			n.MTU = mtu
			return mtu == 0 || mtu >= 68 && mtu <= 65535
		}),
		valueKey("ipam", `an object whose "type" names an IPAM plugin, such as "host-local" or "static"`, n.setIPAM),
		valueKey("dns", "an object with nameservers, domain, search and options", store(&n.DNS)),
		valueKey("capabilities", `an object such as {"mac": true, "ips": true}, without portMappings and bandwidth: a VF's traffic bypasses the host`,
			func(wanted map[string]bool) bool { return !wanted["portMappings"] && !wanted["bandwidth"] }),
		valueKey("runtimeConfig", "an object", func(map[string]json.RawMessage) bool { return true }),
		choiceKey("logLevel", &n.LogLevel, map[string]slog.Level{
			"debug": slog.LevelDebug, "info": slog.LevelInfo, "warning": slog.LevelWarn, "error": slog.LevelError, "panic": slog.LevelError + 1,
		}),
		valueKey("logFile", "an absolute path", func(path string) bool {
			if filepath.IsAbs(path) {
				n.LogFile = path
			}
			return n.LogFile == path
		}),
		valueKey("cni.dev/valid-attachments", "a list of objects with containerID and ifname", store(&n.Valid)),
	}, n.softwareKeys()...)
}

func (n *Network) setIPAM(ipam map[string]any) bool {
	name, _ := ipam["type"].(string)
	if pluginName.MatchString(name) && name != Type && name != "sriov" {
		n.IPAM = name
	}
	return len(ipam) == 0 || n.IPAM != ""
}

func (n *Network) macKey(name string) key {
	return valueKey(name, `a unicast MAC address, such as "02:00:5e:10:00:01"`, func(text string) bool {
		mac, ok := spelling.MAC(text)
		if ok {
			n.Settings.MAC = mac.String()
		}
		return ok || text == ""
	})
}

func (n *Network) deviceIDKey(name string) key {
	return valueKey(name, `a VF's PCI address, such as "0000:01:10.0", or a mediated device's UUID`, func(text string) bool {
		address, ok := spelling.Device(text)
		if ok {
			n.Selector.Address = address
		}
		return ok || text == ""
	})
}

func valueKey[T any](name, accepts string, set func(T) bool) key {
	return key{name, accepts, func(raw json.RawMessage) bool {
		var value T
		return json.Unmarshal(raw, &value) == nil && set(value)
	}}
}

func store[T any](to *T) func(T) bool {
	return func(value T) bool {
		*to = value
		return true
	}
}

func numberKey(name string, to *int, least, most int) key {
	return valueKey(name, fmt.Sprintf("a whole number from %d to %d, without quotes", least, most), func(number int) bool {
		*to = number
		return number >= least && number <= most
	})
}

// choiceKey takes "" for a key that is left out, as sriov-cni does.
func choiceKey[T any](name string, to *T, choices map[string]T) key {
	accepts := `"` + strings.Join(slices.Sorted(maps.Keys(choices)), `", "`) + `"`
	return valueKey(name, accepts, func(text string) bool {
		choice, ok := choices[strings.ToLower(strings.TrimSpace(text))]
		if ok {
			*to = choice
		}
		return ok || text == ""
	})
}

func switchKey(name string, set func(on bool)) key {
	return valueKey(name, `"on", "off", true or false`, func(value any) bool {
		if text, ok := value.(string); ok {
			value = strings.ToLower(strings.TrimSpace(text))
		}
		switch value {
		case "on", true:
			set(true)
		case "off", false:
			set(false)
		case "":
		default:
			return false
		}
		return true
	})
}
