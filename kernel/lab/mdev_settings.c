// SPDX-License-Identifier: GPL-2.0-only
/*
 * Stands in for a parent that takes settings. Each mediated device that is made
 * meanwhile gets the files "mac" and "vlan", which log what they are given.
 */
#include <linux/device.h>
#include <linux/kprobes.h>
#include <linux/module.h>

static ssize_t log_setting(struct device *dev, struct device_attribute *attr,
			   const char *buf, size_t count)
{
	pr_info("%s has %s %s\n", dev_name(dev), attr->attr.name, buf);
	return count;
}

static struct device_attribute dev_attr_mac = __ATTR(mac, 0200, NULL, log_setting);
static struct device_attribute dev_attr_vlan = __ATTR(vlan, 0200, NULL, log_setting);
static struct attribute *settings_attrs[] = { &dev_attr_mac.attr, &dev_attr_vlan.attr, NULL };
ATTRIBUTE_GROUPS(settings);

static const struct device_type with_settings = { .groups = settings_groups };

/* On entry to device_add(dev). The bus is not exported, so it has no notifier for us. */
static int add_settings(struct kprobe *probe, struct pt_regs *regs)
{
	struct device *dev = (struct device *)regs->di;

	if (dev->bus && !strcmp(dev->bus->name, "mdev"))
		dev->type = &with_settings;
	return 0;
}

static struct kprobe probe = {
	.symbol_name = "device_add",
	.pre_handler = add_settings,
};

/* There is no exit, as devices point here. */
static int __init start(void)
{
	return register_kprobe(&probe);
}
module_init(start);

MODULE_DESCRIPTION("Give mediated devices files for a MAC and a VLAN");
MODULE_LICENSE("GPL");
