# SPDX-License-Identifier: Apache-2.0
"""A stock guest is saved while it profiles itself and uses its disk, and goes on elsewhere."""

import re
import signal

import pytest

from support import recording, spe
from support.lab import LabTest

CLONES = 10

JOB = """
modprobe -a virtio_mmio virtio_blk virtio_rng virtio_balloon
head -c 262144 /dev/urandom >noise

# Read the last round's data back and write the next, past the page cache.
churn() {
    round=0 errors=0
    dd if=noise of=/dev/vda bs=256k oflag=direct
    until [ -e recorded ]; do
        dd if=/dev/vda of=back bs=256k count=1 skip=$((round % 4)) iflag=direct
        cmp back noise || errors=$((errors + 1))
        round=$((round + 1))
        echo $round | dd of=noise conv=notrunc
        dd if=noise of=/dev/vda bs=256k seek=$((round % 4)) oflag=direct
        [ -e restored ] && echo >>later
    done 2>/dev/null
    say disk $errors $(wc -l <later)
}
churn &

# Only a restored guest gets input.
cat >work <<'END'
lab-workload split $1
echo =middle
rounds=$((2 * $1))
until [ -e restored ] && [ -s later ]; do
    lab-workload split $1
    rounds=$((rounds + $1))
done
lab-workload split $1
echo =rounds $rounds
END
(record sh work $ROUNDS; touch recorded) &
read -r _
say date $(date +%s)
touch restored
wait
examine
say hwrng $(head -c 16 /dev/hwrng | wc -c)
trouble='WARNING|BUG|NMI received|unchecked MSR|nobody cared|acpi-ged|unstable'
say complaints "$(dmesg | grep -E "$trouble")"

# The second is a clone's. It starts no program, since each page that it touches is slow.
grep -m2 'crng reseeded due to virtual machine fork' /proc/kmsg >/dev/null &
wait_until 'grep -q "(grep) S" /proc/$!/stat'
say idle
wait
read -r number </proc/sys/kernel/random/uuid
say random $number
read -r _
"""

SCRIPT = """
# await NAME KEY
await() {
    wait_until "grep -qs ^=$2 out/$1.out || [ -e out/$1.status ]"
}
truncate -s 1M disk
chmod 777 . disk
guest first job --memory 256M --disk disk --rng --balloon --api-sock sock $FLAGS &
await first middle
mkdir small
mount -t tmpfs -o size=1m tmpfs small
echo previous >small/guest.snap
run full vmm snapshot --api-sock sock --stop small/guest.snap
grep -r '' small >out/kept
run save vmm snapshot --api-sock sock --stop guest.snap
[ -e guest.snap ] || { tail -n 30 out/*; exit 1; }
wait
sleep 4 # the time that the guest's clock has to skip

AS="./as-user 8192"
chown user guest.snap
date +%s >out/before
echo | run second $AS vmm run --restore guest.snap --api-sock sock --stats out/second.stats \\
    --timeout 12m &
await second date
date +%s >out/after
await second idle
run again vmm snapshot --api-sock sock --stop guest.snap
[ "$(cat out/again.status)" = 0 ] || { tail -n 30 out/*; exit 1; }
wait

for n in $(seq $CLONES); do
    cp disk disk$n
    run clone$n vmm run --restore guest.snap --disk disk$n --timeout 12m &
done
for n in $(seq $CLONES); do await clone$n random; done
for pid in $(pidof vmm); do
    grep -E '^(Rss|Pss):' /proc/$pid/smaps_rollup
done >out/memory
kill -KILL $(pidof vmm)
wait
"""


class Checks(LabTest):
    """The base of the two below."""

    CLONES = CLONES

    def test_the_disk_has_what_was_written(self) -> None:
        self.result("first")
        self.result("save")
        errors, later_rounds = map(int, self.result("second").said("disk").split())
        self.assertEqual(errors, 0)
        self.assertGreater(later_rounds, 0)

    def test_a_full_disk_leaves_the_previous_file_and_the_vm_running(self) -> None:
        self.assert_refused("full", "no space left", "free some space")
        self.assertEqual(self.files["kept"], b"small/guest.snap:previous\n")
        self.result("save")

    def test_nobody_complains(self) -> None:
        run = self.result("second")
        self.assertEqual((run.said("complaints"), run.said("hwrng"), run.err), ("", "16", ""))

    def test_the_wall_clock_is_right(self) -> None:
        # The guest has set it from a clock that counts whole seconds.
        date = int(self.result("second").said("date"))
        self.assertTrue(int(self.files["before"]) - 1 <= date <= int(self.files["after"]) + 1,
                        (self.files["before"], date, self.files["after"]))

    def test_clones_run_at_once_and_draw_different_numbers(self) -> None:
        self.result("again")
        numbers = {self.result(f"clone{n + 1}", 128 + signal.SIGKILL).said("random")
                   for n in range(self.CLONES)}
        self.assertEqual(len(numbers), self.CLONES)
        resident, share = (re.findall(rf"{key}: +(\d+)", self.files["memory"].decode())
                           for key in ("Rss", "Pss"))
        self.assertEqual(len(resident), self.CLONES)
        self.assertLess(sum(map(int, share)), sum(map(int, resident)))


class Spe(Checks, spe.SpeTest):
    SECONDS = 90
    OPTIONS = ("--cpu", "neoverse-n1")
    JOBS = {"job": "ROUNDS=150" + recording.WITH_SPE + JOB}
    # Arm has no way to tell the guest's watchdog about the time that a restore skips.
    SCRIPT = f"FLAGS='--spe --cpus 2 --append nosoftlockup' CLONES={CLONES}" + SCRIPT

    def test_the_profile_is_whole(self) -> None:
        run = self.result("second")
        self.assert_recording(run.json("tally"), int(run.said("rounds")))
        pin = run.stats["pin"]
        self.assertGreater(pin["peak_bytes"], 0)
        self.assertEqual((pin["refusals"], pin["buffer_faults"]), (0, 0))


@pytest.mark.long
class PebsModel(Checks):
    MACHINE = "x86"
    SECONDS = 90
    CLONES = 2
    JOBS = {"job": "ROUNDS=2000" + recording.WITH_PEBS + JOB}
    SCRIPT = f"FLAGS=--pebs=model CLONES={CLONES}" + SCRIPT

    def test_the_profile_has_samples_from_both_processes(self) -> None:
        first, second = self.result("first"), self.result("second")
        report = second.said("report")
        self.assert_split(report, delta=6)
        records = [run.stats["pebs"]["model_records"] for run in (first, second)]
        self.assertGreater(sum(map(int, re.findall(r"% (\d+) ", report))), max(records), report)
        self.assertGreater(second.stats["pin"]["peak_bytes"], 0)
        self.assertEqual(second.stats["pin"]["refusals"], 0)


del Checks
