# SPDX-License-Identifier: Apache-2.0
"""The command line of tools/lab."""

import argparse
import re
from pathlib import Path
from typing import NoReturn

from . import fetch, spe_kernel
from .machines import ARM64, MACHINES
from .report import LabError

MIN_MEBIBYTES = 512


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LabError(message, "see tools/lab --help")


def _mebibytes(text: str) -> int:
    size = re.fullmatch(r"(\d+(?:\.\d+)?)(?:([mg])(?:i?b)?)?", text.lower())
    if not size:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 768M or 4G")
    mebibytes = int(float(size[1]) * (1024 if size[2] == "g" else 1))
    if mebibytes < MIN_MEBIBYTES:
        raise argparse.ArgumentTypeError(f"the lab host needs at least {MIN_MEBIBYTES}M")
    return mebibytes


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", text) or not float(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds above 0")
    return float(text)


def _local_name(text: str) -> str:
    if not fetch.is_local(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a name inside the working directory")
    return text


def _package_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not the name of a Debian package")
    return text


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"'{text}' is not a file")
    return Path(text).absolute()


def _parser() -> _Parser:
    parser = _Parser(
        prog="tools/lab", allow_abbrev=False,
        usage="%(prog)s MACHINE [OPTION]... (-- COMMAND... | --prepare | --path NAME)",
        description="Run COMMAND as root on an emulated KVM host.",
        epilog="Exits with COMMAND's status, 124 on timeout, or 125 if the lab failed.")
    add = parser.add_argument
    add("machine", choices=MACHINES, metavar="MACHINE", help=", ".join(MACHINES))
    add("--copy", action="append", default=[], type=Path, metavar="FILE",
        help="put a file or directory into the lab's working directory")
    add("--drive", action="append", default=[], type=_file, metavar="FILE",
        help="attach a raw image as /dev/vda, /dev/vdb...; what is written to it is thrown away")
    add("--fetch", action="append", default=[], type=_local_name, metavar="NAME",
        help="afterwards, copy NAME from the lab's working directory to the current one")
    add("--package", action="append", default=[], type=_package_name, metavar="NAME",
        help="add a Debian package's programs to the host, and as /guest/NAME.cpio")
    add("--cpu", metavar="MODEL", help="QEMU's CPU model (default: max; EPYC on x86)")
    add("--cpus", type=_count, metavar="N", help="default: 2, or 1 on x86")
    add("--memory", type=_mebibytes, default="4G", metavar="SIZE", help="default: 4G")
    add("--gic", type=int, choices=(2, 3), help="the GIC version on arm64 (default: 3)")
    add("--append", action="append", default=[], metavar="TEXT",
        help="add to the lab host's kernel command line")
    add("--stock-host", action="store_true",
        help="on arm64-spe, use Debian's own kernel as the host's, with the module vmm_spe")
    add("--debug-kernel", action="store_true",
        help="on arm64-spe, use a host kernel with KASAN, lockdep and DEBUG_VM")
    add("--host-kernel", choices=spe_kernel.PATCHES, default=spe_kernel.Variant.series,
        help="on arm64-spe, the Linux that the host runs, with its patches (default: %(default)s)")
    add("--host-pages", choices=spe_kernel.PAGE_SIZES, default=spe_kernel.Variant.pages,
        type=str.upper, help="on arm64-spe, the host's page size (default: %(default)s)")
    add("--timeout", type=_seconds, metavar="SECONDS", help="limit the boot and COMMAND")
    add("--no-vmm", action="store_true", help="do not build or include vmm")
    add("--static", action="store_true", help="also build and include vmm-static")
    add("--verbose", action="store_true", help="show the lab host's console on stderr")
    add("--prepare", action="store_true", help="only build what MACHINE needs")
    add("--path", choices=("guest-kernel", "guest-initrd", "kernel-source", "qemu",
                           "root-disk", "root-initrd", "generic-kernel", "generic-modules",
                           "host-kernel"),
        metavar="NAME", help="make one of these and print its path: %(choices)s")
    return parser


def parse(argv: list[str]) -> argparse.Namespace:
    split = argv.index("--") if "--" in argv else len(argv)
    parser = _parser()
    options = parser.parse_args(argv[:split])
    options.command = argv[split + 1:]
    options.machine = MACHINES[options.machine]
    if sum(map(bool, (options.command, options.prepare, options.path))) != 1:
        parser.error("give exactly one of: -- COMMAND, --prepare, --path NAME")
    if options.gic and options.machine.architecture is not ARM64:
        parser.error("--gic is for the arm64 machines only")
    if options.drive and options.machine.spe:
        parser.error("--drive is for the arm64 and x86 machines only")
    options.variant = spe_kernel.Variant(options.host_kernel, options.host_pages,
                                         options.debug_kernel)
    if options.variant != spe_kernel.Variant() and not options.machine.spe:
        parser.error("--debug-kernel, --host-kernel and --host-pages are for the arm64-spe "
                     "machine only")
    if options.stock_host and (not options.machine.spe or options.variant != spe_kernel.Variant()):
        parser.error("--stock-host is for the arm64-spe machine, in the place of its own kernels")
    return options
