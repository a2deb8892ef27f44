# The machine and the devices that a pod uses. Nothing else is built in.
CONFIG_Q35=y
CONFIG_VFIO_PCI=y
CONFIG_VIRTIO_PCI=y
CONFIG_VIRTIO_PMEM=y
CONFIG_SERIAL_ISA=y
CONFIG_VHOST_USER_FS=y
CONFIG_VHOST_VSOCK=y
