# SPDX-License-Identifier: Apache-2.0
"""Firecracker's command line and routes, and ours, with small guests on this machine's own KVM."""

import json
import os
import pty
import re
import signal
import subprocess
import unittest
from pathlib import Path

from support import tiny
from support.api import ApiTest, binary

START = {"action_type": "InstanceStart"}
BOOT = {"kernel_image_path": "spin"}
MACHINE = {"vcpu_count": 2, "mem_size_mib": 64}
BALLOON = {"amount_mib": 8, "deflate_on_oom": True, "stats_polling_interval_s": 3}
BUCKET = {"size": 1000, "refill_time": 100, "one_time_burst": 5}


def drive(name, **more):
    return {"drive_id": name, "path_on_host": name, "is_root_device": False, **more}


class Firecracker(ApiTest):
    def setUp(self):
        super().setUp()
        for name in "a", "b", "c,ro":
            (self.directory / name).write_bytes(bytes(4096))

    def boot(self, vmm):
        vmm.put("/boot-source", BOOT)
        vmm.put("/actions", START)
        return vmm


class StateRules(Firecracker):
    def test_a_new_process(self):
        vmm = self.firecracker("--id", "vm-1")
        version = subprocess.check_output([binary(), "version"], text=True).split(" ")[1].strip()
        self.assertRegex(version, r"\A[1-9]\d*\.\d+\.\d+\Z")
        self.assertEqual(vmm.get("/"), {"id": "vm-1", "state": "Not started", "app_name": "vmm",
                                        "vmm_version": version})
        self.assertEqual(vmm.get("/version"), {"firecracker_version": f"1.17.0+vmm.{version}"})
        self.assertEqual(vmm.get("/machine-config/"),
                         {"vcpu_count": 1, "mem_size_mib": 128, "smt": False,
                          "track_dirty_pages": False, "huge_pages": "None"})
        vmm.process.terminate()
        self.assertEqual(vmm.wait(), -signal.SIGTERM)
        self.assertFalse(vmm.socket.exists())

    def test_each_request_has_its_time(self):
        before = (("PUT", "/machine-config", MACHINE), ("PATCH", "/machine-config", MACHINE),
                  ("PUT", "/boot-source", BOOT), ("PUT", "/drives/a", drive("a")),
                  ("PUT", "/vsock", {"guest_cid": 7, "uds_path": "v.sock", "vsock_id": "x"}),
                  ("PUT", "/entropy", {}), ("PUT", "/balloon", BALLOON),
                  ("PUT", "/logger", {"level": "warning"}), ("PUT", "/profiling", {"pmu": False}),
                  ("PUT", "/metrics", {"metrics_path": "metrics"}), ("PUT", "/actions", START))
        after = (("PATCH", "/vm", {"state": "Resumed"}), ("PATCH", "/drives/a", {"drive_id": "a"}),
                 ("PATCH", "/balloon", {"amount_mib": 4}), ("GET", "/balloon/statistics", None),
                 ("PATCH", "/balloon/statistics", {"stats_polling_interval_s": 1}),
                 ("GET", "/pins", None), ("PUT", "/actions", {"action_type": "FlushMetrics"}),
                 ("PUT", "/actions", {"action_type": "SendCtrlAltDel"}))
        vmm = self.firecracker()
        for refused, accepted, time in (after, before, "before"), (before, after, "after"):
            for request in refused:
                self.assertIn(f"not supported {time} starting", vmm.refusal(*request))
            for request in accepted:
                reply = vmm.request(*request)
                self.assertEqual(reply.status, 200 if request[0] == "GET" else 204, reply)
        self.assertEqual(vmm.get("/")["state"], "Running")
        vmm.process.send_signal(signal.SIGHUP)
        self.assertEqual(vmm.wait(), -signal.SIGHUP, vmm.err)
        self.assertFalse(vmm.socket.exists() or (self.directory / "v.sock").exists())

    def test_a_failed_start_can_be_tried_again(self):
        vmm = self.firecracker()
        self.assertIn("boot-source", vmm.refusal("PUT", "/actions", START))
        vmm.put("/drives/a", drive("a"))  # it could not be locked twice
        vmm.put("/boot-source", {"kernel_image_path": "b"})
        self.assertIn("kernel", vmm.refusal("PUT", "/actions", START))
        self.assertEqual(vmm.get("/")["state"], "Not started")
        vmm.put("/boot-source", {"kernel_image_path": "off"})
        vmm.put("/actions", START)
        self.assertEqual(vmm.wait(), 0, vmm.err)

    def test_refusals_name_the_field_and_change_nothing(self):
        os.mkfifo(self.directory / "pipe")
        vmm = self.firecracker()
        vmm.put("/drives/a", drive("a", is_root_device=True))
        vmm.put("/balloon", BALLOON)
        vmm.put("/network-interfaces/e", {"iface_id": "e", "host_dev_name": "lo"})
        config = vmm.get("/vm/config")
        interface = {"iface_id": "f", "host_dev_name": "lo"}
        for path, body, message in (
                ("/machine-config", {"vcpu_count": 1}, "mem_size_mib: it is missing"),
                ("/machine-config", {**MACHINE, "vcpu_count": 33}, "not between 1 and 32"),
                ("/machine-config", {**MACHINE, "vcpu_count": 1.5}, "not a whole number"),
                ("/machine-config", {**MACHINE, "vcpu_count": 3, "smt": True}, "1 or even"),
                ("/machine-config", {**MACHINE, "mem_size_mib": 8}, "balloon would take all"),
                ("/machine-config", {**MACHINE, "mem_size_mib": 2**30}, "mem_size_mib: 1024T"),
                ("/machine-config", {**MACHINE, "cpu_template": "T3"}, 'cpu_template: "T3" is not'),
                ("/boot-source", {"kernel_image_path": "none"}, "kernel_image_path: cannot open"),
                ("/boot-source", {**BOOT, "initrd_path": "pipe"}, "initrd_path: pipe is neither"),
                ("/drives/b", drive("a"), "drive_id: it is 'a', but the path has 'b'"),
                ("/drives/b-1", drive("b-1"), "letters, digits and underscores"),
                ("/drives/b", drive("b", is_root_device=True), "'a' is the root already"),
                ("/drives/a", drive("a", is_root_device=True, partuuid="1,ro"), "partuuid"),
                ("/drives/b", drive("b", socket="s"), "socket"),
                ("/drives/b", drive("b", rate_limiter={"ops": {"size": 1}}),
                 "rate_limiter.ops.refill_time: it is missing"),
                ("/drives/b", drive("b", rate_limiter={"ops": {**BUCKET, "refill_time": 2**62}}),
                 "rate_limiter.ops.refill_time: 4611686018427387904 is not between"),
                ("/network-interfaces/f", {**interface, "guest_mac": "06:00"}, "not a MAC"),
                ("/network-interfaces/f", {**interface, "host_dev_name": "a,mtu=70"},
                 "no interface a,mtu=70"),
                ("/network-interfaces/f", {**interface, "host_dev_name": "none9"}, "no interface"),
                ("/network-interfaces/f", interface, "'e' has lo already"),
                ("/vsock", {"guest_cid": 2**32, "uds_path": "v"}, "guest_cid: 4294967296 is not"),
                ("/balloon", {**BALLOON, "amount_mib": 128}, "no memory"),
                ("/logger", {"level": "loud"}, "level"),
                ("/metrics", {"metrics_path": "no/dir"}, "metrics_path: cannot write"),
                ("/profiling", {"spe": True, "pin_limit": "much"}, "pin_limit: 'much' is not"),
                ("/cpu-config", {"kvm_capabilities": ["x"]}, "kvm_capabilities: 'needs' is not"),
                ("/pmem/p", {"id": "p", "path_on_host": "none"}, "path_on_host: cannot open"),
                ("/serial", {"rate_limiter": {"size": 1}}, "refill_time: it is missing"),
                ("/hotplug/memory", {"total_size_mib": 100}, "total_size_mib")):
            with self.subTest(message):
                self.assertIn(message, vmm.refusal("PUT", path, body))
        self.assertEqual(vmm.get("/vm/config"), config)


