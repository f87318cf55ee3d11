# SPDX-License-Identifier: Apache-2.0
"""The API's socket and its HTTP, with small guests on this machine's own KVM."""

import http.client
import json
import re
import select
import signal
import socket
import stat
import threading

from support import tiny
from support.api import PATIENCE, ApiTest, wait_until

GET = b"GET /version HTTP/1.1\r\n\r\n"

# It writes to an address where there is no device, for ever.
EXITING = {
    # mov ebx, 0xe0000000; 1: mov byte [rbx], 0; jmp 1b
    "x86_64": tiny.bzimage(bytes.fromhex("bb000000e0 c60300 ebfb")),
    # mov x1, #0x20000000; 1: strb w0, [x1]; b 1b
    "aarch64": tiny.arm64_image(0xd2a40001, 0x39000020, 0x17ffffff),
}


def read_reply(stream):
    """The status and the body of the next reply in a file."""
    status = int(stream.readline().split()[1])
    size = int(http.client.parse_headers(stream).get("Content-Length", 0))
    return status, json.loads(stream.read(size)) if size else None


class Socket(ApiTest):
    def test_it_is_private_and_goes_at_the_end(self):
        vmm = self.start("run", "--api-sock=api.sock", "--kernel=spin", "--builtin-init=false",
                         umask=0)
        self.assertEqual(vmm.get("/")["state"], "Running")
        self.assertEqual(stat.S_IMODE(vmm.socket.stat().st_mode), 0o600)
        vmm.process.send_signal(signal.SIGHUP)
        self.assertEqual(vmm.wait(), -signal.SIGHUP)
        self.assertFalse(vmm.socket.exists())

    def test_it_is_served_while_a_command_is_awaited(self):
        vmm = self.run_guest("--builtin-init", "--", "true")
        vmm.patch("/vm", {"state": "Paused"})
        self.assertEqual(vmm.get("/")["state"], "Paused")
        vmm.process.send_signal(signal.SIGHUP)
        self.assertEqual(vmm.wait(), -signal.SIGHUP)
        self.assertFalse(vmm.socket.exists())

    def test_it_goes_after_a_poweroff_and_a_failed_start(self):
        for kernel, status in ("off", 0), ("missing", 125):
            vmm = self.run_guest(kernel=kernel)
            self.assertEqual(vmm.wait(), status, vmm.err)
            self.assertFalse(vmm.socket.exists())

    def test_a_live_one_is_refused_and_a_stale_one_replaced(self):
        first = self.run_guest()
        first.get("/")
        second = self.run_guest()
        self.assertEqual(second.wait(), 125)
        self.assertIn("a process is listening on api.sock", second.err)
        first.get("/")
        first.kill()
        self.assertTrue(first.socket.exists())
        self.assertEqual(self.run_guest().get("/")["state"], "Running")

    def test_another_file_is_left_alone(self):
        (self.directory / "api.sock").write_text("precious")
        vmm = self.run_guest()
        self.assertEqual(vmm.wait(), 125)
        self.assertIn("is not a socket", vmm.err)
        self.assertEqual(vmm.socket.read_text(), "precious")


class Client(ApiTest):
    def send(self, data):
        connection = self.enterContext(self.vmm.connect())
        connection.sendall(data)
        return connection, self.enterContext(connection.makefile("rb"))


