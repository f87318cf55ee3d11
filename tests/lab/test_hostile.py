# SPDX-License-Identifier: Apache-2.0
"""Hostile guests against the VMM, and a hostile VMM against the host kernel, on real KVM."""

from support import lab, tiny
from support.hostile import Checks, commands, compile_guest


class HostAbiFuzzChecks:
    """A few rounds of tools/fuzz host-abi's program, on the ordinary kernel, and its detectors."""

    FUZZ_SCRIPT = """
run fuzz lab-host-abi-fuzz --seed 1 --rounds 6

while sleep 0.2; do echo "<4>a planted warning" >/dev/kmsg; done &
run fuzz-warning lab-host-abi-fuzz --actions= --rounds 100
kill $!

vmm run --kernel spin --memory 16M --spe --pin all &
wait_until 'grep -q "VmPin:.*[1-9]" /proc/$!/status'
run fuzz-leak lab-host-abi-fuzz --actions= --rounds 1
kill $!

echo console=ttyAMA0 >cmdline
mount -o bind cmdline /proc/cmdline
run fuzz-elsewhere lab-host-abi-fuzz --rounds 1
"""

    def test_fuzzing_the_kernel_finds_nothing(self):
        run = self.result("fuzz")
        self.assertRegex(run.out, r" 6 rounds, .* [1-9]\d* KiB sampled\n\Z")
        for action in ("pin", "unpin", "revoke", "memslot", "limit", "inject"):
            self.assertRegex(run.out, rf"(?m)^{action} +[1-9]\d* +[1-9]\d*$")

    def test_a_kernel_warning_is_a_finding(self):
        self.assertIn("finding: the kernel said: a planted", self.result("fuzz-warning", 1).out)

    def test_pinned_memory_is_a_finding(self):
        self.assertRegex(self.result("fuzz-leak", 1).out, r"left behind: [1-9]\d* pinned")

    def test_the_fuzzer_runs_only_in_the_lab(self):
        run = self.result("fuzz-elsewhere", 2)
        self.assertEqual(run.out, "")
        self.assertIn("only in the lab", run.err)


class Spe(Checks, HostAbiFuzzChecks, lab.LabTest):
    SECONDS = 40
    ALONE = True  # The fuzzer takes any stage-2 table on the host for a leak of its own.
    BATCHES = 12
    TROUBLE = (("pin.refusals", "mmio"), ("pin.buffer_faults", "mmio"), ("pin.slides", "mmio"))
    SCRIPT = "".join(f"run {name} {' '.join(command)}\n" for name, command
                     in commands("spe", BATCHES, "out").items()) + HostAbiFuzzChecks.FUZZ_SCRIPT

    @classmethod
    def setUpClass(cls):
        guest = compile_guest("aarch64-linux-gnu", "arm64.c", 0x80000000, "-mstrict-align")
        cls.FILES = {"guest": guest, "spin": tiny.SPIN["aarch64"]}
        super().setUpClass()
