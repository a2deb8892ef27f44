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
	if [ ! -e "$keys/secure-boot.crt" ]; then
		openssl req -quiet -x509 -newkey rsa:2048 -noenc -days 36500 -subj "/CN=FastIOV OS development build" \
			-keyout "$keys/secure-boot.key" -out "$keys/secure-boot.crt.new"
		mv "$keys/secure-boot.crt.new" "$keys/secure-boot.crt"
	fi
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

# Usage: sign_list KEYS LIST SIGNATURE, under with_gpg. Every key in the file signs, so that one release
# can serve the nodes that trust an old key and those that trust a new one.
sign_list() {
	local signers
	gpg --batch --quiet --import "$1"
	mapfile -t signers < <(gpg --with-colons --list-secret-keys | awk -F: '$1 == "sec" { print "--local-user=" $5 }')
	gpg --batch --pinentry-mode error "${signers[@]}" --digest-algo SHA512 --output "$3" --detach-sign "$2" ||
		die "update.key can't sign: it must hold OpenPGP secret keys with no passphrase, or be absent"
}

has_secure_boot() { [ -e "$keys/secure-boot.crt" ]; }

# Usage: sign_efi FILE. Signs in place, if there is a key.
sign_efi() {
	has_secure_boot || return 0
	sbsign --key "$keys/secure-boot.key" --cert "$keys/secure-boot.crt" --output "$1.signed" "$1"
	mv "$1.signed" "$1"
}

check_secure_boot_keys() {
	local certified own
	certified=$(sed -n '/BEGIN CERTIFICATE/,$p' "$keys/secure-boot.crt" | openssl x509 -noout -pubkey 2>/dev/null) ||
		die "FASTIOV_KEYS must hold secure-boot.crt as PEM beside secure-boot.key: see docs/secure-boot.md"
	own=$(openssl rsa -in "$keys/secure-boot.key" -inform PEM -passin pass: -pubout 2>/dev/null) ||
		die "FASTIOV_KEYS must hold secure-boot.key as an RSA key in PEM, with no passphrase: see docs/secure-boot.md"
	[ "$own" = "$certified" ] || die "secure-boot.crt is not the certificate of secure-boot.key"
}

prepare_keys() {
	if is_development && ! { [ -e "$keys/update.pub" ] && has_secure_boot; }; then with_gpg make_development_keys; fi
	[ -e "$keys/update.pub" ] || die "FASTIOV_KEYS has no file update.pub: see docs/release.md"
	if has_secure_boot || [ -e "$keys/secure-boot.key" ]; then check_secure_boot_keys; fi
}
