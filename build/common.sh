# shellcheck shell=bash
# Shared by the build scripts: where things are, and how progress is shown.
set -euo pipefail

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${FASTIOV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/fastiov}
export top cache

say() { printf '==> %s\n' "$*" >&2; }

die() {
	printf 'error: %s\n' "$*" >&2
	exit 1
}

# Prints a list file without its comments and blank lines.
entries() { sed -e 's/#.*//' -e '/^[[:space:]]*$/d' "$@"; }

# Runs the calling script again under sudo, unless this is root already.
become_root() {
	[ "$(id -u)" != 0 ] || return 0
	command -v sudo >/dev/null || die "the build needs root for its mount namespace, and sudo is not installed"
	exec sudo --preserve-env FASTIOV_CACHE="$cache" "$0" "$@"
}

# Usage: apply_patches TREE FOLDER. Offsets are fine, as point releases move lines; changed context is not.
apply_patches() {
	local patch
	for patch in "$2"/*.patch; do
		patch -d "$1" -p1 --fuzz=0 --no-backup-if-mismatch <"$patch" || die "$patch does not apply"
	done
}

# Usage: replace_tree NEW OLD. Only files that differ are touched, so that make rebuilds only those.
replace_tree() {
	rsync --recursive --links --perms --checksum --delete "$1/" "$2/"
	rm -rf "$1"
}

# In a recipe: prints the folder of a product that this one needs. $PARTS lists them all.
part() { tr ' ' '\n' <<<"$PARTS" | grep "/products/$1/"; }

# Usage: run_mkosi WORK ARGUMENT... Runs mkosi with the build root's archives, and its scratch files in WORK.
run_mkosi() {
	local work=$1
	shift
	rm -rf "$work"/{sandbox,workspace}
	mkdir -p "$work/workspace"
	install -D -m 644 -t "$work/sandbox/etc/apt/apt.conf.d" /etc/apt/apt.conf.d/50host
	# mkosi's own list of sources has Debian's debug archive, which mirrors do not carry.
	sed 's/^Types:.*/Types: deb/' /etc/apt/sources.list.d/debian.sources |
		install -D -m 644 /dev/stdin "$work/sandbox/etc/apt/sources.list.d/mkosi.sources"
	mkosi --force --workspace-directory "$work/workspace" --sandbox-tree "$work/sandbox" "$@" build
}
