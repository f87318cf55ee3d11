# SPDX-License-Identifier: Apache-2.0
"""Limits, live changes, requests to shut down and machines without ACPI, under stock guests."""

import hashlib
import json
import platform
import subprocess
import unittest

import pytest

from support import lab

MIB = 1 << 20

DEVICES = """
modprobe -a virtio_blk virtio_net virtio-rng virtio_balloon button evdev
say cmdline "$(cat /proc/cmdline)"
# timed KEY COMMAND...: say how many hundredths of a second it took.
now() { tr -d . </proc/uptime | cut -d' ' -f1; }
timed() {
    key=$1 start=$(now)
    shift
    "$@" >/dev/null 2>&1
    say "$key" $? $(expr $(now) - $start)
}

timed bytes dd if=/dev/vda of=/dev/null bs=64k count=12 iflag=direct
ask update disk0 bytes 0
ask update disk0 ops 2/1s
timed ops dd if=/dev/vda of=/dev/null bs=4k count=6 iflag=direct
ask update disk0 ops 0
dd if=/dev/zero of=/dev/vda bs=4k count=1 conv=fsync 2>/dev/null
ask counter disk0.throttles
ask counter disk0.write_bytes
ask counter disk1.write_bytes
ask counter disk7.reads
say caches "$(cat /sys/block/vda/queue/write_cache), $(cat /sys/block/vdb/queue/write_cache)"

# swap DISK FILE SECTORS
swap() {
    ask update disk$1 file $2
    name=vd$(echo $1 | tr 012 abc)
    wait_until "grep -qx $3 /sys/block/$name/size"
    dd if=/dev/$name bs=4k count=1 iflag=direct 2>/dev/null | head -n 1 >first
}
say placeholder $(cat /sys/block/vdb/size)
swap 1 one 2048 && say ring $(cat first)
swap 2 two 4096 && say threads $(cat first)
swap 1 /dev/ram0 8192 && say device $(cat first) && blkdiscard /dev/vdb

ip address add 192.0.2.2/24 dev eth0
ip link set eth0 up
say link $(cat /sys/class/net/eth0/mtu /sys/class/net/eth0/address)
timed tx ping -A -c 6 -s 958 -W 60 192.0.2.1
ask update net0 tx-bytes 0
ask update net0 rx-ops 2/1s
timed rx ping -A -c 6 -W 60 192.0.2.1
ask counter net0.rx_packets

ask update rng ops 4/1s
timed rng dd if=/dev/hwrng of=/dev/null bs=64 count=16 iflag=fullblock

ask set balloon-stats 50ms
ask reached balloon.statistics 2 # The first are from before the balloon was inflated.
ask counter memory.total_memory
ask counter balloon.target_bytes
say total $(awk '/MemTotal/ { print $2 }' /proc/meminfo)
say balloon $(cat /sys/bus/virtio/drivers/virtio_balloon/virtio*/features)

# open_input FD NAME
open_input() {
    device=$(dirname $(grep -l "$2" /sys/class/input/input*/name))
    eval "exec $1</dev/input/$(basename $device/event*)"
}
open_input 3 'Power Button'
open_input 4 'AT Raw Set 2'
# Or the kernel would reboot at once, or interrupt this guest's init.
sleep 1000 &
echo $! >/proc/sys/kernel/cad_pid
echo 0 >/proc/sys/kernel/ctrl-alt-del
ask shutdown
say button $(dd bs=24 count=1 <&3 2>/dev/null | od -An -tu2 -j16 -N6)
say keys $(dd bs=24 count=9 <&4 2>/dev/null | od -An -v -tu2 -w24 | awk '$9 == 1 { print $10 }')
"""

# Under busybox's init, which Ctrl-Alt-Del tells to shut down.
INITTAB = b"""::sysinit:/bin/sh -c 'mount -t proc proc /proc; mount -t devtmpfs devtmpfs /dev'
::once:/job
::ctrlaltdel:/bin/kill -TERM 1
::shutdown:/bin/echo =init shutting down
"""

NO_ACPI = """
modprobe -a virtio_mmio virtio_blk
say cmdline "$(cat /proc/cmdline)"
say cpus $(nproc)
say disks $(for disk in /dev/vd?; do head -n 1 $disk; done)
ask shutdown
"""

