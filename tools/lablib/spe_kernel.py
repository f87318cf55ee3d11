# SPDX-License-Identifier: Apache-2.0
"""The host kernel of arm64-spe: Debian's source, our KVM patches, and a small configuration."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import CHECKOUT, LABLIB, cache, debian, sources
from .machines import ARM64
from .report import LabError
from .steps import JOBS, ccache_environment, run, step, with_ccache
from .stock import KERNEL_SERIES

# Backports move on, so only the long tests may need this one.
NEWEST_SERIES = "7.3"
BACKPORTS = "trixie-backports"
PATCHES = {KERNEL_SERIES: CHECKOUT / "kvm/host/patches",
           NEWEST_SERIES: CHECKOUT / f"kvm/host/patches-{NEWEST_SERIES}"}
PAGE_SIZES = ("4K", "64K")
MAKE = ["make", "ARCH=arm64", f"CROSS_COMPILE={ARM64.triplet}-", "KBUILD_BUILD_USER=vmm",
        "KBUILD_BUILD_HOST=lab"]
CPU_SECONDS = 480
DEBUG_CPU_SECONDS = 900
OUTPUT_LINES = 1400
# What building a module takes from the tree of its kernel.
MODULE_BUILD_PARTS = ("Makefile", "Module.symvers", "include", "scripts", "arch/arm64/Makefile",
                      "arch/arm64/include")


@dataclass(frozen=True)
class Variant:
    series: str = KERNEL_SERIES
    pages: str = PAGE_SIZES[0]
    debug: bool = False

    @property
    def has_modules(self) -> bool:
        return self.debug or self.series != KERNEL_SERIES

    @property
    def fragments(self) -> list[Path]:
        wanted = {"host": True, KERNEL_SERIES: self.series == KERNEL_SERIES,
                  "64k": self.pages == "64K", "debug": self.debug, "modules": self.has_modules}
        return [LABLIB / f"{name}.config" for name in wanted if wanted[name]]


def _origin(series: str) -> list[str]:
    suite = debian.system_suite() if series == KERNEL_SERIES else BACKPORTS
    return [suite, f"linux-source-{series}"]


def pristine(series: str = KERNEL_SERIES) -> Path:
    suite, package = _origin(series)

    def make(out: Path, scratch: Path) -> None:
        with step(f"fetching the source of Linux {series}", 40):
            if series == KERNEL_SERIES:
                archive = debian.Archive.of_system(scratch / "apt", ARM64.debian)
            else:
                archive = debian.Archive(scratch / "apt", ARM64.debian, [suite])
            if package not in archive.names(package):
                raise LabError(f"Debian's {suite} no longer has {package}",
                               f"rebase {PATCHES[series].relative_to(CHECKOUT)} onto one of "
                               f"{', '.join(archive.names('linux-source-'))}")
            archive.unpack(package, scratch)
            run("tar", "-x", "--no-same-owner", "--strip-components=1", "-C", out,
                "-I", "xz -T0", "-f", scratch / f"usr/src/{package}.tar.xz")

    return cache.piece("linux-pristine", [suite, package], make)


def source(series: str = KERNEL_SERIES) -> Path:
    patches = sources.patches(PATCHES[series])
    return cache.piece("linux-patched", [*_origin(series), *patches],
                       lambda out, _scratch: sources.patched_copy(pristine(series), out, patches))


def changed_c_files(series: str) -> list[Path]:
    """The C files that the patches add or change, relative to the kernel's tree."""
    text = "".join(patch.read_text() for patch in sources.patches(PATCHES[series]))
    return sorted({Path(name) for name in re.findall(r"(?m)^\+\+\+ b/(\S+\.c)$", text)})


def _settings(config: Path) -> dict[str, str]:
    text = re.sub(r"(?m)^# (CONFIG_\w+) is not set$", r"\1=n", config.read_text())
    return dict(re.findall(r"(?m)^(CONFIG_\w+)=(.*)$", text))


def _configure(tree: Path, make: list[str], fragments: list[Path]) -> None:
    config = tree / ".config"
    run(*make, "tinyconfig", cwd=tree)
    run("scripts/kconfig/merge_config.sh", "-m", config, *fragments, cwd=tree)
    run(*make, "olddefconfig", cwd=tree)
    actual = _settings(config)
    wanted = {name: value for path in fragments for name, value in _settings(path).items()}
    lost = [f"{name}={value}" for name, value in wanted.items() if actual.get(name, "n") != value]
    if lost:
        raise LabError(f"the kernel's configuration dropped {', '.join(lost)}",
                       f"add what they depend on to {fragments[0].relative_to(CHECKOUT)}")


def _count_lines_of(tree: Path, files: list[Path]) -> None:
    """Have gcov instrument these files alone."""
    for file in files:
        makefile = tree / file.parent / "Makefile"
        text = makefile.read_text()
        makefile.unlink()  # It is a hard link into the pristine tree.
        makefile.write_text(f"{text}GCOV_PROFILE_{file.stem}.o := y\n")


def image(variant: Variant = Variant()) -> Path:
    """System.map lies beside the image.

    So do gcov's notes for a debug kernel, in notes/, and what modules are built with, in build/.
    """
    patches = sources.patches(PATCHES[variant.series])
    seconds = DEBUG_CPU_SECONDS if variant.debug else CPU_SECONDS
    counted = changed_c_files(variant.series) if variant.debug else []
    targets = ["Image", "modules"] if variant.has_modules else ["Image"]

    def build(out: Path, tree: Path) -> None:
        original = pristine(variant.series)
        make = [*MAKE, f"-j{JOBS}", f"CC={with_ccache(f'{ARM64.triplet}-gcc')}"]
        with step("building the host kernel", seconds / JOBS, OUTPUT_LINES) as progress:
            sources.patched_copy(original, tree, patches)
            _count_lines_of(tree, counted)
            _configure(tree, make, variant.fragments)
            run(*make, *targets, cwd=tree, env=ccache_environment(tree), progress=progress)
        for name in ("arch/arm64/boot/Image", "System.map", ".config"):
            (tree / name).rename(out / Path(name).name.lstrip("."))
        for file in counted:
            (out / "notes" / file.parent).mkdir(parents=True, exist_ok=True)
            shutil.copy(tree / file.with_suffix(".gcno"), out / "notes" / file.parent)
        for name in MODULE_BUILD_PARTS if variant.has_modules else ():
            (out / "build" / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).rename(out / "build" / name)

    name = "-".join(["debug-kernel" if variant.debug else "host-kernel", variant.series,
                     variant.pages])
    inputs: list[str | Path] = [*_origin(variant.series), *MAKE, *variant.fragments, *patches]
    return cache.piece(name, inputs, build) / "Image"
