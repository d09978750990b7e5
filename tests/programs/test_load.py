"""`hearth-bench load` against small servers. Takes the directory that holds it. Asserts on no speed."""

import itertools
import pathlib
import socketserver
import subprocess
import sys
import threading
import time
import unittest

BENCH = pathlib.Path(sys.argv.pop(1)) / "hearth-bench"
PAGE = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"


class Load(unittest.TestCase):
    def load(self, protocol, answer, *flags):
        """`answer` gives the pieces in which to answer the request of that number."""
        numbers = itertools.count()

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                while self.request.recv(4096):
                    for piece in answer(next(numbers)):
                        self.request.sendall(piece)
                        time.sleep(0.001)

        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
            server.handle_error = lambda *_: None  # The load resets its connections.
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                return subprocess.run([BENCH, "load", protocol, "--port", str(server.server_address[1]), "--connections=2",
                                       "--warm-up=0", "--duration=1s", *flags],
                                      capture_output=True, text=True, timeout=100, check=False)
            finally:
                server.shutdown()

    def rate(self, *arguments):
        done = self.load(*arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return float(done.stdout.split()[1])

    def test_an_answer_may_come_in_pieces(self):
        self.assertGreater(self.rate("http", lambda _: [PAGE[:20], PAGE[20:-2], PAGE[-2:]]), 0)
        self.assertGreater(self.rate("thrift", lambda _: [b"\0\0", b"\0\5\x80\1", b"\0\2!"]), 0)

    def test_every_byte_of_every_answer_is_checked(self):
        for answer in [lambda _: [PAGE.replace(b"200 OK", b"404 No")], lambda _: [PAGE + PAGE],
                       lambda number: [PAGE if number < 3 else PAGE.replace(b"hello", b"hullo")]]:
            self.assertIn("it gave a wrong answer", self.load("http", answer).stderr)

    def test_refusals_and_late_answers_do_not_count(self):
        self.assertEqual(self.rate("catalog", lambda _: [b"BUSY\n"]), 0)
        self.assertEqual(self.rate("catalog", lambda _: [b"OK pro", b"duct\n"], "--deadline=500us"), 0)
        self.assertGreater(self.rate("catalog", lambda number: [b"BUSY\n" if number % 2 else b"OK product\n"]), 0)

    def test_a_cold_start_asks_nothing_before_its_arrivals(self):
        asked = []
        self.load("catalog", lambda number: asked.append(number) or [b"OK product\n"], "--connections=100", "--cold",
                  "--rate=1")
        self.assertLess(len(asked), 100)


if __name__ == "__main__":
    unittest.main()
