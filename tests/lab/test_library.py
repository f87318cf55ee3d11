# SPDX-License-Identifier: Apache-2.0
"""libvmm in the lab, through tests/guests/library.c and tests/guests/embedder.c."""

import pytest

from support import tiny
from support.lab import LabTest
from support.library import DEVICES, Cases
from support.spe import KIB, TOOLS, SpeTest


@pytest.mark.long
class Arm64(Cases, LabTest):
    FILES = {"worker": tiny.WORKER["aarch64"], "disk": bytes(4096)}
    SCRIPT = f"""
run control lab-library control worker cpus=2 spe
run many lab-library many worker
run cycles env CYCLES=50 lab-library cycles worker rng spe pin=all
run pci lab-library failures worker {DEVICES} spe pmu-allow=cycles
run mmio lab-library failures worker {DEVICES} transport=mmio memory-backing=memfd
"""

    def output(self, name):
        return self.result(name).out


@pytest.mark.long
class Pins(SpeTest):
    JOBS = {"pins": TOOLS + """
record -e arm_spe//u -m ,16M sh -c '
    lab-workload split 2000
    echo "@mark capped"; read -r _
    echo "@set pin-limit 100K"; read -r _
    lab-workload split 1000
    echo "@mark lowered"; read -r _'
check slid
ask veto 0
record -e arm_spe//u lab-workload split 10
check vetoed
"""}
    SCRIPT = "embedded pins pins spe veto=300000"

    def test_a_policy_makes_the_window_smaller(self):
        run = self.result("pins")
        capped = run.json("capped")
        self.assertEqual(capped["listed_size"], 256 * KIB)
        self.assertEqual({capped[key] for key in ("listed_bytes", "event_bytes", "VmPin")},
                         {capped["bytes"]})
        self.assertEqual(capped["slide_events"], capped["slides"])
        self.assertGreater(capped["slides"], 1)

    def test_a_lower_limit_takes_effect_and_loses_nothing(self):
        run = self.result("pins")
        self.assertEqual(run.json("lowered")["VmPin"], 100 * KIB)
        self.assertGreater(run.json("lowered")["release_events"], 0)
        self.assert_recording(run.json("slid"), 3000)

    def test_a_veto_is_a_refusal(self):
        run = self.result("pins")
        self.assertEqual(run.json("vetoed")["records"], 0)
        self.assertIn("the pin policy does not allow it", run.err)
        stopped = run.json("stopped")
        self.assertEqual(stopped["refusal_events"], stopped["refusals"])
        self.assertEqual(stopped["event_bytes"], 0)
