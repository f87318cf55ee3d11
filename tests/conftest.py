# SPDX-License-Identifier: Apache-2.0
"""The environment of every Python test, and the order in which they run."""

import os
import signal
from collections import Counter

import pytest
from xdist.scheduler import LoadScopeScheduling

from support import lab_host
from support.lab import ROOT

SLOWEST = 40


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


@pytest.fixture(scope="session", autouse=True)
def last_lab_host():
    yield
    lab_host.close()


def pytest_collection_modifyitems(items):
    """Classes that can share a boot follow each other.

    Otherwise the longest start first, so that the workers finish together.
    """
    def seconds(item):
        return getattr(item.cls, "SECONDS", 0)

    def group(item):
        if hasattr(item.cls, "boot_arguments"):
            return item.cls.boot_arguments()
        return (item.parent.nodeid,)

    for item in items:
        # These build nothing, so their waits can have a much closer limit than pytest.ini's.
        if item.nodeid.startswith("tests/native/"):
            item.add_marker(pytest.mark.timeout(max(300, 12 * seconds(item))))

    groups = {item: group(item) for item in items}
    longest = {}
    for item, key in groups.items():
        longest[key] = max(longest.get(key, 0), seconds(item))
    items.sort(key=lambda item: (-longest[groups[item]], groups[item], -seconds(item)))


class ClassesInOrder(LoadScopeScheduling):
    """Gives a worker a whole class. Since version 3.5, xdist would sort the classes by size."""

    def _assign_work_unit(self, node):
        for scope in dict.fromkeys(map(self._split_scope, self.collection)):
            if scope in self.workqueue:
                self.workqueue.move_to_end(scope)
        super()._assign_work_unit(node)


def pytest_xdist_make_scheduler(config, log):
    return ClassesInOrder(config, log)


def pytest_report_collectionfinish(config, items):
    """tools/test reads this, to prepare only the machines that are needed."""
    if not config.option.collectonly:
        return []
    return sorted({f"machine: {item.cls.MACHINE}" for item in items
                   if hasattr(item.cls, "MACHINE")})


def pytest_terminal_summary(terminalreporter):
    """By class, since pytest's own list would blame a set-up on whichever test came first."""
    seconds = Counter()
    for reports in terminalreporter.stats.values():
        for report in reports:
            if isinstance(report, pytest.TestReport):
                seconds[report.nodeid.rpartition("::")[0]] += report.duration
    if len(seconds) > 1:
        terminalreporter.section(f"the slowest classes, of {seconds.total():.0f} s in all")
        for name, time in seconds.most_common(SLOWEST):
            if time >= 3:
                terminalreporter.line(f"{time:6.0f} s  {name}")
