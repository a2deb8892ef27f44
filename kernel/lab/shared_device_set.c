// SPDX-License-Identifier: GPL-2.0-only
/*
 * The benchmark's baseline. While this module is loaded, a VF that is bound to
 * vfio-pci joins the device set of its bus, as it did before each VF got a set
 * of its own. The set's lock then serialises the opening of those VFs.
 */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/vfio.h>

/* On entry to vfio_assign_device_set(device, set_id). */
static int use_set_of_bus(struct kprobe *probe, struct pt_regs *regs)
{
	struct device *dev = ((struct vfio_device *)regs->di)->dev;

	if (dev_is_pci(dev) && to_pci_dev(dev)->is_virtfn)
		regs->si = (unsigned long)to_pci_dev(dev)->bus;
	return 0;
}

static struct kprobe probe = {
	.symbol_name = "vfio_assign_device_set",
	.pre_handler = use_set_of_bus,
};

static int __init start(void)
{
	return register_kprobe(&probe);
}
module_init(start);

static void __exit stop(void)
{
	unregister_kprobe(&probe);
}
module_exit(stop);

MODULE_DESCRIPTION("Put the VFs of a bus in one VFIO device set");
MODULE_LICENSE("GPL");
