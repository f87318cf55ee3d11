# SPDX-License-Identifier: Apache-2.0
"""Debian's cloud kernels with their debug information, which is a download of some 300 MB."""

import re
from pathlib import Path

from lablib import cache, debian, steps
from lablib.machines import Architecture

# A release's crash knows only the kernels up to that release's own.
OWN_SERIES = {"bookworm": "6.1", "trixie": "6.12"}


def fetch(architecture: Architecture, release: str) -> Path:
    """A directory with vmlinuz, vmlinux, and a vmlinux without DWARF that is called symbols."""
    def make(out: Path, scratch: Path) -> None:
        archive = debian.Archive.of_system(scratch / "apt", architecture.debian)
        package = f"linux-image-{release}"
        archive.unpack_file(package, f"boot/vmlinuz-{release}", scratch).rename(out / "vmlinuz")
        archive.unpack_file(f"{package}-dbg", f"usr/lib/debug/boot/vmlinux-{release}",
                            scratch).rename(out / "vmlinux")
        steps.run(f"{architecture.triplet}-objcopy", "--strip-debug", out / "vmlinux",
                  out / "symbols")

    return cache.piece(f"debug-kernel-{architecture.name}", [release], make)


def own_release(architecture: Architecture) -> str:
    """The newest cloud kernel of the series that this release of Debian came with."""
    def make(out: Path, scratch: Path) -> None:
        archive = debian.Archive.of_system(scratch, architecture.debian)
        names = [name for name in archive.names(f"linux-image-{OWN_SERIES[suite]}.")
                 if name.endswith(f"-cloud-{architecture.debian}")]
        newest = max(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
        (out / "release").write_text(newest.removeprefix("linux-image-"))

    suite = debian.system_suite()
    return (cache.piece(f"own-kernel-{architecture.name}", [suite], make) / "release").read_text()
