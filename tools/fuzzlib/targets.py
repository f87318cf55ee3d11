# SPDX-License-Identifier: Apache-2.0
"""The targets, and the files that belong to each."""

import configparser
import hashlib
import re
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lablib import cache

from . import ROOT, host_abi

FOLDER = ROOT / "tests/fuzz"


@dataclass(frozen=True)
class LabTarget:
    """A run in the lab. It is not libFuzzer, and runs only when it is named."""

    name: str
    summary: str
    run: Callable[[int, int], bool]  # (seconds, seed); False after a finding


def lab_targets() -> list[LabTarget]:
    return [LabTarget(host_abi.NAME, host_abi.SUMMARY, host_abi.run)]


@dataclass(frozen=True)
class Target:
    """A libFuzzer program, made from tests/fuzz/NAME.c."""

    name: str
    summary: str

    @property
    def home(self) -> Path:
        """Where its corpus and findings persist."""
        return cache.root() / "fuzz" / self.name

    @property
    def pack(self) -> Path:
        return FOLDER / "corpus" / f"{self.name}.tar.xz"

    @property
    def dictionary(self) -> Path:
        return FOLDER / f"{self.name}.dict"

    def flags(self) -> list[str]:
        options = configparser.ConfigParser()
        options.read_dict({"libfuzzer": {"max_len": "4096", "timeout": "60"}})
        options.read(FOLDER / f"{self.name}.options")
        flags = [f"-{key}={value}" for key, value in options["libfuzzer"].items()]
        return flags + [f"-dict={self.dictionary}"] * self.dictionary.exists()

    def committed_inputs(self) -> Iterator[tuple[str, bytes]]:
        for kind in ("seeds", "regressions"):
            for path in sorted((FOLDER / kind / self.name).glob("*")):
                yield f"{kind}-{path.name}", path.read_bytes()
        if self.pack.exists():
            with tarfile.open(self.pack) as archive:
                for member in archive:
                    if file := archive.extractfile(member):
                        data = file.read()
                        yield hashlib.sha1(data).hexdigest(), data

    def unpack(self, folder: Path) -> Path:
        """Put the committed inputs in `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in self.committed_inputs():
            (folder / name).write_bytes(data)
        return folder


def user_targets() -> list[Target]:
    targets = []
    for path in sorted(FOLDER.glob("*.c")):
        text = path.read_text()
        if re.search(r"^int LLVMFuzzerTestOneInput\(", text, re.M):
            comment = re.search(r"/\*(.*?)(\.\s|\*/)", text, re.S)
            summary = re.sub(r"\s+(\*\s+)?", " ", comment[1]).strip() if comment else ""
            targets.append(Target(path.stem, summary))
    return targets
