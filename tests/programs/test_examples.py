"""The examples, driven as their users would. Takes the directory that holds the programs."""

import collections
import pathlib
import random
import signal
import socket
import struct
import subprocess
import sys
import unittest

BIN = pathlib.Path(sys.argv.pop(1))
ROOT = pathlib.Path(__file__).resolve().parents[2]


def run(program, *arguments):
    return subprocess.run([BIN / program, *arguments], capture_output=True, text=True, timeout=30)


def frame(keys):
    return struct.pack(f">I{len(keys)}H", 2 * len(keys), *keys)


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")

    def answer(self):
        (length,) = struct.unpack(">I", self.file.read(4))
        return list(struct.unpack(f">{length // 4}I", self.file.read(length)))

    def call(self, keys):
        self.socket.sendall(frame(keys))
        return self.answer()

    def was_closed(self):
        try:
            return self.file.read(1) == b""
        except ConnectionResetError:
            return True

    def close(self):
        self.file.close()
        self.socket.close()


class First(unittest.TestCase):
    def test_prints_its_sum(self):
        self.assertEqual(run("first").stdout, "385\n")

    def test_is_the_program_in_the_readme(self):
        self.assertIn((ROOT / "examples/first.cpp").read_text(), (ROOT / "README.md").read_text())


class RpcServer(unittest.TestCase):
    def setUp(self):
        self.server = subprocess.Popen(
            [BIN / "rpc_server", "--port", "0"], stdout=subprocess.PIPE, text=True
        )
        self.addCleanup(self.stop)
        self.port = int(self.server.stdout.readline().rpartition(":")[2])

    def stop(self):
        with self.server:
            self.server.send_signal(signal.SIGTERM)
            try:
                self.assertEqual(self.server.wait(timeout=20), 0)
            finally:
                self.server.kill()

    def connect(self):
        client = Client(self.port)
        self.addCleanup(client.close)
        return client

    def test_counts_keys_for_each_connection(self):
        draw = random.Random(1)
        clients = [(self.connect(), collections.Counter()) for _ in range(4)]
        for size in [0, 1, 7, 2046, 2047, 32768] * 3:
            for client, counts in clients:
                keys = [draw.choice([0, 65535, draw.randrange(65536)]) for _ in range(size)]
                expected = [counts.update([key]) or counts[key] for key in keys]
                self.assertEqual(client.call(keys), expected)

    def test_takes_frames_pipelined_or_a_byte_at_a_time(self):
        client = self.connect()
        client.socket.sendall(frame([5]) * 1000)
        self.assertEqual([client.answer() for _ in range(1000)], [[n + 1] for n in range(1000)])
        for byte in frame([5, 6]):
            client.socket.sendall(bytes([byte]))
        self.assertEqual(client.answer(), [1001, 1])

    def test_a_bad_frame_ends_only_its_own_connection(self):
        bystander = self.connect()
        oversized = [struct.pack(">I", 65538), b"\xff" * 4]
        cut_off = [b"\0\0", frame([1, 2, 3])[:-1]]
        odd = [struct.pack(">I", 1) + b"x"]
        for calls, bad in enumerate(oversized + cut_off + odd, start=1):
            client = self.connect()
            client.socket.sendall(bad)
            if bad in cut_off:
                client.socket.shutdown(socket.SHUT_WR)
            self.assertTrue(client.was_closed())
            self.assertEqual(bystander.call([9]), [calls])

    def test_stops_with_a_request_half_sent(self):
        client = self.connect()
        self.assertEqual(client.call([1]), [1])
        client.socket.sendall(b"\0\0")
        self.server.send_signal(signal.SIGTERM)
        self.assertTrue(client.was_closed())
        self.assertEqual(self.server.wait(timeout=20), 0)

    def test_answers_its_load_client(self):
        result = run("rpc_client", "--port", str(self.port), "--seconds", "1")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("right answers", result.stdout)

    def test_says_why_it_cannot_listen(self):
        self.assertIn("in use", run("rpc_server", "--port", str(self.port)).stderr)
        self.assertIn("0 to 65535", run("rpc_server", "--port", "eighty").stderr)


if __name__ == "__main__":
    unittest.main()
