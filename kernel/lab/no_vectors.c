// SPDX-License-Identifier: GPL-2.0-only
/*
 * A fault for the tests. While this module is loaded, the processors have no
 * interrupt vector left, as on a node with too many VFs in use.
 */
#include <linux/kprobes.h>
#include <linux/module.h>

static int refuse(void)
{
	return -ENOSPC;
}

static int divert(struct kprobe *probe, struct pt_regs *regs)
{
	instruction_pointer_set(regs, (unsigned long)refuse);
	return 1;
}

/* A probe with no post handler may become a jump, which ignores a new instruction pointer. */
static void stay_a_breakpoint(struct kprobe *probe, struct pt_regs *regs, unsigned long flags)
{
}

static struct kprobe probe = {
	.symbol_name = "irq_matrix_alloc",
	.pre_handler = divert,
	.post_handler = stay_a_breakpoint,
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

MODULE_DESCRIPTION("Refuse every request for an interrupt vector");
MODULE_LICENSE("GPL");
