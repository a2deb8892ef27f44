#!/bin/bash
# The dracut module that opens an encrypted state partition. dracut's own would bring shell hooks and the TPM's tools.
# shellcheck disable=SC2154 # dracut sets moddir, initdir, systemdutildir and systemdsystemunitdir

installkernel() { hostonly='' instmods dm-crypt aesni-intel ecb xts; }

install() {
	local unit
	inst_multiple findmnt mkdir systemd-cryptsetup "$systemdutildir/systemd-pcrextend" "$systemdsystemunitdir/cryptsetup.target"
	inst_libdir_file 'libtss2-'{esys,mu,rc,sys,tcti-device}'.so.*' cryptsetup/libcryptsetup-token-systemd-tpm2.so 'libgcc_s.so.*'
	for unit in "$moddir"/*.service; do inst_simple "$unit" "$systemdsystemunitdir/${unit##*/}"; done
	for unit in "$moddir"/*.conf; do inst_simple "$unit" "$systemdsystemunitdir/$(basename "$unit" .conf).d/50-fastiov-tpm.conf"; done
	"$SYSTEMCTL" --quiet --root "$initdir" add-requires initrd-root-fs.target fastiov-check-state.service
}
