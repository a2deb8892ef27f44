package machine

import (
	"cmp"
	"fmt"
	"path"
	"runtime"
)

const (
	firmwareCode     = "/usr/share/OVMF/OVMF_CODE_4M.fd"
	firmwareTemplate = "/usr/share/OVMF/OVMF_VARS_4M.fd"
	// diskSize is larger than the image, so that every lab grows its state partition.
	diskSize = "32G"
	// imageDescriptor is how QEMU gets the image, which may be a link to a place outside the build root.
	imageDescriptor = "/proc/self/fd/3"

	maxCPUs = 8
	// A CPU has about 200 interrupt vectors, and a PF whose VFs are all in use takes 25.
	pfsPerCPU = 7
	// The slots of pcie.0 from this one on hold the PFs' root ports, eight to a slot.
	firstPortSlot = 8
)

// arguments is a QEMU command line in the making.
type arguments []string

func (a *arguments) add(option, format string, values ...any) {
	*a = append(*a, option, fmt.Sprintf(format, values...))
}

// qemuArguments describes the node's hardware. The options are resolved, and credentials are file names.
func (l *Lab) qemuArguments(o Options, accel string, credentials []string) []string {
	a := arguments{"-nodefaults", "-no-user-config", "-display", "none"}
	// Interrupt remapping needs the split irqchip. The IOMMU comes before the devices behind it.
	a.add("-machine", "q35,kernel-irqchip=split,sata=off,smbus=off,i8042=off")
	a.add("-device", "intel-iommu,intremap=on,caching-mode=on")
	if accel == "kvm" {
		a.add("-accel", "kvm")
	} else {
		a.add("-accel", "tcg,thread=multi,tb-size=1024")
		// TCG's processors all read the host's counter, but can't say so. Linux would fall back to the HPET,
		// and pay a system call and an emulated device access for each look at the clock.
		// On a busy host the timer is late, and Linux would take it for broken and panic.
		a.add("-smbios", "type=11,value=io.systemd.stub.kernel-cmdline-extra=tsc=reliable no_timer_check")
	}
	a.add("-cpu", "max")
	a.addProcessorsAndMemory(o)

	a.add("-drive", "if=pflash,format=raw,readonly=on,file=%s", firmwareCode)
	a.add("-drive", "if=pflash,format=raw,file=%s", l.file(firmwareVars))
	a.add("-blockdev", "raw,node-name=image,read-only=on,file.driver=file,file.locking=off,file.filename=%s",
		imageDescriptor)
	a.add("-blockdev", "qcow2,node-name=disk,backing=image,discard=unmap,"+
		"file.driver=file,file.cache.no-flush=on,file.filename=%s", l.file(diskFile))
	a.add("-device", "virtio-blk-pci,bus=pcie.0,addr=1,drive=disk,bootindex=0")
	a.add("-device", "virtio-rng-pci,bus=pcie.0,addr=2")
	a.add("-netdev", "tap,id=management,ifname=%s,script=no,downscript=no", l.managementTap())
	a.add("-device", "virtio-net-pci,bus=pcie.0,addr=3,netdev=management,mac=%s,romfile=", l.managementMAC())
	l.addPFs(&a, o)

	for _, name := range credentials {
		a.add("-fw_cfg", "name=opt/io.systemd.credentials/%s,file=%s", name, path.Join(l.file(credentialDir), name))
	}
	a.add("-serial", "file:%s", l.file(consoleLog))
	a.add("-qmp", "unix:%s,server=on,wait=off", l.file(monitorSocket))
	// A node that resets before it is ready has failed, and ends QEMU. See allowReboots.
	a.add("-action", "reboot=shutdown")
	return a
}

func (a *arguments) addProcessorsAndMemory(o Options) {
	cores := cmp.Or(o.CPUs, min(max(runtime.NumCPU(), 2, (o.PFs+pfsPerCPU-1)/pfsPerCPU), maxCPUs)) / o.NUMANodes
	share := o.MemoryBytes / mib / int64(o.NUMANodes)
	if o.SMT {
		a.add("-smp", "sockets=%d,cores=%d,threads=2", o.NUMANodes, (cores+1)/2)
	} else {
		a.add("-smp", "sockets=%d,cores=%d", o.NUMANodes, cores)
	}
	a.add("-m", "%dM", share*int64(o.NUMANodes))
	if o.NUMANodes == 1 {
		return
	}
	for node := range o.NUMANodes {
		a.add("-object", "memory-backend-ram,id=ram%d,size=%dM", node, share)
		a.add("-numa", "node,nodeid=%d,memdev=ram%[1]d", node)
		a.add("-numa", "cpu,node-id=%d,socket-id=%[1]d", node)
		// Only an expander bridge gives the devices below it a NUMA node.
		a.add("-device", "pxb-pcie,id=numa%d,numa_node=%[1]d,bus_nr=%d,bus=pcie.0,addr=%d", node, 64*(node+1), 4+node)
	}
}

func (l *Lab) addPFs(a *arguments, o Options) {
	for pf := range o.PFs {
		bus, port := "pcie.0", pf/o.NUMANodes
		if o.NUMANodes > 1 {
			bus = fmt.Sprintf("numa%d", pf%o.NUMANodes)
		}
		// There is not enough I/O port space for many ports, and igb works without.
		a.add("-device", "pcie-root-port,id=port%d,bus=%s,chassis=%d,addr=%x.%d,multifunction=on,io-reserve=0",
			pf, bus, pf+1, firstPortSlot+port/8, port%8)
		a.add("-netdev", "tap,id=%s,ifname=%[1]s,script=no,downscript=no", l.pfTap(pf))
		a.add("-device", "igb,bus=port%d,netdev=%s,mac=52:54:00:fa:%02x:%02x,romfile=", pf, l.pfTap(pf), l.number(), pf)
	}
}
