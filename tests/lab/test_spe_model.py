# SPDX-License-Identifier: Apache-2.0
"""The lab's SPE model, as stock perf sees it on the emulated host."""

import os
import subprocess
import tempfile
import unittest
from collections import Counter
from pathlib import Path

import pytest

from support import spe_records
from support.lab import LAB, ROOT, LabTest

PAGE = 4096
ROUND = 100_000  # instructions in a round of lab-workload
SCALE = 64  # the default of the CPU property spe-scale

PRELUDE = """
cd out
record() {
    name=$1 event=$2
    shift 2
    perf record -q -N -B --no-bpf-event -o "$name" -e "arm_spe/$event" "$@"
}
# On one CPU and at real-time priority, perf empties the buffer before the workload goes on.
record_small() {
    taskset -p 1 $$ >/dev/null
    record small /u -m 16,8 --realtime 1 lab-workload split 1000
}
"""


def operations(records):
    return {record.op for record in records}


class Recordings(LabTest):
    """The script records with perf on the lab's host, in out/."""

    def chunks(self, name):
        return spe_records.aux_chunks(self.files[name])

    def records(self, name):
        records = [record for chunk in self.chunks(name)
                   for record in spe_records.decode(chunk.data)]
        self.assertTrue(records, f"{name} has no records")
        return records

    def assert_count(self, name, rounds, interval):
        expected = rounds * ROUND / (interval * SCALE)
        self.assertAlmostEqual(len(self.records(name)) / expected, 1, delta=0.05)


class BareMetalTest(unittest.TestCase):
    """What tests/guests/arm64_spe_probe.c sees from EL2."""

    @classmethod
    def setUpClass(cls):
        cls.qemu = subprocess.check_output([LAB, "arm64-spe", "--path", "qemu"], text=True,
                                           timeout=1800).strip()
        cls.program = Path(cls.enterClassContext(tempfile.TemporaryDirectory()), "probe")
        subprocess.run(
            ["aarch64-linux-gnu-gcc", "-O1", "-Wall", "-Werror", "-ffreestanding", "-nostdlib",
             "-static", "-mgeneral-regs-only", "-mstrict-align", "-Wl,-Ttext=0x40200000",
             "-Wl,--build-id=none", "-o", cls.program, ROOT / "tests/guests/arm64_spe_probe.c"],
            check=True, timeout=60)

    def probe(self, cpu, choice):
        return subprocess.run(
            [self.qemu, "-M", "virt,virtualization=on,gic-version=3", "-cpu", cpu + ",spe-scale=1",
             "-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio",
             "-kernel", self.program],
            input=choice, capture_output=True, text=True, timeout=60, check=False)

    def assert_passes(self, cpu, choice, checks=0):
        result = self.probe(cpu, choice)
        lines = result.stdout.splitlines()
        self.assertEqual((result.returncode, result.stderr), (0, ""), result.stdout)
        self.assertEqual([line for line in lines if not line.startswith("ok ")], ["done"])
        self.assertEqual(len(lines), checks + 1)

    def assert_fatal(self, cpu, choice, pattern):
        result = self.probe(cpu, choice)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertRegex(result.stderr, f"SPE: CPU 0, at EL2 near PC 0x402.*{pattern}")

    def test_padded_records(self):
        self.assert_passes("max", ".", 32)

    def test_unpadded_records(self):
        self.assert_passes("neoverse-n1,spe-pad=off,spe-errata=off", ".", 28)

    def test_erratum_3023823_writes_to_read_only_pages(self):
        self.assert_passes("neoverse-n1", "!", 32)
        self.assert_passes("max,spe-errata=on,spe-pad=off", "!", 28)

    def test_a_change_with_records_pending_is_fatal(self):
        for choice, register in (("o", "MDCR_EL2"), ("v", "VTTBR_EL2"), ("h", "HCR_EL2"),
                                 ("p", "PMBPTR_EL1"), ("l", "PMBLIMITR_EL1")):
            with self.subTest(register):
                self.assert_fatal("max", choice, f"changed {register} with .* unwritten")
                self.assert_passes("max", choice.upper())

    def test_erratum_2004055_is_fatal(self):
        for choice in "EBR":
            with self.subTest(choice):
                self.assert_fatal("neoverse-n1", choice, "erratum 2004055")
                self.assert_passes("max", choice)


