# SPDX-License-Identifier: Apache-2.0
"""PEBS with the guest of tests/guests/x86_pebs.c, on this host's own KVM."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from support.lab import ROOT, Run
from support.pebs import (KIB, UNUSABLE, GuestChecks, assert_recorded, drop_ipc_lock, require_kvm,
                          without_endbr64)

SELFTEST = os.environ.get("VMM_PEBS_SELFTEST")  # from tools/pebs-selftest


def run_guest(*options, model=True):
    tests = Path(os.environ["VMM_BUILD"], "tests")
    source = ("pebs=model", "append=model") if model else ("pebs",)
    with tempfile.NamedTemporaryFile() as stats:
        result = subprocess.run(
            [tests / "lab-embedder", f"kernel={tests}/lab-x86-pebs", "memory=32M", "timeout=2m",
             f"stats={stats.name}", *source, *options],
            preexec_fn=drop_ipc_lock, capture_output=True, check=False)
        run = Run({".status": result.returncode, ".out": result.stdout, ".err": result.stderr,
                   ".stats": stats.read()}, "")
    assert run.status == 0, run
    return run


class SelfTest(GuestChecks, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        # Whoever asks for the self-test must not get a skip that looks like a pass.
        if not SELFTEST:
            require_kvm()
        cls.guest = run_guest(model=SELFTEST != "hardware")


class Options(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        require_kvm()

    def test_with_no_budget_profiling_goes_on(self):
        run = run_guest("pin-limit=0")
        assert_recorded(self, run)
        self.assertEqual((run.stats["pin"]["peak_bytes"], run.json("first")["VmPin"]), (0, 0))
        self.assertGreater(run.stats["pin"]["enables"], 400)
        self.assertGreater(run.stats["pin"]["exits"], 400)
        # Each of two parts asks once for each of the guest's buffers, and once more each second.
        seconds = run.stats["run"]["elapsed_ns"] / 1e9
        self.assertTrue(0 < run.stats["pin"]["refusals"] <= 2 * (20 + seconds), run.stats)
        self.assertRegex(run.err, r"\Acannot pin .*raise --pin-limit from 0 to 96K\n\Z")

    def test_a_budget_for_one_buffer_refuses_only_the_absurd_one(self):
        run = run_guest("pin-limit=84K")
        self.assertEqual(run.json("buffer-not-canonical")["refusals"], 0)
        self.assertEqual(run.json("buffer-huge")["refusals"], 1)
        self.assertEqual(run.stats["pin"]["peak_bytes"], 84 * KIB)
        self.assertIn("raise --pin-limit from 84K to 2144K", run.err)

    def test_pin_off(self):
        run = run_guest("pin=off")
        assert_recorded(self, run)
        self.assertEqual((run.stats["pin"]["backend"], run.json("first")["VmPin"]), ("none", 0))
        self.assertEqual(run.json("buffer-not-canonical")["model_records"],
                         run.json("straddling")["model_records"])
        self.assertGreaterEqual(run.stats["pebs"]["model_drops"], len(UNUSABLE))

    def test_where_rdpmc_cannot_work_the_counters_look_taken(self):
        guest = Path(os.environ["VMM_BUILD"], "tests/lab-x86-pebs").read_bytes()
        with tempfile.NamedTemporaryFile(buffering=0) as kernel:
            kernel.write(without_endbr64(guest))
            run = run_guest(f"kernel={kernel.name}")
        self.assertEqual(int(run.said("unused-selector")), 1 << 22)
        self.assertRegex(run.err, r"\A.*ENDBR64\n.*CONFIG_X86_KERNEL_IBT\n\Z")

    def test_the_self_test_says_why_it_cannot_run(self):
        result = subprocess.run([ROOT / "tools/pebs-selftest"], capture_output=True, text=True,
                                check=False)
        if "GenuineIntel" in Path("/proc/cpuinfo").read_text() and not result.returncode:
            self.skipTest("this host has PEBS")
        self.assertEqual(result.returncode, 125)
        self.assertRegex(result.stderr, r"\Avmm: cannot give the guest PEBS: the host's.*\n.*\n\Z")


def vmm(*flags):
    build = Path(os.environ["VMM_BUILD"])
    return subprocess.run([build / "vmm", "run", *flags], stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, check=False)


class CommandLine(unittest.TestCase):
    def test_help_shows_that_the_value_is_optional(self):
        self.assertIn("  --pebs[=model]  ", vmm("--help").stdout)

    def test_mistakes(self):
        for flags, message in ((["--pebs=modle"], "'modle' is not model, true or false"),
                               (["--pebs", "model"], "'model' is not an option"),
                               (["--pebs=model", "--pmu-allow=cycles"], "leave one of them out"),
                               (["--pebs", "--pebs=false", "--pin=all"], "--pebs")):
            with self.subTest(flags):
                result = vmm("--kernel=none", *flags)
                self.assertEqual(result.returncode, 125)
                self.assertIn(message, result.stderr)
