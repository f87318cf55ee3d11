# SPDX-License-Identifier: Apache-2.0
"""libvmm on this machine's own KVM, through tests/guests/library.c."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from support import tiny
from support.library import DEVICES, Cases


class Native(Cases, unittest.TestCase):
    """Under the sanitizers, and with all 1000 cycles."""

    SECONDS = 50
    PINS = "pebs=model pin=all" if tiny.NATIVE == "x86_64" else ""
    ARGUMENTS = {"control": "control worker cpus=2", "many": "many worker",
                 "cycles": f"cycles worker rng disk=disk vsock=vsock {PINS}",
                 "pci": f"failures worker {DEVICES} {'pebs=model pin=off' if PINS else ''}",
                 "mmio": f"failures worker {DEVICES} transport=mmio share=."}

    @classmethod
    def setUpClass(cls):
        tiny.require_kvm()

    def output(self, name):
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "worker").write_bytes(tiny.WORKER[tiny.NATIVE])
            Path(directory, "disk").write_bytes(bytes(4096))
            result = subprocess.run(
                [os.environ["VMM_BUILD"] + "/tests/lab-library", *self.ARGUMENTS[name].split()],
                cwd=directory, capture_output=True, text=True, timeout=600, check=False)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout
