# SPDX-License-Identifier: Apache-2.0
"""Reads what tests/guests/rewind.c and examples/fuzz print."""

import re
from collections import namedtuple

Round = namedtuple("Round", "outcome value changed rewound left")


class Checks:
    def rounds(self, output, count, end="poweroff"):
        """Each changed some memory, which the comparison saw, and the rewind left none changed."""
        rounds = [Round(outcome, *map(int, numbers)) for outcome, *numbers in
                  map(str.split, re.findall(r"^=round (.*)", output, re.M))]
        self.assertEqual(len(rounds), count, output[-3000:])
        self.assertEqual([each for each in rounds if each.left or not each.changed], [])
        self.assertIn(f"\n=end {end}\n", output)
        return rounds

    def assert_fuzzed(self, output, cases):
        recorded, silent, crashed, hung, pages, _, pinned = map(
            int, re.findall(r"\d+", output.splitlines()[-1]))
        self.assertEqual(recorded + silent + crashed + hung, cases)
        self.assertTrue(recorded and silent and pages, output)
        self.assertTrue(0 < pinned <= 256 << 10, output)
