# SPDX-License-Identifier: Apache-2.0
"""Snapshots of the guest of tests/guests/x86_snapshot.c, on this machine's own KVM."""

import lzma
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

from support.api import PATIENCE, Vmm, binary
from support.snapshot_file import HEADER_SIZE, Snapshot
from support.snapshots import DISK, MIB, SnapshotTest, ask, reports

VERSION_1 = Path(__file__).with_name("snapshot-v1-x86.xz")


class Restoring(SnapshotTest):
    SECONDS = 5

    def test_a_guest_that_writes_its_disk_goes_on_from_any_directory(self) -> None:
        for transport in "pci", "mmio":
            (self.directory / "disk").write_bytes(DISK)
            before = self.take("--disk", "disk", "--transport", transport, "--cpus", "2", "--rng",
                               "--balloon", "--pebs=model")
            self.assertGreater(self.restore(cwd="/").round, before.round)

    def test_the_vm_runs_on_and_the_name_is_the_callers(self) -> None:
        vmm = self.boot("--disk", "disk,ro")
        elsewhere = self.directory / "sub \"é"
        elsewhere.mkdir()
        subprocess.run([binary(), "snapshot", "--api-sock", vmm.socket, "a,b"], cwd=elsewhere,
                       check=True, timeout=PATIENCE)
        self.assertEqual(vmm.get("/")["state"], "Running")
        ask(vmm)
        self.file = elsewhere / "a,b"
        self.assertEqual(self.file.stat().st_mode & 0o777, 0o600)
        self.restore()

    def test_a_paused_vm_stays_paused(self) -> None:
        vmm = self.boot("--disk", "disk")
        vmm.patch("/vm", {"state": "Paused"})
        self.save(vmm)
        self.assertEqual(vmm.get("/")["state"], "Paused")
        vmm.kill()
        self.restore()

    def test_each_clone_has_a_generation_of_its_own(self) -> None:
        first = self.take()
        self.assertEqual(len({first.generation, self.restore().generation,
                              self.restore().generation}), 3)

    def test_the_clock_has_moved_on_by_the_time_between(self) -> None:
        start = time.time_ns()
        before = self.take()
        time.sleep(0.5)  # the time between
        elapsed = self.restore().ns - before.ns
        self.assertTrue(0.5e9 <= elapsed <= time.time_ns() - start, elapsed)

    def test_memory_is_sparse_and_mapped_and_untouched_pages_stay_so(self) -> None:
        for backing in "anonymous", "memfd":
            self.take("--memory", "4G", "--memory-backing", backing)
            self.assertLess(self.file.stat().st_blocks * 512, MIB)
        vmm = self.start("run", "--api-sock", "api.sock", "--restore", "snap")
        ask(vmm)
        self.save(vmm, "again")
        maps = Path(f"/proc/{vmm.process.pid}/smaps").read_text()
        size, resident = re.findall(r"rw-p .*/snap\nSize: +(\d+)(?:.*\n)+?Rss: +(\d+)", maps)[0]
        self.assertEqual(int(size), 4 << 20)
        self.assertLess(int(resident), 16 << 10)

    def test_a_backing_that_is_asked_for_gets_a_copy(self) -> None:
        self.take()
        for backing in "anonymous", "memfd":
            vmm = self.start("run", "--restore", "snap", "--memory-backing", backing)
            ask(vmm)
            self.assertNotIn(str(self.file), Path(f"/proc/{vmm.process.pid}/maps").read_text())

    def test_a_restored_vm_can_replace_the_file_under_itself_and_its_clones(self) -> None:
        (self.directory / "initrd").write_bytes(untouched := random.randbytes(100_000))
        self.take("--initrd", "initrd", "--disk", "disk,ro")
        (self.directory / "link").symlink_to("snap")
        clone = self.enterContext(subprocess.Popen(
            [binary(), "run", "--restore", self.file], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, text=True))
        self.addCleanup(clone.kill)
        vmm = self.start("run", "--api-sock", "api.sock", "--restore", "snap")
        last = ask(vmm)
        self.save(vmm, "link")
        ask(vmm)
        self.assertEqual(len(reports(clone.communicate("rq", PATIENCE)[0])), 1)
        self.assertIn(untouched, self.file.read_bytes())
        self.assertGreater(self.restore().round, last.round)

    def test_the_hosts_side_can_be_given_anew(self) -> None:
        self.take("--disk", "disk", "--vsock", "v", "--pebs=model", "--pin-limit", "1M")
        (self.directory / "disk").rename(self.directory / "moved")
        vmm = self.start("run", "--restore", "snap", "--disk", "moved", "--vsock", "w",
                         "--pin-limit", "256K", "--stats", "stats", "--kernel", "gone",
                         "--memory", "4")
        ask(vmm)
        self.assertEqual([path.name for path in self.directory.glob("[vw]")], ["w"])
        vmm.process.communicate(b"q", PATIENCE)
        self.assertRegex((self.directory / "stats").read_text(), r'"limit_bytes": 262144')

    def test_version_1_still_loads(self) -> None:
        """The sections that describe the host's CPU come from this one. All else is as it was."""
        self.take("--pebs=model")
        own = Snapshot.parse(self.file.read_bytes())
        old = Snapshot.parse(lzma.decompress(VERSION_1.read_bytes()))
        for tags in (("CPID",), ("TSCF",), ("VCPU", "NEST"), ("VCPU", "XSAV")):
            old.put(own.get("ARCH", *tags), "ARCH", *tags)
        marks = (0xc0000082, 0x4b564d01)
        msrs = old.get("ARCH", "VCPU", "MSRS")
        kept = [msrs[at:at + 12] for at in range(4, len(msrs), 12)
                if int.from_bytes(msrs[at:at + 4], "little") in marks]
        old.put(len(kept).to_bytes(4, "little") + b"".join(kept), "ARCH", "VCPU", "MSRS")
        self.assertEqual(old.version, 1)
        options = "--disk", "disk,ro", "--vsock", "v"
        old.write(self.file)
        self.assertGreater(self.restore(*options).round, 100)
        self.assertIn("version 1 cannot tell", self.attempt(*options).stderr)
        old.write(self.file, self.directory / "memory")
        for copied in (), ("--memory-backing", "memfd"):
            self.assertGreater(self.restore(*options, *copied, "--restore-memory", "memory").round,
                               100)


