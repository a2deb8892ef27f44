package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"fastiov/packages/internal/hugepages"
	"fastiov/packages/internal/spelling"
)

// Pool is a named set of devices: the VFs of one PF, or a parent's mediated devices of one type.
type Pool struct {
	Name string
	// PF is an interface's name, or a PCI address as sysfs spells it.
	PF string
	// VFs is 0 for as many as the PF offers.
	VFs int
	// Parent and Type are named as in /sys/class/mdev_bus. Instances is 0 for as many as there is room for.
	Parent, Type      string
	Instances         int
	MACFile, VLANFile string
	// Resource is its name in Kubernetes, or empty for the default.
	Resource string
	// DeviceFiles lets a plain container have a device through VFIO.
	DeviceFiles bool
	// HugePages is the memory that comes with each device, in bytes.
	HugePages int64
}

// PoolNamed returns an empty one for an automatic pool.
func (c Config) PoolNamed(name string) Pool {
	if i := slices.IndexFunc(c.Pools, func(pool Pool) bool { return pool.Name == name }); i >= 0 {
		return c.Pools[i]
	}
	return Pool{}
}

// IsOrdinary is true of a pool of VFs that is not meant for network functions.
func (p Pool) IsOrdinary() bool { return p.Parent == "" && !p.DeviceFiles && p.HugePages == 0 }

// ShareInGuest is the memory that so many bytes of huge pages take in a guest, whose kernel keeps a table of them.
func ShareInGuest(hugePages int64) int64 { return hugepages.RoundUp(hugePages + hugePages/64) }

func (p Pool) String() string {
	text := "[[pool]]\n"
	add := func(name, verb string, value any, given bool) {
		if given {
			text += fmt.Sprintf("%s = "+verb+"\n", name, value)
		}
	}
	addText := func(name, value string) { add(name, "%q", value, value != "") }
	addText("name", p.Name)
	addText("pf", p.PF)
	add("vfs", "%d", p.VFs, p.VFs > 0)
	addText("parent", p.Parent)
	addText("type", p.Type)
	add("instances", "%d", p.Instances, p.Instances > 0)
	addText("mac_file", p.MACFile)
	addText("vlan_file", p.VLANFile)
	addText("resource", p.Resource)
	add("device_files", "%t", true, p.DeviceFiles)
	add("huge_pages_each", "%q", spelling.FormatSize(p.HugePages), p.HugePages > 0)
	return text
}

var (
	poolName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,62}$`)
	// An interface's name has no colon, so a mistyped PCI address is not taken for one.
	interfaceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,14}$`)
	settingFile   = regexp.MustCompile(`^[A-Za-z0-9_./-]{1,128}$`)
)

const (
	acceptedName = `1 to 63 ASCII letters, digits, '_', '.', ':' and '-' that begin with a letter or digit, in quotes`
	acceptedPF   = `an interface's name or a PCI address, such as "enp1s0f0" or "0000:01:00.0"`
	acceptedType = `a name in the parent's folder mdev_supported_types, such as "ice-vdcm"`
	acceptedFile = `a path below a mediated device's folder in sysfs, such as "settings/mac"`
)

func poolKeys(pool *Pool) []key {
	name := func(text string) (string, bool) { return text, poolName.MatchString(text) }
	file := func(text string) (string, bool) { return text, settingFile.MatchString(text) && filepath.IsLocal(text) }
	addressOr := func(other *regexp.Regexp) speller {
		return func(text string) (string, bool) {
			if address, ok := spelling.PCIAddress(text); ok {
				return address, true
			}
			return text, other.MatchString(text)
		}
	}
	return []key{
		spelledKey("name", acceptedName, &pool.Name, name),
		spelledKey("pf", acceptedPF, &pool.PF, addressOr(interfaceName)),
		countKey("vfs", &pool.VFs, MaxVFs),
		spelledKey("parent", `a name in /sys/class/mdev_bus, such as "0000:01:00.0"`, &pool.Parent, addressOr(poolName)),
		spelledKey("type", acceptedType, &pool.Type, name),
		countKey("instances", &pool.Instances, MaxInstances),
		spelledKey("mac_file", acceptedFile, &pool.MACFile, file),
		spelledKey("vlan_file", acceptedFile, &pool.VLANFile, file),
		spelledKey("resource", spelling.AcceptedResource, &pool.Resource, spelling.Resource),
		switchKey("device_files", &pool.DeviceFiles),
		sizeKey("huge_pages_each", &pool.HugePages, 0),
	}
}

func (p *parser) readPools(t table, list []any) {
	names, sources := map[string]string{}, map[string]string{}
	for i, value := range list {
		path := element(t.name, i+1)
		p.pool = Pool{}
		if !p.readTable(path, t, value) {
			continue
		}
		pool := p.pool
		pool.Name = cmp.Or(pool.Name, pool.PF, pool.Type)
		pool.HugePages = hugepages.RoundUp(pool.HugePages)
		switch source := cmp.Or(pool.PF, pool.Parent+"/"+pool.Type); {
		case pool.PF == "" && pool.Parent == "":
			p.refuse(path+".pf", "missing; accepted: %s; or parent and type, for mediated devices", acceptedPF)
		case pool.PF != "" && (pool.Parent+pool.Type+pool.MACFile+pool.VLANFile != "" || pool.Instances > 0):
			p.refuse(path+".pf", "it makes a pool of VFs, and parent, type, instances, mac_file and vlan_file are for mediated devices")
		case pool.Parent != "" && pool.Type == "":
			p.refuse(path+".type", "missing; accepted: %s", acceptedType)
		case pool.Parent != "" && pool.VFs > 0:
			p.refuse(path+".vfs", "mediated devices are counted by instances")
		case sources[source] != "" && pool.PF != "":
			p.refuse(path+".pf", "%q already has the pool on line %d; a PF has one pool", pool.PF, p.lines.of(sources[source]))
		case sources[source] != "":
			p.refuse(path+".type", "%q already has the pool on line %d; a parent has one pool of each type", pool.Type, p.lines.of(sources[source]))
		case names[pool.Name] != "":
			p.refuse(path+".name", "%q is also the pool on line %d; give each its own name", pool.Name, p.lines.of(names[pool.Name]))
		default:
			names[pool.Name], sources[source] = path, path
			p.config.Pools = append(p.config.Pools, pool)
		}
	}
}