# More than a window's worth, in frames that fill the MTU
LARGE = "".join(f"{n} " for n in range(30000))
METADATA = {"latest": {"user-data": LARGE, "meta-data": {"id": "i-1", "tags": {"a": "b"}}}}
CONFIG = {
    "boot-source": {
        "kernel_image_path": "vmlinuz", "initrd_path": "mmds.initrd",
        "boot_args": "console=ttyS0 reboot=k panic=-1 pci=off acpi=off quiet "
                     "cryptomgr.notests ipv6.disable=1"},
    "machine-config": {"vcpu_count": 1, "mem_size_mib": 384},
    "network-interfaces": [{"iface_id": "a", "host_dev_name": "tap0"},
                           {"iface_id": "b", "host_dev_name": "tap1"}],
    "mmds-config": {"version": "V2", "network_interfaces": ["b"], "ipv4_address": "169.254.170.2"},
}

MMDS = r"""
modprobe -a virtio_mmio virtio_net
ip link set eth0 up
ip link set eth1 up
ip address add 169.254.0.1/16 dev eth1
service=169.254.170.2
token() {
    printf 'PUT /latest/api/token HTTP/1.0\r\nX-metadata-token-ttl-seconds: %s\r\n\r\n' $1 |
        nc $service 80 | tail -n 1
}
get() {
    path=$1
    shift
    wget -q -O - --header "X-metadata-token: $token" "$@" http://$service/latest/$path 2>&1
}
token=$(token 1)
wait_until 'get meta-data | grep -q Unauthorized' 60
say expired $(get meta-data)
token=$(token 600)
say text $(get meta-data/)
say json $(get meta-data --header 'Accept: application/json')
say large $(get user-data | md5sum)
say unlisted $(arping -c 1 -w 1 -s 0.0.0.0 -D -I eth0 $service | grep -c Unicast)
say listed $(arping -c 1 -w 60 -s 0.0.0.0 -D -I eth1 $service | grep -c Unicast)
"""

GPIO = """
echo 512 >/sys/class/gpio/export
echo both >/sys/class/gpio/gpio512/edge
say before $(cat /sys/class/gpio/gpio512/value)
ask shutdown
say after $(cat /sys/class/gpio/gpio512/value /sys/class/gpio/gpio512/value)
say interrupts $(grep gpiolib /proc/interrupts)
say key $(ls /sys/bus/platform/devices | grep gpio-keys)
"""


def lab_path(name: str) -> str:
    return subprocess.check_output([lab.LAB, "x86", "--path", name], text=True).strip()


class Devices(lab.LabTest):
    MACHINE = "x86"
    JOBS = {"devices": DEVICES}
    SECONDS = 40
    SCRIPT = """
modprobe tun
modprobe brd rd_nr=1 rd_size=4096
lab-tap tap0 1
echo 1 >/proc/sys/net/ipv6/conf/tap0/disable_ipv6
ip address add 192.0.2.1/24 dev tap0
ip link set tap0 up
truncate -s 8M limited,ro other
: >empty
for name in one two /dev/ram0; do echo "this is $name" >$name; done
truncate -s 1M one
truncate -s 2M two

embedded guest devices sandbox sandbox-files keyboard \\
    'cmdline=console=ttyS0 reboot=k panic=-1 ipv6.disable=1 -- x' \\
    disk=limited,ro,--,bytes=256K/1s disk=empty,raw,cache=unsafe,io=uring,root=PARTUUID=1-2 \\
    disk=other,io=threads net=tap=tap0,mac=02:00:00:00:00:07,mtu=1400,tx-bytes=2000/1s \\
    rng balloon-stats=1h balloon-size=8M balloon-deflate=false
"""

    def said(self, key: str) -> str:
        return str(self.result("guest").said(key))

    def test_the_command_line_gains_only_the_root_and_what_is_appended(self) -> None:
        self.assertRegex(self.said("cmdline"),
                         r"^console=.*ipv6.disable=1 root=PARTUUID=1-2 rw quiet \S+ \S+ -- x$")

    def test_each_limit_limits(self) -> None:
        for key in ("bytes", "ops", "tx", "rx", "rng"):
            status, hundredths = map(int, self.said(key).split())
            self.assertEqual(status, 0, key)
            self.assertGreaterEqual(hundredths, 190, key)

    def test_each_device_has_its_counters(self) -> None:
        self.assertEqual(self.said("disk0.write_bytes"), "4096")
        self.assertEqual(self.said("disk1.write_bytes"), "0")
        self.assertEqual(self.said("disk7.reads"), "-2")
        self.assertGreater(int(self.said("disk0.throttles")), 0)
        self.assertGreaterEqual(int(self.said("net0.rx_packets")), 12)

    def test_a_replaced_file_shows_its_size_and_content_inside_the_sandbox(self) -> None:
        self.assertEqual([self.said(key) for key in ("placeholder", "ring", "threads", "device")],
                         ["0", "this is one", "this is two", "this is /dev/ram0"])
        self.assertEqual(self.result("guest").err, "")

    def test_the_guest_sees_the_settings(self) -> None:
        self.assertEqual(self.said("caches"), "write back, write through")
        self.assertEqual(self.said("link"), "1400 02:00:00:00:00:07")
        # By feature bit: telling the host, statistics and reporting, but no deflating.
        self.assertEqual(self.said("balloon")[:6], "110001")

    def test_the_balloon_tells_of_the_guests_memory(self) -> None:
        self.assertEqual(int(self.said("balloon.target_bytes")), 8 * MIB)
        self.assertEqual(int(self.said("memory.total_memory")), 1024 * int(self.said("total")))

    def test_the_power_button_and_ctrl_alt_del_are_pressed(self) -> None:
        self.assertEqual(self.said("button"), "1 116 1")
        self.assertEqual(self.said("keys"), "29 56 111")


