# SPDX-License-Identifier: Apache-2.0
"""A restored guest gets the disks that it remembers, or is refused. The guest checks each read."""

import os
import random
import re
import shutil
import subprocess
import zlib
from pathlib import Path

from support.api import PATIENCE, Vmm, binary
from support.snapshot_file import Snapshot, digest
from support.snapshots import DISK, MIB, SnapshotTest, ask, reports

OTHER = DISK[512:] + DISK[:512]


class Judging(SnapshotTest):
    def test_a_disk_that_was_replaced_under_its_name(self) -> None:
        self.take("--disk", "disk,ro")
        (self.directory / "new").write_bytes(OTHER)
        (self.directory / "new").rename(self.directory / "disk")
        self.assert_refused("disk is not what it had")
        self.assertIn("wrong sector", self.attempt("--allow-changed-disks").stdout)

    def test_one_byte_is_enough_even_with_the_time_put_back(self) -> None:
        disk = self.directory / "disk"
        os.truncate(disk, 1 << 30)
        self.take("--disk", "disk,ro")
        times = disk.stat()
        for byte, status in (b"\1", 125), (b"\0", 0):
            with disk.open("r+b") as file:
                os.pwrite(file.fileno(), byte, 777_777_777)
            os.utime(disk, ns=(times.st_atime_ns, times.st_mtime_ns))
            self.assertEqual(self.attempt().returncode, status)

    def test_records_that_end_with_their_own_crc_32_are_told_apart(self) -> None:
        first, second = (DISK + text + zlib.crc32(text).to_bytes(4, "little")
                         for text in (b"a" * 508, b"b" * 508))
        self.assertEqual(zlib.crc32(first), zlib.crc32(second))
        (self.directory / "disk").write_bytes(first)
        self.take("--disk", "disk,ro")
        (self.directory / "disk").write_bytes(second)
        self.assert_refused("disk has changed since")

    def test_disks_in_the_other_order(self) -> None:
        (self.directory / "other").write_bytes(OTHER)
        self.take("--disk", "disk,ro", "--disk", "other,ro")
        self.assert_refused("other was the guest's disk1, and is given as its disk0",
                            "--disk", "other,ro", "--disk", "disk,ro")

    def test_a_true_copy_loads_wherever_its_holes_are_and_a_later_one_does_not(self) -> None:
        disk = self.directory / "disk"
        os.truncate(disk, 3 * MIB + 100)
        self.take("--disk", "disk")
        (self.directory / "full").write_bytes(disk.read_bytes())
        self.restore()
        shutil.copy(disk, self.directory / "later")
        self.assert_refused("later is not what it had", "--disk", "later")
        self.assertEqual(self.attempt("--disk", "full").stderr, "")

    def test_a_disk_that_is_provably_unchanged_is_not_read(self) -> None:
        (self.directory / "disk").write_bytes(DISK + random.randbytes(16 * MIB))
        self.take("--disk", "disk,ro")

        def bytes_read() -> int:
            vmm = self.start("run", "--restore", "snap")
            ask(vmm)
            return int(Path(f"/proc/{vmm.process.pid}/io").read_text().split()[1])

        self.assertLess(bytes_read(), 8 * MIB)
        (self.directory / "disk").touch()
        self.assertGreater(bytes_read(), 16 * MIB)

    def test_firecrackers_route_judges_too(self) -> None:
        files = {"snapshot_path": "snap", "mem_file_path": "memory"}
        vmm = self.boot("--disk", "disk")
        vmm.patch("/vm", {"state": "Paused"})
        vmm.put("/snapshot/create", files)
        shutil.copy(self.directory / "disk", self.directory / "copy")
        vmm.patch("/vm", {"state": "Resumed"})
        ask(vmm), ask(vmm)
        vmm.kill()

        vmm = self.firecracker()
        self.assertIn("has changed since", vmm.refusal("PUT", "/snapshot/load", files))
        (self.directory / "copy").rename(self.directory / "disk")
        vmm.put("/snapshot/load", {**files, "resume_vm": True})
        ask(vmm)


