package kubelet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"fastiov/packages/internal/atomicfile"
)

const (
	cpuManagerState = "/var/lib/kubelet/cpu_manager_state"
	// reservedRecord has the CPUs that were set aside when kubelet wrote that.
	reservedRecord = "/var/lib/fastiov/kubelet-reserved-cpus"
)

// withCPUs has the static CPU manager keep every container off the dedicated cores, which are the node daemon's to give out.
func (n Node) withCPUs(settings object) object {
	if n.Dedicated == "" {
		return settings
	}
	settings["cpuManagerPolicy"], settings["reservedSystemCPUs"] = "static", n.Dedicated
	var minor int
	_, _ = fmt.Sscanf(strings.TrimPrefix(n.Config.Host.Kubernetes.Version, "v"), "1.%d", &minor)
	// Without this, which an older kubelet refuses, the containers that share CPUs may ask for those too.
	if minor >= 33 {
		settings["cpuManagerPolicyOptions"] = object{"strict-cpu-reservation": "true"}
	}
	return settings
}

// forgetCPUs removes a state of kubelet's that was made for other cores, with which it would refuse to start.
func (n Node) forgetCPUs() error {
	if before, _ := os.ReadFile(n.Root + reservedRecord); string(before) == n.Dedicated {
		return nil
	}
	if err := errors.Join(os.RemoveAll(n.Root+cpuManagerState), os.MkdirAll(filepath.Dir(n.Root+reservedRecord), 0o755)); err != nil {
		return err
	}
	return atomicfile.Persist(n.Root+reservedRecord, []byte(n.Dedicated))
}
