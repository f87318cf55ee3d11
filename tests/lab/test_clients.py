# SPDX-License-Identifier: Apache-2.0
"""What Firecracker's clients send, replayed with curl, boots the stock guest. Two are in jails."""

import json
import re

import pytest

from support import lab

# Each client's own arguments follow these, which only make the emulated boot shorter.
QUIET = "quiet cryptomgr.notests rcupdate.rcu_cpu_stall_suppress=1"

HELPERS = """
# call METHOD PATH [BODY]: one request to $socket, noted in out/$name.calls.
call() {
    curl -s --unix-socket "$socket" -X "$1" "http://localhost$2" ${3:+-d "$3"} \\
        -H 'Content-Type: application/json' -H 'Accept: application/json' \\
        -w "\\t$1 $2\\t%{http_code}\\t%{time_total}\\n" >>"out/$name.calls"
}

# launch NAME COMMAND...: in the background, with its console on descriptors 8 and 9.
launch() {
    name=$1
    shift
    mkfifo "$name.in" "$name.console"
    "$@" <"$name.in" >"$name.console" 2>"out/$name.err" &
    pid=$!
    exec 8>"$name.in" 9<"$name.console"
}

give_up() {
    tail -n 30 out/*
    exit 1
}

await_socket() {
    wait_until 'listens_at $socket || [ ! -e /proc/$pid/exe ]'
    [ -S $socket ] || give_up
}

# asked REQUEST: follow the console until the guest asks for that.
asked() {
    while read -r line <&9 || give_up; do
        echo "$line" >>"out/$name.out"
        case $line in @$1*) return ;; esac
    done
}

finish() {
    cat <&9 >>"out/$name.out"
    status=0
    wait $pid || status=$?
    echo $status >"out/$name.status"
}

# What the jailer makes: one program and three devices, with no /proc or /sys.
make_jail() {
    mkdir -p jail/dev/net jail/run
    cp "$(which vmm-static)" jail/firecracker
    mknod jail/dev/kvm c 10 232
    mknod jail/dev/net/tun c 10 200
    mknod jail/dev/urandom c 1 9
    ln /guest/kernel jail/kernel
}
JAILED="env -i $(which chroot) jail /firecracker --id vm-1 --start-time-us 1
    --start-time-cpu-us 0 --parent-cpu-time-us 900"
"""

# Each guest tells what it was given.
LOOK = """
modprobe -a virtio_mmio virtio_blk virtio_net vmw_vsock_virtio_transport
say cmdline "$(cat /proc/cmdline)"
say threads $(cat /sys/devices/system/cpu/cpu*/topology/thread_siblings_list)
say disks $(for disk in /sys/block/vd?; do echo $(cat $disk/size),$(cat $disk/ro); done)
say devices $(ls /sys/bus/platform/drivers/virtio-mmio/*/ | grep -c ^virtio)
"""


def body(value):
    return "'" + json.dumps(value) + "'"


def drive(name, path, root=False, read_only=False, **more):
    return {"drive_id": name, "path_on_host": path, "is_root_device": root,
            "is_read_only": read_only, **more}


class Replay(lab.LabTest):
    OPTIONS = ("--static", "--package=curl", "--package=socat")

    def calls(self, name):
        """Each request, with its status and its reply."""
        lines = [line.split("\t") for line in self.files[name + ".calls"].decode().splitlines()]
        return [(request, int(status), json.loads(reply or "null"))
                for reply, request, status, _ in lines]

    def assert_all_succeeded(self, name, count):
        calls = self.calls(name)
        self.assertEqual(len(calls), count)
        for request, status, reply in calls:
            self.assertEqual(status, 200 if request.startswith("GET") else 204, (request, reply))
        return {request: reply for request, _, reply in calls}

    def metrics(self, name, group, figure):
        return sum(json.loads(line)[group][figure] for line in self.files[name].splitlines())


LIMITER = {"bandwidth": {"size": 1 << 20, "refill_time": 100, "one_time_burst": 0}}

