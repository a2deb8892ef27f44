// SPDX-License-Identifier: GPL-2.0-only
/* /sys/kernel/mm/fastiovd: the controls, and a folder of counts for each NUMA node. */
#include <linux/hugetlb.h>
#include <linux/kobject.h>
#include <linux/nodemask.h>
#include <linux/sysfs.h>

#include "pool.h"

static struct kobject *node_folders[MAX_NUMNODES];

static struct fastiovd_counts *counts_of(struct kobject *folder)
{
	int nid = 0;

	while (node_folders[nid] != folder)
		nid++;
	return fastiovd_node_counts(nid);
}

#define COUNT_ATTR(name)								\
static ssize_t name##_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)\
{											\
	return sysfs_emit(buf, "%ld\n", atomic_long_read(&counts_of(kobj)->name));	\
}											\
static struct kobj_attribute name##_attr = __ATTR_RO(name)

COUNT_ATTR(known_zero);
COUNT_ATTR(zeroed_idle);
COUNT_ATTR(zeroed_on_demand);
COUNT_ATTR(clears_skipped);

static struct attribute *count_attrs[] = {
	&known_zero_attr.attr,
	&zeroed_idle_attr.attr,
	&zeroed_on_demand_attr.attr,
	&clears_skipped_attr.attr,
	NULL
};

static const struct attribute_group count_group = { .attrs = count_attrs };

static ssize_t paused_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d\n", fastiovd_is_paused());
}

static ssize_t paused_store(struct kobject *kobj, struct kobj_attribute *attr,
			    const char *buf, size_t len)
{
	bool pause;

	if (kstrtobool(buf, &pause))
		return -EINVAL;
	fastiovd_set_paused(pause);
	return len;
}

static ssize_t forget_store(struct kobject *kobj, struct kobj_attribute *attr,
			    const char *buf, size_t len)
{
	if (!sysfs_streq(buf, "1"))
		return -EINVAL;
	fastiovd_forget();
	return len;
}

static struct kobj_attribute paused_attr = __ATTR_RW(paused);
static struct kobj_attribute forget_attr = __ATTR_WO(forget);

static struct attribute *control_attrs[] = {
	&paused_attr.attr,
	&forget_attr.attr,
	NULL
};

static const struct attribute_group control_group = { .attrs = control_attrs };

static int __init create_files(void)
{
	struct kobject *top;
	char name[16];
	int nid, err;

	if (!size_to_hstate(PMD_SIZE))
		return -ENODEV;
	top = kobject_create_and_add("fastiovd", mm_kobj);
	if (!top)
		return -ENOMEM;

	for_each_node_state(nid, N_MEMORY) {
		snprintf(name, sizeof(name), "node%d", nid);
		node_folders[nid] = kobject_create_and_add(name, top);
		if (!node_folders[nid])
			return -ENOMEM;
		err = sysfs_create_group(node_folders[nid], &count_group);
		if (err)
			return err;
	}
	return sysfs_create_group(top, &control_group);
}
late_initcall(create_files);
