# SPDX-License-Identifier: Apache-2.0
"""The installed arm64 build, and its examples."""

import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.lab import LAB, ROOT
from support.shell import STRICT, sh
from support.spe import KIB, TOOLS, SpeTest


@pytest.mark.long
class InstalledOnArm64(SpeTest):
    """The installed cross build, and the example that shares a budget, with the stock guest."""

    JOBS = {"spe": TOOLS + """
record -e arm_spe//u -m ,16M lab-workload split 3000
check spe
"""}
    SCRIPT = """
tar -xf prefix.tar
export PATH=$PWD/prefix/bin:$PATH LD_LIBRARY_PATH=$PWD/prefix/lib
which vmm >out/which
guest command spe --spe
initrd spe
run shared shared_budget 2 1024 kernel=/guest/kernel initrd=spe.initrd "append=$QUIET" spe \\
    memory=256M pin-idle=10m console=- timeout=8m
"""
    SECONDS = 80

    @classmethod
    def setUpClass(cls):
        subprocess.run([LAB, "arm64-spe", "--prepare"], check=True, capture_output=True)
        build = ROOT / "build-lab-arm64"
        sysroot = re.search(r"--sysroot=[^']*", (build / "cross.ini").read_text()).group()
        with tempfile.TemporaryDirectory() as directory:
            sh(f"""
                meson install -C "{build}" --no-rebuild --destdir "$PWD/root"
                mv root/usr/local prefix
                [ -e prefix/lib/libvmm.so ] || mv prefix/lib/*/libvmm* prefix/lib
                aarch64-linux-gnu-gcc "{sysroot}" -std=c99 {STRICT} -Iprefix/include -Lprefix/lib \\
                    "{ROOT}/examples/shared_budget.c" -o prefix/bin/shared_budget -lvmm -pthread \\
                    -Wl,--allow-shlib-undefined
                tar -cf prefix.tar prefix/bin prefix/lib/libvmm.so*
            """, directory)
            cls.FILES = {"prefix.tar": Path(directory, "prefix.tar").read_bytes()}
        super().setUpClass()

    def test_the_spe_job(self):
        self.assertTrue(self.files["which"].endswith(b"/prefix/bin/vmm\n"))
        self.assert_recording(self.result("command").json("spe"), 3000)

    def test_two_vms_share_a_budget(self):
        run = self.result("shared")
        peak, end = map(int, re.search(r"at most (\d+) KiB, and (\d+) KiB", run.out).groups())
        self.assertTrue(64 * KIB < peak * KIB <= 1024 * KIB, peak)
        self.assertEqual(end, 0)
        self.assertEqual(run.err, "")  # neither was refused
