"""http_gateway in front of a real redis-server, driven by curl and wrk."""

import pathlib
import signal
import socket
import subprocess
import tempfile
import unittest

from servers import Case, Contract, is_listening, read_to_end, run, wait_until


def curl(*arguments, **options):
    return run("curl", "--silent", "--show-error", "--write-out", "[%{http_code}]", *arguments, **options)


class HttpGateway(Contract, Case):
    command = ["http_gateway"]
    request = b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n"
    answer = b"200 OK"
    bad = [
        b"\0\1\2 nonsense\r\n\r\n",
        b"GET /health HTTP/1.1\r\nA: " + b"a" * 20_000,
        b"PUT /keys/a HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n",
        b"PUT /keys/a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffffffff\r\n",
        b"PUT /keys/a HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n",
        b"GET / HTTP/1.1\r\n" + b"Field: abcdefg\r\n" * 1024,
    ]

    def test_says_why_it_refuses_a_request(self):
        server = self.serve()
        for bad, status in zip(self.bad, [b"400", b"431", b"413", b"413", b"400", b"431"]):
            client = self.connect(server)
            client.sendall(bad)
            self.assertEqual(read_to_end(client)[9:12], status)
            client.close()

    def test_serves_metrics_that_promtool_accepts(self):
        text = run("curl", "--silent", f"http://127.0.0.1:{self.serve().port}/metrics").stdout
        self.assertRegex(text, r'hearth_fibers_spawned_total{worker="none"} [1-9]')
        self.assertIn('hearth_wakeup_delay_seconds_bucket{le="+Inf"}', text)
        checked = run("promtool", "check", "metrics", input=text)
        self.assertEqual((checked.returncode, checked.stdout + checked.stderr), (0, ""))

    def test_answers_pipelined_requests(self):
        client = self.connect(self.serve())
        client.sendall(self.request * 500 + b"HEAD /health HTTP/1.0\r\n\r\n")
        answers = read_to_end(client)
        self.assertEqual((answers.count(b"200 OK"), answers.count(b"ok\n")), (501, 500))


class WithRedis(Case):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = pathlib.Path(directory.name)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.redis_port = free.getsockname()[1]
        self.start_redis()

    def start_redis(self):
        self.redis = subprocess.Popen(
            ["redis-server", "--port", str(self.redis_port), "--bind", "127.0.0.1", "--save", ""],
            stdout=subprocess.DEVNULL, cwd=self.directory)
        self.addCleanup(self.redis.wait)
        self.addCleanup(self.redis.kill)
        wait_until(lambda: self.assertIsNone(self.redis.poll()) or is_listening(self.redis_port))

    def gateway(self, *arguments, scheme="http"):
        server = self.start("http_gateway", "--redis", f"127.0.0.1:{self.redis_port}", *arguments)
        return f"{scheme}://127.0.0.1:{server.port}"

    def secure_gateway(self):
        certificate, key = self.directory / "cert.pem", self.directory / "key.pem"
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
            "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
            "-out", certificate, "-keyout", key, check=True)
        return self.gateway("--cert", certificate, "--key", key, scheme="https"), certificate

    def test_keeps_keys_in_redis(self):
        url = self.gateway() + "/keys/caf%C3%A9%20%0D%0A"
        self.assertIn("[404]", curl(url).stdout)
        self.assertEqual(curl("-X", "PUT", "--data-binary", "<b>", url).stdout, "[204]")
        self.assertEqual(run("redis-cli", "-p", self.redis_port, "GET", "café \r\n").stdout, "<b>\n")
        self.assertEqual(curl(url).stdout, "<b>[200]")
        self.assertIn("[405]", curl("-X", "POST", url).stdout)
        self.assertIn("[400]", curl(url + "%4").stdout)
        self.assertEqual(curl("-X", "DELETE", url).stdout, "[204]")
        self.assertIn("[404]", curl(url).stdout)

    def test_carries_a_large_body_over_https_on_one_connection(self):
        url, certificate = self.secure_gateway()
        body = "0123456789abcde\n" * 65536
        trusting = ["--cacert", certificate]
        self.assertEqual(curl(*trusting, "-T", "-", url + "/keys/a", input=body).stdout, "[204]")
        result = curl(*trusting, "--write-out", "[%{num_connects}]", *[url + "/keys/a"] * 2)
        self.assertEqual(result.stdout, f"{body}[1]{body}[0]")
        self.assertIn("[413]", curl(*trusting, "-T", "-", url + "/keys/a", input=body + "x").stdout)
        self.assertIn("certificate", curl(url + "/health").stderr)
        self.assertNotIn("ok", curl(url.replace("https", "http") + "/health").stdout)
        self.assertEqual(curl(*trusting, url + "/health").stdout, "ok\n[200]")

    def test_names_a_certificate_that_it_cannot_use(self):
        result = run("http_gateway", "--cert", "missing.pem", "--key", "missing.pem")
        self.assertIn("missing.pem: No such file", result.stderr)

    def test_serves_wrk_through_a_small_pool(self):
        run("redis-cli", "-p", self.redis_port, "SET", "a", "b")
        for url in (self.gateway("--pool", 4, "--redis-ms", 30_000), self.secure_gateway()[0]):
            report = run("wrk", "-t1", "-c32", "-d1s", "--timeout", "30s", url + "/keys/a").stdout
            self.assertRegex(report, r"[1-9]\d* requests in")
            self.assertNotIn("Non-2xx", report)
            self.assertNotIn("Socket errors", report)
            if url.startswith("http:"):
                clients = run("redis-cli", "-p", self.redis_port, "CLIENT", "LIST").stdout
                self.assertIn(clients.count("cmd=get"), range(1, 5))

    def test_outlasts_a_stalled_and_a_restarted_redis(self):
        url = self.gateway("--redis-ms", 500)
        self.assertIn("[404]", curl(url + "/keys/a").stdout)
        self.redis.kill()
        self.redis.wait()
        self.start_redis()
        self.assertIn("[404]", curl(url + "/keys/a").stdout)
        self.redis.send_signal(signal.SIGSTOP)
        self.assertIn("[502]", curl(url + "/keys/a").stdout)
        self.assertIn("[200]", curl(url + "/health").stdout)


if __name__ == "__main__":
    unittest.main()
