# SPDX-License-Identifier: Apache-2.0
"""The host kernel patches: their style and size, and their ABI on a running KVM."""

import re
import subprocess
import tempfile
import unittest
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
LAB = CHECKOUT / "tools/lab"
HOST = CHECKOUT / "kvm/host"
PATCHES = sorted((HOST / "patches").glob("*.patch"))
LINE_BUDGET = 1200

# The architecture's name for the field, as in the kernel's generated ID_AA64DFR0_EL1_PMSVer_*.
ALLOWED_FINDING = re.compile(r"CHECK:CAMELCASE: Avoid CamelCase: <\w*PMSVer\w*>")


def run(*command, **options):
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          check=False, **options)


@cache
def patched_source():
    result = run(LAB, "arm64-spe", "--path", "kernel-source")
    if result.returncode:
        raise AssertionError(result.stderr)
    return Path(result.stdout.strip())


class Series(unittest.TestCase):
    def test_checkpatch_finds_nothing(self):
        source = patched_source()
        with tempfile.TemporaryDirectory() as scratch:  # checkpatch leaves a cache behind
            result = run("perl", source / "scripts/checkpatch.pl", f"--root={source}", "--strict",
                         "--terse", "--show-types", "--no-signoff", "--ignore=FILE_PATH_CHANGES",
                         *PATCHES, cwd=scratch)
        lines = result.stdout.splitlines()
        findings = [line for line in lines if re.search(r"\b(ERROR|WARNING|CHECK):", line)]
        self.assertEqual([line for line in findings if not ALLOWED_FINDING.search(line)], [])
        self.assertEqual(result.returncode, 1 if findings else 0, result.stdout + result.stderr)

    def test_added_lines_are_within_budget(self):
        """A line that one patch adds and a later one rewrites counts twice."""
        added = 0
        for patch in PATCHES:
            for diff in patch.read_text().split("\ndiff --git a/")[1:]:
                if not diff.startswith("Documentation/"):
                    added += len(re.findall(r"(?m)^\+(?!\+\+ )", diff))
        self.assertGreater(added, 0)
        self.assertLessEqual(added, LINE_BUDGET)

    def test_the_vmm_has_the_kernels_header(self):
        self.assertEqual((patched_source() / "include/uapi/linux/kvm_spe.h").read_text(),
                         (HOST / "kvm_spe.h").read_text())


class Abi(unittest.TestCase):
    def check(self, lab_options, command):
        """Run lab-host-abi, and return its output if it passed and the kernel did not complain."""
        script = f"mkswap /dev/ram0 && swapon /dev/ram0 && {command} && dmesg"
        result = run(LAB, "arm64-spe", "--timeout", "300", *lab_options, "--", "sh", "-c", script)
        self.assertEqual(re.findall(r"(?m)^(?:not ok|Bail out!).*", result.stdout), [])
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertRegex(result.stdout, r"(?m)^1\.\.\d+$")
        self.assertNotRegex(result.stdout, r"WARNING:|BUG:|Unexpected buffer fault")
        return result.stdout

    def test_spe_1_2_with_records_that_can_tear(self):
        self.assertNotIn("# SKIP", self.check(["--cpu", "max,spe-pad=off"], "lab-host-abi"))

    def test_spe_1_0_while_the_host_profiles(self):
        self.check(["--cpu", "neoverse-n1", "--append", "kvm-arm.ignore_spe_errata=1"],
                   "perf record -q -N -B --no-bpf-event -a -o host.data -e arm_spe// lab-host-abi")

    def test_cpus_with_errata_are_refused(self):
        self.assertIn("EPERM", self.check(["--cpu", "neoverse-n1"], "lab-host-abi errata"))


class BuildDeb(unittest.TestCase):
    def test_bad_arguments_get_a_cure(self):
        for arguments, cure in ((["--frobnicate"], "--help"), (["--jobs"], "--help"),
                                (["--jobs", "0"], "above 0"), (["--flavour", "x"], "cloud-arm64"),
                                (["--config", "/nonexistent"], ".config"),
                                (["--work", "/"], "new directory"),
                                (["--configure-only"], "--work")):
            with self.subTest(arguments):
                result = run(HOST / "build-deb", *arguments)
                self.assertEqual(result.returncode, 1)
                self.assertIn(cure, result.stderr.splitlines()[1])


if __name__ == "__main__":
    unittest.main()