class Devices(Firecracker):
    def open_files(self, vmm):
        return set(map(os.path.basename, vmm.open_files()))

    def test_the_root_comes_first_and_a_drive_can_be_replaced(self):
        vmm = self.firecracker()
        vmm.put("/drives/a", drive("a", path_on_host="b"))
        vmm.put("/drives/b", drive("b", is_root_device=True, io_engine="Sync"))
        vmm.put("/drives/a", drive("a", cache_type="Unsafe", rate_limiter={"ops": BUCKET}))
        self.assertLessEqual({"a", "b"}, self.open_files(self.boot(vmm)))
        vmm.patch("/drives/a", {"drive_id": "a", "path_on_host": "c,ro",
                                "rate_limiter": {"bandwidth": BUCKET}})
        self.assertEqual(self.open_files(vmm) & {"a", "b", "c,ro"}, {"b", "c,ro"})
        self.assertIn("path_on_host: ", vmm.refusal("PATCH", "/drives/a",
                                                    {"drive_id": "a", "path_on_host": "none"}))
        self.assertIn("no drive 'z'", vmm.refusal("PATCH", "/drives/z", {"drive_id": "z"}))
        self.assertEqual(vmm.get("/vm/config")["drives"], [
            drive("b", is_root_device=True, io_engine="Sync", is_read_only=False,
                  cache_type="Writeback"),
            drive("a", path_on_host="c,ro", cache_type="Unsafe", is_read_only=False,
                  rate_limiter={"ops": BUCKET, "bandwidth": BUCKET})])

    def test_the_largest_buckets_work_and_a_larger_one_changes_nothing(self):
        most = {"size": 2**64 - 1, "refill_time": 9223372036854, "one_time_burst": 2**64 - 1}
        limiter = {"bandwidth": most, "ops": most}
        vmm = self.firecracker()
        vmm.put("/drives/a", drive("a", rate_limiter=limiter))
        vmm.put("/entropy", {"rate_limiter": limiter})
        self.boot(vmm).patch("/drives/a", {"drive_id": "a", "rate_limiter": limiter})
        self.assertIn("refill_time", vmm.refusal("PATCH", "/drives/a", {
            "drive_id": "a", "path_on_host": "b",
            "rate_limiter": {"ops": {**most, "refill_time": most["refill_time"] + 1}}}))
        self.assertEqual(self.open_files(vmm) & {"a", "b"}, {"a"})

    def test_kata_can_find_the_vcpus_by_their_names(self):
        vmm = self.firecracker()
        vmm.put("/machine-config", MACHINE)
        names = Path(f"/proc/{self.boot(vmm).process.pid}/task").glob("*/comm")
        self.assertLessEqual({"fc_vcpu 0\n", "fc_vcpu 1\n"}, {name.read_text() for name in names})

    def test_the_balloon(self):
        vmm = self.firecracker()
        self.assertIn("no balloon", vmm.refusal("GET", "/balloon"))
        vmm.put("/balloon", BALLOON)
        expected = {**BALLOON, "free_page_hinting": False, "free_page_reporting": False}
        self.assertEqual(vmm.get("/balloon"), expected)
        self.boot(vmm).patch("/balloon/statistics", {"stats_polling_interval_s": 9})
        self.assertEqual(vmm.command("set", "--balloon-size", "0.0625G").returncode, 0)
        vmm.refusal("PATCH", "/balloon", {"amount_mib": 128})
        vmm.refusal("PATCH", "/balloon/statistics", {"stats_polling_interval_s": 0})
        self.assertEqual(vmm.get("/balloon"),
                         {**expected, "amount_mib": 64, "stats_polling_interval_s": 9})
        self.assertEqual(vmm.get("/balloon/statistics"), {
            "target_pages": 16384, "actual_pages": 0, "target_mib": 64, "actual_mib": 0})

    def test_vmm_run_describes_itself_and_that_makes_the_same_vm(self):
        vmm = self.run_guest("--cpus", "3", "--memory=0.25G", "--disk", "a,ro", "--disk", "b",
                             "--balloon-size", "16M", "--pin-idle", "5s")
        config = vmm.get("/vm/config")
        self.assertEqual(config["machine-config"], vmm.get("/machine-config"))
        self.assertEqual([config["machine-config"][name] for name in MACHINE], [3, 256])
        self.assertEqual(config["boot-source"], BOOT)
        self.assertEqual(config["options"]["disk"], ["a,ro", "b"])
        self.assertEqual(config["balloon"], vmm.get("/balloon"))
        self.assertEqual(config["balloon"]["amount_mib"], 16)
        self.assertEqual(vmm.get("/profiling")["pin_idle"], "5s")
        vmm.kill()
        (self.directory / "vm.json").write_text(json.dumps(config))
        again = self.start("run", "--config-file", "vm.json", "--api-sock", "api.sock")
        self.assertEqual(again.get("/vm/config"), config)


