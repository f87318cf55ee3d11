# SPDX-License-Identifier: Apache-2.0
"""The shape of the source tree, and the command line of this machine's own build."""

import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAYERS = ("base", "kvm", "pin", "devices", "arch", "vmm")  # from the bottom
CLIENTS = ("vmm/cli/", "vmm/profiler/", "examples/")
# The one interface to an architecture, and three parsers that are the same for all of them
SHOWN_OF_ARCH = ("arch/arch.h", "arch/common/cmdline.h", "arch/common/kernel_config.h",
                 "arch/common/kernel_file.h")


def may_include(path, header):
    if ".." in header or header.split("/")[0] not in LAYERS:
        return False
    if path.startswith("vmm/cli/"):
        return header.startswith(("vmm/cli/", "vmm/profiler/", "vmm/vmm.h", "base/"))
    if path.startswith("vmm/profiler/"):
        return header.startswith(("vmm/profiler/", "vmm/vmm.h", "base/"))
    if path.startswith("examples/") or header.startswith(CLIENTS):
        return False
    if path.startswith("vmm/") and header.startswith("arch/"):
        return header in SHOWN_OF_ARCH
    if architecture := re.match(r"arch/(arm64|x86)/", header):
        return path.startswith(architecture.group())
    if header.startswith("kvm/") and path.startswith(("devices/", "pin/")):
        return path.startswith("pin/backend_")
    return LAYERS.index(header.split("/")[0]) <= LAYERS.index(path.split("/")[0])


def sources():
    for folder in LAYERS + ("examples",):
        for path in sorted((ROOT / folder).rglob("*.[ch]")):
            yield str(path.relative_to(ROOT)), path.read_text()


class Layers(unittest.TestCase):
    def test_includes_point_down(self):
        includes = [(path, header) for path, text in sources()
                    for header in re.findall(r'^#\s*include "(.*)"', text, re.M)]
        self.assertGreater(len(includes), 100)
        self.assertEqual([pair for pair in includes if not may_include(*pair)], [])

    def test_the_rule_forbids_what_it_should(self):
        for pair in (("base/log.c", "kvm/kvm.h"), ("devices/bus.c", "kvm/kvm.h"),
                     ("pin/pool.c", "kvm/kvm.h"), ("vmm/api.c", "arch/arm64/mmu.h"),
                     ("vmm/api.c", "arch/common/machine.h"),
                     ("vmm/cli/run.c", "vmm/vm.h"), ("pin/pool.c", "../vmm/vm.h"),
                     ("vmm/profiler/table.c", "vmm/cli/cli.h"), ("vmm/api.c", "vmm/cli/cli.h")):
            self.assertFalse(may_include(*pair), pair)

    def test_clients_see_only_the_public_header(self):
        private = {path.name for path in (ROOT / "vmm").glob("*.h")} - {"vmm.h"}
        for path, text in sources():
            if path.startswith(CLIENTS):
                self.assertFalse(private & set(re.findall(r'include [<"](.*)[">]', text)), path)

    def test_no_architecture_ifdef(self):
        self.assertEqual([path for path, text in sources() if not path.startswith("arch/")
                          and re.search(r"__(aarch64|x86_64|amd64)__", text)], [])

    def test_the_library_exports_its_header_and_no_more(self):
        symbols = subprocess.check_output(
            ["nm", "-D", "--defined-only", "-j", os.environ["VMM_BUILD"] + "/libvmm.so"], text=True)
        header = re.sub(r"/\*.*?\*/", "", (ROOT / "vmm/vmm.h").read_text(), flags=re.S)
        declared = re.findall(r"^(?!typedef)\w.*\b(vmm_\w+)\(", header, re.M)
        self.assertEqual(set(re.findall(r"^([a-z]\w*)", symbols, re.M)), set(declared))

    def test_each_function_says_which_threads_may_call_it(self):
        declarations = re.findall(r"^(?!typedef)[a-z][\w *]*\bvmm_\w+\([^;]*\);.*",
                                  (ROOT / "vmm/vmm.h").read_text(), re.M)
        self.assertGreater(len(declarations), 40)
        for declaration in declarations:
            self.assertRegex(declaration, r"/\* \[(any|set-up|shared|waits|last)\]")


def vmm(*arguments):
    return subprocess.run([os.environ["VMM_BUILD"] + "/vmm", *arguments], text=True, check=False,
                          stdin=subprocess.DEVNULL, capture_output=True)


class CommandLine(unittest.TestCase):
    def test_help_fits_a_terminal(self):
        result = vmm("run", "--help")
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stdout, r"--pin-idle DURATION [^-]*Default:\s+2s")
        self.assertLessEqual(max(map(len, result.stdout.splitlines())), 80)

    def test_help_has_topics_and_the_manual_follows_it(self):
        text = vmm("run", "--help").stdout.split("\nExamples:")[0]
        listed = [heading or option for heading, option
                  in re.findall(r"^(?:([A-Z].*):$|  (--[a-z-]+))", text, re.M)]
        self.assertEqual(listed[:2], ["Everyday options", "--kernel"])
        self.assertLess(listed.index("--disk"), listed.index("Running a command"))
        self.assertGreater(len(listed), 50)

        manual = Path(os.environ["VMM_BUILD"], "vmm.1").read_text().replace(r"\-", "-")
        section = manual.split(".SH OPTIONS OF VMM RUN")[1].split(".SH")[0]
        self.assertEqual([heading or option for heading, option
                          in re.findall(r"^(?:\.SS (.*)|\\fB(--[a-z-]+))", section, re.M)], listed)
        completion = Path(os.environ["VMM_BUILD"], "vmm.bash").read_text()
        self.assertEqual(set(re.search(r"\trun\) _vmm_words (.*) --help", completion)[1].split()),
                         {word for word in listed if word.startswith("--")})

    def test_mistakes_exit_125_and_say_what_to_do(self):
        for arguments, message in (
                (("walk",), "no command 'walk'"),
                (("run",), "--kernel FILE"),
                (("run", "Image"), "'Image' is not an option"),
                (("run", "--kernel", "--spe"), "--kernel needs a value"),
                (("run", "--colour=red"), "no option --colour"),
                (("run", "--kernel=k", "--memory", "1,5G"), "write it like"),
                (("run", "--api-sock="), "--api-sock needs a value"),
                (("run", "--net", "user,colour=red"), "choose among user, tap"),
                (("run", "--kernel=k", "--symbols=s"), "add --profile FILE"),
                (("run", "--kernel=k", "--pin=all"), "--spe")):
            with self.subTest(arguments):
                result = vmm(*arguments)
                self.assertEqual((result.returncode, result.stdout), (125, ""))
                self.assertIn(message, result.stderr)

    def test_text_cannot_drive_the_terminal(self):
        self.assertIn(r"'\x1b[2J' is not a size", vmm("run", "--memory", "\x1b[2J").stderr)
