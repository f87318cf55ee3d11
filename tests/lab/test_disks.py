# SPDX-License-Identifier: Apache-2.0
"""--disk with stock guests: a Debian root under systemd, and disks that fill or are cut off."""

import re
import subprocess

import pytest

from support import lab

# await FILE PATTERN: wait until the guest $pid has printed this, or has ended.
AWAIT = """
await() {
    wait_until "grep -qs '$2' $1 || ! kill -0 $pid 2>/dev/null"
}
"""

JOB = """
modprobe -a virtio_mmio virtio_blk
attempt() {
    key=$1
    shift
    say "$key" "$(dd "$@" bs=64k conv=notrunc,fsync 2>&1 | grep -c 'Input/output error')"
}
say cmdline "$(cat /proc/cmdline)"
say transport "$(readlink -f /sys/block/vda)"
say queues $(ls /sys/block/vda/mq)
say serials "$(cat /sys/block/vda/serial)" "$(cat /sys/block/vdb/serial)"
say read-only $(cat /sys/block/vd[ab]/ro)
say read "$(head -n 1 /dev/vdb)"
attempt full if=/bin/busybox of=/dev/vdc
attempt not-full if=/bin/busybox of=/dev/vdc count=1
attempt past-limit if=/bin/busybox of=/dev/vda seek=255 count=2
blkdiscard /dev/vdd
taskset 2 dd if=/bin/busybox of=/dev/vda bs=64k conv=fsync 2>/dev/null
say flushed $?
sleep 1000
"""

# cut NAME FLAG...: run the job until it has flushed, then kill vmm.
CUT = AWAIT + """
initrd job
mkdir small
mount -t tmpfs -o size=256k tmpfs small
echo 'not whole sectors' >shared
cut() {
    id=$1
    shift
    rm -f a,b small/disk
    truncate -s 32M a,b small/disk
    cp /bin/busybox used
    truncate -s 1M used
    (ulimit -f 32768 && exec vmm run --kernel /guest/kernel --initrd job.initrd --cpus 2 \\
        --append "$QUIET loglevel=1" --timeout 8m --disk a,b --disk shared,ro,serial=mine \\
        --disk small/disk --disk used "$@") >out/$id.out 2>out/$id.err &
    pid=$!
    await out/$id.out ^=flushed
    cat /proc/$pid/task/*/comm >out/$id.threads || :
    run $id-writer vmm run --kernel /guest/kernel --timeout 1m --disk a,b
    run $id-reader vmm run --kernel /guest/kernel --timeout 1m --disk a,b,ro
    run $id-sharer vmm run --kernel /guest/kernel --timeout 1ms --disk shared,ro
    kill -KILL $pid || :
    run $id-killed wait $pid
    cp out/$id-killed.status out/$id.status
    run $id-after vmm run --kernel /guest/kernel --timeout 1ms --disk a,b
    run $id-data cmp -n "$(stat -c %s /bin/busybox)" /bin/busybox a,b
    stat -c %b used >out/$id.blocks
}
cut ring
echo 2 >/proc/sys/kernel/io_uring_disabled
cut threads --transport mmio
"""


class Cut:
    """Checks of each guest in NAMES."""

    JOBS = {"job": JOB}
    SCRIPT = CUT
    NAMES = ("ring", "threads")

    def runs(self):
        return [(name, self.result(name, 137)) for name in self.NAMES]

    def test_the_guest_sees_what_was_asked_for(self):
        for name, run in self.runs():
            self.assertIn(" root=/dev/vda rw quiet", run.said("cmdline"))
            self.assertEqual("/pci0000:00/" in run.said("transport"), name == "ring", run)
            self.assertEqual(run.said("queues"), "0 1")
            self.assertEqual(run.said("serials"), "disk0 mine")
            self.assertEqual(run.said("read-only"), "0 1")
            self.assertEqual(run.said("read"), "not whole sectors")

    def test_threads_serve_only_where_io_uring_is_off(self):
        for name, run in self.runs():
            self.assertEqual(b"vmm-disk" in self.files[name + ".threads"], name == "threads")
            self.assertEqual("cannot use io_uring" in run.err, name == "threads", run)

    def test_a_full_disk_gives_errors_and_the_guest_lives(self):
        for _, run in self.runs():
            self.assertEqual([run.said(key) for key in ("full", "not-full", "past-limit")],
                             ["1", "0", "1"], run)
            self.assertRegex(run.err, r"(?i)cannot write small/disk: no space left.*\n +free")
            self.assertRegex(run.err, r"(?i)cannot write a,b: file too large.*\n.*ulimit -f")

    def test_discard_frees_space(self):
        for name, _ in self.runs():
            self.assertEqual(int(self.files[name + ".blocks"]), 0)

    def test_flushed_data_outlives_sigkill(self):
        for name, run in self.runs():
            self.assertEqual(run.said("flushed"), "0")
            self.result(name + "-data")

    def test_a_writer_is_alone_until_it_dies(self):
        for name in self.NAMES:
            self.assert_refused(name + "-writer", "a,b is in use")
            self.assert_refused(name + "-reader", "a,b is being written")
            self.result(name + "-sharer", 124)
            self.result(name + "-after", 124)


