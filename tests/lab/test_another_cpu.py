# SPDX-License-Identifier: Apache-2.0
"""A snapshot moves from one model of arm64 CPU to another, if it was taken under a template."""

import subprocess
import tempfile
import unittest

import pytest

from support.lab import LAB, WAIT_UNTIL
from support.snapshots import DISK

TAKE = "PATIENCE=300" + WAIT_UNTIL + """
set -e
for template in none V1N1; do
    vmm run --kernel "$(which lab-arm64-snapshot)" --memory 8M --transport mmio --disk disk,ro \\
        --cpu-template $template --api-sock sock --timeout 2m >$template.out &
    wait_until "grep -q ready $template.out"
    vmm snapshot --api-sock sock --stop $template
    wait
done
"""
RESTORE = """
for template in none V1N1; do
    echo | vmm run --restore $template --disk disk,ro --timeout 2m
    echo $template $?
done
"""


@pytest.mark.long
class AnotherModel(unittest.TestCase):
    SECONDS = 30

    def test_from_a_cortex_a76_to_a_neoverse_n1(self) -> None:
        directory = self.enterContext(tempfile.TemporaryDirectory())
        with open(f"{directory}/disk", "wb") as disk:
            disk.write(DISK)

        def lab(cpu: str, files: str, script: str) -> subprocess.CompletedProcess[str]:
            result = subprocess.run(
                [LAB, "arm64", "--cpu", cpu, "--copy=disk", f"{files}=none", f"{files}=V1N1",
                 "--timeout=300", "--", "sh", "-c", script], cwd=directory, text=True,
                stdin=subprocess.DEVNULL, capture_output=True, check=False)
            self.assertEqual(result.returncode, 0, result.stderr)
            return result

        lab("cortex-a76", "--fetch", TAKE)
        result = lab("neoverse-n1", "--copy", RESTORE)
        self.assertEqual(result.stdout, "none 125\nright\nV1N1 0\n", result.stderr)
        self.assertIn("another kind of CPU: MIDR", result.stderr)
