# SPDX-License-Identifier: Apache-2.0
"""Profiles on a perf event. task-clock takes the path of a counter, and needs no PMU."""

import os
import re
import signal
import subprocess
from pathlib import Path

from support.api import PATIENCE, children, wait_until
from support.profiles import ProfileTest, count, finish, guest, profile_for

PERIOD = 1000000
EVENT = f"task-clock/period={PERIOD}/"


class TaskClock(ProfileTest):
    SECONDS = 8

    def setUp(self):
        super().setUp()
        self.vmm = self.run_guest("--append=kernel", kernel=guest())
        if self.vmm.command("stat", "-e", "task-clock", "--duration=10ms").returncode:
            self.skipTest("this user may not open perf events")

    def used_ns(self):
        return self.vmm.get("/stat")["vcpus"][0]["cpu_ns"]

    def test_each_overflow_has_a_stack_and_weighs_its_period(self):
        message = finish(profile_for(self.vmm, 0.8, "-e", EVENT, "p.folded"))
        samples = int(re.search(rf"(\d+) samples of {EVENT}", message)[1])
        stacks = self.stacks()
        self.assertGreater(samples, 300)
        self.assertEqual(sum(stacks.values()), samples * PERIOD)
        self.assertAlmostEqual(100 * count(stacks, ";guest_main;split;hot$") / (samples * PERIOD),
                               90, delta=7, msg=stacks)

    def test_a_paused_guest_has_no_samples_and_the_timer_comes_back(self):
        self.vmm.patch("/vm", {"state": "Paused"})
        for options, expected in ((("-etask-clock",), "0 samples of task-clock in"),
                                  ((), " at 99 Hz: ")):
            result = self.vmm.command("profile", *options, "--duration=200ms", "p.folded")
            self.assertIn(expected, result.stderr)
            self.vmm.patch("/vm", {"state": "Resumed"})

    def test_samples_that_find_no_room_are_reported(self):
        client = profile_for(self.vmm, 0.05, "-e", "task-clock/period=50000/", "p.folded")
        analyzer = children(client.pid)["vmm-analyzer"]
        os.kill(analyzer, signal.SIGSTOP)
        start = self.used_ns()
        wait_until(lambda: self.used_ns() > start + 1e9, "the ring to fill")
        os.kill(analyzer, signal.SIGCONT)
        start = self.used_ns()
        wait_until(lambda: self.used_ns() > start + 1e9, "the analyzer to catch up")
        self.assertRegex(finish(client), r"\d{3,} samples were lost|throttled the event")

    def test_vmm_run_holds_no_event_and_its_opener_ends(self):
        self.vmm.kill()
        vmm = self.run_guest("--append=kernel", "--profile=p.folded", "--profile-event", EVENT,
                             "--grace=1ms", kernel=guest())
        wait_until(lambda: vmm.get("/stat")["vcpus"][0]["cpu_ns"] > 1e8, "the guest to run")
        pid = vmm.process.pid
        opener = Path(f"/proc/{children(pid)['vmm-events']}/stat")
        wait_until(lambda: ") Z " in opener.read_text(), "the opener to end")
        for process, events in (pid, 0), (children(pid)["vmm-analyzer"], 1):
            # ls goes on if a descriptor is closed meanwhile.
            files = subprocess.getoutput(f"ls -l /proc/{process}/fd")
            self.assertIn("socket:", files)
            self.assertEqual(files.count("[perf_event]"), events)
        vmm.process.terminate()
        vmm.process.wait(PATIENCE)
        self.assertGreater(count(self.stacks(), ";split;hot$"), 20 * PERIOD)

    def test_a_guest_that_ends_at_once_has_a_profile(self):
        self.assertIn("of task-clock", self.run_to_end(
            "--kernel=off", "--profile=p.folded", "--profile-event=task-clock", status=0))

    def test_mistakes_leave_the_file_alone(self):
        (self.directory / "p.folded").write_text("old")
        for options, message in ((("-e", "cyclse"), "did you mean cycles"),
                                 (("-e", "cycles", "-e", "r11"), "one event"),
                                 (("-e", "cycles:H"), "leaves out the guest"),
                                 (("-e", "arm_spe//"), "only arm64 CPUs have SPE")):
            result = self.vmm.command("profile", *options, "p.folded")
            self.assertEqual(result.returncode, 125)
            self.assertIn(message, result.stderr)
        self.assertIn("add --profile FILE",
                      self.run_to_end("--kernel=off", "--profile-event=cycles", status=125))
        self.assertEqual((self.directory / "p.folded").read_text(), "old")
