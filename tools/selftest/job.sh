# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=sh disable=SC2016 # the inner shells expand what is quoted here
# The guest's part of tools/spe-selftest. Lines with @ are for tests/guests/embedder.c.
cd /tmp || exit
# Otherwise the driver's complaints about a refusal land in the middle of our lines.
dmesg -n 1

record() {
	perf record -q -N -B --no-bpf-event -o perf.data -m ,16M "$@" 2>/dev/null
}

tally() {
	echo "=$1 $(lab-workload check perf.data)"
}

ask() {
	echo "@$*"
	read -r _
}

# switches NAME: the shortest period keeps the pointer moving, as in a real recording.
switches() {
	ask mark "before-$1"
	echo "=$1 $(record --no-inherit -e arm_spe//u -c 256 lab-workload switch 2000)"
	ask mark "after-$1"
}

moment() {
	echo "=$1 $(cut -d' ' -f1 /proc/uptime)" \
		"$(awk '/arm_spe/ { print $2 }' /proc/interrupts)"
}

echo "=unprofiled $(lab-workload switch 2000)"
if [ "$PART" = baseline ]; then
	switches profiled
	exit
fi

ask mark start
record -a -e arm_spe//u -c 4096 sh -c 'lab-workload split 4000; echo "@mark pinned"; read -r _'
tally first
ask unpinned idle
ask huge restored

switches profiled

# Linux reuses the address range at once. The filler takes the pages that it had.
for turn in 1 2; do
	record -e arm_spe//u -c 4096 -m ,32M lab-workload split 4000
	tally "reuse$turn"
	dd if=/dev/zero "of=filler$turn" bs=1M count=17 2>/dev/null
done
rm filler1 filler2

for kind in mprotect fork; do
	record -e arm_spe//u -c 16384 sh -c '
		lab-workload until "done-$0" >/dev/null &
		echo "@churn $0"; read -r _
		: >"done-$0"; wait
		lab-workload split 500' "$kind"
	tally "$kind"
done

ask set pin-limit 0
moment refusing
switches refused
moment refused-until
record -e arm_spe//u -c 4096 sh -c '
	lab-workload split 1000
	echo "@set pin-limit $0"; read -r _
	echo "@mark raised"; read -r _
	lab-workload split 8000
	echo "@mark slid"; read -r _' "$((25 * HOST_PAGE_KIB))K"
tally small
ask mark end
