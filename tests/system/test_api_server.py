# SPDX-License-Identifier: Apache-2.0
"""The API's socket and its HTTP, with small guests on this machine's own KVM."""

import http.client
import json
import signal
import socket
import stat
import threading

from api import ApiTest

GET = b"GET /version HTTP/1.1\r\n\r\n"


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


class Requests(ApiTest):
    def setUp(self):
        super().setUp()
        self.vmm = self.run_guest()

    def send(self, data):
        connection = self.enterContext(self.vmm.connect())
        connection.sendall(data)
        return connection, self.enterContext(connection.makefile("rb"))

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
        sender.join()

    def test_slow_clients_hold_up_nobody_and_are_dropped(self):
        _, idle_stream = idle = self.send(b"")
        _, slow_stream = self.send(GET[:10])
        deaf, _ = self.send(GET * 4000)
        self.assertEqual(self.vmm.get("/")["state"], "Running")
        status, body = read_reply(slow_stream)
        self.assertEqual(status, 408)
        self.assertIn("5000 ms", body["fault_message"])
        with self.assertRaises((BrokenPipeError, ConnectionResetError)):
            while True:
                deaf.sendall(GET * 1000)
        idle[0].sendall(GET)
        self.assertEqual(read_reply(idle_stream)[0], 200)

    def test_too_many_connections(self):
        # Stopped, so that none of them can grow old before the last one comes.
        self.vmm.get("/")
        self.vmm.process.send_signal(signal.SIGSTOP)
        streams = [self.send(GET)[1] for _ in range(40)]
        self.vmm.process.send_signal(signal.SIGCONT)
        statuses = [read_reply(stream)[0] for stream in streams]
        self.assertEqual(set(statuses), {200, 503})
        self.assertLessEqual(statuses.count(200), 32)
