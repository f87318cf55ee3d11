# SPDX-License-Identifier: Apache-2.0
"""The cache: each piece is a directory named by the hash of its inputs, made once."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import steps


def root() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("VMM_CACHE") or base / "vmm").resolve()


@contextmanager
def locked(directory: Path, what: str) -> Iterator[None]:
    """Hold a lock on `directory`, which is created if need be."""
    directory.mkdir(parents=True, exist_ok=True)
    fd = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            steps.note(f"waiting for another tools/lab to make {what}")
            fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def _digest(inputs: Sequence[str | Path]) -> str:
    digest = hashlib.sha256()
    for item in inputs:
        data = item.read_bytes() if isinstance(item, Path) else item.encode()
        digest.update(hashlib.sha256(data).digest())
    return digest.hexdigest()[:16]


def piece(name: str, inputs: Sequence[str | Path], make: Callable[[Path, Path], None]) -> Path:
    """Return the directory that `make(out, scratch)` fills for these inputs.

    A Path among the inputs counts by its content alone. The directory appears whole or not at all.
    """
    final = root() / f"{name}-{_digest(inputs)}"
    if final.exists():
        return final
    with locked(root() / "locks" / name, name):
        if final.exists():
            return final
        work = root() / "work" / name
        shutil.rmtree(work, ignore_errors=True)
        out, scratch = work / "out", work / "scratch"
        out.mkdir(parents=True)
        scratch.mkdir()
        make(out, scratch)  # A failure leaves `work` to be looked at.
        out.rename(final)
        shutil.rmtree(work)
    return final
