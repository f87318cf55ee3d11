#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# Runs the scripts of many tests on one boot of a lab host. lab_host.py is the other end.
#
# A request is a line "BYTES RUN-SECONDS SCRIPT-SECONDS", and a tar archive of that size to lay over
# a copy of the root. The reply is a line "BYTES STATUS clean|spoilt", and an archive of out/ and log.
ROOT=/lab/root

# The script has the copy as its root, and mounts and a network of its own.
if [ "$1" = enter ]; then
	set -e
	mount -o bind $ROOT $ROOT
	cd $ROOT
	mount -o rbind /dev dev
	mount -t proc proc proc
	mount -t sysfs sysfs sys
	mount -t debugfs debugfs sys/kernel/debug
	mount -t tmpfs tmpfs tmp
	ip link set lo up
	mount -o move . /
	exec chroot . sh -c 'cd /lab/cwd && exec setsid sh /lab/script'
fi

# The copy is of hard links, but for the files that scripts commonly write to.
make_root() {
	mkdir $ROOT
	# shellcheck disable=SC2046 # Only some hosts have /lib64.
	cp -al /bin /sbin /usr $(echo /lib*) /guest $ROOT
	rm $ROOT/guest/initrd
	cp /guest/initrd $ROOT/guest
	cp -a /etc $ROOT
	(
		cd $ROOT || exit
		mkdir -p dev proc sys tmp mnt root run lab/running
		head -c "$1" | tar -x
		for package in guest/*.cpio; do
			[ ! -e "$package" ] || cpio -idu <"$package" 2>/dev/null
		done
	)
}

# Sets $strangers to the processes that were not there before the first script.
find_strangers() {
	strangers=
	for process in /proc/[0-9]*; do
		case " $residents " in
		*" $process "*) ;;
		*) [ ! -e "$process/exe" ] || strangers="$strangers ${process#/proc/}" ;;
		esac
	done
}

# Fails if one of them does not die.
kill_strangers() {
	for _ in $(seq 300); do
		find_strangers
		[ -n "$strangers" ] || return 0
		# shellcheck disable=SC2086
		kill -KILL $strangers 2>/dev/null
		sleep 0.1
	done
	return 1
}

# end_run NAME SHELL: kill what writes to the files of this `run`, but not the shell that waits for it.
end_run() {
	files=$ROOT/lab/cwd/out/$1
	: >"$files.hung"
	for process in /proc/[0-9]*; do
		[ "$process" != "/proc/$2" ] || continue
		# shellcheck disable=SC3013 # busybox has -ef.
		if [ "$process/fd/1" -ef "$files.out" ] || [ "$process/fd/2" -ef "$files.err" ]; then
			kill -KILL "${process#/proc/}"
		fi
	done
}

# watch RUN-SECONDS SCRIPT-SECONDS. It waits without a process, which a test might see or kill.
watch() {
	read -r pid _ </proc/self/stat
	residents="$residents /proc/$pid"
	read -r began _ </proc/uptime
	while :; do
		# shellcheck disable=SC3045 # busybox has -t.
		read -r -t 2 _ <>/lab/silence
		read -r now _ </proc/uptime
		for entry in "$ROOT"/lab/running/*; do
			if [ -s "$entry" ] && read -r start shell <"$entry" &&
				[ $((${now%.*} - ${start%.*})) -gt "$1" ]; then
				end_run "${entry##*/}" "$shell"
			fi
		done
		if [ $((${now%.*} - ${began%.*})) -gt "$2" ]; then
			echo "the script was still running after $2 s, with these:"
			# shellcheck disable=SC2009 # This leaves out the kernel's threads.
			ps | grep -v ']$'
			kill_strangers
		fi
	done
}

# Prints FILE:VALUE for each setting of the whole host.
settings() {
	# shellcheck disable=SC2086
	grep . $setting_files 2>/dev/null
}

# What has to be as it was after the boot.
state() {
	settings
	cut -d ' ' -f 1 /proc/modules /proc/swaps 2>/dev/null | sort
	stat -c '%n %a %u %g' /dev/kvm /dev/net/tun 2>/dev/null
	find /bin /sbin /usr /lib /guest -type f -newer /lab/silence
}

restore() {
	awk 'NR > 1 { print $1 }' /proc/swaps | xargs -r -n 1 swapoff
	# The newest come first, and so before those that they need. A tap holds its module until the
	# kernel has removed the script's network.
	for _ in $(seq 50); do
		cut -d ' ' -f 1 /proc/modules 2>/dev/null | grep -vxFf /lab/state |
			xargs -r -n 1 rmmod && break
		sleep 0.1
	done
	settings | grep -vxFf /lab/state | while IFS=: read -r file _; do
		# A choice reads as "always [madvise] never".
		sed -n "s|^$file:||p" /lab/state | sed 's/.*\[\(.*\)\].*/\1/' >"$file"
	done
	dmesg -c >/dev/null
}

serve() {
	make_root "$1"
	watch "$2" "$3" </dev/null >>$ROOT/lab/cwd/log 2>&1 &
	unshare -mn "$self" enter </dev/null >>$ROOT/lab/cwd/log 2>&1
	status=$?
	health=clean
	kill_strangers || health=spoilt
	wait
	tar -chf /lab/reply -C $ROOT/lab/cwd log out
	rm -rf $ROOT
	restore >&2
	state | diff /lab/state - >&2 || health=spoilt
	echo "$(stat -c %s /lab/reply) $status $health"
	cat /lab/reply
	rm /lab/reply
}

self=$(readlink -f "$0")
mkfifo /lab/silence
setting_files=$(find /proc/sys/kernel /proc/sys/vm /proc/sys/user /proc/sys/fs /sys/kernel/mm \
	/sys/module/kvm*/parameters /sys/devices/system/cpu/cpu*/online -type f -perm -600 2>/dev/null |
	grep -vE '/(ns_last_pid|stat_refresh|[a-z]*_next_id)$')
state >/lab/state
residents=$(echo /proc/[0-9]*)
echo ready
while read -r bytes run_seconds script_seconds; do
	serve "$bytes" "$run_seconds" "$script_seconds"
done
