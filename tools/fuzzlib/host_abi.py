# SPDX-License-Identifier: Apache-2.0
"""The host-abi target: lab-host-abi-fuzz on the lab's debug kernel."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lablib import spe_kernel
from lablib.report import EXIT_TIMEOUT
from lablib.session import KERNEL_TROUBLE
from lablib.steps import tied

from . import ROOT, FuzzError, kernel_coverage, say

NAME = "host-abi"
SUMMARY = "The host kernel's side of the pin ABI, in the lab"
LAB = [str(ROOT / "tools/lab"), "arm64-spe", "--debug-kernel"]
DEBUG_KERNEL = spe_kernel.Variant(debug=True)
PROGRAM = "lab-host-abi-fuzz"

# The second ignores write permission, so KVM maps nothing read-only there.
CPUS = ("max,spe-pad=off", "neoverse-n1")

ROUNDS_PER_SEED = 1_000_000
REPLAY_ROUNDS = 10  # A race does not show every time.
SPARE_SECONDS = 600  # For the boot, and for the program to notice a hang.


@dataclass
class Boot:
    """What one boot of the lab showed."""

    round: str = ""
    actions: list[str] = field(default_factory=list)
    finding: str = ""
    log: str = ""

    def shows(self, other: "Boot") -> bool:
        """Is it the same finding, but for addresses and amounts?"""
        number = r"\b(0x[0-9a-f]+|[0-9a-f]*\d[0-9a-f]*)\b"
        return re.sub(number, "", self.finding) == re.sub(number, "", other.finding)


def _boot(cpu: str, flags: Sequence[str], seconds: int, counts: Path | None = None) -> Boot:
    """Each try needs a kernel of its own, since most warnings are given only once.

    With `counts`, show the progress, and leave the kernel's line counts in that directory.
    """
    boot = Boot()
    show = counts is not None
    command = [*LAB, "--cpu", cpu, "--timeout", str(seconds + SPARE_SECONDS)]
    if counts:
        script = f'"$@"; status=$?; {kernel_coverage.COLLECT}; exit $status'
        command += ["--fetch", "counts", "--", "sh", "-c", script, "sh", PROGRAM, *flags]
    else:
        command += ["--", PROGRAM, *flags]
    with subprocess.Popen(tied(command, "TERM"), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace",
                          cwd=counts) as lab:
        assert lab.stdout
        for line in lab.stdout:
            word, _, rest = line.strip().partition(" ")
            if word == "round":
                boot.round = rest
            elif word == "actions":
                boot.actions = rest.split(",")
            elif word in ("finding:", "Bail"):
                boot.finding = boot.finding or line.removeprefix("finding:").strip()
            else:
                boot.log += line
                if show:
                    print(line, end="", file=sys.stderr, flush=True)
    if trouble := KERNEL_TROUBLE.search(boot.log):
        title = re.search(r"\] (?!-+\[ cut)(.*)", boot.log[trouble.start():])
        boot.finding = f"the kernel said: {title[1] if title else trouble[1]}"
    elif lab.returncode == EXIT_TIMEOUT and boot.round:
        boot.finding = boot.finding or "the lab's host hangs"
    if lab.returncode and not (boot.finding and boot.round):
        raise FuzzError(f"{NAME} could not run: {boot.finding or 'the lab failed'}",
                        "see the lab's words above", "" if show else boot.log)
    return boot


def reduce(items: list[str], fails: Callable[[list[str]], bool]) -> list[str]:
    """Leave out quarters of `items`, then single ones, for as long as it still `fails`."""
    for size in sorted({max(len(items) // 4, 1), 1}, reverse=True):
        for group in [items[start:start + size] for start in range(0, len(items), size)]:
            fewer = [item for item in items if item not in group]
            if fails(fewer):
                items = fewer
    return items


def _replay_flags(found: Boot, actions: list[str]) -> list[str]:
    return ["--seed", found.round, "--replay", "--rounds", str(REPLAY_ROUNDS),
            f"--actions={','.join(actions)}"]


def _print_replay(text: str, cpu: str, flags: list[str]) -> None:
    print(f"  {text}: {shlex.join([*LAB, '--cpu', cpu, '--', PROGRAM, *flags])}", flush=True)


def _explain(found: Boot, cpu: str, flags: list[str]) -> None:
    def fails(actions: list[str]) -> bool:
        again = _boot(cpu, _replay_flags(found, actions), 0).shows(found)
        say(f"{NAME}: it {'shows' if again else 'does not show'} with {','.join(actions) or '-'}")
        return again

    _print_replay("replay the run with", cpu, flags)
    if fails(found.actions):
        _print_replay("replay the round, reduced, with", cpu,
                      _replay_flags(found, reduce(found.actions, fails)))
    else:
        print("  that round alone did not show it again: it is a rare race, or began earlier")


def _coverage(counts: Path) -> str:
    image = os.environ.get("VMM_LAB_HOST_KERNEL") or spe_kernel.image(DEBUG_KERNEL)
    notes = Path(image).parent / "notes"
    if not notes.is_dir():
        return f"no line coverage, since {image} was built without gcov"
    return kernel_coverage.report(kernel_coverage.measure(notes, counts))


def run(seconds: int, seed: int) -> bool:
    if subprocess.run(tied([*LAB, "--prepare"], "TERM"), check=False).returncode:
        raise FuzzError("cannot prepare the lab", "see its words above")
    share = max(seconds // len(CPUS), 1)
    with tempfile.TemporaryDirectory() as scratch:
        for index, cpu in enumerate(CPUS):
            say(f"{NAME}: {share} s on {cpu} with seed {seed}")
            first_round = seed * ROUNDS_PER_SEED + index * ROUNDS_PER_SEED // len(CPUS)
            flags = ["--seed", str(first_round), "--seconds", str(share)]
            counts = Path(scratch, str(index))
            counts.mkdir()
            found = _boot(cpu, flags, share, counts)
            if found.finding:
                print(f"{NAME}: FINDING with seed {seed}, in round {found.round}\n"
                      f"  {found.finding}")
                _explain(found, cpu, flags)
                return False
            print(f"{NAME}: no findings on {cpu}; {found.log.splitlines()[-1]}", flush=True)
        print(f"{NAME}: {_coverage(Path(scratch))}", flush=True)
    return True
