# SPDX-License-Identifier: Apache-2.0
"""A clone never runs on, or saves, memory that has changed under it."""

import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import tiny
from support.api import PATIENCE, Vmm, wait_until
from support.snapshot_file import Snapshot, digest
from support.snapshots import MIB, SnapshotTest, ask

UNTOUCHED = random.Random(1).randbytes(100_000)


def is_mapped(vmm: Vmm, path: Path) -> bool:
    return str(path) in Path(f"/proc/{vmm.process.pid}/maps").read_text()


class MemoryTest(SnapshotTest):
    def setUp(self) -> None:
        super().setUp()
        (self.directory / "initrd").write_bytes(UNTOUCHED)
        self.take("--initrd", "initrd", "--disk", "disk,ro", "--memory", "16M")

    def clone(self, *options: str) -> Vmm:
        vmm = self.start("run", "--api-sock", "api.sock", "--restore", str(self.file), *options)
        ask(vmm)
        return vmm

    def assert_is_whole(self, vmm: Vmm) -> None:
        last = ask(vmm)
        self.save(vmm, "--stop", "again")
        self.assertEqual(vmm.wait(), 0)
        self.file = self.directory / "again"
        with self.file.open("rb") as file:
            self.assertTrue(UNTOUCHED in file.read())
        self.assertGreater(self.restore("--memory-backing", "anonymous").round, last.round)

    def assert_stops(self, vmm: Vmm) -> None:
        self.assertEqual(vmm.wait(), 125, vmm.err)
        self.assertIn(str(self.file), vmm.err.splitlines()[-2] + vmm.err.splitlines()[-1])
        self.assertNotIn("wrong", vmm.out)

    def damage(self) -> None:
        with self.file.open("r+b") as file:
            file.seek(file.read().index(UNTOUCHED) + 50_000)
            file.write(b"damage")


class Writers(MemoryTest):
    def test_a_running_clone_lives_through_cp(self) -> None:
        self.take("--initrd", "initrd", "--memory", "300M")  # more than is copied in one step
        vmm = self.clone()
        self.assertTrue(is_mapped(vmm, self.file))
        subprocess.run(["cp", "initrd", self.file], cwd=self.directory, check=True, timeout=30)
        self.assertFalse(is_mapped(vmm, self.file))
        self.assert_is_whole(vmm)

    def test_a_paused_clone_lives_through_a_cut(self) -> None:
        vmm = self.clone()
        vmm.patch("/vm", {"state": "Paused"})
        os.truncate(self.file, 100)
        self.assertEqual(vmm.get("/")["state"], "Paused")
        vmm.patch("/vm", {"state": "Resumed"})
        self.assert_is_whole(vmm)

    def test_so_does_one_that_may_open_nothing(self) -> None:
        vmm = self.start("run", "--restore", "snap")
        ask(vmm)
        self.damage()
        ask(vmm)

    def test_so_does_one_of_another_user(self) -> None:
        if os.geteuid():
            self.skipTest("only root can become another user")
        self.directory.chmod(0o777)
        vmm = self.clone("--user", f"65534:{os.stat('/dev/kvm').st_gid}")
        self.assertTrue(is_mapped(vmm, self.file))
        subprocess.run(["truncate", "-s", "0", self.file], capture_output=True, timeout=30)
        subprocess.run(["cp", "initrd", self.file], cwd=self.directory, check=True, timeout=30)
        self.assert_is_whole(vmm)

    def test_readers_and_names_do_not_disturb_it(self) -> None:
        vmm = self.clone()
        shutil.copy(self.file, self.directory / "copy")
        os.link(self.file, self.directory / "link")
        (self.directory / "copy").rename(self.file)
        self.assertTrue(is_mapped(vmm, self.file))
        self.assert_is_whole(vmm)

    def test_a_clone_with_pins_stops_before_the_writer_goes_on(self) -> None:
        # Mask the line of its power button, which a restore raises for the new VMGenID.
        tenant = Path(tiny.tenant()).read_bytes()
        (self.directory / "tenant").write_bytes(
            tenant.replace(bytes.fromhex("c74310 21000000"), bytes.fromhex("c74310 21000100")))
        vmm = self.run_guest("--pebs=model", kernel="tenant")
        wait_until(lambda: vmm.out == "up\n", "the guest")
        self.save(vmm, "--stop", "snap")
        self.assertEqual(vmm.wait(), 0)
        vmm = self.start("run", "--api-sock", "api.sock", "--restore", str(self.file))
        wait_until(lambda: vmm.get("/pins")["bytes"], "the pins")
        self.file.write_bytes(b"")
        self.assert_stops(vmm)
        self.assertIn("pinned memory cannot move", vmm.err)

    def test_a_file_that_is_open_for_writing_is_copied(self) -> None:
        with self.file.open("r+b") as file:
            vmm = self.clone()
            self.assertFalse(is_mapped(vmm, self.file))
            file.truncate(0)
        self.assertIn("it is open for writing", vmm.err)
        self.assert_is_whole(vmm)


