# SPDX-License-Identifier: Apache-2.0
"""tools/bench still works. What it measures here, under sanitizers, means nothing."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

from bench import harness, table

TESTS = Path(__file__).resolve().parents[1]


def bench(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "bench", "--build", os.environ["VMM_BUILD"], *arguments],
        cwd=TESTS, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


class Bench(unittest.TestCase):
    SECONDS = 10

    def test_every_native_case_gives_figures(self):
        result = bench("--quick", "native")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        rows = [line.split(" | ") for line in result.stdout.splitlines() if line.startswith("| `")]
        self.assertLessEqual({"start", "memory", "api", "enable", "blk", "vms"},
                             {row[0].strip("| `") for row in rows})
        for row in rows:
            if not row[-1].startswith("skipped: "):
                self.assertRegex(row[2], r"^-?\d", row)  # A difference can be negative.

    def test_an_unknown_case_lists_the_known(self):
        result = bench("strat")
        self.assertEqual(result.returncode, 2)
        self.assertRegex(result.stderr, "no case 'strat'.* start")

    def test_sides_take_turns_to_lead(self):
        calls = []
        harness.Bench(Path(), quick=False).interleave(
            2, lambda: calls.append("a"), lambda: calls.append("b"))
        self.assertEqual("".join(calls), "ab" + "ab" + "ba")

    def test_a_row_has_medians_spread_ratio_and_verdict(self):
        def line(target):
            row = harness.Row("Nap", "s", [0.003, 0.9, 0.002, 0.001, 0.004], "Doze", [0.002],
                              target)
            return table.line(harness.Case("nap", "", True, None), row)

        self.assertEqual(line(harness.ratio_at_most(1.25)),
                         "| `nap`, emulated | Nap | 3 ms ±33% | Doze | 2 ms | 1.5x | ≤ 1.25x "
                         "| **missed** |")
        self.assertIn("| ≥ 1.25x | met |", line(harness.ratio_at_least(1.25)))
        self.assertIn("| ≤ 4 ms | met |", line(harness.at_most(0.004)))
