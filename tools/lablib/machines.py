# SPDX-License-Identifier: Apache-2.0
"""The lab's machines, and the QEMU options that make each of them."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Architecture:
    name: str
    debian: str
    gnu: str
    loader: str
    console: str

    @property
    def triplet(self) -> str:
        return f"{self.gnu}-linux-gnu"


ARM64 = Architecture("arm64", "arm64", "aarch64", "lib/ld-linux-aarch64.so.1", "ttyAMA0")
X86 = Architecture("x86", "amd64", "x86_64", "lib64/ld-linux-x86-64.so.2", "ttyS0")


@dataclass(frozen=True)
class Machine:
    architecture: Architecture
    default_cpu: str
    spe: bool = False
    default_cpus: int = 2
    loses_interrupts: bool = False


MACHINES = {
    "arm64": Machine(ARM64, "max"),
    "arm64-spe": Machine(ARM64, "max", spe=True),
    # QEMU's #VMEXIT rewrites the CPU's interrupt requests without a lock, and can erase one that
    # another thread is making. The vector then waits in the APIC for the next interrupt.
    "x86": Machine(X86, "EPYC", default_cpus=1, loses_interrupts=True),
}


def qemu_options(machine: Machine, cpu: str, cpus: int, mebibytes: int, gic: int) -> list[str]:
    if machine.architecture is ARM64:
        board = f"virt,virtualization=on,gic-version={gic}"
        # The architected pointer authentication cipher and SVE are very slow to emulate.
        features = "pauth-impdef=on,sve=off" if cpu.split(",")[0] == "max" else ""
    else:
        # Under QEMU 7.2 the XSAVE size in CPUID does not follow a guest's XSETBV, and Linux warns.
        # Its CMPXCHG16B can also put part of an operand into RFLAGS, and so set DF in the kernel.
        board, features = "q35", "svm=on,npt=on,xsave=off,cx16=off"
    model, _, own_features = cpu.partition(",")
    # With a thread for each CPU, QEMU can run x86 code that another CPU has patched since. Linux
    # then meets a stale INT3 and panics.
    threads = "multi" if machine.architecture is ARM64 else "single"
    options = ["-accel", f"tcg,thread={threads}", "-M", board,
               "-smp", str(cpus), "-m", f"{mebibytes}M",
               "-cpu", ",".join(filter(None, (model, features, own_features)))]
    return options + (_two_nodes(cpus, mebibytes) if machine.spe else [])


def drive_options(files: list[Path]) -> list[str]:
    """The drives take late PCI slots, since the command's ports must be virtio device 0."""
    options = []
    for number, file in enumerate(files):
        name = str(file).replace(",", ",,")
        options += ["-drive", f"if=none,id=drive{number},format=raw,snapshot=on,file={name}",
                    "-device", f"virtio-blk-pci,drive=drive{number},addr={8 + number:x}"]
    return options


def _two_nodes(cpus: int, mebibytes: int) -> list[str]:
    """Two NUMA nodes, so that pages can be migrated on request. The first has all the CPUs."""
    return ["-object", f"memory-backend-ram,id=node0,size={mebibytes - mebibytes // 2}M",
            "-object", f"memory-backend-ram,id=node1,size={mebibytes // 2}M",
            "-numa", f"node,memdev=node0,cpus=0-{cpus - 1}", "-numa", "node,memdev=node1"]
