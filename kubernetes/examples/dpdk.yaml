# testpmd returns each frame to its sender. It needs the pool "dpdk" of docs/network-functions.md, Multus, and an image with DPDK.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: dpdk
  annotations:
    k8s.v1.cni.cncf.io/resourceName: fastiov.io/dpdk
spec:
  config: '{"cniVersion": "1.0.0", "type": "fastiov"}'
---
apiVersion: v1
kind: Pod
metadata:
  name: testpmd
  annotations:
    k8s.v1.cni.cncf.io/networks: dpdk
    io.katacontainers.config.runtime.vfio_mode: vfio
spec:
  # For a plain container, leave this out, and keep only IPC_LOCK.
  runtimeClassName: fastiov
  containers:
    - name: testpmd
      image: example.com/dpdk:24.11
      command: [dpdk-testpmd, --lcores, "(0,1)@0", -a, $(PCIDEVICE_FASTIOV_IO_DPDK), --]
      args: [--forward-mode, macswap, --total-num-mbufs, "8192", --stats-period, "60"]
      securityContext:
        capabilities:
          add: [IPC_LOCK, SYS_ADMIN, SYS_RAWIO]
      resources:
        limits:
          memory: 128Mi
          fastiov.io/dpdk: 1
