"""Load in an open loop from another process: overload, and long requests among short ones."""

import dataclasses
import functools
import itertools
import json
import os
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence

from findings import Finding, at_most, ratios
from ports import Figures, Port, Running, confined, load, running
from study import interleaved

CPUS = sorted(os.sched_getaffinity(0))
SERVING, LOADING = CPUS[:1], CPUS[1:] or CPUS
SEEDS = itertools.count()
BUDGET = 0.1
SURGE = 3  # seconds
STALL = 2


@dataclasses.dataclass(frozen=True)
class Answer:
    due: float
    took: float
    letter: str


def offer(server: Running, phases: Sequence[tuple[float, float]], connections: int) -> list[Answer]:
    """Each phase is a rate and its length in seconds."""
    words = f"open_load --port {server.port} --seed {next(SEEDS)} --connections {connections}".split()
    words += [word for rate, seconds in phases for word in ("--phase", f"{rate}:{seconds}")]
    lines = subprocess.run(confined(LOADING, words), stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout
    return [Answer(*json.loads(line)) for line in lines.splitlines()]


def percentile(answers: Sequence[Answer], share: int) -> float:
    """A request that was not served counts as taking for ever."""
    times = sorted(each.took if each.letter == "O" else float("inf") for each in answers)
    return times[len(times) * share // 100]


def stall(server: Running) -> None:
    time.sleep(1)
    os.kill(server.pid, signal.SIGSTOP)
    time.sleep(STALL)
    os.kill(server.pid, signal.SIGCONT)


def surge(flags: str, times: float, history: str) -> Figures:
    """One run, at a multiple of the capacity that is measured just before it.

    The surge follows a second at half of capacity, or meets a cold server, or goes on through a stall. In the last
    two cases the seconds that count begin a second after the start, or after the stall's end.
    """
    with running(f"catalog_server --port {{port}} {flags} --admission off", SERVING) as server:
        port = Port("catalog", b"7\n", "OK product", "", {})
        peak = max(load(port, server, 32, LOADING, 500)["throughput"] for _ in range(2))
    calm, surging = peak / 2, peak * times
    before = {"calm": [(calm, 1)], "cold": [(surging, 1)], "stall": [(calm, 1), (surging, STALL + 1)]}[history]
    with running(f"catalog_server --port {{port}} --budget-ms {BUDGET * 1000:.0f} {flags}", SERVING) as server:
        staller = threading.Thread(target=stall if history == "stall" else None, args=[server])
        staller.start()
        answers = offer(server, [*before, (surging, SURGE), (calm, 2)], 2000)
        staller.join()
    began = sum(seconds for _, seconds in before)
    during = [each for each in answers if began <= each.due < began + SURGE]
    later = [each for each in answers if each.due >= began + SURGE + 1]
    in_time = sum(each.letter == "O" and each.took < BUDGET for each in during)
    return {"capacity, a second": peak, "goodput over capacity": in_time / SURGE / peak,
            "share refused": statistics.mean(each.letter == "B" for each in during),
            "p99 a second later, in ms": 1e3 * percentile(later, 99)}


def cpu_time(server: Running) -> float:
    """In seconds, with that of threads that have ended. Linux makes a process's clock from its id."""
    return time.clock_gettime((~server.pid << 3) | 2)


def uneven(rate: int, long_every: int, rounds: int) -> Iterator[Finding]:
    """One request in so many computes for 10 ms, and the rest for 5 µs."""
    seconds = 3

    def measure(command: str) -> Figures:
        with running(f"{command} --port {{port}} --long-every {long_every}", SERVING) as server:
            before = cpu_time(server)
            answers = offer(server, [(rate, seconds)], 200)
            used = cpu_time(server) - before
        steady = [each for each in answers if each.due >= 0.5]
        return {"p50_ns": 1e9 * percentile(steady, 50), "p99_ns": 1e9 * percentile(steady, 99),
                "cpu_per_request_ns": 1e9 * used / len(answers)}

    ways = {"fibers": "uneven_server", "threads": "uneven_server --way threads",
            "no spares": "uneven_server --no-spares on"}
    figures = interleaved({name: functools.partial(measure, command) for name, command in ways.items()}, rounds)
    has_long = long_every < rate * seconds
    case = f"{rate} a second, {f'one in {long_every}' if has_long else 'none'} long"
    for rival in ("threads", "no spares"):
        target = at_most(1.25) if has_long and rival == "threads" else None
        yield from ratios(case, figures["fibers"], rival, figures[rival], {"p50_ns": None, "p99_ns": target})
