# SPDX-License-Identifier: Apache-2.0
"""The VMM's part in enabling an SPE buffer, which runs on any host. See enable.c."""

import os
from collections.abc import Iterator
from contextlib import ExitStack

from .harness import MIB, Bench, Row, Target, at_most, case, ratio_at_most
from .process import Word, first_output, run, started, system_calls

COUNTS = {"warm": 2_000_000, "cold": 4000}


def command(bench: Bench, how: str, buffer: int = 4 * MIB, vcpus: int = 1,
            count: int = 0) -> list[Word]:
    return [bench.program("enable"), how, buffer, vcpus,
            count or COUNTS[how] // (100 if bench.quick else 1)]


def calls_each(bench: Bench, how: str, count: int) -> float:
    """The difference of two runs leaves out what it takes to start and end."""
    few, many = (system_calls(*command(bench, how, count=n)) for n in (1, 1 + count))
    return round((many - few) / count, 2)


@case("enable")
def enable(bench: Bench) -> Iterator[Row]:
    """A warm enable of a profiling buffer."""
    def seconds(how: str, buffer: int) -> float:
        return float(run(*command(bench, how, buffer)).output)

    warm, large, cold = bench.interleave(11, lambda: seconds("warm", 4 * MIB),
                                         lambda: seconds("warm", 256 * MIB),
                                         lambda: seconds("cold", 4 * MIB))
    each_time = "Walking, pinning and unpinning"
    yield Row("Warm enable, 4 MiB buffer", "s", warm, target=at_most(2e-6))
    yield Row("The same", "s", warm, each_time, cold, ratio_at_most(0.01))
    yield Row("Warm enable, 256 MiB buffer", "s", large, "4 MiB buffer", warm,
              Target(True, 0.9, 1.1))
    yield Row("System calls in a warm enable", "", [calls_each(bench, "warm", 10000)],
              each_time, [calls_each(bench, "cold", 20)], at_most(0))


@case("contention")
def contention(bench: Bench) -> Iterator[Row]:
    """Warm enables on several vCPUs at once."""
    count = max(2, min(len(os.sched_getaffinity(0)), 8))

    def slowest(processes: int, vcpus: int) -> float:
        with ExitStack() as stack:
            each = [stack.enter_context(started(*command(bench, "warm", vcpus=vcpus)))
                    for _ in range(processes)]
            times = [float(first_output(process)) for process in each]
        return max(times)

    shared, apart = bench.interleave(11, lambda: slowest(1, count), lambda: slowest(count, 1))
    yield Row(f"Warm enable, on {count} vCPUs at once", "s", shared,
              f"{count} VMs, which share nothing", apart, ratio_at_most(1.1))
