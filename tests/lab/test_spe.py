# SPDX-License-Identifier: Apache-2.0
"""Stock perf in the stock guest, with its SPE buffer pinned on demand."""

from support import spe_records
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


class FiveLevels(SpeTest):
    JOBS = {"profile": PROFILE}
    SCRIPT = """
AS="perf record -q -N -B --no-bpf-event -o out/host.data -e arm_spe// -c 8192"
guest one profile --spe
"""

    def test_one_vcpu(self):
        self.assert_profile("one", 1, five_levels=True)

    def test_the_host_profiles_itself_meanwhile(self):
        records = [record for chunk in spe_records.aux_chunks(self.files["host.data"])
                   for record in spe_records.decode(chunk.data)]
        self.assertGreater(sum(record.el == 2 for record in records), 100)
        self.assertEqual(sum(record.el == 1 for record in records), 0)


class FourLevels(SpeTest):
    OPTIONS = ("--cpu", "neoverse-n1", "--append", "kvm-arm.ignore_spe_errata=1")
    JOBS = {"profile": PROFILE}
    SCRIPT = "guest four profile --spe --cpus 4"
    SECONDS = 100

    def test_four_vcpus(self):
        self.assert_profile("four", 4, five_levels=False)


class Errata(LabTest):
    OPTIONS = ("--cpu", "neoverse-n1")
    SCRIPT = "run refused vmm run --kernel /guest/kernel --spe"
    SECONDS = 5

    def test_the_administrator_must_opt_in(self):
        self.assert_refused("refused", "erratum", "kvm-arm.ignore_spe_errata=1")


class OnDemand(SpeTest):
    JOBS = {"phases": TOOLS + """
ask mark before
record -e arm_spe//u sh -c '
    lab-workload split 10
    echo "@mark during"; read -r _
    lab-workload sleep 220
    echo "@mark switched"; read -r _'
ask unpinned idle

record -S -e arm_spe//u -m ,64 sh -c 'lab-workload split 1500; kill -USR2 $PPID; sleep 1'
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
embedded phases phases spe memory=1G pin-idle=2s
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

    def test_idle_pins_are_released(self):
        idle = self.result("phases").json("idle")
        self.assertEqual((idle["bytes"], idle["VmPin"]), (0, 0))

    def test_snapshot_mode(self):
        tally = self.result("phases").json("snapshot")
        self.assert_recording(tally)
        self.assertLess(tally["records"], 1500 * RECORDS_PER_ROUND)  # the buffer wrapped

    def test_a_reused_address_is_noticed(self):
        run = self.result("reuse")
        self.assertGreater(run.stats["pin"]["remaps"], 0)
        self.assertEqual(run.stats["pin"]["buffer_faults"], 0)
        for attempt in range(1, 4):
            self.assert_recording(run.json(f"recording{attempt}"), 300)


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
    JOBS = {"none": TOOLS + """
record -e arm_spe//u lab-workload sleep 100
check refused
say interrupts $(awk '/arm_spe/ { print $2 }' /proc/interrupts)
say switches $(awk '/^ctxt/ { print $2 }' /proc/stat)
""", "shared": TOOLS + """
record -a -e arm_spe//u sh -c '
    taskset 1 lab-workload split 1000 & taskset 2 lab-workload split 1000; wait'
check shared
"""}
    SCRIPT = """
guest none none --spe --pin-limit 0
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
        # perf may try again when the task is switched in, and at no other time.
        self.assertLessEqual(int(run.said("interrupts")), pin["refusals"])
        self.assertLess(pin["refusals"], int(run.said("switches")))

    def test_one_line_says_what_to_raise(self):
        self.assertRegex(self.result("none").err,
                         r"\Avmm: warning: .*raise --pin-limit from 0 to 2112K\n\Z")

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
    SCRIPT = Churn.SWAP + "embedded churn churn spe memory=256M"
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
    SCRIPT = Churn.SWAP + "embedded churn churn spe memory=256M pin=off"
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


class Balloon(SpeTest):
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


class PinAll(SpeTest):
    JOBS = {"all": TOOLS + """
ask mark before
record -e arm_spe//u lab-workload split 500
check all
"""}
    SCRIPT = "embedded all all spe memory=256M pin=all"

    def test_all_of_ram_is_held_from_start_to_stop(self):
        run = self.result("all")
        self.assertEqual(run.json("before")["VmPin"], 256 * MIB)
        self.assertEqual(run.json("before")["bytes"], 256 * MIB)
        self.assert_recording(run.json("all"), 500)
        self.assertEqual(run.json("stopped")["VmPin"], 0)
