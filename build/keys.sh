# shellcheck shell=bash
# Shared by the recipes that sign or trust: the release's version and keys. See docs/release.md.
# shellcheck source=build/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

keys=${FASTIOV_KEYS:-$cache/keys}
version=${FASTIOV_VERSION:-$(<"$top/mkosi.version")}
# A partition's name holds the version, and has 36 characters.
[[ $version =~ ^[0-9]+(\.[0-9]+)*$ && ${#version} -le 21 ]] ||
	die "the version '$version' is refused; accepted: numbers with dots between them, such as 1.2.0, of up to 21 characters"

is_development() { [ -z "${FASTIOV_KEYS:-}" ]; }

# Usage: with_gpg COMMAND... Runs a command with a key ring of its own, which is empty.
with_gpg() (
	GNUPGHOME=$(mktemp -d)
	export GNUPGHOME
	trap 'gpgconf --kill all; rm -rf "$GNUPGHOME"' EXIT
	"$@"
)

make_development_keys() {
	umask 077
	mkdir -p "$keys"
	exec 7>"$keys/lock"
	flock 7
	[ ! -e "$keys/update.pub" ] || return 0
	gpg --batch --quiet --passphrase '' --quick-generate-key "FastIOV OS development build" ed25519 sign never
	gpg --export-secret-keys >"$keys/update.key"
	gpg --export >"$keys/update.pub.new"
	mv "$keys/update.pub.new" "$keys/update.pub"
}

# Prints the keys that a node is to trust, in binary form, whichever form the file has.
trusted_keys() {
	if ! gpg --batch --quiet --import "$keys/update.pub" || [ -z "$(gpg --list-keys)" ]; then
		die "FASTIOV_KEYS must hold update.pub, with the OpenPGP keys that nodes are to trust"
	fi
	gpg --export --export-options export-minimal
}

prepare_keys() {
	if is_development && [ ! -e "$keys/update.pub" ]; then with_gpg make_development_keys; fi
	[ -e "$keys/update.pub" ] || die "FASTIOV_KEYS has no file update.pub: see docs/release.md"
}
