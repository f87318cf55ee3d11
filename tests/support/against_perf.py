# SPDX-License-Identifier: Apache-2.0
"""Holds a profile from outside to the one that perf has made of the same run, inside the guest."""

import functools
import math
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from lablib import real_programs

SOURCES = Path(__file__).resolve().parents[1] / "guests/profiled"
FLAGS = {"threads.cc": ["-O2", "-fomit-frame-pointer", "-pthread"],
         "corners.c": ["-O2", "-fomit-frame-pointer", "-D_GNU_SOURCE"],
         "prefork.c": ["-O1", "-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables",
                       "-fno-unwind-tables"]}
# perf names a sample by its thread.
PROCESSES = {"sqlite3": "sqlite3", "python3": "python3", "threads": "threads", "sorter": "threads",
             "prefork": "prefork", "make": "make", "gcc": "gcc", "cc1": "cc1", "as": "as"}
# perf's timer cannot interrupt another interrupt, and charges that time to what was interrupted.
INTERRUPT = re.compile(r"(asm_sysvec_\w+|asm_common_interrupt|el[01][ht]_64_irq)_\[k\]")
UNNAMED = re.compile(r"\[unknown\].*|(.*\+)?0x[0-9a-f]+(_\[k\])?")


@functools.cache
def work_files(architecture):
    """What the guest has in /work, by name."""
    files = {"workloads.sh": (SOURCES / "workloads.sh").read_bytes()}
    with tempfile.TemporaryDirectory() as scratch:
        for source, flags in FLAGS.items():
            program = Path(scratch, Path(source).stem)
            compiler = f"{architecture.triplet}-{'g++' if source.endswith('.cc') else 'gcc'}"
            subprocess.run([compiler, "-Wall", "-Werror", "-g", *flags, SOURCES / source, "-o",
                            program], check=True)
            files[program.name] = program.read_bytes()
    return files


def _without_interrupts(frames):
    return tuple(frames[:next((i for i, name in enumerate(frames) if INTERRUPT.fullmatch(name)),
                              len(frames))])


class Profile:
    """The samples of the workloads. A stack is its process and its frames, from the outermost."""

    def __init__(self, stacks):
        self.stacks = Counter()
        for (process, *frames), samples in stacks:
            if process in PROCESSES and (frames := _without_interrupts(frames)):
                self.stacks[PROCESSES[process], frames] += samples

    def mean(self, value, process=None):
        chosen = [(stack, samples) for stack, samples in self.stacks.items()
                  if process in (None, stack[0])]
        return (sum(value(*stack) * samples for stack, samples in chosen)
                / max(1, sum(samples for _, samples in chosen)))

    def samples(self, process):
        return sum(samples for stack, samples in self.stacks.items() if stack[0] == process)

    def share(self, process):
        return 100 * self.samples(process) / self.stacks.total()

    def function_share(self, function, process=None):
        return 100 * self.mean(lambda _, frames: frames[-1] == function, process)

    def named(self, process=None):
        return 100 * self.mean(lambda _, frames: not UNNAMED.fullmatch(frames[-1]), process)

    def depth(self, process=None):
        return self.mean(lambda _, frames: len(frames), process)

    def top(self, count, process=None):
        leaves = Counter()
        for (name, frames), samples in self.stacks.items():
            if process in (None, name) and not UNNAMED.fullmatch(frames[-1]):
                leaves[frames[-1]] += samples
        return [function for function, _ in leaves.most_common(count)]


def from_perf(architecture, data, kallsyms):
    """The guest's own perf unwinds its recording, but out here, where that is much quicker."""
    tree = real_programs.tree(architecture)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name in "bin", "lib", "lib64", "usr":
            (root / name).symlink_to(tree / name)
        (root / "work").mkdir()
        for name, content in work_files(architecture).items():
            (root / "work" / name).write_bytes(content)
        (root / "perf.data").write_bytes(data)
        (root / "kallsyms").write_bytes(kallsyms)
        text = subprocess.run(
            [f"qemu-{architecture.gnu}", "-L", tree, tree / "usr/bin/perf", "script",
             "--symfs", root, "--kallsyms=kallsyms", "--fields=comm,ip,sym", "--no-inline",
             "--max-stack=256", "--no-demangle"],
            cwd=root, env={"PATH": "/usr/bin", "HOME": scratch, "DEBUGINFOD_URLS": ""}, check=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True).stdout
    # Some builds of perf would add the types of parameters.
    text = subprocess.check_output(["c++filt", "--no-params"], input=text, text=True)
    stacks = []
    for sample in filter(None, map(str.strip, text.split("\n\n"))):
        process, *lines = map(str.strip, sample.splitlines())
        places = [line.split(" ", 1) for line in reversed(lines)]
        # The last of these stands for where the unwinder gave up, and is no frame. arm64's kernel
        # has a second name, with __pi_, for code that also runs before it is relocated.
        stacks.append(([process] + [name.removeprefix("__pi_") + "_[k]" * (int(address, 16) >> 63)
                                    for address, name in places if address != "f" * 16], 1))
    return Profile(stacks)


def noise(share, *counts):
    """Four standard deviations of the difference between two estimates of a share, in points."""
    return 4 * math.sqrt(share * (100 - share) * sum(1 / count for count in counts))


def table(ours, perf):
    lines = ["process: samples, share, named leaves and mean depth, as vmm / perf"]
    for process in sorted(set(PROCESSES.values())):
        lines.append(f"{process}: {ours.samples(process)} / {perf.samples(process)}, " + ", ".join(
            f"{measure(ours, process):.1f} / {measure(perf, process):.1f}"
            for measure in (Profile.share, Profile.named, Profile.depth)))
    lines.append(f"all: named {ours.named():.1f} / {perf.named():.1f}, "
                 f"depth {ours.depth():.1f} / {perf.depth():.1f}")
    lines += [f"{function}: {ours.function_share(function):.1f} / "
              f"{perf.function_share(function):.1f}"
              for function in dict.fromkeys(perf.top(10) + ours.top(10))]
    return "\n".join(lines)
