# SPDX-License-Identifier: Apache-2.0
"""Starts this machine's build of vmm with an API socket, and talks to it."""

import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, NamedTuple

from support import openapi, tiny

PATIENCE = 60  # seconds, for what takes milliseconds on an idle machine


def binary() -> str:
    return os.environ["VMM_BUILD"] + "/vmm"


def wait_until(condition: Callable[[], Any], what: str) -> Any:
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def children(pid: int) -> dict[str, int]:
    listed = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {Path(f"/proc/{child}/comm").read_text().strip(): int(child) for child in listed}


def signal_and_wait(process: subprocess.Popen[Any], number: int) -> None:
    """Until the process has taken the signal."""
    status = Path(f"/proc/{process.pid}/status")
    process.send_signal(number)
    wait_until(lambda: process.poll() is not None or
               "ShdPnd:\t" + "0" * 16 in status.read_text(), "the signal to be taken")


def terminate_twice(process: subprocess.Popen[Any]) -> None:
    """As timeout(1) does, but so that the two signals cannot merge."""
    start = time.monotonic()
    for _ in range(2):
        signal_and_wait(process, signal.SIGTERM)
    if time.monotonic() - start > 0.5:
        raise unittest.SkipTest("this machine is too busy to send two signals at once")


class Reply(NamedTuple):
    status: int
    type: str
    data: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.data)


class Vmm:
    """A process whose API is at api.sock in its directory, with its output in files there."""

    def __init__(self, directory: Path, command: list[str], **popen: Any) -> None:
        self.directory = directory
        self.socket = directory / "api.sock"
        with open(directory / "stdout", "wb") as out, open(directory / "stderr", "wb") as err:
            self.process = subprocess.Popen(command, cwd=directory, **{
                "stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **popen})

    @property
    def out(self) -> str:
        return (self.directory / "stdout").read_text(errors="replace")

    @property
    def err(self) -> str:
        return (self.directory / "stderr").read_text(errors="replace")

    def open_files(self) -> set[str]:
        paths = set()
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # such as the connection of the last request
                paths.add(os.readlink(link))
        return paths

    def connect(self) -> socket.socket:
        def attempt() -> socket.socket | None:
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(PATIENCE)
            if connection.connect_ex(str(self.socket)) == 0:
                return connection
            connection.close()
            assert self.process.poll() is None, f"vmm has ended: {self.err}"
            return None

        return wait_until(attempt, "the socket")

    def request(self, method: str, path: str, body: Any = None) -> Reply:
        """The body is bytes, or is sent as JSON. The reply has to fit docs/openapi.yaml."""
        connection = http.client.HTTPConnection("localhost")
        with self.connect() as connection.sock:
            connection.request(method, path, body if body is None or isinstance(body, bytes)
                               else json.dumps(body))
            reply = connection.getresponse()
            result = Reply(reply.status, reply.getheader("Content-Type", ""), reply.read())
            self.headers = reply.headers
        if method != "HEAD":
            openapi.check_reply(method, path, *result)
        return result

    def get(self, path: str) -> Any:
        reply = self.request("GET", path)
        assert reply.status == 200, reply
        return reply.json

    def put(self, path: str, body: Any) -> None:
        reply = self.request("PUT", path, body)
        assert reply.status == 204, reply

    def patch(self, path: str, body: Any) -> None:
        reply = self.request("PATCH", path, body)
        assert reply.status == 204, reply

    def refusal(self, method: str, path: str, body: Any = None) -> str:
        reply = self.request(method, path, body)
        assert reply.status == 400, (method, path, body, reply)
        return reply.json["fault_message"]

    def command(self, name: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Run a subcommand against it."""
        self.connect().close()
        return subprocess.run([binary(), name, "--api-sock", self.socket, *arguments], text=True,
                              cwd=self.directory, stdin=subprocess.DEVNULL, capture_output=True,
                              timeout=PATIENCE, check=False)

    def wait(self) -> int:
        return self.process.wait(PATIENCE)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class ApiTest(unittest.TestCase):
    """Each test has a directory that holds the guests "spin" and "off"."""

    @classmethod
    def setUpClass(cls) -> None:
        tiny.require_kvm()

    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.directory / "spin").write_bytes(tiny.SPIN[tiny.NATIVE])
        (self.directory / "off").write_bytes(tiny.OFF[tiny.NATIVE])

    def start(self, *arguments: str, **popen: Any) -> Vmm:
        vmm = Vmm(self.directory, [binary(), *arguments], **popen)
        self.addCleanup(vmm.kill)
        return vmm

    def run_guest(self, *options: str, kernel: str = "spin") -> Vmm:
        return self.start("run", "--api-sock", "api.sock", "--kernel", kernel,
                          "--builtin-init=false", "--memory", "64M", *options)

    def firecracker(self, *options: str) -> Vmm:
        return self.start("--api-sock", "api.sock", *options)
