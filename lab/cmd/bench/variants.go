package main

import "fastiov/lab/node"

// variant is a way of starting pods. All have the same guest, image and machine.
type variant struct {
	settings node.Settings
	network  network
	// tenants is how many the node has, and rules how many each of their pods has each way.
	tenants, rules int
	// pooled has a warm guest ready for each pod with a VF, and a device for any other. A sized guest need not grow.
	pooled, sized bool
	limits        limits
	// rebind leaves each free VF with its host driver.
	rebind bool
	// prezeroed is the percentage of the pods' pages that are zeroed beforehand, though D is off.
	prezeroed int
	// handler is fastiov if empty.
	handler string
	// includes names the variant whose switch this one has off too, and so is to be compared with.
	includes string
}

var (
	stock   = node.Settings{MapImage: true, EagerZeroing: true, SynchronousDriver: true, ResetAtOpen: true}
	vanilla = node.Settings{MapImage: true, EagerZeroing: true, SynchronousDriver: true, ResetAtOpen: true, SharedDeviceSet: true}
)

const plainHandler = "runc"

var variants = map[string]variant{
	"no-net":      {network: noNetwork},
	"fastiov":     {},
	"vanilla":     {settings: vanilla},
	"stock":       {settings: stock},
	"rebind":      {settings: stock, rebind: true},
	"no-L":        {settings: node.Settings{SharedDeviceSet: true, ResetAtOpen: true}, includes: "open-reset"},
	"no-S":        {settings: node.Settings{MapImage: true, WholeMap: true}, includes: "whole-map"},
	"no-D":        {settings: node.Settings{EagerZeroing: true}},
	"no-A":        {settings: node.Settings{SynchronousDriver: true}},
	"whole-map":   {settings: node.Settings{WholeMap: true}},
	"no-template": {settings: node.Settings{NoTemplates: true}},
	"open-reset":  {settings: node.Settings{ResetAtOpen: true}},
	"unconfined":  {settings: node.Settings{Unconfined: true}},
	kataVariant:   {handler: "kata-upstream"},
	"prezero-10":  {settings: vanilla, prezeroed: 10},
	"prezero-50":  {settings: vanilla, prezeroed: 50},
	"prezero-100": {settings: vanilla, prezeroed: 100},

	"plain":        {handler: plainHandler},
	"plain-stock":  {handler: plainHandler, settings: stock},
	"plain-rebind": {handler: plainHandler, settings: stock, rebind: true},

	"warm":          {pooled: true},
	"warm-sized":    {pooled: true, sized: true},
	"ipvtap":        {network: ipvtap},
	"ipvtap-pooled": {network: ipvtap, pooled: true},
	"veth":          {network: veth},
	"ipvlan":        {network: ipvlan},
	"tenants-1":     {network: tenant, pooled: true, tenants: 1},
	"tenants-4":     {network: tenant, pooled: true, tenants: 4},
	"tenants-16":    {network: tenant, pooled: true, tenants: 16},
	"rules-16":      {network: tenant, pooled: true, tenants: 1, rules: 16},
	"rules-256":     {network: tenant, pooled: true, tenants: 1, rules: 256},

	"unlimited":           {limits: noLimits},
	"tuned":               {limits: tunedLimits},
	"ipvtap-unlimited":    {network: ipvtap, limits: noLimits},
	"ipvtap-tuned":        {network: ipvtap, limits: tunedLimits},
	"ipvtap-pooled-tuned": {network: ipvtap, pooled: true, limits: tunedLimits},
}

// needsLab is true of a variant that takes a kernel module or a shim that no release has, or that could cut a real node off.
func (v variant) needsLab() bool {
	return v.settings.SharedDeviceSet || v.settings.Unconfined || v.rebind || v.network == veth || v.network == tenant
}
