"""Measures hearth against each of its speed targets. `./dev bench` builds the peers and runs it.

It saves a result file for each study and a page of them all, and prints the targets as a table.
"""

import argparse
import json
import pathlib
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence

from study import BASELINES, BENCH, PLACEMENT, Json, entries, paired, ratio_text, table

CLASSICS = ["tcp-rr", "udp-rr", "tbench", "hackbench", "hackbench-pipes", "hackbench-sockets",
            "schbench", "producer-consumer", "stream", "build"]
RUNTIMES = ["go", "tokio", "boost-fiber", "boost-fiber-stealing", "pthreads"]
TASKS = RUNTIMES[:-1]

Row = list[str]


class Runner:
    def __init__(self, directory: pathlib.Path, rounds: int) -> None:
        self.directory = directory
        self.rounds = rounds
        self.files: list[pathlib.Path] = []

    def run(self, name: str, words: str, peers: Sequence[str] = (), policies: Sequence[str] = (),
            duration: str = "50ms", traced: bool = False) -> list[Json]:
        file = self.directory / f"{name}.json"
        command = [BENCH, "compare", *words.split(), f"--rounds={self.rounds}", "--warm-up=20ms",
                   f"--duration={duration}", f"--output={file}", *(f"--peer={peer}" for peer in peers),
                   *(f"--policy={policy}" for policy in ["default", *policies])]
        if traced:
            command.append(f"--trace={self.directory}")
        subprocess.run(command, check=True, stdout=sys.stderr)
        self.files.append(file)
        results: list[Json] = json.loads(file.read_text(encoding="utf-8"))["results"]
        return results


def title(result: Json) -> str:
    return f"`{result['workload']}`" + (f", {result['sweep']['label']}" if "sweep" in result else "")


def ratios(result: Json, rival: str, figure: str = "throughput") -> list[float]:
    found = entries(result)
    return paired(found["default"], found[rival], figure)


def row(what: str, target: str, measured: str, is_met: bool) -> Row:
    return [what, target, measured, "yes" if is_met else "**no**"]


def against(result: Json, rivals: Sequence[str], least: float, what: str = "") -> Row:
    """The ratio to whichever of the rivals comes closest."""
    target = f"{least:g} times " + (rivals[0] if len(rivals) == 1 else "the best rival")
    ran = [rival for rival in rivals if rival in entries(result) and ratios(result, rival)]
    if not ran:
        return [what or title(result), target, "not run", ""]
    best = min(ran, key=lambda rival: statistics.median(ratios(result, rival)))
    measured = ratio_text(ratios(result, best)) + (f" of {best}" if len(rivals) > 1 else "")
    return row(what or title(result), target, measured, statistics.median(ratios(result, best)) >= least)


def baselines(runner: Runner) -> Iterator[Row]:
    runner.run("timeline", "warm", policies=["previous-first"], traced=True)
    for result in runner.run("baselines", " ".join(PLACEMENT), policies=BASELINES):
        yield against(result, BASELINES, 0.97)
        if result["workload"] == "warm":
            yield against(result, ["previous-first"], 2)
            moved = entries(result)["default"]["moved_share"]
            yield row(title(result), "under 1% moved", f"{moved:.2%}", moved < 0.01)
        if result["workload"] == "skew":
            yield against(result, ["never-migrate"], 1.8)


def placement(runner: Runner) -> Iterator[Row]:
    results = runner.run("placement", " ".join([*PLACEMENT, "warm-tcp"]), RUNTIMES)
    yield from (against(result, RUNTIMES, 0.95) for result in results)
    for peer in RUNTIMES:
        medians = [statistics.median(ratios(r, peer)) for r in results[:-1] if peer in entries(r)]
        if medians:
            mean = statistics.geometric_mean(medians)
            yield row("the six, as a geometric mean", f"1.25 times {peer}", f"{mean:.2f}", mean >= 1.25)


