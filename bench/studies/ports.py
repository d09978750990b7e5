"""Each ported server beside its original, in interleaved rounds. `./dev ports` builds and runs it."""

import argparse
import contextlib
import dataclasses
import json
import os
import pathlib
import socket
import statistics
import struct
import subprocess
import time
from collections.abc import Iterator, Sequence

from study import BENCH, ratio_text, table

BIN = pathlib.Path(BENCH).parent
Figures = dict[str, float]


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
    "threads": "http_threaded --port {port} --redis-port {redis}",
    "Go": "http_go --port {port} --redis-port {redis}",
}


def search(name: str, queries: Sequence[str], flags: str = "") -> Port:
    calls = [b"\x80\1\0\1\0\0\0\6lookup\0\0\0\1\x0b\0\1" + struct.pack(">i", len(query)) + query.encode() + b"\0"
             for query in queries]
    return Port(name, b"".join(struct.pack(">i", len(call)) + call for call in calls), "lookup",
                "thrift_leaf --port {port} --admission off" + flags,
                {"TThreadedServer": "thrift_threaded --port {port}" + flags},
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
         "resp_server --port {port} --admission off", {"redis-server": REDIS}),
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


def measure(port: Port, serving: Sequence[int], loading: Sequence[int],
            options: argparse.Namespace) -> Iterator[list[str]]:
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
                yield [port.name, "", name, "not built", "", "", ""]
        names = list(servers)
        for connections in options.connections:
            rounds: dict[str, list[Figures]] = {name: [] for name in names}
            for number in range(options.rounds):
                for name in names[number % len(names):] + names[:number % len(names)]:
                    rounds[name].append(load(port, servers[name], connections, loading, options.ms))
            for name in names:
                middle = {key: statistics.median(r[key] for r in rounds[name]) for key in rounds[name][0]}
                ratios = [ours["throughput"] / max(theirs["throughput"], 1)
                          for ours, theirs in zip(rounds["default"], rounds[name])]
                yield [port.name, str(connections), name, f"{middle['throughput'] / 1e3:.1f}k",
                       f"{middle['p99_ns'] / 1e3:,.0f} µs", f"{middle['cpu_per_request_ns'] / 1e3:.1f} µs",
                       "" if name == "default" else ratio_text(ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", action="append", choices=[port.name for port in PORTS])
    parser.add_argument("--cpus", action="append", choices=["shared", "split"])
    parser.add_argument("--connections", type=int, nargs="+", default=[2, 64, 1000])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--ms", type=int, default=200, help="the measured time in a round")
    options = parser.parse_args()
    cpus = sorted(os.sched_getaffinity(0))
    half = (len(cpus) + 1) // 2
    for split in options.cpus or ["shared", "split"]:
        serving, loading = (cpus, cpus) if split == "shared" else (cpus[:half], cpus[half:] or cpus)
        print(f"The server on CPUs {serving}; the load, and the gateway's Redis, on {loading}.\n")
        chosen = [port for port in PORTS if not options.port or port.name in options.port]
        table(["Port", "Connections", "Server", "Requests/s", "p99", "Server CPU a request",
               "`default` / this [95%]"],
              [row for port in chosen for row in measure(port, serving, loading, options)])


if __name__ == "__main__":
    main()
