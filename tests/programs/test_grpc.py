"""The gRPC example, with gRPC's own Python client, and Python servers as its back ends."""

import concurrent.futures
import importlib
import queue
import shutil
import signal
import sys
import tempfile
import threading
import unittest

import grpc
from servers import ROOT, Case, is_listening, run, wait_until

with tempfile.TemporaryDirectory() as generated:
    run("protoc", f"-I{ROOT}/examples/grpc", f"--python_out={generated}", f"--grpc_out={generated}",
        f"--plugin=protoc-gen-grpc={shutil.which('grpc_python_plugin')}", "relay.proto", check=True)
    sys.path.insert(0, generated)
    Note = importlib.import_module("relay_pb2").Note
    services = importlib.import_module("relay_pb2_grpc")


class Relay(Case):
    def stub_for(self, server):
        channel = grpc.insecure_channel(f"127.0.0.1:{server.port}", [("grpc.enable_http_proxy", 0)])
        self.addCleanup(channel.close)
        return services.RelayStub(channel)

    def front_end(self, ports, *flags):
        return self.start("grpc_relay", *(f"--back-end=127.0.0.1:{port}" for port in ports), *flags)

    def relays(self):
        return self.stub_for(self.front_end([self.start("grpc_relay").port for _ in range(2)]))

    def back_end(self, handler):
        servicer = services.RelayServicer()
        servicer.Pass = handler
        server = grpc.server(concurrent.futures.ThreadPoolExecutor(4))
        services.add_RelayServicer_to_server(servicer, server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self.addCleanup(server.stop, 0)
        return port

    def test_passes_each_of_many_calls_through_both_back_ends(self):
        stub = self.relays()
        texts = [f"{number} é\n" for number in range(200)] + ["", "x" * 1_000_000]
        calls = [stub.Pass.future(Note(text=text)) for text in texts]
        self.assertEqual([call.result().text for call in calls], [f"back(back({text}))" for text in texts])

    def test_serves_all_three_kinds_of_stream(self):
        stub = self.relays()
        notes = [Note(text="a"), Note(text="b")]
        each = ["back(back(a))", "back(back(b))"]
        self.assertEqual([note.text for note in stub.Split(Note(text=" a  b"))], each)
        self.assertEqual(list(stub.Split(Note())), [])
        self.assertEqual(stub.Join(iter(notes)).text, "back(back(a b))")
        said = queue.Queue()
        answers = stub.Chat(iter(said.get, None))
        for note, answer in zip(notes, each):
            said.put(note)
            self.assertEqual(next(answers).text, answer)
        said.put(None)
        self.assertEqual((list(answers), answers.code()), ([], grpc.StatusCode.OK))

    def test_refuses_input_past_its_limits(self):
        stub = self.relays()
        self.assertEqual(stub.Pass.future(Note(text="x" * 5_000_000)).code(), grpc.StatusCode.RESOURCE_EXHAUSTED)
        endless = iter(lambda: Note(text="x" * 100_000), None)
        self.assertEqual(stub.Join.future(endless).code(), grpc.StatusCode.OUT_OF_RANGE)

    def test_a_back_end_learns_of_the_deadline_and_of_a_cancellation(self):
        seen, left = queue.Queue(), threading.Event()

        def stall(_request, context):
            context.add_callback(left.set)
            seen.put(context.time_remaining())
            left.wait()
            return Note()

        call = self.stub_for(self.front_end([self.back_end(stall)])).Pass.future(Note(), timeout=3600)
        self.assertAlmostEqual(seen.get(), 3600, delta=600)
        call.cancel()
        self.assertTrue(left.wait(60))

    def test_a_back_ends_status_reaches_the_client(self):
        port = self.back_end(lambda _request, context: context.abort(grpc.StatusCode.NOT_FOUND, "no such note"))
        call = self.stub_for(self.front_end([port])).Pass.future(Note())
        self.assertEqual((call.code(), call.details()), (grpc.StatusCode.NOT_FOUND, "no such note"))

    def test_sigterm_finishes_the_calls_under_way(self):
        began, released = threading.Event(), threading.Event()

        def wait(request, _context):
            began.set()
            released.wait()
            return request

        front = self.front_end([self.back_end(wait)], "--grace-ms", 3_600_000)
        call = self.stub_for(front).Pass.future(Note(text="late"))
        began.wait()
        front.send_signal(signal.SIGTERM)
        wait_until(lambda: not is_listening(front.port))
        released.set()
        self.assertEqual(call.result().text, "late")
        self.doCleanups()
        self.assertEqual(front.returncode, 0)

    def test_says_what_is_wrong_with_its_flags(self):
        taken = self.start("grpc_relay").port
        for flags, cause in [(["--port", taken], "cannot listen"), (["--back-end", "nowhere"], "--back-end")]:
            result = run("grpc_relay", *flags)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(cause, result.stderr)


if __name__ == "__main__":
    unittest.main()
