# SPDX-License-Identifier: Apache-2.0
"""A busy stock guest stands still for longer than its watchdog allows."""

import pytest

from support.lab import LabTest

JOB = """
dmesg -n 1
say cpu $(grep -m1 -E '^(flags|Features)' /proc/cpuinfo)
# The watchdog forgives a CPU that has been idle since it last looked, which it does every 4 s.
for cpu in $(seq 0 $(($(nproc) - 1))); do
    taskset -c $cpu sh -c 'while :; do :; done' &
done
sleep 5
for step in paused stopped; do
    say ready $step
    read -r _
    say $step $(date +%s) $(dmesg | grep -cE 'soft lockup|rcu.* stall')
done
"""

SCRIPT = """
await() { wait_until "grep -qs '^=$1' out/guest.out || [ -e out/guest.status ]"; }
state() { curl -sS --unix-socket sock -X PATCH localhost/vm -d '{"state": "'$1'"}'; }
grep -m1 -E '^(flags|Features)' /proc/cpuinfo >out/host
QUIET="quiet cryptomgr.notests"
mkfifo keys
guest guest job --memory 256M --api-sock sock $FLAGS <>keys &
await "ready paused"
state Paused
sleep 25 # the pause
state Resumed
date +%s >out/before
echo >keys
await "ready stopped"
date +%s >out/after
kill -STOP $(pidof vmm)
sleep 25 # the same, of which vmm knows nothing
kill -CONT $(pidof vmm)
echo >keys
wait
"""


class Checks(LabTest):
    """The base of the two below."""

    OPTIONS = ("--package=curl",)
    SECONDS = 75
    JOBS = {"job": JOB}
    HIDDEN: set[str] = set()

    def test_it_logs_a_lockup_only_if_it_is_not_told(self) -> None:
        run = self.result("guest")
        self.assertEqual(run.said("paused").split()[1], "0")
        self.assertNotEqual(run.said("stopped").split()[1], "0")

    def test_its_clock_is_right_afterwards(self) -> None:
        date = int(self.result("guest").said("paused").split()[0])
        self.assertTrue(int(self.files["before"]) - 2 <= date <= int(self.files["after"]) + 1,
                        (self.files["before"], date, self.files["after"]))

    def test_its_cpu_template_has_hidden_features_of_the_host(self) -> None:
        self.assertLessEqual(self.HIDDEN, set(self.files["host"].decode().split()))
        self.assertFalse(self.HIDDEN & set(self.result("guest").said("cpu").split()))


@pytest.mark.long
class Arm64(Checks):
    MACHINE = "arm64"
    SCRIPT = "FLAGS='--cpus 2 --cpu-template V1N1'" + SCRIPT
    HIDDEN = {"sha512", "jscvt", "dit", "paca"}


@pytest.mark.long
class X86(Checks):
    MACHINE = "x86"
    SCRIPT = "FLAGS='--cpu-template T2A'" + SCRIPT
    HIDDEN = {"adx", "clflushopt", "sse4a", "pdpe1gb"}


del Checks
