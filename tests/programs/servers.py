"""Starting the example servers on free ports, and what all of them must do."""

import contextlib
import os
import pathlib
import signal
import socket
import subprocess
import sys
import time
import unittest

BIN = pathlib.Path(sys.argv.pop(1)).resolve()
ROOT = pathlib.Path(__file__).resolve().parents[2]
ENVIRONMENT = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}


def run(program, *arguments, **options):
    """Runs one of the build's programs, or one on the PATH."""
    path = BIN / program if (BIN / program).exists() else program
    command = [path, *map(str, arguments)]
    options = {"capture_output": True, "text": True, "timeout": 60, **options}
    return subprocess.run(command, env=ENVIRONMENT, **options)


def wait_until(condition):
    """The test's own time limit bounds it."""
    while not condition():
        time.sleep(0.005)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def unread_by(port, client):
    """The bytes from `client` that the server has yet to read, as the kernel counts them."""
    ends = [f"0100007F:{port:04X}", f"0100007F:{client.getsockname()[1]:04X}"]
    for line in pathlib.Path("/proc/net/tcp").read_text().splitlines():
        if line.split()[1:3] == ends:
            return int(line.split()[4].partition(":")[2], 16)
    return None


def read_to_end(client):
    received = b""
    try:
        while chunk := client.recv(65536):
            received += chunk
    except ConnectionResetError:
        pass
    return received


def read_exactly(client, size):
    received = b""
    while len(received) < size and (chunk := client.recv(size - len(received))):
        received += chunk
    return received


class Case(unittest.TestCase):
    def start(self, program, *arguments):
        """Returns the process, with its `port`. It must stop cleanly when the test ends."""
        command = [BIN / program, "--port", "0", *map(str, arguments)]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT)
        self.addCleanup(self.stop, server)
        first = server.stdout.readline()
        self.assertIn("listening on 127.0.0.1:", first)
        server.port = int(first.rpartition(":")[2])
        return server

    def stop(self, server):
        with server:
            server.send_signal(signal.SIGTERM)
            try:
                self.assertEqual(server.wait(timeout=30), 0)
            finally:
                server.kill()

    def connect(self, server):
        client = socket.create_connection(("127.0.0.1", server.port), timeout=30)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.addCleanup(client.close)
        return client

    def send_and_see_read(self, server, client, data):
        client.sendall(data)
        wait_until(lambda: unread_by(server.port, client) == 0)


class Contract:
    """For a Case that names its `command`, one `request`, part of its `answer`, and `bad` input."""

    def serve(self, *arguments):
        return self.start(*self.command, *arguments)

    def check_answers(self, client):
        client.sendall(self.request)
        self.assertIn(self.answer, client.recv(65536))

    def test_help_states_the_limits(self):
        result = run(self.command[0], "--help")
        self.assertEqual(result.returncode, 0)
        for text in ["--port", "--max-connections", "--idle-ms", "may have up to"]:
            self.assertIn(text, result.stdout)

    def test_says_what_is_wrong_with_its_flags(self):
        taken = self.serve().port
        for flags, cause in [
            (["--port", taken], "in use"),
            (["--port", "eighty"], "0 to 65535"),
            (["--port"], "needs a value"),
            (["--fast"], "unknown argument --fast"),
        ]:
            result = run(*self.command, *flags)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(cause, result.stderr)

    def test_bad_input_ends_only_its_own_connection(self):
        server = self.serve("--request-ms", 3_600_000)
        bystander = self.connect(server)
        for bad in self.bad:
            client = self.connect(server)
            client.sendall(bad)
            self.assertNotIn(self.answer, read_to_end(client), bad[:40])
            client.close()
            self.check_answers(bystander)

    def test_a_request_cut_off_anywhere_gets_no_answer(self):
        server = self.serve()
        for length in range(len(self.request)):
            client = self.connect(server)
            client.sendall(self.request[:length])
            client.shutdown(socket.SHUT_WR)
            self.assertNotIn(self.answer, read_to_end(client))
        self.check_answers(self.connect(server))

    def test_takes_a_request_a_byte_at_a_time(self):
        server = self.serve()
        client = self.connect(server)
        for byte in self.request[:-1]:
            self.send_and_see_read(server, client, bytes([byte]))
        client.sendall(self.request[-1:])
        self.assertIn(self.answer, client.recv(65536))

    def test_closes_an_idle_connection(self):
        self.assertEqual(read_to_end(self.connect(self.serve("--idle-ms", 50))), b"")

    def test_closes_a_connection_whose_request_stalls(self):
        client = self.connect(self.serve("--request-ms", 50, "--idle-ms", 3_600_000))
        client.sendall(self.request[:-1])
        self.assertNotIn(self.answer, read_to_end(client))

    def test_a_connection_past_the_limit_waits_for_a_place(self):
        server = self.serve("--max-connections", 1)
        first, second = self.connect(server), self.connect(server)
        second.sendall(self.request)
        self.check_answers(first)
        self.assertEqual(unread_by(server.port, second), len(self.request))
        first.close()
        self.assertIn(self.answer, second.recv(65536))

    def test_sigterm_closes_idle_connections_and_finishes_requests_in_flight(self):
        server = self.serve("--grace-ms", 3_600_000, "--request-ms", 3_600_000)
        idle, busy = self.connect(server), self.connect(server)
        self.check_answers(idle)
        self.send_and_see_read(server, busy, self.request[:1])
        self.send_and_see_read(server, busy, self.request[1:-1])  # so the first has been acted on
        server.send_signal(signal.SIGTERM)
        self.assertEqual(read_to_end(idle), b"")
        idle.close()
        busy.sendall(self.request[-1:])
        self.assertIn(self.answer, read_to_end(busy))
        busy.close()
        self.assertEqual(server.wait(timeout=30), 0)

    def test_sigterm_gives_up_on_a_request_after_the_grace_period(self):
        server = self.serve("--grace-ms", 20, "--request-ms", 3_600_000)
        self.send_and_see_read(server, self.connect(server), self.request[:-1])
        server.send_signal(signal.SIGTERM)
        self.assertEqual(server.wait(timeout=30), 0)

    def test_oversized_input_leaves_memory_bounded(self):
        server = self.serve()

        def peak_kib():
            status = pathlib.Path(f"/proc/{server.pid}/status").read_text()
            return int(status.partition("VmHWM:")[2].split()[0])

        before = peak_kib()
        for opening in self.bad:
            with self.connect(server) as client, contextlib.suppress(ConnectionError):
                client.sendall(opening)
                for _ in range(100):
                    client.sendall(b"a" * (1 << 20))
        self.assertLess(peak_kib() - before, 64 * 1024)
