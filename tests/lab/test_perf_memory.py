# SPDX-License-Identifier: Apache-2.0
"""perf mem and perf c2c in a stock guest, with the system's perf and with its kernel's."""

import re

import pytest

from support.lab import LabTest

PERFS = ("perf", "perf_6.12")

# Without samples of the kernel, perf has no need to read its symbols, which takes long here.
JOB = r"""
cd - >/dev/null
set -e
QUICK="--all-user -q -N -B --no-bpf-event"
for perf in perf perf_6.12; do
    $perf mem record $QUICK -o o/$perf.mem lab-memory scan
    for layout in shared padded; do
        say $perf.$layout "$($perf c2c record $QUICK -o o/$perf.$layout -- lab-memory $layout)"
    done
done

echo 0 >/sys/devices/system/cpu/cpu1/online
say online "$(cat /sys/bus/cpu/devices/cpu1/../online)"
say covered $(ls /sys/devices)
umount -l /sys/devices
say uncovered $(ls /sys/devices)
say version "$(perf version)"
say without-link $(perf mem record $QUICK -o /tmp/data true 2>&1)
"""


@pytest.mark.long
class InGuest(LabTest):
    OPTIONS = ("--cpu", "neoverse-n1")
    SECONDS = 210
    JOBS = {"memory": JOB}
    SCRIPT = """
run guest ./as-user 8192 vmm run --kernel /guest/kernel --append "$QUIET" --timeout 15m \\
    --cpus 2 --spe --out o -- jobs/memory
# perf mem does not hand -f on to perf report.
chown -R 0 o
for perf in perf perf_6.12; do
    run $perf.mem $perf mem report -i o/$perf.mem --stdio --sort mem,symbol
    for name in $perf.shared $perf.padded; do
        run $name $perf c2c report -i o/$name --stdio --no-source
    done
done
"""

    def report(self, name):
        return self.result(name).out

    def contended_lines(self, name):
        """For each cache line in the report, how many loads got it from another CPU."""
        rows = re.findall(r"^ +\d+ +(0x[0-9a-f]+) .*? [\d.]+% +(\d+) ", self.report(name), re.M)
        return {int(address, 16): int(loads) for address, loads in rows}

    def test_mem_report_shows_the_loads_and_where_they_hit(self):
        for perf in PERFS:
            with self.subTest(perf):
                report = self.report(f"{perf}.mem")
                table = report.partition("of event 'memory'")[2]
                top = re.search(r"^ +([\d.]+)% +(\d+) +(.*?) +\[\.\] (\w+)", table, re.M)
                self.assertTrue(top, report)
                self.assertEqual(top[4], "scan", report)
                self.assertIn("RAM hit", top[3])
                self.assertGreater(float(top[1]), 50, report)
                self.assertGreater(int(top[2]), 500, report)

    def test_c2c_finds_false_sharing(self):
        for name in (f"{perf}.shared" for perf in PERFS):
            with self.subTest(name):
                lines = self.contended_lines(name)
                counters = int(self.result("guest").said(name), 16)
                self.assertGreater(lines.get(counters, 0), 500, self.report(name))
                self.assertGreater(lines[counters] / sum(lines.values()), 0.9)
                offsets = re.findall(r"% +(0x[0-9a-f]+) .* \[\.\] count\b", self.report(name))
                self.assertEqual(set(offsets), {"0x0", "0x8"}, self.report(name))

    def test_c2c_finds_none_once_it_is_padded_away(self):
        for name in (f"{perf}.padded" for perf in PERFS):
            with self.subTest(name):
                self.assertIn("Shared Data Cache Line Table", self.report(name))
                counters = int(self.result("guest").said(name), 16)
                lines = self.contended_lines(name)
                # The host can move a vCPU to another CPU, which takes the line along once.
                self.assertLess(lines.get(counters, 0) + lines.get(counters + 64, 0), 25,
                                self.report(name))

    def test_the_rest_of_sysfs_is_unchanged(self):
        run = self.result("guest")
        self.assertEqual(set(run.said("covered").split()),
                         {"arm_spe_0", *run.said("uncovered").split()})
        self.assertEqual(run.said("online"), "0")

    def test_perf_6_1_fails_without_the_link(self):
        run = self.result("guest")
        if not run.said("version").startswith("perf version 6.1."):
            self.skipTest("this system's perf is not 6.1")
        self.assertIn("memory events not supported", run.said("without-link"))
