# SPDX-License-Identifier: Apache-2.0
"""What must hold of the guest of tests/guests/x86_pebs.c, wherever it runs."""

import ctypes
import os
import platform
import unittest

KIB, MIB, PAGE = 1 << 10, 1 << 20, 1 << 12
PINNED = 68 * KIB + 3 * PAGE  # the area and the buffer, and a table at each level but the top
PROFILES = ("first", "moved", "remapped", "straddling", "recovered")
UNUSABLE = ("area-unmapped", "area-mmio", "area-half-mapped", "area-wrapped", "buffer-unmapped",
            "buffer-mmio", "buffer-wrapped", "buffer-not-canonical")


def require_kvm():
    if platform.machine() != "x86_64":
        raise unittest.SkipTest("this host is not x86-64")
    try:
        os.close(os.open("/dev/kvm", os.O_RDWR))
    except OSError as error:
        raise unittest.SkipTest(f"/dev/kvm: {error.strerror}")


def drop_ipc_lock():
    """Newer kernels leave the pins of a process with this capability out of VmPin."""
    pr_capbset_drop, cap_ipc_lock = 24, 14
    ctypes.CDLL(None).prctl(pr_capbset_drop, cap_ipc_lock, 0, 0, 0)


def without_endbr64(code):
    """Each becomes the no-op that Linux itself puts in the place of one."""
    return code.replace(bytes.fromhex("f30f1efa"), bytes.fromhex("660f1f00"))


def assert_recorded(test, run):
    for name in PROFILES:
        test.assertGreaterEqual(int(run.said("records-" + name)), 50, run)
    test.assertEqual(run.said("bad-records"), "0")


class GuestChecks:
    """What must hold of self.guest, a run with the default options, whatever makes its records."""

    def change(self, counter, first, last):
        return self.guest.json(last)[counter] - self.guest.json(first)[counter]

    def assert_pinned(self, mark, size):
        """The kernel's count is ours."""
        counters = self.guest.json(mark)
        held = {"io_uring": "VmPin", "mlock": "VmLck"}[self.guest.stats["pin"]["backend"]]
        self.assertEqual((counters["bytes"], counters[held]), (size, size), mark)

    def test_the_guest_finds_pebs(self):
        self.assertGreaterEqual(int(self.guest.said("format")), 4)
        self.assertEqual(self.guest.said("unavailable"), "0")
        self.assertEqual(self.guest.said("unused-selector"), "0")

    def test_records_name_the_code_and_the_counter(self):
        assert_recorded(self, self.guest)

    def test_ordinary_overflows_come_too(self):
        self.assertGreaterEqual(int(self.guest.said("plain-overflows")), 25)

    def test_pins_last_only_while_pebs_is_used(self):
        for mark, size in ("before", 0), ("described", 0), ("first", PINNED), ("idle", 0):
            self.assert_pinned(mark, size)

    def test_a_switch_of_process_pins_nothing(self):
        self.assertEqual(self.change("warm_hits", "first", "switched"), 2 * 200)
        self.assertEqual(self.change("calls", "first", "switched"), 0)

    def test_a_buffer_that_moves_is_followed(self):
        self.assertEqual(self.change("calls", "switched", "moved"), 1)
        self.assert_pinned("moved", PINNED)

    def test_new_pages_at_the_same_address_are_followed(self):
        self.assertEqual(self.change("remaps", "moved", "remapped"), 1)
        self.assertEqual(self.change("calls", "moved", "remapped"), 1)
        self.assert_pinned("remapped", PINNED)
        self.assertEqual(self.guest.said("in-new-pages"), "1")

    def test_an_area_across_two_pages_has_both_pinned(self):
        self.assert_pinned("straddling", PINNED + PAGE)

    def test_rdpmc_works_and_true_faults_reach_the_guest(self):
        self.assertEqual(int(self.guest.said("rdpmc")), 0x123456789abc)
        self.assertEqual([self.guest.said(key) for key in ("early-faults", "faults", "unchanged")],
                         ["0", "3", "1"])

    def test_what_is_not_ram_is_counted_and_not_pinned(self):
        for before, mark in zip(("straddling", *UNUSABLE), UNUSABLE):
            self.assertEqual(self.change("bad_buffers", before, mark), 1, mark)
            self.assertEqual(self.change("calls", before, mark), 0, mark)

    def test_an_absurd_buffer_gets_one_window(self):
        size = self.guest.json("buffer-huge")["bytes"]
        self.assertTrue(2 * MIB < size <= 2 * MIB + 8 * PAGE, size)
        self.assert_pinned("buffer-huge", size)
