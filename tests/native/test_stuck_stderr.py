# SPDX-License-Identifier: Apache-2.0
"""What vmm does while its stderr is a full pipe."""

import fcntl
import os
import signal
import subprocess
import unittest

from support import tiny
from support.api import ApiTest, signal_and_wait, wait_until

# It waits for a byte on its serial port, and crashes.
CRASH = tiny.bzimage(bytes.fromhex(
    "66bafc03 b00b ee"  # mov dx, 0x3fc; mov al, DTR | RTS | OUT2; out
    "66bafd03 ec a801 74f7"  # 1: mov dx, 0x3fd; in; test al, 1; jz 1b
    "0f0b"))  # ud2


@unittest.skipUnless(tiny.NATIVE == "x86_64", "its guest is for x86-64")
class StuckStderr(ApiTest):
    def boot(self, *options, kernel="crash"):
        (self.directory / "crash").write_bytes(CRASH)
        reader, writer = os.pipe()
        self.reader = self.enterContext(open(reader, "rb"))
        with open(writer, "wb", 0) as full:
            full.write(bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
            vmm = self.start("run", "--builtin-init=false", "--kernel", kernel, "--stats=stats",
                             *options, stdin=subprocess.PIPE, stderr=full, bufsize=0)
        self.enterContext(vmm.process.stdin)
        return vmm

    def test_an_error_waits_for_a_late_reader(self):
        vmm = self.boot()
        vmm.process.stdin.write(b".")
        stats = self.directory / "stats"
        wait_until(lambda: stats.exists() and stats.stat().st_size, "the crash")
        # The lateness is the input: it is longer than vmm waits once it has been told to end.
        self.assertRaises(subprocess.TimeoutExpired, vmm.process.wait, 3)
        self.assertIn(b"the guest's kernel panicked", self.reader.read())
        self.assertEqual(vmm.wait(), 125)

    def test_a_guest_that_answers_sigterm_with_a_crash_does_not_keep_vmm(self):
        vmm = self.boot("--grace=10m", "--api-sock=api.sock")
        vmm.get("/")  # It takes signals by the time that it answers.
        signal_and_wait(vmm.process, signal.SIGTERM)
        vmm.process.stdin.write(b".")
        self.assertEqual(vmm.wait(), 125)

    def test_a_pause_waits_for_a_vcpu_that_a_warning_holds_up(self):
        vmm = self.boot("--api-sock=api.sock", "--pebs=model", "--pin-limit=0",
                        kernel=tiny.tenant())

        def is_past_the_warning():
            for state in "Paused", "Resumed":
                vmm.patch("/vm", {"state": state})
            return vmm.out == "up\n"

        wait_until(is_past_the_warning, "the guest")
        self.assertGreater(vmm.get("/pins")["refusals"], 0)

    def test_the_timeout_ends_it(self):
        self.assertEqual(self.boot("--timeout=100ms").wait(), 124)
