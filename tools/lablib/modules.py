# SPDX-License-Identifier: Apache-2.0
"""Putting kernel modules into an initramfs, with the index that busybox modprobe reads."""

import lzma
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from . import cpio


def _fields(module: bytes, key: bytes) -> list[str]:
    """The values of one key of the .modinfo section."""
    return [value.decode() for value in re.findall(rb"(?<=\0)%s=([ -~]*)\0" % key, module)]


def add(archive: cpio.Archive, source: Path, patterns: Sequence[str]) -> None:
    """Add the modules under `source` whose names match, decompressed, and those they need."""
    paths = {path.name.partition(".")[0].replace("-", "_"): path
             for path in sorted(source.rglob("*.ko*"))}
    target = f"lib/modules/{source.name}"
    needs: dict[str, list[str]] = {}
    aliases: list[str] = []

    def file_name(name: str) -> str:
        return str(paths[name].relative_to(source)).removesuffix(".xz")

    def visit(name: str) -> list[str]:
        """Add a module; return all that it needs, in the order of loading."""
        if name not in needs:
            module = paths[name].read_bytes()
            if paths[name].suffix == ".xz":  # Debian's 6.1 does not compress them.
                module = lzma.decompress(module)
            archive.file(f"{target}/{file_name(name)}", module)
            aliases.extend(f"alias {alias} {name}\n" for alias in _fields(module, b"alias"))
            direct = ",".join(_fields(module, b"depends")).replace("-", "_").split(",")
            order = [each for one in direct if one for each in (*visit(one), one)]
            needs[name] = list(dict.fromkeys(order))
        return needs[name]

    for name in paths:
        if any(fnmatch(name, pattern) for pattern in patterns):
            visit(name)
    index = [" ".join([f"{file_name(name)}:", *map(file_name, reversed(order))]) + "\n"
             for name, order in needs.items()]
    archive.file(f"{target}/modules.dep", "".join(index).encode())
    archive.file(f"{target}/modules.alias", "".join(aliases).encode())
    archive.file(f"{target}/modules.builtin", source / "modules.builtin")
