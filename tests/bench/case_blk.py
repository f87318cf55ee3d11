# SPDX-License-Identifier: Apache-2.0
"""The disk's back end, driven through a virtqueue by blk.c, on a file in the page cache."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from .harness import KIB, MIB, Bench, Row, case, ratio_at_least
from .process import run

# What, fio's name for it, the size of a request, and how many are in flight
LOADS = (("4 KiB random reads", "randread", 4 * KIB, 32),
         ("4 KiB random writes", "randwrite", 4 * KIB, 32),
         ("1 MiB sequential reads", "read", MIB, 8),
         ("1 MiB sequential writes", "write", MIB, 8))


def virtqueue(bench: Bench, image: Path, kind: str, size: int, depth: int, ms: int) -> float:
    return float(run(bench.program("blk"), image, kind, size, depth, ms).output)


def fio(bench: Bench, image: Path, kind: str, size: int, depth: int, ms: int,
        *options: str) -> float:
    """It batches as a guest does, keeps the cache, and takes no time over statistics.

    Its buffers start on a page, as a guest's do. By default they start 16 bytes into one, where
    the kernel's copy is slower, on some CPUs several times.
    """
    report = bench.scratch / "fio.json"
    run("fio", "--name=load", "--ioengine=io_uring", f"--filename={image}", f"--rw={kind}",
        f"--bs={size}", f"--iodepth={depth}", f"--iodepth_batch_submit={depth}",
        f"--iodepth_batch_complete_max={depth}", "--registerfiles", "--invalidate=0",
        "--norandommap", "--gtod_reduce=1", "--scramble_buffers=0", "--time_based",
        f"--runtime={ms}ms", "--thread", "--iomem=mmap", "--output-format=json",
        f"--output={report}", *options)
    job = json.loads(report.read_text())["jobs"][0]
    return float(job["read"]["bw_bytes"] + job["write"]["bw_bytes"])


@case("blk")
def blk(bench: Bench) -> Iterator[Row]:
    """The disk's back end, through a virtqueue."""
    image = bench.file("disk.raw", os.urandom(MIB) * (16 if bench.quick else 256))
    for what, kind, size, depth in LOADS:
        arguments = bench, image, kind, size, depth, 20 if bench.quick else 500
        # The back end leaves large batches to the kernel's workers, which copy on other CPUs. fio
        # copies on its own thread unless it is told otherwise, so it gets the better of both ways.
        ours, inline, workers = bench.interleave(
            7, partial(virtqueue, *arguments), partial(fio, *arguments),
            partial(fio, *arguments, "--force_async=1"))
        name, theirs = max(("fio with io_uring", inline), ("fio with io_uring's workers", workers),
                           key=lambda side: median(side[1]))
        yield Row(f"Disk back end, {what}", "B/s", ours, name, theirs, ratio_at_least(0.9))
    image.unlink()
