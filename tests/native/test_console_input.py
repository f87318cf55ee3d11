# SPDX-License-Identifier: Apache-2.0
"""Whatever standard input is, it reaches the guest's console whole."""

import os
import signal
import subprocess
import termios
import unittest

from support import tiny
from support.api import ApiTest, wait_until

# It copies its serial input to its output, until a NUL.
ECHO = tiny.bzimage(bytes.fromhex(
    "66bafc03 b00b ee"  # mov dx, 0x3fc; mov al, DTR | RTS | OUT2; out
    "66baf903 b001 ee"  # mov dx, 0x3f9; mov al, 1; out
    "66bafd03 ec a801 74f7"  # 1: mov dx, 0x3fd; in; test al, 1; jz 1b
    "66baf803 ec 84c0 7403"  # mov dx, 0x3f8; in; test al, al; jz 2f
    "ee ebeb") + tiny.X86_POWEROFF)  # out; jmp 1b; 2:
TEXT = "".join(f"{number}\n" for number in range(700))  # more than vmm reads at once


class ConsoleInput(ApiTest):
    def boot(self, kernel, stdin):
        return self.start("run", "--builtin-init=false", "--kernel", kernel, stdin=stdin)

    @unittest.skipUnless(tiny.NATIVE == "x86_64", "its guest is for x86-64")
    def test_from_a_file_and_from_a_pipe(self):
        (self.directory / "echo").write_bytes(ECHO)
        (self.directory / "keys").write_text(TEXT + "\0")
        with open(self.directory / "keys", "rb") as file:
            vmm = self.boot("echo", file)
        self.assertEqual((vmm.wait(), vmm.out), (0, TEXT), vmm.err)

        vmm = self.boot("echo", subprocess.PIPE)
        with vmm.process.stdin as pipe:
            pipe.write(TEXT.encode() + b"\0")
        self.assertEqual((vmm.wait(), vmm.out), (0, TEXT), vmm.err)

    def test_a_guest_that_takes_none_does_not_hide_the_keys_that_quit(self):
        ours, theirs = (self.enterContext(open(fd, "r+b", 0)) for fd in os.openpty())
        modes = termios.tcgetattr(theirs)
        vmm = self.boot("spin", theirs)
        wait_until(lambda: termios.tcgetattr(theirs) != modes, "raw mode")
        ours.write(b"." * 3000 + b"\x01x")
        self.assertEqual(vmm.wait(), -signal.SIGINT, vmm.err)
        self.assertEqual(termios.tcgetattr(theirs), modes)
