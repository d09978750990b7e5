"""Simulates `default` against the best baseline on each machine, workload and load."""

# The known causes of losses on larger machines, with up to 256 threads:
# - `hog` in overload: `never-migrate` lets handlers wait out a 1 ms hog. `default` moves them, at times to another
#   LLC, which shortens the p99.
# - `warm` and `visitors` with four threads a core: the state overflows every L2 when it is spread evenly.
#   `never-migrate` happens to deal it unevenly, so that half of the cores fit theirs.
# - `service`: one fiber bounds the rest. If its clients' workers settle into parking, it pays 4 us to wake each.
# - `hackbench-pipes`: runs are about as short as the scheduler's own work, so the likely cost is the lines that
#   reservations and balance write.
# - `schbench` in overload: where an LLC is a few cores, most moves cross LLCs, and each costs several runs.

import argparse
import itertools
import pathlib
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from machines import BASELINES, PLACEMENT, SETTLING, cores, simulate
from study import bench, in_parallel, table

WORKLOADS = [*PLACEMENT, "per-request", "shards", "fan-out", "mixed", "service", "tcp-rr", "tbench", "hackbench-pipes",
             "schbench", "producer-consumer", "stream", "build"]
MACHINES = {"1 LLC of 8": cores(1, 8), "2 LLCs of 8, SMT": cores(2, 8, 2), "4 LLCs of 4": cores(4, 4)}


class Point(NamedTuple):
    ratio: float
    where: str


def measure(workload: str, machine: str, load: int) -> Point:
    topology = MACHINES.get(machine, machine)
    # Few workers make few requests, and need longer for the same precision.
    milliseconds = min(100, max(8, 400 // bench("topology", topology=topology)["workers"]))
    ours, *others = simulate(workload, topology, ["default", *BASELINES], load=load,
                             warm_up=SETTLING.get(workload, "20ms"), duration=f"{milliseconds}ms")
    best = max(others, key=lambda other: float(other["throughput"]))
    return Point(max(ours["throughput"], 1) / max(best["throughput"], 1),
                 f"`{best['policy']}`, on {pathlib.Path(machine).stem} at {load}%")


def tables(machines: Sequence[str] = tuple(MACHINES), loads: Sequence[int] = (50, 150)) -> str:
    def row(workload: str) -> list[str]:
        points = [measure(workload, machine, load) for machine, load in itertools.product(machines, loads)]
        worst = min(points)
        return [f"`{workload}`", f"{statistics.geometric_mean(point.ratio for point in points):.2f}",
                f"{worst.ratio:.2f} of {worst.where}"]

    return table(["Simulated", "Geometric mean", "Worst point"], in_parallel(row, WORKLOADS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("machines", nargs="*", default=list(MACHINES), help="hwloc XML files or synthetic descriptions")
    parser.add_argument("--loads", nargs="+", type=int, default=[50, 150])
    print(tables(**vars(parser.parse_args())))
