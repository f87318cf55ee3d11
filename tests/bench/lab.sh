# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=sh
# The lab host's side of lab.py.

# pack NAME INIT: make the directory NAME, with a script for /init, into NAME.initrd.
pack() {
	mkdir -p "$1/bin" "$1/mnt"
	cp -P /bin/busybox /bin/sh /bin/mount /bin/chroot /bin/poweroff "$1/bin"
	printf '#!/bin/sh\n%s\npoweroff -f\n' "$2" >"$1/init"
	chmod +x "$1/init"
	(cd "$1" && find . | cpio -o -H newc 2>/dev/null) >"$1.initrd"
}

# stamp WORD: a line with the time.
stamp() {
	read -r seconds _ </proc/uptime
	echo "=$1 $seconds"
}

# timed COMMAND...: stamp its start, the moment at which it says =init, and its end.
timed() {
	stamp start
	{ "$@" || echo "=failed $?"; } | while read -r line; do
		case $line in
		=init*) stamp init ;;
		*) echo "$line" ;;
		esac
	done
	stamp end
}

answer() {
	while read -r line; do
		echo "$line"
		case $line in =done*) break ;; esac
	done <"$1.out"
}

# start NAME COMMAND...: keep a VM running, with its console on two FIFOs.
start() {
	name=$1
	shift
	mkfifo "$name.in" "$name.out"
	"$@" <>"$name.in" 1<>"$name.out" 2>&1 &
	echo $! >"$name.pid"
	answer "$name"
}

# ask NAME LINE: have its guest run the line, and show the output.
ask() {
	echo "$2" 1<>"$1.in"
	answer "$1"
}

finish() {
	echo exit 1<>"$1.in"
	wait "$(cat "$1.pid")"
	rm "$1.in" "$1.out"
}

# The stock guest, made to run each line that comes on its console
mkdir -p server/bin
cp "$(which lab-load)" "$(which lab-workload)" server/bin
cat >server/job <<'END'
cd /tmp
stty -echo
while echo "=done $?"; read -r line; do eval "$line"; done
END
(cd server && find . | cpio -o -H newc 2>/dev/null) | cat /guest/initrd - >server.initrd