class Refusing(SnapshotTest):
    SECONDS = 5

    def test_a_file_that_is_cut_or_damaged(self) -> None:
        self.take()
        good = self.file.read_bytes()

        def flipped(at: int) -> bytes:
            return good[:at] + bytes([good[at] ^ 0x10]) + good[at:][1:]

        for data, cause in [
                (b"", "is empty"), (DISK, "not a snapshot"), (good[:5], "cut short"),
                (good[:1000], "cut short: it has 1000 bytes"), (good[:-1], "cut short"),
                (good + b"\0", "too long"), (flipped(33), "header has the wrong checksum"),
                (flipped(HEADER_SIZE + 500), "state has the wrong checksum"),
                (flipped(8), "damaged, or of the newer version 18"),
                (good[:-MIB] + bytes(MIB), "its end is missing")]:
            with self.subTest(cause):
                self.file.write_bytes(data)
                self.assert_refused(cause)
        self.file.unlink()
        self.assert_refused("no such file")
        os.mkfifo(self.file)
        self.assert_refused("not a regular file")

    def test_a_newer_version_or_another_cpu(self) -> None:
        self.take()
        good = self.file.read_bytes()

        def refused(cause: str, snapshot: Snapshot) -> None:
            snapshot.write(self.file)
            self.assert_refused(cause)

        def with_leaf_1(offset: int, bits: int) -> Snapshot:
            snapshot = Snapshot.parse(good)
            leaves = snapshot.get("ARCH", "CPID")
            leaf = next(at for at in range(4, len(leaves), 28) if leaves[at:at + 4] == b"\1\0\0\0")
            leaves[leaf + offset] ^= bits
            snapshot.put(leaves, "ARCH", "CPID")
            return snapshot

        refused("another kind of CPU: .* model .*, and this is", with_leaf_1(12, 0x10))
        refused("lacks the features 0x10000 of CPUID 0x1.0, ECX", with_leaf_1(22, 0x01))
        for field, value, cause in (("version", 3, "is of the newer version 3"),
                                    ("architecture", 183, "another architecture")):
            snapshot = Snapshot.parse(good)
            setattr(snapshot, field, value)
            refused(cause, snapshot)

        # Another stepping, and a host with a feature more, will do.
        for snapshot in with_leaf_1(12, 0x01), with_leaf_1(22, 0x20):
            snapshot.write(self.file)
            self.restore()

    def test_state_that_has_the_right_checksum_and_is_not_valid(self) -> None:
        self.take("--disk", "disk,ro")
        good = self.file.read_bytes()
        for tags, change in [
                (("DEVS", "UART"), lambda old: old[:-4] + b"\xff\xff\0\0"),
                (("DEVS", "UART"), lambda old: old + b"\0"),
                (("ARCH", "CMOS"), lambda old: b"\x80" + old[1:]),
                (("DEVS", "VIRT"), lambda old: old[:38] + b"\xf0" * 8 + old[46:]),
                (("CONF",), lambda old: old.replace(b"\4\0\0\0cpus", b"\4\0\0\0user"))]:
            snapshot = Snapshot.parse(good)
            snapshot.put(change(snapshot.get(*tags)), *tags)
            snapshot.write(self.file)
            self.assert_refused(f"not valid in the section {tags[-1]}")

    def test_a_disk_that_is_missing_or_different_or_in_use(self) -> None:
        self.take("--disk", "disk")
        disk = self.directory / "disk"
        shutil.copy(disk, self.directory / "copy")
        (self.directory / "large").write_bytes(2 * DISK)
        self.assert_refused("large has 8192 bytes .* had 4096", "--disk", "large")
        self.assert_refused("disk had other features", "--disk", "copy,ro")
        self.assert_refused("has 1 of --disk, not 2", "--disk", "copy", "--disk", "large")

        running = self.start("run", "--restore", "snap")
        ask(running)
        self.assert_refused("in use by another guest.*\n.*use a copy")
        running.kill()
        self.assert_refused("disk has changed since")
        insisted = self.attempt("--allow-changed-disks")
        self.assertIn("wrong sector", insisted.stdout)
        self.assertRegex(insisted.stderr, "warning: .*has changed since")

        disk.unlink()
        self.assert_refused(f"its disk {disk} is missing")
        self.restore("--disk", "copy")

    def test_another_machine(self) -> None:
        self.take()
        for option in "--cpus=2", "--memory=8", "--rng", "--vsock=v", "--share=.", "--pebs=model":
            self.assert_refused(option.split("=")[0] + " is not as it was", option)
        self.assert_refused("a command needs the built-in init", "--", "true")