FLINTLOCK = {
    "drives": [drive("root-1", "root.img", root=True, cache_type="Unsafe")],
    "boot-source": {
        "kernel_image_path": "/guest/kernel", "initrd_path": "flintlock.initrd",
        "boot_args": f"{QUIET} console=ttyS0 reboot=k panic=1 pci=off i8042.noaux i8042.nomux "
                     "i8042.nopnp i8042.dumbkbd ds=nocloud-net;s=http://169.254.169.254/latest/"},
    "logger": {"log_path": "out/flintlock.log", "level": "Debug", "show_level": True,
               "show_log_origin": True},
    "machine-config": {"vcpu_count": 2, "mem_size_mib": 384, "smt": True,
                       "track_dirty_pages": False},
    "metrics": {"metrics_path": "out/flintlock.metrics"},
    "mmds-config": {"version": "V1", "network_interfaces": ["eth0"]},
    "network-interfaces": [{"iface_id": "eth0", "host_dev_name": "tap0",
                            "guest_mac": "AA:FF:00:00:00:01"}],
    "vsock": {"vsock_id": "guest-agent", "guest_cid": 3, "uds_path": "agent.sock"},
}


class SdkAndFlintlock(Replay):
    MACHINE = "x86"
    FILES = {"flintlock.json": json.dumps(FLINTLOCK, indent=1).encode(),
             "metadata.json": b'{"latest": {"meta-data": "instance_id: flint"}}'}
    JOBS = {
        "sdk": LOOK + """
modprobe -a button evdev
ip address add 192.0.2.2/24 dev eth0
ip link set eth0 up
say mac $(cat /sys/class/net/eth0/address)
ping -c 1 -W 60 192.0.2.1 >/dev/null && say ping answered
# socat 1.8 tells the CID, but crashes if it binds to one. Linux binds only to its own.
cid=$(socat -d -d -u /dev/null VSOCK-CONNECT:2:53 2>&1 | sed -n 's/.*VSOCK CID=//p')
if [ "$cid" ]; then
    echo from $cid | socat -u - VSOCK-CONNECT:2:52
else
    for cid in 3 77; do echo from $cid | socat -u - VSOCK-CONNECT:2:52,bind=$cid:5000; done
fi
echo written | dd of=/dev/vda conv=sync,fsync 2>/dev/null
button=$(dirname $(grep -l 'Power Button' /sys/class/input/input*/name))
exec 3</dev/input/$(basename $button/event*)
echo 0 >/proc/sys/kernel/ctrl-alt-del
echo @ready
dd bs=24 count=1 <&3 >/dev/null 2>&1 && say button pressed
poweroff -f
""",
        "flintlock": LOOK + """
ip address add 169.254.0.1/16 dev eth0
ip link set eth0 up
say metadata $(wget -q -O - http://169.254.169.254/latest/meta-data)
ask ready
"""}
    SCRIPT = HELPERS + f"""
modprobe tun
lab-tap tap0 1
ip address add 192.0.2.1/24 dev tap0
ip link set tap0 up

make_jail
initrd sdk
cat sdk.initrd /guest/socat.cpio >jail/initrd
truncate -s 1M jail/root.img root.img
truncate -s 2M jail/data.img
mkfifo jail/log.fifo jail/metrics.fifo
cat jail/log.fifo >out/sdk.log &
cat jail/metrics.fifo >out/sdk.metrics &
socat -u UNIX-LISTEN:jail/v.sock_52 CREATE:out/sdk.vsock &
listener=$!
socket=jail/api.sock
launch sdk $JAILED --api-sock /api.sock
await_socket
call GET /machine-config
call PUT /logger {body({"level": "Info", "log_path": "log.fifo", "show_level": True,
                        "show_log_origin": False})}
call PUT /metrics {body({"metrics_path": "metrics.fifo"})}
call PUT /machine-config {body({"mem_size_mib": 384, "smt": False, "vcpu_count": 1})}
call GET /machine-config
call PUT /boot-source {body({"kernel_image_path": "kernel", "initrd_path": "initrd",
                             "boot_args": f"{QUIET} ro console=ttyS0 reboot=k panic=1 pci=off"})}
call PUT /drives/2 {body(drive("2", "data.img", read_only=True))}
call PUT /drives/1 {body(drive("1", "root.img", root=True, rate_limiter=LIMITER))}
call PUT /network-interfaces/1 {body({"iface_id": "1", "host_dev_name": "tap0",
                                      "guest_mac": "06:00:c0:00:02:02",
                                      "rx_rate_limiter": LIMITER})}
call PUT /vsock {body({"guest_cid": 77, "uds_path": "v.sock", "vsock_id": "root"})}
call PUT /actions {body({"action_type": "InstanceStart"})}
asked ready
call PATCH /vm {body({"state": "Paused"})}
call GET /
call PATCH /vm {body({"state": "Resumed"})}
call PATCH /network-interfaces/1 {body({"iface_id": "1", "tx_rate_limiter": LIMITER})}
call GET /vm/config
call PUT /actions {body({"action_type": "SendCtrlAltDel"})}
finish
kill $listener 2>/dev/null || :
wait
head -n 1 jail/root.img >out/sdk.written

initrd flintlock
launch flintlock vmm --id 01HQ3V --boot-timer --no-api --config-file flintlock.json \\
    --metadata metadata.json
asked ready
kill -HUP $pid
finish
"""

    def test_the_sdk_boots_a_guest_in_a_jail_and_shuts_it_down(self):
        run = self.result("sdk")
        replies = self.assert_all_succeeded("sdk", 17)
        self.assertEqual(replies["GET /machine-config"]["mem_size_mib"], 384)
        self.assertEqual((replies["GET /"]["id"], replies["GET /"]["state"]), ("vm-1", "Paused"))
        self.assertEqual(replies["GET /vm/config"]["network-interfaces"][0]["tx_rate_limiter"],
                         LIMITER)
        self.assertRegex(run.said("cmdline"), r"ro console=ttyS0 reboot=k panic=1 pci=off")
        self.assertIn("root=/dev/vda", run.said("cmdline"))
        self.assertEqual([run.said(key) for key in ("disks", "devices", "mac", "ping", "button")],
                         ["2048,0 4096,1", "4", "06:00:c0:00:02:02", "answered", "pressed"])
        self.assertEqual(self.files["sdk.written"], b"written\n")

    def test_its_guest_has_its_cid_and_reaches_the_host_from_it(self):
        self.assertEqual(self.files.get("sdk.vsock"), b"from 77\n", self.result("sdk"))

    def test_its_pipes_get_the_log_and_the_metrics(self):
        self.assertIn("[vm-1:main:INFO] the guest has stopped: poweroff",
                      self.files["sdk.log"].decode())
        self.assertEqual([self.metrics("sdk.metrics", group, "write_count")
                          for group in ("block", "block_1", "block_2")], [1, 1, 0])
        self.assertGreater(self.metrics("sdk.metrics", "net_1", "rx_packets_count"), 0)

    def test_flintlock_boots_a_guest_that_reads_its_metadata(self):
        run = self.result("flintlock", 128 + 1)
        self.assertEqual([run.said(key) for key in ("metadata", "threads", "disks")],
                         ["instance_id: flint", "0-1 0-1", "2048,0"])
        self.assertIn("[01HQ3V:main:INFO:vmm]", self.files["flintlock.log"].decode())


