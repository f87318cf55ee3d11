# SPDX-License-Identifier: Apache-2.0
"""For a guest's job: `record COMMAND...` samples it, and `examine` says what the recording has."""

WITH_SPE = """
record() {
    perf record -q -N -B --no-bpf-event -o perf.data -e arm_spe// "$@"
}
examine() {
    say tally "$(lab-workload check perf.data)"
}
"""

WITH_PEBS = """
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
record() {
    perf record -q -N -B --no-bpf-event -o perf.data -e r81d0:upp -c 1000000 "$@"
}
examine() {
    perf report -i perf.data --stdio -n --comms lab-workload --sort symbol >report 2>/dev/null
    say report $(grep -E ' (hot|cold)( |$)' report)
}
"""
