# SPDX-License-Identifier: Apache-2.0
"""virtio-net and virtio-vsock under the stock guest. All traffic stays inside the lab."""

import hashlib
import json
import random

import pytest

from support.lab import LabTest

MIB = 1 << 20
LARGE = random.Random(1).randbytes(8 * MIB)
SMALL = LARGE[:MIB // 2]

# eth0 is a multi-queue tap, eth1 a tap by descriptor, eth2 and eth3 are passt.
JOB = """
modprobe -a virtio_net vmw_vsock_virtio_transport
for i in 0 1 2 3; do ip link set eth$i up; done
[ $(nproc) = 2 ] || ethtool -L eth0 combined 2
ip address add 192.0.2.2/24 dev eth0
ip address add 198.51.100.2/24 dev eth1
ip address add 10.0.2.15/24 dev eth2
ip address add 10.0.3.15/24 dev eth3
say ip "$ip"
say macs $(cat /sys/class/net/eth[12]/address)

socat -b 65536 -u VSOCK-CONNECT:2:52 CREATE:large
socat -b 65536 -u OPEN:large VSOCK-CONNECT:2:53
socat VSOCK-CONNECT:2:54 /dev/null 2>/dev/null || say unheard refused

ask_host() { echo question | socat -t "$1" - "$2" 2>/dev/null; }
# After a half-close, Debian 12's passt can deliver the answer twice.
say open $(ask_host 60 TCP:10.0.3.2:7000,shut-none,readbytes=9)
say gateway $(ask_host 1 TCP:10.0.2.2:7000,connect-timeout=1)
echo 1 >/proc/sys/net/ipv4/conf/eth2/route_localnet
ip route add 127.0.0.1 via 10.0.2.2
say direct $(ask_host 1 TCP:127.0.0.1:7000,connect-timeout=1)
say dns $(ask_host 60 UDP:10.0.2.3:53,readbytes=9)

iperf3 -s >/dev/null &
socat -t 60 TCP-LISTEN:22,fork EXEC:cat &
socat UDP-LISTEN:69 PIPE &
wait_until '[ $(netstat -ltun | grep -cE ":(5201|22|69) ") = 3 ]'
# The answer comes after the host's half-close.
socat -t 60 VSOCK-LISTEN:5000 EXEC:md5sum,nofork
carriers() { echo $(cat /sys/class/net/eth?/carrier); }
(wait_until '[ "$(carriers)" = "0 1 1 0" ]' 60) || :
say carriers $(carriers)
say queues $(awk '/virtio0-input/ { print $2 + ($3 ~ /^[0-9]+$/ ? $3 : 0) }' /proc/interrupts)
"""

SCRIPT = """
modprobe tun
chmod 666 /dev/net/tun
umask 0
echo nameserver 127.0.0.53 >/etc/resolv.conf
head -c 524288 large >small
lab-tap many 2
lab-tap one 1
ip address add 192.0.2.1/24 dev many
ip link set many up

socat -b 65536 -u OPEN:large UNIX-LISTEN:v_52 &
socat -b 65536 -u UNIX-LISTEN:v_53 - | md5sum >out/vsock-back &
socat TCP-LISTEN:7000,bind=127.0.0.1,fork PIPE &
socat UDP-LISTEN:53,bind=127.0.0.53 PIPE &

initrd net
cat /guest/*.cpio >>net.initrd
run guest lab-tap given 2 $AS vmm run --kernel /guest/kernel --initrd net.initrd --cpus $CPUS \\
    --append "$QUIET" --timeout 10m --vsock v --net $TAP \\
    --net fd=20:21,mac=02:11:22:33:44:55 --net user,tcp=2222:22,udp=6969:69 \\
    --net user,host-loopback &
guest=$!
await() { wait_until "$* || [ -e out/guest.status ]"; }
await grep -qs =dns out/guest.out
ip address add 198.51.100.1/24 dev given
ip link set given up
listens() { nc 192.0.2.2 22 </dev/null 2>/dev/null; }
await listens

# through NAME ADDRESS: what comes back from the guest's echo.
through() { socat -t 60 - $2 <small | md5sum >out/$1; }
through forwarded TCP:127.0.0.1:2222
through descriptor TCP:198.51.100.2:22
echo datagram | run udp socat -t 60 - UDP:127.0.0.1:6969,readbytes=9
run listening netstat -ltun
run mode stat -c %a v

counts() { cat /sys/class/net/many/statistics/$1_bytes /sys/class/net/many/statistics/$1_packets; }
# With -J, iperf3 3.12 exits with 0 after an error.
transfer() { iperf3 -c 192.0.2.2 -P 4 -n 8M -J $2 >out/$1.json && ! grep -q '"error"' out/$1.json; }
# measure NAME COUNTER FLAG...: iperf3, and what the tap counted meanwhile.
measure() {
    counts $2 >out/$1.counts
    await transfer $1 $3
    counts $2 >>out/$1.counts
}
measure in tx
measure out rx -R
# Enough flows that the host's hash cannot plausibly put them all in one queue.
for _ in $(seq 16); do nc 192.0.2.2 1 2>/dev/null || :; done

ip link delete many
kill -KILL $(grep -ls 'address=10.0.3.1[5]' /proc/[0-9]*/cmdline | cut -d/ -f3)

sum() {
    (echo CONNECT 5000; cat small) | socat -t 60 - UNIX:v >out/vsock-sum
    [ -s out/vsock-sum ]
}
await sum
wait $guest
run removed test ! -e v

STOCK="--kernel /guest/kernel --initrd /guest/initrd --append quiet"
refused() { name=$1; shift; run $name "$@" $STOCK --timeout 1m; }
refused busy-port vmm run --net user,tcp=7000:22
refused low-port ./as-user 64 vmm run --net user,tcp=22
refused no-tap vmm run --net tap=none
refused not-a-tap vmm run --net tap=lo
refused one-queue vmm run --net tap=one,queues=2
refused busy-tap lab-tap one 1 vmm run --net tap=one
refused no-fd vmm run --net fd=0
mkdir broken
printf '#!/bin/sh\\necho out of order >&2; exit 3\\n' >broken/passt
chmod +x broken/passt
refused broken env PATH=$PWD/broken:$PATH vmm run --net user

# As root, passt changes its user, which would cancel a parent-death signal.
alive() { cat /proc/[0-9]*/stat 2>/dev/null | grep -c '(passt[^)]*) [^Z]'; }
vmm run $STOCK --net user,tcp=2222:22 --vsock v >/dev/null &
killed=$!
wait_until 'takes_signals $killed || ! kill -0 $killed'
run before-kill alive
kill -KILL $killed
(wait_until '[ $(alive) = 0 ]' 30) || :
run after-kill alive

mv /usr/bin/passt .
refused no-passt vmm run --net user
"""


class Network:
    OPTIONS = ("--package=iperf3", "--package=passt", "--package=socat")
    FILES = {"large": LARGE}
    JOBS = {"net": JOB}

    def said(self, key):
        return self.result("guest").said(key)

    def assert_same(self, name, expected):
        self.assertEqual(self.files[name].decode(), hashlib.md5(expected).hexdigest() + "  -\n")

    def test_iperf3_runs_both_ways_in_packets_larger_than_the_mtu(self):
        for name in ("in", "out"):
            text = self.files[name + ".json"].decode()
            report = json.loads(text[text.rindex('{\n\t"start"'):])
            self.assertGreater(report["end"]["sum_received"]["bytes"], MIB)
            size, count, end_size, end_count = map(int, self.files[name + ".counts"].split())
            self.assertGreater((end_size - size) / (end_count - count), 1514)

    def test_both_queues_of_a_tap_receive(self):
        self.assertRegex(self.said("queues"), r"^[1-9]\d* [1-9]\d*$")

    def test_a_tap_by_descriptor(self):
        self.assert_same("descriptor", SMALL)

    def test_the_guest_is_told_its_addresses(self):
        self.assertEqual(self.said("ip"), "10.0.2.15::10.0.2.2:255.255.255.0::eth2:off:10.0.2.3")
        self.assertEqual(self.said("macs"), "02:11:22:33:44:55 02:00:0a:00:02:0f")

    def test_ports_are_forwarded_from_loopback(self):
        self.assert_same("forwarded", SMALL)
        self.assertEqual(self.result("udp").out, "datagram\n")
        self.assertRegex(self.result("listening").out, r"(?s)127.0.0.1:2222 .*127.0.0.1:6969 ")

    def test_the_hosts_loopback_is_closed_unless_it_is_asked_for(self):
        self.assertEqual([self.said(key) for key in ("open", "gateway", "direct")],
                         ["question", "", ""])

    def test_dns_reaches_a_resolver_on_loopback(self):
        self.assertEqual(self.said("dns"), "question")

    def test_no_passt_outlives_sigkill(self):
        self.assertEqual(self.result("before-kill").out, "1\n")
        self.assertEqual(self.result("after-kill", 1).out, "0\n")

    def test_a_large_file_crosses_vsock_both_ways(self):
        self.assert_same("vsock-back", LARGE)
        self.assertEqual(self.said("unheard"), "refused")

    def test_the_host_connects_to_vsock_and_half_closes(self):
        self.assertRegex(self.files["vsock-sum"].decode(),
                         rf"\AOK \d+\n{hashlib.md5(SMALL).hexdigest()}  -\n\Z")

    def test_the_vsock_socket_is_private_and_removed(self):
        self.assertEqual(self.result("mode").out, "600\n")
        self.result("removed")

    def test_a_deleted_tap_and_a_dead_passt_take_only_their_links_down(self):
        self.assertEqual(self.said("carriers"), "0 1 1 0")
        self.assertRegex(self.result("guest").err,
                         r"\A.*the tap many has been deleted\n.*passt was killed by signal 9.*\n\Z")

    def test_mistakes_are_refused_at_the_start(self):
        for name, pattern in (("busy-port", "127.0.0.1:7000: address already in use"),
                              ("low-port", "above 1023"),
                              ("no-tap", "ip tuntap add none"),
                              ("not-a-tap", "lo is not a tap"),
                              ("one-queue", "multi_queue"),
                              ("busy-tap", "another process"),
                              ("no-fd", "descriptor 0 is not"),
                              ("broken", "passt exited with status 3: out of order"),
                              ("no-passt", "apt install passt")):
            with self.subTest(name):
                self.assert_refused(name, pattern)


class Arm64AsUser(Network, LabTest):
    MACHINE = "arm64"  # The host kernel of arm64-spe has no TUN.
    SCRIPT = 'AS="./as-user 8192" CPUS=2 TAP=tap=many' + SCRIPT


@pytest.mark.long
class X86AsRoot(Network, LabTest):
    MACHINE = "x86"
    # On a busy machine, guests hang under QEMU 7.2's nested SVM if the lab has several CPUs.
    OPTIONS = (*Network.OPTIONS, "--package=ethtool")
    SCRIPT = "CPUS=1 TAP=tap=many,queues=2" + SCRIPT
