"""Blocking drivers and overload, against real servers. `./dev services` builds and runs it."""

import contextlib
import dataclasses
import functools
import json
import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from ports import Figures, Port, confined, load, running
from study import ROOT, ratio_text, run_chosen, table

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


def beside_threads(ways: Mapping[str, Callable[[], Figures]], rounds: int) -> list[str]:
    """The threads' speed, and each other way's over it, in interleaved rounds."""
    names = list(ways)
    figures: dict[str, list[Figures]] = {name: [] for name in names}
    for number in range(rounds):
        for name in names[number % len(names):] + names[:number % len(names)]:
            figures[name].append(ways[name]())

    def over_threads(name: str, figure: str) -> str:
        return ratio_text([own[figure] / theirs[figure] for own, theirs in zip(figures[name], figures["threads"])])

    return [f"{statistics.median(each['throughput'] for each in figures['threads']):,.0f}",
            over_threads("cooperative", "throughput"), over_threads("blocking", "throughput"),
            over_threads("cooperative", "cpu_per_request_ns")]


COLUMNS = ["Connections", "Threads, a second", "`cooperative` / threads", "`BlockingPool` / threads",
           "CPU, `cooperative` / threads"]


def service(rounds: int) -> None:
    def row(name: str, settings: str, connections: int, flags: str) -> list[str]:
        flags += f" {settings} --database-connections {connections} --cache-connections {connections}"
        ported = "catalog_server --admission off --budget-ms 10000 --drivers"
        programs = {"threads": "catalog_threaded", "cooperative": f"{ported} cooperative",
                    "blocking": f"{ported} blocking"}
        port = Port(name, b"7\n" if "--cache-seconds 0" in settings else b"8\n", "OK product", "", {})

        def measure(program: str) -> Figures:
            with running(f"{program} --port {{port}} {flags}", CPUS) as server:
                load(port, server, connections, CPUS, 200 + 2 * connections)  # fills the pools
                return load(port, server, connections, CPUS, 400)

        ways = {way: functools.partial(measure, program) for way, program in programs.items()}
        return [name, str(connections), *beside_threads(ways, rounds)]

    with back_ends() as flags:
        table(["The catalog answers from", *COLUMNS],
              [row("the cache", "--cache-seconds 600", 64, flags),
               row("the database", "--cache-seconds 0", 64, flags),
               row("a 50 ms database", "--cache-seconds 0 --query-ms 50", 400, flags)])


def drivers(rounds: int) -> None:
    def row(name: str, settings: str, connections: int, flags: str) -> list[str]:
        def measure(way: str) -> Figures:
            figures: Figures = json.loads(
                output_of(f"driver_calls {flags} {settings} --connections {connections} --way {way}"))
            return figures

        ways = {way: functools.partial(measure, way) for way in ("threads", "cooperative", "blocking")}
        return [name, str(connections), *beside_threads(ways, rounds)]

    cases = [(name, f"--driver {driver} --duration-ms 300", connections)
             for name, driver in (("libmemcached", "memcached"), ("libpq", "postgres")) for connections in (1, 64, 400)]
    with back_ends() as flags:
        table(["Driver", *COLUMNS],
              [row(*case, flags) for case in [*cases, ("libpq, 50 ms", "--query-ms 50 --duration-ms 1000", 400)]])


def hooks(_rounds: int) -> None:
    table(["Outside `cooperative`", "Plain", "Hooked / plain"],
          [[name, f"{statistics.median(times['plain']):.1f} ns",
            ratio_text([hooked / plain for hooked, plain in zip(times["hooked"], times["plain"])])]
           for name, times in json.loads(output_of("hook_cost", SERVING)).items()])


@dataclasses.dataclass(frozen=True)
class Answer:
    due: float
    took: float
    letter: str


BUDGET = 0.1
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


def overload_rows(name: str, flags: str, rounds: int) -> Iterator[list[str]]:
    with running(f"catalog_server --port {{port}} --admission off {flags}", SERVING) as server:
        port = Port(name, b"7\n", "OK product", "", {})
        peak = max(load(port, server, 32, LOADING, 1000)["throughput"] for _ in range(3))
    for admission, times in [("on", 0.7), ("on", 2), ("on", 4), ("off", 2), ("off", 4)]:
        phases = [(peak / 2, 1), (peak * times, SURGE), (peak / 2, 2)]
        runs = [offer(f"{flags} --admission {admission}", phases, seed)
                for seed in range(rounds if admission == "on" else 1)]
        surges = [[each for each in run if 1 <= each.due < 1 + SURGE] for run in runs]
        refused = sum(each.letter == "B" for surge in surges for each in surge)
        after = statistics.median(p99([each for each in run if each.due >= 2 + SURGE]) for run in runs)
        yield [f"{name}, {peak:,.0f} a second", f"{times}", admission,
               ratio_text([in_time(surge) / SURGE / peak for surge in surges]),
               f"{refused:,} of {sum(map(len, surges)):,}", f"{after * 1e3:,.0f} ms"]


def overload(rounds: int) -> None:
    limits = {"0.5 ms of CPU": "--work-us 500", "2 ms of CPU": "--work-us 2000",
              "16 queries of 10 ms": "--cache-seconds 0 --query-ms 10 --database-connections 16"}
    rows: list[list[str]] = []
    for name, settings in limits.items():
        with back_ends(LOADING) as flags:
            rows += overload_rows(name, f"{flags} {settings}", (rounds + 1) // 2)
    table(["Limit", "Load", "Admission", "Goodput / capacity", "Refused", "p99 a second later"], rows)


if __name__ == "__main__":
    run_chosen(__doc__, [service, drivers, hooks, overload])
