"""The libcurl and gRPC recipes. Takes the name of one's class after the directory."""

import http.server
import threading
import unittest

from servers import run


class Curl(unittest.TestCase):
    def test_transfers_overlap_on_one_worker(self):
        all_arrived = threading.Barrier(4, timeout=30)

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                all_arrived.wait()
                self.send_response(404 if self.path == "/missing" else 200)
                self.end_headers()
                if self.path != "/missing":
                    self.wfile.write(self.path.encode() * 100_000)

        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever).start()
            self.addCleanup(server.shutdown)
            url = f"http://127.0.0.1:{server.server_port}"
            result = run("curl_recipe", *(url + path for path in ["/a", "/missing", "/b", "/c"]))
        self.assertEqual(result.stdout, "/a" * 100_000 + "/b" * 100_000 + "/c" * 100_000)
        self.assertIn("/missing: HTTP response code", result.stderr)
        self.assertEqual(result.returncode, 1)


class Grpc(unittest.TestCase):
    def test_handlers_wait_and_are_cancelled_without_holding_the_worker(self):
        result = run("grpc_recipe")
        expected = [f"front(back({n}))" for n in range(8)] + ["status 1"]
        self.assertEqual((result.stdout.splitlines(), result.returncode), (expected, 0), result.stderr)


if __name__ == "__main__":
    unittest.main()
