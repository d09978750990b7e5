"""Simulates the scheduler's own cost for each wakeup on 256 workers, against its cost on 8."""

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
