# SPDX-License-Identifier: Apache-2.0
"""Against QEMU, both on the KVM of the lab's arm64 host, with the same kernel and devices."""

import subprocess
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from . import CHECKOUT, lab
from .harness import GIB, KIB, MIB, Bench, Failure, Row, case, ratio_at_least, ratio_at_most
from .lab import QUIET, VMM, Guest, Lab, said

QEMU = ("qemu-system-aarch64 -accel kvm -M virt,gic-version=3 -cpu host,pmu=off -m 512M "
        "-nodefaults -no-user-config -display none -serial stdio -kernel /guest/kernel "
        f"-append 'console=ttyAMA0 {QUIET}'")
# QEMU's vsock is in the host's kernel, and these modules are not in the lab. In order of loading:
VHOST = ("vhost_iotlb", "vhost", "vhost_vsock")

QEMU_WITH_ROOT = f"""
qemu_with_root() {{
    rm -f fs.sock
    virtiofsd --socket-path=fs.sock -o source=/,cache=auto,sandbox=chroot 2>/dev/null &
    until [ -e fs.sock ]; do kill -0 $! && sleep 0.01 || return; done
    {QEMU} -initrd root.initrd -object memory-backend-memfd,id=ram,size=512M,share=on \\
        -M memory-backend=ram -chardev socket,id=fs,path=fs.sock \\
        -device vhost-user-fs-pci,chardev=fs,tag=root
}}
pack root 'mount -t virtiofs root /mnt && chroot /mnt /bin/true && echo =true 0'
"""

# What, and the arguments of lab-load but for the time
LOADS = (("Disk, 4 KiB random reads", f"disk /dev/vda randread {4 * KIB} 32"),
         ("Disk, 4 KiB random writes", f"disk /dev/vda randwrite {4 * KIB} 32"),
         ("Disk, 1 MiB sequential reads", f"disk /dev/vda read {MIB} 8"),
         ("Disk, 1 MiB sequential writes", f"disk /dev/vda write {MIB} 8"),
         ("TCP over a tap, to the host", "send $HOST"),
         ("TCP over a tap, to the guest", "receive $HOST"),
         ("vsock, to the host", "send vsock"),
         ("vsock, to the guest", "receive vsock"))


@cache
def options() -> list[str]:
    kernel = subprocess.run([CHECKOUT / "tools/lab", "arm64", "--path", "guest-kernel"], text=True,
                            stdout=subprocess.PIPE, check=False).stdout.strip()
    if not kernel:
        raise Failure("the lab has no kernel")
    modules = Path(kernel).parents[1].glob("**/drivers/vhost/*")
    return ["arm64", "--package=qemu-system-arm",
            *(f"--copy={path}" for path in modules if path.name.split(".")[0] in VHOST)]


def seconds(host: Lab, command: str, until: str, proof: str = "end") -> float:
    output = host.run(f"timed {command}")
    if "=failed" in output:
        raise Failure(f"{command} failed\n{output}")
    said(output, proof)
    return said(output, until)[0] - said(output, "start")[0]


@case("boot", emulated=True)
def boot(bench: Bench) -> Iterator[Row]:
    """A stock kernel to init, and a command from end to end."""
    host = lab.shared(bench, *options())
    host.run("pack small 'echo =init'" + QEMU_WITH_ROOT)
    ours, theirs = bench.interleave(
        3, lambda: seconds(host, f"{VMM} --initrd small.initrd", "init"),
        lambda: seconds(host, f"{QEMU} -initrd small.initrd", "init"), warm_up=False)
    yield Row("Stock kernel to init", "s", ours, "QEMU with KVM", theirs, ratio_at_most(1))
    ours, theirs = bench.interleave(
        3, lambda: seconds(host, f"{VMM} -- true", "end"),
        lambda: seconds(host, "qemu_with_root", "end", proof="true"), warm_up=False)
    yield Row("`-- true`, from end to end", "s", ours, "QEMU with KVM and virtiofsd", theirs,
              ratio_at_most(1))


def transfer(guest: Guest, load: str) -> tuple[float, float]:
    """Bytes in a second, and the monitor's CPU time for a GiB."""
    before = guest.monitor_cpu()
    size, elapsed = said(guest.run(f"lab-load {load}"), "load")
    return size / elapsed, (guest.monitor_cpu() - before) * GIB / size


@case("io", emulated=True)
def io(bench: Bench) -> Iterator[Row]:
    """Disk, network and vsock under a stock guest."""
    host = lab.shared(bench, *options())
    host.run(f"""
        modprobe -a tun vmw_vsock_virtio_transport_common &&
        for module in {" ".join(VHOST)}; do insmod $module.ko*; done &&
        for n in 0 1; do
            dd if=/dev/zero of=/tmp/disk$n bs=1M count=64 && lab-tap tap$n 1 &&
            ip address add 10.0.$n.1/24 dev tap$n && ip link set tap$n up
        done &&
        for address in 0.0.0.0 vsock v_5000; do lab-load serve $address >/dev/null 2>&1 & done""")
    vmm = f"{VMM} --disk /tmp/disk0 --net tap=tap0 --vsock v"
    qemu = (f"{QEMU} -drive if=none,id=disk,file=/tmp/disk1,format=raw,aio=io_uring "
            "-device virtio-blk-pci,drive=disk -device vhost-vsock-pci,guest-cid=3 "
            "-netdev tap,id=net,ifname=tap1,script=no,downscript=no,vhost=off "
            "-device virtio-net-pci,netdev=net,romfile=")
    with host.guest("vmm", vmm) as first, host.guest("qemu", qemu) as second:
        for n, guest in enumerate((first, second)):
            guest.run("modprobe -a virtio_blk virtio_net vmw_vsock_virtio_transport && "
                      f"ip address add 10.0.{n}.2/24 dev eth0 && ip link set eth0 up && "
                      f"HOST=10.0.{n}.1")
        for what, load in LOADS:
            # Three threads on two emulated CPUs vary a lot from one second to the next.
            ours, theirs = bench.interleave(
                15 if load.startswith("send") else 5,
                *(partial(transfer, guest, f"{load} 1000") for guest in (first, second)),
                warm_up=False)
            yield Row(what, "B/s", [rate for rate, _ in ours],
                      "QEMU with KVM", [rate for rate, _ in theirs], ratio_at_least(1))
            yield Row("The same, the VMM's CPU time for a GiB", "s", [cpu for _, cpu in ours],
                      "QEMU with KVM", [cpu for _, cpu in theirs], ratio_at_most(1))
