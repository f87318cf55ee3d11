# SPDX-License-Identifier: Apache-2.0
"""One boot of a lab host: QEMU, the command's streams, and the verdict.

Each stream is a socket to a virtio-console port. host-init.sh writes two lines to the control
port: "ready", and "exit STATUS STDOUT STDERR FILES", the last three being how many bytes it sent
on those ports. Once they have all arrived, nothing of value is left in the machine. What goes the
other way on the control port is thrown away.
"""

import os
import re
import select
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from .report import EXIT_TIMEOUT, LabError, tail
from .steps import tied

PORTS = ("stdin", "stdout", "stderr", "files", "control")  # host-init.sh knows this order.
BOOT_SECONDS = 300
PROD_SECONDS = 0.1
CHUNK = 1 << 16
EXIT_LINE = re.compile(rb"^exit (\d+) (\d+) (\d+) (\d+)\n", re.MULTILINE)
KERNEL_TROUBLE = re.compile(
    r"^\[ *[\d.]+\] (-+\[ cut here \]|WARNING: |(watchdog: )?BUG:|kernel BUG at|Oops:"
    r"|Internal error:|Unable to handle kernel|Kernel panic)", re.MULTILINE)
SPE_MISUSE = re.compile(r"SPE: CPU \d+, .*")


@dataclass(frozen=True)
class Result:
    status: int
    files: bytes  # A tar archive of what --fetch asked for.


def _write_all(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data):]
        except BlockingIOError:
            select.select([], [fd], [])


def _feed(port: socket.socket) -> None:
    with suppress(OSError):
        while select.select([0], [], []) and (data := os.read(0, CHUNK)):
            port.sendall(data)
    with suppress(OSError):
        port.shutdown(socket.SHUT_WR)  # After a close QEMU would drop what it has not yet read.


def _prod(port: socket.socket) -> None:
    """Keep interrupting the host, so that it notices an interrupt that QEMU has lost."""
    with suppress(OSError):
        while port.send(b"."):
            time.sleep(PROD_SECONDS)


class _Reader(threading.Thread):
    """Drains a socket. Each has a thread, so a stalled consumer holds up nothing else."""

    def __init__(self, source: socket.socket, changed: threading.Condition, *,
                 keep: bool = True, copy_to: int | None = None) -> None:
        super().__init__(daemon=True)
        self._source = source
        self._changed = changed
        self._keep = keep
        self._copy_to = copy_to
        self.data = bytearray()
        self.count = 0
        self.closed = False
        self.error: OSError | None = None
        self.start()

    def run(self) -> None:
        try:
            while data := self._source.recv(CHUNK):
                if self._copy_to is not None:
                    _write_all(self._copy_to, data)
                with self._changed:
                    if self._keep:
                        self.data += data
                    self.count += len(data)
                    self._changed.notify()
        except OSError as error:
            self.error = error
        with self._changed:
            self.closed = True
            self._changed.notify()

    def text(self) -> str:
        return self.data.decode(errors="replace").replace("\r", "")


class Session:
    """Starts QEMU at once; `wait` gives the outcome."""

    def __init__(self, qemu: Sequence[str], pass_fds: Sequence[int], *,
                 verbose: bool, prod: bool) -> None:
        pairs = {name: socket.socketpair() for name in (*PORTS, "console", "qemu")}
        ours = {name: pair[0] for name, pair in pairs.items()}
        theirs = {name: pair[1].fileno() for name, pair in pairs.items()}
        argv = [*qemu, "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none",
                "-no-reboot", "-serial", "chardev:console",
                "-device", f"virtio-serial-pci,max_ports={len(PORTS) + 1}"]
        for name in (*PORTS, "console"):
            argv += ["-chardev", f"socket,id={name},fd={theirs[name]}"]
        for number, name in enumerate(PORTS, 1):
            argv += ["-device", f"virtserialport,chardev={name},nr={number}"]
        self._qemu = subprocess.Popen(
            tied(argv, "KILL"), pass_fds=[*pass_fds, *theirs.values()], start_new_session=True,
            stdin=subprocess.DEVNULL, stdout=theirs["qemu"], stderr=theirs["qemu"])
        self._started = time.monotonic()
        for pair in pairs.values():
            pair[1].close()

        self._changed = changed = threading.Condition()
        self._verbose = verbose
        self._console = _Reader(ours["console"], changed, copy_to=2 if verbose else None)
        self._messages = _Reader(ours["qemu"], changed, copy_to=2 if verbose else None)
        self._control = _Reader(ours["control"], changed)
        self._streams = (_Reader(ours["stdout"], changed, keep=False, copy_to=1),
                         _Reader(ours["stderr"], changed, keep=False, copy_to=2),
                         _Reader(ours["files"], changed))
        self._stdin = ours["stdin"]
        if prod:
            threading.Thread(target=_prod, args=(ours["control"],), daemon=True).start()

    def _status(self) -> int | None:
        """The command's exit status, once all of its output is out."""
        line = EXIT_LINE.search(bytes(self._control.data))
        if not line:
            return None
        status, *counts = map(int, line.groups())
        complete = all(stream.count >= count for stream, count in zip(self._streams, counts))
        return status if complete else None

    def _is_over(self) -> bool:
        return (self._status() is not None or any(stream.error for stream in self._streams)
                or all(reader.closed for reader in (self._control, *self._streams)))

    def _wait_for(self, condition: Callable[[], bool], seconds: float | None) -> bool:
        """Wait until `seconds` after QEMU's start at most."""
        left = None if seconds is None else self._started + seconds - time.monotonic()
        with self._changed:
            return self._changed.wait_for(condition, left)

    def _failure(self, what: str, cure: str) -> LabError:
        log = tail(self._console.text() + self._messages.text())
        return LabError(what, cure, "" if self._verbose else log)

    def _check_kernel(self) -> None:
        console = self._console.text()
        if trouble := KERNEL_TROUBLE.search(console):
            report = "\n".join(console[trouble.start():].splitlines()[:200])
            raise LabError("the lab host's kernel reported a bug",
                           "its report is above; --verbose shows the whole console",
                           "" if self._verbose else report)

    def _check_spe_model(self) -> None:
        if misuse := SPE_MISUSE.search(self._messages.text()):
            raise LabError(f"the lab host broke a rule of {misuse[0]}",
                           "docs/spe-model.md has the rules")

    def wait(self, timeout: float | None) -> Result:
        try:
            in_time = self._wait_for(lambda: self._control.count > 0 or self._is_over(),
                                     timeout or BOOT_SECONDS)
            if in_time:
                threading.Thread(target=_feed, args=(self._stdin,), daemon=True).start()
                in_time = self._wait_for(self._is_over, timeout)
        finally:
            self._qemu.kill()
            self._qemu.wait()
        for reader in (self._console, self._messages, *self._streams):
            reader.join(1)

        self._check_spe_model()
        self._check_kernel()
        for stream in self._streams:
            if stream.error:
                raise stream.error
        status = self._status()
        if status is not None:
            return Result(status, bytes(self._streams[-1].data))
        if not in_time and timeout:
            error = self._failure(f"timed out after {timeout:g} s",
                                  "raise --timeout if the command needs longer")
            error.status = EXIT_TIMEOUT
            raise error
        if not self._control.count:
            raise self._failure("the lab host did not boot",
                                "check --cpu, --cpus, --memory and --append; --verbose shows more")
        raise self._failure("the lab host stopped before the command ended",
                            "the command must not power it off; --verbose shows its console")
