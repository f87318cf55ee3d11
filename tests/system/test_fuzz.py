# SPDX-License-Identifier: Apache-2.0
"""Each fuzz target replays its committed inputs, and runs briefly with a fixed seed."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))

from fuzzlib.targets import user_targets  # noqa: E402


def fuzz(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" not in name}
    return subprocess.run([ROOT / "tools/fuzz", *arguments], env={**inherited, **environment},
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


class Targets(unittest.TestCase):
    SECONDS = 200

    def check(self, name):
        result = fuzz(name, "--check")
        self.assertEqual(result.returncode, 0, result.stderr + result.stdout)
        self.assertRegex(result.stdout, rf"{name}: no findings; [1-9][\d,]* executions")


for target in user_targets():
    setattr(Targets, f"test_{target.name}", lambda self, name=target.name: self.check(name))
