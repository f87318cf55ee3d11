# SPDX-License-Identifier: Apache-2.0
"""Guests of a few instructions for this machine's own KVM, which vmm and QEMU both boot."""

import os
import platform
import struct

from .harness import MIB, Bench, Skip
from .process import Word

RAM = 128 * MIB

# 32-bit code
POWER_OFF = bytes.fromhex("66ba0006 b034 ee f4")  # mov dx, 0x600; mov al, 0x34; out; hlt
GREET_AND_IDLE = bytes.fromhex("66baf803 b00a ee f4 ebfd")  # a newline to 0x3f8; 1: hlt; jmp 1b
QEMU_POWER_OFF_STATUS = 0x34 << 1 | 1


def require_kvm() -> None:
    if platform.machine() != "x86_64":
        raise Skip("its guest is for x86-64")
    try:
        os.close(os.open("/dev/kvm", os.O_RDWR))
    except OSError as error:
        raise Skip(f"/dev/kvm: {error.strerror}") from error


def pvh_elf(code: bytes) -> bytes:
    entry, note_offset, code_offset = MIB, 0x100, 0x1000
    note = struct.pack("<III4sQ", 4, 8, 18, b"Xen", entry)
    headers = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 2, 62, 1, entry,
                          64, 0, 0, 64, 56, 2)
    headers += struct.pack("<II6Q", 1, 5, code_offset, entry, entry, len(code), len(code), 0x1000)
    headers += struct.pack("<II6Q", 4, 4, note_offset, 0, 0, len(note), len(note), 4)
    image = (headers.ljust(note_offset, b"\0") + note).ljust(code_offset, b"\0") + code
    return image.ljust(0x2000, b"\0")  # QEMU reads this much of any kernel.


def _kernel(bench: Bench, code: bytes) -> Word:
    require_kvm()
    return bench.file(f"{code.hex()}.elf", pvh_elf(code))


def vmm(bench: Bench, code: bytes, cpus: int = 1, ram: int = RAM) -> list[Word]:
    return [bench.vmm, "run", "--kernel", _kernel(bench, code), "--cpus", cpus,
            "--memory", f"{ram // MIB}M"]


def qemu(bench: Bench, code: bytes) -> list[Word]:
    """With every part of microvm that can be left out, left out."""
    return ["qemu-system-x86_64", "-accel", "kvm", "-cpu", "host", "-m", f"{RAM // MIB}M",
            "-M", "microvm,acpi=off,pit=off,pic=off,rtc=off", "-nodefaults", "-no-user-config",
            "-display", "none", "-serial", "stdio", "-device", "isa-debug-exit,iobase=0x600",
            "-kernel", _kernel(bench, code)]
