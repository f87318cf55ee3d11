# SPDX-License-Identifier: Apache-2.0
"""What pinning on demand costs a stock guest, on patched KVM and the SPE model."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from pathlib import Path

from . import lab
from .harness import (GIB, KIB, Bench, Row, Skip, at_most, case, ratio_at_least,
                      ratio_at_most)
from .lab import VMM, Guest, Lab, said

RECORD = "perf record -q -N -B --no-bpf-event -o perf.data"
LARGE_HOST = 13  # GiB
VOLLEYS = 1000
RESTORE_SECONDS = 20
KVM_DEBUG = "/sys/kernel/debug/kvm/$(cat {}.pid)-*"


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
    line = f"rm -f a b; mkfifo a b; cat <a >b & {profiler} lab-load volley {VOLLEYS} >a <b"
    return said(guest.run(line), "load")[1]


def profiled_volleys(guest: Guest) -> float:
    return volleys(guest, f"{RECORD} -e arm_spe//")


def full_exits(host: Lab, guest: Guest) -> int:
    """KVM's count leaves out the traps that it serves without leaving the guest's context."""
    return int(host.run(f"cat {KVM_DEBUG.format(guest.name)}/exits"))


def switch_cost(host: Lab, guest: Guest) -> tuple[float, int]:
    """The seconds, and the full exits beyond those of the same task when it is not profiled."""
    start = full_exits(host, guest)
    volleys(guest)
    unprofiled = full_exits(host, guest) - start
    # What perf takes to start and end is no part of a switch.
    guest.run(f"{RECORD} -e arm_spe// true")
    middle = full_exits(host, guest)
    seconds = profiled_volleys(guest)
    return seconds, full_exits(host, guest) - middle - (middle - start - unprofiled) - unprofiled


def switches(bench: Bench, gib: int, *baselines: str) -> Iterator[Row]:
    host = spe_host(bench)
    modes = ("on-demand", *baselines)
    with ExitStack() as stack:
        guests = [stack.enter_context(boot(host, mode, f"--spe --memory {gib}G --pin {mode}"))
                  for mode in modes]
        costs = dict(zip(modes, bench.interleave(
            3, *(partial(switch_cost, host, each) for each in guests), warm_up=False)))

    def times(mode: str) -> list[float]:
        return [seconds for seconds, _ in costs[mode]]

    def exits_each(mode: str) -> list[float]:
        return [exits / VOLLEYS for _, exits in costs[mode]]

    def share_leaving(mode: str) -> list[float]:
        pin = host.stats(f"{mode}.json")["pin"]
        return [100 * pin["exits"] / pin["enables"]]

    for mode in baselines:
        yield Row(f"Switch-heavy task under `perf record -e arm_spe//`, {gib} GiB", "s",
                  times("on-demand"), f"`--pin {mode}`", times(mode), ratio_at_most(1.1))
    yield Row("The same, enables that exit to `vmm`", "%", share_leaving("on-demand"),
              "`--pin all`", share_leaving("all"), at_most(5))
    yield Row("The same, full exits for a switch in and out", "", exits_each("on-demand"),
              "`--pin all`", exits_each("all"), at_most(5))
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


def computing(guest: Guest) -> float:
    line = f"{RECORD} -e arm_spe//u time -f '=took %e' lab-workload split 10000"
    return said(guest.run(line), "took")[0]


@case("refusal", emulated=True)
def refusal(bench: Bench) -> Iterator[Row]:
    """Tasks whose profiling buffer is refused."""
    host = spe_host(bench)
    with boot(host, "refused", "--spe --pin-limit 0") as refused, \
            boot(host, "granted", "--spe") as granted:
        for name, task in ("Computing", computing), ("Switch-heavy", profiled_volleys):
            ours, theirs = bench.interleave(3, partial(task, refused), partial(task, granted),
                                            warm_up=False)
            yield Row(f"{name} task under `perf record`, with `--pin-limit 0`", "s", ours,
                      "A working profile", theirs, ratio_at_most(1.2))


def huge_bytes(host: Lab, guest: Guest) -> float:
    """The RAM that stage 2 maps in blocks."""
    tables = host.run(f"grep BLK {KVM_DEBUG.format(guest.name)}/stage2_page_tables || :")
    return sum(int(end, 16) - int(start, 16)
               for start, end in re.findall(r"^0x(\w+)-0x(\w+)", tables, re.M))


def huge_bytes_after(host: Lab, guest: Guest, before: float) -> float:
    """The pins have to be idle first, and the guest has to touch each block again."""
    for _ in range(RESTORE_SECONDS):
        if huge_bytes(host, guest) >= before:
            break
        time.sleep(1)
    return huge_bytes(host, guest)


@case("huge", emulated=True)
def huge(bench: Bench) -> Iterator[Row]:
    """RAM in huge mappings around a recording."""
    host = spe_host(bench)
    for name, holes in ("fresh", 0), ("fragmented", 32):
        with boot(host, name, "--spe --memory 512M") as guest:
            guest.run(f"mkdir r; mount -t ramfs r r; lab-load occupy r 320 {holes}")
            before = huge_bytes(host, guest)
            guest.run(f"mkfifo begun end; {RECORD} -a -e arm_spe//u sh -c "
                      "'lab-workload split 500; echo >begun; cat end' & cat begun")
            during = huge_bytes(host, guest)
            guest.run("echo >end; wait")
            after = huge_bytes_after(host, guest, before)
        yield Row(f"RAM in huge mappings during a recording, {name} guest of 512 MiB", "B",
                  [during], "Before it", [before])
        yield Row("The same, after it", "B", [after], "Before it", [before], ratio_at_least(0.99))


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
