# SPDX-License-Identifier: Apache-2.0
"""Checkpoints, rewinds and the doorbell, through tests/guests/rewind.c and examples/fuzz."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from support import tiny
from support.api import Vmm, binary, wait_until
from support.rewind import Checks

RING = "bb000000e0 488903"  # mov ebx, 0xe0000000; mov [rbx], rax
# More pages than a dirty ring holds. Without the exits, a KVM that emulates this overruns the ring.
SCRIBBLER = tiny.bzimage(bytes.fromhex(
    RING + "bf00008000 b900500000"  # mov edi, 0x800000; mov ecx, 20480
    "893f e680 81c700100000 e2f4"  # 1: mov [rdi], edi; out 0x80, al; add edi, 4096; loop 1b
    + RING) + tiny.X86_POWEROFF)
# It fills a page, and goes on once it has a doorbell, which reads as 0.
WAITER = tiny.bzimage(bytes.fromhex(
    "bf00008000 893f 66baf803 ee"  # mov edi, 0x800000; mov [rdi], edi; mov dx, 0x3f8; out dx, al
    "bb000000e0 833b00 75fb"  # mov ebx, 0xe0000000; 1: cmp dword [rbx], 0; jne 1b
    + RING + "897f08" + RING) + tiny.X86_POWEROFF)  # mov [rdi + 8], edi
# Without ACPI, that it halts is its end.
HALTER = tiny.bzimage(bytes.fromhex(RING + "891c2500008000" + RING + "f4"))  # a store; hlt
CRASHER = tiny.bzimage(bytes.fromhex(RING + "891c2500008000" + RING + "0f0b"))  # a store; ud2


class Native(Checks, unittest.TestCase):
    SECONDS = 15

    @classmethod
    def setUpClass(cls):
        tiny.require_kvm()
        if tiny.NATIVE != "x86_64":
            raise unittest.SkipTest("its guests are for x86-64")
        cls.programs = Path(os.environ["VMM_BUILD"], "tests")
        cls.guest = cls.programs / "lab-harness-guest"

    def call(self, program, *arguments, status=0):
        result = subprocess.run([self.programs / program, *map(str, arguments)], text=True,
                                capture_output=True, timeout=600, check=False)
        self.assertEqual(result.returncode, status, result.stdout[-3000:] + result.stderr)
        return result.stdout

    def file(self, data):
        file = self.enterContext(tempfile.NamedTemporaryFile(buffering=0))
        file.write(data)
        return file.name

    def test_memory_equals_the_checkpoint_after_each_of_1000(self):
        rounds = self.rounds(self.call("lab-rewind", 1000, 2, f"kernel={self.guest}", "memory=10M",
                                       "cpus=2", "pebs=model", "sandbox"), 1000)
        self.assertEqual({each.outcome for each in rounds}, {"bell", "cut"})
        self.assertGreater(sum(each.value > 0 for each in rounds), 100, "PEBS recorded")
        self.assertLess(max(each.rewound for each in rounds), 10)

    def test_a_full_ring_loses_nothing(self):
        for each in self.rounds(self.call("lab-rewind", 2, 0, "kernel=" + self.file(SCRIBBLER),
                                          "memory=96M", "sandbox"), 2):
            self.assertGreater(each.changed, 20480)
            self.assertEqual(each.rewound, each.changed)

    def test_a_crash_can_be_rewound(self):
        output = self.call("lab-rewind", 1, 0, "kernel=" + self.file(CRASHER), "memory=16M")
        self.rounds(output, 1, end=output.split()[-1])
        self.assertIn(output.split()[-1], ("error", "panic"))

    def test_page_tables_go_back_for_the_cpu_too(self):
        output = self.call("lab-rewind", 3, 0, f"kernel={self.programs}/lab-x86-remap",
                           "memory=16M", "sandbox")
        self.assertEqual([each.value for each in self.rounds(output, 3, end="panic")], [1, 1, 1])

    def test_a_final_halt_can_be_rewound(self):
        self.rounds(self.call("lab-rewind", 1, 0, "kernel=" + self.file(HALTER), "memory=16M",
                              "cpus=4", "append=acpi=off"), 1)

    def test_a_vm_from_a_snapshot(self):
        directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        vmm = Vmm(directory, [binary(), "run", "--api-sock", "api.sock", "--memory", "16M",
                              "--kernel", self.file(WAITER)])
        self.addCleanup(vmm.kill)
        wait_until(lambda: vmm.out, "the guest")
        self.assertEqual(vmm.command("snapshot", "saved").returncode, 0)
        self.rounds(self.call("lab-rewind", 3, 0, f"restore={directory}/saved"), 3)

    def test_a_writable_disk_is_refused(self):
        self.assertIn("a rewind cannot undo writes", self.call(
            "lab-rewind", 1, 0, f"kernel={self.guest}", "disk=" + self.file(bytes(4096)), status=1))

    def test_the_example(self):
        self.assert_fuzzed(self.call("lab-harness", self.guest, 200, 1, "pebs=model",
                                     "pin-limit=256K"), 200)
