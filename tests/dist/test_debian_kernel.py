# SPDX-License-Identifier: Apache-2.0
"""Debian's kernel, which the lab downloads, on this host's own KVM."""

import subprocess

from support.lab import LAB
from support.x86 import SmallGuest


class DebianKernel(SmallGuest):
    def test_debians_kernel_is_started_with_paging_that_this_kvm_takes(self):
        kernel = subprocess.check_output([LAB, "x86", "--path", "guest-kernel"], text=True).strip()
        self.probe("quiet", "--builtin-init=false", "--timeout=1ms", kernel=kernel, status=124)
