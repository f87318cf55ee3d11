# SPDX-License-Identifier: Apache-2.0
"""Snapshots in two files, as Firecracker's clients use them: raw memory, diffs, and links."""

import os
import random
import shutil
import subprocess
from pathlib import Path

from support.api import PATIENCE, wait_until
from support.snapshot_file import Snapshot
from support.snapshots import DISK, MIB, PAGE, PairTest, ask, data_pages, merge


class Diffs(PairTest):
    SECONDS = 3

    def test_the_memory_file_is_the_ram_and_nothing_else(self) -> None:
        vmm = self.boot_toggler()
        self.toggle(vmm, 3)
        self.create(vmm, "base")
        self.save(vmm)
        self.assertEqual(self.read("base.mem"), Snapshot.parse(self.file.read_bytes()).memory)
        self.assertEqual(self.read("base.mem")[(self.FIRST + 3) * PAGE], 1)
        self.assertLess(len(self.read("base")), 64 << 10)

    def test_a_diff_has_the_pages_that_changed_even_to_zeroes(self) -> None:
        vmm = self.boot_toggler(track_dirty_pages=True)
        self.assertTrue(vmm.get("/machine-config")["track_dirty_pages"])
        self.toggle(vmm, 1, 2, 3)
        self.create(vmm, "base", "Diff")
        self.toggle(vmm, 2, 9)
        self.save(vmm)  # one file, which the chain passes over
        self.create(vmm, "one", "Diff", sync_snapshot_files=False)
        self.create(vmm, "none", "Diff")
        self.create(vmm, "full")
        self.assertEqual(data_pages(self.directory / "one.mem"), [self.FIRST + 2, self.FIRST + 9])
        self.assertEqual(data_pages(self.directory / "none.mem"), [])
        merge(self.directory, "base.mem", "one.mem", "none.mem")
        self.assertTrue(self.read("base.mem") == self.read("full.mem"))
        self.assertEqual(self.toggle(self.load("none", "base.mem"), 1, 2, 9), "010")

    def test_a_clone_writes_diffs_with_the_log_and_without(self) -> None:
        vmm = self.boot_toggler()
        self.toggle(vmm, 1, 2)
        self.create(vmm, "base")
        for tracks in True, False:
            vmm = self.load("base", "base.mem", track_dirty_pages=tracks)
            self.toggle(vmm, 2, 5)
            self.create(vmm, f"diff{tracks}", "Diff")
            self.create(vmm, "full")
            self.assertLess(len(data_pages(self.directory / f"diff{tracks}.mem")), 16)
            shutil.copy(self.directory / "base.mem", self.directory / "merged")
            merge(self.directory, "merged", f"diff{tracks}.mem")
            self.assertTrue(self.read("merged") == self.read("full.mem"))

    def test_a_diff_onto_its_base_is_merged_but_never_under_a_clone(self) -> None:
        vmm = self.boot_toggler(track_dirty_pages=True)
        self.toggle(vmm, 1)
        self.create(vmm, "base")
        inode = (self.directory / "base.mem").stat().st_ino
        self.toggle(vmm, 2)
        self.create(vmm, "base", "Diff")
        self.assertEqual((self.directory / "base.mem").stat().st_ino, inode)

        vmm = self.load("base", "base.mem", enable_diff_snapshots=True)
        with (self.directory / "base.mem").open("rb") as mapped:
            before = mapped.read()
            self.assertEqual(self.toggle(vmm, 2, 3), "01")
            self.create(vmm, "base", "Diff")
            self.assertTrue(os.pread(mapped.fileno(), len(before), 0) == before)
        self.assertEqual(self.toggle(self.load("base", "base.mem"), 1, 2, 3), "010")

    def test_a_failure_loses_no_page_for_the_next_diff(self) -> None:
        vmm = self.boot_toggler(track_dirty_pages=True)
        self.create(vmm, "base")
        self.toggle(vmm, *range(1, 65))
        small = self.mount("-t", "tmpfs", "-o", "size=128k", "tmpfs", "small")
        self.assertIn("no space left", self.refuse_create(vmm, "small/diff", "Diff"))
        self.assertEqual(list(small.iterdir()), [])
        self.create(vmm, "diff", "Diff")
        self.assertEqual(len(data_pages(self.directory / "diff.mem")), 64)

    def test_large_blocks_are_filled_with_what_the_guest_has(self) -> None:
        vmm = self.boot_toggler(track_dirty_pages=True)
        self.toggle(vmm, 1)
        self.create(vmm, "base")
        self.toggle(vmm, 2)
        huge = self.mount("-t", "tmpfs", "-o", "huge=always", "tmpfs", "huge")
        self.create(vmm, "huge/diff", "Diff")
        if len(data_pages(huge / "diff.mem")) == 1:
            self.skipTest("the host has no huge page to spare")
        # The same for a file of the right size, which a diff is merged into.
        (huge / "next.mem").touch()
        os.truncate(huge / "next.mem", 34 * MIB)
        self.toggle(vmm, 3)
        self.create(vmm, "huge/next", "Diff")
        merge(self.directory, "base.mem", "huge/diff.mem", "huge/next.mem")
        self.assertEqual(self.toggle(self.load("huge/next", "base.mem"), 1, 2, 3), "000")

    def test_a_memory_file_that_is_not_the_snapshots_is_refused(self) -> None:
        vmm = self.boot_toggler(track_dirty_pages=True)
        self.toggle(vmm, *range(1, 100))
        self.create(vmm, "base")
        for name, page in ("one", 200), ("two", 201):
            self.toggle(vmm, page)
            self.create(vmm, name, "Diff")
        self.create(vmm, "later")
        self.assertIn("a diff cannot go into one file", vmm.refusal("PUT", "/snapshot/create", {
            "snapshot_path": "same", "mem_file_path": "same", "snapshot_type": "Diff"}))
        shutil.copyfile(self.directory / "base.mem", self.directory / "gap.mem")
        merge(self.directory, "gap.mem", "two.mem")
        vmm = self.fresh()
        for state, memory in ("two", "two.mem"), ("two", "base.mem"), ("two", "gap.mem"):
            self.assertIn("lacks the base or one of the diffs", vmm.refusal(
                "PUT", "/snapshot/load", {"snapshot_path": state, "mem_file_path": memory}))
        if "user.vmm.digest" not in os.listxattr(self.directory / "later.mem"):
            self.skipTest("this file system has no extended attributes")
        # It has every page of the base, so only its label tells.
        self.assertIn("belongs to another snapshot", vmm.refusal(
            "PUT", "/snapshot/load", {"snapshot_path": "base", "mem_file_path": "later.mem"}))
        merge(self.directory, "base.mem", "one.mem", "two.mem")
        self.load("later", "base.mem")

    def large_disk(self) -> Path:
        disk = self.directory / "disk"
        disk.write_bytes(disk.read_bytes() + random.Random(1).randbytes(3 * MIB))
        return disk

    def megabytes_read_in_a_cycle(self, *flags: str) -> list[int]:
        """By a snapshot, by its load with a copy of the disk, and by that clone's first diff."""
        disk = self.large_disk()
        vmm = self.boot("--disk", "disk", *flags)
        before = self.bytes_read(vmm)
        self.create(vmm, "base")
        amounts = [self.bytes_read(vmm) - before]
        vmm.kill()
        os.rename(shutil.copy(disk, self.directory / "copy"), disk)
        vmm = self.fresh(*flags)
        vmm.put("/snapshot/load", {"snapshot_path": "base", "mem_file_path": "base.mem"})
        amounts.append(self.bytes_read(vmm))
        self.create(vmm, "one", "Diff")
        return [amount // MIB for amount in (*amounts, self.bytes_read(vmm) - amounts[1])]

    def test_a_clone_reads_a_copied_drive_only_once(self) -> None:
        self.assertEqual(self.megabytes_read_in_a_cycle(), [3, 3, 0])

    def test_or_never_if_it_is_to_be_trusted(self) -> None:
        self.assertEqual(self.megabytes_read_in_a_cycle("--allow-changed-disks"), [0, 0, 0])

    def test_a_drive_that_was_trusted_has_no_checksum_to_check_or_to_hand_on(self) -> None:
        vmm = self.boot("--disk", "disk", "--allow-changed-disks")
        self.create(vmm, "base")
        vmm.kill()
        vmm = self.load("base", "base.mem", resume_vm=False)
        self.save(vmm)
        vmm.kill()
        os.truncate(self.directory / "disk", 0)
        self.restore()  # with the disk that it has kept
        os.truncate(self.directory / "disk", len(DISK))
        self.assertIn("has no checksum", self.fresh().refusal(
            "PUT", "/snapshot/load", {"snapshot_path": "base", "mem_file_path": "base.mem"}))

    def test_a_chain_under_disk_traffic_and_a_drive_that_has_grown(self) -> None:
        disk = self.large_disk()
        vmm = self.fresh()
        boot = {"kernel_image_path": shutil.copy(self.guest, self.directory), "boot_args": "x"}
        vmm.put("/boot-source", boot)
        vmm.put("/machine-config", {"vcpu_count": 2, "mem_size_mib": 8, "track_dirty_pages": True})
        vmm.put("/drives/d", {"drive_id": "d", "path_on_host": "disk", "is_root_device": False})
        vmm.put("/actions", {"action_type": "InstanceStart"})
        for number in range(11):
            vmm.patch("/vm", {"state": "Resumed"})
            last = ask(vmm)
            read = self.bytes_read(vmm)
            self.create(vmm, f"s{number}", "Diff")
        self.assertLess(self.bytes_read(vmm) - read, 2 * MIB, "it has read the whole disk again")
        vmm.kill()
        merge(self.directory, *(f"s{number}.mem" for number in range(11)))
        os.unlink(boot["kernel_image_path"])
        os.truncate(disk, 8 * MIB)
        vmm = self.load("s10", "s0.mem")
        self.assertGreater(ask(vmm).round, last.round)
        self.assertEqual(vmm.get("/vm/config")["boot-source"], boot)


class InPlace(PairTest):
    SECONDS = 2

    def test_a_link_and_a_mount_get_the_snapshot(self) -> None:
        vmm = self.boot_toggler()
        for suffix in "", ".mem":
            (self.directory / f"outside{suffix}").touch()
            os.link(self.directory / f"outside{suffix}", self.directory / f"link{suffix}")
        self.toggle(vmm, 1)
        self.create(vmm, "link")
        self.toggle(vmm, 1, 2)
        self.create(vmm, "link")
        self.create(vmm, "full")
        self.assertTrue(self.read("outside.mem") == self.read("full.mem"))
        self.assertEqual(self.toggle(self.load("outside", "outside.mem"), 1, 2), "10")

        vmm = self.boot_toggler()
        for suffix in "", ".mem":
            (self.directory / f"bound{suffix}").touch()
            self.mount("--bind", f"outside{suffix}", f"bound{suffix}")
        self.toggle(vmm, 7)
        self.create(vmm, "bound")
        vmm = self.load("outside", "outside.mem")
        self.assertEqual(self.toggle(vmm, 7, 2), "01")
        self.assertIn("memory of a running clone", self.refuse_create(vmm, "bound"))

    def test_a_clone_keeps_the_files_that_are_linked_into_its_jail(self) -> None:
        vmm = self.boot_toggler()
        self.create(vmm, "base")
        before = self.read("base"), self.read("base.mem")
        for suffix in "", ".mem":
            os.link(self.directory / f"base{suffix}", self.directory / f"link{suffix}")
        vmm = self.load("link", "link.mem")
        self.toggle(vmm, 4)
        self.create(vmm, "link")
        wait_until(lambda: "its other links keep the old snapshot" in vmm.err, "the warning")
        self.assertTrue((self.read("base"), self.read("base.mem")) == before)
        self.assertEqual(self.toggle(self.load("link", "link.mem"), 4), "0")

    def test_a_file_that_a_handler_reads_is_replaced_and_the_launchers_own_is_not(self) -> None:
        vmm = self.boot_toggler(track_dirty_pages=True)
        self.create(vmm, "base")
        for page, mode, is_written in (1, "rb", False), (2, "r+b", True):
            self.toggle(vmm, page)
            with (self.directory / "base.mem").open(mode) as file:
                self.create(vmm, "base", "Diff")
                self.assertEqual(os.pread(file.fileno(), 1, (self.FIRST + page) * PAGE)[0],
                                 is_written)
        self.assertEqual(self.toggle(self.load("base", "base.mem"), 1, 2), "00")
        self.assertRaises(subprocess.CalledProcessError, merge, self.directory, "base.mem",
                          "base.mem")

    def test_a_lack_of_space_leaves_both_files_as_they_were(self) -> None:
        vmm = self.boot_toggler(track_dirty_pages=True)
        small = self.mount("-t", "tmpfs", "-o", "size=512k", "tmpfs", "small")
        self.create(vmm, "small/base")
        before = self.read("small/base"), self.read("small/base.mem")
        for suffix in "", ".mem":
            os.link(small / f"base{suffix}", small / f"link{suffix}")
        self.toggle(vmm, *range(1, 200))
        for kind in "Full", "Diff":
            self.assertIn("no space left", self.refuse_create(vmm, "small/link", kind))
            self.assertTrue((self.read("small/base"), self.read("small/base.mem")) == before)

    def test_one_file_is_still_replaced_so_that_a_link_is_a_backup(self) -> None:
        vmm = self.boot_toggler()
        self.file.write_bytes(b"old")
        os.link(self.file, self.directory / "backup")
        self.save(vmm)
        self.assertEqual(self.read("backup"), b"old")

    def test_a_drive_is_never_a_target(self) -> None:
        vmm = self.boot("--disk", "disk")
        os.link(self.directory / "disk", self.directory / "link.mem")
        self.assertIn("is also the file of --disk", self.refuse_create(vmm, "link"))


class Pause(PairTest):
    SECONDS = 1

    def test_kvmclock_tells_the_guest_that_it_has_stood_still(self) -> None:
        symbols = subprocess.run(["nm", self.guest], text=True, capture_output=True, check=True,
                                 timeout=PATIENCE).stdout
        clock = next(int(line.split()[0], 16) for line in symbols.splitlines()
                     if line.endswith(" kvmclock"))
        vmm = self.boot()
        told = []
        for _ in range(2):
            self.create(vmm, "snap")
            told.append(bool(Path(self.directory, "snap.mem").read_bytes()[clock + 29] & 2))
            vmm.patch("/vm", {"state": "Resumed"})
            ask(vmm)
        self.assertEqual(told, [False, True])
