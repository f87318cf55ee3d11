# SPDX-License-Identifier: Apache-2.0
"""How cost grows. Each size has the one before it as its baseline."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from . import tiny
from .harness import GIB, MIB, Bench, Row, case, ratio_at_most
from .process import cpu_so_far, first_output, private_bytes, run, started

# A cost that is exactly linear would miss a bare proportion every other time.
NOISE = 1.1


def steps(what: str, sizes: Sequence[int], name: Callable[[int], str],
          samples: list[list[float]]) -> Iterator[Row]:
    for i in range(1, len(sizes)):
        yield Row(f"{what}, {name(sizes[i])}", "s", samples[i], name(sizes[i - 1]), samples[i - 1],
                  ratio_at_most(NOISE * sizes[i] / sizes[i - 1]))


def cpu_to_exit(bench: Bench, cpus: int = 1, ram: int = tiny.RAM) -> float:
    return run(*tiny.vmm(bench, tiny.POWER_OFF, cpus, ram)).cpu


@case("vcpus")
def vcpus(bench: Bench) -> Iterator[Row]:
    """Growth from 1 to 64 vCPUs."""
    counts = (1, 8, 64)
    samples = bench.interleave(21, *(partial(cpu_to_exit, bench, cpus=n) for n in counts))
    yield from steps("Start to exit, CPU time", counts, lambda n: f"{n} vCPU" + "s" * (n > 1),
                     samples)


@case("ram")
def ram(bench: Bench) -> Iterator[Row]:
    """Growth from 128 MiB to 16 GiB of RAM."""
    sizes = (128 * MIB, 2 * GIB, 16 * GIB)
    samples = bench.interleave(21, *(partial(cpu_to_exit, bench, ram=size) for size in sizes))
    yield from steps("Start to exit, CPU time", sizes,
                     lambda size: f"{size // GIB} GiB" if size >= GIB else f"{size // MIB} MiB",
                     samples)


@case("vms")
def vms(bench: Bench) -> Iterator[Row]:
    """Growth from 1 to 500 VMs that run at once."""
    command = tiny.vmm(bench, tiny.GREET_AND_IDLE)

    def start_all(count: int) -> tuple[float, float]:
        with ExitStack() as stack:
            processes = []
            for _ in range(count):
                processes.append(stack.enter_context(started(*command)))
                first_output(processes[-1])
            cost = sum(map(cpu_so_far, processes)), private_bytes(processes[-1], tiny.RAM)
            for process in processes:
                process.kill()
        return cost

    counts = (1, 2, 4) if bench.quick else (1, 50, 500)
    samples = bench.interleave(5, *(partial(start_all, n) for n in counts), warm_up=False)
    yield from steps("Starting them all, CPU time", counts, lambda n: f"{n} VM" + "s" * (n > 1),
                     [[cpu for cpu, _ in side] for side in samples])
    yield Row(f"Private memory of one among {counts[-1]}", "B", [size for _, size in samples[-1]],
              "1 VM", [size for _, size in samples[0]], ratio_at_most(NOISE))
