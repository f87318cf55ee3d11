# SPDX-License-Identifier: Apache-2.0
"""What a fleet needs of each process: stopping, readiness, one pin budget, and density."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support import tiny
from support.api import ApiTest, Vmm, binary, terminate_twice, wait_until
from support.pebs import drop_ipc_lock

KIB, MIB = 1 << 10, 1 << 20


class FleetTest(ApiTest):
    def tenant(self, name, *options, **popen):
        directory = self.directory / name
        directory.mkdir()
        vmm = Vmm(directory, [binary(), "run", "--api-sock", "api.sock", "--kernel", tiny.tenant(),
                              "--memory", "16M", "--stats", "stats", *options], **popen)
        self.addCleanup(vmm.kill)
        wait_until(lambda: vmm.out == "up\n" or vmm.process.poll() is not None, "the guest")
        self.assertIsNone(vmm.process.poll(), vmm.err)
        vmm.get("/")  # It takes signals by the time that it answers.
        return vmm

    def manager(self, name):
        manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(name.replace("@", "\0"))
        manager.settimeout(60)
        return manager, {**os.environ, "NOTIFY_SOCKET": name}

    def stop_reason(self, vmm):
        return json.loads((vmm.directory / "stats").read_text())["stop_reason"]


class Stopping(FleetTest):
    def deaf_guest(self, grace):
        vmm = self.run_guest("--grace", grace, "--stats", "stats")
        vmm.get("/")
        return vmm

    def test_sigterm_asks_the_guest(self):
        vmm = self.tenant("vm", "--grace", "10m")
        vmm.process.terminate()
        self.assertEqual((vmm.wait(), vmm.out, vmm.err), (0, "up\ndown\n", ""))
        self.assertEqual(self.stop_reason(vmm), "poweroff")

    def test_a_guest_that_does_not_listen_is_forced(self):
        vmm = self.deaf_guest("500ms")
        start = time.monotonic()
        vmm.process.terminate()
        self.assertEqual(vmm.wait(), -signal.SIGTERM)
        self.assertGreaterEqual(time.monotonic() - start, 0.5)
        self.assertEqual(self.stop_reason(vmm), "requested")
        self.assertRegex(vmm.err, "has not shut down.*\n.*--grace")

    def test_a_later_signal_does_not_wait(self):
        vmm = self.deaf_guest("10m")
        terminate_twice(vmm.process)
        self.assertEqual(vmm.get("/")["state"], "Running")
        time.sleep(1)  # Within a second, vmm takes two signals for one.
        self.assertIsNone(vmm.process.poll())
        vmm.process.terminate()
        self.assertEqual(vmm.wait(), -signal.SIGTERM)

    def test_what_does_not_ask(self):
        for name, grace, number in (("none", "0", signal.SIGTERM), ("hup", "10m", signal.SIGHUP),
                                    ("paused", "10m", signal.SIGTERM)):
            vmm = self.tenant(name, "--grace", grace)
            if name == "paused":
                vmm.patch("/vm", {"state": "Paused"})
            vmm.process.send_signal(number)
            self.assertEqual((vmm.wait(), vmm.out, vmm.err), (-number, "up\n", ""), name)

    def test_a_service_manager_hears(self):
        for index, name in enumerate((f"{self.directory}/notify", f"@{self.directory}")):
            manager, env = self.manager(name)
            vmm = self.tenant(f"vm{index}", env=env)
            self.assertEqual(manager.recv(100), b"READY=1")
            vmm.process.terminate()
            self.assertEqual((manager.recv(100), vmm.wait()), (b"STOPPING=1", 0))

    def test_with_no_subcommand_it_is_ready_when_it_listens(self):
        manager, env = self.manager(f"{self.directory}/notify")
        vmm = self.start("--api-sock", "api.sock", env=env)
        self.assertEqual(manager.recv(100), b"READY=1")
        self.assertTrue(vmm.socket.exists())

    def test_a_failed_start_is_not_ready(self):
        manager, env = self.manager(f"{self.directory}/notify")
        self.assertEqual(self.start("run", "--kernel", "missing", env=env).wait(), 125)
        manager.setblocking(False)
        self.assertRaises(BlockingIOError, manager.recv, 100)


def pinned(vmm):
    """By the kernel's count."""
    status = Path(f"/proc/{vmm.process.pid}/status").read_text()
    return KIB * sum(map(int, re.findall(r"^Vm(?:Pin|Lck):\s+(\d+)", status, re.M)))


class HostBudget(FleetTest):
    """Each guest wants a little over 1 MiB."""

    def start_five(self, budget):
        (self.directory / "budget").write_text(budget)
        return [self.tenant(f"vm{i}", "--pebs=model", "--host-pin-budget", "../budget",
                            preexec_fn=drop_ipc_lock) for i in range(5)]

    def served(self, vmms):
        return [pinned(vmm) > MIB for vmm in vmms]

    def test_without_one_they_all_pin(self):
        self.assertEqual(self.served(self.start_five("unlimited")), [True] * 5)

    def test_they_stay_inside_it_and_all_run(self):
        vmms = self.start_five("2.5M\n")
        self.assertEqual(self.served(vmms), [True, True, False, False, False])
        self.assertLessEqual(sum(map(pinned, vmms)), 2.5 * MIB)
        self.assertIn("the host's pin budget is used up; raise the size in ../budget", vmms[2].err)

        vmms.pop(0).kill()
        wait_until(lambda: sum(self.served(vmms)) == 2, "another to take the killed one's part")
        self.assertLessEqual(sum(map(pinned, vmms)), 2.5 * MIB)
        (self.directory / "budget").write_text("5M\n")
        wait_until(lambda: all(self.served(vmms)), "the larger budget")

        total = sum(map(pinned, vmms))
        for vmm in vmms:
            held = pinned(vmm)
            vmm.process.terminate()
            self.assertEqual((vmm.wait(), vmm.out), (0, "up\ndown\n"))
            total -= held
            self.assertEqual(json.loads((vmm.directory / "stats").read_text())["host_pin"],
                             {"bytes": total, "limit_bytes": 5 * MIB})


@pytest.mark.long
class Density(FleetTest):
    SECONDS = 30

    def test_500_guests_run_at_once(self):
        tiny.tenant()
        with open("/proc/meminfo") as file:
            if int(re.search(r"MemAvailable:\s+(\d+)", file.read())[1]) < 12 << 20:
                self.skipTest("500 processes under the sanitizers need 12 GiB")
        manager, env = self.manager(f"{self.directory}/notify")
        with open(self.directory / "console", "ab") as console:
            processes = []
            for _ in range(500):
                processes.append(subprocess.Popen(
                    [binary(), "run", "--kernel", tiny.tenant(), "--memory=16M", "--grace=5m"],
                    stdin=subprocess.DEVNULL, stdout=console, stderr=console, env=env))
                self.addCleanup(processes[-1].wait)
                self.addCleanup(processes[-1].kill)
            wait_until(lambda: os.fstat(console.fileno()).st_size >= 500 * len("up\n"), "them all")
        self.assertEqual({manager.recv(100) for _ in processes}, {b"READY=1"})
        manager.close()
        self.assertEqual([process.poll() for process in processes], [None] * 500)
        for process in processes:
            process.terminate()
        self.assertEqual([process.wait(300) for process in processes], [0] * 500)
        self.assertEqual(sorted((self.directory / "console").read_text()),
                         sorted("up\ndown\n" * 500))
