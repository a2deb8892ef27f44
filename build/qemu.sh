# shellcheck shell=bash
# Shared by the two builds of QEMU: the pods' VMM and the lab's emulator.
# shellcheck source=build/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Debian's source package has no firmware, so take the version that the installed firmware came from.
qemu_version=$(dpkg-query -W -f '${source:Version}' qemu-system-data)

# Usage: build_qemu RECIPE WORK OPTION...
# Builds WORK/objects/qemu-system-x86_64 with RECIPE's patches/, and no device that its devices.mak leaves out.
build_qemu() (
	local recipe=$1 work=$2
	shift 2
	rm -rf "$work"
	mkdir -p "$work/objects"
	cd "$work" || exit
	apt-get source --download-only "qemu=$qemu_version"
	dpkg-source --extract qemu_*.dsc source
	apply_patches source "$recipe/patches"
	cp "$recipe/devices.mak" source/configs/devices/x86_64-softmmu/fastiov.mak

	cd objects || exit
	../source/configure --cc="ccache gcc" --prefix=/usr --target-list=x86_64-softmmu \
		--without-default-features --without-default-devices --with-devices-x86_64=fastiov \
		--disable-download --disable-install-blobs --disable-debug-info --disable-fdt --disable-werror \
		--disable-qom-cast-debug --enable-trace-backends=nop "$@"
	ninja qemu-system-x86_64
)
