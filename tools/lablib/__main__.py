# SPDX-License-Identifier: Apache-2.0
"""tools/lab: make the pieces, then boot them."""

import os
import signal
import sys
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from . import (arguments, fetch, generic, initrd, kernel_perf, machines, packages, project,
               root_disk, spe_kernel, spe_module, spe_qemu, steps, stock)
from .machines import Machine
from .report import EXIT_FAILURE, LabError
from .session import Session

# A warning or an oops ends the run at once, and level 5 lets its text reach the console.
KERNEL_ARGUMENTS = ["rdinit=/lab/init", "panic=-1", "oops=panic", "panic_on_warn=1",
                    "printk.time=1", "cryptomgr.notests"]


def _override(variable: str) -> Path | None:
    value = os.environ.get(variable)
    if value and not Path(value).is_file():
        raise LabError(f"{variable} names {value}, which is not a file",
                       "correct it, or unset it to let the lab build its own")
    return Path(value).absolute() if value else None


def _qemu(machine: Machine) -> Path:
    if machine.spe:
        return _override("VMM_LAB_QEMU") or spe_qemu.binary()
    return Path(f"/usr/bin/qemu-system-{machine.architecture.gnu}")


def _host_kernel(options: Namespace) -> Path:
    if options.machine.spe and not options.stock_host:
        return _override("VMM_LAB_HOST_KERNEL") or spe_kernel.image(options.variant)
    return stock.kernel(options.machine.architecture).image


def _spe_layers(options: Namespace) -> list[Path]:
    if not options.machine.spe:
        return []
    layers = [kernel_perf.layer(options.machine.architecture)]
    if options.stock_host:
        layers.append(spe_module.layer(spe_module.stock_headers()))
    elif options.variant.has_modules and not _override("VMM_LAB_HOST_KERNEL"):
        layers.append(spe_module.layer(spe_kernel.image(options.variant).with_name("build")))
    return layers


def _programs(options: Namespace) -> AbstractContextManager[list[Path]]:
    if options.no_vmm:
        return nullcontext([])
    return project.programs(options.machine.architecture, options.static)


def _path(options: Namespace) -> Path:
    machine, name = options.machine, options.path
    if name == "guest-kernel":
        return stock.kernel(machine.architecture).image
    if name == "guest-initrd":
        return initrd.guest(machine.architecture)
    if name == "root-disk":
        return root_disk.image(machine.architecture)
    if name == "root-initrd":
        return root_disk.initrd(machine.architecture)
    if name == "generic-kernel":
        return generic.kernel(machine.architecture)
    if name == "generic-modules":
        return generic.module_layer(machine.architecture)
    if name == "qemu":
        return _qemu(machine)
    if name == "host-kernel":
        return _host_kernel(options)
    return spe_kernel.source(options.variant.series)


def _prepare(options: Namespace) -> None:
    initrd.host_layer(options.machine.architecture)
    stock.virtiofsd(options.machine.architecture)
    _spe_layers(options)
    for name in options.package:
        packages.layer(options.machine.architecture, name)
    with _programs(options):
        pass
    _qemu(options.machine)
    _host_kernel(options)


def _boot(options: Namespace) -> Session:
    machine: Machine = options.machine
    command_line = [f"console={machine.architecture.console}", *KERNEL_ARGUMENTS,
                    f"loglevel={7 if options.verbose else 5}", *options.append]
    if options.drive:
        command_line.insert(0, "LAB_DRIVES=1")
    if options.stock_host:
        command_line.insert(0, "kpti=off")  # Linux's SPE driver refuses to work with it.
    with os.fdopen(os.memfd_create("initrd"), "wb") as image:
        with _programs(options) as programs:
            initrd.write_host(image, machine.architecture, programs, options.copy,
                              options.command, options.fetch)
        for layer in _spe_layers(options):
            image.write(layer.read_bytes())
        packages.append(image, machine.architecture, options.package)
        qemu = [str(_qemu(machine)), "-kernel", str(_host_kernel(options)),
                "-initrd", f"/proc/self/fd/{image.fileno()}", "-append", " ".join(command_line),
                *machines.qemu_options(machine, options.cpu or machine.default_cpu,
                                       options.cpus or machine.default_cpus,
                                       options.memory, options.gic or 3),
                *machines.drive_options(options.drive)]
        return Session(qemu, [image.fileno()],
                       verbose=options.verbose, prod=machine.loses_interrupts)


def _run(options: Namespace) -> int:
    result = _boot(options).wait(options.timeout)
    if missing := fetch.unpack(result.files, options.fetch):
        raise LabError(f"cannot fetch {', '.join(missing)}: the command left no such file",
                       "--fetch takes a name relative to the lab's working directory",
                       status=result.status or EXIT_FAILURE)
    return result.status


def _reserve_standard_fds() -> None:
    """If the caller closed one, the next socket would take its number."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)


def main() -> int:
    _reserve_standard_fds()
    try:
        options = arguments.parse(sys.argv[1:])
        steps.show_progress = not options.command or options.verbose or os.isatty(2)
        if options.command:
            return _run(options)
        if options.path:
            print(_path(options), flush=True)
        else:
            _prepare(options)
        return 0
    except LabError as error:
        error.show()
        return error.status
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        LabError(str(error), "check permissions and free space; VMM_CACHE moves the cache").show()
        return EXIT_FAILURE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
