"""Repeats published Linux and FreeBSD experiments in the simulator."""

from collections.abc import Iterator, Mapping

from machines import SIXTEEN_LLCS, TWO_SOCKETS, simulate
from study import Json, bench, change, in_parallel, table

LOADS = [25, 50, 75, 100, 125, 150, 175, 200]
BRIEF = {"warm_up": "4ms", "duration": "4ms"}


def gain(on: Json, off: Json, with_p99: bool = False) -> str:
    p99 = f", p99 {change(on['p99_ns'], off['p99_ns'])}" if with_p99 else ""
    return change(on["throughput"], off["throughput"]) + p99


def sis_cache_cell(flags: Mapping[str, object]) -> str:
    found = bench("sis-cache", **flags)
    off, on = found["without"], found["with"]
    return f"{gain(on, off)}; {off['moved_share']:.0%} → {on['moved_share']:.1%}"


def sis_cache() -> Iterator[str]:
    counts = [168, 224, 280]
    times: dict[str, dict[str, object]] = {
        "2 µs": {}, "10 µs": {"idle_exit": "10us"}, "10 µs, and a race of 1 µs": {"idle_exit": "10us", "race": "1us"}}
    yield "Simulated Linux: throughput with SIS_CACHE, and wakeups moved without → with.\n"
    yield table(["An idle CPU wakes in", *(f"{count} pairs" for count in counts)],
                [[name, *in_parallel(sis_cache_cell, [flags | {"pairs": count} for count in counts])]
                 for name, flags in times.items()])
    conditions = ["strict", "scan-limit", "pull", "sync", "idle-balance"]
    yield table(["Left out", "224 pairs, at 10 µs"],
                zip([f"`{name}`" for name in conditions],
                    in_parallel(sis_cache_cell, [{"idle_exit": "10us", "without": name} for name in conditions])))


def reservation_row(workload: str, topology: str, name: str) -> list[str]:
    def cell(load: int) -> str:
        timing = {} if workload == "schbench" else BRIEF
        policies = ["reserve-only", "previous-first"]
        on, off = simulate(workload, topology, policies, load=load, **timing)
        return f"{gain(on, off, workload == 'schbench')}; {off['moved_share']:.0%} → {on['moved_share']:.0%}"

    return [f"`{workload}`, {name}", *in_parallel(cell, LOADS)]


def whole_cores_row(load: int) -> list[str]:
    pairs = [
        ["previous-first,whole_cores=on", "previous-first"],
        ["default", "default,whole_cores=off"],
    ]
    results = [simulate("build", TWO_SOCKETS, pair, load=load) for pair in pairs]
    return [f"{load}%", *(gain(on, off) for on, off in results)]


def groups_row(case: tuple[str, str, str, int]) -> list[str]:
    workload, topology, name, handlers = case
    policies = [f"default,groups={mode}" for mode in ("off", "wakeup", "balance")]
    off, *modes = simulate(workload, topology, policies, handlers=handlers)
    return [f"`{workload}` × {handlers}, {name}", *(gain(on, off, with_p99=True) for on in modes)]


def parts() -> Iterator[str]:
    yield from sis_cache()
    machines = [(TWO_SOCKETS, "2 LLCs"), (SIXTEEN_LLCS, "16 LLCs")]
    yield "Simulated: `reserve-only` against `previous-first`, and wakeups moved without → with.\n"
    rows = [reservation_row(w, *machine) for machine in machines for w in ("tcp-rr", "tbench")]
    rows.append(reservation_row("schbench", *machines[1]))
    yield table(["Load", *(f"{load}%" for load in LOADS)], rows)

    yield "Simulated: `build` with whole cores first, against without.\n"
    yield table(["Load", "`previous-first`", "`default`"], in_parallel(whole_cores_row, [25, 50, 75]))

    yield "Simulated: groups against `groups=off`.\n"
    sizes = [("hackbench-pipes", 1), ("hackbench-pipes", 4), ("schbench", 32), ("stream", 8), ("stream", 32)]
    cases = [(w, *machine, count) for machine in machines for w, count in sizes]
    yield table(["Workload", "At wakeup", "At balance"], in_parallel(groups_row, cases))


def tables() -> str:
    return "\n".join(parts())


if __name__ == "__main__":
    print(tables())
