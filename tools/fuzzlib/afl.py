# SPDX-License-Identifier: Apache-2.0
"""Runs a target under AFL++, on the corpus that libFuzzer uses."""

import hashlib
import os
import re
import subprocess

from lablib import steps

from . import FuzzError, campaign, say
from .build import AFL
from .targets import Target

# Do not ask for changes to the machine's settings.
ENVIRONMENT = {"AFL_NO_UI": "1", "AFL_NO_AFFINITY": "1", "AFL_SKIP_CPUFREQ": "1",
               "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES": "1", "AFL_BENCH_UNTIL_CRASH": "1"}


def fuzz(target: Target, seconds: int, seed: int) -> bool:
    AFL.make([target])
    corpus = campaign.corpus(target)
    say(f"{target.name}: {seconds} s under AFL++ with seed {seed}; the corpus is {corpus}")
    with campaign.scratch_folder() as scratch:
        seeds, out = campaign.gather(target, scratch / "seeds"), scratch / "out/default"
        (seeds / "zero").write_bytes(bytes(1))
        dictionary = [f"-x{target.dictionary}"] * target.dictionary.exists()
        result = subprocess.run(
            steps.tied(["afl-fuzz", "-i", seeds, "-o", out.parent, f"-V{seconds}", f"-s{seed}",
                        "-t10000", *dictionary, "--", AFL.program(target)], "TERM"),
            cwd=scratch, env={**os.environ, **ENVIRONMENT, "TMPDIR": str(scratch)}, check=False,
            stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if result.returncode:
            raise FuzzError("afl-fuzz failed", "see its words above", result.stdout[-2000:])

        for path in out.glob("queue/id:*"):
            data = path.read_bytes()
            (corpus / hashlib.sha1(data).hexdigest()).write_bytes(data)
        stats = dict(re.findall(r"(\w+) *: (.*)", (out / "fuzzer_stats").read_text()))
        findings = [*out.glob("crashes/id:*"), *out.glob("hangs/id:*")]
        print(f"{target.name}: {len(findings) or 'no'} findings under AFL++; "
              f"{int(stats['execs_done']):,} executions in {stats['run_time']} s, "
              f"{stats['edges_found']} edges, {stats['corpus_count']} inputs", flush=True)
        for path in findings:
            campaign.keep_finding(target, "crash", path, scratch, minimise=True)
        return not findings
