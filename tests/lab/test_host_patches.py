# SPDX-License-Identifier: Apache-2.0
"""The host kernel patches: their style and size, and their ABI on a running KVM."""

import os
import re
import struct
import subprocess
import tempfile
import unittest

import pytest

from lablib import spe_kernel
from support.lab import LAB, ROOT, LabTest

HOST = ROOT / "kvm/host"
LINE_BUDGET = 1400
# An N1 that says it is a Cortex-A76. It has the erratum, and KVM does not know.
UNLISTED_N1 = "neoverse-n1,midr=0x410fd0b0"

# The architecture's name for the field, as in the kernel's generated ID_AA64DFR0_EL1_PMSVer_*.
ALLOWED_FINDING = re.compile(r"CHECK:CAMELCASE: Avoid CamelCase: <\w*PMSVer\w*>")


def run(*command, **options):
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          check=False, timeout=1800, **options)


class Series(unittest.TestCase):
    SERIES = spe_kernel.Variant.series

    def patches(self):
        return sorted(spe_kernel.PATCHES[self.SERIES].glob("*.patch"))

    def test_checkpatch_finds_nothing(self):
        source = spe_kernel.source(self.SERIES)
        with tempfile.TemporaryDirectory() as scratch:  # checkpatch leaves a cache behind
            result = run("perl", source / "scripts/checkpatch.pl", f"--root={source}", "--strict",
                         "--terse", "--show-types", "--no-signoff", "--ignore=FILE_PATH_CHANGES",
                         *self.patches(), cwd=scratch)
        lines = result.stdout.splitlines()
        findings = [line for line in lines if re.search(r"\b(ERROR|WARNING|CHECK):", line)]
        self.assertEqual([line for line in findings if not ALLOWED_FINDING.search(line)], [])
        self.assertEqual(result.returncode, 1 if findings else 0, result.stdout + result.stderr)

    def test_added_lines_are_within_budget(self):
        """A line that one patch adds and a later one rewrites counts twice."""
        added = 0
        for patch in self.patches():
            for diff in patch.read_text().split("\ndiff --git a/")[1:]:
                if not diff.startswith("Documentation/"):
                    added += len(re.findall(r"(?m)^\+(?!\+\+ )", diff))
        self.assertGreater(added, 0)
        self.assertLessEqual(added, LINE_BUDGET)

    def test_the_vmm_has_the_kernels_header(self):
        header = spe_kernel.source(self.SERIES) / "include/uapi/linux/kvm_spe.h"
        self.assertEqual(header.read_text(), (HOST / "kvm_spe.h").read_text())


@pytest.mark.long
class NewestSeries(Series):
    SERIES = spe_kernel.NEWEST_SERIES


def failures(output):
    return re.findall(r"(?m)^(?:not ok \d+ - |Bail out! )(.*)", output)


class AbiWithRecordsThatTear(LabTest):
    OPTIONS = ("--cpu", "max,spe-pad=off")
    SECONDS = 30
    SCRIPT = """
mkswap /dev/ram0 && swapon /dev/ram0
run abi lab-host-abi
swapoff /dev/ram0
"""
    ALLOWED_SKIP = "with larger pages"
    SHARED_PAGE = "the buffer faulted instead"

    def test_every_check_passes(self):
        output = self.files["abi.out"].decode()
        self.assertEqual(failures(output), [])
        self.assertRegex(self.result("abi").out, r"(?m)^1\.\.\d+$")
        self.assertNotRegex(output, f"# SKIP (?!{self.ALLOWED_SKIP})")
        self.assertIn(self.SHARED_PAGE, output)


class AbiOnN1WhileTheHostProfiles(AbiWithRecordsThatTear):
    OPTIONS = ("--cpu", "neoverse-n1")
    SCRIPT = AbiWithRecordsThatTear.SCRIPT.replace(
        "lab-host-abi", "perf record -q -N -B --no-bpf-event -a -o host.data -e arm_spe// "
        "lab-host-abi")
    ALLOWED_SKIP = "with larger pages|padded records"
    SHARED_PAGE = "the records went to a copy"


class AbiWithoutTheProtection(LabTest):
    OPTIONS = ("--cpu", UNLISTED_N1)
    SECONDS = 5
    SCRIPT = "run abi lab-host-abi sharing"

    def test_a_guest_writes_where_it_may_only_read(self):
        found = failures(self.result("abi", 1).out)
        self.assertIn("a buffer aimed at a privately mapped file leaves the file alone", found)
        self.assertIn("a buffer cannot write behind the back of the dirty log", found)


@pytest.mark.long
class WithoutBarriers(unittest.TestCase):
    PSB_CSYNC, DSB_NSH, NOP = 0xd503223f, 0xd503379f, 0xd503201f

    def delete(self, instruction):
        """The lab's kernel, with NOPs for this instruction in the functions that switch SPE."""
        path = spe_kernel.image()
        image = bytearray(path.read_bytes())
        symbols = [line.split() for line in (path.parent / "System.map").read_text().splitlines()]
        text = next(int(address, 16) for address, _, name in symbols if name == "_text")
        deleted = 0
        for (start, _, name), (end, _, _) in zip(symbols, symbols[1:]):
            if not name.startswith("__spe_"):
                continue
            for offset in range(int(start, 16) - text, int(end, 16) - text, 4):
                if struct.unpack_from("<I", image, offset) == (instruction,):
                    struct.pack_into("<I", image, offset, self.NOP)
                    deleted += 1
        self.assertGreater(deleted, 0)
        return image

    def test_the_model_stops_the_host(self):
        for instruction in self.PSB_CSYNC, self.DSB_NSH:
            with self.subTest(hex(instruction)), tempfile.NamedTemporaryFile() as image:
                image.write(self.delete(instruction))
                image.flush()
                result = run(LAB, "arm64-spe", "--timeout", "600", "--", "lab-host-abi", "vcpus",
                             env={**os.environ, "VMM_LAB_HOST_KERNEL": image.name})
                self.assertEqual(result.returncode, 125, result.stdout)
                self.assertIn("the lab host broke a rule of SPE", result.stderr)


class BuildDeb(unittest.TestCase):
    def test_bad_arguments_get_a_cure(self):
        for arguments, cure in ((["--frobnicate"], "--help"), (["--jobs"], "--help"),
                                (["--jobs", "0"], "above 0"), (["--flavour", "x"], "cloud-arm64"),
                                (["--config", "/nonexistent"], ".config"),
                                (["--work", "/"], "new directory"), (["--linux", "2.6"], "6.12"),
                                (["--configure-only"], "--work")):
            with self.subTest(arguments):
                result = run(HOST / "build-deb", *arguments)
                self.assertEqual(result.returncode, 1)
                self.assertIn(cure, result.stderr.splitlines()[1])


if __name__ == "__main__":
    unittest.main()
