# SPDX-License-Identifier: Apache-2.0
"""Unpacking the files that --fetch brings back."""

import io
import tarfile
from collections.abc import Sequence
from pathlib import Path


def is_local(name: str) -> bool:
    """Whether `name` stays below the directory that it is relative to."""
    return bool(name) and not Path(name).is_absolute() and ".." not in Path(name).parts


def unpack(archive: bytes, names: Sequence[str]) -> list[str]:
    """Write the archive's files below the current directory; return the names that it lacks."""
    found = set()
    if archive.strip(b"\0"):
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            for member in tar:
                path = Path(member.name)
                if not is_local(member.name):
                    continue
                if member.isdir():
                    path.mkdir(parents=True, exist_ok=True)
                elif (member.isfile() or member.islnk()) and (content := tar.extractfile(member)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content.read())
                else:
                    continue
                found.add(path)
    return [name for name in names if Path(name) not in found]
