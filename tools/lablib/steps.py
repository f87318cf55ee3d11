# SPDX-License-Identifier: Apache-2.0
"""Running the programs that make things, and telling how long that will take."""

import os
import re
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from .report import LabError, say, tail

JOBS = len(os.sched_getaffinity(0))
REPORT_INTERVAL = 20
NINJA_STATUS = re.compile(r"\[(\d+)/(\d+)\] ")

show_progress = False


def note(text: str) -> None:
    if show_progress:
        say(text)


class Step:
    """Estimates the time left: from a guess at first, then from the rate of progress."""

    def __init__(self, title: str, seconds: float, lines: int) -> None:
        self._title = title
        self._seconds = seconds
        self._lines = lines
        self._start = time.monotonic()
        self._done = 0.0

    def count(self, line: str) -> None:
        """Take a line of a build's output as a measure of progress."""
        if status := NINJA_STATUS.match(line):
            self._done = int(status[1]) / int(status[2])
        elif self._lines:
            self._done = min(self._done + 1 / self._lines, 1)

    def report(self) -> None:
        elapsed = time.monotonic() - self._start
        left = self._seconds - elapsed
        if self._done > 0.1:
            left = elapsed * (1 - self._done) / self._done
        amount = f"{round(left / 60)} min" if left > 90 else f"{max(5, round(left / 5) * 5)} s"
        note(f"{self._title}: about {amount} left")


@contextmanager
def step(title: str, seconds: float, lines: int = 0) -> Iterator[Step]:
    """Report on work that should take `seconds` and, if known, print that many `lines`."""
    current = Step(title, seconds, lines)
    finished = threading.Event()

    def keep_reporting() -> None:
        while not finished.wait(REPORT_INTERVAL):
            current.report()

    current.report()
    reporter = threading.Thread(target=keep_reporting)
    reporter.start()
    try:
        yield current
    finally:
        finished.set()
        reporter.join()


def tied(argv: Sequence[str | Path], signal: str) -> list[str]:
    """`argv` as a command that gets `signal` when we die, however we die."""
    return ["setpriv", "--pdeathsig", signal, "--", *map(str, argv)]


def run(*argv: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None,
        progress: Step | None = None, cure: str = "fix the error above and try again") -> str:
    """Run a program quietly and return its output, which is shown only if it fails."""
    lines = []
    with subprocess.Popen(tied(argv, "TERM"), cwd=cwd,
                          env={**os.environ, "LC_ALL": "C.UTF-8", **(env or {})},
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace") as process:
        assert process.stdout
        try:
            for line in process.stdout:
                lines.append(line)
                if progress:
                    progress.count(line)
        except BaseException:
            process.terminate()
            raise
    output = "".join(lines)
    if process.returncode:
        command = shlex.join(map(str, argv))
        raise LabError(f"`{command}` failed with status {process.returncode}", cure,
                       tail(output, 60))
    return output


def with_ccache(compiler: str) -> str:
    return f"ccache {compiler}" if shutil.which("ccache") else compiler


def ccache_environment(base: Path) -> dict[str, str]:
    """Let builds in different directories share their objects, and preprocess a new file once."""
    return {"CCACHE_BASEDIR": str(base), "CCACHE_NOHASHDIR": "1", "CCACHE_DEPEND": "1"}