class BehindItsBack(MemoryTest):
    """Root takes back the promise that a file is immutable. Failing storage has the same effect."""

    def clone_and_cut(self, state: str, size: int = 0) -> Vmm:
        with self.file.open("r+b") as file:
            if subprocess.run(["chattr", "+i", self.file], capture_output=True,
                              timeout=PATIENCE).returncode:
                self.skipTest("it takes root, and a file system with chattr +i")
            try:
                vmm = self.start("run", "--api-sock", "api.sock", "--restore", str(self.file))
                vmm.get("/")
            finally:
                subprocess.run(["chattr", "-i", self.file], check=True, timeout=PATIENCE)
            self.assertTrue(is_mapped(vmm, self.file))
            vmm.patch("/vm", {"state": state})
            file.truncate(size)
        return vmm

    def test_a_running_clone_stops_and_names_the_file(self) -> None:
        self.assert_stops(self.clone_and_cut("Resumed"))

    def test_ram_that_the_host_cannot_provide_is_no_empty_bus(self) -> None:
        # 1: cmp dword [0x2000000], -1; jne 1b
        (self.directory / "reader").write_bytes(
            tiny.bzimage(bytes.fromhex("833c2500000002ff 75f6") + tiny.X86_POWEROFF))
        vmm = self.run_guest(kernel="reader")
        self.save(vmm, "--stop", "snap")
        self.assertEqual(vmm.wait(), 0)
        vmm = self.clone_and_cut("Resumed", 24 * MIB)
        self.assert_stops(vmm)
        self.assertIn("cannot run vCPU 0", vmm.err)

    def test_a_paused_clone_is_not_saved(self) -> None:
        self.take()  # with no disk, whose requests can outlast the pause and touch the lost memory
        result = self.clone_and_cut("Paused").command("snapshot", "again")
        self.assertEqual(result.returncode, 125)
        self.assertIn(f"{self.file}, which holds the guest's memory, has changed", result.stderr)
        self.assertFalse((self.directory / "again").exists())


class Checksums(MemoryTest):
    def test_memory_that_is_read_whole_is_checked(self) -> None:
        self.damage()
        self.assert_refused("its memory has the wrong checksum", "--memory-backing", "memfd")
        vmm = self.clone()
        self.assertIn("memory has the wrong checksum", vmm.command("snapshot", "again").stderr)
        self.file.open("r+b").close()
        self.assert_stops(vmm)

    def test_the_checksum_is_the_documented_one(self) -> None:
        self.take()
        snapshot = Snapshot.parse(self.file.read_bytes())
        self.assertEqual(snapshot.get("CONF")[-8:], digest(snapshot.memory).to_bytes(8, "little"))


class Tmpfs(MemoryTest):
    def move_to_tmpfs(self) -> int:
        place = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/dev/shm")), "snap")
        subprocess.run(["cp", "--sparse=always", self.file, place], check=True, timeout=PATIENCE)
        self.file = place
        return place.stat().st_blocks

    def read_all_memory(self, vmm: Vmm) -> None:
        """As a guest that scans its RAM would."""
        with open(f"/proc/{vmm.process.pid}/mem", "rb", buffering=0) as memory:
            spans = [[int(word, 16) for word in line.split()[0].split("-")]
                     for line in Path(f"/proc/{vmm.process.pid}/maps").read_text().splitlines()
                     if str(self.file) in line]
            for start in range(spans[0][0], spans[-1][1], MIB):
                os.pread(memory.fileno(), min(MIB, spans[-1][1] - start), start)

    def test_reading_does_not_grow_the_file(self) -> None:
        blocks = self.move_to_tmpfs()
        vmm = self.clone()
        self.read_all_memory(vmm)
        self.assertEqual(self.file.stat().st_blocks, blocks)
        self.file.write_bytes(b"")
        wait_until(lambda: "its own copy" in vmm.err, "the notice")
        self.assert_is_whole(vmm)

    def test_more_pieces_than_a_process_can_map(self) -> None:
        pieces = b"".join(b"%4096d" % number + bytes(4096) for number in range(5000))
        (self.directory / "initrd").write_bytes(pieces + UNTOUCHED)
        self.take("--initrd", "initrd", "--memory", "100M")
        blocks = self.move_to_tmpfs()
        original, vmm = self.file, self.clone()
        maps = Path(f"/proc/{vmm.process.pid}/maps").read_text()
        self.assertTrue(0 < maps.count(str(self.file)) <= 4096)
        self.assert_is_whole(vmm)
        saved = self.file.read_bytes()
        self.assertTrue(saved.startswith(pieces, saved.index(UNTOUCHED) - len(pieces)))
        self.assertEqual(original.stat().st_blocks, blocks)
