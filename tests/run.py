# SPDX-License-Identifier: Apache-2.0
"""Runs the unit test programs and the system tests, a class at a time on each CPU."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
import traceback
import unittest
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

SYSTEM = Path(__file__).resolve().parent / "system"
sys.path.insert(0, str(SYSTEM))
sys.dont_write_bytecode = True

import tsan  # noqa: E402

RECAP = 1500  # characters of each failure that are repeated at the end


def run_program(path):
    result = subprocess.run([path], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            errors="replace", timeout=300, check=False,
                            env={**os.environ, "ASAN_OPTIONS": "detect_leaks=1"})
    counts = Counter(passed=result.stdout.count("[       OK ]"))
    counts["skipped"] = len(set(re.findall(r"\[  SKIPPED \] (\w+)$", result.stdout, re.M)))
    if result.returncode or not counts.total():
        failed = set(re.findall(r"\[  FAILED  \] (\w+)$", result.stdout, re.M))
        counts["failed"] = len(failed) or 1
    return counts, result.stdout if counts["failed"] or counts["skipped"] else ""


def run_class(name):
    # The leak checker traces the process, which the sandbox forbids. lab-library counts for itself.
    os.environ["ASAN_OPTIONS"] = "detect_leaks=0"
    suite = unittest.defaultTestLoader.loadTestsFromName(name)
    total = suite.countTestCases()
    result = unittest.TestResult()
    suite.run(result)
    problems = result.failures + result.errors
    # A class whose set-up fails or skips runs none of its tests, and they all count.
    if not result.testsRun:
        counts = Counter({"failed" if problems else "skipped": total})
    else:
        failed = len({getattr(test, "test_case", test).id() for test, _ in problems})
        counts = Counter(failed=failed, skipped=len(result.skipped))
        counts["passed"] = max(total - counts.total(), 0)
    return counts, "".join([f"FAILED {test}\n{trace}\n" for test, trace in problems] +
                           [f"  skipped {test}: {why}\n" for test, why in result.skipped])


def run_threaded(name):
    try:
        with tsan.environment() as build:
            if name.startswith("unit."):
                return run_program(build / "tests" / name.replace(".", "-"))
            return run_class(name)
    except tsan.BuildError as error:
        return Counter(failed=1), str(error)


def timed(function, argument):
    start = time.monotonic()
    try:
        result = function(argument)
    except subprocess.TimeoutExpired as error:
        result = Counter(failed=1), f"{(error.output or b'').decode(errors='replace')}{error}\n"
    except (Exception, SystemExit):
        result = Counter(failed=1), traceback.format_exc()
    return *result, time.monotonic() - start


def heed_signals():
    """Tests send these, and vmm would go on ignoring what nohup or a shell's & has ignored."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            # Unlike SIG_IGN, a handler does not survive an exec.
            signal.signal(number, lambda *_: None)


def system_classes():
    for path in sorted(SYSTEM.glob("test_*.py")):
        for suite in unittest.defaultTestLoader.loadTestsFromModule(__import__(path.stem)):
            for test in list(suite)[:1]:
                yield f"{path.stem}.{type(test).__name__}", getattr(test, "SECONDS", 0)


def summary(counts):
    return ", ".join(f"{counts[kind]} {kind}" for kind in ("passed", "failed", "skipped"))


def main():
    parser = argparse.ArgumentParser(prog="tools/test", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("pattern", nargs="*", help="run only what has one of these in its name")
    arguments = parser.parse_args()
    os.environ["VMM_BUILD"] = str(arguments.build.resolve())
    heed_signals()

    jobs = [(f"unit.{path.name.removeprefix('unit-')}", run_program, path)
            for path in sorted(arguments.build.glob("tests/unit-*")) if path.is_file()]
    jobs += [(name, run_class, name)
             for name, _ in sorted(system_classes(), key=lambda item: -item[1])]
    jobs += [(re.sub(r"^(unit\.|test_|tsan_)", "tsan.", name), run_threaded, name)
             for name in tsan.THREADED]
    jobs = [job for job in jobs if any(word in job[0] for word in arguments.pattern or [""])]
    if not jobs:
        parser.error("no test has such a name")

    total, failures = Counter(), []
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        names = {pool.submit(timed, function, argument): name for name, function, argument in jobs}
        for future in as_completed(names):
            counts, details, seconds = future.result()
            line = (f"{'FAIL' if counts['failed'] else 'ok  '} {names[future]} "
                    f"({counts.total()} tests, {seconds:.0f} s)\n")
            print(line + details, end="", flush=True)
            if counts["failed"]:
                failures.append(line + details[-RECAP:])
            total += counts
    if failures:
        print("\nWhat failed, once more:", *failures, sep="\n")
    print(summary(total))
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
