# SPDX-License-Identifier: Apache-2.0
"""What a case is made of. A file named case_*.py adds one like this:

    @case("nap")
    def nap(bench: Bench) -> Iterator[Row]:
        '''One line for --help.'''
        ours, theirs = bench.interleave(20, lambda: run(bench.vmm, "-V"), lambda: run("true"))
        yield Row("Wall time", "s", [each.wall for each in ours],
                  "true", [each.wall for each in theirs], ratio_at_most(2))
"""

import atexit
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

T = TypeVar("T")
Unit = Literal["s", "B", "B/s", "/s", "%", ""]

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


class Skip(Exception):
    """This machine cannot run the case, for the reason given."""


class Failure(Exception):
    """Something that was to be measured did not work."""


@dataclass(frozen=True)
class Target:
    """Bounds on our median, or on its ratio to the baseline's."""

    of_ratio: bool
    least: float | None = None
    most: float | None = None

    def is_met(self, value: float) -> bool:
        return ((self.least is None or value >= self.least)
                and (self.most is None or value <= self.most))


def at_most(value: float) -> Target:
    return Target(False, most=value)


def ratio_at_most(ratio: float) -> Target:
    return Target(True, most=ratio)


def ratio_at_least(ratio: float) -> Target:
    return Target(True, least=ratio)


@dataclass(frozen=True)
class Row:
    what: str
    unit: Unit
    ours: Sequence[float]
    baseline: str = ""
    theirs: Sequence[float] = ()
    target: Target | None = None


class Bench(ExitStack):
    """One run of tools/bench. What cases share, such as a lab, is entered into it."""

    def __init__(self, build: Path, quick: bool) -> None:
        super().__init__()
        self.build = build
        self.vmm = build / "vmm"
        self.quick = quick

    @cached_property
    def scratch(self) -> Path:
        """A directory on a disk, which /tmp need not be."""
        path = tempfile.mkdtemp(prefix="vmm-bench-", dir="/var/tmp")
        atexit.register(shutil.rmtree, path)
        return Path(path)

    def program(self, name: str) -> Path:
        """The build of tests/bench/NAME.c."""
        return self.build / "tests/bench" / f"bench-{name}"

    def file(self, name: str, data: bytes) -> Path:
        (self.scratch / name).write_bytes(data)
        return self.scratch / name

    def interleave(self, rounds: int, *sides: Callable[[], T],
                   warm_up: bool = True) -> list[list[T]]:
        """The results of each side. They take turns, and a different one leads each round."""
        results: list[list[T]] = [[] for _ in sides]
        if warm_up and not self.quick:
            for side in sides:
                side()
        for first in range(1 if self.quick else rounds):
            for turn in range(len(sides)):
                index = (first + turn) % len(sides)
                results[index].append(sides[index]())
        return results


Measure = Callable[[Bench], Iterator[Row]]


@dataclass(frozen=True)
class Case:
    name: str
    summary: str
    emulated: bool
    measure: Measure


CASES: dict[str, Case] = {}


def case(name: str, emulated: bool = False) -> Callable[[Measure], Measure]:
    def register(measure: Measure) -> Measure:
        CASES[name] = Case(name, measure.__doc__ or "", emulated, measure)
        return measure

    return register
