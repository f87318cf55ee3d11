# SPDX-License-Identifier: Apache-2.0
"""Stock Linux under Debian's gdb, and its cores in gdb, drgn and crash."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from lablib import machines, real_programs, stock
from support import debug_kernel, gdb, tiny
from support.lab import ROOT, LabTest

# The probe's address stands in for kallsyms, which is slow to read.
# It sets its name until gdb has changed that to "done". A kprobe makes traps of its own meanwhile.
JOB = """
cat >loop <<'END'
rounds=0
while [ "$(hostname)" != done ]; do
    hostname $((1000 + rounds))
    rounds=$((rounds + 1))
    [ $rounds -gt 1 ] || echo =looping
done
echo =rounds $rounds
END
say text $(grep -m1 -w _stext /proc/kallsyms)
say cmdline "$(cat /proc/cmdline)"
cd /sys/kernel/debug/tracing
echo 'p:named __arm64_sys_sethostname+8' >kprobe_events || exit
echo 1 >events/kprobes/named/enable
say probe $(cat ../kprobes/list)
cd /tmp
echo 2 >/proc/sys/kernel/kptr_restrict  # or perf reads all of kallsyms
perf record -N -B --no-bpf-event -e arm_spe// sh loop
say probes $(cat /sys/kernel/debug/tracing/kprobe_profile)
say recorded $(wc -c <perf.data)
"""
STUCK = """
mkfifo /tmp/fifo
cat /tmp/fifo &
wait_until "grep -qE 'wait_for_partner|fifo_open' /proc/$!/wchan"
say stuck $!
wait
"""

# Before the kernel's first instruction, a few of gdb's own: those that the masks of a step concern.
FIRST = """
target remote gdb.sock
info threads
set $entry = $pc
set $tree = $x0
set $flags = $cpsr
set $v7.u64[1] = 0x1234
set {int[6]}0x84000000 = {0xd53b4220, 0xd50342df, 0xd53b4221, 0xd50342ff, 0xd4000001, 0xd4202460}
set $pc = 0x84000000
set $cpsr = 5
set $vbar_el1 = 0x84000800
stepi
printf "=mrs %x %x\\n", $x0, $cpsr
stepi 2
printf "=masked %x %x\\n", $x1, $cpsr
stepi 2
printf "=svc %lx %x %x\\n", $pc, $cpsr & 0x3cf, $spsr_el1 & 0x3cf
set $pc = 0x84000014
stepi
printf "=brk %lx %lx %x\\n", $pc, $elr_el1, $esr_el1
printf "=vector %lx\\n", $v7.u64[1]
set $pc = $entry
set $x0 = $tree
set $x1 = 0
set $cpsr = $flags
detach
"""

SECOND = """
target remote gdb.sock
monitor kaslr
set $call = $probe + 8
break *$call
continue
set $saved = (long *)$x0
printf "=call %ld %ld\\n", $pc - $call, $saved[1]
stepi 3
printf "=stepped %ld\\n", $pc - $call
delete
rwatch -location *(char *)$saved[0]
continue
delete
watch -location $saved[0]
continue
delete
set $code = *(int *)$call
hbreak *$saved[32]
continue
printf "=user %d %d\\n", $cpsr & 15, *(int *)$call == $code
stepi
delete
break *$call
ignore $bpnum 3
continue
set {char[4]}((long *)$x0)[0] = {'d', 'o', 'n', 'e'}
detach
"""

BOOT = """
initrd job
run guest vmm run --initrd job.initrd --append "$QUIET" --cpus 2 --api-sock api.sock \\
    --console out/console --stats out/guest.stats --timeout 8m $FLAGS &
said() {
    wait_until "[ -e out/guest.status ] || grep -q '$1' out/console 2>/dev/null"
    [ ! -e out/guest.status ]
}
"""

HUNG = """
said =stuck
run tasks vmm tasks --api-sock api.sock
run sysrq vmm send --api-sock api.sock sysrq-m
said "sysrq: Show Memory"
"""


def console(test, key):
    text = test.files["console"].decode()
    found = re.search(rf"^={key} (.*?)\r?$", text, re.M)
    test.assertTrue(found, text)
    return found[1]


@pytest.mark.long
class WhileRecording(LabTest):
    SECONDS = 50
    OPTIONS = ("--package", "gdb-minimal")
    FILES = {"first.gdb": FIRST.encode(), "second.gdb": SECOND.encode(),
             "spin": tiny.SPIN["aarch64"]}
    JOBS = {"job": JOB}
    SCRIPT = """
