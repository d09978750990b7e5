"""Blocking drivers and overload, against real servers. `./dev services` builds and runs it."""

import contextlib
import dataclasses
import functools
import itertools
import json
import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence

from findings import Finding, Study, at_least, at_most, each, parser_for, ratios, run_chosen
from ports import Figures, Port, confined, load, running
from study import ROOT, interleaved

CPUS = sorted(os.sched_getaffinity(0))
SERVING, LOADING = CPUS[:1], CPUS[1:] or CPUS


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
            while (done := subprocess.run(probe, capture_output=True, text=True)).returncode != 0:
                if time.monotonic() > give_up:
                    raise SystemExit(f"scripts/backend.sh did not start {driver}: {done.stderr}")
                time.sleep(0.1)
        yield flags


def output_of(command: str, cpus: Sequence[int] = tuple(CPUS)) -> str:
    return subprocess.run(confined(cpus, command.split()), stdout=subprocess.PIPE, text=True, check=True,
                          timeout=120).stdout


def beside_threads(case: str, measure: Callable[[str], Figures], least: float | None, rounds: int) -> Iterator[Finding]:
    figures = interleaved({way: functools.partial(measure, way) for way in ("threads", "cooperative", "blocking")}, rounds)
    for way, targets in [("cooperative", {"throughput": at_least(least)} if least else {}), ("blocking", {})]:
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


@dataclasses.dataclass(frozen=True)
class Answer:
    due: float
    took: float
    letter: str


BUDGET = 0.1
SEEDS = itertools.count()
SURGE = 3  # seconds, between one at half of capacity and two


def offer(flags: str, phases: Sequence[tuple[float, float]], seed: int) -> list[Answer]:
    with running(f"catalog_server --port {{port}} --budget-ms {BUDGET * 1000:.0f} {flags}", SERVING) as server:
        schedule = " ".join(f"--phase {rate}:{seconds}" for rate, seconds in phases)
        lines = output_of(f"open_load --port {server.port} --seed {seed} {schedule}", LOADING)
    return [Answer(*json.loads(line)) for line in lines.splitlines()]


def in_time(answers: Sequence[Answer]) -> int:
    return sum(each.letter == "O" and each.took < BUDGET for each in answers)


def p99(answers: Sequence[Answer]) -> float:
    """A request that was not served counts as taking for ever."""
    times = sorted(each.took if each.letter == "O" else float("inf") for each in answers)
    return times[len(times) * 99 // 100]


def surge(flags: str, times: float) -> Figures:
    """One run, at a multiple of the capacity that is measured just before it."""
    with running(f"catalog_server --port {{port}} {flags} --admission off", SERVING) as server:
        port = Port("catalog", b"7\n", "OK product", "", {})
        peak = max(load(port, server, 32, LOADING, 500)["throughput"] for _ in range(2))
    answers = offer(flags, [(peak / 2, 1), (peak * times, SURGE), (peak / 2, 2)], next(SEEDS))
    during = [answer for answer in answers if 1 <= answer.due < 1 + SURGE]
    return {"capacity, a second": peak, "goodput over capacity": in_time(during) / SURGE / peak,
            "share refused": statistics.mean(answer.letter == "B" for answer in during),
            "p99 a second later, in ms": 1e3 * p99([answer for answer in answers if answer.due >= 2 + SURGE])}


def overload(limit: str, admission: str, times: float, rounds: int) -> Iterator[Finding]:
    """A run takes seconds, so there are half as many as rounds, and one without admission."""
    with back_ends(LOADING) as reach:
        runs = [surge(f"{reach} {LIMITS[limit]} --admission {admission}", times)
                for _ in range((rounds + 1) // 2 if admission == "on" else 1)]
    targets = {"share refused": at_most(0.001)} if times < 1 else {"goodput over capacity": at_least(0.9)}
    for metric in runs[0]:
        yield Finding(f"{limit}, {times} times capacity, admission {admission}", metric, [run[metric] for run in runs],
                      targets.get(metric) if admission == "on" else None)


LIMITS = {"0.5 ms of CPU": "--work-us 500", "2 ms of CPU": "--work-us 2000",
          "16 queries of 10 ms": "--cache-seconds 0 --query-ms 10 --database-connections 16"}
OFFERS = [("on", 0.7), ("on", 2), ("on", 4), ("off", 2), ("off", 4)]
DRIVERS = [(name, f"--driver {which} --duration-ms 300", connections, 0.9 if connections == 1 else 1.2)
           for name, which in (("libmemcached", "memcached"), ("libpq", "postgres")) for connections in (1, 64, 400)]
COLUMNS = [f"{what} over threads" for what in ("cooperative: throughput", "cooperative: CPU a request", "blocking: throughput")]
STUDIES = [
    Study("drivers", each(driver, [*DRIVERS, ("libpq, 50 ms queries", "--query-ms 50 --duration-ms 1000", 400, 1)]), COLUMNS),
    Study("service", each(service, [("the cache", "--cache-seconds 600", 64), ("the database", "--cache-seconds 0", 64),
                                    ("a 50 ms database", "--cache-seconds 0 --query-ms 50", 400)])),
    Study("hooks", [hooks]),
    Study("overload", each(overload, [(limit, *offered) for limit in LIMITS for offered in OFFERS])),
]

if __name__ == "__main__":
    run_chosen(parser_for(__doc__), lambda _: STUDIES)
