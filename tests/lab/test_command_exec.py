# SPDX-License-Identifier: Apache-2.0
"""`vmm exec`, --root, the guest's modules, and what a guest that dies leaves on the host."""

import random
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from lablib import cache, debian, initrd, machines, stock
from support import tiny
from support.lab import LabTest

DATA = random.Random(2).randbytes(300_000)

# A kernel's package as Debian lays out Linux 7, before depmod has run. The host has no modules.
PRELUDE = r"""
OUT=$PWD/out
AS="$PWD/as-user 8192"
R=$(ls /lib/modules)
M=/pkg/usr/lib/modules/$R
mkdir -p $M/kernel /tree/project
cp $(find /lib/modules -name overlay.ko) *.ko.xz $M/kernel
cp /lib/modules/$R/modules.builtin $M
cp /guest/kernel $M/vmlinuz
rm -r /lib/modules/$R
mv $(ls | grep -v -e ^out -e ^log -e ^as-user) /tree/project
cd /tree/project
ln -s "$OUT" out
VMM="vmm run --kernel $M/vmlinuz --timeout 8m --append rcupdate.rcu_cpu_stall_suppress=1"
"""

LOOK = r"""
cd - >/dev/null
say place "$PWD" "$FIRST" "$SECOND" "$(cat from-command)"
say tree "$HOME" "${LANG-none}" $(ls /) $(cat /data/file)
say daemon $(mkdir m; mount -t virtiofs vmm-root m; ls m/proc; touch m/x 2>&1; umount m; rmdir m)
echo changed >/marker
say mounts $(awk '{ print $3 }' /proc/mounts)
modprobe veth
say modules $(cut -d ' ' -f 1 /proc/modules | sort)
say clock $(cat /sys/bus/amba/devices/*rtc/id)
# An alarm whose second begins while it is being set raises no interrupt.
wait_until "grep -q ' [1-9] .*pl031' /proc/interrupts ||
    { echo +1 >/sys/class/rtc/rtc0/wakealarm; false; } 2>/dev/null" 60
mkfifo o/pipe
say pipe $(stat -c %F o/pipe) $(echo through >o/pipe & cat o/pipe)
echo error >&2
exit 42
"""


def module(name):
    modules = stock.kernel(machines.MACHINES["arm64"].architecture).modules
    return {f"{name}.ko.xz": next(modules.rglob(f"{name}.ko.xz")).read_bytes()}


