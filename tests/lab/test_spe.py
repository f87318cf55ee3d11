# SPDX-License-Identifier: Apache-2.0
"""Stock perf in the stock guest, with its SPE buffer pinned on demand."""

import re
from collections import Counter

import pytest

from support import spe_records, tiny
from support.lab import LabTest
from support.spe import KIB, MIB, RECORDS_PER_ROUND, TABLES, TOOLS, WINDOW, SpeTest

PROFILE = TOOLS + """
# A five-level guest starts its linear map at the bottom of a 52-bit space.
say features $(dmesg | grep -c '52-bit Virtual Addressing')
say cpus $(nproc)
perf record -e arm_spe// -o perf.data lab-workload split 1500 2>/dev/null
report task-report
check task

# On every CPU in turn, so that each one has to get the pid right.
record -a -e arm_spe// sh -c 'echo $$ >pid; exec lab-workload tour 1500'
report all-report
check all $(cat pid)
"""


def samples_by_level(recording):
    return Counter(record.el for chunk in spe_records.aux_chunks(recording)
                   for record in spe_records.decode(chunk.data))


class FiveLevels(SpeTest):
    JOBS = {"profile": PROFILE}
    SCRIPT = """
AS="perf record -q -N -B --no-bpf-event -o out/host.data -e arm_spe// -c 8192"
guest one profile --spe
"""

    def test_one_vcpu(self):
        self.assert_profile("one", 1, five_levels=True)

    def test_the_host_profiles_itself_meanwhile(self):
        levels = samples_by_level(self.files["host.data"])
        self.assertGreater(levels[2], 100)
        self.assertEqual(levels[1], 0)


@pytest.mark.long
class GuestWithoutSpe(SpeTest):
    """PMSCR_EL1 resets to an unknown value, and a guest with SPE would have overwritten that."""

    ALONE = True
    SECONDS = 5
    FILES = {"count": tiny.ARM64_COUNTDOWN}
    SCRIPT = """
modprobe arm_spe_pmu 2>/dev/null || :
run plain perf record -q -N -B --no-bpf-event -o out/host.data -e arm_spe// -c 4096 sh -c '
    for cpus in 1 2 1 2; do taskset $cpus vmm run --kernel count --memory 8M; done'
"""
    IS_SAMPLED = False

    def test_whether_the_hosts_own_profile_samples_it(self):
        levels = samples_by_level(self.files["host.data"])
        self.assertGreater(levels[2], 0)
        self.assertEqual(levels[1] > 0, self.IS_SAMPLED, levels)


class GuestWithoutSpeOnAStockHost(GuestWithoutSpe):
    """The control: Debian's 6.12 does not clear that register."""

    OPTIONS = ("--stock-host",)
    IS_SAMPLED = True


@pytest.mark.long
class FourLevels(SpeTest):
    OPTIONS = ("--cpu", "neoverse-n1")
    JOBS = {"profile": PROFILE}
    SCRIPT = "guest four profile --spe --cpus 4"
    SECONDS = 100

    def test_four_vcpus(self):
        self.assert_profile("four", 4, five_levels=False)


AIM = """
aim() { run "$1" lab-aim "$(which lab-arm64-aim)" "$1"; }
aim snapshot
echo 20000 >/sys/kernel/mm/ksm/pages_to_scan
echo 1 >/sys/kernel/mm/ksm/run
aim ksm
echo 2 >/sys/kernel/mm/ksm/run
aim zero
"""
SHARED_PAGES = ("zero", "ksm", "snapshot")


class Erratum(LabTest):
    """The model of this CPU lets SPE write through a read-only entry of stage 2."""

    OPTIONS = ("--cpu", "neoverse-n1")
    SCRIPT = AIM
    SECONDS = 15

    def test_a_buffer_aimed_at_shared_pages_changes_only_its_own_vm(self):
        for kind in SHARED_PAGES:
            changed = self.result(kind).json(kind)
            self.assertGreater(changed["own"], 0, kind)
            self.assertEqual(changed["other"], 0, kind)


class ErratumUnprotected(LabTest):
    """A CPU with the erratum that the host's kernel does not know about."""

    OPTIONS = ("--cpu", "max,spe-errata=on")
    ALONE = True
    SCRIPT = AIM
    SECONDS = 15

    def test_the_same_guest_changes_another_vm(self):
        for kind in SHARED_PAGES:
            self.assertGreater(self.result(kind).json(kind)["other"], 0, kind)


