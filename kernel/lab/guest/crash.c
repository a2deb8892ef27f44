// SPDX-License-Identifier: GPL-2.0-only
/* Floods the console, and panics with words that would clear a terminal. */
#include <linux/module.h>
#include <linux/panic.h>

static int __init start(void)
{
	for (int line = 0; line < 64; line++)
		pr_emerg("%0128d\n", line);
	panic("on purpose\033[2J");
}
module_init(start);

MODULE_DESCRIPTION("Panic");
MODULE_LICENSE("GPL");
