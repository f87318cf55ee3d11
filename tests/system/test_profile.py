# SPDX-License-Identifier: Apache-2.0
"""Profiles from outside: of bare-metal guests on this host's KVM, and of stock Linux in the lab."""

import json
import os
import platform
import re
import resource
import shutil
import signal
import subprocess
import unittest
from collections import Counter
from typing import Any

import tiny
from api import PATIENCE, ApiTest, Vmm, binary, terminate_twice, wait_until
from browser import Browser
from lab import LabTest

# With this many, 5 points are 3.7 standard deviations of a 90 / 10 split.
ENOUGH = 500
MOVED_BY = "ffffff8000000000"
HOSTILE = {"hot": b"</script><img src=x onerror=alert(1)>\"'&lt\\",
           "cold": b"\x1b[2J;\xff\xc2\x9b gr\xc3\xb6\xc3\x9fe"}
AS_TEXT = {"hot": HOSTILE["hot"].decode(), "cold": r"\x1b[2J\x3b\xff\xc2\x9b größe"}


def guest(name: str = "x86-split") -> str:
    if platform.machine() != "x86_64":
        raise unittest.SkipTest("this host is not x86-64")
    tiny.require_kvm()
    return f"{os.environ['VMM_BUILD']}/tests/{name}"


def read_folded(text: str) -> Counter[str]:
    return Counter({stack: int(count)
                    for stack, count in (line.rsplit(" ", 1) for line in text.splitlines())})


def read_page(text: str) -> Any:
    found = re.search(r'type="application/json">(.*?)</script>', text, re.S)
    assert found
    return json.loads(found[1])


def stacks_of(page: Any) -> Counter[str]:
    return Counter({";".join(page["functions"][frame][0] for frame in frames): count
                    for count, _, *frames in page["paths"]})


def count(stacks: Counter[str], pattern: str) -> int:
    return sum(samples for stack, samples in stacks.items() if re.search(pattern, stack))


def assert_split(test: unittest.TestCase, stacks: Counter[str], callers: str) -> None:
    """hot() has 90% and cold() 10%, and nearly all of both have these callers."""
    hot, cold = count(stacks, ";hot$"), count(stacks, ";cold$")
    test.assertGreaterEqual(hot + cold, ENOUGH, stacks)
    test.assertAlmostEqual(100 * hot / (hot + cold), 90, delta=5, msg=stacks)
    test.assertGreater(count(stacks, callers + ";(hot|cold)$"), 0.95 * (hot + cold), stacks)


def symbol_list(program: str, names: dict[str, bytes]) -> bytes:
    """What nm prints, with some of the names changed."""
    lines = [line.split() for line in subprocess.check_output(["nm", program]).splitlines()]
    return b"".join(b"%s %s %s\n" % (address, kind, names.get(name.decode(), name))
                    for address, kind, name in lines)


def profile_for(vmm: Vmm, seconds: float, *options: str) -> subprocess.Popen[str]:
    """Start `vmm profile`, and leave it until the vCPUs have had that much of a CPU."""
    def used() -> float:
        return sum(vcpu["cpu_ns"] for vcpu in vmm.get("/stat")["vcpus"]) / 1e9

    vmm.connect().close()
    client = subprocess.Popen([binary(), "profile", "--api-sock", vmm.socket, *options],
                              cwd=vmm.directory, stderr=subprocess.PIPE, text=True)
    assert client.stderr and "until Ctrl-C" in client.stderr.readline()
    start = used()
    wait_until(lambda: used() > start + seconds, "the guest to run")
    return client


def finish(client: subprocess.Popen[str]) -> str:
    client.send_signal(signal.SIGINT)
    message = client.communicate(timeout=PATIENCE)[1]
    assert client.returncode == 0, message
    return message