class LogsAndMetrics(Firecracker):
    def test_the_log(self):
        vmm = self.firecracker("--id", "one", "--log-path", "log", "--show-level")
        vmm.get("/")
        vmm.refusal("PUT", "/entropy", {"two\nlines\x1b": 1})
        vmm.put("/logger", {"level": "DEBUG", "show_log_origin": True})
        vmm.get("/version")
        vmm.put("/logger", {"module": "vmm"})
        self.boot(vmm).process.send_signal(signal.SIGHUP)
        vmm.wait()
        lines = (self.directory / "log").read_text().splitlines()
        self.assertEqual([re.sub(r"\A\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9} ", "", line)[:50]
                          for line in lines], [
            "[one:main:INFO] Running Firecracker v1.17.0, as vm",
            '[one:main:INFO] Listening on API socket ("api.sock',
            "[one:main:INFO] API server started.",
            r"[one:main:ERROR] PUT /entropy: two;lines\x1b: ther",
            "[one:main:INFO:api_server] PUT /logger: 204",
            "[one:main:DEBUG:api_server] GET /version: 200",
            "[one:main:INFO:vmm] Successfully started microvm: ",
            "[one:main:INFO:vmm] the guest has stopped: request"])

    def test_pipes_that_nobody_reads_hold_nothing_up(self):
        for name in "log", "metrics":
            os.mkfifo(self.directory / name)
        vmm = self.firecracker("--log-path", "log", "--metrics-path", "metrics")
        self.assertIn("already", vmm.refusal("PUT", "/metrics", {"metrics_path": "other"}))
        vmm.put("/drives/a", drive("a"))
        self.boot(vmm)
        flush = "PUT", "/actions", {"action_type": "FlushMetrics"}
        while vmm.request(*flush).status == 204:
            for _ in range(20):
                vmm.refusal("GET", "/" + "x" * 500)
        pipe = os.open(self.directory / "metrics", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, pipe)
        text = os.read(pipe, 1 << 20)
        self.assertEqual(vmm.request(*flush).status, 204)
        lines = [json.loads(line) for line in (text + os.read(pipe, 1 << 20)).splitlines()]
        self.assertEqual(lines[0]["block_a"], lines[0]["block"])
        missed = lines[-1]["logger"]
        self.assertEqual(missed["missed_metrics_count"], 1)
        self.assertGreater(missed["missed_log_count"], 0)
        self.assertEqual(vmm.request(*flush).status, 204)
        self.assertEqual(json.loads(os.read(pipe, 1 << 20))["logger"]["missed_metrics_count"], 0)

    def test_prometheus(self):
        reply = self.run_guest("--cpus", "2").request("GET", "/metrics")
        self.assertEqual(reply.type, "text/plain; version=0.0.4")
        text = reply.data.decode()
        families = re.findall(r"# HELP (\w+) .+\n# TYPE \1 (counter|gauge)\n"
                              r"\1(?:\{.*\})? ([\d.]+|\+Inf)\n", text)
        self.assertEqual(len(families) * 3, text.count("\n"))
        found = {name: (kind, float(value)) for name, kind, value in families}
        self.assertEqual(len(found), len(families))
        for name, (kind, _) in found.items():
            self.assertEqual(kind == "counter", name.endswith("_total"), name)
        self.assertEqual([found[name] for name in ("vmm_vcpus", "vmm_running", "vmm_pin_bytes")],
                         [("gauge", 2), ("gauge", 1), ("gauge", 0)])
        self.assertGreater(found["vmm_run_elapsed_seconds_total"][1], 0)


