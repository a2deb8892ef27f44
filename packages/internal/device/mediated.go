package device

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"fastiov/packages/internal/nodeapi"
)

const (
	mediatedDevices = "/sys/bus/mdev/devices/"
	mediatedParents = "/sys/class/mdev_bus/"
)

// Mediation makes a VF stand for a mediated device. Its Address is then a UUID, and its PF the parent.
type Mediation struct {
	Type string `json:"type"`
	// MACFile and VLANFile are below the device's folder, if its parent takes those settings.
	MACFile  string `json:"mac_file,omitempty"`
	VLANFile string `json:"vlan_file,omitempty"`
}

// IsMediated tells the two kinds of device apart.
func (vf VF) IsMediated() bool { return vf.Mediation.Type != "" }

// MediatedType is a kind of device that a parent can make.
type MediatedType struct {
	Parent, Name, API string
	// Available is how many more there is room for.
	Available int
}

func typeFolder(parent, name string) string {
	return mediatedParents + parent + "/mdev_supported_types/" + name
}

// MediatedTypes lists all that the node's parents offer.
func (h Host) MediatedTypes() (types []MediatedType) {
	for _, parent := range h.entries(mediatedParents) {
		for _, name := range h.entries(typeFolder(parent, "")) {
			api, _ := h.Files.Read(typeFolder(parent, name) + "/device_api")
			available, _ := h.number(typeFolder(parent, name) + "/available_instances")
			types = append(types, MediatedType{parent, name, api, available})
		}
	}
	return types
}

// Namer returns what names each of a type's devices. A UUID is the same after each boot, as kubelet expects, and shows that the device is ours.
func (h Host) Namer(parent string, m Mediation) func(index int) VF {
	prefix, node := uuidPrefix(parent, m.Type), h.numaNodeOf(mediatedParents+parent)
	return func(index int) VF {
		return VF{Address: fmt.Sprintf("%s%04x", prefix, index), PF: parent, Index: index, NUMANode: node, Mediation: m}
	}
}

// uuidPrefix is all but the last two bytes of a UUID of version 8.
func uuidPrefix(parent, typeName string) string {
	sum := sha256.Sum256([]byte("fastiov/" + parent + "/" + typeName))
	sum[6], sum[8] = sum[6]&0x0f|0x80, sum[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:14])
}

// Instances lists those of a type's devices that exist and are ours.
func (h Host) Instances(t MediatedType) (instances []VF) {
	prefix, instance := uuidPrefix(t.Parent, t.Name), h.Namer(t.Parent, Mediation{Type: t.Name})
	for _, uuid := range h.entries(typeFolder(t.Parent, t.Name) + "/devices") {
		digits, isOurs := strings.CutPrefix(uuid, prefix)
		if index, err := strconv.ParseUint(digits, 16, 16); isOurs && err == nil {
			instances = append(instances, instance(int(index)))
		}
	}
	return instances
}

// Mediated is a mediated device that can be acted on.
type Mediated struct{ Function }

// Mediated returns the handle of one, which need not exist yet.
func (h Host) Mediated(vf VF) Mediated { return Mediated{h.Function(vf)} }

func (m Mediated) folder() string { return mediatedDevices + m.vf.Address + "/" }

func (m Mediated) exists() bool { return m.host.target(m.folder()+"mdev_type") != "" }

// Create makes the device, unless it exists.
func (m Mediated) Create() error {
	if m.exists() {
		return nil
	}
	// The daemon and a run of fastiov-pools may both be at it.
	if err := m.host.Files.Write(typeFolder(m.vf.PF, m.vf.Mediation.Type)+"/create", m.vf.Address); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s did not make a device of type %s: %w", m.vf.PF, m.vf.Mediation.Type, err)
	}
	return nil
}

// Remove destroys the device, if it exists. It would wait for a process that has it.
func (m Mediated) Remove() error {
	if err := m.host.Files.Write(m.folder()+"remove", "1"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing %s: %w", m.vf.Address, err)
	}
	return nil
}

func (m Mediated) isOffered() bool {
	return len(m.host.entries(typeFolder(m.vf.PF, m.vf.Mediation.Type))) > 0
}

// Check asks about the parent alone, since the device is gone for a moment after each use.
func (m Mediated) Check() error {
	if !m.isOffered() {
		return fmt.Errorf("%s no longer offers the type %s: see whether its driver is loaded", m.vf.PF, m.vf.Mediation.Type)
	}
	if m.host.IsNIC(PF{Address: m.vf.PF}) {
		return m.host.CheckLink(m.vf.PF)
	}
	return nil
}

// Reset replaces the device by a new one. VFIO does not promise that a parent resets one as it is opened or closed.
func (m Mediated) Reset() error {
	if err := m.Remove(); err != nil || !m.isOffered() {
		return err
	}
	return m.Create()
}

// files maps those that settings need to their contents.
func (m Mediated) files(want nodeapi.Settings) (map[string]string, error) {
	var refused []string
	for _, setting := range []struct {
		key   string
		asked bool
	}{
		{"mac", want.MAC != "" && m.vf.Mediation.MACFile == ""}, {"vlan", want.VLAN != 0 && m.vf.Mediation.VLANFile == ""},
		{"vlanQoS", want.QoS != 0}, {"vlanProto", want.ServiceTag}, {"trust", want.Trust}, {"link_state", want.LinkState != nodeapi.LinkAuto},
		{"min_tx_rate", want.MinTxRate != 0}, {"max_tx_rate", want.MaxTxRate != 0},
	} {
		if setting.asked {
			refused = append(refused, setting.key)
		}
	}
	if refused != nil {
		return nil, fmt.Errorf("%s: %s offers no way to set that for a device of type %s", strings.Join(refused, ", "), m.vf.PF, m.vf.Mediation.Type)
	}
	files := map[string]string{}
	if want.MAC != "" {
		files[m.vf.Mediation.MACFile] = want.MAC
	}
	if want.VLAN != 0 {
		files[m.vf.Mediation.VLANFile] = strconv.Itoa(want.VLAN)
	}
	return files, nil
}

// Accepts names the settings that the parent has no way to apply.
func (m Mediated) Accepts(want nodeapi.Settings) error {
	_, err := m.files(want)
	return err
}

// Configure applies settings to a new device. If somebody has removed that, it makes another.
func (m Mediated) Configure(want nodeapi.Settings) error {
	files, err := m.files(want)
	if err == nil {
		err = m.Create()
	}
	if err != nil {
		return err
	}
	for file, value := range files {
		if err := m.host.Files.Write(m.folder()+file, value); err != nil {
			return fmt.Errorf("%s refused the setting %s: %w", m.vf.PF, value, err)
		}
	}
	return nil
}

// Verify fails if the device has gone. Its settings may be write-only.
func (m Mediated) Verify(nodeapi.Settings) error {
	if !m.exists() {
		return fmt.Errorf("the mediated device %s has been removed", m.vf.Address)
	}
	return nil
}
