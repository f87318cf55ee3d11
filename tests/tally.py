# SPDX-License-Identifier: Apache-2.0
"""Adds up the reports of meson test and pytest that are in a folder, for tools/test's last line."""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def unit_tests(log):
    """meson counts programs. This counts the cmocka cases in them."""
    counts = Counter()
    for program in map(json.loads, log.read_text().splitlines()):
        output = program["stdout"] + program.get("stderr", "")
        passed = output.count("[       OK ]")
        # cmocka names these twice.
        failed, skipped = (set(re.findall(rf"^\[ +{word} +\] (\w+)$", output, re.M))
                           for word in ("FAILED", "SKIPPED"))
        counts.update(passed=passed, skipped=len(skipped))
        if program["result"] != "OK" or not (passed or skipped):
            counts["failed"] += len(failed) or 1
        for case in sorted(skipped):
            why = output.partition(f"[  SKIPPED ] {case}\n")[0].splitlines()[-1]
            print(f"SKIPPED unit/{program['name']} {case}: {why}")
    return counts


def python_tests(report):
    """A test that fails, and then fails to clean up, has two entries."""
    outcomes = {}
    for case in ElementTree.parse(report).iter("testcase"):
        name, tags = (case.get("classname"), case.get("name")), {child.tag for child in case}
        if tags & {"failure", "error"}:
            outcomes[name] = "failed"
        else:
            outcomes.setdefault(name, "skipped" if "skipped" in tags else "passed")
    return Counter(outcomes.values())


def main(folder, status):
    """`status` is not 0 if a runner failed, which it can do without a report."""
    counts = Counter()
    for name, read in ("unit.json", unit_tests), ("python.xml", python_tests):
        if Path(folder, name).exists():
            counts += read(Path(folder, name))
    if int(status) and not counts["failed"]:
        counts["failed"] = 1
    print(", ".join(f"{counts[kind]} {kind}" for kind in ("passed", "failed", "skipped")))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
