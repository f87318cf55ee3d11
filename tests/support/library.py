# SPDX-License-Identifier: Apache-2.0
"""What tests/guests/library.c must report on every host."""

import re

DEVICES = "cpus=2 rng balloon append=quiet disk=disk vsock=vsock"


class Cases:
    def test_pausing_memory_and_a_device(self):
        self.assertEqual(self.output("control"), "ok\n")

    def test_64_vms_at_once(self):
        self.assertEqual(self.output("many"), "ok\n")

    def test_cycles_leave_nothing_behind(self):
        self.assertEqual(self.output("cycles"), "ok\n")

    def test_each_failure_of_a_start_is_clean(self):
        for name in "pci", "mmio":
            found = re.fullmatch(r"(\d+) failures\nok\n", self.output(name))
            self.assertGreater(int(found.group(1)), 50)
