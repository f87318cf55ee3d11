# SPDX-License-Identifier: Apache-2.0
"""Writing newc archives, the format of an initramfs."""

import stat
from pathlib import Path, PurePosixPath
from typing import BinaryIO


class Archive:
    """Everything belongs to root. Parent directories are added as they are needed."""

    def __init__(self, out: BinaryIO) -> None:
        self._out = out
        self._names = {"."}

    def _record(self, name: str, mode: int, data: bytes = b"",
                device: tuple[int, int] = (0, 0)) -> None:
        path = name.encode(errors="surrogateescape") + b"\0"
        fields = (len(self._names), mode, 0, 0, 1, 0, len(data), 0, 0, *device, len(path), 0)
        header = b"070701" + b"".join(b"%08X" % field for field in fields) + path
        for part in (header, data):
            self._out.write(part)
            self._out.write(bytes(-len(part) % 4))

    def _add(self, name: str, mode: int, data: bytes = b"",
             device: tuple[int, int] = (0, 0)) -> None:
        parent = str(PurePosixPath(name).parent)
        if parent not in self._names:
            self.directory(parent)
        self._names.add(name)
        self._record(name, mode, data, device)

    def directory(self, name: str, mode: int = 0o755) -> None:
        self._add(name, stat.S_IFDIR | mode)

    def file(self, name: str, content: bytes | Path, mode: int = 0o644) -> None:
        data = content.read_bytes() if isinstance(content, Path) else content
        self._add(name, stat.S_IFREG | mode, data)

    def symlink(self, name: str, target: str) -> None:
        self._add(name, stat.S_IFLNK | 0o777, target.encode())

    def character_device(self, name: str, major: int, minor: int) -> None:
        self._add(name, stat.S_IFCHR | 0o600, device=(major, minor))

    def finish(self) -> None:
        """End the archive, so that another can follow it."""
        self._record("TRAILER!!!", 0)
        self._out.write(bytes(-self._out.tell() % 512))
        self._out.flush()
