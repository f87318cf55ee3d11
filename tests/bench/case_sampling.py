# SPDX-License-Identifier: Apache-2.0
"""What --profile takes from a busy vCPU. The guest times its own interruptions; see x86_split.c."""

from collections.abc import Iterator

from . import tiny
from .harness import Bench, Row, at_most, case
from .process import Word, run


@case("sampling")
def sampling(bench: Bench) -> Iterator[Row]:
    """The cost of --profile at 99 Hz."""
    tiny.require_kvm()

    def percent_lost(*options: Word) -> float:
        console = bench.scratch / "console"
        run(bench.vmm, "run", "--kernel", bench.build / "tests/x86-split", "--append=gaps",
            "--memory=64M", "--timeout=2m", "--console", console, *options)
        return int(console.read_text()) / 1e4

    sampled, plain = bench.interleave(
        15, lambda: percent_lost("--profile", bench.scratch / "profile.folded"), percent_lost)
    yield Row("A vCPU's time lost to interruptions, at 99 Hz", "%", sampled, "No --profile", plain)
    yield Row("Of that, to samples of 24 frames", "%",
              [ours - theirs for ours, theirs in zip(sampled, plain)], target=at_most(1))
