# SPDX-License-Identifier: Apache-2.0
"""gdb, dumps, SysRq and NMIs, with the guest of tests/guests/x86_debuggee.c."""

import json
import os
import re
import signal
import socket
import subprocess
import unittest
from pathlib import Path

from support import gdb, tiny
from support.api import PATIENCE, ApiTest, binary, wait_until

TARGET = "target remote gdb.sock\n"
MOVED_BY = 0xffffff8000000000


def program(name):
    return f"{os.environ['VMM_BUILD']}/tests/{name}"


def packet(text):
    return f"${text}#{sum(text.encode()) % 256:02x}".encode()


def ask(connection, text):
    connection.sendall(packet(text))
    received = b""
    while not (reply := re.search(rb"\$(.*)#..", received)):
        received += (more := connection.recv(1))
        assert more, f"the stub hung up at {text}"
    return reply[1].decode()


class Debuggee(ApiTest):
    def setUp(self):
        if tiny.NATIVE != "x86_64":
            self.skipTest("its guest is for x86-64")
        super().setUp()

    def boot(self, *options):
        self.vmm = self.run_guest("--cpus=2", *options, kernel=program("x86-debuggee"))
        wait_until(lambda: "target remote" in self.vmm.err or "ready" in self.vmm.out or
                   self.vmm.process.poll() is not None, "the guest or its stub")

    def check(self, script, *patterns):
        text = gdb.run(self.directory, script, program("x86-debuggee"))
        gdb.assert_in_order(self, text, *patterns)
        return text

    def succeed(self, *words):
        result = self.vmm.command(*words)
        self.assertEqual((result.returncode, result.stderr), (0, ""))