class Exec(LabTest):
    """In a tree of busybox, as a user with no privilege."""
    MACHINE = "arm64"
    SECONDS = 50
    JOBS = {"look": LOOK}
    SCRIPT = PRELUDE + r"""
run flat vmm run --kernel flat --timeout 1m

mkdir o /tree/proc /shared
cp -a /bin /tree
echo older >o/result
echo tree >/tree/marker
echo share >/shared/file
chown -R user:user /tree
mount -t proc proc /tree/proc
EXEC="$AS vmm exec --api-sock vm.sock"
LANG=C.UTF-8 $AS $VMM --root /tree --share /shared:/data --api-sock vm.sock --out o \
    --env FIRST=one -- sh -c 'echo seen >from-command; echo ready; exec sleep 1000' \
    </dev/null >out/vm.out 2>out/vm.err &
main=$!
wait_until 'grep -q ready out/vm.out || ! kill -0 $main'
run look $EXEC --env SECOND=two -- jobs/look </dev/null
cat data | $EXEC -- cat | cat >out/copy
echo 012345 >digits
{ run offset $EXEC -- dd bs=1 count=2; cat >out/rest; } <digits
run head sh -c "($EXEC -- yes; echo \$? >&2) | head -n 1"
run missing $EXEC -- no-such-program
run pipe timeout 60 vmm run --kernel flat --stats o/pipe

ENTER=$(printf '\r')
run shell lab-typist 'wait=# ' "keys=stty size; sleep 1000 & echo o''ne$ENTER" "wait=one$ENTER" \
    "keys=sh -c 'echo t\"\"wo; sleep 1000'$ENTER" "wait=two$ENTER" "keys=$(printf '\003')" \
    'wait=# ' "keys=exit \$?$ENTER" -- vmm exec --api-sock vm.sock
for signal in TERM KILL; do
    vmm exec --api-sock vm.sock -- sh -c 'trap "echo HUP >o/hup" HUP; sleep 1000 & echo up
        wait' >out/$signal.up 2>&1 &
    wait_until "grep -qs up out/$signal.up"
    kill -$signal $!
    run $signal wait $!
done
wait_until '[ -s o/hup ]'
# Nothing has synced yet, so it comes in the background.
wait_until '[ -s o/from-command ]'

run poweroff $EXEC -- sh -c 'echo newer >result; echo map >/tmp/perf-7.map; poweroff -f'
run main wait $main
run kept sh -c 'cd o; cat result vmm-old-*/result perf-7.map; grep -c " _stext" kallsyms'
run unchanged sh -c 'cat /tree/marker; ls /tree'
"""

    @classmethod
    def setUpClass(cls):
        cls.FILES = {"data": DATA, "flat": struct.pack("<3I", *tiny.ARM64_POWEROFF),
                     **module("veth")}
        super().setUpClass()

    def said(self, key):
        return self.result("look", 42).said(key)

    def test_a_flat_binary_runs(self):
        self.assertEqual(self.result("flat").err, "")

    def test_it_runs_where_the_command_does(self):
        self.assertEqual(self.said("place"), "/project one two seen")
        self.assertEqual(self.result("look", 42).err, "error\n")
        self.assertIn("command not found", self.result("missing", 127).err)

    def test_its_streams(self):
        self.assertTrue(self.files["copy"] == DATA, f"{len(self.files['copy'])} bytes")
        self.assertEqual((self.result("offset").out, self.files["rest"]), ("01", b"2345\n"))
        self.assertEqual((self.result("head").out, self.result("head").err), ("y\n", "141\n"))

    def test_a_shell_on_a_terminal_ends_before_its_jobs(self):
        self.result("shell", 130)
        self.assertRegex(self.files["shell.out"], rb"(?s)\n24 80\r\none\r\n.*\ntwo\r\n")

    def test_its_signals(self):
        self.result("TERM", 143)
        self.result("KILL", 137)

    def test_modprobe_finds_the_modules_beside_the_kernel(self):
        self.assertEqual(self.said("modules"), "overlay veth")
        self.assertIn("the guest runs depmod", self.files["vm.err"].decode())

    def test_the_kernels_file_systems_and_its_clock(self):
        self.assertLessEqual({"bpf", "securityfs", "mqueue", "hugetlbfs"},
                             set(self.said("mounts").split()))
        self.assertEqual(self.said("clock"), "00141031")

    def test_a_pipe_of_the_guests_hangs_no_later_run(self):
        self.assertEqual(self.said("pipe"), "fifo through")
        self.assertIn("cannot write to o/pipe", self.result("pipe", 125).err)

    def test_a_poweroff_loses_nothing_new_or_old(self):
        self.assertEqual(self.result("kept").out, "newer\nolder\nmap\n1\n")
        self.assertRegex(self.files["vm.err"].decode(),
                         "(?s)such as result\n.* vmm-old-.*stopped before the command ended")
        self.result("main", 125)
        self.assertIn("before the command ended", self.result("poweroff", 125).err)

    def test_a_tree_is_all_that_its_guest_sees_and_is_never_changed(self):
        self.assertEqual(self.said("tree"), "/root none bin data dev etc lib marker proc project "
                         "root run sys tmp share")
        self.assertRegex(self.said("daemon"), "^touch: .*Read-only")
        self.assertEqual(self.result("unchanged").out.split(),
                         ["tree", "bin", "marker", "proc", "project"])


# kmod loads liblzma only when it meets a module under xz, and so does not depend on it.
DEBIAN_PACKAGES = ["base-files", "bash", "dash", "kmod", "liblzma5", "mount"]


def debian_13_tree():
    def make(out, scratch):
        archive = debian.Archive(scratch / "apt", "arm64", ["trixie"])
        archive.unpack_with_dependencies(DEBIAN_PACKAGES, scratch / "tree")
        subprocess.run(["tar", "-cf", out / "tree.tar", "--exclude=gconv", "-C", scratch / "tree",
                        "."], check=True)
        archive.unpack("systemd-boot-efi", out)

    return cache.piece("debian-13-tree", DEBIAN_PACKAGES, make)


