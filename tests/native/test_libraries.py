# SPDX-License-Identifier: Apache-2.0
"""A run loads no shared library that it does not use. Each would add to the time of every start."""

import gzip
import lzma
import os
import re
import subprocess
from pathlib import Path

from support import tiny
from support.api import PATIENCE, ApiTest, binary

C_LIBRARY = {"ld", "libc"}
SANITIZERS = {"libasan", "libubsan", "libtsan"}
OF_SANITIZERS = {"libgcc_s", "libm", "libstdc++"}


class Libraries(ApiTest):
    def loaded(self, *options, kernel="spin"):
        """The libraries beyond the C library that a VM has mapped once it runs."""
        vmm = self.run_guest(*options, kernel=kernel)
        self.assertEqual(vmm.get("/")["state"], "Running")
        maps = Path(f"/proc/{vmm.process.pid}/maps").read_text()
        vmm.kill()
        names = set(re.findall(r"/([\w+]+)[^/\n]*\.so[.\d]*$", maps, re.M))
        self.assertLessEqual(C_LIBRARY, names)
        return names - C_LIBRARY - (SANITIZERS | OF_SANITIZERS if names & SANITIZERS else set())

    def test_a_run_with_devices_an_api_and_a_profile_needs_only_the_c_library(self):
        (self.directory / "disk").write_bytes(bytes(512))
        self.assertEqual(self.loaded("--disk=disk", "--rng", "--vsock=v", "--profile=p.pb.gz"),
                         set())

    def test_a_packed_kernel_loads_only_what_unpacks_it(self):
        image = tiny.SPIN[tiny.NATIVE]
        zstd = subprocess.check_output(["zstd"], input=image, timeout=PATIENCE)
        for packed, libraries in ((gzip.compress(image), set()), (zstd, {"libzstd"}),
                                  (lzma.compress(image), {"liblzma"})):
            (self.directory / "packed").write_bytes(packed)
            self.assertEqual(self.loaded(kernel="packed"), libraries)

    def test_only_the_analyzer_loads_what_reads_symbols(self):
        self.assertEqual(self.loaded("--profile=p.folded", "--symbols", binary()), set())

    def test_a_library_that_cannot_be_loaded_is_named(self):
        (self.directory / "liblzma.so.5").write_bytes(b"")
        (self.directory / "packed").write_bytes(lzma.compress(tiny.OFF[tiny.NATIVE]))
        broken = {**os.environ, "LD_LIBRARY_PATH": str(self.directory)}
        for kernel, status in ("off", 0), ("packed", 125):
            vmm = self.start("run", "--builtin-init=false", "--kernel", kernel, env=broken)
            self.assertEqual(vmm.wait(), status, vmm.err)
        self.assertIn("install liblzma5", vmm.err)
