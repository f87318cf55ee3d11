# SPDX-License-Identifier: Apache-2.0
"""What it costs to have a VM at all."""

import socket
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import tiny
from .harness import MIB, Bench, Failure, Row, at_most, case, ratio_at_most
from .process import PATIENCE, Word, cpu_so_far, first_output, private_bytes, run, started


def builds(bench: Bench) -> dict[str, Path]:
    """Loading even the C library is part of a start, so the static command is shown too."""
    paths = {"": bench.vmm, ", `vmm-static`": bench.build / "vmm-static"}
    return {suffix: path for suffix, path in paths.items() if path.exists()}


@case("start")
def start(bench: Bench) -> Iterator[Row]:
    """Start to exit of a guest that powers off at once."""
    (_, *arguments), qemu = tiny.vmm(bench, tiny.POWER_OFF), tiny.qemu(bench, tiny.POWER_OFF)
    bare, theirs, *each_build = bench.interleave(
        101, lambda: run(bench.program("bare"), tiny.RAM),
        lambda: run(*qemu, status=tiny.QEMU_POWER_OFF_STATUS),
        *(partial(run, path, *arguments) for path in builds(bench).values()))
    for suffix, ours in zip(builds(bench), each_build):
        yield Row("Start to exit of a tiny guest, wall time" + suffix, "s",
                  [each.wall for each in ours],
                  "A bare KVM program", [each.wall for each in bare], ratio_at_most(1.25))
        yield Row("The same, CPU time", "s", [each.cpu for each in ours],
                  "QEMU microvm", [each.cpu for each in theirs], ratio_at_most(0.1))
    if len(each_build) == 2:
        dynamic, static = ([each.cpu for each in ours] for ours in each_build)
        yield Row("The same, CPU time of the dynamic build", "s", dynamic, "`vmm-static`", static,
                  ratio_at_most(1.15))


@case("memory")
def memory(bench: Bench) -> Iterator[Row]:
    """Private memory beside guest RAM."""
    def measure(command: list[Word]) -> int:
        with started(*command) as process:
            first_output(process)
            return private_bytes(process, tiny.RAM)

    vmm, qemu = tiny.vmm(bench, tiny.GREET_AND_IDLE), tiny.qemu(bench, tiny.GREET_AND_IDLE)
    ours, theirs = bench.interleave(9, lambda: measure(vmm), lambda: measure(qemu))
    yield Row("Private memory beside guest RAM, 1 vCPU", "B", ours, "QEMU microvm", theirs,
              at_most(2 * MIB))


@case("api")
def api(bench: Bench) -> Iterator[Row]:
    """Start to the API socket."""
    path = bench.scratch / "api.sock"

    def until_it_listens(vmm: Path) -> float:
        path.unlink(missing_ok=True)
        deadline = time.monotonic() + PATIENCE
        with started(vmm, "--api-sock", path) as process, socket.socket(socket.AF_UNIX) as client:
            while client.connect_ex(str(path)):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise Failure("vmm --api-sock does not listen")
                time.sleep(0.005)
            cpu = cpu_so_far(process)
            client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            if not client.recv(4096).startswith(b"HTTP/1.1 200"):
                raise Failure("vmm --api-sock does not answer GET /")
            return cpu

    floor, *each_build = bench.interleave(
        101, lambda: run("true").cpu,
        *(partial(until_it_listens, vmm) for vmm in builds(bench).values()))
    for suffix, ours in zip(builds(bench), each_build):
        yield Row("Start to the API socket, CPU time" + suffix, "s", ours, "`true`", floor,
                  at_most(2e-3))
