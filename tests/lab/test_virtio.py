# SPDX-License-Identifier: Apache-2.0
"""The transports and the balloon, under the stock guest."""

import pytest

from support.lab import LabTest

MIB = 1 << 20

RNG = """
modprobe -a virtio_mmio virtio-rng virtio_balloon
say random $(head -c 4096 /dev/hwrng | tr -d '\\0' | wc -c)
say interrupts $(grep virtio0 /proc/interrupts)
"""

BALLOON = """
dd if=/dev/zero of=filler bs=1M count=100 2>/dev/null
ask mark full
rm filler
ask shrunk reported 60
ask set balloon-size 128M
ask reached balloon.bytes $((128 << 20))
say inflations $(awk '/^balloon_inflate/ { print $2 }' /proc/vmstat)
ask mark inflated
"""


class Transports:
    JOBS = {"rng": RNG, "balloon": RNG + BALLOON}
    SCRIPT = """
embedded pci balloon rng balloon
guest mmio rng --rng --transport mmio
guest line rng --rng --append pci=nomsi
"""

    def assert_rng(self, name, interrupt):
        run = self.result(name)
        self.assertGreater(int(run.said("random")), 4000)
        self.assertRegex(run.said("interrupts"), interrupt)
        self.assertEqual(run.err, "")

    def test_pci_with_msix(self):
        self.assert_rng("pci", r"\d+: [1-9]\d* \S*MSIX.* virtio0-input")

    def test_pci_with_a_line(self):
        self.assert_rng("line", r"^\d+: [1-9]\d* (GICv3 48 Level|IO-APIC 5-fasteoi) virtio0$")

    def test_mmio(self):
        self.assert_rng("mmio", r"^\d+: [1-9]\d* (GICv3 48 Edge|IO-APIC 5-edge) virtio0$")

    def test_free_pages_go_back_to_the_host(self):
        run = self.result("pci")
        self.assertGreaterEqual(run.json("full")["VmRSS"] - run.json("reported")["VmRSS"], 60 * MIB)

    def test_the_balloon_inflates_while_the_guest_runs(self):
        self.assertEqual(self.result("pci").json("inflated")["balloon.bytes"], 128 * MIB)
        self.assertGreaterEqual(int(self.result("pci").said("inflations")), 128 * MIB // 4096)


@pytest.mark.long
class Arm64(Transports, LabTest):
    pass


class X86(Transports, LabTest):
    MACHINE = "x86"


class HugePages(LabTest):
    MACHINE = "x86"
    SECONDS = 20
    SCRIPT = """
run none vmm run --kernel /guest/kernel --initrd /guest/initrd --memory-backing hugetlb
echo 64 >/proc/sys/vm/nr_hugepages
AS="./as-user 65536"
run pebs $AS lab-embedder kernel=$(which lab-x86-pebs) pebs=model append=model memory=32M \\
    memory-backing=hugetlb stats=out/pebs.stats timeout=2m
"""

    def test_too_few_are_an_error(self):
        self.assert_refused("none", "reserve 256 more of 2M")

    def test_a_pin_is_charged_its_whole_page(self):
        peak = self.result("pebs").stats["pin"]["peak_bytes"]
        self.assertGreater(peak, 0)
        self.assertEqual(peak % (2 * MIB), 0)