class OnDemand(SpeTest):
    JOBS = {"phases": TOOLS + """
ask mark before
record -e arm_spe//u sh -c '
    lab-workload split 10
    echo "@mark during"; read -r _
    lab-workload sleep 400 # A nap that is over before the task has left makes no switch.
    echo "@mark switched"; read -r _'
ask unpinned idle
ask huge restored

record --no-inherit -e arm_spe//u lab-workload switch 1000 >/dev/null
ask mark traded
check switches

record -S -e arm_spe//u -m ,64 sh -c 'lab-workload split 1500; kill -USR2 $PPID
    for _ in $(seq 600); do [ $(stat -c %s perf.data) -gt 200000 ] && break; sleep 0.1; done'
check snapshot
""", "reuse": TOOLS + """
# Linux reuses an address range this large at once. The filler takes the pages that it had.
for attempt in 1 2 3; do
    record -e arm_spe//u -m ,64M lab-workload split 300
    check recording$attempt
    dd if=/dev/zero of=filler$attempt bs=1M count=17 2>/dev/null
done
"""}
    SCRIPT = """
embedded phases phases spe memory=1G pin-idle=8s
guest reuse reuse --spe --pin-idle 10m
"""

    def test_nothing_is_pinned_before_perf_starts(self):
        before = self.result("phases").json("before")
        self.assertEqual((before["peak_bytes"], before["VmPin"]), (0, 0))

    def test_a_window_and_its_tables_are_pinned_during(self):
        during = self.result("phases").json("during")
        self.assertGreater(during["bytes"], WINDOW)
        self.assertLessEqual(during["bytes"], WINDOW + TABLES)
        self.assertEqual(during["VmPin"], during["bytes"])

    def test_context_switches_make_no_pin_call(self):
        run = self.result("phases")
        during, switched = run.json("during"), run.json("switched")
        self.assertGreaterEqual(switched["warm_hits"] - during["warm_hits"], 200)
        self.assertEqual(switched["calls"], during["calls"])

    def test_a_warm_switch_stays_in_the_kernel(self):
        run = self.result("phases")
        enables, exits = (run.json("traded")[name] - run.json("restored")[name]
                          for name in ("enables", "exits"))
        self.assertGreaterEqual(enables, 1000)
        self.assertTrue(0 < exits <= enables / 20, (exits, enables))
        self.assertEqual(run.json("switches")["malformed"], 0)
        self.assertGreater(run.json("switches")["cold"], 500)

    def test_huge_pages_come_back(self):
        run = self.result("phases")
        before, during, after = (run.json(mark)["VmRSS"] - run.json(mark)["AnonHugePages"]
                                 for mark in ("before", "during", "restored"))
        self.assertGreater(during, before + WINDOW, "memory in small pages")
        self.assertLess(after, before + MIB)

    def test_idle_pins_are_released(self):
        idle = self.result("phases").json("idle")
        self.assertEqual((idle["bytes"], idle["VmPin"]), (0, 0))

    def test_snapshot_mode(self):
        tally = self.result("phases").json("snapshot")
        self.assert_recording(tally)
        self.assertLess(tally["records"], 1500 * RECORDS_PER_ROUND)  # the buffer wrapped

    def test_recordings_at_one_address_are_whole(self):
        run = self.result("reuse")
        self.assertGreater(run.stats["pin"]["remaps"], 0)
        self.assertEqual(run.stats["pin"]["buffer_faults"], 0)
        for attempt in range(1, 4):
            self.assert_recording(run.json(f"recording{attempt}"), 300)


@pytest.mark.long
class LargeBuffer(SpeTest):
    OPTIONS = ("--cpu", "max,spe-pad=off")  # records of odd sizes, which a slide could tear
    JOBS = {"large": TOOLS + """
record -e arm_spe//u -m ,256M lab-workload split 20000
check large
"""}
    SCRIPT = """
AS="./as-user 8192"
guest ulimit large --spe --memory 1G
guest limit large --spe --memory 1G --pin-limit 512K
"""

    def assert_slid(self, name, limit, window, slides):
        run = self.result(name)
        self.assert_recording(run.json("large"), 20000)
        self.assertEqual(run.json("large")["truncated"], 0)
        pin = run.stats["pin"]
        self.assertEqual(pin["limit_bytes"], limit)
        self.assertLessEqual(pin["peak_bytes"], window)
        self.assertGreaterEqual(pin["slides"], slides)
        self.assertEqual((pin["refusals"], pin["buffer_faults"]), (0, 0))
        self.assertEqual(run.err, "")

    def test_without_privilege(self):
        self.assert_slid("ulimit", 8 * MIB, WINDOW + TABLES, 1)

    def test_under_a_small_limit(self):
        self.assert_slid("limit", 512 * KIB, 512 * KIB, 7)


