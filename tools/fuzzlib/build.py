# SPDX-License-Identifier: Apache-2.0
"""Builds the targets through meson, with a directory for each kind of build."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lablib import steps

from . import ROOT, FuzzError, say
from .targets import Target


@dataclass(frozen=True)
class Build:
    directory: Path
    source: Path = ROOT
    compiler: str = "clang"
    options: Sequence[str] = ("-Db_sanitize=address,undefined",)

    def program(self, target: Target) -> Path:
        return self.directory / "tests/fuzz" / f"fuzz-{target.name}"

    def make(self, targets: Sequence[Target]) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        with open(self.directory / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self.directory / "build.ninja").exists():
                say(f"building in {self.directory}, which takes a minute the first time")
                self._run("meson", "setup", self.directory, self.source, "-Dfuzz=true",
                          "-Dlab=false", "-Db_lundef=false", "-Doptimization=1", "-Dwerror=false",
                          *self.options)
            self._run("ninja", "-C", self.directory,
                      *(self.program(target).relative_to(self.directory) for target in targets))

    def _run(self, *argv: str | Path) -> None:
        cached = self.compiler == "clang" and shutil.which("ccache")
        environment = {**os.environ, **steps.ccache_environment(self.source),
                       "CC": f"ccache {self.compiler}" if cached else self.compiler}
        result = subprocess.run(steps.tied(argv, "TERM"), env=environment, text=True, check=False,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT, errors="replace")
        if result.returncode:
            lines = [line for line in result.stdout.splitlines()
                     if not steps.NINJA_STATUS.match(line)]
            raise FuzzError("the build failed",
                            "fix the error above; a new target goes in tests/fuzz/meson.build",
                            "\n".join(lines[-60:]))


def set_up(*groups: str) -> None:
    if subprocess.run([ROOT / "tools/setup", *groups], check=False).returncode:
        raise FuzzError("packages are missing", "see above")


SANITIZED = Build(ROOT / "build-fuzz")
AFL = Build(ROOT / "build-fuzz-afl", compiler="afl-clang-fast")
COVERAGE = Build(ROOT / "build-fuzz-coverage",
                 options=("-Dc_args=-fprofile-instr-generate -fcoverage-mapping "
                          "-fcoverage-compilation-dir=.",
                          "-Dc_link_args=-fprofile-instr-generate"))