@unittest.skipUnless(platform.machine() == "x86_64", "its module is built only on an x86-64 host")
class WithoutAcpi(lab.LabTest):
    MACHINE = "x86"
    JOBS = {"job": NO_ACPI, "mmds": MMDS}
    FILES = {"inittab": INITTAB, "machine.json": json.dumps(CONFIG).encode(),
             "metadata.json": json.dumps(METADATA).encode()}
    SECONDS = 60
    SCRIPT = """
mkdir etc
mv inittab etc
echo etc/inittab | cpio -o -H newc | cat modules.cpio - >>/guest/initrd
for n in $(seq 14); do echo $n >disk$n; set -- "$@" disk=disk$n; done
embedded guest job kernel=vmlinuz cpus=2 sandbox sandbox-files "$@" \\
    'cmdline=console=ttyS0 reboot=k panic=-1 pci=off acpi=off rdinit=/bin/init'

modprobe tun
for tap in tap0 tap1; do
    lab-tap $tap 1
    ip link set $tap up
done
initrd mmds
run mmds vmm --no-api --config-file machine.json --metadata metadata.json \\
    --mmds-size-limit 200000 --timeout 8m --stats out/mmds.stats
run taps cat /sys/class/net/tap0/statistics/rx_packets /sys/class/net/tap1/statistics/rx_packets
"""

    @classmethod
    def setUpClass(cls) -> None:
        cls.OPTIONS = ("--copy", lab_path("generic-kernel"), "--copy", lab_path("generic-modules"))
        super().setUpClass()

    def test_it_finds_its_cpus_and_its_devices(self) -> None:
        run = self.result("guest", 1)
        self.assertIn(" rdinit=/bin/init virtio_mmio.device=4K@0xd0000000:5 ", run.said("cmdline"))
        self.assertNotIn("root=", run.said("cmdline"))
        self.assertEqual(run.said("cpus"), "2")
        self.assertEqual(run.said("disks").split(), [str(n) for n in range(1, 15)])

    def test_init_shuts_down_when_it_is_asked_to(self) -> None:
        run = self.result("guest", 1)
        self.assertEqual(run.said("init"), "shutting down")
        self.assertEqual(run.stats["stop_reason"], "reboot")

    def test_a_guest_that_powers_off_ends(self) -> None:
        run = self.result("mmds")
        self.assertRegex(run.out, "System halted")
        self.assertEqual(run.stats["stop_reason"], "poweroff")

    def test_the_guest_reads_its_metadata_with_a_token(self) -> None:
        run = self.result("mmds")
        self.assertIn("401 Unauthorized", run.said("expired"))
        self.assertEqual(run.said("text"), "id tags/")
        self.assertEqual(run.json("json"), METADATA["latest"]["meta-data"])
        self.assertEqual(run.said("large"), hashlib.md5(LARGE.encode()).hexdigest() + " -")

    def test_only_the_listed_interface_keeps_those_frames_from_its_tap(self) -> None:
        run = self.result("mmds")
        self.assertEqual([run.said("unlisted"), run.said("listed")], ["0", "1"])
        self.assertEqual(self.result("taps").out.split(), ["1", "0"])


@pytest.mark.long
class PowerKey(lab.LabTest):
    JOBS = {"gpio": GPIO}
    SCRIPT = "embedded guest gpio sandbox sandbox-files memory=256M"
    SECONDS = 20

    def test_the_line_goes_up_and_down_and_interrupts(self) -> None:
        run = self.result("guest")
        self.assertEqual([run.said(key) for key in ("before", "after", "key")],
                         ["0", "1 0", "gpio-keys"])
        self.assertRegex(run.said("interrupts"), r"^\d+: 2 ")
