# SPDX-License-Identifier: Apache-2.0
"""Patched source trees, made cheaply from cached pristine ones."""

from pathlib import Path

from . import CHECKOUT
from .report import LabError
from .steps import run


def patches(directory: Path) -> list[Path]:
    found = sorted(directory.glob("*.patch"))
    if not found:
        raise LabError(f"there are no patches in {directory}", "restore them from git")
    return found


def patched_copy(pristine: Path, tree: Path, series: list[Path]) -> None:
    """The copy is of hard links: patch replaces a file, and never writes into it."""
    run("cp", "-alT", pristine, tree)
    for patch in series:
        run("patch", "-p1", "--batch", "--forward", "--no-backup-if-mismatch", "-i", patch,
            cwd=tree, cure=f"rebase {patch.relative_to(CHECKOUT)} onto {pristine}")
