# shellcheck shell=bash
# Runs on the node, with the lab's extension as a tar archive on stdin.
set -euo pipefail
shopt -s nullglob

merged=/var/lib/extensions/fastiov-lab
work=/var/lib/fastiov-lab
mkdir -p "$work/imported" "$merged"
exec 9>"$work/lock"
flock 9

rm -rf "$work/tree"
mkdir -p "$work/tree/usr/lib/extension-release.d"
tar -C "$work/tree" --extract --no-same-owner --touch
echo ID=_any >"$work/tree/usr/lib/extension-release.d/extension-release.fastiov-lab"

# The old tree is deleted only once it is unmounted.
mv --exchange --no-target-directory "$work/tree" "$merged"
systemd-sysext refresh
if [ -d "$merged/usr/lib/systemd" ] || [ -d "$work/tree/usr/lib/systemd" ]; then systemctl daemon-reload; fi
rm -rf "$work/tree"

for image in /usr/share/fastiov-lab/images/*.tar; do
	last=$work/imported/${image##*/}
	cmp -s "$image" "$last" && continue
	ctr --namespace k8s.io images import --local "$image"
	cp "$image" "$last"
done
