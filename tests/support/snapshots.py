# SPDX-License-Identifier: Apache-2.0
"""Saves and restores the guest of tests/guests/x86_snapshot.c, on this machine's own KVM."""

import os
import re
import subprocess
import unittest
from typing import Any, NamedTuple

from support import tiny
from support.api import PATIENCE, ApiTest, Vmm, binary, wait_until

MIB = 1 << 20
DISK = b"".join(sector.to_bytes(512, "little") for sector in range(8))


class Report(NamedTuple):
    round: int
    ns: int
    generation: int


def reports(output: str) -> list[Report]:
    assert "wrong" not in output, output
    return [Report(*(int(word, 16) for word in words))
            for words in re.findall(r"report (\w+) (\w+) (\w+)\n", output)]


def ask(vmm: Vmm) -> Report:
    count = len(reports(vmm.out))
    assert vmm.process.stdin
    vmm.process.stdin.write(b"r")
    vmm.process.stdin.flush()
    wait_until(lambda: len(reports(vmm.out)) > count or vmm.process.poll() is not None, "a report")
    assert vmm.process.poll() is None, vmm.err
    return reports(vmm.out)[count]


class SnapshotTest(ApiTest):
    @classmethod
    def setUpClass(cls) -> None:
        if tiny.NATIVE != "x86_64":
            raise unittest.SkipTest("the guest is for x86-64")
        super().setUpClass()

    def setUp(self) -> None:
        super().setUp()
        self.guest = os.environ["VMM_BUILD"] + "/tests/x86-snapshot"
        self.file = self.directory / "snap"
        (self.directory / "disk").write_bytes(DISK)

    def start(self, *arguments: str, **popen: Any) -> Vmm:
        vmm = super().start(*arguments, stdin=subprocess.PIPE, **popen)
        assert vmm.process.stdin
        self.addCleanup(vmm.process.stdin.close)
        return vmm

    def boot(self, *options: str, **popen: Any) -> Vmm:
        vmm = self.start("run", "--api-sock", "api.sock", "--kernel", self.guest, "--memory", "4M",
                         *options, **popen)
        ask(vmm)
        return vmm

    def save(self, vmm: Vmm, *arguments: str) -> None:
        result = vmm.command("snapshot", *arguments or ["snap"])
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def take(self, *options: str) -> Report:
        """Leave a snapshot, and return the guest's last word before it."""
        vmm = self.boot(*options)
        last = ask(vmm)
        self.save(vmm, "--stop", "snap")
        self.assertEqual(vmm.wait(), 0)
        return last

    def attempt(self, *options: str, **run: Any) -> subprocess.CompletedProcess[str]:
        return subprocess.run([binary(), "run", "--restore", self.file, *options], input="rq",
                              text=True, errors="replace", capture_output=True, timeout=PATIENCE,
                              check=False, **{"cwd": self.directory, **run})

    def restore(self, *options: str, **run: Any) -> Report:
        result = self.attempt(*options, **run)
        self.assertEqual(result.returncode, 0, result.stderr)
        return reports(result.stdout)[0]

    def assert_refused(self, cause: str, *options: str) -> None:
        result = self.attempt(*options)
        self.assertEqual((result.returncode, result.stdout), (125, ""), result.stderr)
        self.assertRegex(result.stderr, r"\Avmm: cannot restore \S+: \S.*\n     \S.*\n\Z")
        self.assertRegex(result.stderr, cause)
