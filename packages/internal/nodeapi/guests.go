package nodeapi

import (
	"strconv"
	"time"

	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/rpc"
)

// The calls of a shim, in the order of a guest's life.
const (
	// Admit books a guest's memory, on the NUMA node of its devices, or says what ran out.
	Admit rpc.Method[AdmitRequest, Grant] = "Admit"
	// Launched names the VMM. The sandbox's devices are in use until that process has exited.
	Launched rpc.Method[LaunchedRequest, rpc.Empty] = "Launched"
	// Quarantine keeps a device from any further lease.
	Quarantine rpc.Method[QuarantineRequest, rpc.Empty] = "Quarantine"
	// Leave returns a guest's memory, once nothing maps it. An unknown sandbox is no error.
	Leave rpc.Method[LeaveRequest, rpc.Empty] = "Leave"
)

// AdmitRequest describes a pod. A limit of 0 means that the pod has none.
type AdmitRequest struct {
	SandboxID   string `json:"sandbox_id"`
	Name        string `json:"name"`
	Namespace   string `json:"namespace"`
	ShimPID     int    `json:"shim_pid"`
	MemoryLimit int64  `json:"memory_limit"`
	MilliCPUs   int64  `json:"milli_cpus"`
	// MemoryOverhead is what the pod's RuntimeClass adds for its guest.
	MemoryOverhead int64 `json:"memory_overhead,omitempty"`
	// PartlyLimited is set if MemoryLimit leaves out a container that has none.
	PartlyLimited bool `json:"partly_limited,omitempty"`
	// HasLinks is set if other CNI plugins have given the pod a network, and SeveralLinks if more than one.
	HasLinks     bool `json:"has_links,omitempty"`
	SeveralLinks bool `json:"several_links,omitempty"`
	// Annotations are those of the pod that are meant for Kata.
	Annotations map[string]string `json:"annotations,omitempty"`
	// Dedicated asks for a core for each vCPU. Shape is set of a guest that arrives, and replaces the limits.
	Dedicated bool   `json:"dedicated,omitempty"`
	Shape     *Shape `json:"shape,omitempty"`
	// CgroupParent lets the daemon end the guest of a shim that has died.
	CgroupParent string `json:"cgroup_parent"`
}

// ProbeNamespace is that of the pods with which the node tests itself.
const ProbeNamespace = "fastiov-probe"

// Grant is all that a shim needs to know to start a guest.
type Grant struct {
	Tuning
	// MemoryBytes is a whole number of 2 MiB pages.
	MemoryBytes int64    `json:"memory_bytes"`
	VCPUs       int      `json:"vcpus"`
	NUMANode    int      `json:"numa_node"`
	Devices     []Device `json:"devices"`
	FastPath    FastPath `json:"fast_path"`
	// CPUs has the one of each vCPU of a dedicated guest.
	CPUs []int `json:"cpus,omitempty"`
	// HugePages is the part of MemoryBytes that comes with the devices, for the containers' HugePagesFolder.
	HugePages int64 `json:"huge_pages,omitempty"`
	// Warm says that the shim's warm guest is now the pod's, and is to grow to this size.
	Warm bool `json:"warm,omitempty"`
	// Taps are the devices on software networks.
	Taps []Device `json:"taps,omitempty"`
	// Stages lists those that the shim must ask to enter.
	Stages []Stage `json:"stages,omitempty"`
	// CoreScheduling keeps all else off the cores that the guest runs on.
	CoreScheduling bool `json:"core_scheduling"`
	// StartTimeout bounds the guest's boot, and its network's start. CallTimeout bounds any other call.
	StartTimeout time.Duration `json:"start_timeout"`
	CallTimeout  time.Duration `json:"call_timeout"`
	// HangTimeout is how long a running guest may be silent, or 0 for no limit.
	HangTimeout time.Duration `json:"hang_timeout"`
}

// HugePagesFolder is where DPDK looks for its memory.
const HugePagesFolder = "/dev/hugepages"

// HugePagesOptions are those of the file system there.
func HugePagesOptions(bytes int64) []string {
	return []string{"nosuid", "nodev", "mode=1777", "pagesize=2M", "size=" + strconv.FormatInt(bytes, 10)}
}

// Tuning is what Kata's settings ask of one guest. Its words have been checked.
type Tuning struct {
	KernelParams []string `json:"kernel_params,omitempty"`
	// Modules each have a name, and then parameters.
	Modules []string `json:"modules,omitempty"`
	// VFIO leaves the VFs to the containers, in place of the guest's drivers.
	VFIO         bool `json:"vfio,omitempty"`
	PinVCPUs     bool `json:"pin_vcpus,omitempty"`
	Debug        bool `json:"debug,omitempty"`
	DebugConsole bool `json:"debug_console,omitempty"`
}

// MustBoot is true of a guest that no template fits, since that has had its arguments, and has its modules.
func (t Tuning) MustBoot() bool {
	return len(t.KernelParams)+len(t.Modules) > 0 || t.Debug
}

// Device is a leased VF or tap, and the interface that it becomes.
type Device struct {
	// Tap is the path of a tap, which has no Address.
	Tap       string           `json:"tap,omitempty"`
	Address   string           `json:"address"`
	Interface podnet.Interface `json:"interface"`
	// Rebind says that the settings have changed under a warm guest's driver.
	Rebind bool `json:"rebind,omitempty"`
}

// FastPath holds the switch of each optimisation of a pod's start.
type FastPath struct {
	SkipImageMap     bool `json:"skip_image_map"`
	DecoupledZeroing bool `json:"decoupled_zeroing"`
	MapOnDemand      bool `json:"map_on_demand"`
	AsyncDriver      bool `json:"async_driver"`
	IdleReset        bool `json:"idle_reset"`
	GuestTemplates   bool `json:"guest_templates"`
	LongTurns        bool `json:"long_turns"`
}

// LaunchedRequest names a sandbox's VMM.
type LaunchedRequest struct {
	SandboxID string `json:"sandbox_id"`
	VMMPID    int    `json:"vmm_pid"`
	// ContextID is the guest's vsock address.
	ContextID uint32 `json:"context_id"`
}

// QuarantineRequest names a device, and what is wrong with it.
type QuarantineRequest struct {
	Address string `json:"address"`
	Reason  string `json:"reason"`
}

// LeaveRequest names a sandbox whose guest is gone.
type LeaveRequest struct {
	SandboxID string `json:"sandbox_id"`
}
