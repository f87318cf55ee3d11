# SPDX-License-Identifier: Apache-2.0
"""vmm stat: on this machine's KVM, and with the PMU of the arm64 lab."""

import json
import os
import signal
import subprocess
import unittest
from pathlib import Path

import tiny
from api import PATIENCE, ApiTest, binary, wait_until
from lab import LabTest

# Each reads, for ever, where there is no device.
EXITS = {
    "aarch64": tiny.arm64_image(0xd2a40001, 0xf9400020, 0x17ffffff),
    "x86_64": tiny.bzimage(bytes.fromhex("bb000000e0 8b03 ebfc")),
}
USER_MMIO = {"aarch64": "mmio_exit_user", "x86_64": "mmio_exits"}
MIB = 1 << 20


def counts(summary):
    return {event["name"]: event["count"] for event in summary["events"]}


class Native(ApiTest):
    SECONDS = 10

    def stat(self, vmm, *options):
        result = vmm.command("stat", "--json", "--duration", "200ms", *options)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return json.loads(result.stdout)

    def watch(self, vmm, interval):
        vmm.connect().close()
        watcher = subprocess.Popen(
            [binary(), "stat", "--api-sock", vmm.socket, "--json", "--interval", interval],
            stdout=subprocess.PIPE, text=True)
        self.enterContext(watcher)
        self.addCleanup(watcher.kill)
        return watcher

    def test_exits_by_reason_while_the_vcpus_run(self):
        (self.directory / "exits").write_bytes(EXITS[tiny.NATIVE])
        vmm, reason = self.run_guest("--cpus=2", kernel="exits"), USER_MMIO[tiny.NATIVE]
        wait_until(lambda: vmm.get("/stat")["vcpus"][0]["kvm"][reason], "an exit")
        before = vmm.get("/stat")["vcpus"][0]["kvm"][reason]
        summary = wait_until(lambda: (s := self.stat(vmm))["exits"][reason] and s, "exits")
        self.assertLessEqual(summary["exits"][reason],
                             vmm.get("/stat")["vcpus"][0]["kvm"][reason] - before)
        self.assertGreater(summary["exits"]["to_vmm"], 0)
        self.assertEqual(summary["vcpus"], 2)
        times = summary["cpu_time"]
        self.assertGreater(times["vcpus_ns"], 0)
        self.assertEqual(times["guest_ns"] + times["host_ns"], times["vcpus_ns"])

    def test_a_paused_guest_does_nothing_and_stays_paused(self):
        vmm = self.run_guest()
        vmm.patch("/vm", {"state": "Paused"})
        self.assertEqual(set(self.stat(vmm)["exits"].values()), {0})
        self.assertEqual(vmm.get("/")["state"], "Paused")

    def test_the_table_and_the_reason_for_what_it_lacks(self):
        result = self.run_guest().command("stat", "--duration=0.2")
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stdout,
                         r"\A1 vCPU, for \d+\.\d+ s\n\nCPU time\n +[\d.]+ ms  vCPUs +[\d.]+% of")
        self.assertNotEqual("cycles:G" in result.stdout, "cannot count cycles:G" in result.stderr)
        if not list(Path("/sys/bus/event_source/devices").glob("[ac][rp][mu]*")):
            self.assertRegex(result.stderr, "cycles:G: (this host has no PMU|.*paranoid)")
            self.assertNotIn("instructions", result.stderr)

    def test_an_interval_goes_on_until_ctrl_c(self):
        watcher = self.watch(self.run_guest(), "20ms")
        for _ in range(3):
            self.assertIn("exits", json.loads(watcher.stdout.readline()))
        watcher.send_signal(signal.SIGINT)
        self.assertIn("exits", json.loads(watcher.stdout.readlines()[-1]))
        self.assertEqual(watcher.wait(PATIENCE), 0)

    def test_an_interval_ends_with_the_vm(self):
        vmm = self.run_guest()
        watcher = self.watch(vmm, "20ms")
        watcher.stdout.readline()
        vmm.kill()
        self.assertIn("the VM has ended", json.loads(watcher.stdout.readlines()[-1])["notes"][-1])
        self.assertEqual(watcher.wait(PATIENCE), 0)

    @unittest.skipUnless(tiny.NATIVE == "x86_64", "its guest is for x86-64")
    def test_pins_are_levels_and_calls_are_differences(self):
        keys, keyboard = os.pipe()
        self.addCleanup(os.close, keys)
        self.addCleanup(os.close, keyboard)
        vmm = self.start("run", "--api-sock=api.sock", "--pebs=model", "--append=model",
                         "--memory=32M", "--pin-idle=10m", "--kernel",
                         os.environ["VMM_BUILD"] + "/tests/lab-x86-pebs", stdin=keys)
        # The guest waits for a key after each line that it marks.
        for marks in range(1, 100):
            wait_until(lambda: vmm.out.count("@") == marks, "a mark")
            if (totals := vmm.get("/stat")["counters"]["pin"])["bytes"]:
                break
            os.write(keyboard, b"\n")
        self.assertGreater(totals["calls"], 0)
        pin = self.stat(vmm)["pin"]
        self.assertEqual((pin["bytes"], pin["calls"]), (totals["bytes"], 0))
        self.assertIn(f"{pin['bytes']:,}  pin.bytes\n",
                      vmm.command("stat", "--duration=10ms").stdout)

    def test_mistakes_say_what_to_do(self):
        for arguments, message in (
                ((), "no VM answers at nowhere"),
                (("-e", "cyclse:G"), "did you mean cycles"),
                (("-ecycles:p",), "use G for the guest"),
                (("--event=cs:H",), "does not split software events"),
                (("-e", " , "), "is empty"),
                (("-e",), "--event needs a value"),
                (("-e", "x" * 64), "put commas"),
                (("-e", "cs," * 64, "-e", "cs"), "more than 64 events"),
                (("--interval", "0"), "10ms or more"),
                (("--duration", "soon"), "500ms, 2s or 5m")):
            with self.subTest(arguments):
                result = subprocess.run([binary(), "stat", "--api-sock=nowhere", *arguments],
                                        cwd=self.directory, capture_output=True, text=True,
                                        check=False)
                self.assertEqual((result.returncode, result.stdout), (125, ""))
                self.assertIn(message, result.stderr)


