# SPDX-License-Identifier: Apache-2.0
"""Building this checkout for a lab machine."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import CHECKOUT, cache, stock
from .machines import Architecture
from .steps import run, step, with_ccache

CURE = "fix the build, or pass --no-vmm to run without vmm"


def _cross_file(architecture: Architecture) -> str:
    sysroot = stock.sysroot(architecture)
    triplet = architecture.triplet
    compiler = [*with_ccache(f"{triplet}-gcc").split(), f"--sysroot={sysroot}"]
    return f"""\
[binaries]
c = {compiler}
ar = '{triplet}-ar'
strip = '{triplet}-strip'
objcopy = '{triplet}-objcopy'
pkgconfig = 'pkg-config'
pkg-config = 'pkg-config'

[properties]
needs_exe_wrapper = true
sys_root = '{sysroot}'
pkg_config_libdir = ['{sysroot}/usr/lib/{triplet}/pkgconfig', '{sysroot}/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = '{architecture.gnu}'
cpu = '{architecture.gnu}'
endian = 'little'
"""


def _configure(build: Path, cross: str) -> None:
    """Start afresh: meson reads a cross file only once."""
    for entry in build.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    (build / "cross.ini").write_text(cross)
    run("meson", "setup", "--buildtype=debugoptimized", "--cross-file", build / "cross.ini",
        build, CHECKOUT, cure=CURE)


def _is_configured(build: Path, cross: str) -> bool:
    return ((build / "build.ninja").exists() and (build / "cross.ini").exists()
            and (build / "cross.ini").read_text() == cross)


@contextmanager
def programs(architecture: Architecture, static: bool = False) -> Iterator[list[Path]]:
    """Bring the build up to date, and lend out vmm and the test programs under its lock."""
    build = CHECKOUT / f"build-lab-{architecture.name}"
    # A build directory holds absolute paths, so a checkout that has moved needs a new one.
    cross = f"# For {CHECKOUT}\n{_cross_file(architecture)}"
    with cache.locked(build, "vmm"):
        if _is_configured(build, cross):
            run("ninja", "-C", build, cure=CURE)
        else:
            with step(f"building vmm for {architecture.name}", 20) as progress:
                _configure(build, cross)
                run("ninja", "-C", build, progress=progress, cure=CURE)
        if static and not (build / "vmm-static").exists():
            run("meson", "configure", "-Dstatic=true", build, cure=CURE)
            run("ninja", "-C", build, cure=CURE)
        tests = [path for path in sorted(build.glob("tests/lab-*"))
                 if path.is_file() and os.access(path, os.X_OK)]
        yield [build / "vmm", *tests] + [build / "vmm-static"] * static
