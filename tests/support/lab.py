# SPDX-License-Identifier: Apache-2.0
"""Runs a script in the lab, once for a whole class of tests, and keeps what it left in out/."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LAB = ROOT / "tools/lab"

PRELUDE = """
set -e
mkdir -m 777 out

# run NAME COMMAND...: keep its output and exit status.
run() {
    name=$1
    shift
    status=0
    "$@" >"out/$name.out" 2>"out/$name.err" || status=$?
    echo $status >"out/$name.status"
}

# initrd JOB: make JOB.initrd, in which the stock guest runs the job.
initrd() {
    rm -rf root
    mkdir -p root/bin
    cp "jobs/$1" root/job
    cp "$(which lab-workload)" root/bin
    (cd root && find . | cpio -o -H newc 2>/dev/null) | cat /guest/initrd - >"$1.initrd"
}

# Each byte on the console costs two exits, which are slow to emulate.
QUIET="quiet cryptomgr.notests rcupdate.rcu_cpu_stall_suppress=1"

# guest NAME JOB FLAG...: run the job under the vmm command, as $AS if that is set.
guest() {
    name=$1 job=$2
    shift 2
    initrd "$job"
    run "$name" $AS vmm run --kernel /guest/kernel --initrd "$job.initrd" --append "$QUIET" \\
        --stats "out/$name.stats" --timeout 8m "$@"
    rm "$job.initrd"
}

# embedded NAME JOB OPTION=VALUE...: the same through the library; see tests/guests/embedder.c.
embedded() {
    name=$1 job=$2
    shift 2
    initrd "$job"
    run "$name" $AS lab-embedder kernel=/guest/kernel "initrd=$job.initrd" "append=$QUIET" \\
        "stats=out/$name.stats" timeout=8m "$@"
    rm "$job.initrd"
}

# AS="./as-user 8192" runs a guest without privilege, under ulimit -l 8192.
cat >as-user <<'END'
#!/bin/sh
ulimit -l "$1"
shift
exec su -s /bin/sh -c 'exec "$@"' user -- sh "$@"
END
chmod +x as-user
AS=
"""

JOB_PRELUDE = """#!/bin/sh
cd /tmp
# say KEY WORD...: a line that Run.said() finds.
say() {
    key=$1
    shift
    echo "=$key" "$@"
}
# ask REQUEST: wait while lab-embedder does it.
ask() {
    echo "@$*"
    read -r _
}
"""


class Run:
    """What one `run`, `guest` or `embedded` line of the script did."""

    def __init__(self, files, name):
        self.status = int(files[name + ".status"])
        self.out = files[name + ".out"].decode(errors="replace").replace("\r", "")
        self.err = files[name + ".err"].decode(errors="replace")
        self.stats = json.loads(files.get(name + ".stats") or "{}")

    def __str__(self):
        return f"status {self.status}\n{self.out[-4000:]}\n{self.err}\n{self.stats}"

    def said(self, key):
        found = re.search(rf"^={re.escape(key)}(?: |$)(.*)$", self.out, re.M)
        assert found, f"the guest did not say {key}: {self}"
        return found.group(1)

    def json(self, key):
        return json.loads(self.said(key))


class LabTest(unittest.TestCase):
    MACHINE = "arm64-spe"
    OPTIONS = ()  # for tools/lab
    FILES = {}  # name: bytes, for the script's working directory
    JOBS = {}  # name: shell script for the stock guest
    SCRIPT = None
    SECONDS = 60  # roughly; the longest classes start first

    @classmethod
    def setUpClass(cls):
        with tempfile.TemporaryDirectory() as directory:
            jobs = Path(directory, "jobs")
            jobs.mkdir()
            for name, text in cls.JOBS.items():
                (jobs / name).write_text(JOB_PRELUDE + text)
                (jobs / name).chmod(0o755)
            for name, data in cls.FILES.items():
                Path(directory, name).write_bytes(data)
            copies = [f"--copy={name}" for name in ("jobs", *cls.FILES)]
            result = subprocess.run(
                [LAB, cls.MACHINE, *cls.OPTIONS, *copies, "--timeout", "900", "--fetch", "out",
                 "--", "sh", "-c", PRELUDE + cls.SCRIPT],
                cwd=directory, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT, text=True, errors="replace", check=False)
            if result.returncode:
                raise AssertionError(f"the lab exited with {result.returncode}:\n{result.stdout}")
            cls.files = {path.name: path.read_bytes() for path in Path(directory, "out").iterdir()}
            if keep := os.environ.get("VMM_TEST_KEEP"):
                shutil.copytree(Path(directory, "out"), dirs_exist_ok=True,
                                dst=Path(keep, f"{cls.__module__}.{cls.__name__}"))

    def result(self, name, status=0):
        run = Run(self.files, name)
        self.assertEqual(run.status, status, run)
        return run

    def assert_refused(self, name, *patterns):
        """vmm exited with 125, and gave a cause on one line and a cure on the next."""
        run = self.result(name, 125)
        self.assertRegex(run.err, r"\Avmm: \S.*\n     \S.*\n\Z")
        for pattern in patterns:
            self.assertRegex(run.err, pattern)

    def assert_split(self, report, delta=2):
        """The text of a perf report gives hot() 90% of the workload and cold() 10%."""
        shares = {symbol: float(share) for share, symbol
                  in re.findall(r"([\d.]+)%[^%]*? (hot|cold)\b", report)}
        self.assertEqual(set(shares), {"hot", "cold"}, report)
        self.assertAlmostEqual(100 * shares["hot"] / sum(shares.values()), 90, delta=delta,
                               msg=report)
