# SPDX-License-Identifier: Apache-2.0
"""What --profile costs. The guest times its own interruptions; see x86_split.c."""

import subprocess
from collections.abc import Iterator
from functools import partial

from . import tiny
from .harness import MIB, Bench, Failure, Row, at_most, case, ratio_at_most
from .process import Word, run


def percent_lost(bench: Bench, word: str, *options: Word) -> float:
    tiny.require_kvm()
    console = bench.scratch / "console"
    run(bench.vmm, "run", "--kernel", bench.build / "tests/x86-split", "--append", word,
        "--memory=64M", "--timeout=2m", "--console", console, *options)
    return int(console.read_text()) / 1e4


def differences(sampled: list[float], plain: list[float]) -> list[float]:
    return [ours - theirs for ours, theirs in zip(sampled, plain)]


@case("sampling")
def sampling(bench: Bench) -> Iterator[Row]:
    """The cost of --profile at 99 Hz, and of a VM's being ready for vmm profile."""
    gaps = partial(percent_lost, bench, "gaps")
    sampled, ready, plain = bench.interleave(
        15, partial(gaps, "--profile", bench.scratch / "profile.folded"),
        partial(gaps, "--api-sock", bench.scratch / "api.sock"), gaps)
    yield Row("A vCPU's time lost to interruptions, at 99 Hz", "%", sampled, "No --profile", plain)
    yield Row("Of that, to samples of 24 frames", "%", differences(sampled, plain),
              target=at_most(1))
    yield Row("Time lost with an API, but no profile", "%", ready, "No API", plain,
              ratio_at_most(1.1))


@case("capture")
def capture(bench: Bench) -> Iterator[Row]:
    """The same for a guest that has the structures of a Linux, so that its tasks are read."""
    image = bench.file("linux", subprocess.check_output([bench.program("profiler"), "image"]))
    gaps = partial(percent_lost, bench, "as-linux", "--initrd", image)
    profile = bench.scratch / "profile.folded"
    sampled, plain = bench.interleave(15, partial(gaps, "--profile", profile), gaps)
    if not bench.quick and "server;" not in profile.read_text():
        raise Failure("the guest was not understood")
    yield Row("A vCPU's time lost to samples with a task and 16 KiB of stack, at 99 Hz", "%",
              differences(sampled, plain), target=at_most(1.5))


@case("long-profile")
def long_profile(bench: Bench) -> Iterator[Row]:
    """The analyzer's memory, if every stack is new and a process starts ten times a second."""
    hour = 36 if bench.quick else 3600
    one, two = ([float(run(bench.program("profiler"), hours * hour).output)] for hours in (1, 2))
    yield Row("Most memory, after an hour's samples at 99 Hz", "B", one, target=at_most(256 * MIB))
    yield Row("After two hours'", "B", two, "One hour's", one, ratio_at_most(1.1))
