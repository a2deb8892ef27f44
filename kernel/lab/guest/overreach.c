// SPDX-License-Identifier: GPL-2.0-only
/* Writes to memory that a warm guest could have grown into, and was not given. */
#include <linux/io.h>
#include <linux/module.h>
#include <linux/sizes.h>

static unsigned long address;
module_param(address, ulong, 0);

static int __init overreach_init(void)
{
	void __iomem *block = ioremap_cache(address, SZ_4K);

	if (!block)
		return -ENOMEM;
	writel(1, block);
	iounmap(block);
	return 0;
}
module_init(overreach_init);

MODULE_DESCRIPTION("Touch memory beyond a guest's grant");
MODULE_LICENSE("GPL");
