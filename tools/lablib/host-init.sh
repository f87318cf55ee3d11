#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# The lab host's first process: run the command and report back. session.py is the other end.
# shellcheck disable=SC1091 # /lab/command and /lab/fetch exist only in the lab.
export PATH=/usr/bin:/bin:/sbin HOME=/root

fail() {
	echo "init: $1"
	poweroff -f
}

# Sandboxes cannot pivot away from the initramfs, but can from a mount of it on top of itself.
if [ "$1" != remounted ]; then
	mount -o bind / /mnt && cd /mnt && mount -o move . / && exec chroot . /lab/init remounted
	fail "cannot remount the root"
fi

set_up() {
	mount -t proc proc /proc
	mount -t sysfs sysfs /sys
	mount -t devtmpfs devtmpfs /dev
	mkdir /dev/pts
	mount -t devpts -o ptmxmode=666 devpts /dev/pts
	mount -t tmpfs tmpfs /tmp
	mount -t debugfs debugfs /sys/kernel/debug
	ln -s /proc/self/fd /dev/fd
	ln -s fd/0 /dev/stdin
	ln -s fd/1 /dev/stdout
	ln -s fd/2 /dev/stderr
	ip link set lo up
	# A guest that lives in a memfd is slow without huge pages.
	echo advise >/sys/kernel/mm/transparent_hugepage/shmem_enabled

	if [ -e /lab/vmm_spe.ko ]; then
		modules=/lib/modules/$(uname -r)
		mkdir -p "$modules"
		mv /lab/vmm_spe.ko "$modules"
		echo vmm_spe.ko: >>"$modules/modules.dep"
	fi
	[ -z "${LAB_DRIVES-}" ] || modprobe virtio_blk
	[ -e /dev/kvm ] || modprobe -q kvm_amd
	if [ -e /dev/kvm ]; then
		chown root:kvm /dev/kvm
		chmod 660 /dev/kvm
	fi
}

# The ports appear in order, some time after their driver has started.
open_ports() {
	polls=0
	until [ -e /dev/vport0p5 ]; do
		[ $((polls += 1)) -le 6000 ] || fail "the ports did not appear"
		sleep 0.02
	done
	exec 3</dev/vport0p1 4>/dev/vport0p2 5>/dev/vport0p3 6>/dev/vport0p4 7<>/dev/vport0p5
	# Unread, the control port would fill up and stop interrupting.
	(cat <&7 >/dev/null 3<&- 4>&- 5>&- 6>&- &)
}

# A port can be opened only once, so the command gets pipes: /dev/stdout has to work.
# It runs in the foreground, because a background job would start with SIGINT ignored.
run_command() {
	{ cat <&3 & } | setsid -- "$@" >/lab/stdout 2>/lab/stderr 3<&- 4>&- 5>&- 6>&- 7>&-
}

# What the command left running would hold its pipes open.
kill_all_but() {
	for process in /proc/[0-9]*; do
		case " 1 $* " in
		*" ${process#/proc/} "*) ;;
		*) kill -KILL "${process#/proc/}" 2>/dev/null ;;
		esac
	done
}

# Copy the pipe /lab/$1 to the port on fd $2, and leave the number of bytes in /lab/$1.count.
start_relay() {
	mkfifo -m 666 "/lab/$1" "/lab/$1.copy"
	tee "/lab/$1.copy" <"/lab/$1" >&"$2" &
	relays="$relays $!"
	wc -c <"/lab/$1.copy" >"/lab/$1.count" &
	relays="$relays $!"
}

send_files() {
	[ $# = 0 ] || tar -ch -- "$@"
}

report() {
	line="exit $1"
	for stream in stdout stderr files; do
		read -r count <"/lab/$stream.count"
		line="$line $count"
	done
	echo "$line" >&7
}

set_up
open_ports
cd /lab/cwd || fail "the initramfs is incomplete: raise --memory"
relays=
start_relay stdout 4
start_relay stderr 5
start_relay files 6

echo ready >&7
. /lab/command
run_command "$@"
status=$?

kill_all_but "$relays"
. /lab/fetch
send_files "$@" >/lab/files
wait
report $status
# tools/lab ends the machine when it has everything.
while :; do
	sleep 3600
done
