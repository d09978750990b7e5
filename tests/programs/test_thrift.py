"""The Thrift example, driven by Thrift's own Python client."""

import pathlib
import socket
import struct
import sys
import tempfile
import unittest

from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TApplicationException
from thrift.transport import TSocket, TTransport

from servers import ROOT, Case, Contract, run

with tempfile.TemporaryDirectory() as generated:
    run("thrift", "--gen", "py", "-out", generated, ROOT / "examples/thrift/search.thrift", check=True)
    sys.path.insert(0, generated)
    from search import Aggregator, Leaf

AN_HOUR = 3_600_000


def call(method, fields):
    return struct.pack(">Ii", 0x80010001, len(method)) + method + b"\0\0\0\1" + fields


def framed(message):
    return struct.pack(">i", len(message)) + message


LOOKUP = call(b"lookup", b"\x0b\0\1" + framed(b"term") + b"\0")
HUGE_STRING = call(b"lookup", b"\x0b\0\1\x7f\xff\xff\xff")
TOO_DEEP = call(b"lookup", b"\x0c\0\2" * 10_000)


class FramedLeaf(Contract, Case):
    command = ["thrift_leaf"]
    request = framed(LOOKUP)
    answer = b"\x80\1\0\2\0\0\0\6lookup"
    bad = [b"\0\x20\0\0", b"\xff" * 4, framed(b"nonsense"), framed(HUGE_STRING), framed(TOO_DEEP)]


class BufferedLeaf(Contract, Case):
    command = ["thrift_leaf", "--transport", "buffered"]
    request = LOOKUP
    answer = FramedLeaf.answer
    bad = [b"GET / HTTP/1.1\r\n", HUGE_STRING, TOO_DEEP]

    def test_a_request_of_endless_small_fields_is_cut_off(self):
        client = self.connect(self.serve("--request-ms", AN_HOUR))
        client.sendall(call(b"lookup", b""))
        with self.assertRaises(ConnectionError):
            while True:
                client.sendall((b"\x0b\0\2" + framed(b"a" * 1000)) * 1000)


class FramedSearch(Case):
    layer, wrap = "framed", TTransport.TFramedTransport

    def client(self, service, server):
        transport = type(self).wrap(TSocket.TSocket("127.0.0.1", server.port))
        transport.open()
        self.addCleanup(transport.close)
        return service.Client(TBinaryProtocol(transport))

    def leaf(self, shard, delay_ms=0, *more):
        return self.start("thrift_leaf", "--transport", self.layer, "--shard", shard,
                          "--delay-ms", delay_ms, "--request-ms", AN_HOUR, "--grace-ms", 0, *more)

    def aggregator(self, *shards, hedge_ms):
        flags = [f"--shard={','.join(f'127.0.0.1:{port}' for port in ports)}" for ports in shards]
        server = self.start("thrift_aggregator", "--transport", self.layer, "--hedge-ms", hedge_ms,
                            "--request-ms", AN_HOUR, *flags)
        return self.client(Aggregator, server)

    def dead_port(self):
        bound = socket.socket()
        self.addCleanup(bound.close)
        bound.bind(("127.0.0.1", 0))
        return bound.getsockname()[1]

    def test_merges_what_the_leaves_say(self):
        leaves = [self.leaf(shard) for shard in range(3)]
        direct = [self.client(Leaf, leaf) for leaf in leaves]
        aggregator = self.aggregator(*([leaf.port] for leaf in leaves), hedge_ms=10)
        for term in ["", "café", "x" * 300_000, *map(str, range(50))]:
            answer = aggregator.search(term, AN_HOUR)
            hits = [hit for leaf in direct for hit in leaf.lookup(term)]
            self.assertEqual(answer.hits, sorted(hits, key=lambda hit: (-hit.score, hit.document)))
            self.assertEqual((len(answer.hits), answer.missing_shards), (9, []))

    def test_ranks_a_given_corpus_alike_in_any_number_of_segments(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        corpus = pathlib.Path(directory.name) / "corpus"
        corpus.write_bytes("\ufeffthe cat\r\n\nThe dog—the “CAT” and the café\nthe dog\nthe the".encode())
        for segments in (1, 2, 9):
            leaf = self.client(Leaf, self.leaf(1, 0, "--corpus", corpus, "--segments", segments))
            for query, lines in [("cat", [0, 2]), ("CAFÉ!", [2]), ("?", []), ("dog cat", [2, 0, 3]), ("bird", []),
                                 ("the bird", [4, 2, 0])]:
                self.assertEqual([hit.document - 2**32 for hit in leaf.lookup(query)], lines, query)
            self.assertEqual(leaf.lookup("cat")[0].score, 967)  # BM25, with k1 = 1.2 and b = 0.75

        for content, cause in [(b"", "is empty"), (b"a\ncaf\xe9", "line 2: the text is not UTF-8")]:
            corpus.write_bytes(content)
            self.assertIn(cause, run("thrift_leaf", "--port", 0, "--corpus", corpus).stderr)

    def test_refuses_a_long_query_and_goes_on(self):
        server = self.leaf(0)
        leaf, aggregator = self.client(Leaf, server), self.aggregator([server.port], hedge_ms=10)
        for ask in (leaf.lookup, lambda query: aggregator.search(query, AN_HOUR).hits):
            with self.assertRaisesRegex(TApplicationException, "up to 64 words"):
                ask("a " * 65)
            self.assertEqual(len(ask("a " * 64)), 3)

    def test_a_connection_outlasts_thrifts_limit_on_one_message(self):
        leaf = self.client(Leaf, self.leaf(0))
        # The bulk is a field that the leaf skips, since to split it into words is slow under a sanitizer.
        request = call(b"lookup", b"\x0b\0\2" + framed(b"x" * 1_000_000) + b"\x0b\0\1" + framed(b"term") + b"\0")
        for _ in range(110):
            leaf._oprot.trans.write(request)
            leaf._oprot.trans.flush()
            self.assertEqual(len(leaf.recv_lookup()), 3)

    def test_a_hedged_request_gets_past_a_stalled_replica(self):
        aggregator = self.aggregator([self.leaf(0, AN_HOUR).port, self.leaf(0).port], hedge_ms=1)
        for _ in range(100):  # more than the pool holds, so the losers must have been cancelled
            self.assertEqual(len(aggregator.search("term", AN_HOUR).hits), 3)

    def test_a_dead_replica_is_passed_over_at_once(self):
        aggregator = self.aggregator(
            [self.dead_port(), self.leaf(0).port], [self.dead_port()], hedge_ms=AN_HOUR)
        answer = aggregator.search("term", AN_HOUR)
        self.assertEqual((len(answer.hits), answer.missing_shards), (3, [1]))

    def test_the_deadline_leaves_out_stalled_shards(self):
        stalled = self.leaf(0, AN_HOUR).port
        aggregator = self.aggregator([stalled], [stalled, stalled], hedge_ms=AN_HOUR)
        for budget_ms in (20, 0, -1):
            self.assertEqual(aggregator.search("term", budget_ms).missing_shards, [0, 1])


class BufferedSearch(FramedSearch):
    layer, wrap = "buffered", TTransport.TBufferedTransport


if __name__ == "__main__":
    unittest.main()