def classics(runner: Runner) -> Iterator[Row]:
    results = runner.run("classics", " ".join(CLASSICS) + " --sweep load", policies=["previous-first"])
    for workload in CLASSICS:
        points = [result for result in results if result["workload"] == workload]
        worst = min(points, key=lambda result: statistics.median(ratios(result, "previous-first")))
        yield against(worst, ["previous-first"], 0.97, f"{title(worst)} (its worst of {len(points)})")


def switching(runner: Runner) -> Iterator[Row]:
    yield against(runner.run("yield", "yield --workers 1", TASKS)[0], ["boost-fiber"], 1.5)
    for result in runner.run("ping-pong", "ping-pong --sweep handlers", RUNTIMES):
        yield against(result, RUNTIMES, 1.2)


def spawning(runner: Runner) -> Iterator[Row]:
    single, batch = runner.run("spawn-on-one", "spawn --workers 1 --sweep handlers=1,1000", TASKS)
    yield against(single, ["tokio"], 1, "`spawn`, singly on one worker")
    yield against(batch, ["tokio"], 1.7, "`spawn`, 1,000 at once on one worker")
    single, _ = runner.run("spawn", "spawn --sweep handlers=1,1000", TASKS)
    yield against(single, ["go"], 4, "`spawn`, singly on all workers")
    yield against(runner.run("skynet", "skynet", ["go", "tokio"])[0], ["tokio"], 1.5)


def sockets(runner: Runner) -> Iterator[Row]:
    rivals = ["go", "tokio", "pthreads"]
    for result in runner.run("tcp-rr", "tcp-rr --sweep handlers", [*rivals, "bare-uring", "bare-epoll"]):
        yield against(result, rivals, 1)
        yield against(result, ["bare-uring"], 0.9)


def costs(runner: Runner) -> Iterator[Row]:
    found = entries(runner.run("sleep", "sleep", RUNTIMES)[0])
    ours, theirs = (found.get(name, {}).get("p50_ns", 0) / 1e3 for name in ("default", "pthreads"))
    yield row("`sleep`, p50 lateness", f"a thread's, {theirs:.1f} µs", f"{ours:.1f} µs", ours <= theirs)

    size = entries(runner.run("parked", "parked", TASKS)[0])["default"]["bytes_per_task"] / 1024
    yield row("`parked`, memory a fiber", "under 5 KiB", f"{size:.2f} KiB", size < 5)

    cpus = entries(runner.run("idle", "idle", ["go", "tokio"], duration="500ms")[0])["default"]["cpus"]
    yield row("`idle`, CPU", "under 0.05%", f"{cpus:.3%}", cpus < 0.0005)

    tenth = runner.run("open-loop", "tcp-rr --handlers 8 --sweep rate", ["go", "tokio", "pthreads"])[0]
    if "go" in entries(tenth):
        cost = ratios(tenth, "go", "cpu_per_request_ns")
        yield row("`tcp-rr` at a tenth of full load, CPU a request", "at most 1.2 times go",
                  ratio_text(cost), statistics.median(cost) <= 1.2)


def the_rest(runner: Runner) -> Iterator[Row]:
    """These have no target against peers. They are for the page."""
    runner.run("the-rest", " ".join(["mixed", "service", *CLASSICS[1:]]), RUNTIMES)
    yield from ()


STUDIES: list[Callable[[Runner], Iterator[Row]]] = [
    baselines, placement, classics, switching, spawning, sockets, costs, the_rest]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=pathlib.Path)
    parser.add_argument("--study", action="append", choices=[study.__name__ for study in STUDIES])
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    runner = Runner(options.directory, options.rounds)
    chosen = [study for study in STUDIES if not options.study or study.__name__ in options.study]
    table(["Workload", "Target", "Measured", "Met"], [row for study in chosen for row in study(runner)])
    page = options.directory / "report.html"
    subprocess.run([BENCH, "report", *runner.files, f"--output={page}"], check=True)


if __name__ == "__main__":
    main()
