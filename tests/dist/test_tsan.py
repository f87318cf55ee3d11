# SPDX-License-Identifier: Apache-2.0
"""The threaded tests again, under ThreadSanitizer.

Left out are those that see vmm die of a signal raised in its handler, since the sanitizer holds all
signals back there.
"""

import subprocess
import unittest

from native import (test_api_routes, test_api_server, test_library, test_pebs, test_profile,
                    test_snapshot, test_stat, test_x86)
from support import tsan


class Sanitized:
    @classmethod
    def setUpClass(cls):
        cls.build = cls.enterClassContext(tsan.environment())
        super().setUpClass()


class Programs(Sanitized, unittest.TestCase):
    SECONDS = 200  # It starts early, and so builds for the rest.

    def call(self, name):
        return subprocess.run([self.build / "tests" / name], capture_output=True, text=True,
                              errors="replace", timeout=300, check=False)

    def test_a_race_in_the_library_ends_the_program(self):
        result = self.call("race")
        self.assertEqual(result.returncode, 66, result.stderr)
        self.assertRegex(result.stderr, r"ThreadSanitizer: data race .* in log_limit_allows")

    def test_the_unit_tests_have_no_race(self):
        for name in tsan.UNITS:
            with self.subTest(name):
                result = self.call(f"unit-{name}")
                self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
                self.assertRegex(result.stdout, r"\[ +(OK|SKIPPED) \]")


class Devices(Sanitized, test_api_routes.Devices):
    pass


class LogsAndMetrics(Sanitized, test_api_routes.LogsAndMetrics):
    pass


class Requests(Sanitized, test_api_server.Requests):
    pass


class Library(Sanitized, test_library.Native):
    pass


class Pebs(Sanitized, test_pebs.SelfTest):
    pass


class Profile(Sanitized, test_profile.RunningVm):
    test_a_later_signal_ends_the_wait_for_a_stuck_vm = None


class Restoring(Sanitized, test_snapshot.Restoring):
    pass


class Stat(Sanitized, test_stat.Native):
    pass


class Machine(Sanitized, test_x86.Machine):
    pass