def unified_image(stub, **sections):
    """Debian's stub with more sections, put together by binutils as systemd's manual once said."""
    command = ["aarch64-linux-gnu-objcopy"]
    for index, (name, path) in enumerate(sections.items()):
        command += [f"--add-section=.{name}={path}",
                    f"--change-section-vma=.{name}={0x150000000 + (index << 27):#x}"]
    with tempfile.NamedTemporaryFile() as image:
        subprocess.run([*command, stub, image.name], check=True)
        return Path(image.name).read_bytes()


@pytest.mark.long
class Debian13(LabTest):
    """Its own bash and kmod, whatever the host is."""
    MACHINE = "arm64"
    SECONDS = 60
    SCRIPT = PRELUDE + r"""
mkdir /trixie
tar -xf tree.tar -C /trixie
chown -R user:user /tree /trixie
run tree $AS $VMM --root /trixie --discard --profile out/tree.folded --profile-frequency 19 -- \
    bash -c '
    . /etc/os-release; echo =system $VERSION_CODENAME
    modprobe rtnl-link-veth && modprobe configfs; echo =modules $(lsmod)
    echo =mounts $(</proc/mounts)
    for ((i = 0; i < 8000; i++)); do :; done'
"""

    @classmethod
    def setUpClass(cls):
        cls.FILES = {"tree.tar": (debian_13_tree() / "tree.tar").read_bytes(), **module("veth"),
                     **module("configfs")}
        super().setUpClass()

    def test_it_runs_and_loads_modules_by_their_aliases(self):
        run = self.result("tree")
        self.assertEqual(run.said("system"), "trixie")
        self.assertIn(" veth ", run.said("modules"))
        self.assertIn("configfs /sys/kernel/config configfs", run.said("mounts"))

    def test_its_profile_has_its_names(self):
        self.result("tree")
        self.assertRegex(self.files["tree.folded"].decode(), r"(?m)^bash;.*execute_command")


@pytest.mark.long
class OtherKernelFiles(LabTest):
    """A build tree, and a unified image."""
    MACHINE = "arm64"
    SECONDS = 60
    SCRIPT = PRELUDE + r"""
chown -R user:user /tree
mkdir -p /build/include/config /build/fs /build/net /build/arch/arm64/boot
echo $R >/build/include/config/kernel.release
cp $M/vmlinuz /build/arch/arm64/boot/Image
cp $M/kernel/overlay.ko /build/fs
xzcat veth.ko.xz >/build/net/veth.ko
printf 'fs/overlay.o\nnet/veth.o\n' >/build/modules.order
cp $M/modules.builtin /build
run build $AS $VMM --kernel /build/arch/arm64/boot/Image -- sh -c "
    modprobe veth; echo =modules \$(lsmod); echo text >new; sync; echo =listing \$(ls -d new vmm-*)
    for _ in \$(seq 3000); do grep -qs =listing $OUT/build.out && break; done
    echo c >/proc/sysrq-trigger"
run saved sh -c 'cat vmm-out-*/new'

run unified $AS vmm run --kernel unified --timeout 8m </dev/null
"""

    @classmethod
    def setUpClass(cls):
        made, architecture = debian_13_tree(), machines.MACHINES["arm64"].architecture
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "cmdline").write_text('quiet rdinit=/bin/sh\n-- -c "echo =line $(cat '
                                                '/etc/group); poweroff -f"\n')
            subprocess.run(["lz4", "-lq", stock.kernel(architecture).image, f"{scratch}/linux"],
                           check=True)
            image = unified_image(next(made.rglob("linuxaa64.efi.stub")),
                                  cmdline=f"{scratch}/cmdline", initrd=initrd.guest(architecture),
                                  linux=f"{scratch}/linux")
        cls.FILES = {"unified": image, **module("veth")}
        super().setUpClass()

    def test_modprobe_finds_the_modules_of_a_build(self):
        self.assertIn(" veth ", self.result("build", 125).said("modules"))

    def test_the_command_does_not_see_where_its_files_go(self):
        self.assertEqual(self.result("build", 125).said("listing"), "new")

    def test_what_was_synced_outlasts_a_panic(self):
        self.assertRegex(self.result("build", 125).err, "files are in vmm-out-.*, less what")
        self.assertEqual(self.result("saved").out, "text\n")

    def test_a_unified_image_boots_with_its_own_initrd_and_arguments(self):
        run = self.result("unified")
        self.assertRegex(run.said("line"), "^root:x:0:")
        self.assertEqual(run.err, "")