class CommandLine(Firecracker):
    def test_mistakes(self):
        for arguments, message in (
                (["--no-api"], "add --config-file"),
                (["--id", "a_b"], "letters, digits and hyphens"),
                (["--id"], "--id needs a value"),
                (["--kernel", "spin"], "write vmm run"),
                (["--seccomp-filter", "f"], "--seccomp-filter is not supported"),
                (["--level", "loud"], '--level: "loud" is not one of'),
                (["--log-path", "no/dir"], "--log-path: cannot write to no/dir"),
                (["--start-time-us", "-1"], "not a number"),
                (["--boot-timr"], "did you mean --boot-timer?"),
                (["--allow-profile", "all"], "list some of pmu,spe"),
                (["--config-file", "none"], "cannot read none")):
            with self.subTest(message):
                vmm = self.firecracker(*arguments)
                self.assertEqual(vmm.wait(), 125)
                self.assertIn(message, vmm.err)
                self.assertFalse(vmm.socket.exists())

    def test_a_person_who_gives_no_arguments_is_helped(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        vmm = self.start(stdin=theirs)
        self.assertEqual(vmm.wait(), 125)
        self.assertIn("vmm --help", vmm.err)

    def test_the_limit_on_a_body_and_the_sandbox_can_be_changed(self):
        for flags, mode in ([], "2"), (["--no-seccomp"], None):
            vmm = self.firecracker("--http-api-max-payload-size", "50", *flags)
            self.assertIn("limit of 50", vmm.refusal("PUT", "/entropy", b" " * 49 + b"{}"))
            filters = [re.search(r"Seccomp_filters:\s*(\d+)", open(f"/proc/{pid}/status").read())[1]
                       for pid in (self.boot(vmm).process.pid, "self")]
            self.assertEqual(filters[0] != filters[1], bool(mode))
            vmm.kill()

    def test_the_boot_timer(self):
        (self.directory / "done").write_bytes({
            # mov ebx, 0xe0000000; mov byte [rbx], 123
            "x86_64": tiny.bzimage(bytes.fromhex("bb000000e0 c6037b") * 2 + tiny.X86_POWEROFF),
            # mov x1, #0x20000000; mov w0, #123; strb w0, [x1]
            "aarch64": tiny.arm64_image(0xd2a40001, 0x52800f60, 0x39000020, 0x39000020,
                                        *tiny.ARM64_POWEROFF)}[tiny.NATIVE])
        (self.directory / "vm.json").write_text('{"boot-source": {"kernel_image_path": "done"}}')
        vmm = self.start("--no-api", "--config-file", "vm.json", "--boot-timer")
        self.assertEqual(vmm.wait(), 0)
        self.assertRegex(vmm.err,
                         r"\Avmm: Guest-boot-time = \d+ us \d+ ms, \d+ CPU us \d+ CPU ms\n\Z")


class Profiling(Firecracker):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        if tiny.NATIVE != "x86_64":
            raise unittest.SkipTest("only x86-64 has a buffer that needs no hardware")

    def test_a_token_needs_a_grant(self):
        for grant, arguments, expected in (
                ("none", "a vmm.profile=pebs-model", "--allow-profile pebs-model"),
                ("pmu,spe", 'vmm.profile="pmu,pebs-model"', "--allow-profile pebs-model"),
                ("pebs-model", "vmm.profile=pebs-model vmm.profile=spe", "--allow-profile spe"),
                ("pebs-model", "vmm.profile=all", "'all' is not a kind"),
                ("pebs-model", "quiet", False),
                ("pebs-model", 'xvmm.profile=spe a="b vmm.profile=spe" -- vmm.profile=spe', False),
                ("pmu,pebs-model", 'quiet "vmm.profile=pebs-model" ro', "model")):
            with self.subTest(arguments):
                vmm = self.firecracker("--allow-profile", grant)
                vmm.put("/boot-source", {**BOOT, "boot_args": arguments})
                if expected in (False, "model"):
                    vmm.put("/actions", START)
                    self.assertEqual(vmm.get("/profiling")["pebs"], expected)
                else:
                    self.assertIn(expected, vmm.refusal("PUT", "/actions", START))
                vmm.kill()

    def test_boot_with_no_budget_and_grant_one_later(self):
        vmm = self.firecracker("--pin-limit", "1M", "--pin-idle", "1s")
        vmm.put("/profiling", {"pebs": "model", "pin_limit": 0})
        self.assertEqual(self.boot(vmm).get("/profiling"), {
            "pmu": True, "pmu_allow": None, "spe": False, "pebs": "model", "pin": "on-demand",
            "pin_limit": "0", "pin_window": "2M", "pin_idle": "1s"})
        self.assertIn("0 pinned, limit 0,", vmm.command("pins").stdout)
        self.assertEqual(vmm.command("set", "--pin-limit", "64 KiB").returncode, 0)
        self.assertEqual(json.loads(vmm.command("pins", "--json").stdout)["limit_bytes"], 65536)

    def test_the_subcommands_say_what_is_wrong(self):
        vmm = self.run_guest()
        self.assertIn("nothing to pin", vmm.command("pins").stdout)
        for arguments, message in ((["--pin-limit", "1M"], "--spe or --pebs"),
                                   (["--balloon-size", "1M"], "no balloon"),
                                   (["--pin-limit", "1,5M"], "write it like"),
                                   ([], "nothing to set"),
                                   (["--api-sock", "none", "--pin-limit", "0"], "no VM answers")):
            result = vmm.command("set", *arguments)
            self.assertEqual(result.returncode, 125)
            self.assertIn(message, result.stderr)
