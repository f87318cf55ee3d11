# SPDX-License-Identifier: Apache-2.0
"""What the platforms that are built on Firecracker count on, beyond the routes themselves."""

import fcntl
import json
import operator
import os
import re
import select
import signal
import subprocess
import termios
import unittest
from collections import Counter
from contextlib import suppress
from pathlib import Path

from support import tiny
from support.api import PATIENCE, ApiTest, binary, wait_until

START = {"action_type": "InstanceStart"}
# Writes the bytes 0, 1, 2 and so on to its console, for ever.
COUNTER = {
    "x86_64": tiny.bzimage(bytes.fromhex("66baf803 31c0 ee ffc0 ebfb")),
    "aarch64": tiny.arm64_image(0xd2a12001, 0xd2800000, 0x39000020, 0x11000400, 0x17fffffe),
}[tiny.NATIVE]


def drive(name, path=None, **more):
    return {"drive_id": name, "path_on_host": path or name, "is_root_device": False, **more}


class PlatformTest(ApiTest):
    def boot(self, vmm, kernel="spin"):
        vmm.put("/boot-source", {"kernel_image_path": kernel})
        vmm.put("/actions", START)

    def file(self, name, size=4096):
        (self.directory / name).write_bytes(bytes(size))
        return self.directory / name

    def flush(self, vmm):
        vmm.put("/actions", {"action_type": "FlushMetrics"})
        return json.loads((self.directory / "metrics").read_text().splitlines()[-1])

    def counter(self, vmm, name):
        text = vmm.request("GET", "/metrics").data.decode()
        return int(re.search(rf"^vmm_{name}_total (\d+)$", text, re.M).group(1))


class PluggedMemory(PlatformTest):
    def test_it_is_refused_to_a_guest_whose_pins_it_could_drop(self):
        option = "--pebs=model" if tiny.NATIVE == "x86_64" else "--spe"
        vmm = self.run_guest("--hotmem", "128M", option)
        self.assertEqual(vmm.wait(), 125)
        self.assertIn("--hotmem could take away memory", vmm.err)


class Console(PlatformTest):
    def setUp(self):
        super().setUp()
        (self.directory / "counter").write_bytes(COUNTER)
        self.reader, self.writer = os.pipe()
        self.addCleanup(os.close, self.reader)
        self.addCleanup(os.close, self.writer)
        fcntl.fcntl(self.writer, fcntl.F_SETPIPE_SZ, 1)

    def is_full(self):
        return not select.select([], [self.writer], [], 0)[1]

    def test_in_firecrackers_place_it_drops_and_counts(self):
        vmm = self.start("--api-sock", "api.sock", "--metrics-path", "metrics", stdout=self.writer)
        self.boot(vmm, "counter")
        wait_until(lambda: self.counter(vmm, "console_dropped_bytes") > 100, "drops")
        vmm.patch("/vm", {"state": "Paused"})
        self.flush(vmm)
        lines = [json.loads(line) for line in (self.directory / "metrics").read_text().splitlines()]
        held = fcntl.ioctl(self.reader, termios.FIONREAD, bytes(4))
        self.assertEqual(sum(line["uart"]["write_count"] for line in lines),
                         int.from_bytes(held, "little"))
        self.assertEqual(sum(line["uart"]["write_count"] + line["uart"]["missed_write_count"]
                             for line in lines),
                         sum(line["vcpu"]["exit_io_out"] + line["vcpu"]["exit_mmio_write"]
                             for line in lines))

    def test_otherwise_it_waits_and_can_be_paused_with_no_loss(self):
        vmm = self.start("run", "--api-sock", "api.sock", "--kernel", "counter", "--memory", "64M",
                         "--builtin-init=false", stdout=self.writer)
        received = b""
        for turn in range(3):
            wait_until(self.is_full, "a full pipe")
            vmm.patch("/vm", {"state": "Paused"})
            vmm.put("/snapshot", {"path": f"snapshot{turn}"})
            received += os.read(self.reader, 1 << 20)
            vmm.patch("/vm", {"state": "Resumed"})
        wait_until(self.is_full, "a full pipe")
        received += os.read(self.reader, 1 << 20)
        self.assertEqual(received, bytes(i % 256 for i in range(len(received))))
        self.assertEqual(self.counter(vmm, "console_dropped_bytes"), 0)

    def test_serial_names_a_pipe_that_has_no_reader_and_a_limit(self):
        os.mkfifo(self.directory / "fifo")
        vmm = self.firecracker()
        vmm.put("/serial", {"serial_out_path": "fifo",
                            "rate_limiter": {"size": 1, "refill_time": 3600000,
                                             "one_time_burst": 9}})
        self.boot(vmm, "counter")
        wait_until(lambda: self.counter(vmm, "console_limited_bytes"), "the limit")
        with open(self.directory / "fifo", "rb", buffering=0) as fifo:
            self.assertEqual(fifo.read(100), bytes(range(10)))
        self.assertEqual(vmm.out, "")


