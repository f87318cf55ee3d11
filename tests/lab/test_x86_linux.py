# SPDX-License-Identifier: Apache-2.0
"""Debian's kernel on the x86 machine, in the lab."""

import gzip
import struct
import subprocess
import time

from support.lab import LAB, LabTest

PAYLOAD_OFFSET = 0x248
LINKED_TEXT = 0xffffffff81000000

REPORT = r"""
cpu=/sys/devices/system/cpu
say online "$(cat $cpu/online)"
say packages $(cat $cpu/cpu*/topology/physical_package_id)
say cores $(cat $cpu/cpu*/topology/core_id)
say l2 $(cat $cpu/cpu*/cache/index2/shared_cpu_list)
say l3 $(cat $cpu/cpu*/cache/index3/shared_cpu_list)
say clocks "$(cat /sys/devices/system/clocksource/clocksource0/available_clocksource)"
say rtc "$(cat /sys/class/rtc/rtc0/since_epoch)"
date -s @1000000000 >/dev/null && hwclock -uw
say rtc-set "$(cat /sys/class/rtc/rtc0/since_epoch)"
say ram $(grep 'System RAM' /proc/iomem | cut -d ' ' -f 1)
say text "$(grep -m 1 ' _stext$' /proc/kallsyms)"
say code $(grep 'Kernel code' /proc/iomem)
say flags "$(grep -m 1 ^flags /proc/cpuinfo)"
say pmus $(ls /sys/bus/event_source/devices)
say serial $(grep ttyS0 /proc/interrupts)
say complaints "$(dmesg | grep -iE 'Firmware Bug|ACPI.*(error|warning)|unchecked MSR|cut here')"
"""


def stock_kernel():
    """The bzImage, and the ELF file in it."""
    path = subprocess.check_output([LAB, "x86", "--path", "guest-kernel"], text=True).strip()
    with open(path, "rb") as file:
        image = file.read()
    offset, length = struct.unpack_from("<II", image, PAYLOAD_OFFSET)
    offset += (image[0x1f1] + 1) * 512
    # The payload ends with its size, which is no part of the zstd stream.
    return image, subprocess.check_output(["zstd", "-d"], input=image[offset:offset + length - 4])


class StockKernel(LabTest):
    MACHINE = "x86"
    OPTIONS = ("--cpu", "EPYC,+la57")
    SECONDS = 60
    JOBS = {
        "report": REPORT,
        "reboot": REPORT + "stty onlcr; reboot -f",
        "panic": 'say text "$(grep -m 1 " _stext$" /proc/kallsyms)"; stty onlcr\n'
                 "echo c >/proc/sysrq-trigger",
    }
    SCRIPT = """
run pmu vmm run --kernel /guest/kernel --pmu
run allow vmm run --kernel /guest/kernel --pmu-allow cycles
guest one report
guest four report --cpus 4 --memory 3200M
guest pvh reboot --kernel vmlinux.gz
guest fixed reboot --append "nokaslr no5lvl reboot=b"
guest opaque panic --kernel opaque --append nokaslr
interrupts() { awk '/virtio0/ { sum += $2 } END { print sum }' /proc/interrupts; }
goal=$(($(interrupts) + 5))
(wait_until '[ $(interrupts) -ge $goal ]' 60) || :
run prodded test $(interrupts) -ge $goal
"""

    @classmethod
    def setUpClass(cls):
        image, vmlinux = stock_kernel()
        cls.FILES = {
            "vmlinux.gz": gzip.compress(vmlinux, 1),
            # With no word of where its payload is, it has to unpack itself.
            "opaque": image[:PAYLOAD_OFFSET] + bytes(8) + image[PAYLOAD_OFFSET + 8:],
        }
        cls.started = time.time()
        super().setUpClass()

    def text(self, run):
        return int(run.said("text").split()[0], 16)

    def test_a_silent_host_is_interrupted_so_that_it_outlives_a_lost_timer(self):
        self.result("prodded")

    def test_four_vcpus_are_cores_of_one_package(self):
        run = self.result("four")
        self.assertEqual([run.said(key) for key in ("online", "packages", "cores", "l2", "l3")],
                         ["0-3", "0 0 0 0", "0 1 2 3", "0 1 2 3", "0-3 0-3 0-3 0-3"])
        self.assertIn("poweroff", run.stats.values())

    def test_one_vcpu_powers_off(self):
        run = self.result("one")
        self.assertEqual((run.said("online"), run.err), ("0", ""))
        self.assertIn("poweroff", run.stats.values())

    def test_ram_goes_on_above_4g(self):
        self.assertRegex(self.result("four").said("ram"), "00100000-bfffffff 100000000-107ffffff$")

    def test_an_unpacked_bzimage_keeps_kaslr_and_five_level_paging(self):
        run = self.result("four")
        # Both stay put by chance about once in 700,000 boots.
        self.assertNotEqual((self.text(run), run.said("code")[:8]), (LINKED_TEXT, "01000000"))
        self.assertIn("la57", run.said("flags").split())

    def test_both_can_be_turned_off_and_the_bios_reboots(self):
        run = self.result("fixed")
        self.assertEqual((self.text(run), run.said("code")[:8]), (LINKED_TEXT, "01000000"))
        self.assertNotIn("la57", run.said("flags").split())
        self.assertIn("reboot", run.stats.values())
        self.assertEqual(run.err, "")

    def test_the_elf_boots_by_pvh_on_one_vcpu_and_reboots(self):
        run = self.result("pvh")
        self.assertEqual((run.said("online"), self.text(run)), ("0", LINKED_TEXT))
        self.assertIn("reboot", run.stats.values())

    def test_a_bzimage_unpacks_itself_and_a_panic_is_125(self):
        run = self.result("opaque", 125)
        self.assertEqual(self.text(run), LINKED_TEXT)
        self.assertIn("sysrq triggered crash", run.out)
        self.assertIn("panicked", run.err)

    def test_clocks_serial_and_firmware(self):
        for run in map(self.result, ("four", "pvh")):
            self.assertIn("kvm-clock", run.said("clocks"))
            self.assertTrue(self.started - 2 <= int(run.said("rtc")) <= time.time() + 2, run)
            self.assertAlmostEqual(int(run.said("rtc-set")), 1000000000, delta=30)
            self.assertRegex(run.said("serial"), r" [1-9]\d* .*IO-APIC 4-edge ttyS0")
            self.assertEqual((run.said("complaints"), run.err), ("", ""))

    def test_this_host_has_no_pmu_to_give(self):
        self.assert_refused("pmu", "KVM offers none")
        self.assert_refused("allow", "KVM offers none")
        self.assertNotIn("cpu", self.result("four").said("pmus").split())
