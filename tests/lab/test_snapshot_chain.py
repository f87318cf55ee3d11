# SPDX-License-Identifier: Apache-2.0
"""A stock guest goes through ten diff snapshots while it profiles itself and checks its devices."""

import re

import pytest

from support import recording, spe
from support.lab import LabTest

JOB = """
modprobe -a virtio_blk virtio_net virtio_balloon
if [ -e /sys/class/net/eth0 ]; then
    ip address add 192.0.2.2/24 dev eth0
    ip link set eth0 up
    fetch() { nc 192.0.2.1 7 <$1 >back; }
else
    fetch() { cp $1 back; }
fi
head -c 65536 /dev/urandom >noise

# Each round reads the last one's data from the disk, sends it to the host and back, and writes on.
churn() {
    round=0 errors=0
    dd if=noise of=/dev/vda bs=64k oflag=direct
    until [ -e recorded ]; do
        dd if=/dev/vda of=read bs=64k count=1 skip=$((round % 50)) iflag=direct
        fetch read
        cmp back noise || errors=$((errors + 1))
        round=$((round + 1))
        echo $round | dd of=noise conv=notrunc
        dd if=noise of=/dev/vda bs=64k seek=$((round % 50)) oflag=direct
        say round $round
        [ -e restored ] && echo >>later
    done 2>/dev/null
    say traffic $errors $(wc -l <later)
}

cat >work <<'END'
rounds=$1
echo =recording
until [ -s later ]; do
    lab-workload split $1
    rounds=$((rounds + $1))
done
lab-workload split $1
echo =rounds $rounds
END
churn &
(record sh work $ROUNDS; touch recorded) &
# Only the clone gets input.
read -r _
touch restored
wait
examine

# The pages that the balloon gives back are the first to be used again.
for step in inflate deflate; do
    say $step
    wait_until "grep -qx 'balloon_$step 2048' /proc/vmstat" 60
done
head -c 4000000 /dev/zero >zeroes
say cpu $(grep -m1 -E '^(flags|Features)' /proc/cpuinfo)
say complaints "$(dmesg | grep -E 'WARNING|BUG|unchecked MSR|nobody cared')"
"""

SCRIPT = """
RESUMED='{"state": "Resumed"}'
await() { wait_until "grep -qs '^=$2' out/$1.out || [ -e out/$1.status ]"; }
# save TYPE NAME [resume]
save() {
    request="--unix-socket sock -sS --fail-with-body"
    curl $request -X PATCH localhost/vm -d '{"state": "Paused"}' --next \\
        $request -X PUT localhost/snapshot/create \\
        -d '{"snapshot_type": "'$1'", "snapshot_path": "'$2'", "mem_file_path": "'$2'.mem"}' \\
        ${3:+--next $request -X PATCH localhost/vm -d "$RESUMED"}
    echo $2 $(du -k $2.mem) >>out/sizes
}
truncate -s 4M disk
guest first job --memory 256M --disk disk --balloon --track-dirty-pages --api-sock sock $FLAGS &
await first recording
save Full s0 resume
for n in 1 2 3 4 5 6 7 8 9 10; do
    await first "round $(($(grep -c ^=round out/first.out) + 1))"
    [ $n = 10 ] || save Diff s$n resume
done
# No packet may reach the paused guest between its last two snapshots.
ip link set tap0 down 2>/dev/null || :
save Diff s10
save Full full
ip link set tap0 up 2>/dev/null || :
kill -KILL $(pidof vmm)
wait $!
lab-merge-diff s0.mem s[1-9].mem s10.mem
run same cmp s0.mem full.mem

memory="--restore-memory s0.mem"
if [ -e /dev/userfaultfd ]; then
    run handler lab-page-handler handler.sock s0.mem &
    wait_until '[ -S handler.sock ]'
    memory="--restore-handler handler.sock"
fi
echo | run second vmm run --restore s10 $memory --api-sock sock --stats out/second.stats \\
    --timeout 12m &
await second inflate
vmm set --api-sock sock --balloon-size 8M
await second deflate
vmm set --api-sock sock --balloon-size 0
wait $!
[ ! -e /dev/userfaultfd ] || wait_until '[ -e out/handler.status ]'
"""


class Checks(LabTest):
    """The base of those below."""

    HOST_PAGE = 4 << 10

    def test_the_merged_chain_is_a_full_snapshot_byte_for_byte(self) -> None:
        self.result("same")

    def test_the_diffs_are_small(self) -> None:
        sizes = [int(line.split()[1]) for line in self.files["sizes"].splitlines()]
        self.assertEqual(len(sizes), 12)
        self.assertTrue(all(0 < size < sizes[0] / 2 for size in sizes[1:-1]), sizes)

    def test_no_byte_of_the_traffic_is_wrong(self) -> None:
        run = self.result("second")
        errors, later_rounds = map(int, run.said("traffic").split())
        self.assertEqual((errors, run.said("complaints"), run.err), (0, "", ""))
        self.assertGreater(later_rounds, 0)

    def test_the_handler_gives_zeroes_for_what_the_balloon_has_taken(self) -> None:
        self.result("second")
        if "handler.status" not in self.files:
            self.skipTest("this host's kernel has no userfaultfd")
        copied, zeroed = map(int, re.findall(r"\d+", self.result("handler").out))
        self.assertTrue(copied * self.HOST_PAGE > 4 << 20 and zeroed > 0, (copied, zeroed))


@pytest.mark.long
class PebsModel(Checks):
    MACHINE = "x86"
    OPTIONS = ("--package=curl",)
    SECONDS = 70
    JOBS = {"job": "ROUNDS=500" + recording.WITH_PEBS + JOB}
    SCRIPT = """
modprobe tun
lab-tap tap0 1
ip address add 192.0.2.1/24 dev tap0
ip link set tap0 up
nc -ll -p 7 -e head -c 65536 &
FLAGS="--pebs=model --net tap=tap0 --cpu-template cpuid:7:0:ebx=0b0xxx"
""" + SCRIPT

    def test_the_profile_is_true(self) -> None:
        run = self.result("second")
        self.assert_split(run.said("report"), delta=6)
        self.assertGreater(run.stats["pin"]["peak_bytes"], 0)
        self.assertEqual(run.stats["pin"]["refusals"], 0)

    def test_linux_sees_the_cpu_template(self) -> None:
        flags = set(self.result("second").said("cpu").split())
        self.assertEqual(flags & {"bmi1", "bmi2"}, {"bmi2"})


@pytest.mark.long
class SpeWithTheErratum(Checks, spe.SpeTest):
    """This host has no taps."""

    OPTIONS = ("--cpu", "neoverse-n1", "--package=curl")
    SECONDS = 60
    JOBS = {"job": "ROUNDS=50" + recording.WITH_SPE + JOB}
    SCRIPT = "FLAGS='--spe --append nosoftlockup'" + SCRIPT

    def test_the_profile_is_whole(self) -> None:
        run = self.result("second")
        self.assert_recording(run.json("tally"), int(run.said("rounds")))
        pin = run.stats["pin"]
        self.assertGreater(pin["peak_bytes"], 0)
        self.assertEqual((pin["refusals"], pin["buffer_faults"]), (0, 0))


class SpeThroughTheHandler(SpeWithTheErratum):
    """The kernel with 64 KiB pages has userfaultfd. The clone's first pin waits for the handler."""

    OPTIONS = (*SpeWithTheErratum.OPTIONS, "--host-pages", "64K")
    HOST_PAGE = 64 << 10

    def test_there_was_a_handler(self) -> None:
        self.result("handler")


del Checks
