#!/bin/bash
# The dracut module that assembles the node's root.
# shellcheck disable=SC2154 # dracut sets moddir, initdir and systemdsystemunitdir

install() {
	local unit
	inst_multiple cat cp e2fsck fsck fsck.ext4 losetup mkdir mv tr
	inst_script "$moddir/leave-corrupt-usr" /usr/bin/leave-corrupt-usr
	inst_rules "$moddir/61-fastiov-boot-disk.rules"
	for unit in "$moddir"/*.{mount,service}; do inst_simple "$unit" "$systemdsystemunitdir/${unit##*/}"; done
	"$SYSTEMCTL" --quiet --root "$initdir" add-requires initrd-fs.target sysroot-etc.mount
	"$SYSTEMCTL" --quiet --root "$initdir" add-wants initrd.target fastiov-{check-usr,netboot,release}.service
}
