"""catalog_server, in front of a real PostgreSQL and a real memcached."""

import concurrent.futures
import signal
import socket
import subprocess
import tempfile
import unittest

import servers


class Catalog(servers.Case):
    @classmethod
    def back_end(cls, kind):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        directory = tempfile.TemporaryDirectory()
        cls.addClassCleanup(directory.cleanup)
        server = subprocess.Popen([servers.ROOT / "scripts/backend.sh", kind, str(port), directory.name])
        cls.addClassCleanup(server.wait)
        cls.addClassCleanup(server.send_signal, signal.SIGINT)
        servers.wait_until(lambda: server.poll() is not None or servers.is_listening(port))
        if server.poll() == 3:
            raise unittest.SkipTest(f"{kind} is not installed")
        return port

    @classmethod
    def setUpClass(cls):
        cls.flags = ["--postgres", f"host=127.0.0.1 user=postgres port={cls.back_end('postgres')}",
                     "--memcached-port", cls.back_end("memcached"), "--budget-ms", 20_000]

    def setUp(self):
        client = self.client()
        servers.wait_until(lambda: "starting up" not in client("0"))

    def client(self, *flags, server=None):
        connection = self.connect(server or self.start("catalog_server", *self.flags, *flags))
        lines = connection.makefile()
        self.addCleanup(lines.close)

        def ask(request):
            connection.sendall(request.encode() + b"\n")
            return "".join(iter(lines.readline, "\n")) if request == "METRICS" else lines.readline()

        return ask

    def test_a_miss_is_answered_by_the_database_and_then_by_the_cache(self):
        for number, way in enumerate(["cooperative", "blocking"], start=1):
            without_database = self.client("--drivers", way, "--postgres", "host=/nowhere")
            self.assertIn("ERROR PostgreSQL: ", without_database(f"{number}"))
            self.assertEqual(self.client("--drivers", way)(f"{number}"), f"OK product {number}\n")
            self.assertEqual(without_database(f"{number}"), f"OK product {number}\n")

    def test_only_a_number_reaches_the_database(self):
        self.assertIn("ERROR a request is", self.client()("1'; SELECT '2"))

    def test_a_slow_query_ends_at_the_deadline(self):
        for way in ["cooperative", "blocking"]:
            client = self.client("--drivers", way, "--query-ms", 3_600_000, "--budget-ms", 200)
            self.assertEqual([client("10"), client("11")], ["LATE\n"] * 2)

    def test_overload_is_refused_and_shown(self):
        server = self.start("catalog_server", *self.flags, "--work-us", 20_000, "--budget-ms", 400)
        first, *crowd = [self.client(server=server) for _ in range(100)]
        servers.wait_until(lambda: first("20") == "OK product 20\n")
        answers = set()

        def ask_until_refused(client):
            while "BUSY\n" not in answers:
                answers.add(client("20"))

        with concurrent.futures.ThreadPoolExecutor(len(crowd)) as pool:
            list(pool.map(ask_until_refused, crowd))
        self.assertEqual(answers - {"LATE\n"}, {"OK product 20\n", "BUSY\n"})
        self.assertRegex(first("METRICS"), r"hearth_admission_refused_total\S+ [1-9]")
        servers.wait_until(lambda: first("20") == "OK product 20\n")


if __name__ == "__main__":
    unittest.main()
