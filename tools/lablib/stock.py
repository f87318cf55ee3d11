# SPDX-License-Identifier: Apache-2.0
"""The pieces that come from Debian unchanged: the cloud kernel and the target's user space."""

import re
from dataclasses import dataclass
from pathlib import Path

from . import cache, debian
from .machines import Architecture
from .report import LabError
from .steps import step

KERNEL_SERIES = "6.12"
PROGRAMS = ["busybox-static", "linux-perf"]
# What vmm and its tests may link against in the lab.
LIBRARIES = ["libc6-dev", "libfdt-dev", "liburing-dev", "zlib1g-dev", "libzstd-dev", "liblzma-dev",
             "libseccomp-dev", "libcap-ng-dev", "libcmocka-dev", "libjson-c-dev",
             "libelf-dev", "libdw-dev", "libbpf-dev", "libiberty-dev", "liblz4-dev"]
# On Debian 12 the build compiles the source that this system has.
LLHTTP: dict[str, list[str]] = {"bookworm": [], "trixie": ["libllhttp-dev"]}
VIRTIOFSD = {"bookworm": ("qemu-system-common", "usr/lib/qemu/virtiofsd"),
             "trixie": ("virtiofsd", "usr/libexec/virtiofsd")}


@dataclass(frozen=True)
class Kernel:
    release: str
    image: Path
    config: Path
    modules: Path


def version_of(package: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", package)]


def _newest_kernel(archive: debian.Archive, architecture: Architecture) -> str:
    prefix = f"linux-image-{KERNEL_SERIES}."
    names = [name for name in archive.names(prefix)
             if name.endswith(f"-cloud-{architecture.debian}")]
    if not names:
        raise LabError(f"the Debian mirror has no {KERNEL_SERIES} cloud kernel",
                       "check that the mirror in /etc/apt carries security updates")
    return max(names, key=version_of)


def kernel(architecture: Architecture) -> Kernel:
    def make(out: Path, scratch: Path) -> None:
        with step(f"fetching Debian's {architecture.debian} kernel", 10):
            archive = debian.Archive.of_system(scratch, architecture.debian)
            archive.unpack(_newest_kernel(archive, architecture), out)

    tree = cache.piece(f"kernel-{architecture.name}", [debian.system_suite(), KERNEL_SERIES], make)
    image = next(tree.glob("boot/vmlinuz-*"))
    release = image.name.removeprefix("vmlinuz-")
    modules = tree / "lib/modules" / release
    if not modules.exists():
        modules = tree / "usr/lib/modules" / release
    return Kernel(release, image, tree / f"boot/config-{release}", modules)


def virtiofsd(architecture: Architecture) -> Path:
    """The daemon alone. What it links against is in the sysroot."""
    package, path = VIRTIOFSD[debian.system_suite()]

    def make(out: Path, scratch: Path) -> None:
        with step(f"fetching Debian's {architecture.debian} virtiofsd", 10):
            debian.Archive.of_system(scratch / "apt", architecture.debian).unpack(package, scratch)
            (scratch / path).rename(out / "virtiofsd")

    return cache.piece(f"virtiofsd-{architecture.name}", [package], make) / "virtiofsd"


def sysroot(architecture: Architecture) -> Path:
    """A tree to compile against, and to take programs and their libraries from."""
    packages = PROGRAMS + LIBRARIES + LLHTTP[debian.system_suite()]

    def make(out: Path, scratch: Path) -> None:
        with step(f"fetching Debian's {architecture.debian} programs and libraries", 20):
            archive = debian.Archive.of_system(scratch, architecture.debian)
            archive.unpack_with_dependencies(packages, out)

    return cache.piece(f"sysroot-{architecture.name}", [debian.system_suite(), *packages], make)