run software lab-debugger spin software
run hardware lab-debugger spin hardware
FLAGS="--kernel /guest/kernel --gdb gdb.sock --spe --append kaslr"
""" + BOOT + """
wait_until '[ -S gdb.sock ] && grep -q "waits for a debugger" out/guest.err'
run first gdb -nx -batch -x first.gdb
said =looping
sed -n 's/^=probe \\([0-9a-f]*\\) .*/set $probe = 0x\\1/p' out/console >probe.gdb
run second gdb -nx -batch -x probe.gdb -x second.gdb
grep -qx 0 out/second.status
wait
"""

    def test_steps_hide_the_masks_that_they_need(self):
        first = self.result("first")
        self.assertRegex(first.out, r"vCPU 0.*\n.*vCPU 1")
        self.assertEqual([first.said(key) for key in ("mrs", "masked", "svc", "brk", "vector")],
                         ["0 5", "80 85", "84000a00 3c5 5", "84000a00 84000014 f2000123", "1234"])

    def test_it_breaks_in_a_system_call_steps_and_goes_on(self):
        second = self.result("second")
        self.assertEqual((second.said("call"), second.said("stepped")), ("0 4", "12"))
        self.assertGreater(int(console(self, "rounds")), 4)

    def test_watchpoints(self):
        gdb.assert_in_order(self, self.result("second").out, "hit Hardware read watchpoint",
                            "Value = 49 '1'", "hit Hardware watchpoint", "New value = 0\n")

    def test_the_kernel_shows_from_user_mode(self):
        self.assertEqual(self.result("second").said("user"), "0 1")

    def test_the_guest_gets_each_of_its_own_traps(self):
        self.assertEqual(console(self, "probes").split(), ["named", console(self, "rounds"), "0"])

    def test_the_stub_knows_where_the_kernel_is(self):
        start = int(console(self, "text").split()[0], 16) & -(2 << 20)
        second = self.result("second")
        self.assertIn(f"The kernel is at {start:#x},", second.out + second.err)

    def test_spe_has_recorded_through_it_all(self):
        pin = self.result("guest").stats["pin"]
        self.assertGreater(int(console(self, "recorded")), 50000)
        self.assertGreater(pin["enables"], 0)
        self.assertEqual(pin["buffer_faults"], 0)

    def test_kaslr_is_on(self):
        self.assertNotIn("nokaslr", console(self, "cmdline"))
        self.assertNotIn("an offset of 0.", self.result("second").err)

    def test_the_library(self):
        self.assertEqual([self.result(name).out for name in ("software", "hardware")], ["ok\n"] * 2)


class Core:
    """The script looks at a guest that is stuck, and leaves the core of a panic in out/core."""

    @classmethod
    def setUpClass(cls):
        subprocess.run([ROOT / "tools/setup", "cores"], check=True)
        architecture = machines.MACHINES[cls.MACHINE].architecture
        cls.kernel = debug_kernel.fetch(architecture, cls.release(architecture))
        cls.OPTIONS = (*cls.OPTIONS, "--copy", cls.kernel / cls.NEEDS)
        super().setUpClass()
        cls.directory = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        (cls.directory / "core").write_bytes(cls.files["core"])
        (cls.directory / "vmlinux").symlink_to(cls.kernel / "vmlinux")

    def tool(self, *words, script=None):
        return subprocess.run(words, cwd=self.directory, input=script, text=True, timeout=600,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False,
                              env={"PATH": "/usr/bin", "DEBUGINFOD_URLS": ""}).stdout

    def test_tasks_names_the_process_on_the_fifo(self):
        pid, text = console(self, "stuck"), self.result("tasks").out
        self.assertRegex(text, rf"(?m)^ +{pid} +{pid} +\d+ S cat +(wait_for_partner|fifo_open)\n"
                               r"( {28}\S+\n)* {28}fifo_open\+0x\w+\n( {28}\S+\n)* {28}\w*sys_open")
        self.assertRegex(text, r"\n +2 +2 +0 S \[kthreadd\] +kthreadd\n {1,7}\d")
        self.assertRegex(text, r" R .* on vCPU 0")

    def test_drgn_lists_the_tasks(self):
        pid = console(self, "stuck")
        (self.directory / "tasks.py").write_text(
            "from drgn.helpers.linux.pid import for_each_task\n"
            "for task in for_each_task(prog):\n"
            "    print('task', task.pid.value_(), task.comm.string_().decode())\n"
            f"print(prog.stack_trace({pid}))\n")
        text = self.tool("drgn", "-q", "-c", "core", "-s", "vmlinux", "tasks.py")
        gdb.assert_in_order(self, text, "task 1 init", "task 2 kthreadd", f"task {pid} cat",
                            "wait_for_partner", "fifo_open")

    def test_gdb_shows_the_panic(self):
        offset = re.search(rb"KERNELOFFSET=(\w+)", self.files["core"])[1].decode()
        self.assertNotEqual(offset, "0")
        text = gdb.finish(gdb.start(self.directory, f"""
            symbol-file -o 0x{offset} vmlinux
            core-file core
            thread apply all backtrace 12
            print init_task.comm"""), 600)
        gdb.assert_in_order(self, text, r" v?panic \(", '"swapper/0')


@pytest.mark.long
class SymbolsArm64(Core, LabTest):
    """On a stock host, with KASLR, and with a kernel that hides from user mode."""

    MACHINE = "arm64"
    SECONDS = 130
    OPTIONS = ("--package", "gdb-minimal")
    NEEDS = "symbols"
    JOBS = {"job": "while sleep 1; do :; done &" + STUCK}
    SCRIPT = """
