# shellcheck shell=bash
# Runs on a node, and lists all that a pod could leave behind.
set -e -o pipefail
shopt -s nullglob
fastiovctl vfs
fastiovctl pods
# A running pod turns reserved pages into used ones.
cd /sys/kernel/mm/hugepages/hugepages-2048kB
echo "$(($(<free_hugepages) - $(<resv_hugepages))) huge pages are not spoken for"
ip -oneline link
grep -E ' /(run/(containerd|fastiov|netns)|var/lib|tmp)/' /proc/1/mountinfo || true
grep -hsE '^(qemu|virtiofsd|containerd-shim)' /proc/[0-9]*/comm || true
echo /sys/fs/cgroup/fastiov{,-warm}/*/ /run/fastiov/warm/*/* /run/netns/* /run/cdi/* /run/containerd/{s,io.containerd.*/k8s.io}/* /run/cni/networks/fastiov/198.*
find /run/fastiov -type f -regextype egrep -regex '.*[0-9a-f]{64}.*'
echo end
