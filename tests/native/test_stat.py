# SPDX-License-Identifier: Apache-2.0
"""vmm stat on this machine's KVM."""

import json
import os
import signal
import subprocess
import unittest
from pathlib import Path

from support import tiny
from support.api import PATIENCE, ApiTest, binary, wait_until
from support.counters import EXITS, USER_MMIO


class Native(ApiTest):
    SECONDS = 10

    def stat(self, vmm, *options):
        result = vmm.command("stat", "--json", "--duration", "200ms", *options)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return json.loads(result.stdout)

    def watch(self, vmm, interval):
        vmm.connect().close()
        watcher = subprocess.Popen(
            [binary(), "stat", "--api-sock", vmm.socket, "--json", "--interval", interval],
            stdout=subprocess.PIPE, text=True)
        self.enterContext(watcher)
        self.addCleanup(watcher.kill)
        return watcher

    def test_exits_by_reason_while_the_vcpus_run(self):
        (self.directory / "exits").write_bytes(EXITS[tiny.NATIVE])
        vmm, reason = self.run_guest("--cpus=2", kernel="exits"), USER_MMIO[tiny.NATIVE]
        wait_until(lambda: vmm.get("/stat")["vcpus"][0]["kvm"][reason], "an exit")
        before = vmm.get("/stat")["vcpus"][0]["kvm"][reason]
        summary = wait_until(lambda: (s := self.stat(vmm))["exits"][reason] and s, "exits")
        self.assertLessEqual(summary["exits"][reason],
                             vmm.get("/stat")["vcpus"][0]["kvm"][reason] - before)
        self.assertGreater(summary["exits"]["to_vmm"], 0)
        self.assertEqual(summary["vcpus"], 2)
        times = summary["cpu_time"]
        self.assertGreater(times["vcpus_ns"], 0)
        self.assertEqual(times["guest_ns"] + times["host_ns"], times["vcpus_ns"])

    def test_a_paused_guest_does_nothing_and_stays_paused(self):
        vmm = self.run_guest()
        vmm.patch("/vm", {"state": "Paused"})
        self.assertEqual(set(self.stat(vmm)["exits"].values()), {0})
        self.assertEqual(vmm.get("/")["state"], "Paused")

    def test_the_table_and_the_reason_for_what_it_lacks(self):
        result = self.run_guest().command("stat", "--duration=0.2")
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stdout,
                         r"\A1 vCPU, for \d+\.\d+ s\n\nCPU time\n +[\d.]+ ms  vCPUs +[\d.]+% of")
        self.assertNotEqual("cycles:G" in result.stdout, "cannot count cycles:G" in result.stderr)
        if not list(Path("/sys/bus/event_source/devices").glob("[ac][rp][mu]*")):
            self.assertRegex(result.stderr, "cycles:G: (this host has no PMU|.*paranoid)")
            self.assertNotIn("instructions", result.stderr)

    def test_an_event_by_its_pmu_and_terms(self):
        result = self.run_guest().command("stat", "--json", "--duration=50ms", "-e",
                                          "software/config=1,name=clock/,task-clock")
        if "paranoid" in result.stderr:
            self.skipTest("this user may not open perf events")
        self.assertEqual([event["name"] for event in json.loads(result.stdout)["events"]],
                         ["clock", "task-clock"])

    def test_an_interval_goes_on_until_ctrl_c(self):
        watcher = self.watch(self.run_guest(), "20ms")
        for _ in range(3):
            self.assertIn("exits", json.loads(watcher.stdout.readline()))
        watcher.send_signal(signal.SIGINT)
        self.assertIn("exits", json.loads(watcher.stdout.readlines()[-1]))
        self.assertEqual(watcher.wait(PATIENCE), 0)

    def test_an_interval_ends_with_the_vm(self):
        vmm = self.run_guest()
        watcher = self.watch(vmm, "20ms")
        watcher.stdout.readline()
        vmm.kill()
        self.assertIn("the VM has ended", json.loads(watcher.stdout.readlines()[-1])["notes"][-1])
        self.assertEqual(watcher.wait(PATIENCE), 0)

    @unittest.skipUnless(tiny.NATIVE == "x86_64", "its guest is for x86-64")
    def test_pins_are_levels_and_calls_are_differences(self):
        keys, keyboard = os.pipe()
        self.addCleanup(os.close, keys)
        self.addCleanup(os.close, keyboard)
        vmm = self.start("run", "--api-sock=api.sock", "--pebs=model", "--append=model",
                         "--memory=32M", "--pin-idle=10m", "--kernel",
                         os.environ["VMM_BUILD"] + "/tests/lab-x86-pebs", stdin=keys)
        # The guest waits for a key after each line that it marks.
        for marks in range(1, 100):
            wait_until(lambda: vmm.out.count("@") == marks, "a mark")
            if (totals := vmm.get("/stat")["counters"]["pin"])["bytes"]:
                break
            os.write(keyboard, b"\n")
        self.assertGreater(totals["calls"], 0)
        pin = self.stat(vmm)["pin"]
        self.assertEqual((pin["bytes"], pin["calls"]), (totals["bytes"], 0))
        self.assertIn(f"{pin['bytes']:,}  pin.bytes\n",
                      vmm.command("stat", "--duration=10ms").stdout)

    def test_mistakes_say_what_to_do(self):
        for arguments, message in (
                ((), "no VM answers at nowhere"),
                (("-e", "cyclse:G"), "did you mean cycles"),
                (("-ecycles:p",), "use G for the guest"),
                (("--event=cs:H",), "does not split software events"),
                (("-e", " , "), "is empty"),
                (("-e",), "--event needs a value"),
                (("-e", "x" * 128), "put commas"),
                (("-e", "software/config=2,colour=1/,cs"), "software has no term 'colour'"),
                (("-e", "cs," * 64, "-e", "cs"), "more than 64 events"),
                (("--interval", "0"), "10ms or more"),
                (("--duration", "soon"), "500ms, 2s or 5m")):
            with self.subTest(arguments):
                result = subprocess.run([binary(), "stat", "--api-sock=nowhere", *arguments],
                                        cwd=self.directory, capture_output=True, text=True,
                                        check=False)
                self.assertEqual((result.returncode, result.stdout), (125, ""))
                self.assertIn(message, result.stderr)
