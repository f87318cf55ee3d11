# SPDX-License-Identifier: Apache-2.0
"""The QEMU of arm64-spe: Debian's source and our SPE model, with only the devices the lab uses."""

import os
import platform
import shutil
from pathlib import Path

from . import LABLIB, cache, debian, sources
from .steps import JOBS, ccache_environment, run, step, with_ccache

SUITE = "trixie"  # QEMU 10.0
PATCHES = LABLIB / "qemu"
DEVICES = LABLIB / "qemu-devices.mak"
PROGRAM = "qemu-system-aarch64"
CONFIGURE = ["--python=/usr/bin/python3", "--target-list=aarch64-softmmu",
             "--without-default-features", "--without-default-devices",
             "--with-devices-aarch64=lab", "--enable-tcg", "--enable-fdt=system", "--disable-docs",
             "--disable-tools", "--disable-download", "--disable-install-blobs",
             "--disable-debug-info", "--disable-werror", "-Doptimization=2"]
CPU_SECONDS = 480


def _pristine() -> Path:
    def make(out: Path, scratch: Path) -> None:
        with step("fetching QEMU's source", 15):
            out.rmdir()
            debian.Archive(scratch, "arm64", [SUITE], "deb-src").unpack_source("qemu", out)

    return cache.piece("qemu-pristine", [SUITE], make)


def _meson_environment() -> dict[str, str]:
    """QEMU needs meson 1.5, which Debian 12 has only among its backports."""
    if debian.system_suite() != "bookworm":
        return {}
    suite = "bookworm-backports"

    def make(out: Path, scratch: Path) -> None:
        debian.Archive(scratch, "arm64", [suite]).unpack("meson", out)

    meson = cache.piece("meson", [suite], make)
    return {"PYTHONPATH": str(meson / "usr/lib/python3/dist-packages"),
            "PATH": f"{meson}/usr/bin:{os.environ['PATH']}"}


def binary() -> Path:
    series = sources.patches(PATCHES)

    def make(out: Path, scratch: Path) -> None:
        pristine = _pristine()
        env = {**_meson_environment(), **ccache_environment(scratch)}
        tree, build = scratch / "src", scratch / "build"
        build.mkdir()
        with step("building QEMU", CPU_SECONDS / JOBS) as progress:
            sources.patched_copy(pristine, tree, series)
            shutil.copy(DEVICES, tree / "configs/devices/aarch64-softmmu/lab.mak")
            run(tree / "configure", f"--cc={with_ccache('gcc')}", *CONFIGURE, cwd=build, env=env)
            run("ninja", f"-j{JOBS}", PROGRAM, cwd=build, env=env, progress=progress)
        (build / PROGRAM).rename(out / PROGRAM)

    inputs: list[str | Path] = [debian.system_suite(), platform.machine(), SUITE, *CONFIGURE,
                                DEVICES, *series]
    return cache.piece("qemu", inputs, make) / PROGRAM
