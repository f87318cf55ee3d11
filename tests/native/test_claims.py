# SPDX-License-Identifier: Apache-2.0
"""No output destroys an input or another output, however it is spelled and whoever has it."""

import fcntl
import json
import os
import subprocess
from pathlib import Path

from support.api import PATIENCE, ApiTest, Vmm, binary, wait_until

GUEST = ("--builtin-init=false", "--memory=64M")
OUTPUTS = ("--stats", "--console", "--profile")
INPUTS = ("spin", "initrd", "ro.img", "rw.img")
FILES = ("--kernel=spin", "--initrd=initrd", "--disk=ro.img,ro", "--disk=rw.img")
CLASH = "is also the file of|is in use by another guest"


class Claims(ApiTest):
    def setUp(self):
        super().setUp()
        for name in INPUTS[1:]:
            (self.directory / name).write_bytes(name.encode().ljust(4096, b"."))

    def contents(self):
        return {path.name: path.read_bytes() for path in self.directory.iterdir()
                if path.is_file() and path.name not in ("stdout", "stderr")}

    def vmm(self, *arguments, **run):
        return subprocess.run([binary(), *arguments], cwd=self.directory, text=True, check=False,
                              stderr=subprocess.PIPE, timeout=PATIENCE,
                              **{"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, **run})

    def assert_refused(self, *arguments, cause=CLASH, **run):
        before = self.contents()
        result = self.vmm(*arguments, **run)
        self.assertEqual(result.returncode, 125, result.stderr)
        self.assertRegex(result.stderr, cause)
        self.assertEqual(self.contents(), before)

    def aliases(self, name, suffix=".folded"):
        """Other spellings, which --profile takes too."""
        os.link(self.directory / name, self.directory / f"hard-{name}{suffix}")
        os.symlink(name, self.directory / f"soft-{name}{suffix}")
        return f"hard-{name}{suffix}", f"{self.directory}/./soft-{name}{suffix}"

    def running(self, *options) -> Vmm:
        vmm = self.start("run", "--api-sock=api.sock", *options)
        vmm.get("/")
        return vmm

    def test_an_output_cannot_be_an_input(self):
        for name in INPUTS:
            for alias in self.aliases(name):
                for output in OUTPUTS:
                    with self.subTest(output=output, alias=alias):
                        self.assert_refused("run", *GUEST, *FILES, "--timeout=1ms", output, alias)

    def test_nor_can_it_be_a_file_that_only_the_command_reads(self):
        (self.directory / "map").write_text("1000 T start\n")
        (self.directory / "data.json").write_text("{}")
        (self.directory / "vm.json").write_text('{"boot-source": {"kernel_image_path": "off"}}')
        inputs = ("--no-api", "--config-file=vm.json", "--metadata=data.json", "--symbols=map")
        for name in "map", "data.json", "vm.json":
            alias, _ = self.aliases(name)
            for output in "--stats", "--profile", "--log-path", "--metrics-path":
                with self.subTest(output=output, name=name):
                    self.assert_refused(*inputs, "--profile=p.folded", output, alias)
        self.assertEqual(self.vmm(*inputs, "--profile=p.folded", "--log-path=log",
                                  "--metrics-path=log").returncode, 0)

    def test_a_log_is_kept_out_of_files_that_no_request_has_named_yet(self):
        vmm = self.firecracker()
        before = self.contents()
        self.assertIn("not text", vmm.refusal("PUT", "/logger", {"log_path": "spin"}))
        self.assertIn("not text", vmm.refusal("PUT", "/metrics", {"metrics_path": "spin"}))
        self.assertEqual(self.contents(), before)

    def test_a_profile_from_outside_spares_the_files_of_the_vm_and_its_own_symbols(self):
        (self.directory / "map").write_text("1000 T start\n")
        self.running(*GUEST, *FILES)
        for name in "rw.img", "map":
            self.assert_refused("profile", "--api-sock=api.sock", "--duration=1ms",
                                "--symbols=map", self.aliases(name)[0])

    def test_nor_can_standard_output(self):
        with open(self.directory / "ro.img", "ab") as out:
            self.assert_refused("run", *GUEST, *FILES, "--timeout=1ms", stdout=out)

    def test_standard_input_and_the_command_are_inputs_too(self):
        with open(self.directory / "initrd", "rb") as source:
            self.assert_refused("run", *GUEST, "--kernel=off", "--console=initrd", stdin=source)
        self.assert_refused("run", "--kernel=off", "--builtin-init", "--stats=initrd", "--",
                            "./initrd")

    def test_two_outputs_cannot_be_one_and_leave_nothing(self):
        for other in OUTPUTS[1:]:
            self.assert_refused("run", *GUEST, "--kernel=off", "--stats=new.folded", other,
                                "./new.folded")

    def test_a_failed_start_leaves_no_new_file(self):
        self.assert_refused("run", *GUEST, "--kernel=absent", "--stats=new", cause="absent")

    def test_outputs_may_go_into_an_out_that_is_still_to_be_made(self):
        result = self.vmm("run", "--kernel=off", "--builtin-init", "--out=new/o",
                          "--stats=new/o/stats", "--console=new/o/console")
        if "install the package virtiofsd" in result.stderr:
            self.skipTest("it needs virtiofsd")
        self.assertIn("stopped before the command started", result.stderr)
        self.assertIn("stop_reason", json.loads((self.directory / "new/o/stats").read_text()))

    def test_what_stores_nothing_or_was_inherited_is_shared(self):
        both = ("run", *GUEST, "--kernel=off", "--stats={0}", "--console={0}")
        self.assertEqual(self.vmm(*(word.format("/dev/null") for word in both)).returncode, 0)
        for name in "-", "/dev/stdout":
            with open(self.directory / "log", "w") as out:
                result = self.vmm(*(word.format(name) for word in both), stdout=out)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertIn("stop_reason", json.loads((self.directory / "log").read_text()))

    def test_the_files_of_another_vm_are_safe(self):
        first = self.running(*GUEST, *FILES, "--stats=stats")
        for name, output in zip((*INPUTS, "stats"), 3 * OUTPUTS[:2]):
            with self.subTest(name):
                self.assert_refused("run", *GUEST, "--kernel=off", output, name)
        self.assertEqual(self.vmm("run", *GUEST, *FILES[:3], "--timeout=1ms").returncode, 124)
        first.process.terminate()
        first.process.send_signal(2)
        first.wait()
        self.assertIn("stop_reason", json.loads((self.directory / "stats").read_text()))
        self.assertEqual(self.vmm("run", *GUEST, "--kernel=off", "--stats=initrd").returncode, 0)

    def test_a_snapshot_replaces_no_file_in_use(self):
        self.running(*GUEST, *FILES, "--console=console")
        with open(self.directory / "off", "rb") as disk:
            fcntl.lockf(disk, fcntl.LOCK_SH)
            # To close any descriptor of the file ends that lock, so contents() has to wait.
            result = self.vmm("snapshot", "--api-sock=api.sock", "off")
        self.assertRegex(result.stderr, CLASH)
        for name in *INPUTS, "console", self.aliases("spin")[1]:
            with self.subTest(name):
                self.assert_refused("snapshot", "--api-sock=api.sock", name)

    def test_a_snapshot_that_is_being_restored_is_safe(self):
        first = self.running(*GUEST, "--kernel=spin")
        self.assertEqual(first.command("snapshot", "--stop", "snap").returncode, 0)
        first.wait()
        for output in OUTPUTS[:2]:
            self.assert_refused("run", "--restore=snap", output, "snap")
        self.running("--restore=snap")
        self.assert_refused("run", *GUEST, "--kernel=off", "--stats=snap")

    def test_a_newer_snapshot_may_take_the_name_of_one_with_clones(self):
        first = self.running(*GUEST, "--kernel=spin")
        self.assertEqual(first.command("snapshot", "snap").returncode, 0)
        (self.directory / "clone").mkdir()
        clone = Vmm(self.directory / "clone",
                    [binary(), "run", "--api-sock=api.sock", "--restore=../snap"])
        self.addCleanup(clone.kill)
        clone.get("/")
        self.assertEqual(first.command("snapshot", "snap").returncode, 0)
        self.assertEqual(clone.get("/")["state"], "Running")

    def test_the_configuration_file_is_safe(self):
        (self.directory / "vm.json").write_text(json.dumps(
            {"boot-source": {"kernel_image_path": "spin"}, "drives": []}))
        self.firecracker("--config-file", "vm.json").get("/")
        self.assert_refused("snapshot", "--api-sock=api.sock", "vm.json")
        self.assert_refused("run", *GUEST, "--kernel=off", "--console=vm.json")

    def test_a_holder_that_is_about_to_go_is_waited_for(self):
        with open(self.directory / "stats", "w") as held:
            fcntl.lockf(held, fcntl.LOCK_EX)
            vmm = self.start("run", *GUEST, "--kernel=off", "--stats=stats")
            state = Path(f"/proc/{vmm.process.pid}/stat")
            wait_until(lambda: vmm.process.poll() is not None or
                       os.path.realpath(held.name) in vmm.open_files() and
                       ") S " in state.read_text(), "vmm to wait for the file")
        self.assertEqual(vmm.wait(), 0, vmm.err)