class Requests(Client):
    def setUp(self):
        super().setUp()
        self.vmm = self.run_guest()

    def test_pause_and_resume(self):
        for wanted, state in ("Paused", "Paused"), ("Paused", "Paused"), ("Resumed", "Running"):
            self.vmm.patch("/vm", {"state": wanted})
            self.assertEqual(self.vmm.get("/")["state"], state)

    def test_wrong_requests_say_what_is_wrong(self):
        for method, path, body, message in (
                ("GET", "/nothing", None, "no route GET /nothing"),
                ("DELETE", "/vm", None, "use PATCH"),
                ("GET", "/?a=1", None, "no route GET /?a=1"),
                ("GET", "/", b"{}", "takes no body"),
                ("PATCH", "/vm", None, "needs a body"),
                ("PATCH", "/vm", b'{"state":', "not valid JSON"),
                ("PATCH", "/vm", b'{"state": "Paused"} x', "not valid JSON"),
                ("PATCH", "/vm", b'{"state": "Paused"}\0x', "not valid JSON"),
                ("PATCH", "/vm", b"[" * 5000, "not valid JSON"),
                ("PATCH", "/vm", b'{"state": "Paused", "state": "Paused"}', "state: it is given"),
                ("PATCH", "/vm", [], "is not an object"),
                ("PATCH", "/vm", {"state": None}, "state: it is missing"),
                ("PATCH", "/vm", {"state": 1}, "state: 1 is not text"),
                ("PATCH", "/vm", {"state": "Paused\0"}, "NUL"),
                ("PATCH", "/vm", {"state": "Off"}, "not one of Paused|Resumed"),
                ("PATCH", "/vm", {"stat": "Paused"}, "did you mean state?")):
            with self.subTest(message):
                self.assertIn(message, self.vmm.refusal(method, path, body))
        self.assertEqual(self.vmm.get("/")["state"], "Running")

    def test_malformed_and_oversized_ones_are_answered_and_closed(self):
        chunk = b"4000\r\n" + b" " * 0x4000 + b"\r\n"
        for data, message in (
                (b"\x16\x03\x01\x02\x00", "not valid HTTP"),
                (b"GET / HTTP/2.0\r\n\r\n", "HTTP/1.1"),
                (b"GET / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "not valid HTTP"),
                (b"GET /" + b"a" * 600 + b" HTTP/1.1\r\n\r\n", "limit of 512"),
                (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 3000, "limit of 8192"),
                (b"PATCH /vm HTTP/1.1\r\nContent-Length: 999999\r\n\r\n" + b" " * 999999, "51200"),
                (b"PATCH /vm HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk * 4, "51200")):
            with self.subTest(message):
                _, stream = self.send(data)
                status, body = read_reply(stream)
                self.assertEqual(status, 400)
                self.assertIn(message, body["fault_message"])
                self.assertEqual(stream.read(), b"")

    def test_one_that_is_cut_short(self):
        connection, stream = self.send(GET[:-2])
        connection.shutdown(socket.SHUT_WR)
        self.assertEqual(read_reply(stream), (400, {"fault_message": "the request ends too soon"}))

    def test_a_client_can_ask_before_it_sends_a_body(self):
        body = b'{"state": "Paused"}'
        connection, stream = self.send(b"PATCH /vm HTTP/1.1\r\nExpect: 100-continue\r\n"
                                       b"Content-Length: %d\r\n\r\n" % len(body))
        self.assertEqual(read_reply(stream), (100, None))
        connection.sendall(body)
        self.assertEqual(read_reply(stream), (204, None))

    def test_pipelined_ones_are_answered_in_order(self):
        count = 1000  # more replies than the socket holds
        connection, stream = self.send(b"")
        sender = threading.Thread(target=connection.sendall, args=(
            b"".join(b"GET /%d HTTP/1.1\r\n\r\n" % n for n in range(count)),))
        sender.start()
        self.vmm.get("/")
        for n in range(count):
            self.assertEqual(read_reply(stream)[1]["fault_message"], f"there is no route GET /{n}")
        sender.join(PATIENCE)
        self.assertFalse(sender.is_alive())

    def test_too_many_connections(self):
        # Stopped, so that none of them can grow old before the last one comes.
        self.vmm.get("/")
        self.vmm.process.send_signal(signal.SIGSTOP)
        streams = [self.send(GET)[1] for _ in range(40)]
        self.vmm.process.send_signal(signal.SIGCONT)
        statuses = [read_reply(stream)[0] for stream in streams]
        self.assertEqual(set(statuses), {200, 503})
        self.assertLessEqual(statuses.count(200), 32)


class SlowClients(Client):
    def exits(self):
        metrics = self.vmm.request("GET", "/metrics").data
        return re.search(rb"\nvmm_run_exits_total (\d+)", metrics)[1]

    def test_they_hold_up_nobody_and_are_dropped(self):
        (self.directory / "exiting").write_bytes(EXITING[tiny.NATIVE])
        self.vmm = self.run_guest(kernel="exiting")
        idle, idle_stream = self.send(b"")
        _, slow_stream = self.send(GET[:10])
        deaf, _ = self.send(GET * 4000)
        before = self.exits()
        wait_until(lambda: self.exits() != before, "the guest to go on")
        self.vmm.patch("/vm", {"state": "Paused"})
        self.assertEqual(self.exits(), self.exits())

        status, body = read_reply(slow_stream)
        self.assertEqual(status, 408)
        self.assertIn("5000 ms", body["fault_message"])
        with self.assertRaises((BrokenPipeError, ConnectionResetError)):
            while True:
                deaf.sendall(GET * 1000)
        idle.sendall(GET)
        self.assertEqual(read_reply(idle_stream)[0], 200)

    def test_an_idle_one_makes_room(self):
        self.vmm = self.firecracker()
        streams = []
        for _ in range(31):
            streams.append(self.send(GET)[1])
            self.assertEqual(read_reply(streams[-1])[0], 200)
        # By its timeout the others are old enough, and it keeps its place while it is drained.
        self.assertEqual(read_reply(self.send(GET[:10])[1])[0], 408)
        self.vmm.get("/")
        self.assertLessEqual(len(select.select(streams, [], [], 0)[0]), 1)
