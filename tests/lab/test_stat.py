# SPDX-License-Identifier: Apache-2.0
"""vmm stat with the PMU of the arm64 lab."""

import json

import pytest

from support import tiny
from support.counters import EXITS, MIB, counts
from support.lab import LabTest

PRELUDE = """
# await CONDITION: wait for it, and fail if what was last started ends first.
await() {
    wait_until "$1 || { kill -0 $! || exit; false; }"
}
# boot KERNEL FLAG...: run it, as $AS if that is set, with its socket at /tmp/s.
boot() {
    rm -f /tmp/s
    $AS vmm run --api-sock /tmp/s --kernel "$@" &
    await 'vmm stat --api-sock /tmp/s --duration 10ms -e cs >/dev/null 2>&1'
}
halt() {
    killall vmm
    wait
}
STAT="vmm stat --api-sock /tmp/s --json"
SPLIT="$STAT -e cycles:G,cycles:H -e cycles --duration 2s"
"""


class LabStat(LabTest):
    FILES = {"spin": tiny.SPIN["aarch64"], "exits": EXITS["aarch64"],
             "idle": tiny.arm64_image(0xd503207f, 0x17ffffff)}  # 1: wfi; b 1b

    def summary(self, name):
        return json.loads(self.result(name).out)

    def notes(self, name):
        return "\n".join(self.summary(name)["notes"])


class GuestAndHost(LabStat):
    """Each tick of the host is an exit, and the slower the emulator is, the more of the time those
    take. So the guests run on a CPU without a tick."""

    MACHINE = "arm64"
    OPTIONS = ("--append", "nohz_full=1")
    SECONDS = 20
    SCRIPT = PRELUDE + """
AS="taskset 2"

boot spin --cpus 2
run busy $SPLIT
halt

boot exits
run exiting $SPLIT
halt
"""

    def assert_split(self, name, side, share):
        # The counters are read in turn, so each has a time of its own.
        rate = {event["name"]: event["count"] / event["enabled_ns"]
                for event in self.summary(name)["events"]}
        self.assertGreater(rate["cycles:" + side], share * rate["cycles"], rate)
        self.assertAlmostEqual((rate["cycles:G"] + rate["cycles:H"]) / rate["cycles"], 1,
                               delta=0.05, msg=rate)
        self.assertEqual(self.notes(name), "")

    def test_a_busy_guest_shows_under_g(self):
        self.assert_split("busy", "G", 0.9)
        self.assertGreater(self.summary("busy")["cpu_time"]["guest_ns"], 0)

    def test_an_exit_heavy_guest_shows_under_h(self):
        self.assert_split("exiting", "H", 0.65)
        exits = self.summary("exiting")["exits"]
        self.assertGreater(exits["mmio_exit_user"], 0.5 * exits["exits"])
        self.assertEqual(self.summary("busy")["exits"]["mmio_exit_user"], 0)


class Arm64(LabStat):
    MACHINE = "arm64"
    JOBS = {"disk": """
modprobe virtio_blk
echo ready; read -r _
dd if=/dev/vdb of=/dev/null bs=1M count=3 iflag=direct 2>/dev/null
echo finished; read -r _
"""}
    SCRIPT = PRELUDE + """
paranoid() { sysctl -qw kernel.perf_event_paranoid=$1; }
USER="./as-user 64"

boot spin
run many $STAT --duration 5s -e $(yes cycles | head -n 14 | tr '\\n' ,)
halt

AS="unshare -pf" boot idle --pmu
run inside $STAT -e cycles:G
halt

AS=$USER boot idle
run default vmm stat --api-sock /tmp/s
run absent $STAT -e L1-dcache-loads
run outside unshare -pf --mount-proc $STAT --duration 100ms
paranoid 2
run paranoid $USER $STAT --duration 100ms
paranoid 1
run permitted $USER $STAT -e cycles:G --duration 100ms
halt

boot idle --user user
chown user /tmp/s
run changed $USER $STAT -e cycles:G
halt

initrd disk
truncate -s 4M one two
mkfifo keys
exec 8<>keys
vmm run --api-sock /tmp/s --kernel /guest/kernel --initrd disk.initrd --append "$QUIET" \\
    --memory 256M --disk one --disk two <keys >console &
await 'grep -q ready console'
$STAT --interval 1s >out/disk.json &
await '[ -s out/disk.json ]'
echo >&8
await 'grep -q finished console'
kill $!
wait $!
halt
"""

    def test_by_default_it_counts_what_the_cpu_can(self):
        run = self.result("default")
        self.assertRegex(run.out, r"\nEvents\n +[\d,]+  cycles:G +[\d,]+/s\n.* cycles:H ")
        self.assertRegex(run.err, r"\Avmm: note: cannot count instructions:G: this CPU has no such")

    def test_an_event_that_is_asked_for_must_be_had(self):
        self.assert_refused("absent", "cannot count L1-dcache-loads: this CPU has no such event")

    def test_multiplexed_counts_are_scaled_and_marked(self):
        summary = self.summary("many")
        self.assertIn("multiplexed", self.notes("many"))
        shares = [event["running_ns"] / event["enabled_ns"] for event in summary["events"]]
        self.assertLess(sum(shares), 8)
        # A cycle of the emulator is a nanosecond.
        self.assertGreater(sum(event["count"] / event["enabled_ns"] for event in summary["events"]
                               if event["count"]), 9)

    def test_a_guest_with_a_pmu_competes(self):
        self.assertIn("compete", self.notes("inside"))

    def test_a_vm_in_a_pid_namespace_is_found_from_above(self):
        self.assertIn("cycles:G", counts(self.summary("inside")))

    def test_a_vm_out_of_sight_still_has_its_own_counts(self):
        self.assertIn("PID namespace", self.notes("outside"))
        self.assertEqual(self.summary("outside")["events"], [])
        self.assertIn("vcpus_ns", self.summary("outside")["cpu_time"])

    def test_without_privilege(self):
        self.assertIn("sysctl kernel.perf_event_paranoid=1", self.notes("paranoid"))
        self.assertIn("guest_ns", self.summary("paranoid")["cpu_time"])
        self.assertIn("cycles:G", counts(self.summary("permitted")))
        self.assert_refused("changed", "--user", "CAP_PERFMON")

    def test_intervals_add_up_to_each_disk_s_traffic(self):
        intervals = [json.loads(line)["devices"] for line in self.files["disk.json"].splitlines()]
        self.assertEqual([sum(devices[disk]["read_bytes"] for devices in intervals)
                          for disk in ("disk0", "disk1")], [0, 3 * MIB])


@pytest.mark.long
class WithoutVhe(LabStat):
    MACHINE = "arm64"
    OPTIONS = ("--append", "kvm-arm.mode=nvhe nohz_full=1")
    SCRIPT = PRELUDE + "AS='taskset 2' boot spin; run busy $SPLIT; halt"
    SECONDS = 10

    def test_it_tells_of_the_blind_window(self):
        count = counts(self.summary("busy"))
        self.assertGreater(count["cycles:G"], count["cycles:H"])
        self.assertIn("blind window", self.notes("busy"))
