"""Answers each POST with its body reversed, on the port given, with a thread for each connection."""

import concurrent.futures
import http.server
import signal
import sys

# The work passes through a pool, so that threads wait for each other as well as for sockets.
POOL = concurrent.futures.ThreadPoolExecutor(4)


class Reverser(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = POOL.submit(lambda: body[::-1]).result()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024


if __name__ == "__main__":
    with Server(("127.0.0.1", int(sys.argv[1])), Reverser) as server:
        signal.signal(signal.SIGTERM, lambda *_: POOL.submit(server.shutdown))
        server.serve_forever(poll_interval=0.05)
