# SPDX-License-Identifier: Apache-2.0
"""Profiles of stock Linux from outside."""

from collections import Counter

import pytest

from lablib import spe_kernel
from support.lab import LabTest
from support.profiles import assert_split, count, read_page, stacks_of

# The guest first idles for a time, to be sampled so.
# The workload runs for both a least amount of work and a least time, for the sake of ENOUGH.
JOB = """
sleep 2
dd if=/dev/zero of=/dev/null bs=1M count=300
(sleep 20; touch /tmp/enough) &
lab-workload-pie split 20000
lab-workload-pie until /tmp/enough
"""
FLAGS = "--profile out/p.html --profile-frequency 67"


class StockLinux:
    """As a user with no privilege, under the sandbox."""

    files: dict[str, bytes]

    def setUp(self) -> None:
        self.stock = self.result("stock")
        self.page = read_page(self.files["p.html"].decode())
        self.stacks = stacks_of(self.page)

    def test_the_split_of_a_position_independent_program(self) -> None:
        own = Counter({stack: samples for stack, samples in self.stacks.items()
                       if stack.startswith("lab-workload-pi;")})
        assert_split(self, own, "^lab-workload-pi;_start;.*libc.*;main;split")

    def test_the_kernel_has_names_with_no_file(self) -> None:
        self.assertGreater(count(self.stacks, r";[a-z_][\w.]*_\[k\]$"),
                           0.95 * count(self.stacks, r"_\[k\]$"))
        self.assertGreater(count(self.stacks, r"^dd;.*;vfs_read_\[k\];read_zero_\[k\]"), 0)

    def test_idle_is_told_apart(self) -> None:
        self.assertGreater(self.stacks["[idle]"], 5)


@pytest.mark.long
class StockX86(StockLinux, LabTest):
    """With a command, and no --symbols."""

    MACHINE = "x86"
    SECONDS = 35
    SCRIPT = f"""
cp as-user /tmp
ln -s "$PWD/out" /tmp/out
cd /tmp
run stock ./as-user 8192 vmm run --kernel /guest/kernel --timeout 8m {FLAGS} \\
    --append rcupdate.rcu_cpu_stall_suppress=1 -- sh -c '{JOB}'
"""


@pytest.mark.long
class PerfData(LabTest):
    """The host's stock perf reads the profile of a Linux guest."""

    MACHINE = "x86"
    SECONDS = 25
    SCRIPT = """
run vm vmm run --kernel /guest/kernel --timeout 8m --profile out/p.data --profile-frequency 199 \\
    -- sh -c 'dd if=/dev/zero of=/dev/null bs=1M count=300; lab-workload-pie split 40000'
run program perf report -i out/p.data --stdio --no-children -g none --comms lab-workload-pi -s sym
run stacks perf script -i out/p.data --comms dd -F comm,ip,sym
"""

    def test_report_names_a_programs_functions_from_the_hosts_file(self) -> None:
        self.result("vm")
        self.assert_split(self.result("program").out, delta=6)

    def test_script_has_the_kernels_stack_on_top_of_the_programs(self) -> None:
        self.assertRegex(self.result("stacks").out,
                         r" read_zero\n\s+\w+ vfs_read\n(\s+ffff.*\n)+\s+\w{1,12} ")


class StockArm64(StockLinux, LabTest):
    """With an initrd, --symbols, and SPE at the same time."""

    SECONDS = 70
    JOBS = {"job": JOB + """
echo 2 >/proc/sys/kernel/kptr_restrict  # or perf reads all of kallsyms
perf record -N -B --no-bpf-event -e arm_spe//u lab-workload split 3000
"""}
    SCRIPT = f"""
mkdir bin
cp "$(which lab-workload-pie)" bin
find bin | cpio -o -H newc >>/guest/initrd
AS="./as-user 8192"
guest stock job {FLAGS} --spe --pin-window 64K --symbols bin --symbols /lib/*/libc.so.6
"""

    def test_the_timeline_follows_spe(self) -> None:
        timeline, pin = self.page["timeline"], self.stock.stats["pin"]
        self.assertGreater(pin["slides"], 0)
        self.assertEqual(sum(timeline["slides"]), pin["slides"])
        self.assertEqual(max(timeline["pinned_bytes"]), pin["peak_bytes"])
        self.assertEqual(pin["buffer_faults"], 0)


@pytest.mark.long
class WithoutBtf(LabTest):
    """The guest is the lab's own small kernel, which has kallsyms and no BTF."""

    SECONDS = 40
    JOBS = {"job": JOB}
    SCRIPT = f"""
mkdir bin
cp "$(which lab-workload-pie)" bin
find bin | cpio -o -H newc >>/guest/initrd
guest plain job {FLAGS} --kernel small --symbols bin --symbols /lib/*/libc.so.6
"""

    @classmethod
    def setUpClass(cls) -> None:
        cls.FILES = {"small": spe_kernel.image().read_bytes()}
        super().setUpClass()
        cls.stacks = stacks_of(read_page(cls.files["p.html"].decode()))

    def test_the_summary_says_what_the_kernel_lacks(self) -> None:
        self.assertRegex(self.result("plain").err, "built without CONFIG_DEBUG_INFO_BTF")

    def test_a_program_is_known_by_its_code_and_unwound_by_frame_pointers(self) -> None:
        assert_split(self, self.stacks, r"^\[user\];.*main;split")

    def test_the_kernel_has_its_names_and_stacks(self) -> None:
        self.assertGreater(count(self.stacks, r"^\[kernel\];.*;vfs_read;read_zero"), 0)
        self.assertLess(count(self.stacks, r"^\[kernel\];.*0x[0-9a-f]+$"),
                        0.05 * count(self.stacks, r"^\[kernel\]"))
