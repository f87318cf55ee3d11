# SPDX-License-Identifier: Apache-2.0
"""--package: the programs of one more Debian package, for the lab's host and for its guest."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from . import LABLIB, cache, cpio, debian, elf, initrd
from .machines import Architecture
from .report import LabError
from .steps import step

DIRECTORIES = ("bin", "sbin", "usr/bin", "usr/sbin", "usr/libexec")


def layer(architecture: Architecture, name: str) -> Path:
    """An archive of the programs, all in /usr/bin, and of the libraries that the guest lacks."""
    present = initrd.guest(architecture).with_name("libraries")

    def make(out: Path, scratch: Path) -> None:
        own, whole = scratch / "own", scratch / "whole"
        with step(f"fetching Debian's {name} for {architecture.debian}", 10):
            source = debian.Archive.of_system(scratch, architecture.debian)
            if name not in source.names(name):
                raise LabError(f"Debian has no package {name} for {architecture.debian}",
                               "give --package a name that apt-cache search finds")
            source.unpack(name, own)
            source.unpack_with_dependencies([name], whole)
        programs = [path for directory in DIRECTORIES for path in sorted(own.glob(f"{directory}/*"))
                    if (whole / path.relative_to(own)).is_file()]
        if not programs:
            raise LabError(f"the package {name} has no programs",
                           "give --package the one that holds the program itself")
        programs = [whole / path.relative_to(own) for path in programs]
        libraries = elf.libraries(programs, whole / "usr/lib" / architecture.triplet,
                                  present.read_text().split())
        with (out / "cpio").open("wb") as file:
            archive = cpio.Archive(file)
            for program in programs:
                archive.file(f"usr/bin/{program.name}", program, 0o755)
            for library in libraries:
                archive.file(f"lib/{architecture.triplet}/{library.name}", library, 0o755)
            archive.finish()

    return cache.piece(f"package-{name}-{architecture.name}",
                       [debian.system_suite(), present, LABLIB / "packages.py"], make) / "cpio"


def append(out: BinaryIO, architecture: Architecture, names: Sequence[str]) -> None:
    """Add the packages to the host's initramfs: unpacked, and as /guest/NAME.cpio."""
    for name in names:
        data = layer(architecture, name).read_bytes()
        out.write(data)
        archive = cpio.Archive(out)
        archive.file(f"guest/{name}.cpio", data)
        archive.finish()
