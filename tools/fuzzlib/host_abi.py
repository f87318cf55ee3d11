# SPDX-License-Identifier: Apache-2.0
"""The host-abi target: lab-host-abi-fuzz on the lab's debug kernel."""

import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lablib.report import EXIT_TIMEOUT
from lablib.session import KERNEL_TROUBLE
from lablib.steps import tied

from . import ROOT, FuzzError, say

NAME = "host-abi"
SUMMARY = "The host kernel's side of the pin ABI, in the lab"
LAB = [str(ROOT / "tools/lab"), "arm64-spe", "--debug-kernel"]
PROGRAM = "lab-host-abi-fuzz"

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


def _boot(flags: Sequence[str], seconds: int, show: bool = False) -> Boot:
    """Each try needs a kernel of its own, since most warnings are given only once."""
    boot = Boot()
    command = [*LAB, "--timeout", str(seconds + SPARE_SECONDS), "--", PROGRAM, *flags]
    with subprocess.Popen(tied(command, "TERM"), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace") as lab:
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


def _print_replay(text: str, flags: list[str]) -> None:
    print(f"  {text}: {shlex.join([*LAB, '--', PROGRAM, *flags])}", flush=True)


def run(seconds: int, seed: int) -> bool:
    if subprocess.run(tied([*LAB, "--prepare"], "TERM"), check=False).returncode:
        raise FuzzError("cannot prepare the lab", "see its words above")
    say(f"{NAME}: {seconds} s with seed {seed}")
    flags = ["--seed", str(seed * ROUNDS_PER_SEED), "--seconds", str(seconds)]
    found = _boot(flags, seconds, show=True)
    if not found.finding:
        print(f"{NAME}: no findings; {found.log.splitlines()[-1]}", flush=True)
        return True

    def fails(actions: list[str]) -> bool:
        again = _boot(_replay_flags(found, actions), 0).shows(found)
        say(f"{NAME}: it {'shows' if again else 'does not show'} with {','.join(actions) or '-'}")
        return again

    print(f"{NAME}: FINDING with seed {seed}, in round {found.round}\n  {found.finding}")
    _print_replay("replay the run with", flags)
    if fails(found.actions):
        _print_replay("replay the round, reduced, with",
                      _replay_flags(found, reduce(found.actions, fails)))
    else:
        print("  that round alone did not show it again: it is a rare race, or began earlier")
    return False
