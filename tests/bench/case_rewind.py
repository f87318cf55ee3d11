# SPDX-License-Identifier: Apache-2.0
"""Rewinding to a checkpoint in memory. See rewind.c."""

from collections.abc import Iterator
from functools import partial

from . import tiny
from .harness import Bench, Failure, Row, at_most, case, ratio_at_most
from .process import run

PAGES = 16
GUEST = bytes.fromhex(
    "a3000000e0"  # mov [0xe0000000], eax
    f"bf00004000 b9{PAGES:02x}000000"  # mov edi, 0x400000; mov ecx, PAGES
    "893f 81c700000100 e2f6"  # 1: mov [edi], edi; add edi, 0x10000; loop 1b
    "a3000000e0") + tiny.POWER_OFF


@case("rewind")
def rewind(bench: Bench) -> Iterator[Row]:
    """A rewind with 16 dirty pages."""
    tiny.require_kvm()
    kernel = bench.file("rewind.elf", tiny.pvh_elf(GUEST))

    def seconds(memory: str) -> tuple[float, float]:
        rewinding, whole, pages = run(bench.program("rewind"), kernel, memory,
                                      10 if bench.quick else 500).output.split()
        if int(pages) != PAGES:
            raise Failure(f"a rewind changed {pages} pages, not {PAGES}")
        return float(rewinding), float(whole)

    small, large = bench.interleave(9, partial(seconds, "128M"), partial(seconds, "8G"))
    ours, theirs = ([each[0] for each in side] for side in (large, small))
    yield Row(f"Rewind with {PAGES} dirty pages, 128 MiB", "s", theirs, target=at_most(1e-3))
    yield Row("The same, 8 GiB", "s", ours, target=at_most(1e-3))
    yield Row("The same", "s", ours, "128 MiB", theirs, ratio_at_most(1.1))
    yield Row("Running the guest and rewinding it, 128 MiB", "s", [each[1] for each in small])