class Budget(SpeTest):
    # Clears PMBSR and enables a buffer with no room, again and again for 2 s. Prints a dot each
    # time that it is told "full".
    FILES = {"no-room": tiny.arm64_image(
        0xd2b01000, 0xd5189a20, 0x91000400,  # mov x0, #0x80800000; msr pmbptr_el1, x0; add x0, #1
        0xd2a12001, 0x528005c2,  # mov x1, #0x9000000; mov w2, #'.'
        0xd53be003, 0xd53be044, 0x8b030484,  # mrs x3, cntfrq; mrs x4, cntvct; add x4, x3, lsl 1
        0xd5189a7f, 0xd5189a00, 0xd5033fdf,  # 1: msr pmbsr_el1, xzr; msr pmblimitr_el1, x0; isb
        0xd5389a65, 0x36880045, 0x39000022,  # mrs x5, pmbsr_el1; tbz x5, #17, 2f; strb w2, [x1]
        0xd53be045, 0xeb0400bf, 0x54ffff03,  # 2: mrs x5, cntvct_el0; cmp x5, x4; b.lo 1b
        0xd2b08000, 0x91002000, 0xd4000002)}  # mov x0, #0x84000008 (SYSTEM_OFF); hvc #0
    JOBS = {"none": TOOLS + """
uptime() { cut -d' ' -f1 /proc/uptime; }
say start $(uptime)
record --no-inherit -e arm_spe//u lab-workload switch 500 >/dev/null
check refused
record -e arm_spe//u lab-workload split 2000
say end $(uptime)
say interrupts $(awk '/arm_spe/ { print $2 }' /proc/interrupts)
""", "raised": TOOLS + """
dmesg -n 1 # or the driver's complaints land in the middle of a request
record -e arm_spe//u sh -c '
    lab-workload split 1000
    echo "@mark refused"; read -r _
    echo "@set pin-limit 4M"; read -r _
    lab-workload split 1000'
check raised
""", "shared": TOOLS + """
record -a -e arm_spe//u sh -c '
    taskset 1 lab-workload split 1000 & taskset 2 lab-workload split 1000; wait'
check shared
"""}
    SCRIPT = """
guest none none --spe --pin-limit 0
embedded raised raised spe pin-limit=0
run no-room vmm run --kernel no-room --memory 16M --spe --timeout 2m
AS="./as-user 512"
guest shared shared --spe --cpus 2
run all $AS vmm run --kernel /guest/kernel --builtin-init=false --spe --pin all
"""

    def test_with_no_budget_the_guest_runs_on(self):
        run = self.result("none")
        pin = run.stats["pin"]
        self.assertEqual(run.json("refused")["records"], 0)
        self.assertEqual(pin["peak_bytes"], 0)
        self.assertGreater(pin["refusals"], 0)
        seconds = float(run.said("end")) - float(run.said("start"))
        self.assertTrue(0 < int(run.said("interrupts")) <= 2 * seconds, run)
        self.assertGreater(pin["enables"], 500)
        self.assertLess(pin["exits"], 6 * seconds + 10)

    def test_one_line_says_what_to_raise_and_the_last_how_much_was_lost(self):
        run = self.result("none")
        warning, last = run.err.splitlines()
        self.assertRegex(warning, r"\Avmm: warning: .*raise --pin-limit from 0 to 2112K\Z")
        lost = re.fullmatch(r"vmm: the profile is incomplete: (\d+) refusals lost "
                            r"([\d.]+) s of ([\d.]+) s \(100%\)", last)
        self.assertTrue(lost, last)
        self.assertEqual(int(lost[1]), run.stats["pin"]["refusals"])
        self.assertAlmostEqual(float(lost[2]), run.stats["pin"]["missed_ns"] / 1e9, delta=0.001)

    def test_sampling_begins_when_the_budget_is_raised(self):
        run = self.result("raised")
        self.assertGreater(run.json("refused")["missed_ns"], 0)
        self.assertEqual(run.json("refused")["sampled_ns"], 0)
        self.assert_recording(run.json("raised"), 1000)

    def test_a_buffer_with_no_room_is_not_told_so_for_ever(self):
        self.assertEqual(self.result("no-room").out, ".")

    def test_vcpus_share_a_short_budget(self):
        run = self.result("shared")
        self.assert_recording(run.json("shared"), 2000)
        self.assertLessEqual(run.stats["pin"]["peak_bytes"], 512 * KIB)
        self.assertGreater(run.stats["pin"]["evictions"], 0)
        self.assertEqual(run.stats["pin"]["refusals"], 0)

    def test_a_low_locked_memory_limit_gets_a_warning_at_start(self):
        self.assertRegex(self.result("shared").err, r"\Avmm: warning: .*--memlock=4325376\n\Z")

    def test_all_of_ram_needs_a_limit_to_match(self):
        self.assert_refused("all", "sudo prlimit .* --memlock=536870912")


KINDS = ("mprotect", "fork", "migrate", "swap")


