package nodeapi

import (
	"fastiov/packages/internal/podnet"
	"fastiov/packages/internal/rpc"
)

// The calls of the CNI plugin.
const (
	// Lease gives an attachment a VF, configured through its PF, or says what ran out.
	Lease rpc.Method[LeaseRequest, Device] = "Lease"
	// FindUplink returns the PF from which Lease would take a VF now.
	FindUplink rpc.Method[LeaseRequest, Uplink] = "FindUplink"
	// Inspect returns an attachment's device, or says what is wrong with it.
	Inspect rpc.Method[Attachment, Device] = "Inspect"
	// Release ends an attachment. Its VF is free once the VMM is gone. An unknown one is no error.
	Release rpc.Method[Attachment, rpc.Empty] = "Release"
	// Collect releases a network's attachments other than the valid ones, and lists those it released.
	Collect rpc.Method[CollectRequest, []Attachment] = "Collect"
	// Serves fails if the node has no VF at all, free or not, that matches.
	Serves rpc.Method[Selector, rpc.Empty] = "Serves"
)

// CodeExists refuses a second lease for one attachment. The first is left as it was.
const CodeExists = "exists"

// Attachment is one interface of one sandbox, on one CNI network.
type Attachment struct {
	SandboxID string `json:"sandbox_id"`
	IfName    string `json:"ifname"`
	Network   string `json:"network"`
}

// Selector narrows the choice of a VF. Its zero value matches all of them.
type Selector struct {
	Pool    string `json:"pool,omitempty"`
	Address string `json:"address,omitempty"`
}

// Settings are what a PF enforces on a VF. The zero value is the state of a free VF.
type Settings struct {
	MAC  string `json:"mac,omitempty"`
	VLAN int    `json:"vlan,omitempty"`
	QoS  int    `json:"qos,omitempty"`
	// ServiceTag makes the VLAN's tag 802.1ad, in place of 802.1Q.
	ServiceTag    bool      `json:"service_tag,omitempty"`
	AllowSpoofing bool      `json:"allow_spoofing,omitempty"`
	Trust         bool      `json:"trust,omitempty"`
	LinkState     LinkState `json:"link_state,omitempty"`
	// The rates are in Mbit/s, and 0 is no bound.
	MinTxRate int `json:"min_tx_rate,omitempty"`
	MaxTxRate int `json:"max_tx_rate,omitempty"`
}

// LinkState is the link that a VF sees, numbered as netlink numbers it.
type LinkState uint32

// With LinkAuto, a VF sees its PF's link.
const (
	LinkAuto LinkState = iota
	LinkEnable
	LinkDisable
)

// LeaseRequest asks for an attachment's device.
type LeaseRequest struct {
	Attachment
	// Netns is the path of the pod's network namespace. The lease lapses if that disappears.
	Netns string `json:"netns"`
	// Pod is NAMESPACE/NAME, if the runtime says.
	Pod string `json:"pod,omitempty"`
	// NoDevice records the attachment, and gives its guest no VF.
	NoDevice  bool             `json:"no_device,omitempty"`
	Selector  Selector         `json:"selector"`
	Settings  Settings         `json:"settings"`
	Interface podnet.Interface `json:"interface"`
	Software  *Software        `json:"software,omitempty"`
	// AnyMAC lets the daemon replace the MAC by that of a warm guest, or of a tap.
	AnyMAC bool `json:"any_mac,omitempty"`
	// Arriving is for a guest that has its addresses from another sandbox. Its VF begins parked.
	Arriving bool `json:"arriving,omitempty"`
	// Renewed is set if an address lasts only while this node renews it.
	Renewed bool `json:"renewed,omitempty"`
	// Cold is for a runtime that launches a VMM of its own.
	Cold bool `json:"cold,omitempty"`
}

// Uplink is a pool, and the name of its PF's interface.
type Uplink struct {
	Pool      string `json:"pool"`
	Interface string `json:"interface"`
}

// CollectRequest lists the attachments of a network that the runtime still knows.
type CollectRequest struct {
	Network string       `json:"network"`
	Valid   []Attachment `json:"valid"`
}