class Gdb(Debuggee):
    SECONDS = 8

    def test_from_the_first_instruction_to_the_end(self):
        self.boot("--gdb", "gdb.sock")
        self.assertEqual((self.directory / "gdb.sock").stat().st_mode & 0o777, 0o600)
        text = self.check(
            TARGET + """info threads
            print $pc == _start
            hbreak work
            continue
            delete
            break work if number == 3
            continue
            backtrace
            next
            print last_square
            finish
            delete
            call work(11)
            print last_square
            set $xmm3.u64[1] = 0x1234
            set $k_gs_base = 0x5678
            stepi
            print/x $xmm3.u64
            print/x $k_gs_base
            print $efer & 0x400
            x/x 0x7fff00000000
            set var order = POWER_OFF
            continue""",
            r"\* 1 .*vCPU 0", r"  2 .*vCPU 1", r"\$1 = 1\n", r"Breakpoint 1, work \(number=0\)",
            r"Breakpoint 2, work \(number=3\)", r"#1 .* kernel_loop", r"#2 .* guest_main",
            r"= 9\n", r"= 121\n", r"= \{0x0, 0x1234\}", r"= 0x5678\n", r"= 1024\n",
            "Cannot access memory", "exited normally")
        self.assertNotIn("warning", text)
        self.assertEqual(self.vmm.wait(), 0)
        self.assertFalse((self.directory / "gdb.sock").exists())

    def test_user_mode_with_watchpoints_and_the_guests_own_traps(self):
        findings = subprocess.run([binary(), "check", "--json"], capture_output=True, check=False)
        if json.loads(findings.stdout)["host.kvm"]["status"] != "yes":
            self.skipTest("this KVM has no VT-x or AMD-V, so no watchpoints or user-mode debugging")
        self.boot("--gdb", "gdb.sock")
        self.check(
            TARGET + """set var order = GO_TO_USER_MODE
            break work if number == 2
            continue
            print $cs & 3
            delete
            watch last_square
            continue
            continue
            delete
            rwatch order
            continue
            delete
            set var order = TRAP
            break work if number == 8
            continue
            print own_traps
            kill""",
            r"work \(number=2\)", r"\$1 = 3\n", "Hardware watchpoint",
            "Old value = 1\nNew value = 4", "Old value = 4\nNew value = 9",
            "Value = GO_TO_USER_MODE", r"work \(number=8\)", r"\$2 = 4\n")
        self.assertEqual(self.vmm.wait(), 0)

    def test_an_interrupt_a_detach_and_a_panic(self):
        self.boot("--gdb", "gdb.sock", "--dump", "core")
        first = gdb.start(self.directory,
                          TARGET + "break panic\ncontinue\nprint rounds > 0\ndetach",
                          program("x86-debuggee"))
        wait_until(lambda: "ready" in self.vmm.out, "the guest")
        self.succeed("send", "sysrq-h")
        wait_until(lambda: "sysrq h" in self.vmm.out, "a round")
        self.check(TARGET, "Remote (communication error|connection closed)")
        self.succeed("snapshot", "snapshot")
        first.send_signal(signal.SIGINT)
        gdb.assert_in_order(self, gdb.finish(first), "signal SIGINT", r"\$1 = 1\n", "detached")

        self.succeed("send", "sysrq-c")
        wait_until(lambda: "has panicked, and waits" in self.vmm.err, "the panic")
        self.check(TARGET + "backtrace\ncontinue", r"#1 .* panic ", "exited with code 0175")
        self.assertEqual(self.vmm.wait(), 125)
        self.check("core-file core\nbacktrace", r"#1 .* panic ", r"#2 .* take_sysrq ")

        # The snapshot was taken while gdb's breakpoint was in the guest's memory.
        self.vmm = self.start("run", "--restore", "snapshot", "--gdb", "gdb.sock")
        wait_until(lambda: "target remote" in self.vmm.err, "the stub")
        text = self.check(TARGET + "disassemble panic\nmonitor sysrq c\ncontinue\nbacktrace\nkill",
                          "End of assembler", "has panicked", "signal SIGABRT", r"#1 .* panic ")
        self.assertNotIn("int3", text)
        self.assertEqual(self.vmm.wait(), 125)

    def test_symbols_follow_a_kernel_that_has_moved(self):
        self.boot("--gdb", "gdb.sock", "--append", "moved")
        self.check(TARGET + "monitor kaslr\nmonitor sysrq c\ncontinue\ndisconnect",
                   "has not said where", f"symbol-file -o {MOVED_BY:#x} ", r"in \?\? ")
        self.check(
            TARGET + f"""backtrace
            print init_uts_ns
            monitor translate {MOVED_BY + 0x472:#x}
            monitor physical on
            x/hx 0x472
            monitor physical off
            set $cr3 = $cr3 + 4096
            print init_uts_ns
            monitor physical on
            set *(long *)($cr3 + 4088) = 0
            monitor physical off
            print init_uts_ns""",
            r"#1  0xffffff80\w+ in panic ", '"Linux 0.1-test"', "0x472\n", "0x1234\n",
            '"Linux 0.1-test"', "Cannot access memory")

    def test_a_port_serves_only_its_owners_gdb(self):
        self.boot("--gdb", "0")
        port = int(re.search(r"target remote 127.0.0.1:(\d+)", self.vmm.err)[1])
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
            connection.sendall(b"POST / HTTP/1.1\r\n\r\n" + packet("k"))
            self.assertEqual(connection.recv(9), b"")
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
            self.assertEqual(ask(connection, "qfThreadInfo"), "m1,2")
            for bad in ("m10000000000000000,1", "M0,2:00", "P0=00", "Hg3", "vCont;x", "Z2,0,0"):
                self.assertEqual(ask(connection, bad), "E01", bad)
        if os.geteuid() == 0:
            os.seteuid(65534)
            stranger = socket.socket()
            os.seteuid(0)
            with stranger:
                stranger.settimeout(PATIENCE)
                stranger.connect(("127.0.0.1", port))
                self.assertEqual(stranger.recv(9), b"")
            wait_until(lambda: "does not show to be yours" in self.vmm.err, "the warning")
        self.check(f"target remote :{port}\nset var order = POWER_OFF\ncontinue", "exited normally")

    def test_mistakes(self):
        for options, message in ((("--gdb", "0.0.0.0:1234"), "only loopback"),
                                 (("--gdb", "65536"), "no port 65536"),
                                 (("--gdb=0", "--net=user,Host-Loopback"), "host-loopback"),
                                 (("--gdb", "spin"), "is not a socket"),
                                 (("--dump", "none/core"), "cannot write none/core"),
                                 (("--dump", "spin"), "--dump"),
                                 (("--dump", "both", "--stats", "both"), "--dump")):
            with self.subTest(options):
                vmm = self.run_guest(*options)
                self.assertEqual(vmm.wait(), 125)
                self.assertRegex(vmm.err, rf"\Avmm: .*{message}.*\n     \S.*\n\Z")
        self.assertEqual((self.directory / "spin").read_bytes(), tiny.SPIN["x86_64"])
        self.assertFalse((self.directory / "both").exists())


