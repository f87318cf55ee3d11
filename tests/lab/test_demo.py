# SPDX-License-Identifier: Apache-2.0
"""tools/demo, as the README gives it."""

import re
import subprocess
import unittest

from support.lab import ROOT, LabTest


class Demo(unittest.TestCase):
    SECONDS = 50

    def test_it_ends_with_the_profile_and_what_was_pinned(self):
        result = subprocess.run([ROOT / "tools/demo"], stdin=subprocess.DEVNULL, text=True,
                                capture_output=True, timeout=1800, check=False)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        if "emulated" in result.stderr:
            self.assertIn("SPE on the Neoverse N1 ignores write protection", result.stdout)
        LabTest.assert_split(self, result.stdout.partition("The program spends")[0])
        pinned = int(re.search(r"Pinned at most (\d+) KiB", result.stdout).group(1))
        self.assertTrue(2048 < pinned <= 2112, pinned)
