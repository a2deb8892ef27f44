// SPDX-License-Identifier: GPL-2.0-only
/*
 * fastiovd zeroes free huge pages in idle time, and marks them known-zero.
 *
 * Only the worker sets the mark, and a folio loses it whenever it enters or
 * leaves the pool. A lost mark costs one needless clearing, and nothing else.
 *
 * Each free list keeps its marked folios at the head, where hugetlb allocates,
 * and the dirty ones at the tail, where the worker starts.
 *
 * The folio that the worker holds stays on its free list, so hugetlb's counts
 * and reservations never see the worker. It writes one small chunk at a time,
 * under pool->lock and only while pool->held is still that folio. Whoever takes
 * the folio waits for at most one chunk, however little CPU the worker gets.
 *
 * Lock order: hugetlb_lock, then pool->lock. Both are taken with interrupts
 * off, because a huge page can be freed from an interrupt.
 */
#define pr_fmt(fmt) "fastiovd: " fmt

#include <linux/fastiovd.h>
#include <linux/hugetlb.h>
#include <linux/kthread.h>
#include <linux/sched/isolation.h>
#include <linux/wait.h>
#include <uapi/linux/sched/types.h>

#include "pool.h"

/* A few microseconds of work: the longest that an allocation waits. */
#define CHUNK_PAGES	8

struct pool {
	/* Held while the worker writes to the folio in @held. */
	spinlock_t lock;
	/* Written under both locks, so either is enough to read it. */
	struct folio *held;
	wait_queue_head_t work;
	struct fastiovd_counts counts;
} ____cacheline_aligned;

static struct pool pools[MAX_NUMNODES];
static bool paused;	/* under hugetlb_lock */

static bool is_managed(struct hstate *h)
{
	return huge_page_size(h) == PMD_SIZE;
}

static struct list_head *free_list(int nid)
{
	return &size_to_hstate(PMD_SIZE)->hugepage_freelists[nid];
}

/* On return the worker is not writing to the folio that it held before. */
static void set_held(struct pool *pool, struct folio *folio)
{
	lockdep_assert_held(&hugetlb_lock);
	spin_lock(&pool->lock);
	pool->held = folio;
	spin_unlock(&pool->lock);
}

/* Takes the folio from the worker and drops its mark. Says if it had one. */
static bool unmark(struct folio *folio)
{
	struct pool *pool = &pools[folio_nid(folio)];

	lockdep_assert_held(&hugetlb_lock);
	if (pool->held == folio)
		set_held(pool, NULL);
	if (!folio_test_hugetlb_known_zero(folio))
		return false;
	folio_clear_hugetlb_known_zero(folio);
	atomic_long_dec(&pool->counts.known_zero);
	return true;
}

void fastiovd_folio_enters(struct hstate *h, struct folio *folio)
{
	int nid = folio_nid(folio);

	folio_clear_hugetlb_known_zero(folio);
	folio_clear_hugetlb_skip_clear(folio);
	if (!is_managed(h))
		return;
	list_move_tail(&folio->lru, &h->hugepage_freelists[nid]);
	if (!paused)
		wake_up(&pools[nid].work);
}

void fastiovd_folio_allocated(struct hstate *h, struct folio *folio)
{
	if (is_managed(h) && unmark(folio))
		folio_set_hugetlb_skip_clear(folio);
}

void fastiovd_folio_removed(struct hstate *h, struct folio *folio)
{
	if (is_managed(h))
		unmark(folio);
	folio_clear_hugetlb_skip_clear(folio);
}

/* The caller has just allocated the folio, and has the only reference. */
void fastiovd_zero_folio(struct folio *folio, unsigned long addr_hint)
{
	struct fastiovd_counts *counts = &pools[folio_nid(folio)].counts;

	if (folio_test_hugetlb_skip_clear(folio)) {
		folio_clear_hugetlb_skip_clear(folio);
		atomic_long_inc(&counts->clears_skipped);
		return;
	}
	folio_zero_user(folio, addr_hint);
	if (is_managed(folio_hstate(folio)))
		atomic_long_inc(&counts->zeroed_on_demand);
}

static struct folio *hold_dirty_folio(int nid)
{
	struct folio *folio;

