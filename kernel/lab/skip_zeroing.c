// SPDX-License-Identifier: GPL-2.0-only
/*
 * The isolation tests' control. While this module is loaded, a dirty huge page
 * is handed out as it is, so a test that can see a leak must see one.
 */
#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/module.h>

static void leave_dirty(struct folio *folio, unsigned long addr_hint)
{
}

/* On entry to folio_zero_user(folio, addr_hint). */
static int divert(struct kprobe *probe, struct pt_regs *regs)
{
	if (!folio_test_hugetlb((struct folio *)regs->di))
		return 0;
	instruction_pointer_set(regs, (unsigned long)leave_dirty);
	return 1;
}

/* A probe with no post handler may become a jump, which ignores a new instruction pointer. */
static void stay_a_breakpoint(struct kprobe *probe, struct pt_regs *regs, unsigned long flags)
{
}

static struct kprobe probe = {
	.symbol_name = "folio_zero_user",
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

MODULE_DESCRIPTION("Hand out huge pages without zeroing them");
MODULE_LICENSE("GPL");
