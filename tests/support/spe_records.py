# SPDX-License-Identifier: Apache-2.0
"""A strict decoder of Arm SPE records (Arm ARM, D18) and of the perf.data files that hold them.

perf skips what it cannot parse. This raises instead, so a test notices a torn record.
"""

import re
import struct
from typing import NamedTuple, Optional

# The flags of PERF_RECORD_AUX.
AUX_TRUNCATED = 1
AUX_OVERWRITE = 2
AUX_PARTIAL = 4
AUX_COLLISION = 8

# Bits of Record.events.
EVENT_EXCEPTION = 1 << 0
EVENT_RETIRED = 1 << 1
EVENT_NOT_TAKEN = 1 << 6

_PERF_RECORD_AUX = 11
_PERF_RECORD_AUXTRACE = 71

_END = 0x01
_TIMESTAMP = 0x71
_PC = 0xb0
_OTHER, _LDST, _BRANCH = 0x48, 0x49, 0x4a
_FIELDS = {
    _PC: "pc", 0xb1: "target", 0xb2: "data_va", 0xb3: "data_pa", 0xb4: "previous_target",
    0x98: "latency", 0x99: "issue_latency", 0x9a: "translation_latency",
    0x64: "context_el1", 0x65: "context_el2",
    _OTHER: "op", _LDST: "op", _BRANCH: "op",
    0x42: "events", 0x52: "events", 0x62: "events", 0x72: "events",
    0x43: "source", 0x53: "source",
    _TIMESTAMP: "timestamp", _END: "end",
}
_NOT_PADDING = re.compile(rb"[^\0]")


class MalformedError(ValueError):
    """The data is not a sequence of whole, well-formed records."""


class Record(NamedTuple):
    """One sampled operation. A field is None if the record has no such packet."""

    offset: int  # of the record's first packet in the data
    size: int  # up to and including the End or Timestamp packet
    headers: bytes  # of the packets in order, without padding
    pc: int  # sign-extended to 64 bits, like target and data_va
    el: int
    op: str  # "load", "store", "branch" or "other"
    subclass: int
    events: int
    latency: Optional[int]
    context_el1: Optional[int]
    context_el2: Optional[int]
    timestamp: Optional[int]
    target: Optional[int]
    data_va: Optional[int]
    data_pa: Optional[int]


class Chunk(NamedTuple):
    """One PERF_RECORD_AUXTRACE. cpu or tid is -1 if the buffer was not tied to one."""

    cpu: int
    tid: int
    offset: int
    data: bytes


def _payload_size(header):
    return 0 if header == _END else 1 << (header >> 4 & 3)


def _virtual(payload):
    if payload is None:
        return None
    return payload | 0xff << 56 if payload >> 55 & 1 else payload & (1 << 56) - 1


