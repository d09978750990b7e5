"""The examples beside their threaded originals, blocking drivers, and overload."""

import contextlib
import os
import pathlib
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence

import programs
from study import BIN, OWN_LOAD, ROOT, Row, load

CPUS = sorted(os.sched_getaffinity(0))
DRIVER_CALLS = ["--rate", r'"throughput": ([^,]+)', "--cpu-time", r'"cpu_per_request_ns": ([^}]+)', "--time-unit=ns"]


def built(command: str, directory: pathlib.Path = BIN) -> str:
    return f"'{directory}'/{command}"


def ported(server: str, rival: str, *more: str) -> list[str]:
    return ["try", "--ported", "--server", server, "--rival", rival, *more]


@contextlib.contextmanager
def back_end(kind: str, cpus: Sequence[int] = ()) -> Iterator[int]:
    port = programs.free_port()
    with tempfile.TemporaryDirectory() as directory:
        command = [*programs.on_cpus(cpus), str(ROOT / "scripts/backend.sh"), kind, str(port), directory]
        with programs.serving(command, port, ROOT / f"build/{kind}.log"):
            yield port


@contextlib.contextmanager
def back_ends(cpus: Sequence[int] = ()) -> Iterator[str]:
    """Runs PostgreSQL and memcached, and gives the flags with which to reach them."""
    with back_end("postgres", cpus) as postgres, back_end("memcached", cpus) as memcached:
        flags = f"--postgres postgresql://postgres@127.0.0.1:{postgres} --memcached-port {memcached}"
        # PostgreSQL listens before it is ready.
        give_up = time.monotonic() + programs.TIMEOUT_S
        probe = [str(BIN / "driver_calls"), *flags.split(), "--duration-ms=2"]
        while subprocess.run(probe, capture_output=True, check=time.monotonic() > give_up).returncode != 0:
            time.sleep(0.1)
        yield flags


def examples() -> Iterator[tuple[str, str, str, str]]:
    """Each one's name, its protocol, its command and its original's. The gateway needs Redis only to start."""
    yield "Thrift", "thrift", "thrift_leaf --admission off", "thrift_threaded"
    with back_end("redis") as redis:
        yield "HTTP", "http", f"http_gateway --admission off --redis 127.0.0.1:{redis}", "http_threaded"


def ports() -> Iterator[Row]:
    for name, protocol, port, original in examples():
        for cpus, connections in [("split", 64), ("shared", 64), ("shared", 2)]:
            yield Row(f"{name}, {cpus}, {connections}",
                      ported(built(f"{port} --port {{port}}"), f"the original={built(original)} --port {{port}}",
                             "--load", load(protocol, connections), "--cpus", cpus, *OWN_LOAD))
    relay = "--port {port} --back-end 127.0.0.2:{port} --back-end 127.0.0.3:{port}"
    threaded = built("grpc_threaded --port {port}")
    for cpus in ("split", "shared"):
        yield Row(f"gRPC, {cpus}, 64 calls",
                  ported(built(f"grpc_relay {relay} --admission off"), f"the synchronous server={threaded}",
                         "--rival", f"that under hearth-run={built('hearth-run')} {threaded}",
                         "--rival", f"the callback API={built('grpc_without_fibers')} {relay}",
                         "--rival", f"the adapter alone={built('grpc_adapter_alone')} {relay} --admission off",
                         "--load", built("grpc_load --port {port} --duration-ms 600"), "--cpus", cpus, *OWN_LOAD),
                  ["throughput/the synchronous server>=1.3", "throughput/the callback API>=0.9"], most_rounds=12)


def driver_calls(flags: str) -> Iterator[tuple[str, str]]:
    for name, driver in [("libpq", "postgres"), ("libmemcached", "memcached")]:
        for connections in (1, 64):
            yield f"{name}, {connections}", f"driver_calls {flags} --driver {driver} --connections {connections}"


def drivers() -> Iterator[Row]:
    with back_ends() as flags:
        for name, calls in driver_calls(flags):
            yield Row(name, ported(built(calls), f"threads={built(calls)} --way threads", *DRIVER_CALLS))


def overload() -> Iterator[Row]:
    """Each limit comes with the most requests a second that it could allow, of which a multiple is offered."""
    limits = {"CPU": ("--work-us 500", 2000 * ((len(CPUS) + 1) // 2)),
              "queries": ("--cache-seconds 0 --query-ms 10 --database-connections 16", 1600)}
    cases = [*(("CPU", times, history) for times in (2, 4) for history in ("calm", "cold", "stall")),
             ("queries", 4, "stall")]
    for limit, times, history in cases:
        # Each has back ends of its own, or it could be answered from what an earlier one had cached.
        with back_ends(CPUS[(len(CPUS) + 1) // 2:]) as flags, tempfile.TemporaryDirectory() as directory:
            pid = f"'{directory}/pid'"
            stall = f"(sleep 0.5; kill -STOP $(<{pid}); sleep 2; kill -CONT $(<{pid})) &"
            settings, most = limits[limit]
            server = built(f"catalog_server --port {{port}} {flags} {settings}")
            surge = f"--rate {times * most} --cold --deadline 100ms --duration 3s --warm-up"
            calm = load("catalog", 200, f"--rate {most // 2} --cold --warm-up 0 --duration 1s")
            client = {"calm": f"{calm}; {load('catalog', 2000, f'{surge} 0')}",
                      "cold": load("catalog", 2000, f"{surge} 1s"),
                      "stall": f"{calm}; {stall} {load('catalog', 2000, f'{surge} 3.5s')}"}[history]
            yield Row(f"{limit}, {times} times, {history}",
                      ported(f"echo $$ >{pid}; exec {server} --budget-ms 100", f"capacity={server} --admission off",
                             "--load", client, "--rivals-load", load("catalog", 32, "--warm-up 1s"), "--cpus=split",
                             *OWN_LOAD),
                      ["throughput/capacity>=0.85"], most_rounds=6, in_every_round=True)
