# SPDX-License-Identifier: Apache-2.0
"""A shell on an emulated host, and guests there that stay up and take turns."""

import json
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from . import CHECKOUT
from .harness import Bench, Failure

QUIET = "quiet cryptomgr.notests rcupdate.rcu_cpu_stall_suppress=1"
VMM = f"vmm run --kernel /guest/kernel --append '{QUIET}'"
LIMIT = 1800  # seconds for one lab, however busy this machine is


def said(text: str, key: str) -> list[float]:
    """The numbers on the line that begins with =KEY."""
    found = re.search(rf"^={key} (.*)", text, re.M)
    if not found:
        raise Failure(f"nothing said ={key} in:\n{text}")
    return [float(word) for word in found[1].split()]


class Lab:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    def run(self, script: str) -> str:
        """Run it in the one shell, which has the functions of lab.sh."""
        assert self._process.stdin and self._process.stdout
        print(f'{{ {script}\n}} </dev/null 2>&1; printf "\\n=status $?\\n"',
              file=self._process.stdin, flush=True)
        output = ""
        for line in self._process.stdout:
            if line == "=status 0\n":
                return output
            if line.startswith("=status "):
                break
            output += line
        raise Failure(f"this failed in the lab: {script}\n{output}")

    @contextmanager
    def guest(self, name: str, monitor: str) -> Iterator["Guest"]:
        """Boot the stock guest with a command that lacks only the initrd."""
        said(self.run(f"start {name} {monitor} --initrd server.initrd"), "done")
        yield Guest(self, name)
        self.run(f"finish {name}")

    def stats(self, path: str) -> Any:
        return json.loads(self.run(f"cat {path}"))


class Guest:
    def __init__(self, lab: Lab, name: str) -> None:
        self._lab = lab
        self.name = name

    def run(self, line: str) -> str:
        output = self._lab.run(f"ask {self.name} {shlex.quote(line)}")
        if said(output, "done") != [0]:
            raise Failure(f"this failed in the guest {self.name}: {line}\n{output}")
        return output

    def monitor_cpu(self) -> float:
        """Seconds that all the monitor's threads have run outside the guest. See proc(5)."""
        fields = self._lab.run(f"cat /proc/$(cat {self.name}.pid)/stat").split(")")[1].split()
        user, system, guest = (int(fields[number - 3]) for number in (14, 15, 43))
        return (user + system - guest) / 100


@contextmanager
def _boot(options: tuple[str, ...]) -> Iterator[Lab]:
    command = [str(CHECKOUT / "tools/lab"), *options, f"--timeout={LIMIT}",
               f"--copy={Path(__file__).with_suffix('.sh')}", "--", "sh"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                               errors="replace")
    try:
        yield Lab(process)
    finally:
        del _labs[options]
        process.terminate()
        with suppress(BrokenPipeError):
            process.communicate()


_labs: dict[tuple[str, ...], Lab] = {}


def shared(bench: Bench, *options: str) -> Lab:
    """The lab with these options for tools/lab. Cases that follow each other share its boot."""
    if options not in _labs:
        bench.close()
        _labs[options] = bench.enter_context(_boot(options))
        _labs[options].run(". ./lab.sh")
    return _labs[options]
