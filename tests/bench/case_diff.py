# SPDX-License-Identifier: Apache-2.0
"""What a diff snapshot costs, by the pages that have changed and by the size of the RAM."""

import http.client
import json
import os
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from . import tiny
from .harness import GIB, MIB, Bench, Failure, Row, case, ratio_at_most
from .process import PATIENCE

PAGE = 4096
FEW, MANY = 1024, 8192


def guest(pages: int) -> bytes:
    """For each key on its console, it writes to that many pages and answers."""
    return bytes.fromhex(
        "66bafc03 b002 ee"  # raise RTS
        "66bafd03 ec a801 74f7 66baf803 ec"  # 1: wait for a key
        f"bf00004000 b9{pages.to_bytes(4, 'little').hex()}"  # mov edi, 0x400000; mov ecx, pages
        "ff07 81c700100000 e2f6"  # 2: inc dword [edi]; add edi, 0x1000; loop 2b
        "ee ebdb")  # out; jmp 1b


def prepare(bench: Bench, stack: ExitStack, ram: int, pages: int, kind: str) -> Callable[[], float]:
    """Start a VM. Returns what dirties it and gives the CPU time of a snapshot."""
    name = bench.scratch / f"diff-{ram}-{pages}-{kind}"
    command = [*tiny.vmm(bench, guest(pages), ram=ram), "--track-dirty-pages", "--api-sock", name]
    process = stack.enter_context(subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
    stack.callback(process.kill)

    def request(method: str, path: str, **body: object) -> None:
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(PATIENCE)
            connection.sock.connect(str(name))
            connection.request(method, path, json.dumps(body))
            if (reply := connection.getresponse()).status != 204:
                raise Failure(reply.read().decode())

    def cpu_seconds() -> float:
        return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9

    def run_guest() -> None:
        assert process.stdin and process.stdout
        process.stdin.write(b"x")
        if not process.stdout.read(1):
            raise Failure("the guest has ended")
        request("PATCH", "/vm", state="Paused")

    def snapshot() -> float:
        """The guest polls its console, so it stays paused while the others are measured."""
        request("PATCH", "/vm", state="Resumed")
        run_guest()
        start = cpu_seconds()
        request("PUT", "/snapshot/create", snapshot_type=kind, sync_snapshot_files=False,
                snapshot_path=f"{name}.state", mem_file_path=f"{name}.mem")
        # Linux brings the count up to date when the thread sleeps, as between two requests.
        request("PATCH", "/vm", state="Paused")
        seconds = cpu_seconds() - start
        if os.stat(f"{name}.mem").st_blocks * 512 < pages * PAGE:
            raise Failure("the snapshot lacks pages")
        os.unlink(f"{name}.mem")
        os.unlink(f"{name}.state")
        return seconds

    run_guest()
    snapshot()
    return snapshot


@case("diff")
def diff(bench: Bench) -> Iterator[Row]:
    """A diff snapshot, by the changed pages and by the size of the RAM."""
    with ExitStack() as stack:
        small, large, many, full = bench.interleave(21, *(prepare(bench, stack, *side) for side in (
            (tiny.RAM, FEW, "Diff"), (8 * GIB, FEW, "Diff"), (8 * GIB, MANY, "Diff"),
            (8 * GIB, FEW, "Full"))))
    few = f"{FEW * PAGE // MIB} MiB"
    yield Row(f"CPU time of a diff snapshot with {few} changed in 8 GiB", "s", large,
              "In 128 MiB", small, ratio_at_most(1.5))
    yield Row("The same", "s", large, "A full snapshot", full)
    yield Row(f"The same with {MANY * PAGE // MIB} MiB changed", "s", many,
              f"{few} changed", large)
