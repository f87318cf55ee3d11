# SPDX-License-Identifier: Apache-2.0
"""`vmm run -- COMMAND` with stock guests, as a user with no privilege."""

import random

import pytest

from support.lab import LabTest

SHARED = "vmm: the host's files are shared with the guest, read-only"
SCRATCH = "other writes to /tmp, /var/tmp, /run and $HOME are discarded"
DISCARDED = f"{SHARED}; writes under /tmp/here are discarded; {SCRATCH}"
DATA = random.Random(1).randbytes(700_000)

# Its working directory is under /tmp, which the guest covers with a layer.
PRELUDE = r"""
AS="./as-user 8192"
KEEP="vmm run --kernel /guest/kernel --timeout 8m --append rcupdate.rcu_cpu_stall_suppress=1"
VMM="$KEEP --discard"
mkdir -m 777 /tmp/here
cp -r as-user jobs /tmp/here
ln -s "$PWD/out" /tmp/here/out
[ ! -e data ] || cp data /tmp/here
cd /tmp/here
"""

LOOK_AROUND = r"""
cd - >/dev/null
{
    say arguments "$(printf '[%s]' "$@" | od -An -v -tx1 | tr -d ' \n')"
    say directory "$PWD"
    say variables "$SET,$PASSED,${SECRET-none},$LC_TIME"
    say root "$(touch /etc/new 2>&1)"
    say layers "$(touch /tmp/new /run/new "$HOME/new" /dev/shm/new new && echo written)"
    say foreign "$(cat /tmp/mounted/foreign)"
    say share $(cat /new/place/file; touch /new/place/new 2>&1)
    echo kept >/new/place/inner/new
    say mounts $(awk '{ print $3 }' /proc/mounts)
    say loopback "$(cat /sys/class/net/lo/flags)"
    say modules $(cut -d ' ' -f 1 /proc/modules | sort)
    say network $(ip -o -4 address; ip route; cat /etc/resolv.conf 2>&1)
    say disk "$(head -c 4 /dev/vda 2>&1)"
    say terminals "$([ -t 0 ] || [ -t 1 ] || [ -t 2 ] || echo none)"
    echo '<0>from the kernel' >/dev/kmsg
} >/dev/stderr
sleep 1000 &
cat
exit 42
"""

PASS_THROUGH = r"""
mkdir -p shared/inner writable
chmod 777 writable
echo text >shared/file
mkdir /tmp/mounted
mount -t tmpfs tmpfs /tmp/mounted
echo "root's" >/tmp/mounted/foreign
# The slow reader fills every buffer on the way.
(
    export PASSED=passed SECRET=secret LC_TIME=C
    status=0
    cat data | $AS $VMM $FLAGS --env 'SET=a b=c' --env PASSED --share writable:/new/place/inner,rw \
        --share shared:/new/place --console out/console -- \
        jobs/look '' 'a  b' --help "$(printf '\377\n"$x')" 2>out/look.err || status=$?
    echo $status >out/look.status
) | { dd bs=1 count=1 2>/dev/null; sleep 2; cat; } >out/look.out
run left ls -d /etc/new /tmp/new /run/new new vmm-out-* /new shared/new writable/new
"""


class PassThrough:
    """The checks that both architectures get."""

    def test_streams_and_status(self):
        run = self.result("look", 42)
        self.assertTrue(self.files["look.out"] == DATA, f"{len(self.files['look.out'])} bytes")
        self.assertEqual([line for line in run.err.splitlines() if not line.startswith("=")],
                         [DISCARDED.replace(SHARED, SHARED + ", unless --share says rw")])
        self.assertEqual(self.said("terminals"), "none")
        self.assertIn(b"from the kernel", self.files["console"])

    def said(self, key):
        run = self.result("look", 42)
        run.out = run.err
        return run.said(key)

    def test_arguments_directory_and_environment(self):
        self.assertEqual(bytes.fromhex(self.said("arguments")), b'[][a  b][--help][\xff\n"$x]')
        self.assertEqual(self.said("directory"), "/tmp/here")
        self.assertEqual(self.said("variables"), "a b=c,passed,none,C")

    def test_only_a_writable_share_changes_the_host(self):
        self.assertIn("Read-only", self.said("root"))
        self.assertEqual(self.said("layers"), "written")
        self.assertRegex(self.said("share"), "^text .*Read-only")
        self.assertEqual(self.result("left", 1).out, "writable/new\n")

    def test_a_layer_shows_other_file_systems_and_other_users_files(self):
        self.assertEqual(self.said("foreign"), "root's")

    def test_the_guest_has_its_own(self):
        self.assertLessEqual({"proc", "sysfs", "devtmpfs", "devpts", "debugfs", "tracefs"},
                             set(self.said("mounts").split()))
        self.assertEqual(self.said("loopback"), "0x9")
        self.assertEqual(self.said("modules"), self.MODULES)