class PaddedTest(Recordings):
    SCRIPT = PRELUDE + """
record user /u lab-workload split 1000
perf report -i user --stdio --itrace=i1i --sort symbol >report
record untimed ts_enable=0/u lab-workload split 100
record sparse jitter=1/u -c 2048 lab-workload split 1000
record jitter jitter=1/u lab-workload split 1000
record kernel /k lab-workload sleep 100
record sliced /u -c 1024 lab-workload sleep 1000
record loads load_filter=1,pa_enable=1/u lab-workload split 100
record stores_branches store_filter=1,branch_filter=1/u lab-workload split 100
record slow min_latency=6/u lab-workload split 100
record not_taken event_filter=0x40/ lab-workload sleep 1000
record both ts_enable=1/ sh -c 'echo $$ >pid; exec lab-workload split 200'
record_small
"""

    def test_perf_report_finds_the_split(self):
        self.assert_split(self.files["report"].decode())

    def test_interval_sets_the_number_of_records(self):
        self.assert_count("user", 1000, 256 + 1)
        self.assert_count("sparse", 1000, 2048 + 128)
        self.assert_count("jitter", 1000, 256 + 128)

    def test_count_carries_across_context_switches(self):
        # Each slice is a tenth of a round, far shorter than the interval.
        self.assert_count("sliced", 1000 / 10, 1024 + 1)

    def test_exception_level_filters(self):
        self.assertEqual({record.el for record in self.records("user")}, {0})
        self.assertEqual({record.el for record in self.records("kernel")}, {2})
        self.assertEqual({(record.el, record.pc >> 63) for record in self.records("both")},
                         {(0, 0), (2, 1)})

    def test_operation_filters(self):
        self.assertEqual(operations(self.records("user")), {"load", "store", "branch", "other"})
        self.assertEqual(operations(self.records("loads")), {"load"})
        self.assertEqual(operations(self.records("stores_branches")), {"store", "branch"})

    def test_latency_filter(self):
        self.assertEqual(operations(self.records("slow")), {"load", "store"})

    def test_event_filter(self):
        for record in self.records("not_taken"):
            self.assertTrue(record.events & spe_records.EVENT_NOT_TAKEN)
            self.assertEqual((record.op, record.target), ("branch", record.pc + 4))

    def test_every_instruction_of_a_loop_is_sampled_alike(self):
        records = self.records("user")
        (branch, target), _ = Counter((record.pc, record.target) for record in records
                                      if record.op == "branch").most_common(1)[0]
        counts = Counter(record.pc for record in records)
        loop = [counts[pc] for pc in range(target, branch + 4, 4)]
        self.assertAlmostEqual(sum(loop) / len(records), 0.9, delta=0.02)
        self.assertGreater(min(loop) / max(loop), 0.7)

    def test_data_addresses(self):
        # The workload reads and writes an array of 64 words. One recording can miss a word.
        records = self.records("user") + self.records("small")
        cells = [{address for address, _ in Counter(record.data_va for record in records
                                                    if record.op == op).most_common(64)}
                 for op in ("load", "store")]
        first = min(cells[0])
        self.assertEqual(cells, [set(range(first, first + 64 * 8, 8))] * 2)

    def test_physical_addresses_only_on_request(self):
        self.assertEqual({record.data_pa for record in self.records("user")}, {None})
        for record in self.records("loads"):
            if record.events & spe_records.EVENT_RETIRED:
                self.assertEqual(record.data_pa % PAGE, record.data_va % PAGE)
                self.assertNotEqual(record.data_pa, record.data_va)

    def test_context_packets_name_the_process(self):
        # A host with VHE keeps the pid in CONTEXTIDR_EL2.
        contexts = Counter((record.context_el1, record.context_el2)
                           for record in self.records("both") if record.el == 0)
        self.assertEqual(set(contexts), {(None, int(self.files["pid"]))})

    def test_timestamps_only_on_request(self):
        self.assertEqual({record.timestamp for record in self.records("untimed")}, {None})
        longest = max(self.chunks("both"), key=lambda chunk: len(chunk.data))
        times = [record.timestamp for record in spe_records.decode(longest.data)]
        self.assertEqual(times, sorted(times))
        self.assertLess(times[0], times[-1])

    def test_records_are_aligned(self):
        self.assertEqual({(record.offset % 64, record.size) for record in self.records("both")},
                         {(0, 64)})

    def test_profiling_resumes_after_buffer_full(self):
        self.assertGreater(len(self.records("small")) * 64, 2 * 8 * PAGE)
        self.assert_count("small", 1000, 256 + 1)
        for flags in spe_records.aux_flags(self.files["small"]):
            self.assertFalse(flags & spe_records.AUX_PARTIAL)

    def test_layout_matches_hardware(self):
        directory = os.environ.get("VMM_SPE_SAMPLES")
        paths = [path for pattern in ("*.data", "*.spe")
                 for path in Path(directory).glob(pattern)] if directory else []
        if not paths:
            self.skipTest("VMM_SPE_SAMPLES names no directory with raw hardware records")

        def layouts(data):
            """Yield, for each record, the offset of each header."""
            for record in spe_records.decode(data):
                position, layout = record.offset, []
                for header in record.headers:
                    position = data.index(header, position)
                    layout.append((position - record.offset, header))
                    position += 1 + (1 << (header >> 4 & 3))
                yield frozenset(layout)

        ours = {layout for name in ("untimed", "both") for chunk in self.chunks(name)
                for layout in layouts(chunk.data)}
        # perf cannot turn the context packet off for root, and some hardware records lack it.
        ours |= {layout - {(14, 0x65)} for layout in ours}
        for path in paths:
            with self.subTest(path.name):
                theirs = set(layouts(path.read_bytes()))
                self.assertTrue(theirs)
                self.assertEqual(theirs - ours, set())


@pytest.mark.long
class UnpaddedTest(Recordings):
    OPTIONS = ("--cpu", "neoverse-n1,spe-pad=off")
    SCRIPT = PRELUDE + """
record user /u lab-workload split 1000
perf report -i user --stdio --itrace=i1i --sort symbol >report
record_small
"""

    def test_perf_report_finds_the_split(self):
        self.assert_split(self.files["report"].decode())

    def test_no_record_is_lost(self):
        self.assert_count("user", 1000, 256 + 1)

    def test_records_vary_in_size_and_cross_pages(self):
        chunk = max(self.chunks("user"), key=lambda chunk: len(chunk.data))
        records = spe_records.decode(chunk.data)
        self.assertGreater(len({record.size for record in records}), 2)
        self.assertTrue(any((chunk.offset + record.offset) % PAGE + record.size > PAGE
                            for record in records))

    def test_buffer_full_leaves_whole_records(self):
        self.assertGreater(sum(record.size for record in self.records("small")), 2 * 8 * PAGE)
        self.assert_count("small", 1000, 256 + 1)
        for flags in spe_records.aux_flags(self.files["small"]):
            self.assertFalse(flags & spe_records.AUX_PARTIAL)
