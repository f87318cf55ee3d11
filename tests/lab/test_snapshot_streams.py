# SPDX-License-Identifier: Apache-2.0
"""A stock guest with a partitioned disk is saved in the middle of a vsock stream, and runs on."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from support.lab import LabTest


def partitioned(*types: str) -> bytes:
    """The last partition, of 4 MiB, has a file system."""
    with tempfile.TemporaryDirectory() as directory:
        image = Path(directory, "disk")
        image.write_bytes(bytes((len(types) * 4 + 2) << 20))
        script = "label: gpt\n" + "".join(f"size=4MiB, type={kind}\n" for kind in types)
        subprocess.run(["/sbin/sfdisk", "--quiet", "--no-reread", "--no-tell-kernel", image],
                       input=script, text=True, check=True, timeout=60)
        subprocess.run(["/sbin/mkfs.ext4", "-qF", "-E", f"offset={(len(types) * 4 - 3) << 20}",
                        image, "4M"], check=True, capture_output=True, timeout=60)
        return image.read_bytes()


JOB = """
modprobe -a virtio_blk vmw_vsock_virtio_transport
root=$(sed 's/.*root=\\([^ ]*\\).*/\\1/' /proc/cmdline)
mkdir /mnt/root -p
mount -t ext4 $root /mnt/root
echo before >/mnt/root/file
sync

# One reader waits for data at the snapshot. The other is busy, and reads only afterwards.
cat >late <<'END'
head -c 4 >late.data
read -r _ <go
cat >>late.data
echo $? >late.status
END
mkfifo go
socat VSOCK-CONNECT:2:53 EXEC:'sh late',nofork &
(wait_until '[ -s data ] && [ -s late.data ]'; say middle) &
socat -u VSOCK-CONNECT:2:52 CREATE:data
say waiting $? $(cat data)
echo >go
wait
say late $(cat late.status late.data)
say new $(socat -u VSOCK-CONNECT:2:54 -)

echo 3 >/proc/sys/vm/drop_caches
say disk $root $(cat /mnt/root/file)
echo after >/mnt/root/file
umount /mnt/root
"""


@pytest.mark.long
class Streams(LabTest):
    MACHINE = "arm64"
    OPTIONS = ("--cpu", "neoverse-n1", "--package=socat")
    SECONDS = 40
    JOBS = {"job": JOB}
    SCRIPT = """
initrd job
cat /guest/socat.cpio >>job.initrd
mkfifo gate52 gate53
for port in 52 53; do
    (printf half; read -r _ <gate$port; printf whole) | socat -u - UNIX-LISTEN:v_$port &
done
socat UNIX-LISTEN:v_54,fork EXEC:'echo hello' &
run first vmm run --kernel /guest/kernel --initrd job.initrd --append "$QUIET" --memory 256M \\
    --timeout 8m --disk disk --vsock v --api-sock sock &
wait_until 'grep -qs ^=middle out/first.out'
vmm snapshot --api-sock sock snap
echo >gate52
echo >gate53
wait $!
du -k snap >out/sizes
run second vmm run --restore snap --timeout 8m
du -k snap >>out/sizes
run ambiguous vmm run --kernel /guest/kernel --initrd /guest/initrd --disk two
"""

    @classmethod
    def setUpClass(cls) -> None:
        cls.FILES = {"disk": partitioned("U", "L"), "two": partitioned("L", "L")}
        super().setUpClass()

    def test_a_stream_that_is_not_cut_ends_cleanly(self) -> None:
        run = self.result("first")
        self.assertEqual((run.said("waiting"), run.said("late")), ("0 halfwhole", "0 halfwhole"))

    def test_a_stream_that_is_cut_ends_with_an_error_and_a_new_one_works(self) -> None:
        run = self.result("second")
        self.assertEqual([run.said(key) for key in ("waiting", "late", "new")],
                         ["1 half", "1 half", "hello"], run)

    def test_the_clone_has_the_file_system_as_it_was(self) -> None:
        self.assertEqual(self.result("second").said("disk"), "/dev/vda2 before")

    def test_the_clone_has_not_grown_the_snapshot_in_ram(self) -> None:
        before, after = self.files["sizes"].splitlines()
        self.assertEqual(before, after)

    def test_two_partitions_that_could_be_the_root(self) -> None:
        self.assert_refused("ambiguous", r"/dev/vda1 \(4M\), /dev/vda2", ",root=/dev/vda2")