class Churn(SpeTest):
    """The workload runs for as long as the host takes to invalidate all memory four times."""

    OPTIONS = ("--cpu", "max,spe-pad=off")  # records that a fault can tear
    JOBS = {"churn": TOOLS + f"""
for kind in {" ".join(KINDS)}; do
    record -e arm_spe//u -c 1024 -m ,16M sh -c '
        lab-workload until done-$0 >rounds &
        # until it has had 50 ms in user mode
        until read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user _ </proc/$!/stat && [ $user -ge 5 ]; do :; done
        echo "@churn $0"; read -r _
        : >done-$0; wait' $kind
    say rounds-$kind $(cat rounds)
    check $kind
    ask mark after-$kind
done
say complaints $(dmesg | grep -c 'Unexpected buffer fault')
"""}
    SWAP = "mkswap /dev/ram0 >/dev/null; swapon /dev/ram0\n"

    def kept(self, run, kind):
        """The part of the workload's samples that reached perf."""
        expected = int(run.said("rounds-" + kind)) * RECORDS_PER_ROUND * 257 / 1025
        return (run.json(kind)["hot"] + run.json(kind)["cold"]) / expected

    def faults(self, run):
        totals = [0] + [run.json("after-" + kind)["buffer_faults"] for kind in KINDS]
        for kind in "migrate", "swap":
            self.assertGreater(int(run.said("churned-" + kind)), 10000, kind)
        return {kind: totals[i + 1] - totals[i] for i, kind in enumerate(KINDS)}


class ChurnPinned(Churn):
    SCRIPT = Churn.SWAP + "embedded churn churn spe memory=320M"
    SECONDS = 120

    def test_there_are_no_buffer_faults(self):
        run = self.result("churn")
        self.assertEqual(self.faults(run), dict.fromkeys(KINDS, 0))
        self.assertEqual(run.said("complaints"), "0")
        self.assertGreater(sum(run.json(kind)["hot"] for kind in KINDS), 1000)
        for kind in KINDS:
            self.assertEqual(run.json(kind)["malformed"], 0, kind)
            self.assertEqual(run.json(kind)["truncated"], 0, kind)
            # What is missing fell into the pauses that the host makes instead of a fault.
            self.assertGreater(self.kept(run, kind), 0.9, kind)


class ChurnUnpinned(Churn):
    SCRIPT = Churn.SWAP + "embedded churn churn spe memory=320M pin=off"
    SECONDS = 120

    def test_the_same_loses_data_without_pins(self):
        run = self.result("churn")
        # The other two leave huge pages whole, so by chance the guest maps the buffer again when it
        # touches a neighbour.
        for kind in "fork", "swap":
            self.assertGreater(self.faults(run)[kind], 0, kind)
        self.assertLess(min(self.kept(run, kind) for kind in KINDS), 0.9)
        self.assertGreater(int(run.said("complaints")), 0)
        self.assertEqual(run.stats["pin"]["peak_bytes"], 0)


@pytest.mark.long
class Balloon(SpeTest):
    OPTIONS = ("--cpu", "neoverse-n1")
    JOBS = {"inflate": TOOLS + """
modprobe virtio_balloon
dd if=/dev/zero of=filler bs=1M count=150 2>/dev/null
record -e arm_spe//u -m ,16M sh -c '
    lab-workload split 1
    echo "@mark before"; read -r _
    rm filler
    echo "@set balloon-size 256M"; read -r _
    lab-workload split 6000
    echo "@shrunk during 100"; read -r _'
check inflate
"""}
    SCRIPT = "embedded inflate inflate spe balloon"

    def test_inflating_during_a_recording_loses_nothing(self):
        run = self.result("inflate")
        self.assertGreater(run.json("before")["VmRSS"] - run.json("during")["VmRSS"], 90 * MIB)
        self.assertGreater(run.json("during")["balloon.bytes"], 0)
        self.assert_recording(run.json("inflate"), 6000)
        self.assertEqual((run.stats["pin"]["buffer_faults"], run.stats["pin"]["pauses"]), (0, 0))


@pytest.mark.long
class PinAll(SpeTest):
    JOBS = {"all": TOOLS + """
ask mark before
record -e arm_spe//u sh -c 'lab-workload sleep 20; lab-workload split 500'
check all
"""}
    SCRIPT = "embedded all all spe memory=320M pin=all"

    def test_all_of_ram_is_held_from_start_to_stop(self):
        run = self.result("all")
        self.assertEqual(run.json("before")["VmPin"], 320 * MIB)
        self.assertEqual(run.json("before")["bytes"], 320 * MIB)
        self.assert_recording(run.json("all"), 500)
        self.assertEqual(run.json("stopped")["VmPin"], 0)

    def test_only_the_first_enable_exits(self):
        pin = self.result("all").stats["pin"]
        self.assertGreaterEqual(pin["enables"], 20)
        self.assertEqual(pin["exits"], 1)
