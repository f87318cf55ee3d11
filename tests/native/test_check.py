# SPDX-License-Identifier: Apache-2.0
"""`vmm check` on this machine, and the aids to typing a command line."""

import gzip
import json
import os
import platform
import re
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from support.findings import Findings


def built(name):
    return Path(os.environ["VMM_BUILD"], name)


def vmm(*arguments):
    return subprocess.run([built("vmm"), *arguments], check=False, capture_output=True,
                          stdin=subprocess.DEVNULL, text=True, errors="surrogateescape")


def tiny_kernel(body):
    """The least that passes for a kernel of this machine, with `body` inside it."""
    body = b"Linux version 6.12.9-test (a@b)\0" + body
    if platform.machine() == "aarch64":
        return struct.pack("<8xQQQ24x4s4x", 0, 1 << 20, 2, b"ARM\x64") + body
    address, size = 1 << 24, 120 + len(body)
    header = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 2, 62, 1,
                         address, 64, 0, 0, 64, 56, 1)
    return header + struct.pack("<IIQQQQQQ", 1, 7, 0, address, address, size, size, 8) + body


def config(version="6.12.9", architecture=None):
    architecture = architecture or {"aarch64": "ARM64", "x86_64": "X86_64"}[platform.machine()]
    return (f"#\n# Linux/any {version} Kernel Configuration\n#\nCONFIG_{architecture}=y\n"
            "CONFIG_VIRTIO_BLK=m\nCONFIG_INET=y\n# CONFIG_VIRTIO_NET is not set\n").encode()


class Native(Findings, unittest.TestCase):
    def check(self, files, kernel="kernel"):
        with tempfile.TemporaryDirectory() as directory:
            for name, data in {kernel: tiny_kernel(b""), **files}.items():
                Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
                Path(directory, name).write_bytes(data)
            return json.loads(vmm("check", "--json", "--kernel", f"{directory}/{kernel}").stdout)

    def test_it_names_what_a_kernel_lacks(self):
        findings = self.check({"config": config()})
        self.assert_findings(findings, kernel_file="yes", kernel_disk="yes", kernel_net="no",
                             perf_stat="no")
        self.assertIn("6.12.9-test", findings["kernel.file"]["detail"])
        self.assertIn("modules of CONFIG_VIRTIO_BLK", findings["kernel.disk"]["detail"])
        self.assertEqual(findings["kernel.net"]["cure"], "build it with CONFIG_VIRTIO_NET")

    def test_where_the_configuration_is_found(self):
        inside = tiny_kernel(b"IKCFG_ST" + gzip.compress(config()) + b"IKCFG_ED")
        for files, kernel, origin in (
                ({"config-6.12.9-test": config(), "config": config()}, "k", "/config-6.12.9-test"),
                ({".config": config()}, "k", "/.config"),
                ({".config": config()}, "arch/x/boot/Image", "../.config"),
                ({"k": gzip.compress(inside), "config": config()}, "k", "the kernel itself")):
            with self.subTest(origin):
                self.assertRegex(self.check(files, kernel)["kernel.config"]["detail"],
                                 re.escape(origin) + "$")

    def test_another_kernels_configuration_is_passed_over(self):
        for files in ({}, {"config": config("6.1.9")}, {"config": config(architecture="RISCV")},
                      {"kernel": tiny_kernel(b"IKCFG_ST" + gzip.compress(bytes(5 << 20)))},
                      {"kernel": tiny_kernel(b"IKCFG_ST" + gzip.compress(config())[:40])}):
            findings = self.check(files)
            self.assert_findings(findings, kernel_config="unknown")
            self.assertNotIn("kernel.disk", findings)

    def test_any_file_name_is_quoted_safely(self):
        name = os.fsdecode(b'/none/"\\\x1b\n\xff\xed\xa0\x80') + "é"
        result = vmm("check", "--json", "--kernel", name)
        self.assertEqual(result.returncode, 1)
        self.assertIn('"\\\x1b\n????é', json.loads(result.stdout)["kernel.file"]["detail"])
        text = vmm("check", "--kernel=" + name).stdout
        self.assertRegex(text, r"(?m)^kernel\.file +no +cannot open")
        self.assertNotIn("\x1b", text)


class Typing(unittest.TestCase):
    def test_did_you_mean(self):
        for line, meant in (("rnu", "vmm run"), ("chek", "vmm check"), ("--hlep", "vmm help"),
                            ("run --kernl k", "--kernel"), ("run -kernel k", "--kernel"),
                            ("run --mem=1G", "--memory"), ("run --SPE", "--spe"),
                            ("run --pin_limit 1M", "--pin-limit"), ("run --smp 2", "--cpus"),
                            ("check --jsno", "--json"), ("run --colour", None), ("walk", None),
                            ("run -" + "x" * 500, None)):
            with self.subTest(line):
                result = vmm(*line.split())
                self.assertEqual(result.returncode, 125)
                self.assertEqual(re.findall(r"did you mean (.*)\?", result.stderr),
                                 [meant] if meant else [])

    def test_every_help_has_examples_and_fits_a_terminal(self):
        for line in ("--help", "run --help", "check --help", "help check", "help snapshot",
                     "help tasks", "help dump", "help send"):
            text = vmm(*line.split()).stdout
            self.assertIn("Examples:", text)
            self.assertLessEqual(max(map(len, text.splitlines())), 80)

    def complete(self, *words):
        script = '. "$0"; COMP_WORDS=(vmm "$@"); COMP_CWORD=$#; _vmm; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script, built("vmm.bash"), *words],
                                       text=True, cwd=Path(__file__).parents[2]).split()

    def test_the_man_page_and_the_completion_have_every_option(self):
        names = re.findall(r"(?m)^  (--[a-z-]+)", vmm("run", "--help").stdout)
        page = built("vmm.1").read_text().replace("\\-", "-")
        self.assertGreater(len(names), 20)
        listed = {section.split("\n")[0]: re.findall(r"(?m)^\\fB(--[a-z-]+)\\fI", section)
                  for section in page.split("\n.SH ")}
        self.assertEqual(listed["OPTIONS OF VMM RUN"], names)
        self.assertCountEqual(self.complete("run", "-"), [*names, "--help"])
        flags = re.findall(r"(?m)^  (--[a-z-]+)", vmm("help", "firecracker").stdout)
        self.assertIn("--no-api", flags)
        self.assertEqual(listed["OPTIONS WITH NO SUBCOMMAND"], flags)
        self.assertEqual(self.complete("-")[:len(flags)], flags)

    def test_completion_of_values(self):
        self.assertEqual(self.complete("ch"), ["check"])
        self.assertEqual(self.complete("run", "--pin", "o"), ["on-demand", "off"])
        self.assertEqual(self.complete("run", "--pin", "=", "a"), ["all"])
        self.assertEqual(self.complete("run", "--pebs", "="), ["model"])
        self.assertEqual(self.complete("run", "--pebs", "--cp"), ["--cpus", "--cpu-template"])
        self.assertEqual(self.complete("run", "--cpus", ""), [])
        self.assertEqual(self.complete("check", "--kernel", "READ"), ["README.md"])
        self.assertEqual(self.complete("run", "--share", "LIC"), ["LICENSES"])
