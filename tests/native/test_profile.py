# SPDX-License-Identifier: Apache-2.0
"""Profiles from outside, of bare-metal guests on this host's KVM."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

from support.api import PATIENCE, binary, children, terminate_twice, wait_until
from support.profiles import (AS_TEXT, ProfileTest, assert_split, count, finish, guest, profile_for,
                              read_page, stacks_of, symbol_list)

MOVED_BY = "ffffff8000000000"


class BareMetal(ProfileTest):
    SECONDS = 8

    def test_the_split_in_kernel_mode(self) -> None:
        message = self.record("kernel", seconds=1.2)
        assert_split(self, self.stacks(), r"^\[kernel\];_start;guest_main;split")
        self.assertRegex(message, r"function\n +\d+\.\d%  kernel  hot \(x86-split\)\n.* cold ")

    def test_the_split_in_user_mode(self) -> None:
        self.record("user", seconds=1.2)
        assert_split(self, self.stacks(), r"^\[user\];split")

    def test_a_broken_stack_is_cut_short(self) -> None:
        for word, stack in (("loop", "[kernel];guest_main;loop;spin_with_frame"),
                            ("wild", "[kernel];guest_main;spin_with_frame"),
                            ("deep", "[kernel]" + ";deep" * 128 + ";spin_with_frame")):
            with self.subTest(word):
                self.record(word, seconds=0.2)
                self.assertEqual(self.stacks().most_common(1)[0][0], stack)

    def test_the_kaslr_offset_is_found_or_given(self) -> None:
        kernel = "x86-split-linux"
        self.record("moved", kernel=kernel)
        self.assertIn("[kernel];split;hot", self.stacks())

        (self.directory / "map").write_bytes(symbol_list(guest(kernel), {"hot": b"mapped"}))
        (self.directory / "bare").write_bytes(
            symbol_list(guest(kernel), {"hot": b"given", "linux_banner": b"gone"}))
        stripped = shutil.copy(guest(kernel), self.directory)
        subprocess.run(["strip", stripped], check=True)
        vmm = self.run_guest("--append=moved", kernel=kernel)
        for symbols, stack in (("map", r";split;mapped$"), ("bare", r";0xffffff80\w+$"),
                               (f"bare,offset={MOVED_BY}", r";split;given$")):
            finish(profile_for(vmm, 0.1, "--frequency=997", "--symbols", symbols, "p.folded"))
            self.assertGreater(count(self.stacks(), stack), 0, self.stacks())

    def test_names_stay_text(self) -> None:
        message = self.record("kernel", self.hostile_symbols(), seconds=0.3)
        for name in AS_TEXT.values():
            self.assertIn(name, message)
            self.assertIn(f"[kernel];_start;guest_main;split;{name}", self.stacks())

    def test_it_leaves_the_pebs_model_working_and_sees_its_pins(self) -> None:
        self.record_pebs("p.html")
        self.assertIn("=bad-records 0", self.output)
        self.assertRegex(self.output, r"=records-first [1-9]\d")
        page = read_page((self.directory / "p.html").read_text())
        pin = json.loads((self.directory / "stats").read_text())["pin"]
        self.assertGreater(count(stacks_of(page), r";[a-z_]+$"), 0)
        self.assertGreater(sum(page["timeline"]["pins"]), 0)
        self.assertGreater(pin["refusals"], 0)
        self.assertEqual(sum(page["timeline"]["refusals"]), pin["refusals"])
        self.assertGreaterEqual(max(page["timeline"]["pinned_bytes"]), pin["peak_bytes"])


class Files(ProfileTest):
    SECONDS = 3
    OLD = "an earlier profile\n" * 20

    def setUp(self) -> None:
        super().setUp()
        self.file = self.directory / "p.folded"

    def test_it_is_written_however_the_vm_ends(self) -> None:
        for options, status in ((("--kernel=off",), 0), (("--kernel=spin", "--timeout=0.2"), 124)):
            self.file.write_text(self.OLD)
            self.assertRegex(self.run_to_end(*options, "--profile=p.folded", status=status),
                             r"vmm: \d+ samples? in [\d.]+ s at 99 Hz")
            self.assertRegex(self.file.read_text(), r"\A(\[kernel\];0x\w+ \d+\n)*\Z")
        for how in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            self.file.write_text(self.OLD)
            vmm = self.run_guest("--profile=p.folded", "--profile-frequency", "1000 Hz", "--cpus=2",
                                 "--grace=1ms")
            wait_until(lambda: vmm.get("/stat")["vcpus"][0]["cpu_ns"] > 5e7, "the guest to run")
            halted = vmm.get("/stat")["vcpus"][1]["cpu_ns"]
            wait_until(lambda: vmm.get("/stat")["vcpus"][1]["cpu_ns"] > halted + 1e6,
                       "the halted vCPU to be sampled")
            self.assertIn("--profile", vmm.refusal("PUT", "/profile", {}))
            vmm.process.send_signal(how)
            self.assertEqual(vmm.wait(), -how)
            self.assertEqual({stack.split(";")[0] for stack in self.stacks()},
                             {"[kernel]", "[idle]"})

    def test_a_failed_start_changes_no_file(self) -> None:
        self.run_to_end("--kernel=missing", "--profile=p.folded", status=125)
        self.assertFalse(self.file.exists())
        self.file.write_text(self.OLD)
        self.run_to_end("--kernel=missing", "--profile=p.folded", status=125)
        self.assertEqual(self.file.read_text(), self.OLD)

    def test_a_lack_of_room_loses_no_earlier_file(self) -> None:
        (self.directory / "p.html").write_text(self.OLD)
        message = self.run_to_end(
            "--kernel=off", "--profile=p.html", status=125,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
        self.assertIn("cannot write the profile to p.html: file too large", message)
        self.assertEqual((self.directory / "p.html").read_text(), self.OLD)

    def test_a_signal_does_not_leave_half_of_each_file(self) -> None:
        self.file.write_text(self.OLD)
        result = subprocess.run(
            ["strace", "-o/dev/null", "-P", self.file, "--inject=write:signal=TERM", binary(),
             "run", "--kernel=spin", "--timeout=4", "--profile=p.folded"], cwd=self.directory,
            stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE, check=False)
        self.assertEqual(result.returncode, -signal.SIGTERM, result.stderr)
        self.assertRegex(self.file.read_text(), r"\A(\[kernel\];0x\w+ \d+\n)+\Z")

    def test_mistakes_are_refused_before_the_guest_starts(self) -> None:
        for options, part in ((("--profile=p.svg",), ".pb.gz"),
                              (("--profile=missing/p.html",), "no such file"),
                              (("--profile=p.html", "--profile-frequency=0"), "from 1 to 1000"),
                              (("--profile=p.html", "--symbols=spin"), "neither ELF nor"),
                              (("--profile=p.html", "--symbols=."), "no ELF file"),
                              (("--symbols=spin",), "add --profile")):
            with self.subTest(options):
                message = self.run_to_end("--kernel=spin", *options, status=125)
                self.assertRegex(message, r"\Avmm: \S.*\n     \S.*\n\Z")
                self.assertIn(part, message)
        self.assertEqual(sorted(os.listdir(self.directory)), ["off", "spin"])


class RunningVm(ProfileTest):
    SECONDS = 3

    def test_a_paused_vm_gives_no_samples_and_then_goes_on(self) -> None:
        vmm = self.run_guest()
        vmm.patch("/vm", {"state": "Paused"})
        result = vmm.command("profile", "--duration=200ms", "p.folded")
        self.assertEqual((result.returncode, self.stacks()), (0, {}), result.stderr)

        client = profile_for(vmm, 0, "--frequency=1000", "p.folded")
        for _ in range(3):
            start = vmm.get("/stat")["vcpus"][0]["cpu_ns"]
            vmm.patch("/vm", {"state": "Resumed"})
            wait_until(lambda: vmm.get("/stat")["vcpus"][0]["cpu_ns"] > start + 2e7,
                       "the guest to run")
            vmm.patch("/vm", {"state": "Paused"})
        finish(client)
        self.assertGreater(self.stacks().total(), 10)

    def test_a_snapshot_is_taken_under_a_profile_and_restored_under_another(self) -> None:
        vmm = self.run_guest("--profile=first.folded", "--profile-frequency=1000")
        self.assertEqual(vmm.command("snapshot", "saved").returncode, 0)
        vmm.kill()
        vmm = self.start("run", "--restore=saved", "--api-sock=api.sock", "--profile=p.folded")
        wait_until(lambda: vmm.get("/stat")["vcpus"][0]["cpu_ns"] > 1e8, "the guest to run")
        vmm.process.send_signal(signal.SIGINT)
        vmm.wait()
        self.assertGreater(count(self.stacks(), r"^\[kernel\]"), 0)

    def test_one_profile_at_a_time(self) -> None:
        vmm = self.run_guest()
        client = profile_for(vmm, 0, "p.folded")
        second = vmm.command("profile", "--duration=1s", "second.folded")
        self.assertEqual(second.returncode, 125)
        self.assertIn("being profiled already", second.stderr)
        self.assertFalse((self.directory / "second.folded").exists())
        finish(client)
        client = profile_for(vmm, 0, "killed.folded")
        client.kill()
        client.communicate(timeout=PATIENCE)
        wait_until(lambda: vmm.command("profile", "--duration=1ms", "third.folded").returncode == 0,
                   "the profile to end with its client")

    def test_the_analyzer_is_confined_and_its_death_loses_no_earlier_file(self) -> None:
        (self.directory / "p.folded").write_text("earlier")
        vmm = self.run_guest("--profile=p.folded", "--grace=1ms")
        vmm.get("/")
        pid = vmm.process.pid

        def is_confined(name: str, seccomp: int) -> bool:
            child = children(pid).get(name)
            return child is not None and bool(re.search(
                rf"CapPrm:\s0+\n(.*\n)*NoNewPrivs:\s1\nSeccomp:\s[{seccomp}2]",
                Path(f"/proc/{child}/status").read_text()))

        self.assertTrue(is_confined("vmm-analyzer", 2))
        # The opener confines itself before it reads a request, but the start does not wait for it.
        wait_until(lambda: is_confined("vmm-opener", 0), "the opener to be confined")
        for name, seccomp in ("vmm-analyzer", 2), ("vmm-opener", 0):
            self.assertEqual({os.readlink(fd).split(":[")[0]
                              for fd in Path(f"/proc/{children(pid)[name]}/fd").iterdir()},
                             {"pipe", "socket"} | (set() if seccomp else {"anon_inode"}))
        os.kill(children(pid)["vmm-analyzer"], signal.SIGKILL)
        vmm.process.send_signal(signal.SIGINT)
        vmm.wait()
        self.assertIn("cannot make the profile: the profiler's analyzer was killed", vmm.err)
        self.assertEqual((self.directory / "p.folded").read_text(), "earlier")

    def test_the_two_signals_of_timeout_lose_nothing(self) -> None:
        vmm = self.run_guest()
        client = profile_for(vmm, 0.1, "p.folded")
        vmm.process.send_signal(signal.SIGSTOP)
        terminate_twice(client)
        vmm.process.send_signal(signal.SIGCONT)
        message = client.communicate(timeout=PATIENCE)[1]
        self.assertEqual(client.returncode, 0, message)
        self.assertGreater(self.stacks().total(), 0)

    def test_a_later_signal_ends_the_wait_for_a_stuck_vm(self) -> None:
        vmm = self.run_guest()
        client = profile_for(vmm, 0, "p.folded")
        vmm.process.send_signal(signal.SIGSTOP)

        def has_ended() -> bool:
            client.terminate()
            return client.poll() is not None

        wait_until(has_ended, "vmm profile to end")
        client.communicate(timeout=PATIENCE)
        self.assertEqual(client.returncode, -signal.SIGTERM)

    def test_a_vm_that_dies_leaves_the_samples_so_far(self) -> None:
        vmm = self.run_guest()
        client = profile_for(vmm, 3, "p.folded")
        vmm.kill()
        self.assertIn("the VM has ended", client.communicate(timeout=PATIENCE)[1])
        self.assertEqual(client.returncode, 0)
        self.assertGreater(self.stacks().total(), 0)
