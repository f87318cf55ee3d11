# SPDX-License-Identifier: Apache-2.0
"""Every route answers, and as docs/openapi.yaml says, down to the last member."""

import json

import jsonschema
from support import openapi
from support.api import ApiTest

BUCKET = {"size": 1000, "refill_time": 100}
BEFORE = [
    ("PUT", "/logger", {"log_path": "log"}),
    ("PUT", "/metrics", {"metrics_path": "metrics", "emit_id": True, "properties": {"a": "b"}}),
    ("PUT", "/serial", {"serial_out_path": "console", "rate_limiter": BUCKET}),
    ("PUT", "/machine-config", {"vcpu_count": 1, "mem_size_mib": 32}),
    ("PATCH", "/machine-config", {"mem_size_mib": 64}),
    ("PUT", "/cpu-config", {}),
    ("PUT", "/boot-source", {"kernel_image_path": "spin"}),
    ("PUT", "/drives/a", {"drive_id": "a", "path_on_host": "a", "is_root_device": False}),
    ("PUT", "/pmem/b", {"id": "b", "path_on_host": "b", "rate_limiter": {"ops": BUCKET}}),
    ("PUT", "/vsock", {"guest_cid": 0, "uds_path": "vsock"}),
    ("PUT", "/entropy", {}),
    ("PUT", "/balloon", {"amount_mib": 0, "deflate_on_oom": True, "stats_polling_interval_s": 1,
                         "free_page_hinting": True}),
    ("PUT", "/hotplug/memory", {"total_size_mib": 128}),
    ("PUT", "/mmds", {"a": 1}),
    ("PATCH", "/mmds", {"b": 2}),
    ("PUT", "/actions", {"action_type": "InstanceStart"}),
]
AFTER = [
    ("PATCH", "/drives/a", {"drive_id": "a", "rate_limiter": {"ops": BUCKET}}),
    ("PATCH", "/pmem/b", {"id": "b", "rate_limiter": {"bandwidth": BUCKET}}),
    ("PATCH", "/balloon", {"amount_mib": 2}),
    ("PATCH", "/balloon/statistics", {"stats_polling_interval_s": 2}),
    ("PATCH", "/balloon/hinting/start", None),
    ("PATCH", "/balloon/hinting/stop", None),
    ("PATCH", "/hotplug/memory", {"requested_size_mib": 64}),
    ("PATCH", "/vm", {"state": "Paused"}),
    ("PUT", "/snapshot/create", {"snapshot_path": "state", "mem_file_path": "memory"}),
]
LAST = [("DELETE", "/drives/a", None), ("DELETE", "/pmem/b", {"force": True})]
# These need a tap, and tests/lab/test_hotplug.py checks their replies.
IN_THE_LAB = {(method, "/network-interfaces/{iface_id}") for method in ("PUT", "PATCH", "DELETE")}
IN_THE_LAB.add(("PUT", "/mmds/config"))


def operations(tag=None):
    return {(method.upper(), path) for path, methods in openapi.spec()["paths"].items()
            for method, operation in methods.items()
            if method != "parameters" and (not tag or tag in operation.get("tags", ()))}


class Replies(ApiTest):
    def send(self, vmm, method, path, body=None):
        reply = vmm.request(method, path, body)
        openapi.check_reply(method, path, *reply, closed=True)
        if reply.status < 400:
            self.succeeded.add((method, openapi.find_route(method, path)))
        return reply

    def test_every_route_of_firecracker_succeeds_and_every_reply_fits(self):
        self.succeeded = set()
        for name in "ab":
            (self.directory / name).write_bytes(bytes(2 << 20))
        vmm = self.firecracker("--enable-pci")
        reads = sorted(path for method, path in operations() if method == "GET")
        for requests in (BEFORE, AFTER, LAST):
            for path in reads:
                self.send(vmm, "GET", path)
            for request in requests:
                reply = self.send(vmm, *request)
                self.assertEqual(reply.status, 204, (request, reply))
        for method, path in operations():
            if method != "GET":
                self.assertEqual(self.send(vmm, method, path, b"{").status, 400)
        vmm.kill()

        vmm = self.firecracker()
        self.send(vmm, "PUT", "/snapshot/load",
                  {"snapshot_path": "state", "mem_file_path": "memory"})
        for path in reads:
            self.send(vmm, "GET", path)
        self.assertEqual(operations("firecracker") - self.succeeded, IN_THE_LAB)
        self.assertEqual(vmm.get("/hotplug/memory")["requested_size_mib"], 64)
        self.assertEqual(vmm.get("/balloon/hinting/status"), {"host_cmd": 1})

    def test_the_check_notices_a_wrong_reply(self):
        def check(reply, status=200):
            openapi.check_reply("GET", "/balloon/hinting/status", status, "application/json",
                                json.dumps(reply).encode(), closed=True)

        check({"host_cmd": 0})
        for reply in ({}, {"host_cmd": "0"}, {"host_cmd": 0, "more": 0}):
            self.assertRaises(jsonschema.ValidationError, check, reply)
        self.assertRaises(AssertionError, check, {"host_cmd": 0}, 201)
