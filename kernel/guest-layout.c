// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the host needs to find processes in a guest's memory. This is never
 * linked: the build reads the constants out of its assembly.
 */
#include <linux/kbuild.h>
#include <linux/sched/signal.h>

static void __used layout(void)
{
	DEFINE(direct_map, PAGE_OFFSET);
	DEFINE(kernel_map, __START_KERNEL_map);
	DEFINE(task_size, offsetof(struct task_struct, thread));
	OFFSET(tasks, task_struct, tasks);
	OFFSET(children, task_struct, children);
	OFFSET(sibling, task_struct, sibling);
	OFFSET(real_parent, task_struct, real_parent);
	OFFSET(tgid, task_struct, tgid);
	OFFSET(comm, task_struct, comm);
	OFFSET(flags, task_struct, flags);
	OFFSET(start_time, task_struct, start_time);
	OFFSET(signal, task_struct, signal);
	OFFSET(thread_node, task_struct, thread_node);
	OFFSET(thread_head, signal_struct, thread_head);
	DEFINE(kernel_thread_flag, PF_KTHREAD);
}