class Writing(SnapshotTest):
    SECONDS = 5

    def assert_fails(self, vmm: Vmm, name: str, cause: str) -> None:
        result = vmm.command("snapshot", "--stop", name)
        self.assertEqual(result.returncode, 125)
        self.assertRegex(result.stderr, "cannot take a snapshot: .*" + cause)
        ask(vmm)

    def test_places_where_it_cannot_go(self) -> None:
        vmm = self.boot("--disk", "disk")
        self.assert_fails(vmm, "nowhere/snap", "no such file")
        self.assert_fails(vmm, ".", "not a regular file")
        self.assert_fails(vmm, "api.sock", "not a regular file")
        self.assert_fails(vmm, "disk", "is also the file of --disk")
        self.assert_fails(vmm, "x" * 300, "too long")
        resource.prlimit(vmm.process.pid, resource.RLIMIT_FSIZE, (MIB, MIB))
        self.assert_fails(vmm, "snap", "too large\n.*ulimit -f")
        self.assertEqual(list(self.directory.glob(".*")), [])

    def test_a_crash_leaves_the_previous_file_and_nothing_else(self) -> None:
        (self.directory / "initrd").write_bytes(b"\1" * 32 * MIB)
        self.take()
        previous = self.file.read_bytes()

        def is_half_written(vmm: Vmm) -> bool:
            for link in Path(f"/proc/{vmm.process.pid}/fd").iterdir():
                try:
                    if "/#" in os.readlink(link) and 0 < link.stat().st_blocks * 512 < 32 * MIB:
                        return True
                except FileNotFoundError:
                    pass
            return False

        # Step it along, and kill it when it is caught in the act.
        vmm = self.boot("--memory", "128M", "--initrd", "initrd")
        while True:
            with subprocess.Popen([binary(), "snapshot", "--api-sock", vmm.socket, self.file],
                                  stderr=subprocess.PIPE, text=True) as client:
                while client.poll() is None:
                    vmm.process.send_signal(signal.SIGSTOP)
                    os.waitpid(vmm.process.pid, os.WUNTRACED)
                    if is_half_written(vmm):
                        vmm.kill()
                        client.wait(PATIENCE)
                    vmm.process.send_signal(signal.SIGCONT)
                    time.sleep(0.0002)
            if client.returncode:
                break
            previous = self.file.read_bytes()
        self.assertEqual((client.returncode, vmm.wait()), (125, -signal.SIGKILL))
        self.assertTrue(self.file.read_bytes() == previous)
        self.assertEqual(list(self.directory.glob(".*")), [])
        self.restore()

    def test_a_shared_directory_is_refused_by_name(self) -> None:
        (self.directory / "shared").mkdir()
        self.assert_fails(self.boot("--share", "shared"), "snap", "shares the directory shared")


