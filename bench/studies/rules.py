"""Simulates what each of the scheduler's rules is worth, the reservation above all."""

from study import change, cores, in_parallel, simulate, table

SMT = "pack:2 [numa] l3:2(size=32MiB) l2:8(size=512KiB) core:1 pu:2"
BRIEF = {"warm_up": "10ms", "duration": "10ms"}
RULES = ["reservation=off", "reservation=strict", "handoff=off", "wait_warm=off", "siblings=off",
         "whole_cores=off", "steal=off", "balance=off", "spin=off", "groups=off", "min_run=scaled"]
CASES = [("warm", 150), ("visitors", 86), ("hog", 100), ("skew", 100), ("compute", 150),
         ("erratic", 150), ("mixed", 100), ("tcp-rr", 100), ("producer-consumer", 50), ("build", 50)]


def visitors() -> None:
    policies = ["previous-first", "reserve-only", "default,reservation=off", "default"]
    results = simulate("visitors", cores(1, 56), policies, seeds=3, handlers=48, **BRIEF)
    print("Simulated: `visitors`, 48 handlers on 56 workers.\n")
    table(["Policy", "Requests/s", "Moved", "p99"],
          [[f"`{policy}`", f"{r['throughput'] / 1e6:.2f}M", f"{r['moved_share']:.2%}", f"{r['p99_ns'] / 1000:.0f} µs"]
           for policy, r in zip(policies, results)])


def reservation_map() -> None:
    def cell(case: tuple[int, int]) -> str:
        handlers, hogs = case
        policies = ["default", "default,reservation=off"]
        on, off = simulate("hog", cores(8, 8), policies, handlers=handlers, hogs=hogs, **BRIEF)
        return f"{on['throughput'] / off['throughput']:.2f}; {off['moved_share']:.1%} → {on['moved_share']:.1%}"

    hog_counts = [0, 4, 8, 16, 32]
    print("Simulated: `default` against `default,reservation=off` on `hog`, 8 LLCs of 8 workers.\n")
    table(["Handlers", *(f"{hogs} hogs" for hogs in hog_counts)],
          [[str(handlers), *in_parallel(cell, [(handlers, hogs) for hogs in hog_counts])]
           for handlers in (32, 48, 64, 96, 128)])


def each_rule() -> None:
    def column(case: tuple[str, int]) -> list[str]:
        policies = ["default", *(f"default,{rule}" for rule in RULES)]
        usual, *others = simulate(case[0], SMT, policies, load=case[1], **BRIEF)
        return [change(other["throughput"], usual["throughput"]) for other in others]

    print("Simulated: throughput with one rule changed, on 4 LLCs of 8 cores with 2 threads each.\n")
    table(["Change", *(f"`{workload}`" for workload, _ in CASES)],
          zip([f"`{rule}`" for rule in RULES], *in_parallel(column, CASES)))


if __name__ == "__main__":
    visitors()
    reservation_map()
    each_rule()
