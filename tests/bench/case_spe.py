# SPDX-License-Identifier: Apache-2.0
"""What pinning on demand costs a stock guest, on patched KVM and the SPE model."""

import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from pathlib import Path

from . import lab
from .harness import GIB, KIB, Bench, Row, Skip, at_most, case, ratio_at_least, ratio_at_most
from .lab import VMM, Guest, Lab, said

RECORD = "perf record -q -N -B --no-bpf-event -o perf.data"
LARGE_HOST = 13  # GiB


@cache
def host_memory() -> int:
    available = re.findall(r"^MemAvailable: +(\d+)", Path("/proc/meminfo").read_text(), re.M)
    return LARGE_HOST if KIB * int(available[0]) > (LARGE_HOST + 1) * GIB else 4


def spe_host(bench: Bench) -> Lab:
    return lab.shared(bench, "arm64-spe", f"--memory={host_memory()}G")


def boot(host: Lab, name: str, options: str) -> AbstractContextManager[Guest]:
    return host.guest(name, f"{VMM} --stats {name}.json {options}")


def peak(host: Lab, name: str) -> list[float]:
    return [host.stats(f"{name}.json")["pin"]["peak_bytes"]]


def volleys(guest: Guest, profiler: str = "") -> float:
    """The other player is not profiled, so each volley disables and enables the buffer."""
    line = f"rm -f a b; mkfifo a b; cat <a >b & {profiler} lab-load volley 1000 >a <b"
    return said(guest.run(line), "load")[1]


def profiled_volleys(guest: Guest) -> float:
    return volleys(guest, f"{RECORD} -e arm_spe//")


def switches(bench: Bench, gib: int, *baselines: str) -> Iterator[Row]:
    host = spe_host(bench)
    with ExitStack() as stack:
        guests = [stack.enter_context(boot(host, mode, f"--spe --memory {gib}G --pin {mode}"))
                  for mode in ("on-demand", *baselines)]
        ours, *others = bench.interleave(3, *(partial(profiled_volleys, each) for each in guests),
                                         warm_up=False)
    for mode, theirs in zip(baselines, others):
        yield Row(f"Switch-heavy task under `perf record -e arm_spe//`, {gib} GiB", "s", ours,
                  f"`--pin {mode}`", theirs, ratio_at_most(1.1) if mode == "all" else None)
    yield Row("The same, most bytes pinned", "B", peak(host, "on-demand"),
              "`--pin all`", peak(host, "all"), ratio_at_most(0.01))


@case("switch", emulated=True)
def switch(bench: Bench) -> Iterator[Row]:
    """A profiled task that switches often, in 1 GiB."""
    yield from switches(bench, 1, "all", "off")


@case("switch-10g", emulated=True)
def switch_large(bench: Bench) -> Iterator[Row]:
    """A profiled task that switches often, in 10 GiB."""
    if host_memory() < LARGE_HOST:
        raise Skip(f"it needs {LARGE_HOST + 1} GiB of free memory")
    yield from switches(bench, 10, "all")


def samples_kept(guest: Guest) -> float:
    """About 8 MB of records, so that the default window slides."""
    output = guest.run(f"{RECORD} -e arm_spe//u -m ,256M lab-workload split 20000 && "
                       "lab-workload check perf.data")
    tally = json.loads(output[output.index("{"):output.index("}") + 1])
    return float(tally["hot"] + tally["cold"])


@case("samples", emulated=True)
def samples(bench: Bench) -> Iterator[Row]:
    """Samples kept from a buffer far larger than the budget."""
    host = spe_host(bench)
    with boot(host, "budget", "--spe --memory 1G --pin-limit 8M") as budget, \
            boot(host, "all", "--spe --memory 1G --pin all") as pinned:
        ours, theirs = bench.interleave(2, lambda: samples_kept(budget),
                                        lambda: samples_kept(pinned), warm_up=False)
    yield Row("Samples kept, 256 MiB buffer in an 8 MiB budget", "", ours, "`--pin all`", theirs,
              ratio_at_least(0.99))


@case("unused", emulated=True)
def unused(bench: Bench) -> Iterator[Row]:
    """--spe given, but not used."""
    host = spe_host(bench)
    with boot(host, "spe", "--spe") as spe, boot(host, "plain", "") as plain:
        ours, theirs = bench.interleave(31, lambda: volleys(spe), lambda: volleys(plain))
    yield Row("Switch-heavy task, `--spe` given but unused", "s", ours, "No `--spe`", theirs,
              ratio_at_most(1.02))
    yield Row("The same, most bytes pinned", "B", peak(host, "spe"), target=at_most(0))