	guard(spinlock_irq)(&hugetlb_lock);
	if (paused)
		return NULL;
	list_for_each_entry_reverse(folio, free_list(nid), lru) {
		if (folio_test_hugetlb_known_zero(folio))
			break;
		if (folio_test_hwpoison(folio))
			continue;
		set_held(&pools[nid], folio);
		return folio;
	}
	return NULL;
}

static bool zero_chunk(struct pool *pool, struct folio *folio, unsigned int first)
{
	unsigned int i;

	guard(spinlock_irq)(&pool->lock);
	if (pool->held != folio || folio_test_hwpoison(folio))
		return false;
	for (i = first; i < first + CHUNK_PAGES; i++)
		clear_page(page_address(folio_page(folio, i)));
	return true;
}

static void zero_held_folio(int nid, struct folio *folio)
{
	struct pool *pool = &pools[nid];
	bool whole = true;
	unsigned int page;

	for (page = 0; whole && page < PMD_SIZE / PAGE_SIZE; page += CHUNK_PAGES) {
		whole = zero_chunk(pool, folio, page);
		cond_resched();
	}

	/* Only this thread sets @held, so it still matches only if the folio never left. */
	guard(spinlock_irq)(&hugetlb_lock);
	if (pool->held != folio)
		return;
	set_held(pool, NULL);
	if (!whole)
		return;
	folio_set_hugetlb_known_zero(folio);
	list_move(&folio->lru, free_list(nid));
	atomic_long_inc(&pool->counts.known_zero);
	atomic_long_inc(&pool->counts.zeroed_idle);
}

static int worker(void *data)
{
	struct pool *pool = data;
	int nid = pool - pools;
	struct folio *folio;

	for (;;) {
		wait_event_idle(pool->work, (folio = hold_dirty_folio(nid)));
		zero_held_folio(nid, folio);
	}
	return 0;
}

struct fastiovd_counts *fastiovd_node_counts(int nid)
{
	return &pools[nid].counts;
}

bool fastiovd_is_paused(void)
{
	guard(spinlock_irq)(&hugetlb_lock);
	return paused;
}

/* Once a pause returns, no page is written or marked until it is lifted. */
void fastiovd_set_paused(bool pause)
{
	int nid;

	guard(spinlock_irq)(&hugetlb_lock);
	paused = pause;
	for_each_node(nid) {
		if (pause)
			set_held(&pools[nid], NULL);
		else
			wake_up(&pools[nid].work);
	}
}

/* Drops every mark, as if each free page had just been used. */
void fastiovd_forget(void)
{
	struct folio *folio;
	int nid;

	for_each_node(nid) {
		guard(spinlock_irq)(&hugetlb_lock);
		list_for_each_entry(folio, free_list(nid), lru)
			unmark(folio);
		wake_up(&pools[nid].work);
	}
}

/* Runs before hugetlb_init(), which may fill the pool and so call the hooks. */
static int __init init_pools(void)
{
	int nid;

	for_each_node(nid) {
		spin_lock_init(&pools[nid].lock);
		init_waitqueue_head(&pools[nid].work);
	}
	return 0;
}
core_initcall(init_pools);

static int __init start_workers(void)
{
	const struct sched_attr idle = { .sched_policy = SCHED_IDLE };
	cpumask_var_t cpus;
	int nid;

	if (!size_to_hstate(PMD_SIZE))
		return -ENODEV;
	if (!alloc_cpumask_var(&cpus, GFP_KERNEL))
		return -ENOMEM;

	for_each_node_state(nid, N_MEMORY) {
		struct task_struct *task;

		task = kthread_create_on_node(worker, &pools[nid], nid, "fastiovd/%d", nid);
		if (IS_ERR(task)) {
			pr_err("no worker for node %d: %pe\n", nid, task);
			continue;
		}
		if (cpumask_and(cpus, cpumask_of_node(nid), housekeeping_cpumask(HK_TYPE_KTHREAD)))
			set_cpus_allowed_ptr(task, cpus);
		sched_setattr_nocheck(task, &idle);
		wake_up_process(task);
	}
	free_cpumask_var(cpus);
	return 0;
}
late_initcall(start_workers);
