# SPDX-License-Identifier: Apache-2.0
"""tools/spe-selftest, on the lab's model."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import pytest
from support.lab import ROOT


@pytest.mark.long
class SelfTest(unittest.TestCase):
    SECONDS = 220

    def run_on(self, cpu, *options):
        report = Path(self.enterContext(tempfile.TemporaryDirectory()), "report")
        status = subprocess.run([ROOT / "tools/spe-selftest", "--lab", cpu, "--report", report,
                                 *options], timeout=3600, check=False).returncode
        return status, report.read_text()

    def test_it_passes_and_times_a_switch(self):
        status, report = self.run_on("neoverse-n1")
        self.assertEqual(status, 0, report)
        self.assertRegex(report, r"\ASPE self-test passed, on the lab's model")
        self.assertNotIn("not measured", report)

    def test_on_a_stock_kernel_it_covers_the_module(self):
        status, report = self.run_on("neoverse-n1", "--stock-host")
        self.assertEqual(status, 0, report)
        self.assertEqual(report.count("\nok      vmm_spe: "), 2, report)
        self.assertIn("Not tested: --spe", report)

    def test_it_finds_an_affected_cpu_that_the_kernel_does_not_know(self):
        status, report = self.run_on("max,spe-errata=on")
        self.assertEqual(status, 1, report)
        self.assertIn("\nFAILED  A buffer aimed at a shared snapshot", report)
