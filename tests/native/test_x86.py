# SPDX-License-Identifier: Apache-2.0
"""The x86 machine on this host's own KVM, with the small guests of tests/guests/x86_probe.c."""

import calendar
import gzip
import lzma
import re
import resource
import struct
import subprocess
import time
from pathlib import Path

from support.tiny import bzimage, unified
from support.x86 import SmallGuest


def numbers(run, key):
    return [int(word, 16) for word in run.said(key).split()]


class Machine(SmallGuest):
    SECONDS = 10

    def test_all_entries_get_the_same_facts(self):
        initrd = self.file("initrd", b"some bytes")
        low = [0, 0x9fc00, 1, 0x9fc00, 0x60400, 2, 1 << 20]
        for kernel, line in ((self.elf64, "console=ttyS0 .*"), (self.pvh, "console=ttyS0 .*"),
                             (self.multiboot, "x86-probe-multiboot")):
            for memory, rest in (("64M", [63 << 20, 1]), ("3G", [3071 << 20, 1]),
                                 ("5G", [3071 << 20, 1, 4 << 30, 2 << 30, 1])):
                with self.subTest(kernel=kernel.name, memory=memory):
                    run = self.probe("info", "--memory", memory, "--initrd", initrd, kernel=kernel)
                    self.assertRegex(run.said("line"), f"^{line} info$")
                    self.assertEqual(run.said("rsdp"), "RSD PTR")
                    self.assertEqual(run.said("initrd"), "some bytes")
                    self.assertEqual(numbers(run, "map"), low + rest)
                    self.assertEqual(run.err, "")

    def test_every_vcpu_starts_and_knows_its_id(self):
        for count in (3, 255):
            self.assertEqual(numbers(self.probe("smp", f"--cpus={count}"), "ids"),
                             list(range(1, count)))

    def test_cpuid_has_the_topology_and_kvmclock_but_no_pmu(self):
        run = self.probe("cpuid", "--cpus=6")
        self.assertEqual(numbers(run, "cores"), [3, 6, 0x201, 0])
        self.assertTrue(numbers(run, "kvm")[0] & 1 << 3)
        _, _, ecx, edx = numbers(run, "features")
        self.assertEqual(ecx & (1 << 31 | 1 << 24 | 1 << 15 | 1 << 2), 1 << 31 | 1 << 24)
        self.assertFalse(edx & 1 << 21)
        self.assertEqual(numbers(run, "perfmon"), [0] * 4)
        self.assertFalse(numbers(run, "amd")[2] & 1 << 23)

    def test_the_clock_shows_utc(self):
        before = int(time.time())
        century, year, *rest = (int(word) for word in self.probe("rtc").said("rtc").split())
        self.assertTrue(before <= calendar.timegm((100 * century + year, *rest)) <= time.time())

    def test_unassigned_ports_and_addresses_read_as_ones(self):
        ones = 0xffffffff
        self.assertEqual(numbers(self.probe("stray"), "read"), [0xff, ones, 0, ones, ones])

    def test_ways_to_stop(self):
        for command, flags, status, reason, message in (
                ("nothing", (), 0, "poweroff", r"\A\Z"),
                ("reset", (), 0, "reboot", r"\A\Z"),
                ("triple", (), 125, "panic", "triple fault"),
                ("triple", ("--append=reboot=t",), 0, "reboot", r"\A\Z"),
                ("triple", ("--append=reboot=triple,panic_warm",), 0, "reboot", r"\A\Z"),
                ("triple", ("--append=reboot=t reboot=k",), 125, "panic", "triple fault"),
                ("warm", (), 125, "panic", "panicked"),
                ("warm", ("--append=reboot=warm",), 0, "reboot", r"\A\Z"),
                ("hang", ("--timeout=200ms",), 124, "timeout", "time")):
            with self.subTest(command):
                run = self.probe(command, "--cpus=2", *flags, status=status)
                self.assertIn(reason, run.stats.values())
                self.assertRegex(run.err, message)

    def test_an_emulation_failure_shows_registers_and_code(self):
        message = self.probe("unemulated", status=125).err
        self.assertRegex(message, "cannot emulate")
        self.assertRegex(message, "rax 00000000d0000000 +rbx 00000000600df00d")
        self.assertRegex(message, r"code dd 00( \w\w){13}\n")
        self.assertRegex(self.probe("jump", status=125).err,
                         r"(?s)rip 00000000d0000000.*code \(not in RAM\)")

    def test_iasl_accepts_the_tables(self):
        memory = self.vmm("tables", "--cpus=255").stdout

        def table(address):
            start = address - 0xe0000
            return memory[start:start + struct.unpack_from("<I", memory, start + 4)[0]]

        def iasl(*arguments):
            result = subprocess.run(["iasl", *arguments], cwd=self.directory, text=True, check=True,
                                    stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            return result.stdout

        self.assertEqual((sum(memory[:20]) % 256, sum(memory[:36]) % 256), (0, 0))
        xsdt = table(struct.unpack_from("<Q", memory, 24)[0])
        tables = [xsdt] + [table(address) for address, in struct.iter_unpack("<Q", xsdt[36:])]
        tables.append(table(struct.unpack_from("<Q", tables[1], 140)[0]))
        source = {}
        for data in tables:
            name = data[:4].decode()
            log = iasl("-d", self.file(name + ".dat", data))
            source[name] = (self.directory / f"{name}.dsl").read_text()
            self.assertNotRegex(log + source[name], r"(?i)warning|error|incorrect|invalid|\*{4}")
            self.assertIn(" 0 Errors, 0 Warnings, 0 Remarks", iasl(f"{name}.dsl"))
        self.assertEqual(len(re.findall("Processor Enabled : 1", source["APIC"])), 255)
        self.assertEqual(source["DSDT"].count('"ACPI0007"'), 255)
        self.assertRegex(source["DSDT"], r'(?s)EisaId \("PNP0501"\).*?0x03F8.*?Edge.*?0x00000004')
        self.assertRegex(source["FACP"], r"Hardware Reduced \(V5\) : 1")

    def test_what_cannot_be_had_is_refused(self):
        self.assert_refused("SPE: it is Arm's", "--spe")
        self.assert_refused("--cpus 255 or fewer", "--cpus=256")
        self.assert_refused("cannot address 60T", "--memory=60T")
        self.assert_refused("shorten --append", "--append", "x" * 3000)
        self.assert_refused("too little", "--memory=2M", "--initrd", self.file("i", bytes(1 << 20)))


class KernelFiles(SmallGuest):
    def test_compressed_kernels_boot(self):
        for kernel in (self.elf64, self.pvh):
            for compress in (gzip.compress, lzma.compress):
                packed = self.file("packed", compress(kernel.read_bytes()))
                self.assertEqual(self.probe("info", kernel=packed).said("rsdp"), "RSD PTR")

    def test_kernels_under_lz4_and_lzma_boot(self):
        # Linux's lz4 has blocks of 8 MiB, and its build appends the size.
        for size in (1 << 20, 8 << 20, 9 << 20):
            plain = self.elf64.read_bytes().ljust(size, b"\0")
            for tool in (["lz4", "-l"], ["lz4"], ["xz", "--format=lzma", "-0"]):
                with self.subTest(tool=tool, size=size):
                    packed = subprocess.check_output([*tool, "-c"], input=plain)
                    kernel = self.file("packed", packed + struct.pack("<I", size))
                    self.assertEqual(self.probe("info", kernel=kernel).said("rsdp"), "RSD PTR")
        self.assert_refused("lz4 data is cut short", kernel=self.file(
            "cut", subprocess.check_output(["lz4", "-lc"], input=plain)[:-1]))

    def test_a_multiboot_header_can_give_the_addresses(self):
        code = bytes.fromhex("66baf803 ee b0fe e664")  # Write AL to the console, and reset.
        header = struct.pack("<8I", 0x1badb002, 1 << 16, -0x1baeb002 & 0xffffffff,
                             0x200004, 0x200000, 0, 0x210000, 0x200024)
        self.assertEqual(self.probe("-", kernel=self.file("k", bytes(12) + header + code)).out,
                         "\x02")
        demanding = struct.pack("<3I", 0x1badb002, 8, -0x1badb00a & 0xffffffff)
        self.assert_refused("unknown flags 0x8", kernel=self.file("k", demanding))

    def test_a_unified_image_brings_its_initrd_and_arguments(self):
        image = unified((b".text", b"stub"), (b".cmdline", b"base"), (b".initrd", b"its own"),
                        (b".linux", gzip.compress(self.elf64.read_bytes())), (b".profile", b"0"),
                        (b".cmdline", b"console=tty0\nroot=LABEL=r\n"), (b".profile", b"1"),
                        (b".cmdline", b"rescue"))
        kernel, other = self.file("uki", image), self.file("other", b"another".ljust(512))
        run = self.probe("info", "--disk", other, kernel=kernel)
        self.assertRegex(run.said("line"), "^console=tty0 root=LABEL=r console=ttyS0 [^/]* info$")
        self.assertEqual(run.said("initrd"), "its own")
        run = self.probe("info", "--initrd", other, "--cmdline=mine", kernel=kernel)
        self.assertEqual((run.said("line"), run.said("initrd").strip()), ("mine info", "another"))
        self.assert_refused("cut short", kernel=self.file("uki", image[:3000]))

    def test_a_bzimage_is_entered_with_its_own_header(self):
        # mov 0x206(%rsi), %al; mov $0x3f8, %dx; out %al, %dx; mov $0xfe, %al; out %al, $0x64
        image = bzimage(bytes.fromhex("8a8606020000 66baf803 ee b0fe e664"))
        for data in (image, gzip.compress(image)):
            self.assertEqual(self.probe("-", kernel=self.file("bzImage", data)).out, "\x0f")

    def test_wrong_files_are_named(self):
        arm64 = bytes(0x38) + b"ARM\x64" + bytes(4096)
        elf = self.elf64.read_bytes()
        for data, pattern in ((arm64, "it is an arm64 Image"),
                              (gzip.compress(arm64), "it is an arm64 Image"),
                              (elf[:18] + b"\xb7" + elf[19:], "arm64 ELF file, such as vmlinux"),
                              (elf[:1000], "cut short"),
                              (lzma.compress(elf)[:-100], "xz data is cut short"),
                              (Path("/bin/sh").read_bytes(), "a program, not a kernel"),
                              (struct.pack("<I", 0x14000000), "it is a flat arm64 binary"),
                              (b"hello", "no format that is known")):
            with self.subTest(pattern):
                self.assert_refused(pattern, kernel=self.file("kernel", data))

    def test_a_bomb_is_refused_quickly(self):
        bomb = self.file("bomb", gzip.compress(bytes(1 << 24)) * 128)
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        self.assert_refused("decompression bomb", kernel=bomb)
        self.assertLess(resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before, 2)


class Halting(SmallGuest):
    def test_without_acpi_a_halt_for_good_is_a_power_off(self):
        stop = bytes.fromhex("fa f4 ebfd")  # cli; 1: hlt; jmp 1b
        # mov $0xfee000f0, %eax; movl $0x1ff, (%rax)
        enable_apic = bytes.fromhex("b8f000e0fe c700ff010000")
        for code, line, status in ((stop, "acpi=off", 0), (stop, "quiet", 124),
                                   (enable_apic + stop, "acpi=off", 124)):
            self.probe(line, "--cpus=2", f"--timeout={1.6 if status else 60}", status=status,
                       kernel=self.file("kernel", bzimage(code)))
