# SPDX-License-Identifier: Apache-2.0
"""Devices and memory come and go under the stock guest, through Firecracker's API.

One guest has more devices than there are interrupt lines, huge pages and a log of dirty pages. It
is then saved, with gaps among its PCI slots, and goes on in another process.
"""

import hashlib
import json

import pytest
from support import lab, openapi

MIB = 1 << 20
NR_DRIVES = 18


def drive(name, **more):
    return {"drive_id": name, "is_root_device": False, **more}


def contents(word, size):
    return hashlib.shake_128(word.encode()).digest(size)


def checksum(word, size):
    return hashlib.md5(contents(word, size)).hexdigest()


@pytest.mark.long
class HotPlug(lab.LabTest):
    MACHINE = "x86"
    OPTIONS = ("--package=curl", "--package=qemu-system-common")
    SECONDS = 150
    ARGUMENTS = ""
    JOBS = {"serve": """
modprobe -a virtio_blk virtio_net virtio_balloon virtio_mem virtio_pmem nd_pmem
sum() { dd if=$1 bs=64k iflag=direct 2>/dev/null | md5sum | cut -d' ' -f1; }
total() { awk '/MemTotal/ { print $2 }' /proc/meminfo; }
slot() { echo /sys/bus/pci/devices/0000:00:$1.0; }
disk() { echo /dev/$(ls $(slot $1)/virtio*/block); }
pmem() { echo /dev/$(basename $(slot $1)/virtio*/ndbus*/region*/namespace*/block/*); }
stty -echo
turn=0
while echo "=done$turn"; read -r line; do eval "$line"; turn=$((turn + 1)); done
"""}
    SCRIPT = r"""
call() {
    curl -s --unix-socket api.sock -X "$1" "http://localhost$2" ${3:+-d "$3"} \
        -w "\t$1\t$2\t%{http_code}\n" >reply
    cat reply >>out/calls
}
turn=0
await() {
    wait_until "grep -qs '=done$turn' out/console* || [ ! -e /proc/$pid/exe ]"
    [ -e /proc/$pid/exe ]
}
inside() { turn=$((turn + 1)); echo "$1" >&8; await; }
flush() { call PUT /actions '{"action_type": "FlushMetrics"}'; }
note() { echo "=$*" >>out/notes; }
free_pages() { cat /sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages; }
resize() {
    call PATCH /hotplug/memory "{\"requested_size_mib\": $1}"
    wait_until "call GET /hotplug/memory && grep -q '\"plugged_size_mib\":$1,' reply"
}

modprobe -a tun macvtap veth
echo 260 >/proc/sys/vm/nr_hugepages
lab-tap tap0 1
ip link add type veth
ip link add link veth0 name macvtap0 type macvtap
ip address add 192.0.2.1/24 dev veth1
for link in tap0 veth0 veth1 macvtap0; do ip link set $link up; done
note macvtap $(cat /sys/class/net/macvtap0/address)
qemu-storage-daemon --blockdev file,node-name=d,filename=served \
    --export vhost-user-blk,id=e,node-name=d,writable=on,addr.type=unix,addr.path=vhost.sock \
    2>out/daemon.err &
wait_until 'listens_at vhost.sock'

initrd serve
mkfifo input
exec 8<>input
vmm --api-sock api.sock --enable-pci --config-file vm.json <input 2>out/err &
pid=$!
await
inside 'wait_until "[ -b \$(pmem 15) ]"; say pmem $(sum $(pmem 15))'

# Slots 1 to 0x16 are taken.
call PUT /drives/served '{"drive_id": "served", "is_root_device": false, "socket": "vhost.sock"}'
call PUT /drives/late '{"drive_id": "late", "is_root_device": false, "path_on_host": "late"}'
call PUT /pmem/rw '{"id": "rw", "path_on_host": "pmem-rw"}'
call PUT /network-interfaces/mv \
    "{\"iface_id\": \"mv\", \"host_dev_name\": \"/dev/tap$(cat /sys/class/net/macvtap0/ifindex)\"}"
inside 'echo 1 >/sys/bus/pci/rescan; wait_until "[ -b \$(pmem 19) ]"'
inside 'say served $(sum $(disk 17)); say late $(sum $(disk 18))'
inside 'for to in $(disk 17) $(disk 18) $(pmem 19); do echo hello | dd of=$to conv=fsync; done'
note written $(head -q -n 1 served late pmem-rw)
inside 'ip address add 192.0.2.2/24 dev eth1; ip link set eth1 up'
inside 'ping -c 1 -W 60 192.0.2.1; say ping $? $(cat /sys/class/net/eth1/address)'
call PATCH /drives/served '{"drive_id": "served"}'
call PATCH /network-interfaces/mv '{"iface_id": "mv"}'
flush

inside 'say total $(total)'
resize 256
inside 'say plugged $(total); dd if=/dev/zero of=/tmp/fill bs=1M count=80; rm /tmp/fill'
note used $(free_pages)
resize 64
note unplugged $(free_pages)
inside 'say unplugged $(total)'
inside 'dd if=$(pmem 15) of=/tmp/kept bs=1M'
# Linux hints only free blocks of 4 MiB, which a CPU's cache of pages would break up, and none of
# the plugged memory. That is where /tmp goes, but not a ramfs.
inside 'echo 1000 >/proc/sys/vm/percpu_pagelist_high_fraction'
inside 'mkdir /ram; mount -t ramfs ram /ram; dd if=/dev/zero of=/ram/fill bs=1M count=64'
inside 'umount /ram'
note dirty $(free_pages)
call PATCH /balloon/hinting/start
wait_until "call GET /balloon/hinting/status && grep -q '\"host_cmd\":1' reply"
note hinted $(free_pages)
# The guest's answer is 0 both before a run and after it, so only its hints show that it has begun.
flush
line=$(wc -l <out/metrics)
call PATCH /balloon/hinting/start '{"acknowledge_on_stop": false}'
wait_until "flush && sed 1,${line}d out/metrics | grep -q 'free_page_hint_count\":[1-9]'"
wait_until "call GET /balloon/hinting/status && grep -q '\"guest_cmd\":0' reply"
note held $(cut -f1 reply)
call PATCH /balloon/hinting/stop
call GET /balloon/hinting/status
note released $(cut -f1 reply)
inside 'dd if=/dev/zero of=/tmp/fill bs=1M count=32; rm /tmp/fill'
note deflated $(free_pages)
call PATCH /balloon '{"amount_mib": 96}'
wait_until "call GET /balloon/statistics && grep -q '\"actual_mib\":96' reply"
note inflated $(free_pages)

call DELETE /drives/served
call PATCH /vm '{"state": "Paused"}'
note paused $(free_pages)
call PUT /snapshot/create '{"snapshot_path": "state", "mem_file_path": "memory"}'
note saved $(free_pages)
call PATCH /vm '{"state": "Resumed"}'
inside 'for at in 03 17 1a; do echo 1 >$(slot $at)/remove; done'
for device in drives/d2 drives/served network-interfaces/mv; do call DELETE /$device; done
call PUT /network-interfaces/mv '{"iface_id": "mv", "host_dev_name": "macvtap0"}'
inside 'echo 1 >/sys/bus/pci/rescan; say devices $(ls /sys/bus/virtio/devices | wc -l)'
call PATCH /vm '{"state": "Paused"}'
call PUT /snapshot/create '{"snapshot_path": "state", "mem_file_path": "memory"}'
kill $pid
wait $pid || :

vmm --api-sock api.sock <input >out/console2 2>out/err2 &
pid=$!
wait_until 'listens_at api.sock'
call PUT /snapshot/load '{"snapshot_path": "state", "mem_file_path": "memory", "resume_vm": true}'
resize 192
inside 'say again $(total) $(sum $(disk 04)) $(sum $(pmem 15)) $(md5sum </tmp/kept)'
inside 'say read $(head -q -n 1 $(disk 18) $(pmem 19))'
inside 'ip address add 192.0.2.2/24 dev eth1; ip link set eth1 up'
inside 'ping -c 1 -W 60 192.0.2.1; say ping2 $?'
call GET /vm/config
run guest cat out/console out/console2
run host cat out/notes
"""

    @classmethod
    def setUpClass(cls):
        config = {
            "boot-source": {
                "kernel_image_path": "/guest/kernel", "initrd_path": "serve.initrd",
                "boot_args": "console=ttyS0 reboot=k panic=1 quiet cryptomgr.notests "
                             "rcupdate.rcu_cpu_stall_suppress=1 "
                             f"memhp_default_state=online_movable {cls.ARGUMENTS}"},
            "machine-config": {"vcpu_count": 1, "mem_size_mib": 256, "huge_pages": "2M",
                               "track_dirty_pages": True},
            "memory-hotplug": {"total_size_mib": 256},
            "drives": [drive(f"d{i}", path_on_host=f"d{i}", is_read_only=True)
                       for i in range(NR_DRIVES)],
            "network-interfaces": [{"iface_id": "tap", "host_dev_name": "tap0",
                                    "guest_mac": "00:00:00:00:00:00"}],
            "mmds-config": {"network_interfaces": ["tap"]},
            "balloon": {"amount_mib": 0, "deflate_on_oom": False, "free_page_hinting": True,
                        "stats_polling_interval_s": 1},
            "pmem": [{"id": "ro", "path_on_host": "pmem-ro", "read_only": True}],
            "serial": {"serial_out_path": "out/console"},
            "metrics": {"metrics_path": "out/metrics"},
        }
        sizes = {"served": MIB, "late": MIB, "pmem-ro": 2 * MIB, "pmem-rw": 2 * MIB,
                 **{f"d{i}": 64 << 10 for i in range(NR_DRIVES)}}
        cls.FILES = {"vm.json": json.dumps(config).encode(),
                     **{name: contents(name, size) for name, size in sizes.items()}}
        super().setUpClass()

    def setUp(self):
        self.guest, self.host = self.result("guest"), self.result("host")
        self.calls = [line.rsplit("\t", 3) for line in self.files["calls"].decode().splitlines()]

    def metric(self, group, name):
        return sum(json.loads(line).get(group, {}).get(name, 0)
                   for line in self.files["metrics"].splitlines())

    def test_every_reply_fits_and_only_two_requests_are_refused(self):
        for body, method, path, status in self.calls:
            openapi.check_reply(method, path, int(status), "application/json", body.encode(), True)
        refused = [(path, body) for body, _, path, status in self.calls if status == "400"]
        self.assertEqual([path for path, _ in refused], ["/drives/served", "/snapshot/create"])
        self.assertIn("0000:00:17.0/remove", refused[0][1])
        self.assertIn("vhost-user", refused[1][1])

    def test_new_devices_are_read_and_written(self):
        self.assertEqual([self.guest.said(key) for key in ("served", "late", "pmem")],
                         [checksum("served", MIB), checksum("late", MIB),
                          checksum("pmem-ro", 2 * MIB)])
        self.assertEqual(self.host.said("written"), "hello hello hello")
        self.assertEqual(self.guest.said("devices"), "24")
        self.assertGreater(self.metric("pmem_rw", "queue_event_count"), 0)
        self.assertGreaterEqual(self.metric("block_late", "read_bytes"), MIB)

    def test_interrupts_and_the_back_end_are_in_the_metrics(self):
        self.assertGreater(self.metric("interrupts", "triggers"), NR_DRIVES)
        self.assertEqual(self.metric("interrupts", "config_updates") > 0,
                         "pci=nomsi" not in self.ARGUMENTS)
        line = [json.loads(line) for line in self.files["metrics"].splitlines()
                if b"vhost_user_block_served" in line][-1]
        self.assertNotIn("block_served", line)
        self.assertEqual(
            {name: value > 0 for name, value in line["vhost_user_block_served"].items()},
            {"init_time_us": True, "activate_time_us": True, "config_change_time_us": True,
             "activate_fails": False, "cfg_fails": False})

    def test_a_macvtap_carries_traffic_under_its_own_address(self):
        self.assertEqual(self.guest.said("ping"), "0 " + self.host.said("macvtap"))
        self.assertEqual(self.guest.said("ping2"), "0")
        self.assertGreater(self.metric("net", "tx_packets_count"), 0)
        self.assertEqual(self.metric("net", "tx_spoofed_mac_count"), 0)

    def test_memory_is_plugged_and_given_back(self):
        total = int(self.guest.said("total"))
        # At the end the balloon holds 96 MiB, which Linux takes off its total.
        self.assertEqual([(int(self.guest.said(key).split()[0]) - total) >> 10
                          for key in ("plugged", "unplugged", "again")], [256, 64, 192 - 96])
        self.assertGreater(int(self.host.said("unplugged")), int(self.host.said("used")))
        self.assertEqual(self.metric("memory_hotplug", "unplug_bytes"), 192 * MIB)

    def test_hints_and_the_balloon_give_huge_pages_back(self):
        for before, after in (("dirty", "hinted"), ("deflated", "inflated")):
            self.assertGreater(int(self.host.said(after)), int(self.host.said(before)) + 2)
        self.assertGreater(self.metric("balloon", "free_page_hint_freed"), 32 * MIB)

    def test_a_run_of_hints_can_wait_to_be_acknowledged(self):
        self.assertGreater(json.loads(self.host.said("held"))["host_cmd"], 1)
        self.assertEqual(json.loads(self.host.said("released"))["host_cmd"], 1)

    def test_a_snapshot_takes_none_of_them_again(self):
        self.assertEqual(self.host.said("saved"), self.host.said("paused"))

    def test_a_restore_keeps_slots_windows_and_plugged_memory(self):
        pmem = checksum("pmem-ro", 2 * MIB)
        self.assertEqual(self.guest.said("again").split()[1:4],
                         [checksum("d3", 64 << 10), pmem, pmem])
        self.assertEqual(self.guest.said("read"), "hello hello")


class HotPlugOnSharedLines(HotPlug):
    ARGUMENTS = "pci=nomsi"


class HotPlugOnArm64(HotPlug):
    MACHINE = "arm64"
