# SPDX-License-Identifier: Apache-2.0
"""Runs each case beside its baseline, interleaved, and prints a Markdown table."""

import argparse
import importlib
import os
import platform
import re
import sys
import time
from pathlib import Path

from . import table
from .harness import CASES, Bench, Case, Failure, Skip


def load_cases() -> None:
    for path in sorted(Path(__file__).parent.glob("case_*.py")):
        importlib.import_module(f"{__package__}.{path.stem}")


def parse_arguments() -> argparse.Namespace:
    cases = "\n".join(f"  {name:14}{case.summary}" for name, case in CASES.items())
    parser = argparse.ArgumentParser(
        prog="tools/bench", description=__doc__, epilog=f"cases:\n{cases}",
        formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--quick", action="store_true",
                        help="one short round: enough to see that a case works, not to measure")
    parser.add_argument("name", nargs="*", help="a case, 'native' or 'lab'; by default all")
    arguments = parser.parse_args()
    for name in set(arguments.name) - {"native", "lab", *CASES}:
        parser.error(f"there is no case {name!r}; choose from native, lab, {', '.join(CASES)}")
    return arguments


def is_chosen(case: Case, names: list[str]) -> bool:
    return not names or case.name in names or ("lab" if case.emulated else "native") in names


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs, "
            f"Linux {platform.release()}, load {os.getloadavg()[0]:.1f} at the start")


def run(case: Case, bench: Bench) -> bool:
    """Print the rows of a case as they come. Returns whether it worked."""
    start = time.monotonic()
    try:
        for row in case.measure(bench):
            print(table.line(case, row), flush=True)
    except Skip as why:
        print(table.absent(case, f"skipped: {why}"), flush=True)
    except (Failure, OSError) as error:
        print(table.absent(case, "failed"), flush=True)
        print(f"bench: {case.name}: {error}", file=sys.stderr)
        bench.close()
        return False
    if not sys.stdout.isatty():
        print(f"bench: {case.name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return True


def main() -> int:
    load_cases()
    arguments = parse_arguments()
    cases = [case for case in CASES.values() if is_chosen(case, arguments.name)]
    print(f"{machine()}.\n\n{table.HEADER}", flush=True)
    with Bench(arguments.build.resolve(), arguments.quick) as bench:
        worked = [run(case, bench) for case in sorted(cases, key=lambda case: case.emulated)]
    return 0 if all(worked) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
