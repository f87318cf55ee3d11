# SPDX-License-Identifier: Apache-2.0
"""Takes a snapshot apart and puts it together again, going by docs/snapshots.md alone."""

import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

HEADER = struct.Struct("<8sIIQQQ16sI")
HEADER_SIZE = HEADER.size + 4
ALIGNMENT = 2 << 20


def digest(data: bytes) -> int:
    adler = crc = 0
    for offset in range(0, len(data), 4096):
        if any(block := data[offset:offset + 4096]):
            block = offset.to_bytes(8, "little") + block
            adler, crc = zlib.adler32(block, adler), zlib.crc32(block, crc)
    return adler << 32 | crc


@dataclass
class Snapshot:
    """One whose memory is in the same file."""

    version: int
    architecture: int
    state: bytearray
    memory: bytes

    @classmethod
    def parse(cls, data: bytes) -> "Snapshot":
        _, version, architecture, state_size, offset, size, _, _ = HEADER.unpack_from(data)
        return cls(version, architecture, bytearray(data[HEADER_SIZE:HEADER_SIZE + state_size]),
                   data[offset:offset + size])

    def write(self, path: Path, memory_path: Path | None = None) -> None:
        offset = 0 if memory_path else -(-(HEADER_SIZE + len(self.state)) // ALIGNMENT) * ALIGNMENT
        header = HEADER.pack(b"VMMSNAP\n", self.version, self.architecture, len(self.state), offset,
                             len(self.memory), bytes(16), zlib.crc32(self.state))
        header += struct.pack("<I", zlib.crc32(header))
        if memory_path:
            path.write_bytes(header + self.state)
            memory_path.write_bytes(self.memory + header)
        else:
            path.write_bytes((header + self.state).ljust(offset, b"\0") + self.memory + header)

    def find(self, *tags: str) -> list[slice]:
        """The contents of the first section with each tag, inside the one before."""
        found = [slice(0, len(self.state))]
        for tag in tags:
            start = self.state.index(tag.encode(), found[-1].start, found[-1].stop) + 8
            found.append(slice(start, start + self.size_before(start)))
        return found[1:]

    def size_before(self, start: int) -> int:
        return int.from_bytes(self.state[start - 4:start], "little")

    def get(self, *tags: str) -> bytearray:
        return self.state[self.find(*tags)[-1]]

    def put(self, contents: bytes | bytearray, *tags: str) -> None:
        sections = self.find(*tags)
        growth = len(contents) - self.size_before(sections[-1].start)
        self.state[sections[-1]] = contents
        for section in sections:
            struct.pack_into("<I", self.state, section.start - 4,
                             self.size_before(section.start) + growth)
