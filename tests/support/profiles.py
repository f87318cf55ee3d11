# SPDX-License-Identifier: Apache-2.0
"""Records profiles from outside, and reads them."""

import json
import os
import platform
import re
import signal
import subprocess
import unittest
from collections import Counter
from pathlib import Path
from typing import Any

from support import tiny
from support.api import PATIENCE, ApiTest, Vmm, binary, wait_until

# With this many, 5 points are 3.7 standard deviations of a 90 / 10 split.
ENOUGH = 500
HOSTILE = {"hot": b"</script><img src=x onerror=alert(1)>\"'&lt\\",
           "cold": b"\x1b[2J;\xff\xc2\x9b gr\xc3\xb6\xc3\x9fe"}
AS_TEXT = {"hot": HOSTILE["hot"].decode(), "cold": r"\x1b[2J\x3b\xff\xc2\x9b größe"}


def guest(name: str = "x86-split") -> str:
    if platform.machine() != "x86_64":
        raise unittest.SkipTest("this host is not x86-64")
    tiny.require_kvm()
    return f"{os.environ['VMM_BUILD']}/tests/{name}"


def known_profile(kind: str, directory: Path) -> str:
    """Have tests/guests/known_profile.c write p.data and the others. Returns the summary."""
    return subprocess.check_output([f"{os.environ['VMM_BUILD']}/tests/known-profile", kind],
                                   cwd=directory, text=True)


def read_folded(text: str) -> Counter[str]:
    return Counter({stack: int(count)
                    for stack, count in (line.rsplit(" ", 1) for line in text.splitlines())})


def read_page(text: str) -> Any:
    found = re.search(r'type="application/json">(.*?)</script>', text, re.S)
    assert found
    return json.loads(found[1])


def stacks_of(page: Any) -> Counter[str]:
    """The page's stacks, as a .folded file has them."""
    stacks: Counter[str] = Counter()
    for process, mode, stack, _, *values in page["rows"]:
        root, frames = page["processes"][process][0], []
        while stack:
            function, stack = page["stacks"][stack - 1]
            name, _, is_kernel = page["functions"][function - 1]
            frames.append(name + "_[k]" * bool(root and is_kernel))
        frames.append(root or ("[user]", "[kernel]", "[idle]")[mode])
        stacks[";".join(reversed(frames))] += values[-1]
    return stacks


def count(stacks: Counter[str], pattern: str) -> int:
    return sum(samples for stack, samples in stacks.items() if re.search(pattern, stack))


def assert_split(test: unittest.TestCase, stacks: Counter[str], callers: str) -> None:
    """hot() has 90% and cold() 10%, and nearly all of both have these callers."""
    hot, cold = count(stacks, ";hot$"), count(stacks, ";cold$")
    test.assertGreaterEqual(hot + cold, ENOUGH, stacks)
    test.assertAlmostEqual(100 * hot / (hot + cold), 90, delta=5, msg=stacks)
    test.assertGreater(count(stacks, callers + ";(hot|cold)$"), 0.95 * (hot + cold), stacks)


def symbol_list(program: str, names: dict[str, bytes]) -> bytes:
    """What nm prints, with some of the names changed."""
    lines = [line.split() for line in subprocess.check_output(["nm", program]).splitlines()]
    return b"".join(b"%s %s %s\n" % (address, kind, names.get(name.decode(), name))
                    for address, kind, name in lines)


def profile_for(vmm: Vmm, seconds: float, *options: str) -> subprocess.Popen[str]:
    """Start `vmm profile`, and leave it until the vCPUs have had that much of a CPU."""
    def used() -> float:
        return sum(vcpu["cpu_ns"] for vcpu in vmm.get("/stat")["vcpus"]) / 1e9

    vmm.connect().close()
    client = subprocess.Popen([binary(), "profile", "--api-sock", vmm.socket, *options],
                              cwd=vmm.directory, stderr=subprocess.PIPE, text=True)
    assert client.stderr and "until Ctrl-C" in client.stderr.readline()
    start = used()
    wait_until(lambda: used() > start + seconds, "the guest to run")
    return client


def finish(client: subprocess.Popen[str]) -> str:
    client.send_signal(signal.SIGINT)
    message = client.communicate(timeout=PATIENCE)[1]
    assert client.returncode == 0, message
    return message


class ProfileTest(ApiTest):
    def stacks(self, name: str = "p.folded") -> Counter[str]:
        return read_folded((self.directory / name).read_text())

    def record(self, word: str, *options: str, seconds: float = 0.1, file: str = "p.folded",
               kernel: str = "x86-split") -> str:
        """Returns what `vmm profile` said."""
        vmm = self.run_guest("--append", word, kernel=guest(kernel))
        message = finish(profile_for(vmm, seconds, "--frequency=997", *options, file))
        vmm.kill()
        return message

    def run_to_end(self, *options: str, status: int, **popen: Any) -> str:
        result = subprocess.run([binary(), "run", "--memory=64M", *options], cwd=self.directory,
                                capture_output=True, text=True, timeout=PATIENCE, check=False,
                                **{"input": "", **popen})
        self.assertEqual(result.returncode, status, result.stderr)
        self.output = result.stdout
        return result.stderr

    def hostile_symbols(self) -> str:
        (self.directory / "map").write_bytes(symbol_list(guest(), HOSTILE))
        return "--symbols=map"

    def record_pebs(self, file: str) -> None:
        """The guest waits for a line after each step. The limit is too low for the last ones."""
        self.run_to_end("--kernel", guest("lab-x86-pebs"), "--pebs=model", "--append=model",
                        "--pin-limit=100K", "--profile", file, "--stats=stats", input="\n" * 100,
                        status=0)
