# SPDX-License-Identifier: Apache-2.0
"""arm64's CPU templates: the features of a guest, and a move to another model of CPU."""

import json
import subprocess
import tempfile
import unittest

import pytest

from support import tiny
from support.lab import LAB, WAIT_UNTIL, LabTest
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


def with_features(bitmap: str) -> bytes:
    return json.dumps({"boot-source": {"kernel_image_path": "sve"}, "cpu-config": {
        "vcpu_features": [{"index": 0, "bitmap": bitmap}]}}).encode()


@pytest.mark.long
class Features(LabTest):
    MACHINE = "arm64"
    OPTIONS = ("--cpu", "max,sve=on")
    SECONDS = 2
    FILES = {"with": with_features("0b1xxxx"), "without": with_features("0b0xxxx"),
             "sve": tiny.arm64_image(
                 0xd5380400, 0xd3608c00,  # mrs x0, id_aa64pfr0_el1; ubfx x0, x0, #32, #4
                 0x1100c000, 0xd2a12001,  # add w0, w0, #'0'; mov x1, #0x9000000
                 0x39000020, *tiny.ARM64_POWEROFF)}  # strb w0, [x1]
    SCRIPT = "for name in with without; do run $name vmm --no-api --config-file $name; done"

    def test_the_guest_has_sve_if_the_template_asks(self) -> None:
        self.assertEqual([self.result(name).out for name in ("with", "without")], ["1", "0"])
