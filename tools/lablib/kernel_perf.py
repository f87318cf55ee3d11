# SPDX-License-Identifier: Apache-2.0
"""The perf of the lab's kernel series, beside the perf of the system's Debian release."""

from pathlib import Path

from . import LABLIB, cache, cpio, debian, elf, initrd
from .machines import Architecture
from .report import LabError
from .steps import run, step
from .stock import KERNEL_SERIES

PROGRAM = f"perf_{KERNEL_SERIES}"
# For each release, where that perf is built against the release's own libraries
SUITES = {"bookworm": "bookworm-backports", "trixie": "trixie"}


def layer(architecture: Architecture) -> Path:
    """An archive of /usr/bin/perf_6.12, and of the libraries that the guest's initramfs lacks."""
    present = initrd.guest(architecture).with_name("libraries")
    system = debian.system_suite()

    def make(out: Path, scratch: Path) -> None:
        tree = scratch / "tree"
        with step(f"fetching Debian's perf {KERNEL_SERIES} for {architecture.debian}", 20):
            suites = sorted({system, f"{system}-security", SUITES[system]})
            source = debian.Archive(scratch / "apt", architecture.debian, suites)
            source.unpack_with_dependencies([f"linux-perf/{SUITES[system]}"], tree)
        package = next(scratch.glob("apt/archives/linux-perf_*.deb"))
        version = run("dpkg-deb", "--field", package, "Version").strip()
        if not version.startswith(f"{KERNEL_SERIES}."):
            raise LabError(f"{SUITES[system]} has perf {version}, and not {KERNEL_SERIES}",
                           "name another suite in tools/lablib/kernel_perf.py")

        perf = tree / "usr/bin/perf"
        libraries = elf.libraries([perf], tree / "usr/lib" / architecture.triplet,
                                  present.read_text().split())
        with (out / "cpio").open("wb") as file:
            archive = cpio.Archive(file)
            archive.file(f"usr/bin/{PROGRAM}", perf, 0o755)
            for library in libraries:
                archive.file(f"lib/{architecture.triplet}/{library.name}", library, 0o755)
            archive.finish()

    inputs: list[str | Path] = [system, PROGRAM, present, LABLIB / "kernel_perf.py"]
    return cache.piece(f"kernel-perf-{architecture.name}", inputs, make) / "cpio"
