# SPDX-License-Identifier: Apache-2.0
"""Stock perf reads our perf.data, and decodes SPE's records as we do."""

import os
import random
import re
import shutil
import struct
import subprocess
from collections import Counter
from pathlib import Path

from support.profiles import (AS_TEXT, ProfileTest, known_profile, read_folded, read_page,
                              stacks_of)


class PerfTest(ProfileTest):
    def perf(self, *words: str) -> str:
        if not shutil.which("perf"):
            self.skipTest("there is no perf on PATH; run tools/setup viewers")
        result = subprocess.run(["perf", *words], cwd=self.directory, capture_output=True,
                                text=True, stdin=subprocess.DEVNULL, check=False,
                                env={**os.environ, "HOME": str(self.directory),
                                     "DEBUGINFOD_URLS": ""})
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertNotRegex(result.stderr, "(?i)warning|error|fail")
        return result.stdout

    def shares(self, keys: str, *command: str) -> dict[str, float]:
        report = self.perf(*command, "report", "-i", "p.data", "--stdio", "--no-children",
                           "--call-graph=none", "--fields", f"overhead,{keys}", "--sort", keys)
        return {" ".join(name.split()): float(share)
                for share, name in re.findall(r"^ +([\d.]+)% +(.*)", report, re.M)}


class PerfData(PerfTest):
    SECONDS = 4

    def test_report_has_threads_files_and_functions(self) -> None:
        known_profile("timer", self.directory)
        self.assertEqual(self.shares("pid"), {"102:worker": 37.5, "101:server": 12.5,
                                              "200:tool": 25, "0:swapper": 25})
        self.assertEqual(self.shares("dso"),
                         {"known-profile": 45, "[kernel.kallsyms]": 45, "exe": 10})
        # Had perf opened the host's /proc/self/exe, the last two would have names of its own.
        self.assertEqual(self.shares("sym"), {
            "[.] hot": 30, "[.] cold": 15, "[k] [idle]": 25, "[k] copy_page": 15, "[k] vfs_read": 5,
            "[.] 0x0000000000040000": 5, "[.] 0x0000000000040001": 5})
        self.assertIn("Total Lost Samples: 7", self.perf("report", "-i", "p.data", "--stdio"))

    def test_script_has_the_stacks_of_the_other_formats(self) -> None:
        known_profile("timer", self.directory)
        stacks: Counter[str] = Counter()
        script = self.perf("script", "-i", "p.data", "--pid=100,101", "-F", "ip,sym,dso")
        for sample in script.strip().split("\n\n"):
            frames = re.findall(r"\w+ (\S+) \((.)", sample)[::-1]
            names = [name + "_[k]" * (file == "[") for name, file in frames]
            stacks[";".join(["server", *names])] += 1
        self.assertEqual(stacks, {stack: count for stack, count in self.stacks().items()
                                  if stack.startswith("server")})
        self.assertEqual(stacks_of(read_page((self.directory / "p.html").read_text())),
                         read_folded((self.directory / "p.folded").read_text()))
        self.assertRegex(self.perf("script", "-i", "p.data", "--pid=200"),
                         r"^tool +200 \[001\] +5\.000000: +10000000 cpu-clock")

    def test_annotate_and_diff(self) -> None:
        known_profile("timer", self.directory)
        self.assertRegex(self.perf("annotate", "-i", "p.data", "--stdio", "hot"),
                         r"(?s)600 samples.*<hot>:.*\n +100\.00 +: +[0-9a-f]+:")
        (self.directory / "p.data").rename(self.directory / "old.data")
        self.record("kernel", seconds=0.2, file="p.data")
        difference = self.perf("diff", "old.data", "p.data")
        self.assertRegex(difference, r"\n +15\.00% +\[kernel.kallsyms\] +\[k\] copy_page")
        self.assertRegex(difference, r"\n +\+\d\d\.\d\d% +\[x86-split\] +\[k\] hot")

    def test_names_stay_text(self) -> None:
        self.record("kernel", self.hostile_symbols(), seconds=0.3, file="p.data")
        self.assertEqual(list(self.shares("sym"))[:2], [f"[k] {name}" for name in AS_TEXT.values()])

    def test_a_jit_hides_no_file_that_lies_between_its_code(self) -> None:
        known_profile("jit", self.directory)
        self.assertEqual(self.shares("dso"), {"known-profile": 60, "[JIT] tid 100": 40})

    def test_mem_report_is_fair_when_not_every_sample_is_kept(self) -> None:
        known_profile("long-memory", self.directory)
        report = self.perf("mem", "report", "-i", "p.data", "--stdio", "--sort=mem")
        self.assertAlmostEqual(float(re.findall(r"([\d.]+)% .*RAM hit", report)[0]), 90, delta=4)
        self.assertAlmostEqual(self.shares("sym")["[.] chase"], 90, delta=4)

    def test_mem_report_and_c2c_report(self) -> None:
        known_profile("memory", self.directory)
        report = self.perf("mem", "report", "-i", "p.data", "--stdio", "--sort=mem,sym")
        self.assertRegex(report, r"#\n +60\.\d+% +900 .*RAM hit +\[\.\] chase")
        report = self.perf("c2c", "report", "-i", "p.data", "--stdio", "--no-source")
        self.assertRegex(report, r"\n +0 +0x5040 .* 100\.00% +1000 ")
        self.assertEqual(re.findall(r"% +(0x\w+) .* \[\.\] bump", report), ["0x0", "0x8"])


