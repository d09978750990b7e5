"""The libcurl recipe."""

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


if __name__ == "__main__":
    unittest.main()
