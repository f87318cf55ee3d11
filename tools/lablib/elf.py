# SPDX-License-Identifier: Apache-2.0
"""Finding the shared libraries that programs need, for any architecture."""

import re
from collections.abc import Iterable
from pathlib import Path

from .report import LabError
from .steps import run


def libraries(programs: Iterable[Path], directory: Path,
              present: Iterable[str] = ()) -> list[Path]:
    """What `programs` load from `directory`, directly or not, beyond the names in `present`."""
    known = set(present)
    found: list[Path] = []
    pending = [program for program in programs if _is_elf(program)]
    while pending:
        dynamic = run("readelf", "--dynamic", *pending)
        names = set(re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic)) - known
        known |= names
        pending = [directory / name for name in sorted(names)]
        for library in pending:
            if not library.exists():
                raise LabError(f"a program needs {library.name}, which the lab does not have",
                               "add its package to LIBRARIES in tools/lablib/stock.py")
        found += pending
    return found


def _is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
