# SPDX-License-Identifier: Apache-2.0
"""What the profiler is held to: Debian's own programs, and its oldest and newest kernels."""

import os
import re
import shutil
from pathlib import Path

from . import cache, cpio, debian, modules, spe_kernel, stock
from .machines import Architecture
from .report import LabError
from .steps import run, step

PYTHON = {"bookworm": "python3.11", "trixie": "python3.13"}
PACKAGES = ["busybox-static", "dash", "gcc", "libc6-dbg", "libstdc++6", "linux-perf", "make",
            "sqlite3"]
# These take long to write, and nothing runs them.
UNUSED = ["usr/lib/gcc/*/*/lto1", "usr/bin/*lto-dump*", "usr/lib/*/lib*san.so*", "usr/lib/**/*.a",
          "usr/bin/python3*d", "usr/lib/*/libpython3*d.so*"]
SIZE = "1G"

OTHER_KERNELS = {"oldest": (["bookworm", "bookworm-security"], "6.1."),
                 "newest": ([spe_kernel.BACKPORTS], "")}
MODULES = ["virtio_pci", "virtio_console", "virtiofs", "overlay", "virtio_blk", "ext4"]


def _piece(architecture: Architecture) -> Path:
    suite = debian.system_suite()
    packages = [*PACKAGES, f"{PYTHON[suite]}-dbg"]

    def make(out: Path, scratch: Path) -> None:
        with step(f"fetching Debian's {architecture.debian} programs to profile", 40):
            tree = out / "tree"
            archive = debian.Archive.of_system(scratch, architecture.debian)
            archive.unpack_with_dependencies(packages, tree)
            for path in [path for pattern in UNUSED for path in tree.glob(pattern)]:
                path.unlink(missing_ok=True)
            for name in ("dev", "proc", "root", "run", "sys", "tmp", "var/tmp", "work"):
                (tree / name).mkdir(parents=True, exist_ok=True)
            run("fakeroot", "mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree,
                out / "disk", SIZE, env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})

    return cache.piece(f"real-programs-{architecture.name}", [suite, *packages, *UNUSED], make)


def tree(architecture: Architecture) -> Path:
    return _piece(architecture) / "tree"


def disk(architecture: Architecture) -> Path:
    """The same files, in an ext4 image."""
    return _piece(architecture) / "disk"


def _unpack_kernel(archive: debian.Archive, architecture: Architecture, series: str,
                   into: Path) -> None:
    names = [name for name in archive.names(f"linux-image-{series}")
             if re.fullmatch(rf"linux-image-\d.*-cloud-{architecture.debian}", name)]
    if not names:
        raise LabError(f"the Debian mirror has no cloud kernel linux-image-{series}*",
                       "check that the mirror in /etc/apt carries its suite")
    release = max(names, key=stock.version_of).removeprefix("linux-image-")
    # From Linux 7, the image and the modules have packages of their own.
    for package in (f"linux-{part}-{release}" for part in ("image", "base", "binary", "modules")):
        if package in archive.names(package):
            archive.unpack(package, into)


def other_kernel(architecture: Architecture, which: str) -> Path:
    """A directory with `kernel`, and `modules.cpio` for what a guest needs to reach files."""
    suites, series = OTHER_KERNELS[which]

    def make(out: Path, scratch: Path) -> None:
        with step(f"fetching Debian's {which} {architecture.debian} kernel", 20):
            files = scratch / "files"
            _unpack_kernel(debian.Archive(scratch / "apt", architecture.debian, suites),
                           architecture, series, files)
            shutil.copy(next(path for path in files.rglob("vmlinuz*") if path.is_file()),
                        out / "kernel")
            with (out / "modules.cpio").open("wb") as file:
                layer = cpio.Archive(file)
                modules.add(layer, next(files.glob("**/lib/modules/*")), MODULES)
                layer.finish()

    return cache.piece(f"kernel-{which}-{architecture.name}", [*suites, series, *MODULES], make)
