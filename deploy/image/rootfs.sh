#!/usr/bin/env bash
# `rootfs.sh BINARY DIR` lays out the image's files: the guard, the libraries that it links, and the
# certificates that it trusts. There is no shell.
set -euo pipefail
binary=$1 root=$2
umask 022

install -D -m 755 "$binary" "$root/usr/local/bin/taskgate"
ldd "$binary" | grep -oE '/[^ ]+' | while read -r library; do
  install -D -m 755 "$library" "$root$library"
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
install -D -m 644 "$(dirname "$0")/../../LICENSE" "$root/usr/share/doc/taskgate/LICENSE"

echo 'taskgate:x:65532:65532::/var/lib/taskgate:' >"$root/etc/passwd"
echo 'taskgate:x:65532:' >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
install -d -m 755 "$root/etc/taskgate" "$root/var/lib"
install -d -m 700 -o 65532 -g 65532 "$root/var/lib/taskgate"
install -d -m 1777 "$root/tmp"
