# SPDX-License-Identifier: Apache-2.0
"""What the tests of vmm stat share."""

from support import tiny

# Each reads, for ever, where there is no device.
EXITS = {
    "aarch64": tiny.arm64_image(0xd2a40001, 0xf9400020, 0x17ffffff),
    "x86_64": tiny.bzimage(bytes.fromhex("bb000000e0 8b03 ebfc")),
}
USER_MMIO = {"aarch64": "mmio_exit_user", "x86_64": "mmio_exits"}
MIB = 1 << 20


def counts(summary):
    return {event["name"]: event["count"] for event in summary["events"]}
