# SPDX-License-Identifier: Apache-2.0
"""A lab host that stays up, and runs one script after another. lab-serve.sh is the other end."""

import io
import subprocess
import tarfile
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from lablib.steps import tied

LAB = Path(__file__).resolve().parents[2] / "tools/lab"
SERVER = Path(__file__).with_name("lab-serve.sh")
GRACE = 180  # seconds, for all that the host does around a script


class Outcome(NamedTuple):
    status: int
    log: str  # what the script printed
    files: dict[str, bytes]  # what it left in out/


def _pack(files):
    """From {path: (data, mode)}. The data of a directory is None."""
    with io.BytesIO() as buffer:
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for name, (data, mode) in files.items():
                member = tarfile.TarInfo(name)
                member.type = tarfile.DIRTYPE if data is None else tarfile.REGTYPE
                member.mode, member.size = mode, len(data or b"")
                tar.addfile(member, io.BytesIO(data or b""))
        return buffer.getvalue()


def _unpack(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar
                if member.isfile() or member.islnk()}


class Host:
    def __init__(self, arguments):
        self.arguments = arguments
        self.usable = True
        self._messages = tempfile.TemporaryFile("w+", errors="replace")
        self._lab = subprocess.Popen(
            tied([LAB, *arguments, "--copy", SERVER, "--", f"./{SERVER.name}"], "KILL"),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._messages)
        # tools/lab limits the boot itself, but may have much to build first.
        with self._exchange(None):
            if self._lab.stdout.readline() != b"ready\n":
                raise EOFError

    @contextmanager
    def _exchange(self, seconds):
        """Whatever goes wrong inside ends the host, as does the end of the time."""
        timer = threading.Timer(seconds, self._lab.kill)
        timer.start()
        try:
            yield
        except (EOFError, BrokenPipeError):
            status = self._lab.wait()
            self._discard()
            what = f"hung for {seconds} s" if status < 0 else f"exited with {status}"
            self._messages.seek(0)
            raise AssertionError(f"the lab {what}:\n{self._messages.read()}") from None
        except BaseException:
            self._discard()
            raise
        finally:
            timer.cancel()

    def _discard(self):
        self.usable = False
        self._lab.kill()
        self._lab.wait()
        with suppress(BrokenPipeError):
            self._lab.stdin.close()
        self._lab.stdout.close()

    def run(self, files, run_seconds, script_seconds):
        """Lay the files over a copy of the root, and run lab/script in lab/cwd."""
        request = _pack(files)
        with self._exchange(script_seconds + GRACE):
            self._lab.stdin.write(b"%d %d %d\n" % (len(request), run_seconds, script_seconds))
            self._lab.stdin.write(request)
            self._lab.stdin.flush()
            header = self._lab.stdout.readline()
            if not header.endswith(b"\n"):
                raise EOFError
            size, status, health = header.split()
            reply = self._lab.stdout.read(int(size))
            if len(reply) != int(size):
                raise EOFError
        if health != b"clean":
            self.close()
        left = _unpack(reply)
        return Outcome(int(status), left.pop("log").decode(errors="replace"),
                       {name.removeprefix("out/"): data for name, data in left.items()})

    def close(self):
        """Fails if the host's kernel has complained since the last script."""
        if self.usable:
            with self._exchange(GRACE):
                self._lab.stdin.close()
                if self._lab.wait():
                    raise EOFError
            self._discard()


_current = None


def get(arguments):
    """This process has one host at a time. conftest.py puts the tests of a machine together."""
    global _current
    if not (_current and _current.usable and _current.arguments == arguments):
        close()
        _current = Host(arguments)
    return _current


def close():
    if _current:
        _current.close()