class Outside(Debuggee):
    SECONDS = 3

    def test_a_dump_of_a_running_guest(self):
        self.boot("--memory", "5G", "--append", "moved")
        self.succeed("dump", "core")
        core = self.directory / "core"
        self.assertGreater(core.stat().st_size, 5 << 30)
        self.assertLess(core.stat().st_blocks * 512, 4 << 20)
        with core.open("rb") as file:
            self.assertRegex(file.read(4096), b"VMCOREINFO\0\0OSRELEASE=0.1-test\n")
        self.check(f"""symbol-file -o {MOVED_BY:#x} {program("x86-debuggee")}
                   core-file core
                   info threads
                   backtrace
                   print init_uts_ns""",
                   "LWP 1", "LWP 2", r" kernel_loop ", '"Linux 0.1-test"')
        self.succeed("send", "sysrq-t")
        wait_until(lambda: "sysrq t" in self.vmm.out, "the guest to go on")
        self.assertIn("cannot dump the guest", self.vmm.command("dump", "none/core").stderr)

    def test_dump_leaves_its_file_alone_without_a_panic(self):
        (self.directory / "old").write_text("precious")
        for name in ("old", "new"):
            self.assertEqual(self.run_guest("--dump", name, kernel="off").wait(), 0)
        self.assertEqual((self.directory / "old").read_text(), "precious")
        self.assertFalse((self.directory / "new").exists())

    def test_send(self):
        self.boot()
        self.succeed("send", "nmi")
        wait_until(lambda: "N" in self.vmm.out, "the NMI")
        for words, message in ((("sysrq-tt",), "cannot send"), (("sysrq- ",), "no such key"),
                               (("nmi", "--vcpu=2"), "no vCPU 2")):
            self.assertIn(message, self.vmm.command("send", *words).stderr)
        self.vmm.patch("/vm", {"state": "Paused"})
        for key in "0123456789abdefg":
            self.vmm.put("/sysrq", {"key": key})
        self.assertIn("has not taken", self.vmm.refusal("PUT", "/sysrq", {"key": "h"}))
        self.vmm.patch("/vm", {"state": "Resumed"})
        wait_until(lambda: "sysrq g\n" in self.vmm.out, "the keys")
        self.assertEqual("".join(re.findall("sysrq (.)", self.vmm.out)), "0123456789abdefg")

    def test_tasks_says_what_it_lacks(self):
        self.boot("--append", "moved")
        result = self.vmm.command("tasks")
        self.assertEqual((result.returncode, result.stdout), (125, ""))
        self.assertRegex(result.stderr, "is not understood: .*\n.*CONFIG_DEBUG_INFO_BTF")
        self.assertEqual(self.vmm.get("/")["state"], "Running")


class Library(ApiTest):
    SECONDS = 2

    def output(self, *words):
        result = subprocess.run(words, cwd=self.directory, capture_output=True, text=True,
                                timeout=PATIENCE, check=False)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def test_breakpoints_steps_and_an_interrupt(self):
        for kind in ("software", "hardware"):
            self.assertEqual(self.output(program("lab-debugger"), "spin", kind), "ok\n")

    @unittest.skipUnless(tiny.NATIVE == "x86_64", "its guest is for x86-64")
    def test_the_example(self):
        guest = Path(program("x86-debuggee"))
        address = re.search(r"(\w+) t work\n", self.output("nm", guest))[1]
        self.assertEqual(self.output(program("lab-example-debugger"), guest, address, "rdi", "3"),
                         "vCPU 0: rdi = 0\nvCPU 0: rdi = 0x1\nvCPU 0: rdi = 0x2\n")
