package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"fastiov/lab/internal/frames"
)

// giveDevice does for a container what its manifest and the device plugin would. Its pool must hand out device files.
func giveDevice(container *cri.ContainerConfig, sandboxID string, isPlain bool) error {
	var spec struct {
		Kind    string
		Devices []struct{ Name string }
	}
	text, err := os.ReadFile("/run/cdi/fastiov-" + sandboxID + ".json")
	if err == nil {
		err = json.Unmarshal(text, &spec)
	}
	if err != nil {
		return err
	}
	name := spec.Devices[0].Name
	container.CDIDevices = []*cri.CDIDevice{{Name: spec.Kind + "=" + name}}
	container.Envs = []*cri.KeyValue{{Key: "PCIDEVICE_LAB", Value: []byte(name)}}
	capabilities := []string{"IPC_LOCK"}
	if !isPlain {
		capabilities = append(capabilities, "SYS_RAWIO", "SYS_ADMIN")
	}
	container.Linux.SecurityContext.Capabilities = &cri.Capability{AddCapabilities: capabilities}
	return nil
}

// exchangeFrames prints how many of 100 came back. Without a MAC, it offers frames for ever.
func exchangeFrames(ctx context.Context, link, to string) error {
	wire, err := frames.Open(link)
	if err != nil {
		return err
	}
	if to == "" {
		wire.Offer(ctx)
		return nil
	}
	mac, err := net.ParseMAC(to)
	if err != nil {
		return err
	}
	returned, err := wire.Exchange(mac, 100, time.Minute)
	fmt.Println(returned)
	return err
}
