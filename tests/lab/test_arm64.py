# SPDX-License-Identifier: Apache-2.0
"""The arm64 machine and the command, on a stock host."""

import struct
import time

import pytest

from support.lab import LabTest
from support.tiny import ARM64_POWEROFF as POWEROFF, arm64_image as image

SPIN = 0x14000000  # b .
UART = 0xd2a12001  # mov x1, #0x9000000

TINY_GUESTS = {
    "spin": image(SPIN),
    "off": image(*POWEROFF),
    # mov w0, #0x12; movk w0, #0x8400, lsl 16; hvc 0: the warm reset with which Linux panics
    "panic": image(0x52800240, 0x72b08000, 0xd4000002),
    "chatter": image(UART, 0x52800420, 0x39000020, 0x17ffffff),  # for ever: strb '!', [x1]
    # Raises RTS, and echoes what it reads until that is a "q".
    "echo": image(
        UART, 0x52800040, 0x39001020,  # mov w0, #2; strb w0, [x1, #4]
        0x39401420, 0x3607ffe0,  # 1: ldrb w0, [x1, #5]; tbz w0, #0, 1b
        0x39400020, 0x39000020,  # ldrb w0, [x1]; strb w0, [x1]
        0x7101c41f, 0x54ffff61,  # cmp w0, #'q'; b.ne 1b
        *POWEROFF),
    # Reads and writes where there is nothing, then loads a pair there, which KVM cannot emulate.
    # Only the vector of the abort, 0x200 past VBAR_EL1, powers off.
    "stray": image(
        0x10003e02, 0xd518c002,  # adr x2, image + 0x800; msr vbar_el1, x2
        0xd2a20001, 0xf9400020, 0xf9000020,  # mov x1, #0x10000000; ldr x0, [x1]; str x0, [x1]
        0xa9400820, SPIN,  # ldp x0, x2, [x1]
    ).ljust(0xa00, b"\0") + struct.pack("<3I", *POWEROFF),
}


