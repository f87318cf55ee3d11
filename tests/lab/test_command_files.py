# SPDX-License-Identifier: Apache-2.0
"""What COMMAND finds among the host's files, and what becomes of those that it writes."""

import re

from support.lab import LabTest

EVERYDAY = r"""
cd - >/dev/null
perf --version >/dev/null
say ready $(cut -d . -f 1 /proc/uptime)
say mounts $(cmp /tmp/data1/r /tmp/data2/r; cmp /data1/r /data2/r; cmp /data1/r /data1/bound)
say numbers $(stat -c %d:%i /data1 /data2 /data1/r /data2/r /data1/bound | sort -u | wc -l)
say many $(ls -l many | grep -c ^-) $(perf --version)
say owners $(cd /tmp; touch f; chown 1000 f; chmod 600 f; cp -p f g; stat -c %u:%a g)
say foreign $(cp -p /tmp/data1/r /tmp/copy && cat /tmp/copy)
say streams $(stat -L -c %F /proc/$$/fd/0 /proc/$$/fd/1 /proc/$$/fd/2)
say input $(dd bs=1 count=2 2>/dev/null)
su nobody -s /bin/sh -c 'echo =file hi >/dev/stdout; echo pipe >/dev/stderr'

echo changed >>source/old
rm source/gone
mkdir -p new/empty
echo text >new/tool
chmod 4750 new/tool
touch -d '2001-02-03 04:05:00' new/tool
ln -s tool new/near
ln -s /etc/passwd stats.json
echo mine >kallsyms
truncate -s 1G sparse
"""

# The shell dies at once of the signal, and perf has yet to finish its file.
RECORD = ("perf record -B -N --no-bpf-event -e cpu-clock -F 50 -o perf.data "
          "sh -c 'seq 20000 >/dev/null; exec sleep 10000'; echo survived")


class Work(LabTest):
    """As a user with no privilege."""
    SECONDS = 90
    JOBS = {"everyday": EVERYDAY}
    SCRIPT = r"""
OUT=$PWD/out
AS="$PWD/as-user 8192"
VMM="vmm run --kernel /guest/kernel --append rcupdate.rcu_cpu_stall_suppress=1"
for place in /data1 /data2 /data3 /tmp/data1 /tmp/data2; do
    mkdir -p $place
    mount -t tmpfs tmpfs $place
    echo $place >$place/r
done
touch /data1/bound
mount -o bind /data3/r /data1/bound
run host stat -c %i /data1/r /data2/r /data1/bound /tmp/data1/r /tmp/data2/r

mkdir -p /project/many /project/source /project/untouched
cp -r jobs /project
cd /project
ln -s "$OUT" out
(cd many; touch $(seq 1100))
echo old >source/old
echo 012345 >source/gone
chown -R user:user /project

(
    ulimit -n 1024
    dd bs=1 count=2 2>/dev/null
    echo
    { $AS $VMM --timeout 8m -- jobs/everyday 2>&1 >&3; echo $? >out/work.status; } |
        cat >out/work.err
    echo =rest $(cat)
) <source/gone >out/work.out 3>&1
run kept sh -c 'cd vmm-out-* && find . | sort'
run contents sh -c 'cd vmm-out-*; cat source/old kallsyms.1 new/near; grep -c " _stext" kallsyms'
run modes sh -c 'cd vmm-out-* && stat -c %U:%a:%Y new/tool && stat -c %s:%b sparse'
run follow sh -c 'cat vmm-out-*/stats.json'
run unchanged sh -c 'cat source/*; ls'

mkdir o
printf PERFILE2 >o/earlier.data
chown -R user:user o
# The time must run out after perf has started, however slow this machine is.
ready=$(sed -n 's/^=ready //p' out/work.out)
run timeout $AS $VMM --timeout $((3 * ready + 10))s --grace 5m --out o -- sh -c "RECORD"
run report $AS $(sed -n 's/^vmm: to read the profile: //p' out/timeout.err) -q --stdio --sort comm

mkfifo pipe
run start timeout 100 vmm run --kernel /guest/kernel --console pipe --timeout 1ms
""".replace("RECORD", RECORD)

    def said(self, key):
        return self.result("work").said(key)

    def test_files_that_differ_on_the_host_differ(self):
        self.assertEqual(len(set(self.result("host").out.split())), 1, "the numbers must collide")
        self.assertEqual(self.said("mounts").count("differ"), 3)
        self.assertEqual(self.said("numbers"), "5")

    def test_more_files_than_descriptors(self):
        self.assertRegex(self.said("many"), "^1100 perf version")

    def test_owners_and_modes_in_a_layer(self):
        self.assertEqual(self.said("owners"), "1000:600")
        self.assertEqual(self.said("foreign"), "/tmp/data1")

    def test_the_streams_are_what_they_are_on_the_host(self):
        self.assertEqual(self.said("streams"), "regular file regular file fifo")
        self.assertEqual((self.said("input"), self.said("rest")), ("23", "45"))
        self.assertTrue(self.result("work").out.startswith("01\n=ready"))

    def test_another_user_can_open_the_streams(self):
        self.assertEqual(self.said("file"), "hi")
        self.assertIn("\npipe\n", self.result("work").err)

    def test_the_work_is_kept_in_a_directory_that_is_named(self):
        err = self.result("work").err
        self.assertIn("writes under /project are kept in a new directory", err)
        name = re.search(r"^vmm: the command's files are in (\S+)\n\Z", err, re.M)
        self.assertEqual(self.result("unchanged").out.split(),
                         ["012345", "old", "jobs", "many", "out", "source", "untouched", name[1]])
        self.assertEqual(self.result("kept").out.split(),
                         [".", "./kallsyms", "./kallsyms.1", "./new", "./new/empty", "./new/near",
                          "./new/tool", "./source", "./source/old", "./sparse", "./stats.json"])
        self.assertEqual(self.result("contents").out, "old\nchanged\nmine\ntext\n1\n")
        self.assertIn("kallsyms is kept as kallsyms.1", err)

    def test_nothing_kept_is_a_way_into_the_host(self):
        self.assertEqual(self.result("modes").out, f"user:750:981173100\n{1 << 30}:0\n")
        self.assertIn("Not a directory", self.result("follow", 1).err)

    def test_a_timeout_leaves_a_whole_profile(self):
        run = self.result("timeout", 124)
        self.assertEqual(self.files["timeout.out"], b"")
        self.assertIn(" -i o/perf.data\n", run.err)
        self.assertRegex(self.result("report").out, r"\d% +(sh|seq)")

    def test_a_timeout_covers_the_start(self):
        self.assertIn("had not started", self.result("start", 124).err)
