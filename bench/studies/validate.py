"""Checks the simulator against the live runtime on two workers. Needs an otherwise idle machine.

What a move costs varies from round to round on a virtual machine, so each round is simulated with
the walk times measured in it. The figures are medians over the rounds.
"""

import functools
import statistics

from machines import BASELINES, PLACEMENT, cores, simulate
from study import Json, bench, in_parallel, policy_flags, table

POLICIES = ["default", "reserve-only", *BASELINES]
ROUNDS = 31


def simulate_round(result: Json, walk: Json) -> list[Json]:
    state = result["shape"]["state_bytes"]
    lines = state / 64
    return simulate(
        result["workload"],
        cores(1, 2).replace("512KiB", str(4 * state)),
        POLICIES,
        state=state,
        hit_ns=result["shape"]["run_ns"] / lines,
        move_ns=walk["moved_ns"] / lines,
        warm_up="30ms",
        duration="60ms",
    )


def cell(live: list[Json], simulated: list[Json]) -> str:
    pairs = list(zip(live, simulated))
    error = statistics.median(s["throughput"] / max(r["throughput"], 1) - 1 for r, s in pairs)
    points = statistics.median(100 * (s["moved_share"] - r["moved_share"]) for r, s in pairs)
    text = f"{error:+.0%}, {points:+.0f}"
    return text if abs(error) <= 0.15 and abs(points) <= 10 else f"**{text} (miss)**"


def tables() -> str:
    live = bench("compare", *PLACEMENT, *policy_flags(POLICIES), workers=2, rounds=ROUNDS, duration="60ms")
    rows = []
    for result in live["results"]:
        rounds = in_parallel(functools.partial(simulate_round, result), result["walks"])
        cells = [
            cell(series["rounds"], [figures[which] for figures in rounds])
            for which, series in enumerate(result["policies"])
        ]
        rows.append([f"`{result['workload']}`", *cells])
    return table(["Simulated against live", *(f"`{policy}`" for policy in POLICIES)], rows)


if __name__ == "__main__":
    print(tables())
