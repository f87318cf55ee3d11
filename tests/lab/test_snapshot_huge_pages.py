# SPDX-License-Identifier: Apache-2.0
"""A bare-metal guest in huge pages takes a diff, and is restored through a handler."""

import json

import pytest

from support.lab import LabTest
from support.snapshots import TOGGLER


@pytest.mark.long
class HugePages(LabTest):
    MACHINE = "x86"
    OPTIONS = ("--package=curl",)
    SECONDS = 8
    FILES = {"toggler": TOGGLER}
    SCRIPT = r"""
api() { curl -sS --fail-with-body --unix-socket sock -X $1 localhost$2 ${3:+-d "$3"}; }
start() {
    rm -f sock
    run $1 vmm --api-sock sock <>keys &
    wait_until 'listens_at sock'
}
# toggle NAME KEY COUNT: wait until the guest has answered that many keys.
toggle() {
    printf $2 >keys
    wait_until "[ \$(wc -c <out/$1.out) = $3 ] || [ -e out/$1.status ]"
}
save() {
    api PATCH /vm '{"state": "Paused"}'
    api PUT /snapshot/create \
        '{"snapshot_type": "Diff", "snapshot_path": "state", "mem_file_path": "memory"}'
}
echo 40 >/proc/sys/vm/nr_hugepages
mkfifo keys

start first
api PUT /boot-source '{"kernel_image_path": "toggler"}'
api PUT /machine-config \
    '{"vcpu_count": 1, "mem_size_mib": 34, "huge_pages": "2M", "track_dirty_pages": true}'
api PUT /actions '{"action_type": "InstanceStart"}'
toggle first ab 2
save
api PATCH /vm '{"state": "Resumed"}'
toggle first bc 4
save
kill -KILL $(pidof vmm)
wait

run handler lab-page-handler handler.sock memory &
wait_until '[ -S handler.sock ]'
start second
api PUT /snapshot/load '{"snapshot_path": "state", "resume_vm": true,
    "mem_backend": {"backend_type": "Uffd", "backend_path": "handler.sock"}}'
toggle second abc 3
api GET /machine-config >out/machine
grep HugetlbPages /proc/$(pidof vmm)/status >out/pages
kill -KILL $(pidof lab-page-handler)
wait

for pages in 2M Snapshot; do
    start $pages
    api PUT /snapshot/load '{"snapshot_path": "state", "resume_vm": true, "huge_pages": "'$pages'",
        "mem_backend": {"backend_type": "File", "backend_path": "memory"}}'
    toggle $pages abc 3
    grep HugetlbPages /proc/$(pidof vmm)/status >out/$pages.pages
    kill -KILL $(pidof vmm)
    wait
done
"""

    def test_the_clone_has_its_memory_in_huge_pages(self) -> None:
        self.assertEqual(self.result("second", 125).out, "010")
        self.assertEqual(json.loads(self.files["machine"])["huge_pages"], "2M")
        self.assertIn(int(self.files["pages"].split()[1]), range(2048, 16384, 2048))

    def test_from_a_file_it_has_them_only_on_request(self) -> None:
        for pages, is_huge in ("2M", True), ("Snapshot", False):
            self.assertEqual(self.result(pages, 128 + 9).out, "010")
            self.assertEqual(int(self.files[f"{pages}.pages"].split()[1]) > 0, is_huge, pages)

    def test_it_stops_with_its_handler(self) -> None:
        self.assertIn("handler at handler.sock has ended", self.result("second", 125).err)
