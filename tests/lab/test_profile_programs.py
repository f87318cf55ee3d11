# SPDX-License-Identifier: Apache-2.0
"""Debian's programs on Debian's kernels: the profile from outside, against perf's from inside."""

import re
import subprocess
from collections import Counter

import pytest

from lablib import machines, real_programs
from support import against_perf
from support.lab import LabTest
from support.profiles import count, read_folded, read_page, stacks_of

MEASURE = b"""
set -e
busybox cp /proc/kallsyms /tmp
busybox mount -o bind /tmp/kallsyms /proc/kallsyms  # The kernel takes long to print it.
perf record -q -a -e cpu-clock -F 103 --call-graph dwarf -z -m 16M -N -B --no-bpf-event \\
    -o /tmp/perf.data -- sh /work/workloads.sh
/work/corners
busybox cp /tmp/perf.data /tmp/kallsyms /root
"""
PREPARE = """
modprobe ext4
mount -t ext4 -o ro /dev/vda /mnt
mkdir work
mv threads prefork corners *.sh work
chmod +x work/*
if [ -e kernel ]; then
    rm /guest/kernel
    mv kernel /guest
    cat modules.cpio >>/guest/initrd
    cpio -id <modules.cpio
    MODULES="--modules ."
fi
SHARES="--memory 1G --share work:/work --share out:/root,rw --timeout $PATIENCE"
"""
COMMAND = PREPARE + """
run vm vmm run --kernel /guest/kernel $MODULES --root /mnt --discard $SHARES \\
    --profile out/p.folded --profile-frequency 97 --append rcupdate.rcu_cpu_stall_suppress=1 \\
    -- sh /work/measure.sh
cp out/vm.err out/summary
"""
DISK_JOB = """
modprobe -q virtio_pci  # Only some kernels have it as a module.
set -e
modprobe -a virtio_blk ext4 virtiofs
mount -t ext4 -o ro /dev/vda /mnt
mount -t tmpfs tmpfs /mnt/tmp
for name in dev proc sys; do mount -o bind /$name /mnt/$name; done
mount -t virtiofs share0 /mnt/work
mount -t virtiofs share1 /mnt/root
touch /mnt/root/booted
wait_until '[ -e /mnt/root/watched ]'
chroot /mnt sh /work/measure.sh
"""
DISK = PREPARE + """
guest vm job $SHARES --disk /dev/vdb,ro --api-sock vm.sock &
wait_until '[ -e out/booted ] || [ -e out/vm.status ]'
[ -e out/booted ] || { cat out/vm.out; exit 1; }
run client vmm profile --api-sock vm.sock --frequency 97 --symbols /mnt --symbols work \\
    out/p.html &
wait_until 'grep -q Ctrl-C out/client.err || [ -e out/client.status ]'
[ ! -e out/client.status ] || { cat out/client.err; exit 1; }
touch out/watched
wait
cp out/client.err out/summary
"""


