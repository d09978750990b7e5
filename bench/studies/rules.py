"""Simulates what each of the scheduler's rules is worth, the reservation above all."""

from collections.abc import Sequence

from study import SETTLING, SIXTEEN_LLCS, change, cores, in_parallel, simulate, table

SMT = "pack:2 [numa] l3:2(size=32MiB) l2:8(size=512KiB) core:1 pu:2"
MACHINES = {"1 LLC of 32": cores(1, 32), "4 LLCs of 8": cores(4, 8), "4 LLCs of 8, SMT": SMT,
            "4 LLCs of 4, SMT": SMT.replace("l2:8", "l2:4"), "16 LLCs of 8, SMT": SIXTEEN_LLCS}
BRIEF = {"warm_up": "10ms", "duration": "10ms"}
RULES = ["reservation=off", "reservation=strict", "handoff=off", "wait_warm=off", "siblings=off",
         "whole_cores=off", "steal=off", "balance=off", "spin=off", "groups=off", "min_run=scaled",
         "pack=off", "kinds=off", "homes=off", "pairs=off"]
CASES = [("warm", 150), ("visitors", 86), ("hog", 100), ("skew", 100), ("compute", 150),
         ("erratic", 150), ("mixed", 100), ("tcp-rr", 100), ("producer-consumer", 50), ("build", 50),
         ("per-request", 150), ("fan-out", 100)]


def visitors() -> None:
    policies = ["previous-first", "reserve-only", "default,reservation=off", "default"]
    results = simulate("visitors", cores(1, 56), policies, seeds=3, handlers=48, **BRIEF)
    print("Simulated: `visitors`, 48 handlers on 56 workers.\n")
    table(["Policy", "Requests/s", "Moved", "p99"],
          [[f"`{policy}`", f"{r['throughput'] / 1e6:.2f}M", f"{r['moved_share']:.2%}", f"{r['p99_ns'] / 1000:.0f} µs"]
           for policy, r in zip(policies, results)])


def worth(rule: str, cases: Sequence[tuple[str, str, int]]) -> None:
    def row(case: tuple[str, str, int]) -> list[str]:
        workload, machine, load = case
        on, off = simulate(workload, MACHINES[machine], ["default", f"default,{rule}"], seeds=5, load=load, **BRIEF)
        return [f"`{workload}` at {load}%", machine, change(on["throughput"], off["throughput"]),
                change(on["p99_ns"], off["p99_ns"]), f"{off['moved_share']:.1%} → {on['moved_share']:.1%}"]

    print(f"Simulated: `default` against `{rule}`, as medians of five seeds.\n")
    table(["Workload", "Machine", "Throughput", "p99", "Moved"], in_parallel(row, cases))


def each_rule() -> None:
    def column(case: tuple[str, int]) -> list[str]:
        policies = ["default", *(f"default,{rule}" for rule in RULES)]
        usual, *others = simulate(case[0], SMT, policies, load=case[1], duration="10ms",
                                  warm_up=SETTLING.get(case[0], "10ms"))
        return [change(other["throughput"], usual["throughput"]) for other in others]

    print("Simulated: throughput with one rule changed, on 4 LLCs of 8 cores with 2 threads each.\n")
    table(["Change", *(f"`{workload}`" for workload, _ in CASES)],
          zip([f"`{rule}`" for rule in RULES], *in_parallel(column, CASES)))


if __name__ == "__main__":
    visitors()
    worth("reservation=off", [("hog", "1 LLC of 32", 60), ("visitors", "1 LLC of 32", 25),
                              ("schbench", "4 LLCs of 8, SMT", 50), ("schbench", "4 LLCs of 4, SMT", 25),
                              ("warm", "1 LLC of 32", 100), ("hackbench", "1 LLC of 32", 100)])
    worth("groups=off", [("schbench", "4 LLCs of 4, SMT", 25), ("hackbench-pipes", "4 LLCs of 8", 100),
                         ("stream", "4 LLCs of 8", 60), ("stream", "16 LLCs of 8, SMT", 12)])
    each_rule()