run early vmm run --kernel /guest/kernel --builtin-init=false --gdb 1234 --timeout 8m &
wait_until 'grep -q "waits for a debugger" out/early.err'
run start gdb -nx -batch -ex 'target remote 127.0.0.1:1234' -ex 'break start_kernel' \\
    -ex continue -ex kill symbols
wait
FLAGS="--kernel /guest/kernel --gdb gdb.sock --append kaslr --append kpti=1"
FLAGS="$FLAGS --memory 320M --dump out/core"
""" + BOOT + """
wait_until '[ -S gdb.sock ] && grep -q "waits for a debugger" out/guest.err'
run go gdb -nx -batch -ex 'target remote gdb.sock' -ex detach
""" + HUNG + """
run moved gdb -nx -batch -ex 'target remote gdb.sock' -ex 'break *__arm64_sys_wait4' \\
    -ex continue -ex delete -ex 'hbreak *((long *)$x0)[32]' -ex continue \\
    -ex 'print $cpsr & 15' -ex 'x/s &linux_banner' -ex detach symbols
run nmi vmm send --api-sock api.sock --vcpu 1 nmi
wait_until 'grep -q "has panicked, and waits" out/guest.err'
run panic gdb -nx -batch -ex 'target remote gdb.sock' -ex continue
wait
"""

    @staticmethod
    def release(architecture):
        return stock.kernel(architecture).release

    def test_a_breakpoint_by_name_before_the_first_instruction(self):
        self.assertRegex(self.result("start").out, r"Breakpoint 1, \w+ in start_kernel")

    def test_symbols_follow_kaslr_even_in_user_mode(self):
        gdb.assert_in_order(self, self.result("moved").out,
                            r"Breakpoint 1, \w+ in __arm64_sys_wait4", r"\$1 = 0\n",
                            '"Linux version 6')

    def test_an_nmi_is_a_panic_that_waits_for_gdb(self):
        self.assertIn(b"SError Interrupt on CPU1", self.files["console"])
        self.assertIn("exited with code 0175", self.result("panic").out)
        self.result("guest", 125)


@pytest.mark.long
class WithoutListedVariables(LabTest):
    """Debian 12's arm64 kernel lacks CONFIG_KALLSYMS_ALL. With KPTI, user mode hides it as well."""

    MACHINE = "arm64"
    SECONDS = 25
    JOBS = {"job": "say spinning; while :; do :; done"}
    SCRIPT = """
FLAGS="--kernel old --cpus 1 --append kpti=1"
""" + BOOT + """
said =spinning
run tasks vmm tasks --api-sock api.sock
kill -KILL $(pidof vmm)
wait
"""

    @classmethod
    def setUpClass(cls):
        kernel = real_programs.other_kernel(machines.ARM64, "oldest") / "kernel"
        cls.FILES = {"old": kernel.read_bytes()}
        super().setUpClass()

    def test_its_tasks_are_listed(self):
        self.assertRegex(self.result("tasks").out, r"(?s) \[kthreadd\] .* R job .*on vCPU 0")


@pytest.mark.long
class CoreX86(Core, LabTest):
    """With Debian's own series of the kernel, which is what its crash knows."""

    MACHINE = "x86"
    SECONDS = 160
    NEEDS = "vmlinuz"
    JOBS = {"job": STUCK}
    SCRIPT = """
FLAGS="--kernel vmlinuz --memory 320M --dump out/core --append unknown_nmi_panic"
""" + BOOT + HUNG + """
run json vmm tasks --api-sock api.sock --json
run nmi vmm send --api-sock api.sock nmi
wait
"""

    release = staticmethod(debug_kernel.own_release)

    def test_tasks_shows_where_each_vcpu_is(self):
        found = json.loads(self.result("json").out)
        running = [task for task in found["tasks"] if "vcpu" in task]
        self.assertTrue(found["complete"])
        self.assertEqual([task["vcpu"] for task in running], [0, 1])
        self.assertRegex(" ".join(frame for task in running for frame in task["stack"]),
                         r"do_idle\+\w+ cpu_startup_entry\+")

    def test_crash(self):
        pid = console(self, "stuck")
        text = self.tool("crash", "vmlinux", "core", script=f"bt\nps\nbt {pid}\nquit\n")
        gdb.assert_in_order(self, text, "PANIC: .*NMI: Not continuing", " panic at ",
                            rf" {pid} .* IN .* cat", " fifo_open at ")
