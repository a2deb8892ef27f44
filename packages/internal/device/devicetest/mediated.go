package devicetest

import (
	"path"
	"strconv"
	"syscall"
)

const mediated = "/sys/bus/mdev/devices/"

// AddType has a parent offer so many mediated devices of a type. Each has the file "mac".
func (m *Machine) AddType(parent, name string, instances int) {
	folder := path.Join("/sys/class/mdev_bus", parent, "mdev_supported_types", name)
	m.Set(folder+"/create", "")
	m.Set(folder+"/device_api", "vfio-pci")
	m.Set(folder+"/available_instances", strconv.Itoa(instances))
}

func (m *Machine) changeRoom(typeFolder string, by int) error {
	room, _ := strconv.Atoi(m.files[typeFolder+"available_instances"])
	if room+by < 0 {
		return syscall.ENOSPC
	}
	m.files[typeFolder+"available_instances"] = strconv.Itoa(room + by)
	return nil
}

// createMediated never gives a group's number out twice, though the kernel may.
func (m *Machine) createMediated(typeFolder, uuid string) error {
	if m.files[mediated+uuid+"/mdev_type"] != "" {
		return syscall.EEXIST
	}
	if err := m.changeRoom(typeFolder, -1); err != nil {
		return err
	}
	m.created++
	group := strconv.Itoa(9000 + m.created)
	for file, text := range map[string]string{"mdev_type": typeFolder, "iommu_group": "../" + group, "remove": "", "mac": ""} {
		m.files[mediated+uuid+"/"+file] = text
	}
	m.files[typeFolder+"devices/"+uuid], m.files["/dev/vfio/"+group] = "", ""
	return nil
}

func (m *Machine) removeMediated(uuid string) error {
	typeFolder := m.files[mediated+uuid+"/mdev_type"]
	m.remove("/dev/vfio/" + path.Base(m.files[mediated+uuid+"/iommu_group"]))
	m.remove(typeFolder + "devices/" + uuid)
	m.remove(mediated + uuid)
	return m.changeRoom(typeFolder, 1)
}
