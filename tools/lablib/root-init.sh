#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# /init for the root disk. Like Debian's own, it obeys root=, ro and rw.
set -e
/bin/busybox --install -s /bin
mkdir -p /proc /root
mount -t proc proc /proc
mount -t devtmpfs devtmpfs /dev
modprobe -a virtio_mmio virtio_blk

root='' mode=ro
read -r line </proc/cmdline
for word in $line; do
	case $word in
	root=*) root=${word#root=} ;;
	ro | rw) mode=$word ;;
	esac
done
mount -t ext4 -o "$mode" "$root" /root
umount /proc
mount --move /dev /root/dev
exec switch_root /root /sbin/init
