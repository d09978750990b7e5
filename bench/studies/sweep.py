"""Simulates `default` against the best baseline on each topology, workload and load."""

import argparse
import dataclasses
import itertools
import pathlib
import statistics

from forest import Mark, draw
from study import BASELINES, DATA, PLACEMENT, SETTLING, bench, in_parallel, save_csv, simulate, table

OTHERS = ["mixed", "service", "tcp-rr", "udp-rr", "tbench", "hackbench-pipes", "schbench",
          "producer-consumer", "stream", "build"]
TARGET, AT_WORST = 0.97, 0.85
COLUMN = "simulated throughput over the best baseline"


@dataclasses.dataclass(frozen=True)
class Point:
    topology: str
    workload: str
    load: int
    against_best: float
    best: str
    against_previous_first: float
    moved: float

    @property
    def machine(self) -> str:
        return pathlib.Path(self.topology).stem


def measure(case: tuple[str, int, str, int]) -> Point:
    topology, workers, workload, load = case
    # Few workers make few requests, and need longer for the same precision.
    milliseconds = min(100, max(8, 400 // workers))
    warm_up = SETTLING.get(workload, "20ms")
    ours, *others = simulate(
        workload, topology, ["default", *BASELINES], load=load, warm_up=warm_up, duration=f"{milliseconds}ms"
    )
    rates = [max(other["throughput"], 1) for other in others]
    best = max(rates)
    return Point(topology, workload, load, ours["throughput"] / best, BASELINES[rates.index(best)],
                 ours["throughput"] / rates[0], ours["moved_share"])


def workload_row(points: list[Point]) -> list[str]:
    worst = min(points, key=lambda point: point.against_best)
    mean = workload_mark(points).median
    met = sum(point.against_best >= TARGET for point in points)
    return [f"`{worst.workload}`", f"{met} of {len(points)}", f"{mean:.2f}",
            f"{worst.against_best:.2f} of `{worst.best}`: {worst.machine} at {worst.load}%"]


def workload_mark(points: list[Point]) -> Mark:
    ratios = [max(point.against_best, 1e-9) for point in points]
    is_met = min(ratios) >= AT_WORST and sum(ratio >= TARGET for ratio in ratios) >= 0.9 * len(ratios)
    return Mark(points[0].workload, COLUMN, statistics.geometric_mean(ratios), (min(ratios), max(ratios)), AT_WORST,
                "met" if is_met else "missed")


def warm_row(points: list[Point]) -> list[str]:
    best = max(points, key=lambda point: point.against_previous_first)
    return [best.machine, f"{best.against_previous_first:.2f}", f"{best.load}%", f"{best.moved:.2%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topologies", nargs="+", help="hwloc XML files or synthetic descriptions")
    parser.add_argument("--workloads", nargs="+", default=PLACEMENT + DATA + OTHERS)
    parser.add_argument("--loads", nargs="+", type=int, default=range(25, 201, 25))
    parser.add_argument("--misses", action="store_true", help="list every point below the target")
    parser.add_argument("--csv", type=pathlib.Path, help="save every point, and a plot beside that file")
    arguments = parser.parse_args()

    machines = [(t, bench(["topology"], [], topology=t)["workers"]) for t in arguments.topologies]
    cases = itertools.product(machines, arguments.workloads, arguments.loads)
    points = in_parallel(measure, [(*machine, workload, load) for machine, workload, load in cases])

    if arguments.csv:
        save_csv(arguments.csv, ["machine", "workload", "load", "over the best baseline (simulated)", "which is",
                                 "over previous-first", "moved"],
                 [[p.machine, p.workload, p.load, f"{p.against_best:.3f}", p.best, f"{p.against_previous_first:.3f}",
                   f"{p.moved:.4f}"] for p in points])
        draw([workload_mark([p for p in points if p.workload == w]) for w in arguments.workloads], [COLUMN],
             arguments.csv.with_suffix(".svg"))
    print("Simulated: `default` against the best baseline at each point.\n")
    table(["Workload", f"Points at {TARGET} or more", "Geometric mean", "Worst point"],
          [workload_row([p for p in points if p.workload == w]) for w in arguments.workloads])
    if "warm" in arguments.workloads:
        print("Simulated: `default` against `previous-first` on `warm`, at its best load.\n")
        warm = [point for point in points if point.workload == "warm"]
        table(["Machine", "Ratio", "Load", "Moved"],
              [warm_row([p for p in warm if p.topology == t]) for t in arguments.topologies])
    if arguments.misses:
        table(["Workload", "Machine", "Load", "Ratio", "Best"],
              [[p.workload, p.machine, f"{p.load}%", f"{p.against_best:.2f}", p.best]
               for p in sorted(points, key=lambda p: p.workload) if p.against_best < TARGET])


if __name__ == "__main__":
    main()