class Firecracker(SnapshotTest):
    SECONDS = 3
    FILES = {"snapshot_path": "snap", "mem_file_path": "memory"}
    LOAD = {"snapshot_path": "snap",
            "mem_backend": {"backend_type": "File", "backend_path": "memory"}}

    def boot_and_pause(self) -> Vmm:
        vmm = self.firecracker()
        self.assertIn("before starting", vmm.refusal("PUT", "/snapshot/create", self.FILES))
        vmm.put("/boot-source", {"kernel_image_path": self.guest})
        vmm.put("/machine-config", {"vcpu_count": 2, "mem_size_mib": 6})
        vmm.put("/drives/data", {"drive_id": "data", "path_on_host": "disk",
                                 "is_root_device": False, "cache_type": "Writeback"})
        vmm.put("/vsock", {"guest_cid": 7, "uds_path": "v"})
        self.assertIn("once vsock has been", vmm.refusal("PUT", "/snapshot/load", self.LOAD))
        vmm.put("/actions", {"action_type": "InstanceStart"})
        ask(vmm)
        self.assertIn("pause it first", vmm.refusal("PUT", "/snapshot/create", self.FILES))
        self.assertIn("after starting", vmm.refusal("PUT", "/snapshot/load", self.LOAD))
        vmm.patch("/vm", {"state": "Paused"})
        return vmm

    def test_create_and_load(self) -> None:
        vmm = self.boot_and_pause()
        shutil.copy(self.directory / "disk", self.directory / "other")
        vmm.patch("/drives/data", {"drive_id": "data", "path_on_host": "other",
                                   "rate_limiter": {"ops": {"size": 9999, "refill_time": 1}}})
        vmm.put("/snapshot/create", {**self.FILES, "snapshot_type": "Full"})
        drives = vmm.get("/vm/config")["drives"]
        vmm.kill()
        (self.directory / "disk").unlink()

        vmm = self.firecracker()
        vmm.put("/snapshot/load", {**self.LOAD, "vsock_override": {"uds_path": "w"}})
        self.assertEqual(vmm.get("/")["state"], "Paused")
        config = vmm.get("/vm/config")
        self.assertEqual(config["drives"], drives)
        self.assertEqual(config["vsock"], {"guest_cid": 7, "uds_path": "w"})
        self.assertEqual(config["machine-config"]["vcpu_count"], 2)
        self.assertTrue((self.directory / "w").is_socket())
        vmm.patch("/drives/data", {"drive_id": "data", "path_on_host": "other"})
        for state, memory in ("memory", "new"), ("new", "snap"):
            self.assertIn("was restored from", vmm.refusal(
                "PUT", "/snapshot/create", {"snapshot_path": state, "mem_file_path": memory}))
        vmm.put("/snapshot/create", self.FILES)
        vmm.kill()

        vmm = self.firecracker()
        vmm.put("/snapshot/load", {**self.FILES, "resume_vm": True, "clock_realtime": True})
        ask(vmm)

    def test_what_is_refused_leaves_the_process_fresh(self) -> None:
        vmm = self.boot_and_pause()
        vmm.put("/snapshot/create", {**self.FILES, "mem_file_path": "earlier"})
        vmm.patch("/vm", {"state": "Resumed"})
        ask(vmm)
        vmm.patch("/vm", {"state": "Paused"})
        vmm.put("/snapshot/create", self.FILES)
        vmm.kill()
        self.assert_refused("--restore-memory")

        vmm = self.firecracker()
        for change, cause in [
                ({"mem_backend": {"backend_type": "Uffd", "backend_path": "s"}},
                 "cannot (reach its page-fault handler|create a userfaultfd)"),
                ({"mem_file_path": "memory"}, "exactly one"),
                ({"mem_backend": None, "mem_file_path": "earlier"}, "belongs to another snapshot"),
                ({"mem_backend": None, "mem_file_path": "disk"}, "its memory, disk: it is cut"),
                ({"snapshot_path": "disk"}, "not a snapshot"),
                ({"network_overrides": [{"iface_id": "eth0", "host_dev_name": "tap0"}]},
                 "no interface 'eth0'")]:
            self.assertRegex(vmm.refusal("PUT", "/snapshot/load", {**self.LOAD, **change}), cause)
        vmm.put("/snapshot/load", {**self.LOAD, "resume_vm": True})
        ask(vmm)