class _Shape:
    """Where one record has its packets, so that records like it take one unpack each."""

    _WANTED = ("pc", "op", "events", "latency", "context_el1", "context_el2", "timestamp",
               "target", "data_va", "data_pa")

    def __init__(self, data, start):
        # The skeleton is the record without its payloads: headers and padding.
        headers, skeleton, names = bytearray(), bytearray(), []
        skeleton_format = payload_format = "<"
        position = start
        while not headers or headers[-1] not in (_END, _TIMESTAMP):
            if position >= len(data):
                raise MalformedError(f"the record at {start:#x} is cut short")
            header = data[position]
            skeleton.append(header)
            skeleton_format += "B"
            payload_format += "x"
            position += 1
            if header == 0:
                continue
            name = _FIELDS.get(header)
            if name is None:
                raise MalformedError(f"unknown packet {header:#04x} at {position - 1:#x}")
            if name in names:
                raise MalformedError(f"the record at {start:#x} has two {name} packets")
            headers.append(header)
            names.append(name)
            size = _payload_size(header)
            if size:
                skeleton_format += f"{size}x"
                payload_format += {1: "B", 2: "H", 4: "I", 8: "Q"}[size]
                position += size
        if position > len(data):
            raise MalformedError(f"the record at {start:#x} is cut short")
        # The architecture allows any order, but the hardware and the model both start with the
        # PC, and insisting on that exposes a record that has lost its beginning.
        if headers[0] != _PC or "op" not in names or "events" not in names:
            raise MalformedError(f"the record at {start:#x} lacks its PC, operation or events")
        self.op_header = headers[names.index("op")]
        if ("target" in names and self.op_header != _BRANCH
                or "data_va" in names and self.op_header != _LDST):
            raise MalformedError(f"the record at {start:#x} has another operation's address")
        self.size = position - start
        self.headers = bytes(headers)
        self.skeleton = tuple(skeleton)
        self.unpack_skeleton = struct.Struct(skeleton_format).unpack_from
        self.unpack_payloads = struct.Struct(payload_format).unpack_from
        self.indices = [names.index(name) if name in names else -1 for name in self._WANTED]

    def matches(self, data, start):
        return start + self.size <= len(data) and self.unpack_skeleton(data, start) == self.skeleton

    def record(self, data, start):
        payloads = self.unpack_payloads(data, start) + (None,)
        pc, subclass, events, latency, context_el1, context_el2, timestamp, target, va, pa = [
            payloads[index] for index in self.indices]
        if pc & 0x0f00000000000003:
            raise MalformedError(f"the record at {start:#x} has the impossible PC {pc:#x}")
        if self.op_header == _LDST:
            op = "store" if subclass & 1 else "load"
        else:
            op = "branch" if self.op_header == _BRANCH else "other"
        return Record(start, self.size, self.headers, _virtual(pc), pc >> 61 & 3, op, subclass,
                      events, latency, context_el1, context_el2, timestamp, _virtual(target),
                      _virtual(va), None if pa is None else pa & (1 << 56) - 1)


def decode(data: bytes) -> list[Record]:
    """Decode all of data. Raise MalformedError unless it holds only whole records and padding."""
    records, shapes = [], []
    position = 0
    while found := _NOT_PADDING.search(data, position):
        position = found.start()
        for shape in shapes:
            if shape.matches(data, position):
                break
        else:
            shape = _Shape(data, position)
            shapes.append(shape)
        records.append(shape.record(data, position))
        position += shape.size
    return records


def _perf_events(perf_data):
    """Yield the type, the body and the trailing AUX data of each event of a perf.data file."""
    if len(perf_data) < 56 or perf_data[:8] != b"PERFILE2":
        raise MalformedError("not a little-endian perf.data file")
    if struct.unpack_from("<Q", perf_data, 8) == (16,):  # written to a pipe
        position, end = 16, len(perf_data)
    else:
        position, size = struct.unpack_from("<QQ", perf_data, 40)
        end = position + size
        if size == 0 or end > len(perf_data):
            raise MalformedError("the perf.data file is unfinished or cut short")
    while position < end:
        if position + 8 > end:
            raise MalformedError(f"the perf event at {position:#x} is cut short")
        kind, _, size = struct.unpack_from("<IHH", perf_data, position)
        body = perf_data[position + 8:position + size]
        trailer = int.from_bytes(body[:8], "little") if kind == _PERF_RECORD_AUXTRACE else 0
        if size < 8 or position + size + trailer > end:
            raise MalformedError(f"the perf event at {position:#x} has an impossible size")
        position += size + trailer
        yield kind, body, perf_data[position - trailer:position]


def aux_chunks(perf_data: bytes) -> list[Chunk]:
    """Return the AUX data of a perf.data file, in the file's order."""
    chunks = []
    for kind, body, data in _perf_events(perf_data):
        if kind == _PERF_RECORD_AUXTRACE:
            _, offset, _, _, tid, cpu = struct.unpack_from("<QQQIii", body)
            chunks.append(Chunk(cpu, tid, offset, data))
    return chunks


def aux_flags(perf_data: bytes) -> list[int]:
    """Return the AUX_* flags of each PERF_RECORD_AUX of a perf.data file."""
    return [struct.unpack_from("<QQQ", body)[2]
            for kind, body, _ in _perf_events(perf_data) if kind == _PERF_RECORD_AUX]
