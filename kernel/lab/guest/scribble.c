// SPDX-License-Identifier: GPL-2.0-only
/* Stores over the magic number of the guest's root image, which is at "address". */
#include <linux/io.h>
#include <linux/magic.h>
#include <linux/module.h>

#define SUPERBLOCK_OFFSET	1024

static unsigned long address;
module_param(address, ulong, 0);

static int __init start(void)
{
	u32 *magic = memremap(address + SUPERBLOCK_OFFSET, sizeof(*magic), MEMREMAP_WB);

	if (!magic || READ_ONCE(*magic) != EROFS_SUPER_MAGIC_V1)
		return -ENXIO;
	WRITE_ONCE(*magic, 0);
	return 0;
}
module_init(start);

MODULE_DESCRIPTION("Write to the guest's root image");
MODULE_LICENSE("GPL");