class Keeping(SnapshotTest):
    def copies(self) -> list[Path]:
        return list(self.file.parent.glob("snap.disk0-*.img"))

    def save_and_run_on(self, *arguments: str, disk: str = "disk") -> Vmm:
        vmm = self.boot("--disk", disk)
        self.save(vmm, *arguments, str(self.file))
        ask(vmm), ask(vmm)
        return vmm

    def test_clones_of_a_vm_that_runs_on_each_get_a_file(self) -> None:
        os.truncate(self.directory / "disk", (1 << 30) + 100)
        vmm = self.save_and_run_on()
        results = [self.attempt(), self.attempt()]
        ask(vmm)
        vmm.kill()
        newer = (self.directory / "disk").open("rb").read(len(DISK))
        results.append(self.attempt())
        self.assertEqual((self.directory / "disk").open("rb").read(len(DISK)), newer)
        (self.directory / "disk").unlink()
        results.append(self.attempt())

        self.assertEqual([(each.returncode, len(reports(each.stdout))) for each in results],
                         [(0, 1)] * 4)
        self.assertCountEqual([Path(re.findall(r"that is now (.*), which", each.stderr)[0])
                               for each in results], self.copies())
        for path in self.file, *self.copies():
            self.assertLess(path.stat().st_blocks * 512, MIB)

    def test_without_them_the_snapshot_is_refused(self) -> None:
        self.save_and_run_on("--disks", "leave").kill()
        self.assert_refused("disk has changed since")

    def test_they_do_not_let_an_output_destroy_the_original(self) -> None:
        self.save_and_run_on().kill()
        newer = (self.directory / "disk").read_bytes()
        for output in "--stats", "--console":
            self.assert_refused(f"is also the file of {output}", output, "disk")
        self.assertEqual(((self.directory / "disk").read_bytes(), self.copies()), (newer, []))

    def test_a_disk_that_has_lost_its_name_is_kept_or_the_snapshot_fails(self) -> None:
        for disk in "disk", "disk,ro":
            (self.directory / "disk").write_bytes(DISK)
            vmm = self.boot("--disk", disk)
            (self.directory / "new").write_bytes(OTHER)
            (self.directory / "new").rename(self.directory / "disk")
            self.assertIn("--disks keep", vmm.command("snapshot", "--stop", "snap").stderr)
            self.save(vmm, "--stop", "--disks", "keep", "snap")
            self.assertEqual(vmm.wait(), 0)
            self.restore()

    def test_only_one_clone_gets_a_disk_that_is_unchanged(self) -> None:
        vmm = self.boot("--disk", "disk")
        self.save(vmm, "--stop", "--disks", "keep", "snap")
        self.assertEqual(vmm.wait(), 0)
        clones = [subprocess.Popen([binary(), "run", "--restore", self.file], text=True,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   stderr=subprocess.DEVNULL) for _ in range(3)]
        for clone in clones:
            self.addCleanup(clone.kill)
        for clone in clones:
            self.assertEqual(len(reports(clone.communicate("rq", PATIENCE)[0])), 1)
        self.assertEqual(len(self.copies()), 2)

    def test_a_clone_on_its_copy_can_be_saved_in_turn(self) -> None:
        self.save_and_run_on().kill()
        clone = self.start("run", "--api-sock", "api.sock", "--restore", "snap")
        last = ask(clone)
        self.save(clone, "--stop", "again")
        self.assertEqual(clone.wait(), 0)
        self.file = self.directory / "again"
        self.assertGreater(self.restore().round, last.round)

    def test_what_is_refused_leaves_no_file(self) -> None:
        self.save_and_run_on().kill()
        self.assert_refused("has changed since.*\n.*leave --disk out", "--disk", "disk")
        snapshot = Snapshot.parse(self.file.read_bytes())
        kept = snapshot.memory[4 * MIB:][:len(DISK)]
        self.assertIn(digest(kept).to_bytes(8, "little"), snapshot.get("CONF"))
        snapshot.memory = snapshot.memory[:4 * MIB] + kept[::-1] + snapshot.memory[4 * MIB + 4096:]
        snapshot.write(self.file)
        self.assert_refused("its disk0 has the wrong checksum")
        self.assertEqual(self.copies(), [])

    def test_blocks_are_shared_where_the_file_system_can(self) -> None:
        image, mount = self.directory / "xfs.img", self.directory / "xfs"
        image.touch()
        os.truncate(image, 300 * MIB)
        mount.mkdir()
        if subprocess.run(f"PATH=$PATH:/sbin; mkfs.xfs -q {image} && mount -o loop {image} {mount}",
                          shell=True, capture_output=True, timeout=PATIENCE).returncode:
            self.skipTest("it takes root, mkfs.xfs and a loop device to mount XFS")
        self.addCleanup(subprocess.run, ["umount", "--lazy", mount], timeout=PATIENCE)
        # Two copies would not fit.
        (mount / "disk").write_bytes(DISK + b"x" * (140 * MIB + 100))
        self.file = mount / "snap"
        self.save_and_run_on(disk="xfs/disk")
        self.restore()
        self.assertEqual(self.copies()[0].read_bytes()[-101:], b"x" * 101)
