# SPDX-License-Identifier: Apache-2.0
"""The hostile guests of tests/guests/hostile, and what must hold under them."""

import os
import subprocess
import tempfile
from pathlib import Path

from support.lab import ROOT, Run

KIB, MIB = 1 << 10, 1 << 20
VCPUS, RAM = 4, 48 * MIB  # as in orders.h
BUDGET, WINDOW = 384 * KIB, 512 * KIB
SEED = os.environ.get("VMM_HOSTILE_SEED", "1")
SCALE = int(os.environ.get("VMM_HOSTILE_SCALE", "1"))

# The first pass grows whatever grows once. The second must not grow it again.
BEHAVIOURS = ("random", "rotate", "mmio", "tables", "toggle")
STEPS = (*BEHAVIOURS, "mixed", "mixed", "mixed", "mixed", "mixed")
MARKS = ("started", *(f"{number}-{name}" for number, name in enumerate(STEPS)))


def commands(source, batches, directory):
    """The runs, by name. `source` is the option that turns profiling on."""
    def options(name, *more):
        return ["kernel=guest", source, f"pin-window={WINDOW}B", f"stats={directory}/{name}.stats",
                *more]

    limit, patience = f"pin-limit={BUDGET}B", f"timeout={10 * SCALE}m"
    flags = options("command", limit, f"cpus={VCPUS}", f"memory={RAM}B", "timeout=6s")
    return {
        "limited": ["lab-hostile", SEED, str(batches * SCALE), ",".join(STEPS),
                    *options("limited", limit, patience)],
        "unlimited": ["lab-hostile", SEED, "48", "rotate", *options("unlimited", patience)],
        "command": ["vmm", "run", *(f"--{flag}" for flag in flags)],
    }


def compile_guest(triplet, source, address, *flags):
    folder = ROOT / "tests/guests/hostile"
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "guest")
        subprocess.run(
            [f"{triplet}-gcc", "-O1", "-Wall", "-Werror", "-ffreestanding", "-nostdlib", "-static",
             "-fno-pie", "-fno-stack-protector", "-mgeneral-regs-only", *flags, f"-I{ROOT}",
             f"-Wl,-N,-Ttext={address:#x},--build-id=none,--no-warn-rwx-segments",
             "-o", output, folder / source, folder / "guest.c"], check=True)
        if source == "arm64.c":
            subprocess.run([f"{triplet}-objcopy", "-O", "binary", output], check=True)
        return output.read_bytes()


class Checks:
    """What must hold on each architecture. self.files has what the commands left."""

    def finished(self, name, status=0):
        run = Run(self.files, name)
        self.assertEqual(run.status, status, run)
        return run

    def change(self, counter, behaviour):
        run, step = self.finished("limited"), STEPS.index(behaviour)
        return run.json(MARKS[step + 1])[counter] - run.json(MARKS[step])[counter]

    def test_it_pauses_after_each_behaviour_and_stops(self):
        run = self.finished("limited")
        for behaviour in BEHAVIOURS:
            self.assertGreater(self.change("run.exits", behaviour), VCPUS * self.BATCHES)
        self.assertEqual(run.stats["stop_reason"], "requested")
        self.assertEqual((run.json("stopped")["held"], run.stats["pin"]["bytes"]), (0, 0))

    def test_the_budget_holds_by_our_count_and_the_kernels(self):
        run = self.finished("limited")
        for peak in run.stats["pin"]["peak_bytes"], run.json("stopped")["most_held"]:
            self.assertTrue(BUDGET // 2 < peak <= BUDGET, peak)
        for mark in MARKS:
            self.assertLessEqual(run.json(mark)["held"], BUDGET, mark)

    def test_without_the_limit_it_pins_more_but_only_its_windows(self):
        run = self.finished("unlimited")
        for peak in run.stats["pin"]["peak_bytes"], run.json("stopped")["most_held"]:
            self.assertGreater(peak, 2 * BUDGET)
            self.assertLessEqual(peak, VCPUS * (WINDOW + 64 * KIB))
        self.assertGreater(run.json("stopped")["bytes_pinned"], RAM)

    def test_each_behaviour_reaches_what_it_aims_at(self):
        self.assertGreater(self.change("pin.enables", "random"), VCPUS * self.BATCHES)
        self.assertGreater(self.change("pin.evictions", "rotate")
                           + self.change("pin.refusals", "rotate"), 0)
        self.assertGreater(self.change("pin.calls", "tables"), 0)
        self.assertGreater(self.change("pin.warm_hits", "toggle"), 0)
        self.assertGreater(self.change("pin.remaps", "toggle"), 0)
        for counter, behaviour in self.TROUBLE:
            self.assertGreater(self.change(counter, behaviour), 0, counter)

    def test_no_device_sees_a_sample_or_a_walk(self):
        run = self.finished("limited")
        self.assertEqual(run.json("stopped")["stray_accesses"], 0)
        self.assertEqual(self.finished("command", 124).out, "")

    def test_its_own_memory_does_not_grow(self):
        run = self.finished("limited")
        first, last = run.json(MARKS[len(BEHAVIOURS) + 1]), run.json(MARKS[-1])
        self.assertGreater(last["run.exits"] - first["run.exits"], 50 * self.BATCHES)
        self.assertLessEqual(last["own_memory"] - first["own_memory"], 64 * KIB)

    def test_the_log_is_short_however_often_it_is_refused(self):
        run = self.finished("limited")
        self.assertGreater(run.stats["pin"]["refusals"], 10)
        self.assertRegex(run.err, "cannot pin the guest's profiling buffer")
        self.assertLessEqual(len(run.err.splitlines()), 4, run.err)

    def test_the_sandboxed_command_lives_until_its_timeout(self):
        run = self.finished("command", 124)
        self.assertGreater(run.stats["pin"]["enables"], 0)
        self.assertLessEqual(run.stats["pin"]["peak_bytes"], BUDGET)
        self.assertLessEqual(len(run.err.splitlines()), 6, run.err)
