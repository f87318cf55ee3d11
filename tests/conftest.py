# SPDX-License-Identifier: Apache-2.0
"""The environment of every Python test, and the order in which they run."""

import os
import signal

from support.lab import ROOT


def pytest_configure():
    os.environ.setdefault("VMM_BUILD", str(ROOT / "build-test"))
    # The leak checker traces the process, which the sandbox forbids. lab-library counts for itself.
    os.environ["ASAN_OPTIONS"] = "detect_leaks=0"
    os.environ["UBSAN_OPTIONS"] = "halt_on_error=1:print_stacktrace=1"
    # Tests send these, and vmm would go on ignoring what nohup or a shell's & has ignored.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            # Unlike SIG_IGN, a handler does not survive an exec.
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(items):
    """The longest classes start first, so that the workers finish together."""
    items.sort(key=lambda item: -getattr(item.cls, "SECONDS", 0))


def pytest_report_collectionfinish(config, items):
    """tools/test reads this, to prepare only the machines that are needed."""
    if not config.option.collectonly:
        return []
    return sorted({f"machine: {item.cls.MACHINE}" for item in items
                   if hasattr(item.cls, "MACHINE")})