class Command(LabTest):
    MACHINE = "arm64"
    FILES = {**TINY_GUESTS, "bzImage": bytes(0x202) + b"HdrS" + bytes(4096)}
    SCRIPT = r"""
head -c 5000000 /guest/kernel >cut
echo precious >out/kept
run missing vmm run --kernel nowhere --stats out/kept
run cut vmm run --kernel cut
run x86 vmm run --kernel bzImage
run small vmm run --kernel /guest/kernel --initrd /guest/initrd --memory 64M
run no-kvm su -s /bin/sh nobody -c 'vmm run --kernel off'
mknod -m 600 /tmp/kvm c 10 232
mount -o bind /tmp/kvm /dev/kvm
run closed-kvm su -s /bin/sh user -c 'vmm run --kernel off'
umount /dev/kvm
run spe vmm run --kernel off --spe
run cpus vmm run --kernel off --cpus 513
run affinity vmm run --kernel off --affinity 1-7
run event vmm run --kernel off --pmu-allow cycles,moonbeams
run long vmm run --kernel off --append "$(head -c 3000 /dev/zero | tr '\0' x)"

run off vmm run --kernel off --cpus 64 --memory 8G --stats out/off.stats
run piped sh -c 'cat off | vmm run --kernel /dev/stdin'
run stray vmm run --kernel stray --timeout 60
run timeout vmm run --kernel spin --timeout 500ms --stats out/timeout.stats
run echo sh -c 'seq 1500 | tr -d "\n" | sed s/$/q/ | vmm run --kernel echo'
run file sh -c 'echo $$ >pid; exec vmm run --kernel chatter --grace 0 --console out/console' &
wait_until '[ -s out/console ]'
kill $(cat pid)
wait $!

mkfifo stuck
exec 9<>stuck
dd if=/dev/zero of=stuck bs=4096 count=16 2>/dev/null
run full-pipe vmm run --kernel chatter --timeout 1 --console stuck
vmm run --kernel panic --stats out/stuck.stats 2>stuck &
wait_until 'grep -q "^64 0x2 " /proc/$!/syscall' # write(2, ...)
kill -TERM $!
run stuck wait $!
# The reader's lateness is the input here: it comes seconds after the guest has stopped.
(sleep 4; dd if=stuck of=/dev/null bs=4096 count=16 2>/dev/null; head -n 2 stuck >out/late) &
run late-reader vmm run --kernel spin --timeout 1 --stats stuck
wait $!
mkfifo closed
vmm run --kernel chatter --grace 0 --stats out/closed.stats >closed 2>out/warning &
head -c 1 closed
wait_until '[ -s out/warning ] && takes_signals $! || ! kill -0 $!'
kill $!
run closed wait $!

vmm run --kernel spin --cpus 2 --affinity 1 --pmu --grace 100ms --stats out/term.stats &
wait_until "takes_signals $!"
wait_until "cut -d' ' -f2,14 /proc/$!/task/*/stat | grep -q 'vcpu0) [1-9]'"
for task in /proc/$!/task/*; do
    echo $(cat $task/comm) $(grep Cpus_allowed_list $task/status)
done >out/threads
kill -TERM $!
run term wait $!

for signal in 1 2 3 10 11 15; do
    run signal$signal lab-terminal $signal vmm run --kernel spin --grace 0
done
run suspend lab-terminal suspend vmm run --kernel spin --grace 0
run quit lab-terminal "$(printf 'keys=\001x')" vmm run --kernel spin
run keys lab-terminal "$(printf 'keys=a\003\001\001\001bq')" vmm run --kernel echo
run expiry lab-terminal 0 vmm run --kernel spin --timeout 6
"""

    def test_a_missing_kernel(self):
        self.assert_refused("missing", "cannot open nowhere: no such file", "give --kernel")
        self.assertEqual(self.files["kept"], b"precious\n")

    def test_a_cut_kernel(self):
        self.assert_refused("cut", "cut short: it has 5000000 bytes", "again")

    def test_a_kernel_for_another_architecture(self):
        self.assert_refused("x86", "x86 bzImage", "arm64 Image")

    def test_too_little_memory(self):
        self.assert_refused("small", "64M of memory is too little", r"try --memory \d+M")

    def test_no_access_to_kvm(self):
        self.assert_refused("no-kvm", "/dev/kvm: permission denied", "usermod -aG kvm")
        self.assert_refused("closed-kvm", "root and its mode 600.* chgrp kvm /dev/kvm; .*chmod 660")

    def test_spe_on_a_stock_host(self):
        self.assert_refused("spe", "no arm_spe device", "KVM_CAP_ARM_SPE_PIN", "kvm/host")

    def test_limits_are_stated(self):
        self.assert_refused("cpus", "--cpus 512 or fewer")
        self.assert_refused("affinity", "choose among CPUs 0-1")
        self.assert_refused("event", "no event 'moonbeams'")
        self.assert_refused("long", "takes only 2047")

    def test_poweroff(self):
        self.assertEqual(self.result("off").stats["stop_reason"], "poweroff")
        self.assertEqual(self.result("piped").err, "")

    def test_stray_accesses_are_the_guests_problem(self):
        self.assertEqual(self.result("stray").err, "")

    def test_timeout(self):
        self.assertEqual(self.result("timeout", 124).stats["stop_reason"], "timeout")

    def test_input_longer_than_the_queue_arrives_whole(self):
        self.assertEqual(self.result("echo").out, "".join(map(str, range(1, 1501))) + "q")

    def test_the_console_can_go_to_a_file(self):
        self.assertEqual(self.result("file", 128 + 15).out, "")
        self.assertEqual(set(self.files["console"]), {ord("!")})

    def test_a_full_or_closed_pipe_does_not_hang_it(self):
        self.result("full-pipe", 124)
        self.assertEqual(self.result("closed", 128 + 15).stats["stop_reason"], "requested")
        self.assertRegex(self.files["warning"], rb"\Avmm: warning: .*broken pipe.*\n\Z")

    def test_a_signal_ends_it_while_stderr_is_stuck(self):
        self.assertEqual(self.result("stuck", 128 + 15).stats["stop_reason"], "panic")

    def test_the_counters_wait_for_a_slow_reader(self):
        self.result("late-reader", 124)
        self.assertEqual(self.files["late"], b'{\n  "stop_reason": "timeout",\n')

    def test_affinity_binds_the_vcpus_only(self):
        threads = dict(line.split(" Cpus_allowed_list: ")
                       for line in self.files["threads"].decode().splitlines())
        self.assertEqual(threads,
                         {"vmm": "0-1", "vmm-loop": "0-1", "vmm-vcpu0": "1", "vmm-vcpu1": "1"})

    def test_sigterm_stops_the_guest_in_good_order(self):
        self.assertEqual(self.result("term", 128 + 15).stats["stop_reason"], "requested")

    def test_the_terminal_is_restored_on_every_way_out(self):
        for signal in 1, 2, 3, 10, 11, 15:
            self.assertEqual(self.result(f"signal{signal}").out,
                             f"raw=1 signal={signal} restored=1\n")
        self.assertEqual(self.result("suspend").out,
                         "raw=1 suspended=1 restored=1 raw=1 signal=15 restored=1\n")
        self.assertEqual(self.result("quit").out, "raw=1 signal=2 restored=1\n")
        self.assertRegex(self.result("expiry").out, "^raw=1 exit=124 restored=1\n")

    def test_keys_reach_the_guest(self):
        self.assertEqual(self.result("keys").out, "raw=1 exit=0 restored=1\na\x03\x01\x01bq")


