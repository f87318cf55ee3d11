# SPDX-License-Identifier: Apache-2.0
"""Clones whose memory comes from a page-fault handler."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from support.api import PATIENCE, Vmm, wait_until
from support.snapshots import MIB, PairTest, ask, data_pages, merge

BACKEND = {"backend_type": "Uffd", "backend_path": "handler.sock"}


class Handlers(PairTest):
    SECONDS = 4

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        if not os.access("/dev/userfaultfd", os.R_OK | os.W_OK):
            raise unittest.SkipTest("this user cannot open /dev/userfaultfd")

    def serve(self, memory: str) -> subprocess.Popen[str]:
        handler = self.enterContext(subprocess.Popen(
            [os.environ["VMM_BUILD"] + "/tests/lab-page-handler", "handler.sock", memory],
            cwd=self.directory, stdout=subprocess.PIPE, text=True,
            env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}))
        self.addCleanup(handler.kill)
        wait_until((self.directory / "handler.sock").exists, "the handler")
        return handler

    def take_base(self, **machine: Any) -> None:
        vmm = self.boot_toggler(**machine)
        self.toggle(vmm, 1, 2, 100)
        self.create(vmm, "base")

    def clone(self, **fields: Any) -> tuple[Vmm, subprocess.Popen[str]]:
        handler = self.serve("base.mem")
        return self.load("base", None, mem_backend=BACKEND, **fields), handler

    def assert_lost(self, vmm: Vmm) -> None:
        self.assertEqual(vmm.wait(), 125, vmm.err)
        self.assertRegex(vmm.err, "handler at handler.sock .*, so the guest has lost its memory")

    def test_the_example_gives_only_the_pages_that_are_touched(self) -> None:
        self.take_base()
        vmm, handler = self.clone()
        self.assertEqual(self.toggle(vmm, 1, 3), "01")
        vmm.kill()
        self.assertIn(int(handler.communicate(timeout=PATIENCE)[0].split()[0]), range(3, 64))

    def test_its_snapshots_have_the_pages_that_were_never_touched(self) -> None:
        self.take_base()
        for tracks in True, False:
            vmm, _ = self.clone(track_dirty_pages=tracks)
            self.toggle(vmm, 2, 5)
            self.create(vmm, f"diff{tracks}", "Diff")
            self.create(vmm, "full")
            self.assertLess(len(data_pages(self.directory / f"diff{tracks}.mem")), 64)
            shutil.copy(self.directory / "base.mem", self.directory / "merged")
            merge(self.directory, "merged", f"diff{tracks}.mem")
            self.assertTrue(self.read("merged") == self.read("full.mem"))
        self.assertEqual(self.toggle(self.load("full", "full.mem"), 100, 2, 5), "010")

    def test_the_vm_stops_when_the_handler_dies_and_never_reads_zeroes(self) -> None:
        self.take_base()
        for is_waiting in False, True:
            vmm, handler = self.clone()
            self.assertEqual(self.toggle(vmm, 1), "0")
            if is_waiting:
                handler.send_signal(signal.SIGSTOP)
                self.type(vmm, 100)
                wait_until(lambda: self.waits_for_a_page(handler), "a fault")
            handler.kill()
            self.assert_lost(vmm)
            self.assertEqual(vmm.out, "0")

    def waits_for_a_page(self, handler: subprocess.Popen[str]) -> bool:
        folder = f"/proc/{handler.pid}/fdinfo"
        for name in os.listdir(folder):
            with open(f"{folder}/{name}", encoding="ascii") as file:
                if "total:\t1" in file.read():
                    return True
        return False

    def test_a_handler_that_hangs_does_not_keep_the_vm_from_stopping(self) -> None:
        self.take_base()
        handler = self.serve("base.mem")
        vmm = self.start("run", "--restore", "base", "--restore-handler", "handler.sock",
                         "--grace", "0")
        self.assertEqual(self.toggle(vmm, 1), "0")
        handler.send_signal(signal.SIGSTOP)
        self.type(vmm, 100)
        wait_until(lambda: self.waits_for_a_page(handler), "a fault")
        vmm.process.terminate()
        self.assertEqual(vmm.wait(), -signal.SIGTERM, vmm.err)

    def test_the_handshake_and_a_handler_that_dies_during_the_load(self) -> None:
        self.take_base(mem_size_mib=4096)
        vmm = self.fresh()
        load = {"snapshot_path": "base", "mem_backend": BACKEND}
        self.assertIn("cannot reach its page-fault", vmm.refusal("PUT", "/snapshot/load", load))
        path, (read_end, write_end) = self.directory / "handler.sock", os.pipe()
        if not (child := os.fork()):
            try:
                with socket.socket(socket.AF_UNIX) as listener:
                    listener.bind(str(path))
                    listener.listen()
                    os.write(write_end, b"!")
                    text, fds, _, _ = socket.recv_fds(listener.accept()[0], 1024, 4)
                    select.select(fds, [], [], PATIENCE)
                    os.write(write_end, text)
            finally:
                os._exit(0)
        os.close(write_end)
        with open(read_end, "rb", buffering=0) as pipe, ThreadPoolExecutor() as pool:
            pipe.read(1)
            refusal = pool.submit(vmm.refusal, "PUT", "/snapshot/load", load)
            low, high = json.loads(pipe.readall())
            self.assertIn("handler at handler.sock has gone", refusal.result())
        os.waitpid(child, 0)
        self.assertEqual(low.pop("base_host_virt_addr") % (2 * MIB), 0)
        self.assertEqual(low, {"size": high["offset"], "offset": 0, "page_size": 4096,
                               "page_size_kib": 4096})
        self.assertEqual(high["offset"] + high["size"], 4096 * MIB)
        vmm.put("/snapshot/load", {"snapshot_path": "base", "mem_file_path": "base.mem"})

    def test_a_guest_with_a_disk_and_pins_goes_on(self) -> None:
        vmm = self.boot("--disk", "disk", "--pebs=model", "--pin", "all")
        last = ask(vmm)
        self.create(vmm, "base")
        vmm.kill()
        vmm, _ = self.clone()
        self.assertGreater(ask(vmm).round, last.round)

    def test_only_the_state_file_of_a_pair_can_have_one(self) -> None:
        self.take()
        self.assert_refused("its memory is in the same file", "--restore-handler", "handler.sock")
