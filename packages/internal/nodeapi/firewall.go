package nodeapi

// fastiovctl writes the rules of this nftables table, and the daemon fills their set with the MACs of its leases.
const (
	FirewallTable = "fastiov"
	FirewallSet   = "pods"
)