PRELUDE = """
# boot KERNEL FLAG...: run it, as $AS if that is set, with its socket at /tmp/s.
boot() {
    rm -f /tmp/s
    $AS vmm run --api-sock /tmp/s --kernel "$@" &
    until vmm stat --api-sock /tmp/s --duration 10ms -e cs >/dev/null 2>&1; do kill -0 $!; done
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

boot spin --cpus 2
run busy $SPLIT
run many $STAT -e $(yes cycles:G | head -n 14 | tr '\\n' ,)
halt

boot exits
run exiting $SPLIT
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
until grep -q ready console; do kill -0 $!; sleep 0.5; done
$STAT --interval 1s >out/disk.json &
until [ -s out/disk.json ]; do kill -0 $!; sleep 0.1; done
echo >&8
until grep -q finished console; do kill -0 $!; sleep 0.2; done
kill $!
wait $!
halt
"""

    def assert_split(self, name, side):
        count = counts(self.summary(name))
        self.assertGreater(count["cycles:" + side], 0.65 * count["cycles"], count)
        self.assertAlmostEqual((count["cycles:G"] + count["cycles:H"]) / count["cycles"], 1,
                               delta=0.05, msg=count)
        self.assertEqual(self.notes(name), "")

    def test_a_busy_guest_shows_under_g(self):
        self.assert_split("busy", "G")
        self.assertGreater(self.summary("busy")["cpu_time"]["guest_ns"], 0)

    def test_an_exit_heavy_guest_shows_under_h(self):
        self.assert_split("exiting", "H")
        exits = self.summary("exiting")["exits"]
        self.assertGreater(exits["mmio_exit_user"], 0.5 * exits["exits"])
        self.assertEqual(self.summary("busy")["exits"]["mmio_exit_user"], 0)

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


class WithoutVhe(LabStat):
    OPTIONS = ("--append", "kvm-arm.mode=nvhe")
    SCRIPT = PRELUDE + "boot spin; run busy $SPLIT; halt"
    SECONDS = 10

    def test_it_tells_of_the_blind_window(self):
        count = counts(self.summary("busy"))
        self.assertGreater(count["cycles:G"], count["cycles:H"])
        self.assertIn("blind window", self.notes("busy"))
