# SPDX-License-Identifier: Apache-2.0
"""Records with SPE in the stock guest, and judges the recording."""

from support.lab import LabTest

KIB, MIB = 1 << 10, 1 << 20
WINDOW = 2 * MIB
TABLES = 10 * 4096  # a window can straddle two tables at each of five levels
RECORDS_PER_ROUND = 100_000 / (257 * 64)  # at the smallest interval of the model

TOOLS = """
record() {
    perf record -q -N -B --no-bpf-event -o perf.data "$@" 2>/dev/null
}
check() {
    say "$1" "$(lab-workload check perf.data $2)"
}
report() {
    say "$1" $(perf report -i perf.data --stdio --itrace=i1i --sort symbol 2>/dev/null |
               grep -E ' (hot|cold)( |$)')
}
"""


class SpeTest(LabTest):
    def assert_recording(self, tally, rounds=None):
        """Every record decodes, the split is true, and no sample of the workload is missing."""
        self.assertEqual(tally["malformed"], 0, tally)
        workload = tally["hot"] + tally["cold"]
        self.assertGreater(workload, 1000, tally)
        self.assertAlmostEqual(100 * tally["hot"] / workload, 90, delta=2, msg=tally)
        if rounds:
            self.assertAlmostEqual(workload / (rounds * RECORDS_PER_ROUND), 1, delta=0.03,
                                   msg=tally)

    def assert_profile(self, name, cpus, five_levels):
        run = self.result(name)
        self.assertEqual(run.said("cpus"), str(cpus))
        self.assertEqual(run.said("features") != "0", five_levels)
        for scope in "task", "all":
            self.assert_split(run.said(scope + "-report"))
            self.assert_recording(run.json(scope), 1500)
        self.assertEqual(run.json("all")["wrong_pid"], 0)
        self.assertEqual(run.json("all")["cpus"], cpus)
        pin = run.stats["pin"]
        self.assertGreater(pin["peak_bytes"], 0)
        self.assertLessEqual(pin["peak_bytes"], cpus * (WINDOW + TABLES))
        self.assertEqual((pin["refusals"], pin["buffer_faults"], pin["bytes"]), (0, 0, 0))
        self.assertNotIn("vmm:", run.err)
