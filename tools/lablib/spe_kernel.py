# SPDX-License-Identifier: Apache-2.0
"""The host kernel of arm64-spe: Debian's source, our KVM patches, and a small configuration."""

import re
from pathlib import Path

from . import CHECKOUT, LABLIB, cache, debian, sources
from .machines import ARM64
from .report import LabError
from .steps import JOBS, ccache_environment, run, step, with_ccache
from .stock import KERNEL_SERIES

PACKAGE = f"linux-source-{KERNEL_SERIES}"
PATCHES = CHECKOUT / "kvm/host/patches"
FRAGMENT = LABLIB / "host.config"
DEBUG_FRAGMENT = LABLIB / "debug.config"
MAKE = ["make", "ARCH=arm64", f"CROSS_COMPILE={ARM64.triplet}-", "KBUILD_BUILD_USER=vmm",
        "KBUILD_BUILD_HOST=lab"]
CPU_SECONDS = 480
DEBUG_CPU_SECONDS = 900
OUTPUT_LINES = 1400


def pristine() -> Path:
    def make(out: Path, scratch: Path) -> None:
        with step("fetching the kernel's source", 40):
            debian.Archive.of_system(scratch / "apt", ARM64.debian).unpack(PACKAGE, scratch)
            run("tar", "-x", "--no-same-owner", "--strip-components=1", "-C", out,
                "-I", "xz -T0", "-f", scratch / f"usr/src/{PACKAGE}.tar.xz")

    return cache.piece("linux-pristine", [debian.system_suite(), PACKAGE], make)


def source() -> Path:
    series = sources.patches(PATCHES)
    return cache.piece("linux-patched", [debian.system_suite(), PACKAGE, *series],
                       lambda out, _scratch: sources.patched_copy(pristine(), out, series))


def _settings(config: Path) -> dict[str, str]:
    text = re.sub(r"(?m)^# (CONFIG_\w+) is not set$", r"\1=n", config.read_text())
    return dict(re.findall(r"(?m)^(CONFIG_\w+)=(.*)$", text))


def _configure(tree: Path, make: list[str], fragments: list[Path]) -> None:
    config = tree / ".config"
    run(*make, "tinyconfig", cwd=tree)
    run("scripts/kconfig/merge_config.sh", "-m", config, *fragments, cwd=tree)
    run(*make, "olddefconfig", cwd=tree)
    actual = _settings(config)
    for fragment in fragments:
        lost = [f"{name}={value}" for name, value in _settings(fragment).items()
                if actual.get(name, "n") != value]
        if lost:
            raise LabError(f"the kernel's configuration dropped {', '.join(lost)}",
                           f"add what they depend on to {fragment.relative_to(CHECKOUT)}")


def image(debug: bool = False) -> Path:
    series = sources.patches(PATCHES)
    fragments = [FRAGMENT, DEBUG_FRAGMENT] if debug else [FRAGMENT]
    seconds = DEBUG_CPU_SECONDS if debug else CPU_SECONDS

    def build(out: Path, tree: Path) -> None:
        original = pristine()
        make = [*MAKE, f"-j{JOBS}", f"CC={with_ccache(f'{ARM64.triplet}-gcc')}"]
        with step("building the host kernel", seconds / JOBS, OUTPUT_LINES) as progress:
            sources.patched_copy(original, tree, series)
            _configure(tree, make, fragments)
            run(*make, "Image", cwd=tree, env=ccache_environment(tree), progress=progress)
        for name in ("arch/arm64/boot/Image", "System.map", ".config"):
            (tree / name).rename(out / Path(name).name.lstrip("."))

    inputs: list[str | Path] = [debian.system_suite(), PACKAGE, *MAKE, *fragments, *series]
    return cache.piece("debug-kernel" if debug else "host-kernel", inputs, build) / "Image"
