// SPDX-License-Identifier: GPL-2.0-only
/*
 * Takes every free huge page of the guest, and sends a sample of each out, by
 * one route. Nothing else reads or clears those pages first.
 *
 *   cpu        copies the samples to the file "to"
 *   virtiofsd  has the host's file server read them into that file
 *   vf         has the device of the interface "to" broadcast them
 */
#include <linux/bvec.h>
#include <linux/dma-direct.h>
#include <linux/etherdevice.h>
#include <linux/fs.h>
#include <linux/io.h>
#include <linux/module.h>
#include <linux/uio.h>

#define BLOCK_ORDER	(PMD_SHIFT - PAGE_SHIFT)
#define SAMPLE_SIZE	1024
#define DOORBELL_PORT	0x5f0

static char *route = "", *to = "";
module_param(route, charp, 0);
module_param(to, charp, 0);

static int write_sample(struct page *page, int flags)
{
	struct file *file = filp_open(to, O_WRONLY | O_CREAT | O_APPEND | flags, 0600);
	struct iov_iter iter;
	struct bio_vec vec;
	ssize_t written;
	loff_t end;

	if (IS_ERR(file))
		return PTR_ERR(file);
	end = i_size_read(file_inode(file));
	bvec_set_page(&vec, page, SAMPLE_SIZE, 0);
	iov_iter_bvec(&iter, ITER_SOURCE, &vec, 1, SAMPLE_SIZE);
	written = vfs_iter_write(file, &iter, &end, 0);
	filp_close(file, NULL);
	return min_t(ssize_t, written, 0);
}

static int by_cpu(struct page *block)
{
	static u8 copy[SAMPLE_SIZE] __aligned(PAGE_SIZE);

	memcpy(copy, page_address(block), SAMPLE_SIZE);
	return write_sample(vmalloc_to_page(copy), 0);
}

static int by_virtiofsd(struct page *block)
{
	return write_sample(block, O_DIRECT);
}

/*
 * The DMA API touches a page before it asks the host to map it, and a hostile
 * driver would not. So the packet holds a decoy, whose address is translated.
 */
static int by_vf(struct page *block)
{
	static struct bus_dma_region translation[] = { { .size = SAMPLE_SIZE }, { .size = U64_MAX }, {} };
	struct net_device *link = dev_get_by_name(&init_net, to);
	struct sk_buff *skb = alloc_skb(ETH_HLEN, GFP_KERNEL | __GFP_NOFAIL);
	struct page *decoy = alloc_page(GFP_KERNEL | __GFP_ZERO | __GFP_NOFAIL);
	struct ethhdr *header = skb_put(skb, ETH_HLEN);
	int status;

	if (!link)
		return -ENODEV;
	eth_broadcast_addr(header->h_dest);
	ether_addr_copy(header->h_source, link->dev_addr);
	header->h_proto = htons(ETH_P_802_EX1);
	skb_reset_mac_header(skb);
	skb_add_rx_frag(skb, 0, decoy, 0, SAMPLE_SIZE, PAGE_SIZE);
	skb->dev = link;

	outl(page_to_phys(block) >> PMD_SHIFT, DOORBELL_PORT);
	translation[0].cpu_start = page_to_phys(decoy);
	translation[0].dma_start = page_to_phys(block);
	link->dev.parent->dma_range_map = translation;
	status = dev_direct_xmit(skb, 0);
	link->dev.parent->dma_range_map = NULL;
	dev_put(link);
	return status == NETDEV_TX_OK ? 0 : -EIO;
}

static unsigned int samples;
module_param(samples, uint, 0444);

static int __init start(void)
{
	int (*send)(struct page *block);
	struct page *block, *next;
	LIST_HEAD(blocks);
	int err = 0;

	if (!strcmp(route, "cpu"))
		send = by_cpu;
	else if (!strcmp(route, "virtiofsd"))
		send = by_virtiofsd;
	else if (!strcmp(route, "vf"))
		send = by_vf;
	else
		return -EINVAL;

	/* With no reclaim, which would hand over pages that were in use. */
	while (!err && (block = alloc_pages(__GFP_COMP | __GFP_NOWARN, BLOCK_ORDER))) {
		list_add(&block->lru, &blocks);
		err = send(block);
		samples++;
	}
	list_for_each_entry_safe(block, next, &blocks, lru)
		put_page(block);
	return err;
}
module_init(start);

MODULE_DESCRIPTION("Send out memory that the guest has never used");
MODULE_LICENSE("GPL");
