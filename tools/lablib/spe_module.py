# SPDX-License-Identifier: Apache-2.0
"""The module vmm_spe, built for a host kernel of arm64-spe."""

import shutil
from pathlib import Path

from . import CHECKOUT, cache, cpio, debian, spe_kernel, stock
from .machines import ARM64
from .steps import run, step

SOURCE = CHECKOUT / "kvm/host/vmm_spe"


def stock_headers() -> Path:
    """The directory that Debian's /lib/modules/RELEASE/build points to, with tools for here."""
    release = stock.kernel(ARM64).release
    version = release.removesuffix(f"-cloud-{ARM64.debian}")
    build = f"usr/src/linux-headers-{release}"

    def make(out: Path, scratch: Path) -> None:
        with step("fetching the headers of Debian's kernel", 20):
            target = debian.Archive.of_system(scratch / "target", ARM64.debian)
            for package in (release, f"{version}-common"):
                target.unpack(f"linux-headers-{package}", out)
            here = run("dpkg", "--print-architecture").strip()
            debian.Archive.of_system(scratch / "here", here).unpack(f"linux-kbuild-{version}", out)
        # Debian's has an absolute path.
        (out / build / "Makefile").write_text(
            "export KBUILD_OUTPUT := $(dir $(realpath $(lastword $(MAKEFILE_LIST))))\n"
            f"include $(KBUILD_OUTPUT)../linux-headers-{version}-common/Makefile\n")

    return cache.piece("kernel-headers-arm64", [release], make) / build


def layer(tree: Path) -> Path:
    """An archive of the module for the kernel that `tree` describes. host-init.sh indexes it."""
    def make(out: Path, scratch: Path) -> None:
        with step("building vmm_spe", 5):
            shutil.copytree(SOURCE, scratch, dirs_exist_ok=True)
            run(*spe_kernel.MAKE, "-C", tree, f"M={scratch}", "KCFLAGS=-Werror",
                "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
            run(f"{ARM64.triplet}-strip", "--strip-debug", scratch / "vmm_spe.ko")
        with (out / "cpio").open("wb") as file:
            archive = cpio.Archive(file)
            archive.file("lab/vmm_spe.ko", scratch / "vmm_spe.ko")
            archive.finish()

    kernel = str(tree.relative_to(cache.root()))
    return cache.piece("vmm-spe", [kernel, SOURCE / "Kbuild", SOURCE / "vmm_spe.c"], make) / "cpio"