@pytest.mark.long
class DisksArm64(Cut, lab.LabTest):
    MACHINE = "arm64-spe"


class DisksX86(Cut, lab.LabTest):
    MACHINE = "x86"


SESSION = b"""
echo =init $(cat /proc/1/comm) $(systemctl is-system-running --wait)
fio --name=verify --filename=/data --size=8M --ioengine=libaio --direct=1 --iodepth=32 \\
    --rw=randwrite --bsrange=4k-256k --verify=crc32c --end_fsync=1 --eta=never >/fio.log
echo =fio $?
sync
fstrim /
echo =fstrim $?
poweroff
"""

# The lab host's vda is the guest's disk. Its vdb is the same image, and lends it e2fsck.
DEBIAN = AWAIT + """
mkdir tools result
mount -o ro /dev/vdb tools
mount --bind /dev tools/dev
run mounted vmm run --kernel /guest/kernel --timeout 1m --disk /dev/vdb
mount /dev/vda result
cp session result/root/.profile
umount result
cat /sys/block/vda/stat >out/before

mkfifo keys
run debian vmm run --kernel /guest/kernel --initrd initrd --disk /dev/vda --timeout 12m \\
    --append "$QUIET systemd.show_status=0 systemd.default_timeout_start_sec=600" 0<>keys &
pid=$!
await out/debian.out 'debian login:'
echo root 1<>keys
wait

cat /sys/block/vda/stat >out/after
run superblock chroot tools /sbin/dumpe2fs -h /dev/vda
run fsck chroot tools /sbin/e2fsck -fn /dev/vda
mount -o ro /dev/vda result
run fio cat result/fio.log
"""


@pytest.mark.long
class DebianRoot(lab.LabTest):
    MACHINE = "arm64"
    FILES = {"session": SESSION}
    SCRIPT = DEBIAN
    SECONDS = 100

    @classmethod
    def setUpClass(cls):
        disk, initrd = (subprocess.check_output([lab.LAB, cls.MACHINE, "--path", name], text=True)
                        .strip() for name in ("root-disk", "root-initrd"))
        cls.OPTIONS = ("--drive", disk, "--drive", disk, "--copy", initrd)
        super().setUpClass()

    def test_systemd_boots_to_a_login_and_powers_off(self):
        run = self.result("debian")
        self.assertIn("debian login:", run.out)
        self.assertEqual(run.said("init"), "systemd running", run)
        self.assertIn("reboot: Power down", run.out)
        self.assertEqual(run.err, "")

    def test_fio_verifies_what_it_wrote(self):
        self.assertEqual(self.result("debian").said("fio"), "0")
        self.assertRegex(self.result("fio").out, re.compile(r"err= 0.* READ: .* WRITE: ", re.S))

    def test_the_file_system_is_clean(self):
        self.result("fsck")
        superblock = self.result("superblock").out
        self.assertRegex(superblock, r"Mount count: +2\n")
        self.assertNotIn("needs_recovery", superblock)

    def test_flushes_and_discards_reach_the_block_device(self):
        self.assertEqual(self.result("debian").said("fstrim"), "0")
        before, after = (list(map(int, self.files[name].split())) for name in ("before", "after"))
        discards, flushes = 11, 15
        self.assertGreater(after[discards], before[discards])
        # Closing the device accounts for one at most.
        self.assertGreater(after[flushes], before[flushes] + 1)

    def test_a_mounted_device_is_refused(self):
        self.assert_refused("mounted", "/dev/vdb", "unmount it")
