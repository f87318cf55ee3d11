# SPDX-License-Identifier: Apache-2.0
"""examples/vmm.nomad.hcl under real Nomad agents, on this machine's own KVM."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from lablib import cache
from support import tiny

# Nothing outside can be reached, and every process ends with the test. Unless it is root, an agent
# leaves cgroups alone.
CONFINE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child",
           "--mount-proc", "sh", "-ec",
           'ip link set lo up; unshare --map-user=1000 --map-group=1000 "$@"', "sh"]


def find_nomad():
    """Debian has none, so it comes from conda-forge unless it is installed."""
    def install(out, scratch):
        subprocess.run(["micromamba", "create", "--quiet", "--yes", "--prefix", scratch / "env",
                        "--channel", "conda-forge", "nomad>=1.9"], check=True,
                       stdout=subprocess.DEVNULL)
        shutil.copy(scratch / "env/bin/nomad", out)

    if found := shutil.which("nomad"):
        return Path(found).parent
    if not shutil.which("micromamba"):
        raise unittest.SkipTest("there is no nomad, and no micromamba to install it with")
    return cache.piece("nomad", ["conda-forge"], install)


class Nomad(unittest.TestCase):
    SECONDS = 30

    @classmethod
    def setUpClass(cls):
        guest = tiny.tenant()
        if subprocess.run([*CONFINE, "true"], check=False).returncode:
            raise unittest.SkipTest("user namespaces are off")
        path = f"{os.environ['VMM_BUILD']}:{find_nomad()}:/usr/sbin:/usr/bin:/sbin:/bin"
        # Its sockets have long paths.
        with tempfile.TemporaryDirectory(prefix="n", dir="/tmp") as directory:
            result = subprocess.run(
                [*CONFINE, sys.executable, Path(__file__).with_name("nomad_cluster.py"), guest],
                cwd=directory, env={"PATH": path, "ASAN_OPTIONS": "detect_leaks=0",
                                    "CHECKPOINT_DISABLE": "1", "HOME": directory},
                capture_output=True, text=True, timeout=900, check=False)
        assert result.returncode == 0, result.stderr[-6000:]
        cls.seen = json.loads(result.stdout)

    def test_a_vm_runs_on_each_client(self):
        self.assertEqual({self.seen[name]["node"] for name in ("victim", "other")}, {"one", "two"})
        self.assertEqual(self.seen["more"], {})

    def test_an_operator_reaches_the_socket(self):
        self.assertRegex(self.seen["pins"], "0x0+800000 +1M .* active")

    def test_the_one_that_was_killed_is_restarted(self):
        victim = self.seen["victim"]
        self.assertEqual((victim["restarts"], self.seen["other"]["restarts"]), (1, 0))
        self.assertEqual((victim["exits"][:-1], victim["console"]), ([137], "up\nup\ndown\n"))

    def test_a_stop_lets_the_guests_shut_down(self):
        other = self.seen["other"]
        self.assertEqual((other["exits"][:-1], other["console"]), ([], "up\ndown\n"))
        for each in self.seen["victim"], other:
            self.assertEqual((each["status"], each["end"], each["socket left"]),
                             ("complete", "poweroff", False))
            # -1 is no exit status: Nomad has ended its executor before it heard from it.
            self.assertIn(each["exits"][-1], (0, -1))
