# SPDX-License-Identifier: Apache-2.0
"""What a process of this machine costs."""

import os
import re
import select
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .harness import KIB, Failure

Word = str | int | float | Path
Process = subprocess.Popen[bytes]

PATIENCE = 120  # seconds


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float  # of all threads, in user and kernel mode
    output: str


def run(*command: Word, status: int = 0) -> Usage:
    """Run a command to its end, which must come with that status."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        start = time.perf_counter()
        pid = os.posix_spawnp(words[0], words, os.environ, file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            *((os.POSIX_SPAWN_DUP2, output.fileno(), fd) for fd in (1, 2))])
        _, how, usage = os.wait4(pid, 0)
        wall = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    if (code := os.waitstatus_to_exitcode(how)) != status:
        raise Failure(f"{shlex.join(words)} ended with status {code}\n{text}")
    return Usage(wall, usage.ru_utime + usage.ru_stime, text)


@contextmanager
def started(*command: Word) -> Iterator[Process]:
    """Keep a command running, with a pipe for its output."""
    with subprocess.Popen([str(word) for word in command], bufsize=0, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def first_output(process: Process) -> bytes:
    assert process.stdout
    waiting = select.poll()
    waiting.register(process.stdout)
    output = process.stdout.read(4096) if waiting.poll(1000 * PATIENCE) else b""
    if not output:
        raise Failure(f"{process.args!r} said nothing")
    return output


def cpu_so_far(process: Process) -> float:
    """Python has no clock_getcpuclockid(). This is the number that it gives on Linux."""
    return time.clock_gettime(~process.pid << 3 | 2)


def private_bytes(process: Process, ram: int) -> int:
    """Resident memory that no other process maps, less the guest's RAM, which has that size."""
    fields = r"^Size: +(\d+).*?^Private_Clean: +(\d+).*?^Private_Dirty: +(\d+)"
    text = Path(f"/proc/{process.pid}/smaps").read_text()
    mappings = [(KIB * int(size), KIB * (int(clean) + int(dirty)))
                for size, clean, dirty in re.findall(fields, text, re.M | re.S)]
    if [size for size, _ in mappings].count(ram) != 1:
        raise Failure(f"cannot tell which mapping of {process.args!r} is the guest's RAM")
    return sum(private for size, private in mappings if size != ram)


def system_calls(*command: Word) -> int:
    with tempfile.NamedTemporaryFile("r") as summary:
        run("strace", "--follow-forks", "--summary-only", "--summary-columns=calls,name",
            "--output", summary.name, *command)
        return int(summary.read().split()[-2])
