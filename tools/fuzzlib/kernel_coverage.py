# SPDX-License-Identifier: Apache-2.0
"""Which of the lines that the host patches add were run, by the kernel's gcov."""

import difflib
import json
import shutil
import tempfile
from pathlib import Path

from lablib import spe_kernel
from lablib.machines import ARM64
from lablib.steps import run
from lablib.stock import KERNEL_SERIES

# For the lab's shell. The files have no size, so only cat can copy them.
COLLECT = """mkdir counts
find /sys/kernel/debug/gcov -name '*.gcda' 2>/dev/null | while read -r file; do
    mkdir -p "counts${file%/*}"
    cat "$file" >"counts$file"
done"""


def added_lines(before: str, after: str) -> set[int]:
    """The numbers, in `after`, of the lines that are new or changed."""
    matcher = difflib.SequenceMatcher(None, before.splitlines(), after.splitlines())
    return {index + 1 for tag, _, _, start, end in matcher.get_opcodes() if tag != "equal"
            for index in range(start, end)}


def _counts(file: Path, notes: Path, data: Path) -> dict[int, int]:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(notes / file.with_suffix(".gcno"), scratch)
        copy = shutil.copy(data, scratch)
        output = run(f"{ARM64.triplet}-gcov", "--json-format", "--stdout", copy, cwd=Path(scratch))
    counts: dict[int, int] = {}
    for source in json.loads(output[output.index("{"):])["files"]:
        if source["file"].endswith(str(file)):
            for line in source["lines"]:
                counts[line["line_number"]] = counts.get(line["line_number"], 0) + line["count"]
    return counts


def measure(notes: Path, collected: Path) -> dict[Path, dict[int, bool]]:
    """For each file, whether each added line of code ran in any boot collected below there."""
    before, after = spe_kernel.pristine(), spe_kernel.source()
    result: dict[Path, dict[int, bool]] = {}
    for file in spe_kernel.changed_c_files(KERNEL_SERIES):
        old = (before / file).read_text() if (before / file).exists() else ""
        added = added_lines(old, (after / file).read_text())
        lines = result[file] = {}
        for data in collected.rglob(str(file.with_suffix(".gcda"))):
            for number, count in _counts(file, notes, data).items():
                if number in added:
                    lines[number] = lines.get(number, False) or count > 0
    return result


def report(coverage: dict[Path, dict[int, bool]]) -> str:
    rows = []
    for file, lines in coverage.items():
        missed = " ".join(str(number) for number in sorted(lines) if not lines[number])
        rows.append(f"  {str(file):<36}{sum(lines.values()):>4} of {len(lines):<4}"
                    + (f" not run: {missed}" if missed else ""))
    ran = sum(sum(lines.values()) for lines in coverage.values())
    total = sum(len(lines) for lines in coverage.values())
    return "\n".join([f"line coverage of the host patches: {100 * ran / total:.1f}% "
                      f"({ran} of {total})", *(row.rstrip() for row in rows)])
