# SPDX-License-Identifier: Apache-2.0
"""A Debian root disk that boots under systemd, and an initramfs that mounts it.

Its packages are unpacked and never configured, which needs neither root nor emulation. SETTINGS
stands in for what their scripts would have done. There is no udev, which is slow to emulate.
"""

import os
from pathlib import Path

from . import LABLIB, cache, cpio, debian, modules, stock
from .machines import Architecture
from .steps import run, step

PACKAGES = ["base-files", "base-passwd", "bash", "coreutils", "dash", "e2fsprogs", "fio", "grep",
            "libc-bin", "login", "mount", "systemd", "systemd-sysv", "util-linux"]
SIZE = "1G"

SETTINGS = {
    "etc/fstab": "/dev/vda / ext4 defaults 0 1\n",
    "etc/hostname": "debian\n",
    "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
    "etc/shadow": "root::20000::::::\n",
    "etc/pam.d/common-account": "account required pam_unix.so\n",
    "etc/pam.d/common-auth": "auth required pam_unix.so nullok\n",
    "etc/pam.d/common-password": "password required pam_unix.so\n",
    "etc/pam.d/common-session": "session required pam_unix.so\n",
}
UNITS = {
    "default.target": "/lib/systemd/system/multi-user.target",
    # serial-getty@ would wait for udev to announce its port.
    "getty.target.wants/console-getty.service": "/lib/systemd/system/console-getty.service",
    "serial-getty@.service": "/dev/null",
    "getty-static.service": "/dev/null",
    "modprobe@.service": "/dev/null",
}


def _configure(tree: Path) -> None:
    for name, text in SETTINGS.items():
        (tree / name).write_text(text)
    for name in ("passwd", "group"):
        master = (tree / f"usr/share/base-passwd/{name}.master").read_text()
        (tree / "etc" / name).write_text(master.replace("root:*:", "root:x:"))
    for name, target in UNITS.items():
        link = tree / "etc/systemd/system" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)


def image(architecture: Architecture) -> Path:
    def make(out: Path, scratch: Path) -> None:
        with step(f"making a Debian root disk for {architecture.debian}", 40):
            tree = scratch / "tree"
            archive = debian.Archive.of_system(scratch / "apt", architecture.debian)
            archive.unpack_with_dependencies(PACKAGES, tree)
            _configure(tree)
            # Under fakeroot every file seems to be root's.
            run("fakeroot", "mke2fs", "-q", "-t", "ext4", "-d", tree, out / "root.img", SIZE,
                env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})

    inputs: list[str | Path] = [debian.system_suite(), Path(__file__)]
    return cache.piece(f"root-disk-{architecture.name}", inputs, make) / "root.img"


def initrd(architecture: Architecture) -> Path:
    kernel, sysroot = stock.kernel(architecture), stock.sysroot(architecture)

    def make(out: Path, _scratch: Path) -> None:
        with (out / "initrd").open("wb") as file:
            archive = cpio.Archive(file)
            archive.character_device("dev/console", 5, 1)
            archive.file("init", LABLIB / "root-init.sh", 0o755)
            archive.file("bin/busybox", sysroot / "bin/busybox", 0o755)
            archive.symlink("bin/sh", "busybox")
            modules.add(archive, kernel.modules, ["virtio_blk", "virtio_mmio"])
            archive.finish()

    inputs: list[str | Path] = [kernel.release, sysroot.name, Path(__file__)]
    inputs += [LABLIB / name for name in ("root-init.sh", "cpio.py", "modules.py")]
    return cache.piece(f"root-initrd-{architecture.name}", inputs, make) / "initrd"