class AgainstPerf:
    KERNEL = None  # or one of real_programs.OTHER_KERNELS
    SCRIPT = COMMAND
    JOBS = {"job": DISK_JOB}
    SECONDS = 90

    @classmethod
    def setUpClass(cls):
        architecture = machines.MACHINES[cls.MACHINE].architecture
        cls.OPTIONS = ("--drive", real_programs.disk(architecture)) * 2
        cls.FILES = {**against_perf.work_files(architecture), "measure.sh": MEASURE}
        if cls.KERNEL:
            kernel = real_programs.other_kernel(architecture, cls.KERNEL)
            cls.FILES |= {path.name: path.read_bytes() for path in kernel.iterdir()}
        super().setUpClass()
        if cls.SCRIPT is DISK:
            cls.stacks = stacks_of(read_page(cls.files["p.html"].decode()))
        else:
            cls.stacks = read_folded(cls.files["p.folded"].decode())
        cls.ours = against_perf.Profile((stack.split(";"), samples)
                                        for stack, samples in cls.stacks.items())
        cls.perf = against_perf.from_perf(architecture, cls.files["perf.data"],
                                          cls.files["kallsyms"])
        cls.table = against_perf.table(cls.ours, cls.perf)
        # The others run too briefly for figures of their own.
        cls.busy = ["sqlite3", "python3", "threads", "prefork", "cc1"]
        print(cls.table)

    def assert_most(self, part, whole, least=0.9, least_samples=6):
        """Most samples whose stack matches `whole` also match `part`."""
        chosen = Counter({stack: samples for stack, samples in self.stacks.items()
                          if re.search(whole, stack)})
        self.assertGreaterEqual(chosen.total(), least_samples, whole)
        self.assertGreaterEqual(count(chosen, part), least * chosen.total(),
                                [stack for stack in chosen if not re.search(part, stack)][:10])

    def test_each_process_has_its_share(self):
        self.result("vm")
        for process in set(against_perf.PROCESSES.values()):
            self.assertAlmostEqual(self.ours.share(process), self.perf.share(process), delta=5,
                                   msg=self.table)
        for process in self.busy:
            self.assertGreater(min(self.ours.samples(process), self.perf.samples(process)), 50)

    def test_each_top_function_has_its_share(self):
        for function in self.perf.top(10) + self.ours.top(10):
            self.assertAlmostEqual(self.ours.function_share(function),
                                   self.perf.function_share(function), delta=5, msg=self.table)

    def test_and_has_it_within_its_process(self):
        for process in self.busy:
            for function in self.perf.top(3, process):
                ours, theirs = (each.function_share(function, process)
                                for each in (self.ours, self.perf))
                chance = against_perf.noise((ours + theirs) / 2, self.ours.samples(process),
                                            self.perf.samples(process))
                self.assertAlmostEqual(ours, theirs, delta=5 + chance, msg=(process, function))

    def test_as_many_leaves_have_names(self):
        self.assertGreaterEqual(self.ours.named(), 0.95 * self.perf.named(), self.table)

    def test_the_stacks_are_as_deep(self):
        for process in None, *self.busy:
            self.assertGreaterEqual(self.ours.depth(process), 0.9 * self.perf.depth(process),
                                    self.table)

    def test_programs_are_unwound_to_their_start(self):
        self.assert_most("^python3;_start;.*;Py_BytesMain;", "^python3;.*_PyEval_EvalFrameDefault")
        self.assert_most("^sqlite3;.*;__libc_start_call_main;.*;sqlite3_step;", "sqlite3VdbeExec")
        self.assert_most("^cc1;_start;.*;main;toplev::main;", "^cc1;.*(cgraph_node|c_parse_file)")

    def test_cpp_is_demangled_and_needs_no_frame_pointers(self):
        self.assert_most(r"^threads;.*;start_thread;.*;shop::Shelf<unsigned int>::tidy",
                         "^threads;.*std::__introsort_loop")
        self.assertEqual(count(self.stacks, ";_Z"), 0)

    def test_a_forked_child_keeps_its_callers(self):
        self.assert_most(";main;server_main;accept_loop;worker$", "^prefork;.*worker$", 0.98)

    def test_the_kernel_is_joined_to_the_program_and_unwound_through_interrupts(self):
        self.assert_most(r"^corners;_start;.*;main;in_kernel;\w*getppid;[^;]*_\[k\]",
                         r"^corners;.*getppid.*_\[k\]")
        self.assert_most(r"_\[k\];(asm_sysvec_apic_timer_interrupt|el1h_64_irq)_\[k\];",
                         r"(sysvec_apic_timer_interrupt|el1_interrupt)_\[k\].*_\[k\]$", 0.05)
        self.assert_most(r"^\w+;_start;.*;(asm_sysvec_apic_timer_interrupt|el0t_64_irq)_\[k\];",
                         r"^(python3|prefork);.*(py_run|pymain|worker).*hrtimer_interrupt", 0.5,
                         least_samples=1)  # A fast emulator spends little time there.

    def test_signal_frames_holes_and_the_vdso_end_no_stack(self):
        for caller in "on_own_stack", "on_other_stack":
            self.assertGreater(count(self.stacks, f";main;{caller};.*;handler;spin"), 10)
        self.assert_most(";main;(with_hole|on_own_stack|on_other_stack);", "^corners;.*spin$", 0.98)
        self.assert_most(";main;in_vdso;", r"^corners;.*clock_getres;\w*clock_getres$",
                         least_samples=1)

    def test_a_jit_and_modules_have_names(self):
        self.assertGreater(count(self.stacks, "^corners;(.*;)?Script:made at run time$"), 10)
        self.assertGreater(count(self.stacks, r";(virtio_fs|fuse|virtqueue|vp)_\w+_\[k\]"), 0)
        self.assertLess(count(self.stacks, r"0x[0-9a-f]+_\[k\]"),
                        0.01 * count(self.stacks, r"_\[k\]"))

    def test_what_has_no_name_is_kept_together_and_explained(self):
        tree = real_programs.tree(machines.MACHINES[self.MACHINE].architecture)
        tables = subprocess.check_output(
            ["readelf", "--debug-dump=frames", next(tree.glob("usr/lib/*/libsqlite3.so.0"))],
            text=True)
        starts = {int(start, 16) for start in re.findall(r" FDE .* pc=(\w+)", tables)}
        offsets = [int(offset, 16) for stack in self.stacks
                   for offset in re.findall(r";libsqlite3\.so[.\d]+\+(0x\w+)", stack)]
        self.assertGreater(sum(offset in starts for offset in offsets), 0.9 * len(offsets))
        self.assertRegex(self.files["summary"].decode(),
                         r"have no name(\n.*){1,3} in /usr/\S*: install")


class CommandX86(AgainstPerf, LabTest):
    MACHINE, SECONDS = "x86", 150


@pytest.mark.long
class CommandArm64(AgainstPerf, LabTest):
    MACHINE, SECONDS = "arm64", 300


@pytest.mark.long
class RunningX86(AgainstPerf, LabTest):
    MACHINE, SCRIPT = "x86", DISK


@pytest.mark.long
class RunningArm64(AgainstPerf, LabTest):
    MACHINE, SCRIPT, SECONDS = "arm64", DISK, 300


@pytest.mark.long
class OldestX86(AgainstPerf, LabTest):
    MACHINE, KERNEL = "x86", "oldest"


@pytest.mark.long
class OldestArm64(AgainstPerf, LabTest):
    MACHINE, KERNEL, SCRIPT, SECONDS = "arm64", "oldest", DISK, 300


@pytest.mark.long
class NewestX86(AgainstPerf, LabTest):
    MACHINE, KERNEL = "x86", "newest"


@pytest.mark.long
class NewestArm64(AgainstPerf, LabTest):
    MACHINE, KERNEL, SECONDS = "arm64", "newest", 300
