#!/bin/bash
# The dracut module that assembles the node's root.
# shellcheck disable=SC2154 # dracut sets moddir, initdir and systemdsystemunitdir

install() {
	inst_multiple e2fsck fsck fsck.ext4
	inst_simple "$moddir/emergency.service" "$systemdsystemunitdir/emergency.service"
	inst_simple "$moddir/sysroot-etc.mount" "$systemdsystemunitdir/sysroot-etc.mount"
	"$SYSTEMCTL" --quiet --root "$initdir" add-requires initrd-fs.target sysroot-etc.mount
}
