# SPDX-License-Identifier: Apache-2.0
"""Runs the small guests of tests/guests/x86_probe.c on this host's own KVM."""

import os
import platform
import subprocess
import tempfile
import unittest
from pathlib import Path

from support.lab import Run
from support.tiny import require_kvm


class SmallGuest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        if platform.machine() != "x86_64":
            raise unittest.SkipTest("this host is not x86-64")
        require_kvm()
        cls.build = Path(os.environ["VMM_BUILD"])
        cls.elf64 = cls.build / "tests/x86-probe-64"
        cls.multiboot = cls.build / "tests/x86-probe-multiboot"
        cls.pvh = cls.build / "tests/x86-probe-pvh"

    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def file(self, name, data):
        (self.directory / name).write_bytes(data)
        return self.directory / name

    def vmm(self, command, *flags, kernel=None):
        return subprocess.run(
            [self.build / "vmm", "run", "--kernel", kernel or self.elf64, "--timeout=60", *flags,
             "--append", command], stdin=subprocess.DEVNULL, capture_output=True, check=False)

    def probe(self, command, *flags, kernel=None, status=0):
        result = self.vmm(command, *flags, "--stats", self.directory / "stats", kernel=kernel)
        stats = self.directory / "stats"
        run = Run({".status": result.returncode, ".out": result.stdout, ".err": result.stderr,
                   ".stats": stats.exists() and stats.read_bytes()}, "")
        self.assertEqual(run.status, status, run)
        return run

    def assert_refused(self, pattern, *flags, kernel=None):
        message = self.probe("info", *flags, kernel=kernel, status=125).err
        self.assertRegex(message, r"\Avmm: \S.*\n     \S.*\n\Z")
        self.assertRegex(message, pattern)
