package vmm

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"

	"fastiov/packages/internal/agentapi"
	"fastiov/packages/internal/spelling"
)

const (
	qemuProgram = "/usr/lib/fastiov/qemu"
	firmware    = "/usr/lib/fastiov/firmware"
	smpKernel   = "/usr/lib/fastiov/guest/vmlinux-smp"
	upKernel    = "/usr/lib/fastiov/guest/vmlinux-up"
	// RootImage is the root of each guest that boots here.
	RootImage = "/usr/lib/fastiov/guest/root.erofs"
	// DedicatedMachine has a version, so that a later QEMU can take such a guest over.
	DedicatedMachine = "pc-q35-10.0"
)

// The descriptors that QEMU inherits. Each tap and its vhost device follow.
const (
	memoryDescriptor = firstDescriptor + iota
	fileServerDescriptor
	vsockDescriptor
	monitorDescriptor
	consoleDescriptor
	stateDescriptor
	spareDescriptor
	rootDescriptor
	layoutDescriptor
	descriptorCount
)

// MaxDevices is how many devices a guest has slots for.
const MaxDevices = 16

// MaxTaps is how many slots are left between those and the chipset's.
const MaxTaps = 7

const firstDeviceSlot, firstTapSlot = 8, 8 + MaxDevices

// Tap is the host's end of a virtio-net device.
type Tap struct {
	File *os.File
	MAC  net.HardwareAddr
}

// Config describes a guest. The only text of it in QEMU's options is its devices' names, which CheckDevices vets.
type Config struct {
	Memory *Memory
	VCPUs  int
	// Spare, if set, is the memory that GrowMemory can add. AddVCPUs can go up to MaxVCPUs.
	Spare    *Memory
	MaxVCPUs int
	// FileServer is a socket that is connected to virtiofsd.
	FileServer *os.File
	// State is the file that Save writes, or that Restore reads.
	State *os.File
	// Restored makes a guest that does not boot, and waits for Restore.
	Restored bool
	// Devices are the PCI addresses, or for mediated ones the UUIDs, of the devices to pass through.
	Devices []string
	Taps    []Tap
	// KernelParams are words that package kata has checked. They are no option, and follow our own.
	KernelParams []string
	// ConsoleLog, if set, gets all that the guest's kernel says.
	ConsoleLog io.Writer
	// SkipImageMap leaves the guest's root out of the IOMMU map.
	SkipImageMap bool
	DMAMap       DMAMap
	// NetworkNamespace is the path of the pod's. Without one, QEMU gets an empty one.
	NetworkNamespace string
	// CoreScheduling keeps all else off the cores that the guest runs on.
	CoreScheduling bool
	// Dedicated makes a guest that idles without leaving its CPUs, and that can migrate. It waits for Continue.
	Dedicated bool
	// OwnRoot and OwnLayout are set for a guest that has booted under another release.
	OwnRoot, OwnLayout *os.File
}

// DMAMap says when a guest's memory is pinned, and mapped in the IOMMU.
type DMAMap int

const (
	// MapAtLaunch maps all of it before the guest runs.
	MapAtLaunch DMAMap = iota
	// MapLater maps nothing until MapForDMA, and then all.
	MapLater
	// MapOnDemand maps each huge page when the guest's kernel first gives a device an address in it.
	MapOnDemand
)

// doorbellPort is where the guest's kernel asks for a page to be mapped.
const doorbellPort = "0x5f0"

// CheckDevices refuses devices that a guest cannot be given.
func CheckDevices(addresses []string) error {
	if len(addresses) > MaxDevices {
		return fmt.Errorf("a pod can have %d devices, and this one has %d", MaxDevices, len(addresses))
	}
	for _, address := range addresses {
		if spelled, ok := spelling.Device(address); !ok || spelled != address {
			return fmt.Errorf("%q is not a PCI address or a UUID", address)
		}
	}
	return nil
}

// GuestAddress returns the PCI address that one of Config.Devices has in the guest.
func GuestAddress(index int) string { return fmt.Sprintf("0000:00:%02x.0", firstDeviceSlot+index) }

// TapAddress is GuestAddress for one of Config.Taps.
func TapAddress(index int) string { return GuestAddress(MaxDevices + index) }

func deviceID(index int) string { return "vf" + strconv.Itoa(index) }

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

// kernel spares a guest with one vCPU the locks, the load balancing and the RCU tree that several need.
func (c Config) kernel() string {
	if max(c.VCPUs, c.MaxVCPUs) == 1 {
		return upKernel
	}
	return smpKernel
}

// LayoutPath names the file that says where this kernel keeps its processes.
func (c Config) LayoutPath() string { return strings.Replace(c.kernel(), "vmlinux", "layout", 1) }

func (c Config) rootImage() (path string, size int64, err error) {
	var info os.FileInfo
	if path = RootImage; c.OwnRoot == nil {
		info, err = os.Stat(path)
	} else {
		path = inherited(rootDescriptor)
		info, err = c.OwnRoot.Stat()
	}
	if err != nil {
		return "", 0, err
	}
	return path, info.Size(), nil
}

// inherited is the path by which QEMU opens one of its descriptors again.
func inherited(descriptor int) string { return "/proc/self/fd/" + strconv.Itoa(descriptor) }

func (c Config) kernelArguments() string {
	own := []string{
		"root=/dev/pmem0 rootfstype=erofs rootflags=dax=always rootwait ro init=/usr/bin/fastiov-agent",
		// A panic resets the machine, and QEMU then quits.
		"console=ttyS0 loglevel=4 panic=-1 reboot=t",
		// Each of these spares the boot a probe, a wait or memory that no device here needs.
		"no_timer_check tsc=reliable pci=lastbus=0,noearly swiotlb=noforce rcupdate.rcu_expedited=1",
		// Or an idle guest would wake twice a second, to make room for huge pages that it does not have.
		"sysctl.vm.compaction_proactiveness=0",
	}
	if !c.Dedicated {
		own = append(own, "dma_doorbell="+doorbellPort)
	}
	if c.ConsoleLog != nil {
		own = append(own, "ignore_loglevel")
	}
	return strings.Join(append(own, c.KernelParams...), " ")
}

func (c Config) arguments(contextID uint32, image string, imageSize int64) []string {
	var arguments []string
	add := func(option, format string, values ...any) {
		arguments = append(arguments, option, fmt.Sprintf(format, values...))
	}
	// With TSC_ADJUST, an idle guest would leave each second to see whether firmware has changed it.
	machine, cpu := "q35", "host,pmu=off,tsc-adjust=off"
	if c.Dedicated {
		// The hypercalls for locks and IPIs are exits, which a vCPU that is never preempted has no use for.
		machine, cpu = DedicatedMachine, cpu+",kvm-hint-dedicated=on,kvm-pv-ipi=off,kvm-pv-unhalt=off"
		arguments = append(arguments, "-overcommit", "cpu-pm=on", "-S")
	}
	add("-machine", "%s,accel=kvm,memory-backend=ram,smm=off,sata=off,smbus=off,i8042=off,pit=off,pic=off", machine)
	add("-cpu", "%s", cpu)
	add("-smp", "%d,maxcpus=%d", c.VCPUs, max(c.VCPUs, c.MaxVCPUs))
	add("-global", "apic-common.vapic=off")
	add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny")
	add("-L", firmware)
	add("-bios", "qboot.rom")
	if c.Restored {
		// -kernel brings this loader, and so the saved state has it.
		add("-option-rom", "pvh.bin")
		add("-incoming", "defer")
	} else {
		add("-kernel", "%s", c.kernel())
		add("-append", "%s", c.kernelArguments())
	}
	// A guest is saved stopped, and its copies must run.
	add("-global", "migration.store-global-state=off")
	// A template's memory is saved and loaded as a file.
	add("-global", "migration.x-ignore-shared=%s", onOff(!c.Dedicated))

	// Before virtio-mem, which shares out the memory slots that these can follow.
	add("-chardev", "socket,id=files,fd=%d", fileServerDescriptor)
	add("-device", "vhost-user-fs-pci,addr=3,chardev=files,tag=%s", agentapi.ShareTag)
	add("-device", "vhost-vsock-pci,addr=4,disable-legacy=on,guest-cid=%d,vhostfd=%d", contextID, vsockDescriptor)

	add("-m", "size=%dB,maxmem=%dB", c.Memory.size, c.Memory.size+c.Spare.Size()+imageSize)
	add("-object", "memory-backend-file,id=ram,mem-path=%s,size=%d,share=on,dump=off", inherited(memoryDescriptor), c.Memory.size)
	if c.Spare != nil {
		// It comes before the root, and so gets an address that suits the guest's blocks of memory.
		add("-object", "memory-backend-file,id=spare,mem-path=%s,size=%d,share=on,dump=off,reserve=off", inherited(spareDescriptor), c.Spare.size)
		add("-device", "virtio-mem-pci,id=%s,addr=2,memdev=spare,block-size=2M,dynamic-memslots=on,x-grow-once=on", growthID)
	}
	add("-object", "memory-backend-file,id=root,mem-path=%s,size=%d,share=on,readonly=on,align=2M,dma-map=%s",
		image, imageSize, onOff(!c.SkipImageMap))
	add("-device", "virtio-pmem-pci,addr=1,memdev=root")

	add("-chardev", "socket,id=monitor,fd=%d", monitorDescriptor)
	add("-mon", "chardev=monitor,mode=control")
	add("-chardev", "socket,id=console,fd=%d", consoleDescriptor)
	add("-device", "isa-serial,chardev=console")

	for i, address := range c.Devices {
		// A mediated device is new for each pod, and may have no reset.
		add("-device", "vfio-pci,id=%s,addr=%x,sysfsdev=%s,rombar=0,x-reset-on-open=%s,x-dma-map=%s",
			deviceID(i), firstDeviceSlot+i, sysfsFolder(address), onOff(!spelling.IsUUID(address)), onOff(c.DMAMap == MapAtLaunch))
	}
	for i, tap := range c.Taps {
		add("-netdev", "tap,id=tap%d,fd=%d,vhost=on,vhostfd=%d", i, descriptorCount+2*i, descriptorCount+2*i+1)
		add("-device", "virtio-net-pci,addr=%x,netdev=tap%d,mac=%s,disable-legacy=on,romfile=", firstTapSlot+i, i, tap.MAC)
	}
	if c.DMAMap == MapOnDemand {
		add("-device", "x-vfio-doorbell,iobase=%s", doorbellPort)
	}
	return append(arguments, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none")
}

const mediatedBus = "/sys/bus/mdev"

func sysfsFolder(address string) string {
	if spelling.IsUUID(address) {
		return mediatedBus + "/devices/" + address
	}
	return "/sys/bus/pci/devices/" + address
}
