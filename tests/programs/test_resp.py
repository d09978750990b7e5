"""resp_server, driven by redis-cli, redis-benchmark and raw sockets."""

import concurrent.futures
import signal
import socket
import unittest

from servers import Case, Contract, read_exactly, read_to_end, run


def encode(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


class RespServer(Contract, Case):
    command = ["resp_server"]
    request = encode("ECHO", "hello")
    answer = b"$5\r\nhello\r\n"
    bad = [
        b"*1\r\n$2000000\r\n",
        b"*1\r\n$9223372036854775807\r\n",
        b"*2000\r\n",
        b"*-1\r\n",
        b"*1\r\n:1\r\n",
        b"*1\r\n$1\r\nabc\r\n",
        b"*" + b"1" * 40,
        b"x" * 5000,
    ]

    def expect(self, client, request, reply):
        client.sendall(request)
        self.assertEqual(read_exactly(client, len(reply)), reply)

    def block(self, server, *arguments):
        """The reply to a PING before it is sent only once the BLPOP is in line."""
        client = self.connect(server)
        self.expect(client, encode("PING") + encode("BLPOP", *arguments), b"+PONG\r\n")
        return client

    def test_answers_redis_cli(self):
        port = self.serve().port
        for words, expected in [
            ("GET a", "(nil)"),
            ("set a 41", "OK"),
            ("INCR a", "(integer) 42"),
            ("GET a", '"42"'),
            ("LPUSH list x y", "(integer) 2"),
            ("BLPOP none list 0", '1) "list"\n2) "y"'),
            ("BLPOP none 0.01", "(nil)"),
            ("INCR list", "WRONGTYPE"),
            ("BLPOP a 1", "WRONGTYPE"),
            ("BLPOP list a 1", '2) "x"'),
            ("BLPOP list -1", "timeout"),
            ("BLPOP list nan", "timeout"),
            ("SET a 007", "OK"),
            ("INCR a", "not an integer"),
            ("SET a 9223372036854775807", "OK"),
            ("INCR a", "overflow"),
            ("GET", "wrong number"),
            ("FLY", "unknown command 'FLY'"),
            ("DEL a list", "(integer) 1"),
        ]:
            result = run("redis-cli", "--no-raw", "-p", port, *words.split())
            self.assertIn(expected, result.stdout, words)

    def test_loses_no_write_under_redis_benchmark(self):
        port = self.serve().port
        for depth in (1, 16):
            result = run("redis-benchmark", "-p", port, "-n", 4000, "-P", depth, "-c", 25, "--csv",
                         "-t", "ping,set,get,incr,lpush")
            self.assertEqual(result.returncode, 0, result.stderr)
        counted = int(run("redis-cli", "-p", port, "GET", "counter:__rand_int__").stdout)
        listed = int(run("redis-cli", "-p", port, "LLEN", "mylist").stdout)
        self.assertEqual((counted, listed), (8000, 8000))

    def test_answers_a_long_pipeline_in_order(self):
        replies = b"".join(b":%d\r\n" % n for n in range(1, 5001))
        self.expect(self.connect(self.serve()), encode("INCR", "n") * 5000, replies)

    def test_keeps_any_bytes_and_lets_none_forge_a_reply(self):
        client = self.connect(self.serve())
        value = bytes(range(256)) * 4000
        self.expect(client, encode("SET", b"\r\n\0", value), b"+OK\r\n")
        self.expect(client, encode("GET", b"\r\n\0"), b"$%d\r\n%s\r\n" % (len(value), value))
        self.expect(client, encode("A\r\n+OK"), b"-ERR unknown command 'A  +OK'\r\n")

    def test_names_a_protocol_error_after_the_replies_before_it(self):
        client = self.connect(self.serve())
        client.sendall(encode("PING") + self.bad[0])
        self.assertEqual(read_to_end(client), b"+PONG\r\n-ERR Protocol error: the request is over 1 MiB\r\n")

    def test_serves_blocked_clients_in_order_and_skips_those_that_left(self):
        server = self.serve()
        gone, first, second = (self.block(server, "other", "jobs", 0) for _ in range(3))
        gone.shutdown(socket.SHUT_WR)
        read_to_end(gone)
        pusher = self.connect(server)
        self.expect(pusher, encode("LPUSH", "jobs", "c", "b", "a"), b":3\r\n")
        self.expect(first, b"", encode("jobs", "a"))
        self.expect(second, b"", encode("jobs", "b"))
        self.expect(pusher, encode("LLEN", "jobs"), b":1\r\n")

    def test_a_timeout_that_races_a_push_loses_no_element(self):
        server = self.serve()

        def pop_until_told(client):
            popped = []
            with client.makefile("rb") as lines:
                while "stop" not in popped:
                    client.sendall(encode("BLPOP", "jobs", "stops", "0.00005"))
                    if lines.readline() == b"*2\r\n":
                        popped.append([lines.readline() for _ in range(4)][3].decode().strip())
            return popped[:-1]

        with concurrent.futures.ThreadPoolExecutor() as pool:
            poppers = [pool.submit(pop_until_told, self.connect(server)) for _ in range(3)]
            pusher = self.connect(server)
            for key, value in [("jobs", n) for n in range(1000)] + [("stops", "stop")] * 3:
                pusher.sendall(encode("LPUSH", key, value))
                pusher.recv(100)
            popped = [int(value) for popper in poppers for value in popper.result()]
        pusher.sendall(encode("LLEN", "jobs"))
        self.assertEqual(len(set(popped)), len(popped))
        self.assertEqual(len(popped) + int(pusher.recv(100)[1:]), 1000)

    def test_a_blocked_client_may_not_send_without_end(self):
        client = self.block(self.serve(), "jobs", 0)
        client.sendall(b"PING\r\n" * 200_000)
        self.assertIn(b"over 1 MiB came", read_to_end(client))
        client.close()

    def test_sigterm_ends_a_blocked_pop(self):
        server = self.serve("--grace-ms", 3_600_000)
        client = self.block(server, "jobs", 0)
        server.send_signal(signal.SIGTERM)
        self.assertEqual(read_to_end(client), b"*-1\r\n")
        client.close()
        self.assertEqual(server.wait(timeout=30), 0)

    def test_refuses_writes_when_full_and_recovers(self):
        client = self.connect(self.serve("--max-memory-mib", 1))
        large = b"x" * 600_000
        self.expect(client, encode("LPUSH", "a", large), b":1\r\n")
        client.sendall(encode("SET", "b", large))
        self.assertIn(b"-OOM", client.recv(100))
        self.expect(client, encode("BLPOP", "a", 0), encode("a", large))
        self.expect(client, encode("SET", "b", large), b"+OK\r\n")


if __name__ == "__main__":
    unittest.main()
