# SPDX-License-Identifier: Apache-2.0
"""Hardware samples from outside, on Debian's own kernel as the host, of a guest with no perf."""

import json
import re

from support import tiny
from support.findings import Findings
from support.lab import LabTest
from support.profiles import count, read_folded

CHASED_BYTES = 4 << 20  # as in memory_workload.c

# Only app runs hot(). The other process runs cold(), and switches often.
JOB = """
rm /usr/bin/perf
echo ready
while read -r step; do
    case $step in
    cycles)
        (sleep 4; touch enough) &
        taskset 1 sh -c 'other switch 50 & app split 25000; app until enough; wait' ;;
    spe) taskset 1 sh -c 'other switch 50 & app split 500; wait' ;;
    memory) say addresses $(lab-memory mixed) ;;
    esac
    echo "done $step"
done
"""


class StockHost(Findings, LabTest):
    OPTIONS = ("--stock-host", "--cpu", "neoverse-n1,spe-scale=16")
    SECONDS = 70
    FILES = {"asked": tiny.ARM64_COUNTDOWN, "bystander": tiny.SPIN["aarch64"]}
    JOBS = {"job": JOB}
    SCRIPT = """
# profile STEP FILE FLAG...: for as long as the guest takes for the step.
profile() {
    step=$1 file=$2
    shift 2
    vmm profile --api-sock s --symbols bin "$@" out/$file 2>out/$step.summary &
    wait_until "grep -q 'until Ctrl-C' out/$step.summary || { kill -0 $! || exit; false; }"
    echo $step >&8
    wait_until "grep -q 'done $step' out/console"
    kill $!
    wait $!
}
TINY="vmm run --memory 8M --profile-event arm_spe/period=4096/"

mkdir bin
cp "$(which lab-memory)" bin
cp "$(which lab-workload-pie)" bin/app
cp bin/app bin/other
initrd job
find bin | cpio -o -H newc >>job.initrd
mkfifo keys
exec 8<>keys
vmm run --api-sock s --kernel /guest/kernel --initrd job.initrd --append "$QUIET" --cpus 2 \\
    --memory 384M <keys >out/console &
linux=$!

run no-driver $TINY --kernel asked --profile none.folded
modprobe arm_spe_pmu
run no-module $TINY --kernel asked --profile none.folded
run check-before vmm check --json
modprobe vmm_spe
run check-after vmm check --json
run denied ./as-user 64 $TINY --kernel asked --profile none.folded

taskset 1 vmm run --memory 8M --kernel bystander &
run pair taskset 1 $TINY --kernel asked --user nobody --profile out/pair.folded
kill -KILL $!

wait_until 'grep -q ready out/console'
profile cycles cycles.folded -e cycles/period=1500000/
profile spe spe.folded -e arm_spe/period=1024/
profile memory memory.data -e arm_spe/load_filter=1,store_filter=1,period=512/u
kill -KILL $linux
run mem perf_6.12 mem report -i out/memory.data --stdio --sort symbol,mem
run c2c perf_6.12 c2c report -i out/memory.data --stdio --no-source
"""

    def summary(self, step):
        return self.files[f"{step}.summary"].decode()

    def stacks(self, name):
        return read_folded(self.files[f"{name}.folded"].decode())

    def addresses(self):
        """Of the counters, and of the array."""
        line = re.search(r"=addresses (.*)", self.files["console"].decode())[1]
        return [int(word, 16) for word in line.split()]

    def assert_split_of_app(self, step, callers):
        stacks = self.stacks(step)
        hot, cold = (count(stacks, f"^app;{callers}{leaf}$") for leaf in ("hot", "cold"))
        self.assertGreater(int(re.search(r"(\d+) samples of", self.summary(step))[1]), 1000)
        self.assertAlmostEqual(100 * hot / (hot + cold), 90, delta=3, msg=stacks)
        self.assertGreater(hot, 0.97 * count(stacks, ";hot$"), stacks)
        self.assertEqual(count(stacks, "^other;(.*;)?hot$"), 0, stacks)
        self.assertGreater(count(stacks, "^other;"), 0, stacks)

    def test_cycles_give_the_split_with_the_process_and_its_stack(self):
        self.assert_split_of_app("cycles", ".*;main;split;")

    def test_spe_gives_the_split_and_the_process_and_says_that_it_has_no_stacks(self):
        self.assert_split_of_app("spe", "")
        self.assertGreater(count(self.stacks("spe"), r"^other;[a-z_]\w*_\[k\]$"), 0)
        self.assertIn("no stacks", self.summary("spe"))

    def test_pointer_chasing_is_on_top_by_function_and_address(self):
        top = re.search(r"costliest loads\n.*\d  (\w+)\S* .* in lab-memory\n"
                        r".* at (0x\w+)-(0x\w+), in (\w+)", self.summary("memory"))
        self.assertTrue(top, self.summary("memory"))
        self.assertEqual((top[1], top[4]), ("chase", "array"))
        for address in top[2], top[3]:
            self.assertIn(int(address, 16) - self.addresses()[1], range(CHASED_BYTES))

    def test_false_sharing_is_on_top_by_function_and_address(self):
        self.assertRegex(self.summary("memory"),
                         rf"contend for\n.* {self.addresses()[0]:#x} in lab-memory: false sharing "
                         r"by 2 vCPUs\n.*\+0x00 count .*in counters\n"
                         r".*\+0x08 count .*counters\+0x8")

    def test_stock_perf_finds_both(self):
        self.assertRegex(self.result("mem").out, r"\A(#.*\n|\n)* +[\d.]+% .*\[\.\] chase\b")
        lines = re.findall(r"^ +0 +(0x[0-9a-f]+) ", self.result("c2c").out, re.M)
        self.assertEqual(lines[:1], [hex(self.addresses()[0])], self.result("c2c").out)

    def test_of_two_vms_on_one_cpu_the_profile_has_only_its_own(self):
        self.result("pair")
        stacks = self.stacks("pair")
        self.assertEqual({stack[-3:] for stack in stacks}, {"044", "048"}, stacks)

    def test_vmm_run_samples_a_short_guest_from_its_start(self):
        # The model counts 16 instructions as one operation, and jitter adds 128 to the period.
        self.assertAlmostEqual(16 * sum(self.stacks("pair").values()) * (4096 + 128) / 4096,
                               2 * tiny.LOOPS, delta=0.3 * tiny.LOOPS)

    def test_each_refusal_has_its_cure(self):
        self.assert_refused("no-driver", "modprobe arm_spe_pmu")
        self.assert_refused("no-module", "vmm-spe-dkms", "modprobe vmm_spe")
        self.assert_refused("denied", "perf_event_paranoid=1")

    def test_vmm_check_follows_the_module(self):
        before, after = (json.loads(self.result(f"check-{when}").out)
                         for when in ("before", "after"))
        self.assert_findings(before, profile_timer="yes", profile_counter="yes", profile_spe="no")
        self.assertIn("vmm-spe-dkms", before["profile.spe"]["cure"])
        self.assert_findings(after, profile_spe="yes", host_spe="no")
