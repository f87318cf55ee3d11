# SPDX-License-Identifier: Apache-2.0
"""Saves and restores the guest of tests/guests/x86_snapshot.c, on this machine's own KVM."""

import os
import re
import subprocess
import unittest
from pathlib import Path
from typing import Any, NamedTuple

from support import tiny
from support.api import PATIENCE, ApiTest, Vmm, binary, wait_until

MIB = 1 << 20
PAGE = 4096
DISK = b"".join(sector.to_bytes(512, "little") for sector in range(8))

OPEN_CONSOLE = "66bafc03 b002 ee"  # raise RTS
AWAIT_KEY = "66bafd03 ec a801 74f7 66baf803 31c0 ec"  # into eax
# For each key, it flips a bit in the page of that number from 32 MiB on, and prints the new bit.
TOGGLER = tiny.bzimage(bytes.fromhex(
    OPEN_CONSOLE + AWAIT_KEY
    + "89c3 c1e30c 80b30000000201"  # mov ebx, eax; shl ebx, 12; xor byte [rbx + 0x2000000], 1
    + "8a8300000002 0430 ee ebd9"))  # mov al, [rbx + 0x2000000]; add al, '0'; out; jmp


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


def data_pages(path: Path) -> list[int]:
    pages: list[int] = []
    with path.open("rb", buffering=0) as file:
        try:
            while True:
                start = os.lseek(file.fileno(), file.tell(), os.SEEK_DATA)
                pages += range(start // PAGE, os.lseek(file.fileno(), start, os.SEEK_HOLE) // PAGE)
        except OSError:
            return pages


def merge(directory: Path, *names: str) -> None:
    subprocess.run([os.environ["VMM_BUILD"] + "/tests/lab-merge-diff", *names], cwd=directory,
                   check=True, timeout=PATIENCE)


class PairTest(SnapshotTest):
    """One VM at a time, through Firecracker's API. The snapshot NAME is NAME and NAME.mem."""

    FIRST = 32 * MIB // PAGE  # the page that the toggler takes for 0
    last: Vmm | None = None

    def fresh(self, *arguments: str) -> Vmm:
        if self.last:
            self.last.kill()
        self.last = self.start(*arguments, "--api-sock", "api.sock")
        return self.last

    def boot_toggler(self, **machine: Any) -> Vmm:
        (self.directory / "toggler").write_bytes(TOGGLER)
        vmm = self.fresh()
        vmm.put("/boot-source", {"kernel_image_path": "toggler"})
        vmm.put("/machine-config", {"vcpu_count": 1, "mem_size_mib": 34, **machine})
        vmm.put("/actions", {"action_type": "InstanceStart"})
        self.toggle(vmm, 0)
        return vmm

    def type(self, vmm: Vmm, *keys: int) -> None:
        assert vmm.process.stdin
        vmm.process.stdin.write(bytes(keys))
        vmm.process.stdin.flush()

    def toggle(self, vmm: Vmm, *pages: int) -> str:
        """Resume the guest if it is paused, and return the new bits."""
        before = len(vmm.out)
        if "--api-sock" in vmm.process.args:
            vmm.patch("/vm", {"state": "Resumed"})
        self.type(vmm, *pages)
        wait_until(lambda: len(vmm.out) >= before + len(pages) or vmm.process.poll(), "the guest")
        self.assertIsNone(vmm.process.poll(), vmm.err)
        return vmm.out[before:]

    def creation(self, vmm: Vmm, name: str, kind: str) -> dict[str, str]:
        vmm.patch("/vm", {"state": "Paused"})
        return {"snapshot_path": name, "mem_file_path": name + ".mem", "snapshot_type": kind}

    def create(self, vmm: Vmm, name: str, kind: str = "Full", **fields: Any) -> None:
        vmm.put("/snapshot/create", {**self.creation(vmm, name, kind), **fields})

    def refuse_create(self, vmm: Vmm, name: str, kind: str = "Full") -> str:
        return vmm.refusal("PUT", "/snapshot/create", self.creation(vmm, name, kind))

    def load(self, state: str, memory: str | None, **fields: Any) -> Vmm:
        vmm = self.fresh()
        vmm.put("/snapshot/load", {"snapshot_path": state, "mem_file_path": memory,
                                   "resume_vm": True, **fields})
        return vmm

    def read(self, name: str) -> bytes:
        return (self.directory / name).read_bytes()

    def bytes_read(self, vmm: Vmm) -> int:
        return int(Path(f"/proc/{vmm.process.pid}/io").read_text().split()[1])

    def mount(self, *arguments: str) -> Path:
        place = self.directory / arguments[-1]
        if not place.exists():
            place.mkdir()
        if subprocess.run(["mount", *arguments], cwd=self.directory, capture_output=True,
                          timeout=PATIENCE, check=False).returncode:
            self.skipTest("this user cannot mount that")
        self.addCleanup(subprocess.run, ["umount", "--lazy", place], check=True, timeout=PATIENCE)
        return place
