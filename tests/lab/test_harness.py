# SPDX-License-Identifier: Apache-2.0
"""The lab itself: what scripts that share a boot can rely on."""

import subprocess
import unittest

import pytest

from support import lab, lab_host

LOOK = """
run boot cat /proc/sys/kernel/random/boot_id
run files sh -c 'ls /tmp /etc /usr/bin /lab/cwd; wc -c /guest/initrd /guest/config'
run host sh -c 'cat /proc/sys/kernel/io_uring_disabled /sys/kernel/mm/*/shmem_enabled
    cut -d " " -f 2 /proc/mounts; cut -d " " -f 1 /proc/modules; ls /sys/class/net
    pidof tail | wc -w'
"""

MESS = """
touch /tmp/new /etc/new new
rm /usr/bin/perf
echo more >>/guest/initrd
mount -t tmpfs tmpfs /mnt
echo 2 >/proc/sys/kernel/io_uring_disabled
echo never >/sys/kernel/mm/transparent_hugepage/shmem_enabled
modprobe tun
lab-tap tap0 1
tail -f /dev/null &
"""


class SharedBoot(unittest.TestCase):
    MACHINE = "x86"
    SECONDS = 25

    @classmethod
    def boot_arguments(cls):
        return (cls.MACHINE,)

    def script(self, text, run_seconds=300, script_seconds=600):
        files = lab.script_files(text, {}, patience=run_seconds)
        return lab.Files(lab_host.get(self.boot_arguments()).run(files, run_seconds,
                                                                 script_seconds))

    def test_a_script_leaves_no_trace(self):
        before, during, after = map(self.script, (LOOK, MESS + LOOK, LOOK))
        self.assertEqual(after, before)
        for name in "files.out", "host.out":
            self.assertNotEqual(during[name], before[name], during.report)

    def test_a_run_that_hangs_fails_alone(self):
        files = self.script("run stuck sh -c 'tail -f /dev/null | cat'; run next true",
                            run_seconds=1)
        self.assertRaisesRegex(AssertionError, "stuck hung", lab.Run, files, "stuck")
        self.assertEqual(files["next.status"], b"0\n")

    def test_a_wait_gives_up(self):
        self.assertRegex(self.script("wait_until false 0").report,
                         "exited with 1:\ngave up .* until false")

    def test_a_script_that_hangs_keeps_what_it_had(self):
        files = self.script("echo kept >out/first; tail -f /dev/null", script_seconds=6)
        self.assertEqual(files["first"], b"kept\n")
        self.assertRaisesRegex(AssertionError, "(?s)no out/second.*still running.*tail -f",
                               files.__getitem__, "second")

    @pytest.mark.long  # It costs two boots.
    def test_a_host_that_is_spoilt_or_dead_is_replaced(self):
        spoilt = self.script(LOOK + "echo more >>/guest/config")
        fresh = self.script(LOOK)
        self.assertNotEqual(fresh["boot.out"], spoilt["boot.out"])
        self.assertEqual(fresh["files.out"], spoilt["files.out"])
        host = lab_host.get(self.boot_arguments())
        self.assertRaisesRegex(AssertionError, "sysrq triggered crash|Kernel panic", self.script,
                               "echo c >/proc/sysrq-trigger")
        self.assertFalse(host.usable)


class Flags(lab.LabTest):
    """Linux's slab allocator runs CMPXCHG16B, and crashes if that sets DF."""

    MACHINE = "x86"
    SECONDS = 1
    SCRIPT = "run flags lab-x86-flags"

    def test_no_instruction_on_offer_corrupts_them(self):
        self.assertIn(self.result("flags").out, ("absent\n", "0x2d7\n"))


@pytest.mark.long
class FlagsWithCmpxchg16b(lab.LabTest):
    MACHINE = "x86"
    OPTIONS = ("--cpu", "EPYC,cx16=on")
    SECONDS = 10
    SCRIPT = Flags.SCRIPT

    def test_only_debian_12s_qemu_corrupts_them(self):
        version = subprocess.check_output(["qemu-system-x86_64", "--version"], timeout=60)
        self.assertEqual(self.result("flags").out,
                         "0x4040866a\n" if b"version 7.2." in version else "0x2d7\n")
