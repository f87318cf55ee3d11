# SPDX-License-Identifier: Apache-2.0
"""The PEBS model on the lab's x86 host: stock KVM, huge pages always on, and no privilege."""

import gzip
import re

import pytest

from lab.test_x86_linux import stock_kernel
from support import pebs
from support.lab import LabTest
from support.pebs import KIB, MIB, PAGE, PINNED


class SmallGuest(pebs.GuestChecks, LabTest):
    MACHINE = "x86"
    SECONDS = 40
    SCRIPT = """
small() {
    name=$1
    shift
    run "$name" $AS lab-embedder "kernel=$(which lab-x86-pebs)" pebs=model append=model \\
        memory=32M timeout=4m "stats=out/$name.stats" "$@"
}
run hardware vmm run --kernel "$(which lab-x86-pebs)" --pebs
small all pin=all
AS="./as-user 8192"
small user pin-idle=5s
run all-refused $AS vmm run --kernel "$(which lab-x86-pebs)" --pebs=model --pin all
echo 2 >/proc/sys/kernel/io_uring_disabled
small locked
AS="./as-user 0"
small nothing
"""

    def setUp(self):
        self.guest = self.result("user")

    def test_huge_pages_were_there_to_be_split(self):
        self.assertEqual(self.guest.stats["pin"]["backend"], "io_uring")
        self.assertGreaterEqual(-self.change("AnonHugePages", "described", "first"), 2 * MIB)
        self.assertEqual(self.guest.err, "")

    def test_a_host_without_pebs_says_so(self):
        self.assert_refused("hardware", "PEBS: the host's CPU is not Intel's", "--pebs=model")

    def test_pin_all(self):
        run = self.result("all")
        pebs.assert_recorded(self, run)
        self.assertEqual([run.json(mark)["VmPin"] for mark in ("before", "stopped")], [32 * MIB, 0])
        self.assert_refused("all-refused", "cannot pin all 512M", "--memlock=536870912")

    def test_without_io_uring_pages_are_locked(self):
        self.guest = self.result("locked")
        pebs.assert_recorded(self, self.guest)
        self.assertEqual(self.guest.stats["pin"]["backend"], "mlock")
        self.assertRegex(self.guest.err, r"\A.*only be locked.*\n.*io_uring_disabled.*\n\Z")
        for mark, size in ("before", 0), ("first", PINNED), ("remapped", PINNED), ("idle", 0):
            self.assert_pinned(mark, size)

    def test_without_io_uring_or_budget_profiling_goes_on(self):
        run = self.result("nothing")
        pebs.assert_recorded(self, run)
        self.assertEqual(run.stats["pin"]["peak_bytes"], 0)
        self.assertGreater(run.stats["pin"]["refusals"], 0)
        self.assertEqual(len(re.findall(r"cannot pin.*--memlock=98304", run.err)), 1, run)


@pytest.mark.long
class StockGuest(LabTest):
    MACHINE = "x86"
    SECONDS = 70
    JOBS = {"profile": """
say driver "$(dmesg | grep 'Performance Events')"
# An emulated PMI is so slow that perf would lower its rate, and the test would take minutes.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
dmesg -c >/dev/null
ask mark before

perf stat -x, -o stat -e cycles:u lab-workload split 500
say cycles $(grep cycles stat | cut -d, -f1)
ask mark counted

# The file grows when half of the ring is full: some 6000 samples, however slow the host is.
perf record -q -N -B --no-bpf-event -e r81d0:upp -o perf.data taskset 2 sh -c '
    until [ $(stat -c %s perf.data) -gt 100000 ]; do lab-workload split 4000; done
    echo @mark recording
    read -r _'
ask mark recorded
perf report -i perf.data --stdio -n --comms lab-workload --sort symbol >report 2>/dev/null
say report $(grep -E ' (hot|cold)( |$)' report)

# With a fixed period and no time stamps, Linux lets records gather in the buffer.
perf record -q -N -B --no-bpf-event -e r81d0:upp -c 1000000 --no-timestamp -o perf.data \\
    taskset 1 lab-workload split 3000
ask mark gathered
say samples $(perf script -i perf.data -F ip 2>/dev/null | wc -l)

ask unpinned idle
say complaints "$(dmesg | grep -E 'WARNING|NMI received|unchecked MSR|general protection')"
"""}
    SCRIPT = """
AS="./as-user 8192"
embedded stock profile pebs=model cpus=2
"""

    def setUp(self):
        self.guest = self.result("stock")

    def test_linux_takes_it_for_an_ice_lake(self):
        self.assertIn("PEBS fmt4+, Icelake events", self.guest.said("driver"))
        self.assertEqual((self.guest.said("complaints"), self.guest.err), ("", ""))

    def test_the_profile_is_true(self):
        report = self.guest.said("report")
        self.assertGreater(sum(map(int, re.findall(r"% (\d+) ", report))), 1500, report)
        self.assert_split(report, delta=4)

    def test_counting_works_and_pins_nothing(self):
        self.assertGreater(int(self.guest.said("cycles")), 0)
        self.assertEqual(self.guest.json("counted")["peak_bytes"], 0)

    def test_records_gather_without_interrupts(self):
        before, after = self.guest.json("recorded"), self.guest.json("gathered")
        records = after["model_records"] - before["model_records"]
        self.assertGreater(records, 10)
        self.assertEqual(int(self.guest.said("samples")), records)
        self.assertLess(after["model_interrupts"] - before["model_interrupts"], records / 10)

    def test_each_vcpu_pins_68k_and_tables_while_it_profiles(self):
        pin = self.guest.stats["pin"]
        self.assertTrue(68 * KIB < pin["peak_bytes"] <= 2 * (68 * KIB + 5 * PAGE), pin)
        self.assertGreater(pin["warm_hits"], 20 * pin["calls"])
        self.assertEqual(pin["refusals"], 0)
        for mark in "before", "idle":
            self.assertEqual([self.guest.json(mark)[key] for key in ("bytes", "VmPin")], [0, 0])
        recorded = self.guest.json("recording")
        self.assertGreater(recorded["AnonHugePages"], 32 * MIB)
        self.assertGreater(recorded["bytes"], 68 * KIB)
        self.assertEqual(recorded["VmPin"], recorded["bytes"])


@pytest.mark.long
class GuestWithoutEndbr64(LabTest):
    MACHINE = "x86"
    SECONDS = 30
    JOBS = {"profile": """
say pmus $(ls /sys/bus/event_source/devices)
perf stat -x, -o stat -e cycles:u true
say cycles $(grep cycles stat | cut -d, -f1)
perf record -q -N -B --no-bpf-event -o perf.data lab-workload split 500
say recorded $?
"""}
    SCRIPT = "guest old profile --kernel vmlinux.gz --pebs=model"

    @classmethod
    def setUpClass(cls):
        cls.FILES = {"vmlinux.gz": gzip.compress(pebs.without_endbr64(stock_kernel()[1]), 1)}
        super().setUpClass()

    def test_it_has_no_pmu_and_survives_perf(self):
        run = self.result("old")
        self.assertNotIn("cpu", run.said("pmus").split())
        self.assertEqual((run.said("cycles"), run.said("recorded")), ("<not supported>", "0"))
        self.assertRegex(run.err, r"\A.*ENDBR64\n.*CONFIG_X86_KERNEL_IBT\n\Z")