@pytest.mark.long
class Arm64(PassThrough, LabTest):
    SECONDS = 80
    MODULES = "overlay virtio_mmio"
    FILES = {"data": DATA}
    JOBS = {"look": LOOK_AROUND}
    SCRIPT = PRELUDE + 'FLAGS="--transport mmio"' + PASS_THROUGH + r"""
cp "$(which lab-workload)" app
run record $AS $KEEP --spe --out o --stats out/record.stats -- \
    perf record -o perf.data -e arm_spe// ./app
run owners stat -c %U o o/perf.data o/kallsyms o/.debug
# Only the build-id cache has it now.
rm app
REPORT="-q --stdio --itrace=i1i --sort symbol"
run report $AS $(sed -n 's/^vmm: to read the profile: //p' out/record.err) $REPORT
run unaided $AS perf report -i o/perf.data $REPORT
run kpti $AS $VMM --spe --append kpti=on -- true
"""

    def test_the_host_resolves_a_profile(self):
        run = self.result("record")
        self.assertIn(f"{SHARED} except for o; writes under /tmp/here are kept in o; {SCRATCH}\n",
                      run.err)
        self.assertGreater(run.stats["pin"]["enables"], 0)
        self.assertLess(run.stats["pin"]["peak_bytes"], 8 << 20)
        self.assertEqual(self.result("owners").out, "user\n" * 4)
        report = self.result("report").out
        self.assert_split(report, delta=3)
        self.assertRegex(report, r"\[k\] [a-z_]{4}")
        self.assertNotIn("[k] 0x", report)

    def test_without_out_it_would_not(self):
        report = self.result("unaided").out
        self.assertNotIn(" hot", report)
        self.assertIn("[k] 0x", report)

    def test_no_spe_device_is_an_error_with_its_cause(self):
        self.assertRegex(self.result("kpti", 125).err,
                         "no SPE device: .*profiling buffer inaccessible.*\n.*kpti=off")


