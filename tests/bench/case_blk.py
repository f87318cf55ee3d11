# SPDX-License-Identifier: Apache-2.0
"""The disk's back end, driven through a virtqueue by blk.c, on a file in the page cache."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .harness import KIB, MIB, Bench, Row, case, ratio_at_least
from .process import run

# What, fio's name for it, the size of a request, and how many are in flight
LOADS = (("4 KiB random reads", "randread", 4 * KIB, 32),
         ("4 KiB random writes", "randwrite", 4 * KIB, 32),
         ("1 MiB sequential reads", "read", MIB, 8),
         ("1 MiB sequential writes", "write", MIB, 8))


def virtqueue(bench: Bench, image: Path, kind: str, size: int, depth: int, ms: int) -> float:
    return float(run(bench.program("blk"), image, kind, size, depth, ms).output)


def fio(bench: Bench, image: Path, kind: str, size: int, depth: int, ms: int) -> float:
    """It batches as a guest does, keeps the cache, and takes no time over statistics."""
    report = bench.scratch / "fio.json"
    run("fio", "--name=load", "--ioengine=io_uring", f"--filename={image}", f"--rw={kind}",
        f"--bs={size}", f"--iodepth={depth}", f"--iodepth_batch_submit={depth}",
        f"--iodepth_batch_complete_max={depth}", "--registerfiles", "--invalidate=0",
        "--norandommap", "--gtod_reduce=1", "--scramble_buffers=0", "--time_based",
        f"--runtime={ms}ms", "--thread", "--output-format=json", f"--output={report}")
    job = json.loads(report.read_text())["jobs"][0]
    return float(job["read"]["bw_bytes"] + job["write"]["bw_bytes"])


@case("blk")
def blk(bench: Bench) -> Iterator[Row]:
    """The disk's back end, through a virtqueue."""
    image = bench.file("disk.raw", os.urandom(MIB) * (16 if bench.quick else 256))
    for what, *load in LOADS:
        ours, theirs = bench.interleave(7, *(
            partial(side, bench, image, *load, 20 if bench.quick else 500)
            for side in (virtqueue, fio)))
        yield Row(f"Disk back end, {what}", "B/s", ours, "fio with io_uring", theirs,
                  ratio_at_least(0.9))
    image.unlink()
