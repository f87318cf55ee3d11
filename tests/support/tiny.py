# SPDX-License-Identifier: Apache-2.0
"""Guests of a few instructions, and a base for tests that run on this machine's own KVM."""

import os
import platform
import struct
import unittest


def arm64_image(*code):
    header = struct.pack("<II6Q4sI", 0x14000010, 0, 0, 0x10000, 0, 0, 0, 0, b"ARM\x64", 0)
    return header + struct.pack(f"<{len(code)}I", *code)


def bzimage(code):
    """A bzImage with no payload, whose 64-bit entry is the given code."""
    setup = bytearray(1024)
    struct.pack_into("<BxxI", setup, 0x1f1, 1, (0x200 + len(code) + 15) // 16)
    struct.pack_into("<2s4sH", setup, 0x200, b"\xeb\x66", b"HdrS", 0x20f)
    struct.pack_into("<H", setup, 0x236, 1)
    struct.pack_into("<Q", setup, 0x258, 0x200000)
    return bytes(setup) + b"\xf4" * 0x200 + code


def unified(*sections):
    """A PE file with no code. Each section is a name and its bytes, and is padded as usual."""
    table, contents = b"", b""
    for name, data in sections:
        padded = data + b"\xcc" * (-len(data) % 512)
        table += struct.pack("<8s4I16x", name, len(data), 0, len(padded), 1024 + len(contents))
        contents += padded
    head = struct.pack("<60sI4s2xH16x", b"MZ", 64, b"PE", len(sections))
    return (head + table).ljust(1024, b"\0") + contents


# mov w0, #8; movk w0, #0x8400, lsl 16; hvc 0
ARM64_POWEROFF = (0x52800100, 0x72b08000, 0xd4000002)
X86_POWEROFF = bytes.fromhex("66ba0006 b034 ee f4")  # mov dx, 0x600; mov al, 0x34; out; hlt

# For examples/device.c: read an address, add 1 to what is there, report that, and repeat until the
# address is 0.
WORKER = {
    "aarch64": arm64_image(
        0xd2a40001,  # mov x1, #0x20000000
        0xf9400020, 0xb40000c0,  # 1: ldr x0, [x1]; cbz x0, 2f
        0xf9400002, 0x91000442, 0xf9000002,  # ldr x2, [x0]; add x2, x2, #1; str x2, [x0]
        0xf9000422, 0x17fffffa,  # str x2, [x1, #8]; b 1b
        *ARM64_POWEROFF),
    "x86_64": bzimage(bytes.fromhex(
        "bb000000e0"  # mov ebx, 0xe0000000
        "488b03 4885c0 740f"  # 1: mov rax, [rbx]; test rax, rax; jz 2f
        "488b08 48ffc1 488908"  # mov rcx, [rax]; inc rcx; mov [rax], rcx
        "48894b08 ebe9") + X86_POWEROFF),  # mov [rbx + 8], rcx; jmp 1b
}
OFF = {"aarch64": arm64_image(*ARM64_POWEROFF), "x86_64": bzimage(X86_POWEROFF)}
SPIN = {"aarch64": arm64_image(0x14000000), "x86_64": bzimage(b"\xeb\xfe")}
LOOPS = 0x100 << 16
# mov x0, #LOOPS; 1: subs x0, x0, #1; b.ne 1b
ARM64_COUNTDOWN = arm64_image(0xd2a02000, 0xf1000400, 0x54ffffe1, *ARM64_POWEROFF)

NATIVE = platform.machine()


def require_kvm():
    try:
        os.close(os.open("/dev/kvm", os.O_RDWR))
    except OSError as error:
        raise unittest.SkipTest(f"/dev/kvm: {error.strerror}")


def tenant():
    """The guest of tests/guests/x86_tenant.S, if this machine can run it."""
    require_kvm()
    if NATIVE != "x86_64":
        raise unittest.SkipTest("its guest is for x86-64")
    return os.environ["VMM_BUILD"] + "/tests/lab-x86-tenant"
