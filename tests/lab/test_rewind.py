# SPDX-License-Identifier: Apache-2.0
"""Checkpoints and rewinds on arm64, with its interrupt controllers and with SPE."""

import hashlib
import random
import re

import pytest

from support.lab import LabTest
from support.rewind import Checks


class Gicv3(Checks, LabTest):
    MACHINE = "arm64"
    SECONDS = 10
    SCRIPT = "run tick lab-rewind 3 0 kernel=$(which lab-arm64-tick) memory=10M cpus=2 sandbox"

    def test_the_timer_interrupts_again_after_a_rewind_out_of_its_handler(self):
        rounds = self.rounds(self.result("tick").out, 3)
        self.assertEqual([each.value for each in rounds], [27] * 3)


@pytest.mark.long
class Gicv2(Gicv3):
    OPTIONS = ("--gic", "2")


@pytest.mark.long
class Spe(Checks, LabTest):
    OPTIONS = ("--cpu", "neoverse-n1")  # where the dirty log cannot write-protect
    SECONDS = 100
    FILES = {"disk": random.Random(1).randbytes(2 << 20)}
    JOBS = {"job": """
modprobe virtio_blk
wait_until '[ -e /dev/vda ]'
perf record -q -N -B -e arm_spe//u -m ,64 -o perf.data sh -c '
    devmem 0x20000000 32 0
    md5sum /dev/vda >sum
    lab-workload split 100'
echo =sum $(cat sum)
devmem 0x20000000 32 $(stat -c %s perf.data)
"""}
    SCRIPT = """
guest=$(which lab-harness-guest)
run bare lab-rewind 20 0 kernel=$guest memory=10M spe sandbox stats=out/bare.stats
run example lab-harness $guest 40 1 spe pin-limit=256K
initrd job
run linux lab-rewind 2 1500 kernel=/guest/kernel initrd=job.initrd "append=$QUIET" memory=192M \\
    spe disk=disk,ro sandbox stats=out/linux.stats
"""

    def test_what_the_hardware_wrote_to_pins_is_undone(self):
        bare = self.result("bare")
        for each in self.rounds(bare.out, 20):
            self.assertGreater(each.value, 4096)
            self.assertGreater(each.changed, each.value // 4096)
        self.assertEqual((bare.stats["pin"]["buffer_faults"], bare.stats["pin"]["calls"]), (0, 1))

    def test_the_example(self):
        self.assert_fuzzed(self.result("example").out, 40)

    def test_linux_reads_its_disk_and_profiles_again_and_again(self):
        linux = self.result("linux")
        whole, _ = self.rounds(linux.out, 2)
        self.assertGreater(whole.value, 100_000, "the size of perf.data")
        sums = re.findall(r"^=sum (\w+)", linux.out, re.M)
        self.assertGreaterEqual(len(sums), 3)
        self.assertEqual(set(sums), {hashlib.md5(self.FILES["disk"]).hexdigest()})
        pin = linux.stats["pin"]
        self.assertEqual((pin["buffer_faults"], pin["refusals"]), (0, 0))
