# SPDX-License-Identifier: Apache-2.0
"""Shared directories under the stock guest, with Debian's virtiofsd."""

import pytest

from support.lab import LabTest

USE = """
modprobe -q virtio_mmio
mkdir ro rw
mount -t virtiofs -o ro share0 ro
mount -t virtiofs share1 rw
say read $(cat ro/file ro/inner/file ro/of-group)
say owner $(stat -c %u:%g ro/file)
mount -o remount,rw ro
say mode $(awk '$1 == "share0" { print substr($4, 1, 2); exit }' /proc/mounts)
for file in ro/file ro/new ro/inner/file ro/inner/new rw/new; do
    say $file $(sh -c "echo changed >$file" 2>&1)
done
cp ro/large rw/large
say node $(mknod rw/node c 1 1 2>&1)
chmod 6755 rw/large
ln -s /etc/passwd rw/stats.json
ln -s large rw/near
say links $(readlink rw/stats.json) $(readlink rw/near)

umount rw
echo virtio1 >/sys/bus/virtio/drivers/virtiofs/unbind
echo virtio1 >/sys/bus/virtio/drivers/virtiofs/bind
mount -t virtiofs share1 rw
say again $(cat rw/new)
"""

SET_UP = """
mkdir -p ro/inner rw
mount -t tmpfs tmpfs ro/inner
echo outer >ro/file
echo inner >ro/inner/file
head -c 3000000 /dev/urandom >ro/large
chown -R user:user ro rw
echo group >ro/of-group
chown root:kvm ro/of-group
chmod 640 ro/of-group
"""

AFTERWARDS = """
run files cat ro/file ro/inner/file rw/new
run owners stat -c %u:%g rw/new
run large cmp ro/large rw/near
run mode stat -c %a rw/large
run follow cat rw/stats.json
"""

# Nothing here needs the guest to have booted.
LIFETIME = """
VMM="vmm run --kernel /guest/kernel --initrd /guest/initrd --console /dev/null --timeout 5m"
daemons() {
    grep -l '^[0-9]* (virtiofsd) [^Z]' /proc/[0-9]*/stat 2>/dev/null | cut -d / -f 3
}
start() {
    $VMM --share ro --share rw,rw 2>out/$1.err >out/$1.out &
    wait_until "grep -q vmm-loop /proc/$!/task/*/comm"
}
finish() {
    status=0
    wait $! || status=$?
    echo $status >out/$1.status
    (wait_until '[ -z "$(daemons)" ]' 10) || true
    daemons >out/$1.left
}

start sigkill
daemons >out/sigkill.before
kill -STOP $(daemons)
kill -KILL $!
finish sigkill

start lost
kill -KILL $(daemons | head -n 1)
finish lost

run missing $VMM --share none
mkdir fake
printf '#!/bin/sh\\necho no good >&2; exit 3\\n' >fake/virtiofsd
chmod +x fake/virtiofsd
run broken env PATH=$PWD/fake:$PATH $VMM --share ro
run absent env PATH=/none $(which vmm) ${VMM#vmm} --share ro
echo 0 >/proc/sys/user/max_user_namespaces
run forbidden ./as-user 8192 $VMM --share ro
"""


class Sharing:
    JOBS = {"use": USE}
    OWNER = ""  # on the host, of what the guest's root makes
    SEEN_AS = ""  # in the guest, the owner of the files of `user`

    def test_the_guest_reads_across_mounts(self):
        run = self.result("use")
        self.assertEqual(run.said("read"), "outer inner group")
        self.assertEqual(run.said("owner"), self.SEEN_AS)
        self.assertEqual(run.err, "")

    def test_read_only_holds_after_the_guest_remounts(self):
        run = self.result("use")
        self.assertEqual(run.said("mode"), "rw")
        for file in ("ro/file", "ro/new", "ro/inner/file", "ro/inner/new"):
            self.assertIn("Read-only file system", run.said(file))
        self.assertEqual(self.result("files").out, "outer\ninner\nchanged\n")

    def test_writes_arrive_with_the_right_owner(self):
        self.assertEqual(self.result("use").said("rw/new"), "")
        self.assertEqual(self.result("owners").out.strip(), self.OWNER)
        self.result("large")

    def test_no_device_nodes(self):
        self.assertIn("not permitted", self.result("use").said("node"))

    def test_no_set_user_id_file(self):
        self.assertEqual(self.result("mode").out, "755\n")

    def test_no_link_leads_the_host_out_of_the_share(self):
        self.assertEqual(self.result("use").said("links"), "/etc/passwd large")
        self.assertIn("Not a directory", self.result("follow", 1).err)

    def test_the_device_survives_a_reset(self):
        self.assertEqual(self.result("use").said("again"), "changed")


@pytest.mark.long
class UnprivilegedOnArm64(Sharing, LabTest):
    OWNER, SEEN_AS = "1000:1000", "0:0"
    SCRIPT = SET_UP + """
AS="./as-user 8192"
guest use use --share ro --share rw:/mnt,rw
""" + AFTERWARDS + LIFETIME

    def test_no_daemon_outlives_sigkill(self):
        """They were stopped, so they could not have left of their own accord."""
        self.result("sigkill", 137)
        self.assertEqual(len(self.files["sigkill.before"].split()), 2)
        self.assertEqual(self.files["sigkill.left"], b"")

    def test_a_killed_daemon_stops_the_guest(self):
        self.assert_refused("lost", "lost the shared directory /lab/cwd/r.: .*killed by signal 9")
        self.assertEqual(self.files["lost.left"], b"")

    def test_refusals(self):
        self.assert_refused("missing", "'none': no such file")
        self.assert_refused("broken", "exited with status 3: no good")
        self.assert_refused("absent", "install the package virtiofsd")
        self.assert_refused("forbidden", "user namespace", "max_user_namespaces")


class RootOnX86(Sharing, LabTest):
    """With RAM on both sides of the hole below 4G."""
    MACHINE = "x86"
    OWNER, SEEN_AS = "0:0", "1000:1000"
    SCRIPT = SET_UP + """
guest use use --share ro --share rw:/mnt,rw --memory 3200M --transport mmio
""" + AFTERWARDS
