"""Measures hearth against each of its speed targets within one process. `./dev bench` builds the peers and runs it.

It also saves hearth-bench's own result files, and a page of them all.
"""

import argparse
import itertools
import json
import pathlib
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence

from findings import Finding, Study, at_least, at_most, each, parser_for, run_chosen, versus
from study import BASELINES, BENCH, PLACEMENT, Json, entries

CLASSICS = ["tcp-rr", "udp-rr", "tbench", "hackbench", "hackbench-pipes", "hackbench-sockets",
            "schbench", "producer-consumer", "stream", "build"]
# Go's and Tokio's timers are coarse, so they meet hearth only where no timer sets the pace.
PRECISE = ["boost-fiber", "boost-fiber-stealing", "pthreads"]
TASKS = ["go", "tokio", "boost-fiber", "boost-fiber-stealing"]
ON_SOCKETS = ["go", "tokio", "pthreads"]


class Runner:
    def __init__(self) -> None:
        self.directory = pathlib.Path()
        self.files: list[pathlib.Path] = []

    def compare(self, words: str, rivals: Sequence[str], rounds: int) -> list[Json]:
        file = self.directory / f"{len(self.files) + 1:02}-{words.split()[0]}.json"
        policies = [rival for rival in rivals if rival in BASELINES or rival.startswith("default,")]
        command = [BENCH, "compare", *words.split(), f"--rounds={rounds}", "--warm-up=20ms", f"--output={file}",
                   *([] if "--duration" in words else ["--duration=50ms"]),
                   *(f"--policy={policy}" for policy in ["default", *policies]),
                   *(f"--peer={rival}" for rival in rivals if rival not in policies)]
        subprocess.run(command, check=True, stdout=sys.stderr)
        self.files.append(file)
        results: list[Json] = json.loads(file.read_text(encoding="utf-8"))["results"]
        return results


RUNNER = Runner()


def against(words: str, rivals: Mapping[str, float | None], rounds: int) -> Iterator[Finding]:
    for result in RUNNER.compare(words, list(rivals), rounds):
        yield from versus(f"{result['workload']}, {result['sweep']['label']}" if "sweep" in result else words, result, rivals)


def own_figure(result: Json, key: str, scale: float, contender: str = "default") -> list[float]:
    return [scale * figures[key] for figures in entries(result)[contender]["rounds"]]


def baselines(workload: str, rounds: int) -> Iterator[Finding]:
    rivals: dict[str, float | None] = {**dict.fromkeys(BASELINES, 0.97), "pthreads": None}
    rivals |= {"warm": {"previous-first": 2}, "skew": {"never-migrate": 1.8}}.get(workload, {})
    result, = RUNNER.compare(workload, list(rivals), rounds)
    yield from versus(workload, result, rivals)
    yield Finding(workload, "moved, in %", own_figure(result, "moved_share", 100), at_most(1) if workload == "warm" else None)
    yield Finding(workload, "a walk after a move, over one in place",
                  [walk["moved_ns"] / walk["warm_ns"] for walk in result["walks"]])


def placement(rounds: int) -> Iterator[Finding]:
    found = [finding for workload in PLACEMENT for finding in against(workload, dict.fromkeys(PRECISE, 0.95), rounds)]
    yield from found
    for peer in PRECISE:
        if six := [finding for finding in found if finding.column == f"throughput over {peer}"]:
            means = list(map(statistics.geometric_mean, zip(*(finding.values for finding in six))))
            yield Finding("the six's geometric mean", "throughput", means, at_least(1.25), peer, six[0].version)


def costs(rounds: int) -> Iterator[Finding]:
    yield from versus("sleep", RUNNER.compare("sleep", ["pthreads"], rounds)[0], {"pthreads": {"p50_ns": at_most(1)}})
    parked, = RUNNER.compare("parked", [], rounds)
    yield Finding("parked", "KiB a fiber", own_figure(parked, "bytes_per_task", 1 / 1024), at_most(5))
    idle, = RUNNER.compare("idle --duration 500ms", [], rounds)
    yield Finding("idle", "CPU, in %", own_figure(idle, "cpus", 100), at_most(0.05))
    full = RUNNER.compare("tcp-rr --handlers 8", [], 3)[0]["policies"][0]["throughput"]
    tenth, = RUNNER.compare(f"tcp-rr --handlers 8 --rate {full / 10:.0f}", ["go"], rounds)
    yield from versus("tcp-rr at a tenth of full load", tenth, {"go": {"cpu_per_request_ns": at_most(1.2)}})


def minimum_run(rounds: int) -> Iterator[Finding]:
    """These have no target."""
    for workload in ("mixed", "service"):
        result, = RUNNER.compare(workload, ["default,min_run=off", "default,min_run=scaled"], rounds)
        for name in entries(result):
            for metric, key, scale in [("requests a second", "throughput", 1), ("p99, in µs", "p99_ns", 1e-3),
                                       ("batch walks a second", "background", 1)]:
                yield Finding(f"{workload}, {name}", metric, own_figure(result, key, scale, name))


def over(rivals: Sequence[str]) -> list[str]:
    return [f"throughput over {rival}" for rival in rivals]


def studies(options: argparse.Namespace) -> list[Study]:
    RUNNER.directory = options.directory
    options.directory.mkdir(parents=True, exist_ok=True)
    tasks: dict[str, float | None] = dict.fromkeys(TASKS)
    return [
        Study("baselines", each(baselines, itertools.product(PLACEMENT)), over([*BASELINES, "pthreads"])),
        Study("placement", [placement], over(PRECISE)),
        Study("sockets", each(against, [
            *((f"warm-tcp --handlers {count}", dict.fromkeys(ON_SOCKETS, 0.95)) for count in (3, 6, 24)),
            *((f"tcp-rr --handlers {count}", {**dict.fromkeys(ON_SOCKETS, 1), "bare-uring": 0.9, "bare-epoll": None})
              for count in (1, 2, 8, 64))]), over([*ON_SOCKETS, "bare-uring"])),
        Study("classics", each(against, [(f"{name} --sweep load", {"previous-first": 0.97}) for name in CLASSICS]),
              [f"{metric} over previous-first" for metric in ("throughput", "p99")]),
        Study("switching", each(against, [
            ("yield --workers 1", {**tasks, "boost-fiber": 1.5}),
            *((f"ping-pong --handlers {count}", dict.fromkeys([*TASKS, "pthreads"], 1.2)) for count in (1, 2, 8, 64))]),
              over(TASKS)),
        Study("spawning", each(against, [
            ("spawn --workers 1", {**tasks, "tokio": 1}), ("spawn --workers 1 --handlers 1000", {**tasks, "tokio": 1.7}),
            ("spawn", {**tasks, "go": 4}), ("spawn --handlers 1000", tasks), ("skynet", {"go": None, "tokio": 1.5})]),
              over(TASKS)),
        Study("costs", [costs]),
        Study("minimum-run", [minimum_run]),
    ]


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("directory", type=pathlib.Path)
    run_chosen(parser, studies)
    subprocess.run([BENCH, "report", *RUNNER.files, f"--output={RUNNER.directory / 'report.html'}"], check=True)
