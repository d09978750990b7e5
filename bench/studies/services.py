"""Blocking drivers and overload, against real servers. `./dev services` builds and runs it."""

import contextlib
import functools
import json
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence

from findings import Finding, Study, at_least, at_most, each, parser_for, ratios, run_chosen
from ports import Figures, Port, confined, load, running
from study import ROOT, interleaved
from surges import CPUS, LOADING, SERVING, surge, uneven


@contextlib.contextmanager
def back_end(kind: str, cpus: Sequence[int]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        command = confined(cpus, [str(ROOT / "scripts/backend.sh"), kind, str(port), directory])
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                yield port
            finally:
                server.send_signal(signal.SIGINT)


@contextlib.contextmanager
def back_ends(cpus: Sequence[int] = tuple(CPUS)) -> Iterator[str]:
    """Gives the flags with which to reach them, once both answer."""
    with back_end("postgres", cpus) as postgres, back_end("memcached", cpus) as memcached:
        flags = f"--postgres postgresql://postgres@127.0.0.1:{postgres} --memcached-port {memcached}"
        give_up = time.monotonic() + 60
        for driver in ("postgres", "memcached"):
            probe = confined(CPUS, f"driver_calls {flags} --driver {driver} --duration-ms 2".split())
            while (done := subprocess.run(probe, capture_output=True, text=True, check=False)).returncode != 0:
                if time.monotonic() > give_up:
                    raise SystemExit(f"scripts/backend.sh did not start {driver}: {done.stderr}")
                time.sleep(0.1)
        yield flags


def output_of(command: str, cpus: Sequence[int] = tuple(CPUS)) -> str:
    return subprocess.run(confined(cpus, command.split()), stdout=subprocess.PIPE, text=True, check=True,
                          timeout=120).stdout


def beside_threads(case: str, measure: Callable[[str], Figures], least: float | None, rounds: int) -> Iterator[Finding]:
    figures = interleaved({way: functools.partial(measure, way) for way in ("threads", "cooperative", "blocking")}, rounds)
    for way in ("cooperative", "blocking"):
        targets = {"throughput": at_least(least)} if least and way == "cooperative" else {}
        for finding in ratios(case, figures[way], "threads", figures["threads"], targets):
            finding.metric = f"{way}: {finding.metric}"
            yield finding


def service(name: str, settings: str, connections: int, rounds: int) -> Iterator[Finding]:
    port = Port(name, b"7\n" if "--cache-seconds 0" in settings else b"8\n", "OK product", "", {})
    settings += f" --database-connections {connections} --cache-connections {connections}"

    def measure(way: str) -> Figures:
        program = "catalog_threaded" if way == "threads" else f"catalog_server --admission off --budget-ms 10000 --drivers {way}"
        with running(f"{program} --port {{port}} {flags} {settings}", CPUS) as server:
            load(port, server, connections, CPUS, 200 + 2 * connections)  # fills the pools
            return load(port, server, connections, CPUS, 400)

    with back_ends() as flags:
        yield from beside_threads(f"the catalog from {name}, {connections}", measure, None, rounds)


def driver(name: str, settings: str, connections: int, least: float, rounds: int) -> Iterator[Finding]:
    def measure(way: str) -> Figures:
        figures: Figures = json.loads(output_of(f"driver_calls {flags} {settings} --connections {connections} --way {way}"))
        return figures

    with back_ends() as flags:
        yield from beside_threads(f"{name}, {connections}", measure, least, rounds)


def hooks(_rounds: int) -> Iterator[Finding]:
    for name, times in json.loads(output_of("hook_cost", SERVING)).items():
        yield Finding(name, "time", [hooked / plain for hooked, plain in zip(times["hooked"], times["plain"])],
                      at_most(1.02), "libc's own", own=times["hooked"])


def overload(limit: str, admission: str, times: float, history: str, rounds: int) -> Iterator[Finding]:
    """A run takes seconds, so there are half as many as rounds, and one without admission."""
    with back_ends(LOADING) as reach:
        runs = [surge(f"{reach} {LIMITS[limit]} --admission {admission}", times, history)
                for _ in range((rounds + 1) // 2 if admission == "on" else 1)]
    case = f"{limit}, {times} times capacity, {history}, admission {admission}"
    targets = {"share refused": at_most(0.001)} if times < 1 else {"goodput over capacity": at_least(0.85)}
    for metric in runs[0]:
        yield Finding(case, metric, [run[metric] for run in runs], targets.get(metric) if admission == "on" else None)
    yield Finding(case, "goodput in the worst run", [min(run["goodput over capacity"] for run in runs)])


LIMITS = {"0.5 ms of CPU": "--work-us 500", "2 ms of CPU": "--work-us 2000",
          "16 queries of 10 ms": "--cache-seconds 0 --query-ms 10 --database-connections 16"}
OFFERS = [("on", 0.7, "calm"), *(("on", times, history) for times in (2, 4) for history in ("calm", "cold", "stall")),
          ("off", 2, "calm"), ("off", 4, "calm")]
DRIVERS = [(name, f"--driver {which} --duration-ms 300", connections, 0.9 if connections == 1 else 1.2)
           for name, which in (("libmemcached", "memcached"), ("libpq", "postgres")) for connections in (1, 64, 400)]
COLUMNS = [f"{what} over threads" for what in ("cooperative: throughput", "cooperative: CPU a request", "blocking: throughput")]
STUDIES = [
    Study("drivers", each(driver, [*DRIVERS, ("libpq, 50 ms queries", "--query-ms 50 --duration-ms 1000", 400, 1)]), COLUMNS),
    Study("service", each(service, [("the cache", "--cache-seconds 600", 64), ("the database", "--cache-seconds 0", 64),
                                    ("a 50 ms database", "--cache-seconds 0 --query-ms 50", 400)])),
    Study("hooks", [hooks]),
    Study("overload", each(overload, [(limit, *offered) for limit in LIMITS for offered in OFFERS])),
    Study("uneven", each(uneven, [(1000, 300), (3000, 300), (10_000, 300), (3000, 10**9)])),
]

if __name__ == "__main__":
    run_chosen(parser_for(__doc__), lambda _: STUDIES)
