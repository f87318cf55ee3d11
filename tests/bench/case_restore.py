# SPDX-License-Identifier: Apache-2.0
"""What it costs to start from a snapshot."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import tiny
from .harness import GIB, Bench, Row, case, ratio_at_most
from .process import PATIENCE, Word, first_output, run, started

# It greets, and powers off once its generation ID has changed: in a clone.
GUEST = bytes.fromhex(
    "8b1d00200f00"  # mov ebx, [0xf2000]
    "66baf803 b00a ee"  # a newline to 0x3f8
    "3b1d00200f00 74f8"  # 1: cmp ebx, [0xf2000]; je 1b
) + tiny.POWER_OFF


def snapshot(bench: Bench, ram: int) -> Path:
    socket, path = bench.scratch / "restore.sock", bench.scratch / f"{ram}.snap"
    with started(*tiny.vmm(bench, GUEST, ram=ram), "--api-sock", socket) as process:
        first_output(process)
        run(bench.vmm, "snapshot", "--api-sock", socket, "--stop", path)
        process.wait(PATIENCE)
    return path


@case("restore")
def restore(bench: Bench) -> Iterator[Row]:
    """Restore to exit of a guest that then powers off, by the size of its RAM."""
    commands: list[list[Word]] = [[bench.vmm, "run", "--restore", snapshot(bench, ram)]
                                  for ram in (tiny.RAM, 8 * GIB)]
    commands += [tiny.vmm(bench, tiny.POWER_OFF, ram=ram) for ram in (tiny.RAM, 8 * GIB)]
    small, large, cold, cold_large = ([each.wall for each in side] for side in bench.interleave(
        101, *(partial(run, *command) for command in commands)))
    yield Row("Restore to exit of a tiny guest with 128 MiB", "s", small, "A cold start", cold,
              ratio_at_most(1.5))
    yield Row("The same with 8 GiB", "s", large, "With 128 MiB", small, ratio_at_most(1.1))
    yield Row("The same with 8 GiB", "s", large, "A cold start with 8 GiB", cold_large,
              ratio_at_most(1.5))
