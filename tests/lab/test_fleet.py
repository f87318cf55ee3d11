# SPDX-License-Identifier: Apache-2.0
"""One pin budget for guests with SPE, and the unit under systemd."""

import json
import subprocess

import pytest

from support import tiny
from support.lab import LAB, ROOT, WAIT_UNTIL, LabTest

MIB = 1 << 20


class HostBudgetWithSpe(LabTest):
    """Each guest wants a window of 2 MiB."""

    SECONDS = 15
    FILES = {"guest": tiny.arm64_image(
        0xd2b01000, 0xd5189a20,  # mov x0, #0x80800000; msr pmbptr_el1, x0
        0xd2b01800, 0x91000400, 0xd5189a00,  # mov x0, #0x80c00001; msr pmblimitr_el1, x0
        0xd5033fdf, 0xd2a12001, 0x39000020,  # isb; mov x1, #0x9000000; strb w0, [x1]
        0xd503207f, 0x17ffffff)}  # 1: wfi; b 1b
    SCRIPT = """
start() {
    vmm run --kernel guest --memory 16M --spe --grace 0 --console console$1 2>out/err$1 &
    wait_until "[ -s console$1 ]"
    pids="$pids $!"
}
pinned() { for pid in $pids; do awk '/^VmPin/ { print $2 }' /proc/$pid/status; done; }

mkdir -p /run/vmm
echo 5M >/run/vmm/pin-budget
for i in 1 2 3 4; do start $i; done
run full pinned
set -- $pids
kill -KILL $1
wait $1 || :
shift
pids=$*
start 5
run after pinned
"""

    def test_the_last_ones_shrink_or_are_refused_and_all_run(self):
        self.assertEqual(self.result("full").out.split(), ["2048", "2048", "1024", "0"])
        self.assertIn(b"raise the size in /run/vmm/pin-budget", self.files["err4"])

    def test_a_killed_one_leaves_its_part(self):
        self.assertEqual(self.result("after").out.split(), ["2048", "1024", "0", "2048"])


@pytest.mark.long
class Systemd(LabTest):
    """The unit under Debian's systemd, which runs from the lab's root disk on the lab's host."""

    MACHINE = "x86"
    SECONDS = 30
    SCRIPT = """
mkdir disk
mount /dev/vda disk
cp /usr/bin/vmm disk/usr/bin
cp -n /lib/x86_64-linux-gnu/*.so* disk/usr/lib/x86_64-linux-gnu
cp vmm@.service disk/etc/systemd/system
mkdir disk/etc/vmm
cp "$(which lab-x86-tenant)" disk/etc/vmm/tenant
cp good.json bad.json disk/etc/vmm
grep ^kvm: /etc/group >>disk/etc/group
mount -o rbind /dev disk/dev

cat >disk/etc/systemd/system/check.service <<'END'
[Unit]
DefaultDependencies=no
Wants=systemd-journald.service
After=systemd-journald.service
SuccessAction=exit-force
FailureAction=exit-force
[Service]
ExecStart=/bin/sh /check
StandardOutput=file:/said
END
for target in sysinit basic; do
    printf '[Unit]\\nDefaultDependencies=no\\n' >disk/etc/systemd/system/$target.target
    mkdir -p disk/etc/systemd/system/$target.target.wants
    rm -rf disk/lib/systemd/system/$target.target.wants
done
cat >disk/check <<'END'
""" + WAIT_UNTIL + """
show() { systemctl show --value -p "$2" "vmm@$1"; }
systemctl start vmm@good
echo =started $? $(show good ActiveState)
pid=$(show good MainPID)
echo =socket $(test -S /run/vmm/good/api.sock; echo $?)
echo =uid $(grep ^Uid /proc/$pid/status | cut -f2)
echo =memlock $(grep 'locked memory' /proc/$pid/limits)
wait_until 'journalctl -o cat -u vmm@good | grep -qx up' 300
echo =pins $(vmm pins --api-sock /run/vmm/good/api.sock)
systemctl stop vmm@good
echo =stopped $(show good Result) $(show good ActiveState)
journalctl --sync
echo =journal $(journalctl -o cat _PID=$pid)
systemctl start vmm@bad
echo =bad $?
systemctl stop vmm@bad
END
unshare -mpf sh -c 'cd disk && mount -o move . / && container=lab exec chroot . \\
    /lib/systemd/systemd --unit=check.service --log-target=null --show-status=no' >&2
run unit cat disk/said
"""

    @classmethod
    def setUpClass(cls):
        disk = subprocess.check_output([LAB, "x86", "--path", "root-disk"], text=True).strip()
        cls.OPTIONS = ("--drive", disk)
        cls.FILES = {"vmm@.service": (ROOT / "examples/vmm@.service").read_bytes(),
                     "good.json": json.dumps({"options": {"kernel": "/etc/vmm/tenant",
                                                          "memory": 16, "pebs": "model"}}).encode(),
                     "bad.json": json.dumps({"options": {"kernel": "/missing"}}).encode()}
        super().setUpClass()

    def test_it_is_active_once_it_runs(self):
        unit = self.result("unit")
        self.assertEqual((unit.said("started"), unit.said("socket")), ("0 active", "0"))
        self.assertEqual(unit.said("bad"), "1")

    def test_it_pins_without_privilege(self):
        unit = self.result("unit")
        self.assertNotEqual(unit.said("uid"), "0")
        self.assertIn(str(64 * MIB), unit.said("memlock"))
        self.assertIn("800000", unit.said("pins"))

    def test_a_stop_lets_the_guest_shut_down(self):
        unit = self.result("unit")
        self.assertEqual(unit.said("stopped"), "success inactive")
        self.assertEqual(unit.said("journal"), "up down")
