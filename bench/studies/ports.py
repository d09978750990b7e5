"""Each ported server beside its original, in interleaved rounds. `./dev ports` builds and runs it."""

import argparse
import contextlib
import dataclasses
import functools
import itertools
import json
import os
import pathlib
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence

from findings import Finding, Study, Targets, at_least, at_most, each, parser_for, ratios, run_chosen
from study import BENCH, interleaved

BIN = pathlib.Path(BENCH).parent
Figures = dict[str, float]
ORIGINAL = "the original"


@dataclasses.dataclass(frozen=True)
class Port:
    name: str
    request: bytes
    expected: str
    ported: str  # command lines, in which {port} and {redis} are filled in
    originals: dict[str, str]
    requests: int = 1  # of equal length, in `request`


# The originals refuse nothing, and the load takes a refusal for a wrong answer.
REDIS = "redis-server --port {port} --bind 127.0.0.1 --appendonly no --save "
GATEWAY = "http_gateway --port {port} --admission off --redis 127.0.0.1:{redis}"
GATEWAYS = {
    ORIGINAL: "http_threaded --port {port} --redis-port {redis}",
    "Go": "http_go --port {port} --redis-port {redis}",
}


def search(name: str, queries: Sequence[str], flags: str = "") -> Port:
    calls = [b"\x80\1\0\1\0\0\0\6lookup\0\0\0\1\x0b\0\1" + struct.pack(">i", len(query)) + query.encode() + b"\0"
             for query in queries]
    return Port(name, b"".join(struct.pack(">i", len(call)) + call for call in calls), "lookup",
                "thrift_leaf --port {port} --admission off" + flags,
                {ORIGINAL: "thrift_threaded --port {port}" + flags},
                len(queries))


def documents_to_fill_l2s() -> int:
    """So many that the index, at about 500 bytes for each, takes three quarters of them."""
    size = subprocess.run(["getconf", "LEVEL2_CACHE_SIZE"], check=True, stdout=subprocess.PIPE).stdout
    return int(size) * len(os.sched_getaffinity(0)) * 3 // 4 // 500


QUERIES = [" ".join(f"{query:04}{word}" for word in range(4)) for query in range(512)]
PORTS = [
    search("thrift", ["term"]),
    search("search", QUERIES, f" --hits 10 --documents {documents_to_fill_l2s()}"),
    search("search-100x", QUERIES, f" --hits 10 --documents {100 * documents_to_fill_l2s()}"),
    Port("http", b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n", "200 OK", GATEWAY, GATEWAYS),
    Port("http-redis", b"GET /keys/key HTTP/1.1\r\nHost: a\r\n\r\n", "value", GATEWAY, GATEWAYS),
    Port("resp", b"*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$5\r\nvalue\r\n", "+OK",
         "resp_server --port {port} --admission off", {ORIGINAL: REDIS}),
]


@dataclasses.dataclass(frozen=True)
class Running:
    port: int
    pid: int


def confined(cpus: Sequence[int], words: Sequence[str]) -> list[str]:
    program = str(BIN / words[0]) if (BIN / words[0]).exists() else words[0]
    return ["taskset", "-c", ",".join(map(str, cpus)), program, *words[1:]]


@contextlib.contextmanager
def running(command: str, cpus: Sequence[int], redis: int = 0, policy: str = "") -> Iterator[Running]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = confined(cpus, command.format(port=port, redis=redis).split(" "))
    environment = {**os.environ, "HEARTH_POLICY": policy}
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(ConnectionRefusedError):
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                time.sleep(0.01)
            yield Running(port, server.pid)
        finally:
            server.kill()


def load(port: Port, server: Running, connections: int, cpus: Sequence[int], ms: int) -> Figures:
    flags = {"port": server.port, "pid": server.pid, "expect": port.expected, "requests": port.requests,
             "connections": connections, "threads": len(cpus), "duration-ms": ms}
    words = confined(cpus, ["port_load", *(f"--{name}={value}" for name, value in flags.items())])
    done = subprocess.run(words, input=port.request, stdout=subprocess.PIPE, check=True, timeout=120)
    figures: Figures = json.loads(done.stdout)
    return figures


def targets_of(port: Port, rival: str, cpus: str, connections: int) -> Targets:
    if port.name.startswith("search"):
        return {"throughput": at_least(1 if port.name != "search" else 1.3 if rival == "previous-first" else 1.5)}
    if rival != ORIGINAL or port.name == "resp":
        return {}
    return {"throughput": at_least(1.3 if cpus == "split" and connections >= 64 else 1), "p99_ns": at_most(1)}


def measure(port: Port, cpus: str, connections: int, ms: int, rounds: int) -> Iterator[Finding]:
    usable = sorted(os.sched_getaffinity(0))
    half = (len(usable) + 1) // 2
    serving, loading = (usable, usable) if cpus == "shared" else (usable[:half], usable[half:] or usable)
    with contextlib.ExitStack() as stack:
        redis = stack.enter_context(running(REDIS, loading)).port
        subprocess.run(["redis-cli", "-p", str(redis), "SET", "key", "value"], check=True,
                       stdout=subprocess.DEVNULL)
        servers = {policy: stack.enter_context(running(port.ported, serving, redis, policy))
                   for policy in ("default", "previous-first")}
        for name, command in port.originals.items():
            if command == REDIS or (BIN / command.split()[0]).exists():
                servers[name] = stack.enter_context(running(command, serving, redis))
            else:
                print(f"{port.name}: {name} is not built", file=sys.stderr)
        figures = interleaved({name: functools.partial(load, port, server, connections, loading, ms)
                               for name, server in servers.items()}, rounds)
    ours = figures.pop("default")
    for rival, theirs in figures.items():
        yield from ratios(f"{port.name}, {cpus}, {connections:,}", ours, rival, theirs,
                          targets_of(port, rival, cpus, connections))


def studies(options: argparse.Namespace) -> Iterator[Study]:
    over_the_original = [f"{metric} over {ORIGINAL}" for metric in ("throughput", "p99", "CPU a request")]
    for name, rival, counts in [("ports", "Go", [2, 64, 1000]), ("search", "previous-first", [2, 64])]:
        chosen = [port for port in PORTS if port.name.startswith("search") == (name == "search")
                  and (not options.port or port.name in options.port)]
        cases = itertools.product(chosen, options.cpus or ["shared", "split"], options.connections or counts, [options.ms])
        if chosen:
            yield Study(name, each(measure, cases), [*over_the_original, f"throughput over {rival}"])


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--port", action="append", choices=[port.name for port in PORTS])
    parser.add_argument("--cpus", action="append", choices=["shared", "split"])
    parser.add_argument("--connections", type=int, nargs="+")
    parser.add_argument("--ms", type=int, default=100, help="the measured time in a round")
    run_chosen(parser, studies)