def random_record(dice: random.Random) -> bytes:
    """Packets of every kind that the decoder knows, in any order, with some left out."""
    operation = dice.randrange(3)
    packets = [bytes([0x48 + operation, dice.randrange(2)]), bytes(dice.randrange(4))]
    for header in (0xb1, 0xb2, 0xb3, 0x98, 0x99, 0x9a, 0x64, 0x65, dice.choice((0x43, 0x53))):
        if dice.random() < 0.8:
            extended = b"\x20" * (header >= 0x98 and dice.random() < 0.2)
            packets.append(extended + bytes([header]) + dice.randbytes(1 << (header >> 4 & 3)))
    size = dice.randrange(1, 4)
    packets.append(bytes([0x42 | size << 4]) + dice.getrandbits(11).to_bytes(1 << size, "little"))
    packets.append(b"\xb0" + dice.randbytes(7) + bytes([0x80 | dice.randrange(3) << 5]))
    dice.shuffle(packets)
    return b"".join(packets) + dice.choice((b"\x01", b"\x71" + dice.randbytes(7) + b"\0"))


def with_spe_trace(trace: bytes) -> bytes:
    """The least that makes perf print the packets: an event, AUXTRACE_INFO and AUXTRACE."""
    trace += bytes(-len(trace) % 8)
    attr = struct.pack("<II", 8, 112).ljust(112, b"\0") + bytes(16)
    data = (struct.pack("<IHHIIQQ", 70, 0, 32, 4, 0, 8, 0) +
            struct.pack("<IHHQQQIiiI", 71, 0, 48, len(trace), 0, 0, 0, -1, 0, 0) + trace)
    return struct.pack("<8s8Q32x", b"PERFILE2", 104, len(attr), 104, len(attr), 104 + len(attr),
                       len(data), 0, 0) + attr + data


class SpeRecords(PerfTest):
    SECONDS = 1
    FIELDS = ("PC", "el", "op", "EV", "TOT", "ISSUE", "XLAT", "TGT", "VA", "PA", "DATA-SOURCE",
              "el1", "el2", "TS")
    EVENTS = ("EXCEPTION-GEN", "RETIRED", "L1D-ACCESS", "L1D-REFILL", "TLB-ACCESS", "TLB-REFILL",
              "NOT-TAKEN", "MISPRED", "LLC-ACCESS", "LLC-REFILL", "REMOTE-ACCESS")

    def fields_of(self, name: str, *rest: str) -> dict[str, int]:
        if name in ("PC", "TGT", "VA"):
            address = int(rest[0], 16) % 2**56
            return {name: address | 0xff << 56 if address >> 55 else address,
                    **({"el": int(rest[1][2])} if name == "PC" else {})}
        if name == "EV":
            return {name: sum(1 << self.EVENTS.index(event) for event in rest)}
        if name in ("LAT", "CONTEXT"):
            return {rest[1]: int(rest[0], 0)}
        if name in ("PA", "DATA-SOURCE", "TS"):
            return {name: int(rest[0], 0)}
        return {"op": ("LD", "ST", "B").index(name) + 1} if name in ("LD", "ST", "B") else {}

    def assert_decoded_as_by_perf(self, trace: bytes, count: int) -> None:
        (self.directory / "p.data").write_bytes(with_spe_trace(trace))
        dump = self.perf("script", "-D", "-F", "event", "-i", "p.data").partition("ARM SPE data")[2]
        expected, record = [], dict.fromkeys(self.FIELDS, 0)
        for packet in re.findall(r"^\. +[0-9a-f]{8}: (?: [0-9a-f]{2})+ +(\S.*)", dump, re.M):
            record |= self.fields_of(*packet.split())
            if packet.split()[0] in ("END", "TS"):
                expected.append(" ".join(str(record[field]) for field in self.FIELDS))
                record = dict.fromkeys(self.FIELDS, 0)
        self.assertGreaterEqual(len(expected), count)
        ours = subprocess.check_output([f"{os.environ['VMM_BUILD']}/tests/known-profile", "decode"],
                                       input=trace)
        self.assertEqual(ours.decode().splitlines(), expected)

    def test_random_records(self) -> None:
        dice = random.Random(1)
        self.assert_decoded_as_by_perf(b"".join(random_record(dice) for _ in range(500)), 500)

    def test_records_from_hardware(self) -> None:
        if "VMM_SPE_SAMPLES" not in os.environ:
            self.skipTest("VMM_SPE_SAMPLES names no directory of raw records")
        files = [path for path in Path(os.environ["VMM_SPE_SAMPLES"]).iterdir()
                 if path.suffix in (".data", ".spe")]
        self.assertTrue(files)
        for path in files:
            with self.subTest(path.name):
                self.assert_decoded_as_by_perf(path.read_bytes(), 1)
