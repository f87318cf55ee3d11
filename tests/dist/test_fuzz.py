# SPDX-License-Identifier: Apache-2.0
"""tools/fuzz. Each target replays its committed inputs, and runs briefly with a fixed seed."""

import contextlib
import io
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from fuzzlib import FuzzError, build, campaign, plants
from fuzzlib.targets import FOLDER, Target, user_targets

ROOT = Path(__file__).resolve().parents[2]

FRAGILE = """
#include "tests/fuzz/fuzz.h"
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_require(!memchr(data, '!', size));
    return 0;
}
"""


def fuzz(*arguments):
    inherited = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" not in name}
    return subprocess.run([ROOT / "tools/fuzz", *arguments], env=inherited,
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


class Targets(unittest.TestCase):
    SECONDS = 200

    def check(self, name):
        result = fuzz(name, "--check")
        self.assertEqual(result.returncode, 0, result.stderr + result.stdout)
        self.assertRegex(result.stdout, rf"{name}: no findings; [1-9][\d,]* executions")


for target in user_targets():
    setattr(Targets, f"test_{target.name}", lambda self, name=target.name: self.check(name))


class Tool(unittest.TestCase):
    def test_each_target_is_listed_and_documented(self):
        rows = re.findall(r"^(\S+) +\S", fuzz("--list").stdout, re.M)
        page = (ROOT / "docs/fuzzing.md").read_text()
        self.assertLessEqual({"pin", "walk_arm64", "walk_x86"}, set(rows))
        self.assertEqual([name for name in rows if f"`{name}`" not in page], [])

    def test_each_committed_input_has_a_target(self):
        owners = {path.name.split(".")[0] for kind in ("seeds", "regressions", "corpus")
                  for path in FOLDER.glob(f"{kind}/*")}
        self.assertIn("pin", owners)
        self.assertLessEqual(owners, {target.name for target in user_targets()})

    def test_mistakes_say_what_to_do(self):
        for arguments, message in ((["pins"], "choose from: "), (["--seconds", "0"], "from 1 to"),
                                   (["--replay", "input"], "needs a TARGET")):
            with self.subTest(arguments):
                result = fuzz(*arguments)
                self.assertEqual(result.returncode, 2)
                self.assertIn(message, result.stderr)

    def test_each_plant_still_applies(self):
        self.assertGreaterEqual(len(plants.plants()), 5)
        for plant in plants.plants():
            with self.subTest(plant.path.name):
                self.assertIn(plant.target, [target.name for target in user_targets()])
                plant.apply(ROOT, "--dry-run")
                self.assertRaises(FuzzError, plant.apply, ROOT, "--dry-run", "--reverse")

    def test_a_finding_is_minimised_and_replays(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        target, fragile = Target("fragile", ""), build.Build(folder)
        fragile.program(target).parent.mkdir(parents=True)
        subprocess.run(["clang", "-fsanitize=fuzzer,address", "-I", ROOT, "-xc", "-", "-o",
                        fragile.program(target)], input=FRAGILE, text=True, check=True)
        self.enterContext(mock.patch.object(campaign, "SANITIZED", fragile))
        self.enterContext(mock.patch.dict(os.environ, VMM_CACHE=str(folder)))
        self.enterContext(contextlib.redirect_stderr(io.StringIO()))
        output = self.enterContext(contextlib.redirect_stdout(io.StringIO()))
        (campaign.corpus(target) / "long").write_text("Hello! Bye.")
        (folder / "harmless").write_text("Hello.")

        self.assertFalse(campaign.fuzz(target, seconds=60, seed=1))
        reproducer = Path(re.search(r"tools/fuzz fragile --replay (.*)", output.getvalue())[1])
        self.assertIn("!memchr(data", output.getvalue())
        self.assertEqual(reproducer.read_text(), "!")
        self.assertFalse(campaign.replay(target, reproducer))
        self.assertTrue(campaign.replay(target, folder / "harmless"))
