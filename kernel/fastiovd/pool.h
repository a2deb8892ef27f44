/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _FASTIOVD_POOL_H
#define _FASTIOVD_POOL_H

#include <linux/atomic.h>

/* One NUMA node's figures, in huge pages. */
struct fastiovd_counts {
	atomic_long_t known_zero;	/* free and marked now */
	atomic_long_t zeroed_idle;	/* ever zeroed by the worker */
	atomic_long_t zeroed_on_demand;	/* ever zeroed while their user waited */
	atomic_long_t clears_skipped;	/* ever handed out with no clearing */
};

struct fastiovd_counts *fastiovd_node_counts(int nid);
bool fastiovd_is_paused(void);
void fastiovd_set_paused(bool pause);
void fastiovd_forget(void);

#endif /* _FASTIOVD_POOL_H */