class X86(PassThrough, LabTest):
    MACHINE = "x86"
    SECONDS = 60
    # With two CPUs, the emulated host now and then deadlocks a guest that takes many interrupts.
    OPTIONS = ("--package=passt",)
    MODULES = "failover net_failover overlay virtio_blk virtio_net virtio_rng"
    FILES = {"data": DATA}
    JOBS = {"look": LOOK_AROUND}
    SCRIPT = PRELUDE + r"""
echo data >disk
truncate -s 1M disk
FLAGS="--rng --disk disk,ro --net user"
""" + PASS_THROUGH + r"""
mkdir empty
run no-modules $AS $VMM --modules empty -- true
run missing $AS $KEEP -- no-such-program
run nothing-kept ls -d vmm-out-*
run no-program $AS $VMM -- ./disk
run panic $AS $VMM -- sh -c "echo before
    for _ in \$(seq 3000); do grep -qs before $(realpath out)/panic.out && break; done
    echo c >/proc/sysrq-trigger"

echo kernel/fs/fuse/virtiofs.ko >empty/modules.builtin
run no-driver $VMM --modules empty -- true
run initrd $VMM --initrd /guest/initrd -- true
run off $VMM --builtin-init=false --out o
run not-linux $VMM --kernel "$(which lab-x86-pebs)" -- true
run out-file $VMM --out data -- true
run library lab-embedder kernel=/guest/kernel env=A=b
"""

    def test_the_network_is_set_up_and_a_disk_is_data(self):
        self.assertRegex(self.said("network"),
                         "eth0 inet 10.0.2.15/24 .* default via 10.0.2.2 .* nameserver 10.0.2.3$")
        self.assertEqual(self.said("disk"), "data")

    def test_a_missing_module_is_named(self):
        self.assertRegex(self.result("no-modules", 125).err, "driver overlay .*\n.*--modules")
        self.assert_refused("no-driver", "driver virtio_pci .* nor in empty", "CONFIG_VIRTIO_PCI")

    def test_a_missing_program(self):
        self.assertIn("no-such-program: command not found", self.result("missing", 127).err)
        self.assertIn("./disk: Permission denied", self.result("no-program", 126).err)

    def test_a_command_that_writes_nothing_gets_no_directory(self):
        self.assertIn("are kept in a new directory", self.result("missing", 127).err)
        self.result("nothing-kept", 1)

    def test_a_panic_shows_the_console(self):
        run = self.result("panic", 125)
        self.assertEqual(run.out, "before\n")
        self.assertRegex(run.err, "(?s)panicked before the command ended.*sysrq triggered crash")

    def test_what_does_not_fit_is_refused(self):
        self.assert_refused("initrd", "both a command and --initrd")
        self.assert_refused("off", "--out needs the built-in init")
        self.assert_refused("not-linux", "needs a Linux kernel")
        self.assert_refused("out-file", "--out: data is not a directory")

    def test_the_library_shares_nothing_unasked(self):
        self.assertIn(b"built-in init, which is off",
                      self.files["library.err"] + self.files["library.out"])


class TerminalsAndPipes(LabTest):
    SECONDS = 60
    SCRIPT = PRELUDE + r"""
ENTER=$(printf '\r')
run shell lab-typist 'wait=# ' "keys=stty size; echo o''ne$ENTER" "wait=one$ENTER" rows=50 \
    "keys=sh -c 'until stty size | grep 50; do :; done; echo t\"\"wo; sleep 1000'$ENTER" \
    "wait=two$ENTER" "keys=$(printf '\003')" 'wait=# ' "keys=exit \$?$ENTER" -- $VMM

# Only stdout is a terminal, so Ctrl-C reaches vmm as a signal.
run partly lab-typist "wait=ready$ENTER" "keys=$(printf '\003')" -- \
    sh -c "exec </dev/null 2>out/partly.2 \
    $VMM -- sh -c 'for fd in 0 1 2; do [ -t \$fd ] && echo tty\$fd; done; echo error >&2
        trap \"exit 7\" INT; echo ready; while :; do sleep 1; done'"

run head sh -c "($VMM -- sh -c 'echo 1; echo 2 >&2; echo 3; exec yes' 2>&1; echo \$? >&2) |
    head -n 5"

mkfifo stuck
exec 8<>stuck
$VMM -- sh -c 'timeout 3 yes; trap "echo got USR1 >&2" USR1; yes & echo full >&2; wait; wait' \
    >stuck 2>out/stuck.err &
wait_until 'grep -q full out/stuck.err'
kill -USR1 $!
wait_until 'grep -q USR1 out/stuck.err'
kill -TERM $!
run term wait $!
run helpers pidof virtiofsd
"""

    def test_a_shell_on_a_terminal(self):
        self.result("shell", 130)
        self.assertRegex(self.files["shell.out"], rb"(?s)\n24 80\r\none\r\n.*\n50 80\r\ntwo\r\n")

    def test_only_some_streams_are_terminals(self):
        self.result("partly", 7)
        self.assertRegex(self.files["partly.out"], rb"\Atty1\r\nready\r\n")
        self.assertTrue(self.files["partly.2"].decode().startswith(DISCARDED + "\nerror\n"))

    def test_a_closed_pipe_ends_the_writer(self):
        run = self.result("head")
        self.assertEqual((run.out, run.err), (DISCARDED + "\n1\n2\n3\ny\n", "141\n"))

    def test_a_full_pipe_hides_no_signal(self):
        self.result("term", 143)
        self.assertIn(b"got USR1", self.files["stuck.err"])
        self.result("helpers", 1)
