# SPDX-License-Identifier: Apache-2.0
"""Which lines of the product the corpus reaches."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import ROOT, FuzzError, libfuzzer
from .build import COVERAGE
from .campaign import gather, scratch_folder
from .targets import Target

# With no TARGET: pin/ and the walkers, and the targets that are aimed at them
FILES = ("pin/*.c", "arch/*/mmu*.c", "arch/arm64/spe/buffer.c", "arch/x86/pebs/store.c")
TARGETS = ("pin", "host_budget", "walk_arm64", "walk_x86")
LEAST_PERCENT = 95


def _llvm(*argv: str | Path) -> str:
    result = subprocess.run(argv, cwd=COVERAGE.directory, capture_output=True, text=True,
                            check=False)
    if result.returncode:
        raise FuzzError(f"{argv[0]} failed", "it must be of the same version as clang",
                        result.stderr)
    return result.stdout


def _profile(target: Target, scratch: Path) -> Path:
    folder = scratch / target.name
    run = libfuzzer.run(COVERAGE.program(target),
                        [*target.flags(), "-runs=0", gather(target, folder / "all")],
                        folder, environment={"LLVM_PROFILE_FILE": str(folder / "profile")})
    if run.failed:
        raise FuzzError(f"an input of {target.name} fails",
                        f"find it with: tools/fuzz {target.name}", run.log)
    return folder / "profile"


def _row(name: str, covered: int, count: int) -> None:
    print(f"{name:32} {covered:5} of {count:5} lines {100 * covered / count:6.1f}%")


def report(targets: Sequence[Target], files: Sequence[Path]) -> float:
    """Print a table of `files`, or of all that `targets` reach. Returns the total, in percent."""
    COVERAGE.make(targets)
    with scratch_folder() as scratch:
        _llvm("llvm-profdata", "merge", "-o", scratch / "merged",
              *(_profile(target, scratch) for target in targets))
        common = [f"-instr-profile={scratch / 'merged'}", "-ignore-filename-regex=tests/|/usr/",
                  COVERAGE.program(targets[0]),
                  *(f"-object={COVERAGE.program(target)}" for target in targets[1:])]
        summary = json.loads(_llvm("llvm-cov", "export", "-summary-only", *map(str, common)))
        lines = {(COVERAGE.directory / file["filename"]).resolve(): file["summary"]["lines"]
                 for file in summary["data"][0]["files"]}
        files = files or [path for path in lines if lines[path]["covered"]]
        if missing := [str(path) for path in files if path not in lines]:
            raise FuzzError(f"no target links {', '.join(missing)}", "give it a target")
        listing = COVERAGE.directory / "lines.txt"
        listing.write_text(_llvm("llvm-cov", "show", *map(str, common)))

    for path in files:
        _row(str(path.relative_to(ROOT)), lines[path]["covered"], lines[path]["count"])
    covered, count = (sum(lines[path][key] for path in files) for key in ("covered", "count"))
    _row("total", covered, count)
    print(f"The count of each line is in {listing}")
    return float(100 * covered / count)


def report_pins(targets: Sequence[Target]) -> bool:
    files = [path for pattern in FILES for path in sorted(ROOT.glob(pattern))]
    if report([target for target in targets if target.name in TARGETS], files) >= LEAST_PERCENT:
        return True
    print(f"That is below {LEAST_PERCENT}%.")
    return False
