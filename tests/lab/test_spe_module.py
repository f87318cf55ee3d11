# SPDX-License-Identifier: Apache-2.0
"""The module vmm_spe by itself. Stock perf records all CPUs, and so would see any stray sample."""

import json
from collections import Counter

import pytest
from lablib import spe_kernel
from support import spe_records, tiny
from support.findings import Findings
from support.lab import LabTest

NOP, SPIN = 0xd503201f, 0x14000000
# Each guest spins at an offset of its own in a page.
OFFSETS = {0x40: "asked", 0x44: "bystander"}

PRELUDE = """
# boot GUEST FLAG...: set $vm and $vcpu.
boot() {
    vmm run --memory 8M --kernel "$@" &
    vm=$!
    wait_until "grep -qs vmm-vcpu0 /proc/$vm/task/*/comm"
    vcpu=$(grep -l vmm-vcpu0 /proc/$vm/task/*/comm | cut -d/ -f5)
}
# record NAME COMMAND...: with h, neither of the host's own levels is sampled.
record() {
    run "$1" sh -c 'perf record -qaNB --no-bpf-event --synth=no -o "out/$0.data" \\
        -e arm_spe/period=1024/h -- "$@"' "$@"
}
"""


class Isolation:
    FILES = {"asked": tiny.arm64_image(SPIN), "bystander": tiny.arm64_image(NOP, SPIN)}
    ROUNDS = 60
    SCRIPT = PRELUDE + f"""
modprobe -q arm_spe_pmu || :
modprobe vmm_spe
rmmod vmm_spe
boot bystander
other=$vcpu
boot asked
record churn lab-spe-churn /lib/modules/$(uname -r)/vmm_spe.ko $vcpu $other {ROUNDS}

modprobe vmm_spe
taskset -p 1 $vcpu
taskset -p 1 $other
record kill perf stat -i -e vmm_spe// -t $vcpu -- sh -c "sleep 0.3; kill -9 $vm; sleep 0.3"
record control perf stat -i -e vmm_spe// -t $other -- sleep 0.3
rmmod vmm_spe
"""

    def records(self, name):
        self.result(name)
        chunks = spe_records.aux_chunks(self.files[f"{name}.data"])
        return Counter(OFFSETS.get(record.pc % 4096, "other") if record.el == 1 else "host"
                       for chunk in chunks for record in spe_records.decode(chunk.data))

    def assert_only(self, name, guest):
        records = self.records(name)
        self.assertEqual(set(records), {guest}, records)
        self.assertGreater(records[guest], 20)

    def test_loads_migrations_kills_and_unloads_sample_no_other_vm(self):
        self.assert_only("churn", "asked")

    def test_a_vm_that_is_killed_leaves_nothing_to_the_next_on_its_cpu(self):
        self.assert_only("kill", "asked")

    def test_the_recording_would_have_shown_the_other_vm(self):
        self.assert_only("control", "bystander")


@pytest.mark.long
class OnTheStockKernel(Isolation, LabTest):
    OPTIONS = ("--stock-host",)
    SECONDS = 20


@pytest.mark.long
class OnTheNewestKernel(Isolation, LabTest):
    OPTIONS = ("--host-kernel", spe_kernel.NEWEST_SERIES)
    SECONDS = 20


@pytest.mark.long
class OnTheDebugKernel(Isolation, LabTest):
    """The lab fails the script if KASAN or lockdep reports anything."""

    OPTIONS = ("--debug-kernel",)
    SECONDS = 60
    SCRIPT = Isolation.SCRIPT + """
modprobe vmm_spe
boot asked --spe --api-sock own.sock
wait_until 'listens_at own.sock'
run own vmm profile --api-sock own.sock -e arm_spe// own.folded
"""

    def test_a_guest_with_spe_of_its_own_is_refused(self):
        self.assert_refused("own", "the guest has --spe")


@pytest.mark.long
class WithoutVhe(Findings, LabTest):
    OPTIONS = ("--stock-host", "--append", "kvm-arm.mode=nvhe")
    SECONDS = 10
    SCRIPT = """
modprobe arm_spe_pmu
run load modprobe vmm_spe
run log dmesg
run check vmm check --json
"""

    def test_the_module_refuses_and_the_check_says_why(self):
        self.result("load", 1)
        self.assertIn("vmm_spe: the host does not run with VHE", self.result("log").out)
        findings = json.loads(self.result("check").out)
        self.assert_findings(findings, profile_spe="no", profile_counter="yes")
        self.assertIn("without VHE", findings["profile.spe"]["detail"])