class ProfileTest(ApiTest):
    def stacks(self, name: str = "p.folded") -> Counter[str]:
        return read_folded((self.directory / name).read_text())

    def record(self, word: str, *options: str, seconds: float = 0.1, file: str = "p.folded",
               kernel: str = "x86-split") -> str:
        """Returns what `vmm profile` said."""
        vmm = self.run_guest("--append", word, kernel=guest(kernel))
        message = finish(profile_for(vmm, seconds, "--frequency=997", *options, file))
        vmm.kill()
        return message

    def run_to_end(self, *options: str, status: int, **popen: Any) -> str:
        result = subprocess.run([binary(), "run", "--memory=64M", *options], cwd=self.directory,
                                capture_output=True, text=True, timeout=PATIENCE, check=False,
                                **{"input": "", **popen})
        self.assertEqual(result.returncode, status, result.stderr)
        self.output = result.stdout
        return result.stderr

    def hostile_symbols(self) -> str:
        (self.directory / "map").write_bytes(symbol_list(guest(), HOSTILE))
        return "--symbols=map"

    def record_pebs(self, file: str) -> None:
        """The guest waits for a line after each step. The limit is too low for the last ones."""
        self.run_to_end("--kernel", guest("lab-x86-pebs"), "--pebs=model", "--append=model",
                        "--pin-limit=100K", "--profile", file, "--stats=stats", input="\n" * 100,
                        status=0)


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
        self.assertIn("cannot write the profile to p.html: File too large", message)
        self.assertEqual((self.directory / "p.html").read_text(), self.OLD)

    def test_a_signal_does_not_leave_half_of_each_file(self) -> None:
        self.file.write_text(self.OLD)
        result = subprocess.run(
            ["strace", "-o/dev/null", "-P", self.file, "--inject=write:signal=TERM", binary(),
             "run", "--kernel=spin", "--timeout=0.2", "--profile=p.folded"], cwd=self.directory,
            stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE, check=False)
        self.assertEqual(result.returncode, -signal.SIGTERM, result.stderr)
        self.assertRegex(self.file.read_text(), r"\A(\[kernel\];0x\w+ \d+\n)+\Z")

    def test_mistakes_are_refused_before_the_guest_starts(self) -> None:
        for options, part in ((("--profile=p.svg",), ".pb.gz"),
                              (("--profile=missing/p.html",), "No such file"),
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

        session = {"id": vmm.request("PUT", "/profile", {"frequency": 1000}).json["id"]}
        for _ in range(3):
            vmm.patch("/vm", {"state": "Resumed"})
            wait_until(lambda: vmm.request("PATCH", "/profile", session).json["stacks"], "samples")
            wait_until(lambda: vmm.request("PATCH", "/vm", {"state": "Paused"}).status == 204,
                       "the pause")
            vmm.request("PATCH", "/profile", session)
            self.assertEqual(vmm.request("PATCH", "/profile", session).json["stacks"], [])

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
        self.assertIn("not running", vmm.refusal("PATCH", "/profile", {"id": 1}))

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
        client.communicate()
        self.assertEqual(client.returncode, -signal.SIGTERM)

    def test_a_vm_that_dies_leaves_the_samples_so_far(self) -> None:
        vmm = self.run_guest()
        client = profile_for(vmm, 1, "p.folded")
        vmm.kill()
        self.assertIn("the VM has ended", client.communicate(timeout=PATIENCE)[1])
        self.assertEqual(client.returncode, 0)
        self.assertGreater(self.stacks().total(), 0)


class Pprof(ProfileTest):
    SECONDS = 3

    def pprof(self, *options: str) -> str:
        if not shutil.which("go"):
            self.skipTest("there is no go on PATH; run tools/setup viewers")
        return subprocess.check_output(["go", "tool", "pprof", *options, "p.pb.gz"], text=True,
                                       cwd=self.directory, stderr=subprocess.STDOUT)

    def test_it_reads_stacks_names_and_labels(self) -> None:
        message = self.record("kernel", self.hostile_symbols(), seconds=0.3, file="p.pb.gz")
        samples = re.findall(r"vmm: (\d+) samples", message)[0]
        self.assertIn(f"of {samples} total", self.pprof("-top", "-sample_index=samples"))
        traces = self.pprof("-traces", "-symbolize=none", "-tagfocus=vcpu=^0$")
        for name in AS_TEXT.values():
            self.assertRegex(traces, r"mode: +kernel\n.*\naddress_space: +0x\w+\n +[\d.]+ms +" +
                             r"\s+".join(map(re.escape, (name, "split", "guest_main", "_start"))))


class Page(ProfileTest):
    SECONDS = 10
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        guest()
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def show(self, scheme: str = "light") -> None:
        self.browser.open(self.directory / "p.html", scheme)

    def tearDown(self) -> None:
        for trouble in "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening":
            self.assertEqual(self.browser.happened(trouble), [])
        self.assertEqual([each["request"]["url"] for each in
                          self.browser.happened("Network.requestWillBeSent")],
                         [(self.directory / "p.html").as_uri()])

    def widths(self) -> dict[str, float]:
        """Of each frame, in percent of the graph."""
        return dict(self.browser.each(
            ".frame", "[it.ariaLabel, 100 * it.offsetWidth / it.parentNode.offsetWidth]"))

    def test_zoom_and_search(self) -> None:
        self.record("kernel", seconds=0.3, file="p.html")
        stacks = stacks_of(read_page((self.directory / "p.html").read_text()))
        cold = 100 * count(stacks, ";cold$") / stacks.total()
        self.show()
        self.assertAlmostEqual(self.widths()["cold"], cold, delta=0.2)

        self.browser.point_at("[aria-label=cold]", click=True)
        self.assertEqual(self.widths(), dict.fromkeys(
            ("busy", "[kernel]", "_start", "guest_main", "split", "cold"), 100))
        self.browser.point_at("#reset", click=True)
        self.assertAlmostEqual(self.widths()["cold"], cold, delta=0.2)

        self.browser.type("#search", "OLD")
        self.assertEqual(set(self.browser.each(".match", "it.ariaLabel")), {"cold"})
        self.assertAlmostEqual(float(self.browser.each("#matched")[0][8:-1]), cold, delta=0.06)
        self.browser.type("#search", "[")
        self.assertEqual(self.browser.each(".match, #matched"), ["Matched 0.0%"])

    def test_names_stay_text(self) -> None:
        self.record("kernel", self.hostile_symbols(), seconds=0.3, file="p.html")
        self.show()
        self.assertEqual(self.browser.each("td.key")[:2], list(AS_TEXT.values()))
        self.assertIn(AS_TEXT["hot"], self.browser.each(".frame"))
        self.browser.point_at(".frame[aria-label^='</script>']")
        self.assertIn(AS_TEXT["hot"] + "\n", self.browser.each("#tip")[0])
        self.assertEqual(self.browser.each("img"), [])

    def test_the_timeline_has_pins_and_refusals(self) -> None:
        self.record_pebs("p.html")
        self.show()
        refusals = json.loads((self.directory / "stats").read_text())["pin"]["refusals"]
        self.assertIn(f"Refusals {refusals:,}", self.browser.each("#lanes > span"))
        self.assertEqual([bool(self.browser.each(f"#lane-{track} rect"))
                          for track in ("user", "pinned_bytes", "pins", "slides", "refusals")],
                         [True, True, True, False, True])

    def test_an_idle_guest_in_light_and_dark(self) -> None:
        self.run_to_end("--kernel", guest(), "--append=idle", "--timeout=0.5", "--profile=p.html",
                        status=124)
        for scheme, is_bright in ("light", True), ("dark", False):
            self.show(scheme)
            [color] = self.browser.each("body", "getComputedStyle(it).backgroundColor")
            self.assertEqual(int(re.findall(r"\d+", color)[0]) > 128, is_bright)
        if not self.browser.value("$('idle').checked"):
            self.browser.point_at("#idle", click=True)
        self.assertGreater(self.widths()["[idle]"], 50)

    def test_a_profile_with_no_samples(self) -> None:
        self.run_to_end("--kernel=off", "--profile=p.html", "--profile-frequency=1", status=0)
        self.show()
        self.assertRegex(self.browser.each("#facts")[0], r"^\d samples")


# The workload runs for both a least amount of work and a least time, for the sake of ENOUGH.
JOB = """
sleep 2
dd if=/dev/zero of=/dev/null bs=1M count=300
(sleep 4; touch /tmp/enough) &
lab-workload-pie split 20000
lab-workload-pie until /tmp/enough
"""
FLAGS = "--profile out/p.html --profile-frequency 199"


class StockLinux:
    """As a user with no privilege, under the sandbox."""

    files: dict[str, bytes]

    def setUp(self) -> None:
        self.stock = self.result("stock")
        self.page = read_page(self.files["p.html"].decode())
        self.stacks = stacks_of(self.page)

    def test_the_split_of_a_position_independent_program(self) -> None:
        assert_split(self, self.stacks, r"^\[user\];.*libc.*;main;split")

    def test_the_kernel_has_names_with_no_file(self) -> None:
        self.assertGreater(count(self.stacks, r"^\[kernel\];(.*;)?[a-z_][\w.]*$"),
                           0.7 * count(self.stacks, r"^\[kernel\]"))
        self.assertGreater(count(self.stacks, "read_zero"), 0)

    def test_idle_is_told_apart(self) -> None:
        self.assertGreater(self.stacks["[idle]"], 5)


class StockX86(StockLinux, LabTest):
    """With a command, and no --symbols."""

    MACHINE = "x86"
    SECONDS = 35
    SCRIPT = f"""
cp as-user /tmp
ln -s "$PWD/out" /tmp/out
cd /tmp
run stock ./as-user 8192 vmm run --kernel /guest/kernel --timeout 8m {FLAGS} \\
    --append rcupdate.rcu_cpu_stall_suppress=1 -- sh -c '{JOB}'
"""


class StockArm64(StockLinux, LabTest):
    """With an initrd, --symbols, and SPE at the same time."""

    SECONDS = 40
    JOBS = {"job": JOB + """
echo 2 >/proc/sys/kernel/kptr_restrict  # or perf reads all of kallsyms
perf record -N -B --no-bpf-event -e arm_spe//u lab-workload split 3000
"""}
    SCRIPT = f"""
mkdir bin
cp "$(which lab-workload-pie)" bin
find bin | cpio -o -H newc >>/guest/initrd
AS="./as-user 8192"
guest stock job {FLAGS} --spe --pin-window 64K --symbols bin --symbols /lib/*/libc.so.6
"""

    def test_the_kernel_has_call_stacks(self) -> None:
        self.assertGreater(count(self.stacks, "el0_svc;.*;vfs_read;read_zero"), 0)

    def test_the_timeline_follows_spe(self) -> None:
        timeline, pin = self.page["timeline"], self.stock.stats["pin"]
        self.assertGreater(pin["slides"], 0)
        self.assertEqual(sum(timeline["slides"]), pin["slides"])
        self.assertEqual(max(timeline["pinned_bytes"]), pin["peak_bytes"])
        self.assertEqual(pin["buffer_faults"], 0)
