"""Simulates the scheduler's own cost for each wakeup on 256 workers, against its cost on 8."""

# Three choices keep that cost flat. These were the simulated costs without each:
# - A shard has two searchers at most. Otherwise `warm` at 25% on 2 LLCs costs 7 times as much.
# - A worker reads the machine's watch only after it has parked. Otherwise `tcp-rr` at 150% on 32 LLCs pays 1.5 us a
#   wakeup for one of its lines, against 0.15.
# - A shard stays in the idle summary while it fills and empties. Otherwise the same pays 30 us a wakeup for that line.
#
# A shard's workers still queue for its line of idle bits. Shards of 32 doubled the throughput of `hackbench` on 2 LLCs,
# but made a search of a large LLC a fifth slower.

from machines import PLACEMENT, cores, simulate
from study import in_parallel, table

SMALL = cores(1, 8)
LARGE = {"32 LLCs": "pack:2 [numa] " + cores(16, 8), "2 LLCs": "pack:2 [numa] " + cores(1, 128)}
LOADS = [25, 100]


def cost(workload: str, load: int, topology: str) -> int:
    duration = "100ms" if topology == SMALL else "4ms"
    run, = simulate(workload, topology, ["default"], load=load, warm_up="8ms", duration=duration)
    return int(run["each_wakeup"]["scheduler_ns"])


def row(workload: str) -> list[str]:
    cells = [f"`{workload}`"]
    for load in LOADS:
        small = cost(workload, load, SMALL)
        cells += [f"{small} ns", *(f"{cost(workload, load, large) / small:.2f}" for large in LARGE.values())]
    return cells


def tables() -> str:
    return table(["Simulated", *(name for load in LOADS for name in (f"8, at {load}%", *LARGE))],
                 in_parallel(row, [*PLACEMENT, "tcp-rr", "producer-consumer", "schbench"]))


if __name__ == "__main__":
    print(tables())
