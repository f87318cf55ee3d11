# SPDX-License-Identifier: Apache-2.0
"""What can be done with one target. Each returns False after a finding."""

import hashlib
import io
import shlex
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from . import ROOT, FuzzError, libfuzzer, say
from .build import SANITIZED
from .targets import Target

MINIMISE_SECONDS = 20
CHECK_SEED = 1
CHECK_SECONDS = 3
CHECK_EXECUTIONS = 20_000


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="vmm-fuzz-") as name:
        yield Path(name)


def corpus(target: Target) -> Path:
    (target.home / "corpus").mkdir(parents=True, exist_ok=True)
    return target.home / "corpus"


def gather(target: Target, folder: Path) -> Path:
    """Copy all inputs to `folder`. Another run may be replacing some with shorter ones."""
    target.unpack(folder)
    for path in corpus(target).iterdir():
        with suppress(FileNotFoundError):
            (folder / path.name).write_bytes(path.read_bytes())
    return folder


def _minimise(target: Target, artifact: Path, scratch: Path) -> bytes:
    smallest = scratch / "smallest"
    say(f"{target.name}: minimising {artifact.stat().st_size} bytes")
    # With a token, libFuzzer stops rather than wander off to another bug.
    options = libfuzzer.SANITIZERS["ASAN_OPTIONS"] + ":dedup_token_length=3"
    libfuzzer.run(SANITIZED.program(target),
                  ["-minimize_crash=1", f"-max_total_time={MINIMISE_SECONDS}", "-runs=20000",
                   f"-exact_artifact_path={smallest}", artifact], scratch,
                  environment={"ASAN_OPTIONS": options})
    if smallest.exists() and libfuzzer.run(SANITIZED.program(target), [smallest], scratch).failed:
        return smallest.read_bytes()
    return artifact.read_bytes()


def keep_finding(target: Target, kind: str, artifact: Path, scratch: Path, minimise: bool) -> Path:
    minimise &= kind in ("crash", "leak") and artifact.stat().st_size > 1
    data = _minimise(target, artifact, scratch) if minimise else artifact.read_bytes()
    path = target.home / "findings" / f"{kind}-{hashlib.sha1(data).hexdigest()[:12]}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    command = shlex.join([str(ROOT / "tools/fuzz"), target.name, "--replay", str(path)])
    print(f"  replay its {len(data)} bytes with: {command}\n"
          f"  once it is fixed, keep them in tests/fuzz/regressions/{target.name}/", flush=True)
    return path


def _report(target: Target, run: libfuzzer.Run, scratch: Path, minimise: bool) -> bool:
    if not run.failed:
        print(f"{target.name}: no findings; {run.figures()}", flush=True)
        return True
    print(run.log, end="", file=sys.stderr)
    if not run.artifact:
        raise FuzzError(f"{target.name} failed, and left no input to blame", "see its words above")
    print(f"{target.name}: FINDING after {run.effort()}\n  {run.cause()}", flush=True)
    path = keep_finding(target, run.artifact.name.split("-")[0], run.artifact, scratch, minimise)
    path.with_suffix(".log").write_text(run.log)
    return False


def fuzz(target: Target, seconds: int, seed: int) -> bool:
    say(f"{target.name}: {seconds} s with seed {seed}; the corpus is {corpus(target)}")
    with scratch_folder() as scratch:
        run = libfuzzer.run(SANITIZED.program(target),
                            [*target.flags(), f"-seed={seed}", f"-max_total_time={seconds}",
                             corpus(target), target.unpack(scratch / "committed")],
                            scratch, title=target.name)
        return _report(target, run, scratch, minimise=True)


def check(target: Target) -> bool:
    """Replay what is committed, then fuzz briefly, with nothing from earlier runs."""
    with scratch_folder() as scratch:
        # libFuzzer runs all of a corpus before it looks at either limit.
        run = libfuzzer.run(SANITIZED.program(target),
                            [*target.flags(), f"-seed={CHECK_SEED}", "-reload=0",
                             f"-runs={CHECK_EXECUTIONS}", f"-max_total_time={CHECK_SECONDS}",
                             target.unpack(scratch / "committed")], scratch)
        return _report(target, run, scratch, minimise=False)


def replay(target: Target, path: Path) -> bool:
    if not path.is_file():
        raise FuzzError(f"there is no file {path}", f"findings are in {target.home / 'findings'}")
    with scratch_folder() as scratch:
        run = libfuzzer.run(SANITIZED.program(target), [*target.flags(), path.resolve()], scratch)
    if run.failed:
        print(run.log, end="", file=sys.stderr)
    print(f"{target.name}: {'FINDING: ' + run.cause() if run.failed else 'the input passes'}")
    return not run.failed


def _write_pack(path: Path, inputs: Sequence[bytes]) -> None:
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:xz", format=tarfile.USTAR_FORMAT) as archive:
        for number, data in enumerate(sorted(inputs)):
            member = tarfile.TarInfo(str(number))
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def save(target: Target) -> bool:
    """Pack into the tree the few inputs that reach every edge that the corpus does."""
    with scratch_folder() as scratch:
        (scratch / "few").mkdir()
        run = libfuzzer.run(SANITIZED.program(target),
                            [*target.flags(), "-set_cover_merge=1", "-use_counters=0",
                             "-use_value_profile=0", scratch / "few",
                             gather(target, scratch / "all")], scratch)
        if run.failed or run.artifact:
            raise FuzzError(f"an input of {target.name} fails",
                            f"find it with: tools/fuzz {target.name}", run.log)
        inputs = [path.read_bytes() for path in (scratch / "few").iterdir()]
    _write_pack(target.pack, inputs)
    print(f"{target.name}: {len(inputs)} inputs, {target.pack.stat().st_size} bytes, in "
          f"{target.pack.relative_to(ROOT)}", flush=True)
    return True
