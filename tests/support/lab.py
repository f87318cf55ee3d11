# SPDX-License-Identifier: Apache-2.0
"""Runs a script in the lab, once for a whole class of tests, and keeps what it left in out/."""

import argparse
import json
import os
import re
import unittest
from pathlib import Path

from lablib import machines, packages
from support import lab_host

ROOT = Path(__file__).resolve().parents[2]
LAB = ROOT / "tools/lab"

WAIT_UNTIL = """
# wait_until CONDITION [SECONDS]: evaluate it until it holds, or else end the script.
# Starting programs is slow under emulation, so a long wait looks less often.
wait_until() {
    local began now waited
    read -r began _ </proc/uptime
    until eval "$1"; do
        read -r now _ </proc/uptime
        waited=$((${now%.*} - ${began%.*}))
        if [ $waited -gt ${2:-$PATIENCE} ]; then
            echo "gave up after $waited s of waiting until $1" >&2
            exit 1
        fi
        if [ $waited -lt 3 ]; then sleep 0.1; else sleep 0.7; fi
    done
}
"""

PRELUDE = WAIT_UNTIL + """
set -e

# run NAME COMMAND...: keep its output and exit status. lab-serve.sh kills it if it takes too long.
run() {
    name=$1
    shift
    status=0
    read -r run_start _ </proc/uptime
    read -r run_shell _ </proc/self/stat
    local entry=/lab/running/$name
    echo $run_start $run_shell >"$entry"
    "$@" >"out/$name.out" 2>"out/$name.err" || status=$?
    : >"$entry"
    echo $status >"out/$name.status"
}

# listens_at PATH: a Unix socket's file is there a moment before it takes connections.
listens_at() {
    [ -S "$1" ] && grep -q " 00010000 .*[ /]${1##*/}$" /proc/net/unix
}

# takes_signals PID: vmm reads its signals only once its guest runs.
takes_signals() {
    ls -l /proc/$1/fd 2>/dev/null | grep -q signalfd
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
        --stats "out/$name.stats" --timeout $((2 * PATIENCE)) "$@"
    rm "$job.initrd"
}

# embedded NAME JOB OPTION=VALUE...: the same through the library; see tests/guests/embedder.c.
embedded() {
    name=$1 job=$2
    shift 2
    initrd "$job"
    run "$name" $AS lab-embedder kernel=/guest/kernel "initrd=$job.initrd" "append=$QUIET" \\
        "stats=out/$name.stats" timeout=$((2 * PATIENCE)) "$@"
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

JOB_PRELUDE = WAIT_UNTIL + """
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
        assert name + ".hung" not in files, f"{name} hung, and was killed: {self}"

    def __str__(self):
        return f"status {self.status}\n{self.out[-4000:]}\n{self.err}\n{self.stats}"

    def said(self, key):
        found = re.search(rf"^={re.escape(key)}(?: |$)(.*)$", self.out, re.M)
        assert found, f"the guest did not say {key}: {self}"
        return found.group(1)

    def json(self, key):
        return json.loads(self.said(key))


class Files(dict):
    """What a script left in out/. If it ended early, only the tests that miss something fail."""

    def __init__(self, outcome):
        super().__init__(outcome.files)
        self.report = f"the script exited with {outcome.status}:\n{outcome.log[-6000:]}"

    def __missing__(self, name):
        raise AssertionError(f"there is no out/{name}; {self.report}")


def script_files(script, jobs, patience):
    """For Host.run()."""
    head = f"#!/bin/sh\nPATIENCE={patience}\n"
    files = {f"lab/cwd{name}": (None, 0o777) for name in ("", "/jobs", "/out")}
    files["lab/script"] = (head + PRELUDE + script).encode(), 0o644
    for name, text in jobs.items():
        files[f"lab/cwd/jobs/{name}"] = (head + JOB_PRELUDE + text).encode(), 0o777
    return files


def _copies(path, name):
    """As tools/lab --copy would make them."""
    if not path.is_dir():
        return {name: (path.read_bytes(), 0o777 if path.stat().st_mode & 0o111 else 0o666)}
    found = {name: (None, 0o777)}
    for child in path.iterdir():
        found |= _copies(child, f"{name}/{child.name}")
    return found


class LabTest(unittest.TestCase):
    MACHINE = "arm64-spe"
    OPTIONS = ()  # for tools/lab; classes share a boot if these differ only in --package and --copy
    FILES = {}  # name: bytes, for the script's working directory
    JOBS = {}  # name: shell script for the stock guest
    SCRIPT = None
    SECONDS = 60  # roughly, on an idle machine; the order and the time limits follow from it
    ALONE = False  # The script needs a new boot, or spoils it in a way that lab-serve.sh misses.

    @classmethod
    def _options(cls):
        """Those that only add files, and the rest."""
        parser = argparse.ArgumentParser(allow_abbrev=False)
        parser.add_argument("--package", action="append", default=[])
        parser.add_argument("--copy", action="append", default=[], type=Path)
        return parser.parse_known_args(list(map(str, cls.OPTIONS)))

    @classmethod
    def boot_arguments(cls):
        return (cls.MACHINE, *cls._options()[1])

    @classmethod
    def _files(cls, patience):
        files = script_files(cls.SCRIPT, cls.JOBS, patience)
        for name, data in cls.FILES.items():
            files[f"lab/cwd/{name}"] = data, 0o666
        added = cls._options()[0]
        for path in added.copy:
            files |= _copies(path, f"lab/cwd/{path.name}")
        for name in added.package:
            layer = packages.layer(machines.MACHINES[cls.MACHINE].architecture, name)
            files[f"guest/{name}.cpio"] = layer.read_bytes(), 0o644
        return files

    @classmethod
    def setUpClass(cls):
        patience = max(300, 8 * cls.SECONDS)  # for each run and each wait
        files, arguments = cls._files(patience), cls.boot_arguments()
        alone = cls.ALONE or any(word.startswith("--drive") for word in arguments)
        if alone:
            lab_host.close()
        cls.outcome = lab_host.get(arguments).run(files, patience, 2 * patience)
        if alone:
            lab_host.close()
        cls.files = Files(cls.outcome)
        if keep := os.environ.get("VMM_TEST_KEEP"):
            for name, data in cls.files.items():
                path = Path(keep, f"{cls.__module__}.{cls.__name__}", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)

    @classmethod
    def tearDownClass(cls):
        assert cls.outcome.status == 0, cls.files.report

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
