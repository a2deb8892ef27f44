/* SPDX-License-Identifier: GPL-2.0-only */
/* The hooks by which hugetlb tells fastiovd about its free pool. */
#ifndef _LINUX_FASTIOVD_H
#define _LINUX_FASTIOVD_H

#include <linux/mm.h>

struct hstate;

#ifdef CONFIG_FASTIOVD
void fastiovd_folio_enters(struct hstate *h, struct folio *folio);
void fastiovd_folio_allocated(struct hstate *h, struct folio *folio);
void fastiovd_folio_removed(struct hstate *h, struct folio *folio);
void fastiovd_zero_folio(struct folio *folio, unsigned long addr_hint);
#else
static inline void fastiovd_folio_enters(struct hstate *h, struct folio *folio) { }
static inline void fastiovd_folio_allocated(struct hstate *h, struct folio *folio) { }
static inline void fastiovd_folio_removed(struct hstate *h, struct folio *folio) { }

static inline void fastiovd_zero_folio(struct folio *folio, unsigned long addr_hint)
{
	folio_zero_user(folio, addr_hint);
}
#endif

#endif /* _LINUX_FASTIOVD_H */
