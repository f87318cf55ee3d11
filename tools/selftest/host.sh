#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# host.sh KERNEL INITRD: the host's part of tools/spe-selftest, which judges what this leaves in
# out/. It changes no setting of the host, and runs on real hardware and in the lab alike.
set -eu
kernel=$1 initrd=$2
page_kib=$(awk '/KernelPageSize/ { print $2; exit }' /proc/self/smaps)
mkdir out

# run NAME COMMAND...: keep its output and exit status.
run() {
	name=$1 status=0
	shift
	echo "spe-selftest: $name" >&2
	"$@" </dev/null >"out/$name.log" 2>&1 || status=$?
	echo "=status $status" >>"out/$name.log"
}

# guest PART OPTION...: boot the stock guest, and have it run that part of job.sh.
guest() {
	part=$1
	shift
	mkdir -p root/bin
	{ echo "PART=$part HOST_PAGE_KIB=$page_kib" && cat job.sh; } >root/job
	cp "$(which lab-workload)" root/bin
	(cd root && find . | cpio -o -H newc 2>/dev/null) | cat "$initrd" - >job.initrd
	run "$part" lab-embedder "kernel=$kernel" initrd=job.initrd memory=256M spe timeout=30m \
		'append=quiet cryptomgr.notests rcupdate.rcu_cpu_stall_suppress=1' "$@"
}

describe_host() {
	uname -srm
	vmm version
	echo "page size: $page_kib KiB"
	# shellcheck disable=SC3045 # dash, bash and busybox all have it
	echo "locked-memory limit: $(ulimit -l)"
	echo "MIDR: $(sort -u /sys/devices/system/cpu/cpu*/regs/identification/midr_el1 | xargs)"
	grep . /sys/bus/event_source/devices/arm_spe_*/cpumask \
		/sys/bus/event_source/devices/arm_spe_*/caps/* /sys/kernel/mm/transparent_hugepage/enabled
	vmm check --kernel "$kernel"
}

main_job() {
	cp "$(which lab-workload)" app
	vmm run --kernel "$kernel" --spe --out o --timeout 30m -- \
		perf record -o o/perf.data -e arm_spe// -c 4096 -m ,16M ./app split 4000 &&
		perf --buildid-dir o/.debug report --kallsyms o/kallsyms -i o/perf.data \
			-q --stdio --itrace=i1i --sort symbol --percent-limit 1
}

# An arm64 Image of one instruction, which branches to itself at 0x40.
spinning_guest() {
	printf '\20\0\0\24' && head -c 12 /dev/zero
	printf '\0\0\1\0' && head -c 36 /dev/zero
	printf 'ARM\144\0\0\0\0\0\0\0\24'
}

# Another VM takes turns with the profiled one on one CPU.
from_outside() {
	cp "$(which lab-workload)" app
	spinning_guest >spin
	cpu=$(sed 's/[-,].*//' /sys/bus/event_source/devices/arm_spe_0/cpumask)
	taskset -c "$cpu" sh -c 'renice -n 10 -p $$ >/dev/null
		exec vmm run --kernel spin --memory 8M --timeout 30m' &
	taskset -c "$cpu" vmm run --kernel "$kernel" --timeout 30m --profile out/module.folded \
		--profile-event arm_spe/period=4096/ -- ./app split 4000
	result=$?
	kill -KILL $! && echo "=bystander ran"
	return $result
}

finding() {
	vmm check | awk -v name="$1" '$1 == name { print $2 }'
}

run host describe_host
if [ "$(finding profile.spe)" = yes ]; then
	run module from_outside
	[ "$(finding host.spe)" = yes ] || exit 0
fi
run main main_job
guest cases
guest baseline pin=all
run erratum lab-aim "$(which lab-arm64-aim)" snapshot