MACHINE_JOB = """
say cpus $(nproc)
say gic $(awk '/arch_timer/ { print $(NF - 3) }' /proc/interrupts)
say its $(dmesg | grep -c 'ITS.*0x08080000')
say time $(date +%s)
say pmus $(ls /sys/bus/event_source/devices)
"""


@pytest.mark.long
class StockGuest(LabTest):
    MACHINE = "arm64"
    JOBS = {"pmu": MACHINE_JOB + """
perf record -q -N -B --no-bpf-event -e cycles:u -c 500000 -o perf.data lab-workload split 20000
say report $(perf report -i perf.data --stdio --sort symbol | grep -E ' (hot|cold)( |$)')
say cycles $(perf stat -x, -e r11 lab-workload split 100 2>&1)
reboot -f
""", "denied": """
say cycles $(perf stat -x, -e r11 lab-workload split 100 2>&1)
echo c >/proc/sysrq-trigger
"""}
    SCRIPT = """
guest pmu pmu --pmu-allow cycles
guest denied denied --pmu-allow r8,0x20-0x2f
"""
    SECONDS = 100

    @classmethod
    def setUpClass(cls):
        cls.started = time.time()
        super().setUpClass()

    def test_the_machine(self):
        run = self.result("pmu")
        self.assertEqual(run.said("gic"), "GICv3")
        self.assertGreater(int(run.said("its")), 0)
        self.assertTrue(self.started - 5 < int(run.said("time")) < time.time() + 5)

    def test_perf_record_with_the_pmu(self):
        run = self.result("pmu")
        self.assertIn("armv8", run.said("pmus"))
        self.assert_split(run.said("report"), delta=6)

    def test_the_filter_allows_and_denies(self):
        self.assertRegex(self.result("pmu").said("cycles"), r"^[1-9]\d{5,},")
        self.assertRegex(self.result("denied", 125).said("cycles"), r"^(0|<not supported>),")

    def test_a_reboot_is_told_from_a_panic(self):
        self.assertEqual(self.result("pmu").stats["stop_reason"], "reboot")
        self.assertEqual(self.result("denied", 125).stats["stop_reason"], "panic")
        self.assert_refused("denied", "panicked")


@pytest.mark.long
class Gicv2(LabTest):
    MACHINE = "arm64"
    OPTIONS = ("--gic", "2")
    FILES = TINY_GUESTS
    SCRIPT = """
echo 'echo =gic $(grep ttyS0 /proc/interrupts) $(nproc); ls /sys/bus/event_source/devices
      poweroff -f' >typed
run shell vmm run --kernel /guest/kernel --initrd /guest/initrd --append "$QUIET" --cpus 2 <typed
run cpus vmm run --kernel off --cpus 9
"""

    def test_a_shell_on_the_console(self):
        self.assertRegex(self.result("shell").said("gic"), r" GIC-0 33 Level ttyS0 2$")

    def test_there_is_no_pmu_unless_asked_for(self):
        self.assertIn("software", self.result("shell").out)
        self.assertNotIn("armv8", self.result("shell").out)

    def test_its_limit_is_stated(self):
        self.assert_refused("cpus", "--cpus 8 or fewer")


@pytest.mark.long
class ManyCpus(LabTest):
    # With one emulated CPU, a TLB invalidation has no other to wait for.
    OPTIONS = ("--cpus", "1")
    JOBS = {"last": MACHINE_JOB + "say last $(taskset -c 17 cut -d' ' -f39 /proc/self/stat)"}
    SCRIPT = "guest many last --cpus 18"
    SECONDS = 100

    def test_beyond_the_first_cluster_of_sixteen(self):
        run = self.result("many")
        self.assertEqual((run.said("cpus"), run.said("last")), ("18", "17"))
