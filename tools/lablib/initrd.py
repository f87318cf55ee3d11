# SPDX-License-Identifier: Apache-2.0
"""The guest's initramfs, and the lab host's, which is the guest's with two layers on top."""

import os
import shlex
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from . import LABLIB, cache, cpio, elf, modules, stock
from .machines import Architecture
from .report import LabError

GUEST_MODULES = ["arm_spe_pmu", "virtio*", "vsock", "vmw_vsock_virtio_transport", "ext4",
                 "overlay", "fuse", "button", "evdev", "nd_pmem"]
HOST_MODULES = [*GUEST_MODULES, "kvm_amd", "brd", "tun", "macvtap", "veth"]
LOADED_ON_DEMAND = ["libbpf.so.1", "libdw.so.1", "libelf.so.1"]  # by vmm, to make a profile
WORKING_DIRECTORY = "lab/cwd"

PASSWD = b"""\
root:x:0:0:root:/root:/bin/sh
user:x:1000:1000:user:/tmp:/bin/sh
nobody:x:65534:65534:nobody:/tmp:/bin/sh
"""
GROUP = b"""\
root:x:0:
kvm:x:36:user
user:x:1000:
nogroup:x:65534:
"""


def _applets(busybox: bytes) -> list[str]:
    """Read busybox's sorted table of names: a foreign binary cannot be asked for its --list."""
    start = busybox.index(b"[\0[[\0")
    return busybox[start:busybox.index(b"\0\0", start)].decode().split("\0")


def _library_directory(architecture: Architecture) -> Path:
    return stock.sysroot(architecture) / "usr/lib" / architecture.triplet


def _add_libraries(archive: cpio.Archive, architecture: Architecture,
                   libraries: Sequence[Path]) -> None:
    for library in libraries:
        archive.file(f"lib/{architecture.triplet}/{library.name}", library, 0o755)


def _cached(name: str, architecture: Architecture,
            fill: Callable[[cpio.Archive, Path], None]) -> Path:
    def make(out: Path, _scratch: Path) -> None:
        with (out / "initrd").open("wb") as file:
            archive = cpio.Archive(file)
            fill(archive, out)
            archive.finish()

    recipe = ("initrd.py", "cpio.py", "elf.py", "modules.py", "guest-init.sh")
    inputs: list[str | Path] = [repr(architecture), stock.kernel(architecture).release,
                                stock.sysroot(architecture).name]
    inputs += [LABLIB / file for file in recipe]
    return cache.piece(f"{name}-{architecture.name}", inputs, make) / "initrd"


def guest(architecture: Architecture) -> Path:
    def fill(archive: cpio.Archive, out: Path) -> None:
        sysroot = stock.sysroot(architecture)
        for name in ("proc", "sys", "mnt", "root", "run"):
            archive.directory(name)
        archive.directory("tmp", 0o1777)
        archive.character_device("dev/console", 5, 1)
        archive.file("init", LABLIB / "guest-init.sh", 0o755)
        archive.file("etc/passwd", PASSWD)
        archive.file("etc/group", GROUP)

        busybox = (sysroot / "bin/busybox").read_bytes()
        archive.file("bin/busybox", busybox, 0o755)
        for applet in _applets(busybox):
            if applet != "busybox":
                archive.symlink(f"bin/{applet}", "busybox")
        archive.symlink("sbin/modprobe", "../bin/busybox")  # Where the kernel looks for it.
        archive.symlink("usr/bin/env", "../../bin/busybox")

        perf = sysroot / "usr/bin/perf"
        loader = Path(architecture.loader).name
        libraries = elf.libraries([perf], _library_directory(architecture), [loader])
        archive.file("usr/bin/perf", perf, 0o755)
        archive.file(architecture.loader, sysroot / architecture.loader, 0o755)
        _add_libraries(archive, architecture, libraries)
        (out / "libraries").write_text("\n".join([loader, *(each.name for each in libraries)]))

        modules.add(archive, stock.kernel(architecture).modules, GUEST_MODULES)

    return _cached("guest-initrd", architecture, fill)


def host_layer(architecture: Architecture) -> Path:
    """What the host has beyond the guest's files, and is the same in every run."""
    def fill(archive: cpio.Archive, _out: Path) -> None:
        kernel = stock.kernel(architecture)
        archive.file("guest/kernel", kernel.image)
        archive.file("guest/config", kernel.config)
        archive.file("guest/initrd", guest(architecture))
        modules.add(archive, kernel.modules, HOST_MODULES)

    return _cached("host-initrd", architecture, fill)


def _add_copy(archive: cpio.Archive, name: str, path: Path) -> None:
    if path.is_dir():
        archive.directory(name, 0o777)
        for child in sorted(path.iterdir()):
            _add_copy(archive, f"{name}/{child.name}", child)
    else:
        archive.file(name, path, 0o777 if path.stat().st_mode & 0o111 else 0o666)


def _add_copies(archive: cpio.Archive, copies: Sequence[Path]) -> None:
    archive.directory(WORKING_DIRECTORY, 0o777)
    names = [os.path.basename(os.path.abspath(path)) for path in copies]
    for name, path in zip(names, copies):
        if names.count(name) > 1:
            raise LabError(f"cannot copy two files named {name} into one directory",
                           "rename one, or copy the directories that hold them")
        try:
            _add_copy(archive, f"{WORKING_DIRECTORY}/{name}", path)
        except OSError as error:
            raise LabError(f"cannot copy {error.filename or path}: {error.strerror}",
                           "give --copy a readable file or directory") from error


def write_host(out: BinaryIO, architecture: Architecture, programs: Sequence[Path],
               copies: Sequence[Path], command: Sequence[str], fetch: Sequence[str]) -> None:
    """Write the host's whole initramfs for one run."""
    base = guest(architecture)
    for layer in (base, host_layer(architecture)):
        with layer.open("rb") as file:
            shutil.copyfileobj(file, out, 1 << 20)

    archive = cpio.Archive(out)
    archive.file("lab/init", LABLIB / "host-init.sh", 0o755)
    for name, words in (("command", command), ("fetch", fetch)):
        archive.file(f"lab/{name}", os.fsencode(f"set -- {shlex.join(words)}\n"))
    programs = [*programs, stock.virtiofsd(architecture)]
    for program in programs:
        archive.file(f"usr/bin/{program.name}", program, 0o755)
    present = base.with_name("libraries").read_text().split()
    directory = _library_directory(architecture)
    later = [directory / name for name in LOADED_ON_DEMAND if name not in present]
    _add_libraries(archive, architecture,
                   later + elf.libraries(programs + later, directory, present + LOADED_ON_DEMAND))
    _add_copies(archive, copies)
    archive.finish()
