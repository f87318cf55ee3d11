# SPDX-License-Identifier: Apache-2.0
"""A hostile guest against the VMM, on this machine's own KVM."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from fuzzlib import host_abi
from support.hostile import Checks, commands, compile_guest
from support.pebs import drop_ipc_lock, require_kvm


class Reduction(unittest.TestCase):
    def test_only_the_actions_that_a_finding_needs_are_left(self):
        actions = list("abcdefghijklmnopq")
        self.assertEqual(host_abi.reduce(actions, {"c", "k"}.issubset), ["c", "k"])

    def test_a_finding_is_the_same_at_another_address(self):
        first = host_abi.Boot(finding="BUG: KASAN: slab-use-after-free in map_pins+0x1c/0x90")
        for text, same in (("BUG: KASAN: slab-use-after-free in map_pins+0xac/0x90", True),
                           ("BUG: KASAN: slab-use-after-free in hold_page+0x1c/0x90", False),
                           ("", False)):
            self.assertEqual(host_abi.Boot(finding=text).shows(first), same, text)


class Pebs(Checks, unittest.TestCase):
    SECONDS = 10
    BATCHES = 30
    TROUBLE = (("pebs.bad_buffers", "mmio"), ("pebs.model_drops", "mmio"),
               ("pebs.model_records", "tables"), ("pebs.model_drops", "tables"),
               ("pebs.model_interrupts", "random"))

    @classmethod
    def setUpClass(cls):
        require_kvm()
        build = os.environ["VMM_BUILD"]
        # What AddressSanitizer keeps of freed memory and old frames would look like growth.
        sanitizer = ("detect_leaks=0:quarantine_size_mb=0:thread_local_quarantine_size_kb=0:"
                     "detect_stack_use_after_return=0")
        environment = {**os.environ, "PATH": f"{build}:{build}/tests", "ASAN_OPTIONS": sanitizer}
        cls.files = {}
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "guest").write_bytes(
                compile_guest("x86_64-linux-gnu", "x86.c", 0x100000, "-mno-red-zone"))
            for name, command in commands("pebs=model", cls.BATCHES, ".").items():
                result = subprocess.run(
                    command, cwd=directory, env=environment, preexec_fn=drop_ipc_lock,
                    stdin=subprocess.DEVNULL, capture_output=True, check=False)
                stats = Path(directory, f"{name}.stats")
                cls.files |= {f"{name}.status": result.returncode, f"{name}.out": result.stdout,
                              f"{name}.err": result.stderr,
                              f"{name}.stats": stats.read_bytes() if stats.exists() else b""}
