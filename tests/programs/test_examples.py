"""The examples, driven as their users would. Takes the directory that holds the programs."""

import collections
import random
import struct
import unittest

from servers import Case, Contract, read_exactly, run


def frame(keys):
    return struct.pack(f">I{len(keys)}H", 2 * len(keys), *keys)


class Client:
    def __init__(self, connection):
        self.socket = connection

    def answer(self):
        (length,) = struct.unpack(">I", read_exactly(self.socket, 4))
        return list(struct.unpack(f">{length // 4}I", read_exactly(self.socket, length)))

    def call(self, keys):
        self.socket.sendall(frame(keys))
        return self.answer()


class First(unittest.TestCase):
    def test_prints_its_sum(self):
        self.assertEqual(run("first").stdout, "385\n")


class RpcServer(Contract, Case):
    command = ["rpc_server"]
    request = frame([1, 2, 3])
    answer = b"\0\0\0\x0c\0\0\0"
    bad = [struct.pack(">I", 65538), b"\xff" * 4, struct.pack(">I", 1) + b"x"]

    def test_counts_keys_for_each_connection(self):
        draw = random.Random(1)
        server = self.serve()
        clients = [(Client(self.connect(server)), collections.Counter()) for _ in range(4)]
        for size in [0, 1, 7, 2046, 2047, 32768] * 3:
            for client, counts in clients:
                keys = [draw.choice([0, 65535, draw.randrange(65536)]) for _ in range(size)]
                expected = [counts.update([key]) or counts[key] for key in keys]
                self.assertEqual(client.call(keys), expected)

    def test_takes_frames_pipelined(self):
        client = Client(self.connect(self.serve()))
        client.socket.sendall(frame([5]) * 1000)
        self.assertEqual([client.answer() for _ in range(1000)], [[n + 1] for n in range(1000)])

    def test_answers_its_load_client(self):
        result = run("rpc_client", "--port", self.serve().port, "--seconds", "1")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("right answers", result.stdout)


if __name__ == "__main__":
    unittest.main()
