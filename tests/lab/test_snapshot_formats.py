# SPDX-License-Identifier: Apache-2.0
"""Snapshots that release 1.0.0 took of tests/guests/arm64_snapshot.S, in one file and in two."""

import tarfile
from pathlib import Path

import pytest

from lablib import debian
from support.lab import LabTest
from support.snapshots import DISK


def stored_files() -> dict[str, bytes]:
    with tarfile.open(Path(__file__).with_name("snapshots-v1-arm64.tar.xz")) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


RESTORE = """
restore() {
    id=$1
    shift
    echo | run $id vmm run --timeout 2m --restore "$@"
}
"""


@pytest.mark.skipif(debian.system_suite() != "bookworm",
                    reason="they are from the Neoverse N1 of Debian 12's QEMU, with its trace unit")
class Arm64(LabTest):
    MACHINE = "arm64"
    OPTIONS = ("--cpu", "neoverse-n1")  # as when they were taken
    SECONDS = 10
    FILES = {**stored_files(), "disk": DISK, "other": DISK[::-1]}
    SCRIPT = RESTORE + """
restore one one --disk disk,ro
restore two state --restore-memory memory
restore copied one --disk disk,ro --memory-backing memfd
restore unjudged one --disk other,ro

vmm run --restore one --disk disk,ro --api-sock sock --timeout 2m 2>/dev/null &
wait_until '[ -S sock ] && vmm snapshot --api-sock sock --stop newer'
wait
restore upgraded newer
restore judged newer --disk other,ro
"""

    def test_version_1_loads_in_one_file_and_in_two(self) -> None:
        for name in "one", "two", "copied":
            self.assertEqual(self.result(name).out, "right\n")

    def test_a_new_snapshot_of_its_guest_can_judge_the_disk(self) -> None:
        self.assertEqual(self.result("unjudged").out, "wrong s\n")
        self.assertIn("version 1 cannot tell", self.result("unjudged").err)
        self.assertEqual((self.result("upgraded").out, self.result("upgraded").err),
                         ("right\n", ""))
        self.assert_refused("judged", "other is not what it had")


class Arm64Today(LabTest):
    MACHINE, OPTIONS = Arm64.MACHINE, Arm64.OPTIONS
    SECONDS = 3
    FILES = {"disk": DISK}
    SCRIPT = RESTORE + """
vmm run --kernel "$(which lab-arm64-snapshot)" --memory 8M --transport mmio --disk disk,ro \\
    --api-sock sock --timeout 2m >fresh.out &
wait_until 'read -r _ <fresh.out' # a whole line
vmm snapshot --api-sock sock --stop fresh
wait
restore fresh fresh
"""

    def test_a_snapshot_of_this_release_loads(self) -> None:
        self.assertEqual(self.result("fresh").out, "right\n")