class Process(PlatformTest):
    def test_the_versions(self):
        lines = subprocess.check_output([binary(), "--version"], text=True).splitlines()
        self.assertEqual(lines[0], "Firecracker v1.17.0")
        self.assertEqual(self.firecracker().get("/version"),
                         {"firecracker_version": "1.17.0+" + lines[-1].replace(" ", ".")})

    def test_signals_cut_the_power_at_once(self):
        for number in (signal.SIGTERM, signal.SIGXCPU):
            (self.directory / "metrics").unlink(missing_ok=True)
            vmm = self.firecracker("--metrics-path", "metrics", "--log-path", "log")
            self.boot(vmm)
            vmm.get("/")
            vmm.process.send_signal(number)
            self.assertEqual(vmm.process.wait(8), -number)  # A grace would last 10 s.
            last = json.loads((self.directory / "metrics").read_text().splitlines()[-1])
            self.assertEqual(last["signals"]["sigxcpu"], number == signal.SIGXCPU)
        for words in ("Running Firecracker v1.17.0", "API server started.",
                      "Successfully started microvm"):
            self.assertIn(words, (self.directory / "log").read_text())

    def test_requests_are_counted_timed_and_marked_as_deprecated(self):
        vmm = self.firecracker("--id", "vm7")
        vmm.put("/metrics", {"metrics_path": "metrics", "emit_id": True, "properties": {"a": "b"}})
        vmm.put("/vsock", {"guest_cid": 3, "uds_path": "v" * 100})
        self.assertIsNone(vmm.headers["Deprecation"])
        vmm.put("/vsock", {"guest_cid": 0, "uds_path": "v" * 100, "vsock_id": "old"})
        self.assertEqual(vmm.headers["Deprecation"], "true")
        vmm.refusal("PUT", "/vsock", {})
        self.boot(vmm)
        vmm.patch("/vm", {"state": "Paused"})
        second = self.flush(vmm)
        first = json.loads((self.directory / "metrics").read_text().splitlines()[0])
        self.assertEqual((first["id"], first["properties"]), ("vm7", {"a": "b"}))
        self.assertEqual([(line["put_api_requests"]["vsock_count"],
                           line["put_api_requests"]["vsock_fails"],
                           line["deprecated_api"]["deprecated_http_api_calls"],
                           line["latencies_us"]["pause_vm"] > 0) for line in (first, second)],
                         [(3, 1, 1, False), (0, 0, 0, True)])

    def test_every_figure_has_a_counter_behind_it(self):
        source = Path(__file__).parents[2] / "vmm/cli/firecracker/metrics_figures.c"
        tables = dict(re.findall(r"figure (\w+)\[\] = \{(.*?)\};", source.read_text(), re.S))
        groups = dict(re.findall(r'\{ "(\w+)", "\w+", (\w+_figures)', source.read_text()))
        vmm = self.firecracker("--metrics-path", "metrics")
        self.boot(vmm)
        line = self.flush(vmm)
        self.assertEqual(len(groups), len(tables))
        foreign = "rtc" if tiny.NATIVE == "x86_64" else "i8042"
        self.assertNotIn(foreign, line)
        del groups[foreign], groups["vhost_user_block"]  # lab/test_hotplug.py has the second
        for group, table in groups.items():
            for name in re.findall(r'\{ "(\w+)"', tables[table]):
                self.assertIn(name, line[group])
                if name.endswith("_agg"):
                    self.assertEqual(set(line[group][name]), {"min_us", "max_us", "sum_us"})

    def test_the_keyboard_controller_is_counted(self):
        if tiny.NATIVE != "x86_64":
            self.skipTest("only a PC has one")
        (self.directory / "typist").write_bytes(tiny.bzimage(bytes.fromhex(
            "e460 e464"  # in al, 0x60, where nothing waits; in al, 0x64
            "b001 e664 e664 e664"  # an unknown command, three times
            + "b020" + "e664" * 20 +  # twenty answers, where 16 fit
            "b0fe e664 f4")))  # reset
        vmm = self.firecracker("--metrics-path", "metrics")
        self.boot(vmm, "typist")
        self.assertEqual(vmm.wait(), 0)
        total = Counter()
        for line in (self.directory / "metrics").read_text().splitlines():
            total.update(json.loads(line)["i8042"])
        self.assertEqual(total, {"read_count": 2, "missed_read_count": 1, "write_count": 24,
                                 "missed_write_count": 3, "error_count": 4, "reset_count": 1})

    def test_the_configuration_has_only_firecrackers_members(self):
        vmm = self.firecracker("--no-seccomp")
        vmm.put("/balloon", {"amount_mib": 0, "deflate_on_oom": True})
        self.boot(vmm)
        vmm.patch("/balloon", {"amount_mib": 2})
        self.assertEqual(set(vmm.get("/vm/config")), {"boot-source", "machine-config", "balloon",
                                                      "drives", "pmem", "network-interfaces"})

    def test_metadata_may_be_nested_deeply(self):
        data = json.loads('{"a":' * 100 + "1" + "}" * 100)
        vmm = self.firecracker()
        vmm.put("/mmds", data)
        self.assertEqual(vmm.get("/mmds"), data)


