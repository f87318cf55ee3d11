# SPDX-License-Identifier: Apache-2.0
"""The sandbox of the command, on the stock hosts of both architectures."""

import re

import pytest

from support import tiny
from support.lab import LabTest

FORBIDDEN = {"exec": "execve", "io_uring": "io_uring_setup", "ioctl": "ioctl", "code": "mmap",
             "socket": "socket"}
DENIED = ("open", "unlink")


class Sandbox:
    SECONDS = 30
    SCRIPT = f"""
mkdir -m 777 sockets
INTRUDER=$(which lab-intruder.so)

# start FLAG...: return once the guest runs.
start() {{
    "$@" >out/$name.out 2>out/$name.err &
    wait_until "takes_signals $!"
    wait_until "cut -d' ' -f2,14 /proc/$!/task/*/stat | grep -q 'vcpu0) [1-9]'"
}}
finish() {{
    kill -$1 $!
    status=0
    wait $! || status=$?
    echo $status >out/$name.status
}}
intrude() {{
    name=$1-$2
    : >victim
    start env INTRUDE=$1 LD_PRELOAD=$INTRUDER vmm run --kernel spin --vsock sockets/$name \\
        --sandbox=$2
    finish USR2
}}
inspect() {{
    name=$1
    shift
    start vmm run --kernel spin "$@"
    cat /proc/$!/task/*/status >out/$name.threads
    finish TERM
}}

for deed in {" ".join([*FORBIDDEN, *DENIED])}; do
    intrude $deed true
    intrude $deed false
done
run terminal lab-terminal 12 env INTRUDE=exec LD_PRELOAD=$INTRUDER vmm run --kernel spin

dd if=/dev/zero of=disk bs=1k count=64 2>/dev/null
chmod 600 disk spin
echo 2 >/proc/sys/kernel/io_uring_disabled
inspect root --cpus 2 --disk disk
inspect open --sandbox=false
inspect user --user user --disk disk --stats out/user.stats --vsock sockets/user
stat -c %U out/user.stats >out/owner
ls sockets >out/sockets
inspect numbers --user 1234:5678
run linked vmm run --kernel spin --share sockets,rw --vsock sockets/../sockets/v
mkdir -m 755 closed
run stays vmm run --kernel spin --user user --vsock closed/v --timeout 100ms
run stranger vmm run --kernel spin --user stranger
run not-root su user -c 'vmm run --kernel spin --user nobody'
"""

    def threads(self, name, field):
        self.result(name, 128 + 15)
        return [" ".join(value.split()) for value in
                re.findall(rf"^{field}:(.*)$", self.files[name + ".threads"].decode(), re.M)]

    def test_a_forbidden_call_ends_it_by_name(self):
        for deed, call in FORBIDDEN.items():
            self.assert_refused(f"{deed}-true", rf"forbidden system call {call} \(\d+\)")
            self.assertEqual(self.result(f"{deed}-true", 125).out, "")

    def test_files_are_out_of_reach(self):
        for deed in DENIED:
            self.assertEqual(self.result(f"{deed}-true").out, "EACCES\n", deed)

    def test_all_of_that_works_without_it(self):
        for deed in *FORBIDDEN, *DENIED:
            self.assertEqual(self.result(f"{deed}-false").out, "done\n", deed)
        self.assertNotEqual(set(self.threads("open", "CapEff")), {"0" * 16})

    def test_the_terminal_is_restored(self):
        self.assertRegex(self.result("terminal").out, r"^raw=1 exit=125 restored=1\n.*execve")

    def test_every_thread_is_confined(self):
        self.assertIn("vmm-disk", self.threads("root", "Name"))
        for field, value in (("CapEff", "0" * 16), ("CapPrm", "0" * 16), ("NoNewPrivs", "1"),
                             ("Seccomp", "2")):
            self.assertEqual(set(self.threads("root", field)), {value}, field)

    def test_another_user_runs_on_roots_files(self):
        self.assertEqual(set(self.threads("user", "Uid")), {"1000 1000 1000 1000"})
        self.assertEqual(set(self.threads("user", "CapPrm")), {"0" * 16})
        self.assertEqual(self.files["owner"], b"user\n")
        self.assertNotIn(b"user", self.files["sockets"])
        self.assertEqual(set(self.threads("numbers", "Gid")), {"5678 5678 5678 5678"})
        self.assertEqual(set(self.threads("numbers", "Groups")), {""})

    def test_the_vsock_is_kept_from_the_guest_and_from_surprises(self):
        self.assert_refused("linked", "--vsock is inside")
        self.assertIn("closed/v cannot be removed", self.result("stays", 124).err)
        self.assertNotIn("cannot be removed", self.result("user", 128 + 15).err)

    def test_a_user_that_cannot_be_had(self):
        self.assert_refused("stranger", "no user 'stranger'")
        self.assert_refused("not-root", "only root")


class Arm64(Sandbox, LabTest):
    MACHINE = "arm64"
    FILES = {"spin": tiny.SPIN["aarch64"]}


class X86(Sandbox, LabTest):
    MACHINE = "x86"
    FILES = {"spin": tiny.SPIN["x86_64"]}


@pytest.mark.long
class UserWithSharedFiles(LabTest):
    SECONDS = 20
    SCRIPT = """
echo open >public
echo hidden >secret
chmod 600 secret
run user vmm run --kernel /guest/kernel --user user --spe --out o -- \\
    sh -c 'cat public secret; perf record -q -o o/perf.data -e arm_spe// true'
stat -c %U o o/perf.data >out/owners
run root vmm run --kernel /guest/kernel -- cat secret
"""

    def test_the_guest_has_that_users_rights(self):
        self.assertEqual(self.result("user").out, "open\n")
        self.assertRegex(self.result("user").err, "secret.*Permission denied")
        self.assertEqual(self.files["owners"], b"user\nuser\n")
        self.assertEqual(self.result("root").out, "hidden\n")
