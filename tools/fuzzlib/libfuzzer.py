# SPDX-License-Identifier: Apache-2.0
"""Runs a libFuzzer program, and follows what it prints."""

import os
import re
import resource
import subprocess
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lablib import steps

from . import say

PROGRESS_SECONDS = 10
STATUS = re.compile(r"#(\d+)\s+\w+\s+cov: (\d+) .*corp: (\d+)/")
EXECUTIONS = re.compile(r"stat::number_of_executed_units: (\d+)")
ARTIFACT = re.compile(r"Test unit written to (.*/(?:crash|leak|timeout|oom)-\w+)$")
# The most telling first
CAUSES = (r"^finding: (.*)", r"(runtime error: .*)", r"(Assertion .* failed)", r"^SUMMARY: (.*)")
SANITIZERS = {"ASAN_OPTIONS": "detect_leaks=1:allocator_may_return_null=1:quarantine_size_mb=16",
              "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"}


@dataclass
class Run:
    failed: bool = False
    executions: int = 0
    edges: int = 0
    inputs: int = 0
    seconds: float = 0
    cpu_seconds: float = 0
    artifact: Path | None = None
    log: str = ""  # its last lines, without those of progress

    def cause(self) -> str:
        found = (re.search(pattern, self.log, re.M) for pattern in CAUSES)
        return next((match[1] for match in found if match), "it died")

    def effort(self) -> str:
        return f"{self.executions:,} executions, {self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU s"

    def figures(self) -> str:
        return f"{self.effort()}, {self.edges} edges, {self.inputs} inputs"


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(program: Path, arguments: Sequence[str | Path], scratch: Path, title: str = "",
        environment: Mapping[str, str] | None = None) -> Run:
    """Run it in `scratch`, where it leaves its artifacts. With a `title`, show its progress."""
    result = Run()
    lines: deque[str] = deque(maxlen=200)
    start = shown = time.monotonic()
    cpu_start = _children_cpu_seconds()
    argv: list[str | Path] = [program, "-print_final_stats=1", "-print_funcs=0",
                              f"-artifact_prefix={scratch}/", *arguments]
    with subprocess.Popen(steps.tied(argv, "KILL"), cwd=scratch, text=True, errors="replace",
                          env={**SANITIZERS, **os.environ, "TMPDIR": str(scratch),
                               **(environment or {})},
                          stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE) as process:
        assert process.stderr
        try:
            for line in process.stderr:
                if match := STATUS.match(line):
                    result.executions, result.edges, result.inputs = map(int, match.groups())
                elif match := EXECUTIONS.match(line):
                    result.executions = int(match[1])
                elif match := ARTIFACT.search(line):
                    result.artifact = Path(match[1])
                elif not line.startswith(("INFO:", "stat::", "#", '"')):
                    lines.append(line)
                if title and time.monotonic() - shown >= PROGRESS_SECONDS:
                    shown = time.monotonic()
                    say(f"{title}: {shown - start:.0f} s, {result.executions:,} executions, "
                        f"{result.edges} edges, {result.inputs} inputs")
        except BaseException:
            process.kill()
            raise
    result.failed = process.returncode != 0
    result.seconds = time.monotonic() - start
    result.cpu_seconds = _children_cpu_seconds() - cpu_start
    result.log = "".join(lines)
    return result