KATA = {
    "boot-source": {
        "kernel_image_path": "/kernel", "initrd_path": "/initrd",
        "boot_args": f"{QUIET} pci=off reboot=k panic=1 iommu=off net.ifnames=0 "
                     "random.trust_cpu=on acpi=off console=ttyS0 vmm.profile=spe"},
    "machine-config": {"mem_size_mib": 512, "smt": False, "vcpu_count": 1},
    "vsock": {"guest_cid": 3, "uds_path": "/kata.hvsock", "vsock_id": "root"},
    "logger": {"level": "Error", "log_path": "/logs.fifo"},
    "metrics": {"metrics_path": "/metrics.fifo"},
    "drives": [drive("rootfs", "/rootfs", read_only=True),
               *(drive(f"drive_{n}", f"/drive_{n}") for n in range(8))],
}


@pytest.mark.long
class Kata(Replay):
    """It can add no flag, so the operator's grant and the host's PMUs are in the jail's file."""

    FILES = {"kata.json": json.dumps(KATA, indent="\t").encode()}
    JOBS = {"kata": LOOK + """
socat VSOCK-LISTEN:1024 SYSTEM:'head -n 1 /dev/vdb' &
dmesg -n 1
record() {
    perf record -q -N -B --no-bpf-event -e arm_spe// -o perf.data \\
        sh -c "lab-workload split 20 >/dev/null; $2"
    say $1 "$(lab-workload check perf.data)"
}
ask ready
record refused
ask refused
# The host looks during the recording, since the pins go when the guest frees its buffer.
record granted 'echo @granted; read -r _'
"""}
    SCRIPT = HELPERS + f"""
make_jail
initrd kata
cat kata.initrd /guest/socat.cpio >jail/initrd
mv kata.json jail/fcConfig.json
truncate -s 1M jail/rootfs
for n in 0 1 2 3 4 5 6 7; do touch jail/drive_$n; done
mkfifo jail/logs.fifo jail/metrics.fifo
run version jail/firecracker --version
run ungranted $JAILED --config-file /fcConfig.json
run blind $JAILED --config-file /fcConfig.json --allow-profile spe

cd /sys/bus/event_source/devices
spe=$(cat arm_spe_0/type):$(cat arm_spe_0/cpumask) pmu=$(cat armv8*/type)
cd - >/dev/null
mkdir -p jail/etc/vmm
cat >jail/etc/vmm/options.json <<END
{{"allow-profile": "spe", "pin-limit": 0, "pin-idle": "1h",
  "spe-id": "$spe", "pmu-id": $pmu}}
END
socket=jail/run/firecracker.socket
launch kata $JAILED --config-file /fcConfig.json
await_socket
call GET /
asked ready
echo container >jail/volume
truncate -s 1M jail/volume
call PATCH /drives/drive_0 {body({"drive_id": "drive_0", "path_on_host": "/volume"})}
call GET /profiling
echo >&8
asked refused
echo 'CONNECT 1024' | socat -t 60 - UNIX-CONNECT:jail/kata.hvsock,shut-none >out/agent
vmm pins --api-sock $socket --json >out/refused
vmm set --api-sock $socket --pin-limit 8M
echo >&8
asked granted
wait_until 'vmm pins --api-sock $socket >out/pins && grep -q idle out/pins'
curl -s --unix-socket $socket http://localhost/metrics >out/prometheus
echo >&8
finish
"""

    def test_kata_boots_a_guest_and_gives_it_a_volume(self):
        version = self.result("version").out.splitlines()[0].split(" ")[1].removeprefix("v")
        self.assertGreaterEqual(tuple(map(int, version.split("."))), (0, 21, 1))
        run = self.result("kata")
        self.assertEqual(self.assert_all_succeeded("kata", 3)["GET /"]["state"], "Running")
        self.assertEqual(run.said("disks"), "2048,1" + " 0,0" * 8)
        self.assertNotIn("root=", run.said("cmdline"))
        self.assertRegex(self.files["agent"].decode(), r"\AOK \d+\ncontainer\n\Z")

    def test_the_token_needs_a_grant_and_the_jail_needs_the_pmus(self):
        self.assert_refused("ungranted", "--allow-profile spe")
        self.assert_refused("blind", "--spe-id")
        self.assertIs(self.calls("kata")[-1][2]["spe"], True)

    def test_profiling_is_granted_while_the_guest_runs(self):
        refused = json.loads(self.files["refused"])
        self.assertEqual((refused["peak_bytes"], refused["limit_bytes"]), (0, 0))
        self.assertGreater(refused["refusals"], 0)
        self.assertRegex(self.files["pins"].decode(),
                         r"STATE\n +0  0xff[0-9a-f]{14} +2M +\d+K  idle\n\n.*, limit 8M,")
        pinned = re.search(r"^vmm_pin_bytes (\d+)$", self.files["prometheus"].decode(), re.M)
        self.assertGreater(int(pinned[1]), 2 << 20)
        run = self.result("kata")
        self.assertEqual(run.json("refused")["records"], 0)
        self.assertGreater(run.json("granted")["records"], 0)
