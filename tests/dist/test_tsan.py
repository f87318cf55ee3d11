# SPDX-License-Identifier: Apache-2.0
"""Runs only among the tests of tsan.py, and shows that they can fail."""

import os
import subprocess
import unittest


class Control(unittest.TestCase):
    def test_a_race_in_the_library_ends_the_program(self) -> None:
        result = subprocess.run([os.environ["VMM_BUILD"] + "/tests/race"], capture_output=True,
                                text=True, check=False)
        self.assertEqual(result.returncode, 66, result.stderr)
        self.assertRegex(result.stderr, r"ThreadSanitizer: data race .* in log_limit_allows")
