# SPDX-License-Identifier: Apache-2.0
"""Shows that the targets can find bugs, by planting some in a copy of the tree."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import ROOT, FuzzError, libfuzzer, say
from .build import SANITIZED, Build
from .campaign import scratch_folder
from .targets import FOLDER, Target

TRIALS = 5


@dataclass(frozen=True)
class Plant:
    """A patch, whose header names the target that should find it."""

    path: Path

    @property
    def target(self) -> str:
        match = re.search(r"^Target: (\S+)$", self.path.read_text(), re.M)
        if not match:
            raise FuzzError(f"{self.path} names no target", "start it with a line 'Target: NAME'")
        return match[1]

    def apply(self, tree: Path, *flags: str) -> None:
        result = subprocess.run(
            ["patch", "-p1", "--force", "--fuzz=0", "--no-backup-if-mismatch", "-i", self.path,
             *flags], cwd=tree, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
            check=False)
        if result.returncode:
            raise FuzzError(f"{self.path} no longer applies",
                            "plant the same bug in the code as it is now", result.stdout)


def plants() -> list[Plant]:
    return [Plant(path) for path in sorted(FOLDER.glob("plants/*.patch"))]


def _trial(build: Build, target: Target, seconds: int, seed: int) -> libfuzzer.Run:
    with scratch_folder() as scratch:
        return libfuzzer.run(build.program(target),
                             [*target.flags(), f"-seed={seed}", f"-max_total_time={seconds}"],
                             scratch, title=target.name,
                             environment={"ASAN_SYMBOLIZER_PATH": ""})


def _hunt(plant: Plant, build: Build, target: Target, seconds: int, seed: int) -> bool:
    say(f"planting {plant.path.stem}")
    plant.apply(build.source)
    build.make([target])
    runs = [_trial(build, target, seconds, seed + trial) for trial in range(TRIALS)]
    plant.apply(build.source, "--reverse")

    found = [run for run in runs if run.artifact]
    print(f"{plant.path.stem}: {target.name} found it in {len(found)} of {TRIALS} trials")
    runs.sort(key=lambda run: (not run.artifact, run.executions))
    for name, run in (("median", runs[TRIALS // 2]), ("slowest", runs[-1])):
        print(f"  {name}: {'after' if run.artifact else 'not in'} {run.effort()}")
    for cause in sorted({run.cause() for run in found}):
        print(f"  {cause}", flush=True)
    return bool(found)


def hunt(targets: Sequence[Target], seconds: int, seed: int) -> bool:
    """Fuzz each plant of `targets` from an empty corpus. False if one is never found."""
    by_name = {target.name: target for target in targets}
    chosen = [plant for plant in plants() if plant.target in by_name]
    if not chosen:
        raise FuzzError("that target has no plants", f"add one to {FOLDER / 'plants'}")
    with scratch_folder() as scratch:
        tree = scratch / "tree"
        shutil.copytree(ROOT, tree, symlinks=True, ignore=lambda folder, names: [
            name for name in names if Path(folder) == ROOT and name.startswith(("build", "."))])
        build = Build(tree / SANITIZED.directory.name, tree)
        return all([_hunt(plant, build, by_name[plant.target], seconds, seed) for plant in chosen])
