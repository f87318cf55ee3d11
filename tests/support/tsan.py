# SPDX-License-Identifier: Apache-2.0
"""The build under ThreadSanitizer. Nothing is suppressed."""

import ctypes
import fcntl
import os
import platform
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-tsan"

UNITS = ["blk", "command", "helper", "library", "pool_threads"]
# What the classes of tests/dist/test_tsan.py run. Nothing else is built.
PROGRAMS = ["lab-embedder", "lab-library", "race"]
X86_GUESTS = ["lab-x86-pebs", "x86-probe-64", "x86-probe-multiboot", "x86-probe-pvh",
              "x86-snapshot", "x86-split"]

ADDR_NO_RANDOMIZE = 0x0040000


class BuildError(Exception):
    pass


def _run(*argv: str | Path) -> None:
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, errors="replace", check=False)
    if result.returncode:
        raise BuildError(result.stdout)


def _build() -> None:
    names = PROGRAMS + X86_GUESTS * (platform.machine() == "x86_64")
    names += [f"unit-{name}" for name in UNITS]
    BUILD.mkdir(exist_ok=True)
    with open(BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (BUILD / "build.ninja").exists():
            # GCC warns that it cannot follow fences. Ours order guest RAM for the guest's sake.
            _run("meson", "setup", BUILD, ROOT, "-Db_sanitize=thread", "-Db_lundef=false",
                 "-Dtests=true", "-Doptimization=1", "-Dwerror=false")
        _run("ninja", "-C", BUILD, "vmm", *(f"tests/{name}" for name in names))


@contextmanager
def environment() -> Iterator[Path]:
    """Inside, tests find the sanitized programs, and the first report ends one with status 66."""
    _build()
    personality = ctypes.CDLL(None).personality
    before = personality(0xffffffff)
    # GCC 12's runtime cannot find room for its shadow where addresses have 32 random bits.
    personality(before | ADDR_NO_RANDOMIZE)
    try:
        with mock.patch.dict(os.environ, VMM_BUILD=str(BUILD), CYCLES="50",
                             TSAN_OPTIONS="halt_on_error=1:second_deadlock_stack=1"):
            yield BUILD
    finally:
        personality(before)
