# SPDX-License-Identifier: Apache-2.0
"""Runs Debian's gdb on a script."""

import os
import shutil
import subprocess
import unittest
from pathlib import Path
from typing import Any


def start(directory: Path, script: str, *files: str | Path, **popen: Any) -> subprocess.Popen[str]:
    """An error in one line of the script does not keep the next from running."""
    if not shutil.which("gdb-multiarch"):
        raise unittest.SkipTest("gdb-multiarch is missing: run tools/setup test")
    lines = ["set width 0", "set remotetimeout 600", *map(str.strip, script.strip().splitlines())]
    return subprocess.Popen(
        ["gdb-multiarch", "-nx", "-batch", "-iex", "set auto-load off",
         *(word for line in lines for word in ("-ex", line)), *files],
        cwd=directory, env={**os.environ, "DEBUGINFOD_URLS": ""}, text=True, errors="replace",
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **popen)


def finish(process: subprocess.Popen[str], seconds: int = 60) -> str:
    try:
        return process.communicate(timeout=seconds)[0]
    except subprocess.TimeoutExpired:
        process.kill()
        raise AssertionError(f"gdb hung after this:\n{process.communicate()[0]}") from None


def run(directory: Path, script: str, *files: str | Path) -> str:
    return finish(start(directory, script, *files))


def assert_in_order(test: unittest.TestCase, text: str, *patterns: str) -> None:
    """Each regular expression matches somewhere after the one before it."""
    test.assertRegex(text, "(?s)" + ".*?".join(f"(?-s:{pattern})" for pattern in patterns))
