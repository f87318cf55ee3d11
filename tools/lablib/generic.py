# SPDX-License-Identifier: Apache-2.0
"""Debian's generic x86-64 kernel, which unlike the cloud one can do without ACPI and PCI.

Its virtio_mmio does not read devices from the command line, so that one module is built again.
"""

import lzma
import platform
import shutil
from pathlib import Path

from . import cache, cpio, debian, modules, spe_kernel, stock
from .machines import Architecture
from .report import LabError
from .steps import run, step

MODULES = ["virtio_mmio", "virtio_blk", "virtio_net"]
KBUILD = "obj-m := virtio_mmio.o\nccflags-y := -DCONFIG_VIRTIO_MMIO_CMDLINE_DEVICES\n"


def _build_module(archive: debian.Archive, release: str, scratch: Path) -> bytes:
    version = release.removesuffix("-amd64")
    tree, module = scratch / "headers", scratch / "module"
    for package in (f"headers-{release}", f"headers-{version}-common", f"kbuild-{version}"):
        archive.unpack(f"linux-{package}", tree)
    module.mkdir()
    shutil.copy(spe_kernel.pristine() / "drivers/virtio/virtio_mmio.c", module)
    (module / "Kbuild").write_text(KBUILD)
    headers = tree / f"usr/src/linux-headers-{release}"
    run("make", "-f", tree / f"usr/src/linux-headers-{version}-common/Makefile", f"O={headers}",
        f"M={module}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules", cwd=headers)
    run("strip", "--strip-debug", module / "virtio_mmio.ko")
    return (module / "virtio_mmio.ko").read_bytes()


def _piece(architecture: Architecture) -> Path:
    if architecture.debian != "amd64" or platform.machine() != "x86_64":
        raise LabError("the generic kernel is only for the machine x86, on an x86-64 host",
                       "use guest-kernel")
    release = stock.kernel(architecture).release.replace("-cloud", "")

    def make(out: Path, scratch: Path) -> None:
        with step("fetching Debian's generic kernel", 40):
            archive = debian.Archive.of_system(scratch / "apt", architecture.debian)
            archive.unpack(f"linux-image-{release}", scratch / "image")
            (scratch / f"image/boot/vmlinuz-{release}").rename(out / "vmlinuz")
            tree = next((scratch / "image").glob(f"**/lib/modules/{release}"))
            next(tree.rglob("virtio_mmio.ko.xz")).write_bytes(
                lzma.compress(_build_module(archive, release, scratch)))
            with (out / "modules.cpio").open("wb") as file:
                layer = cpio.Archive(file)
                modules.add(layer, tree, MODULES)
                layer.finish()

    return cache.piece("generic-kernel", [release, Path(__file__)], make)


def kernel(architecture: Architecture) -> Path:
    return _piece(architecture) / "vmlinuz"


def module_layer(architecture: Architecture) -> Path:
    """An archive to append to an initramfs."""
    return _piece(architecture) / "modules.cpio"
