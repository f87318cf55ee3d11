# SPDX-License-Identifier: Apache-2.0
"""With an API, its thread may open files, and the threads that face the guest may not."""

import ctypes
import os
import signal
from pathlib import Path

from support.api import ApiTest

GUEST_FACING = ("vmm-vcpu0", "vmm-loop", "vmm-disk")


class ThreadFilters(ApiTest):
    def intrude(self, thread, deed, *options):
        """Have tests/guests/intruder.c act on that thread. Returns what it or the sandbox says."""
        (self.directory / "victim").touch()
        (self.directory / "disk").write_bytes(bytes(4096))
        vmm = self.start(
            "run", "--api-sock", "api.sock", "--kernel", "spin", "--builtin-init=false",
            "--memory=64M", "--disk=disk,io=threads", "--vsock=sockets/v", *options,
            env={**os.environ, "INTRUDE": deed, "ASAN_OPTIONS": "verify_asan_link_order=0",
                 "LD_PRELOAD": os.environ["VMM_BUILD"] + "/tests/lab-intruder.so"})
        vmm.patch("/vm", {"state": "Paused"})
        pid = vmm.process.pid
        tid, *_ = (int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()
                   if (task / "comm").read_text().strip() == thread)
        self.assertEqual(ctypes.CDLL(None).tgkill(pid, tid, signal.SIGTRAP), 0)
        vmm.wait()
        return vmm.out.strip() or vmm.err

    def setUp(self):
        super().setUp()
        (self.directory / "sockets").mkdir()

    def test_they_cannot_open_or_rename(self):
        for thread in GUEST_FACING:
            with self.subTest(thread):
                self.assertEqual(self.intrude(thread, "open"), "EACCES")
                self.assertRegex(self.intrude(thread, "rename"), "system call rename")

    def test_they_remove_nothing_but_the_vsock(self):
        if ctypes.CDLL(None).syscall(444, None, 0, 1) < 1:  # landlock_create_ruleset
            self.skipTest("this host has no Landlock")
        self.assertEqual(self.intrude("vmm-loop", "unlink"), "EACCES")

    def test_the_thread_of_the_api_can(self):
        for deed in "open", "rename", "unlink":
            self.assertEqual(self.intrude("vmm", deed), "done", deed)

    def test_they_can_without_the_sandbox(self):
        for thread in GUEST_FACING:
            self.assertEqual(self.intrude(thread, "open", "--sandbox=false"), "done", thread)