class Files(PlatformTest):
    def test_files_may_be_removed_before_the_boot(self):
        disk = self.file("a")
        vmm = self.firecracker()
        vmm.put("/boot-source", {"kernel_image_path": "spin"})
        vmm.put("/drives/a", drive("a"))
        disk.unlink()
        (self.directory / "spin").unlink()
        vmm.put("/actions", START)
        vmm.get("/")
        self.assertIn(f"{disk} (deleted)", vmm.open_files())

    def test_placeholders_are_shared_and_files_with_data_are_not(self):
        self.file("empty", 0)
        self.file("data")
        vmm = self.firecracker()
        for name in "ab":
            vmm.put(f"/drives/{name}", drive(name, "/dev/null"))
        self.boot(vmm)
        for name in "ab":
            vmm.patch(f"/drives/{name}", {"drive_id": name, "path_on_host": "empty"})
        vmm.patch("/drives/a", {"drive_id": "a", "path_on_host": "data"})
        self.assertIn("in use", vmm.refusal("PATCH", "/drives/b",
                                            {"drive_id": "b", "path_on_host": "data"}))

    def test_a_restore_refuses_pmem_that_has_changed(self):
        pmem = self.file("p", 1000)
        vmm = self.run_guest("--pmem", "p")
        vmm.put("/snapshot", {"path": "state", "stop": True})
        self.assertEqual((vmm.wait(), pmem.stat().st_size), (0, 2 << 20))
        command = [binary(), "run", "--restore", "state", "--timeout", "1ms"]

        def restore():
            return subprocess.run(command, cwd=self.directory, capture_output=True, text=True,
                                  stdin=subprocess.DEVNULL, timeout=PATIENCE, check=False)

        self.assertNotIn("changed", restore().stderr)
        with open(pmem, "r+b") as file:
            file.write(b"new")
        command[-1] = "1m"
        self.assertIn("its persistent memory p has changed", restore().stderr)


class HotPlug(PlatformTest):
    def test_it_needs_pci(self):
        self.file("a")
        vmm = self.firecracker()
        self.boot(vmm)
        self.assertIn("--enable-pci", vmm.refusal("PUT", "/drives/a", drive("a")))
        self.assertIn("--enable-pci", vmm.refusal("DELETE", "/drives/a"))

    def test_the_bus_fills_empties_and_leaks_nothing(self):
        vmm = self.firecracker("--enable-pci")
        self.boot(vmm)
        process = Path(f"/proc/{vmm.process.pid}")

        def usage():
            with vmm.connect() as connection:
                connection.sendall(b"GET / HTTP/1.1\r\n\r\n")
                connection.recv(1000)
                threads = 0
                for task in (process / "task").iterdir():
                    with suppress(FileNotFoundError, ProcessLookupError):
                        # KVM adds a thread of its own when a vCPU first runs.
                        threads += not (task / "comm").read_text().startswith("kvm-")
                return len(os.listdir(process / "fd")), threads

        before = usage()
        for i in range(31):
            self.file(f"d{i}")
            vmm.put(f"/drives/d{i}", drive(f"d{i}"))
        self.assertIn("at most 31",
                      vmm.refusal("PUT", "/pmem/p", {"id": "p", "path_on_host": "off"}))
        self.assertIn("already", vmm.refusal("PUT", "/drives/d3", drive("d3")))
        for i in (*range(1, 31, 2), *range(0, 31, 2)):
            self.assertEqual(vmm.request("DELETE", f"/drives/d{i}").status, 204)
        self.assertIn("no drive", vmm.refusal("DELETE", "/drives/d0"))
        wait_until(lambda: all(map(operator.le, usage(), before)), "descriptors and threads to go")

    def test_a_new_devices_threads_are_confined_like_the_vcpus(self):
        self.file("a")
        vmm = self.firecracker("--enable-pci")
        self.boot(vmm)
        vmm.put("/drives/a", drive("a"))
        filters = {}
        for task in Path(f"/proc/{vmm.process.pid}/task").iterdir():
            found = re.search(r"Seccomp_filters:\s*(\d+)", (task / "status").read_text())
            if not found:
                raise unittest.SkipTest("this kernel does not count a thread's filters")
            filters[(task / "comm").read_text().strip()] = int(found.group(1))
        self.assertEqual(filters["vmm-disk"], filters["fc_vcpu 0"])
        self.assertGreater(filters["vmm-disk"], filters["vmm"])

    def test_a_device_that_cannot_come_changes_nothing(self):
        self.file("a")
        vmm = self.firecracker("--enable-pci")
        vmm.put("/drives/a", drive("a", is_root_device=True))
        self.boot(vmm)
        before = vmm.get("/vm/config")
        self.assertIn("in use", vmm.refusal("PUT", "/drives/b", drive("b", "a")))
        self.assertIn("root", vmm.refusal("DELETE", "/drives/a"))
        self.assertEqual(vmm.get("/vm/config"), before)
