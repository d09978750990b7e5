"""The locality targets, live. `./dev locality` builds and runs it."""

import itertools
from collections.abc import Iterator

from findings import Finding, Study, each, parser_for, run_chosen, versus
from study import Json, bench

NO_HINT = "default,homes=off"
SIZES = ["1KiB", "2KiB", "4KiB", "8KiB", "16KiB", "64KiB", "256KiB", "1MiB"]
# A home must try both of its ways before the figures settle.
TIMING = {"warm_up": "60ms", "duration": "40ms"}


def with_rivals(command: str, workload: str, **flags: object) -> Json:
    result: Json = bench([command, workload], ["default", NO_HINT], peer="by-hand", **TIMING, **flags)["results"][0]
    return result


def per_request(rounds: int) -> Iterator[Finding]:
    result, = bench(["compare", "per-request"], ["default", "previous-first", "default,kinds=off"], peer="by-hand",
                    rounds=rounds, **TIMING)["results"]
    yield from versus("per-request", result, {"by-hand": 0.85, "previous-first": 2, "default,kinds=off": None})


def sized(workload: str, size: str, rounds: int) -> Iterator[Finding]:
    result = with_rivals("compare", workload, state=size, rounds=rounds)
    yield from versus(f"{workload}, {size}", result, {NO_HINT: 0.95, "by-hand": 0.95})


def keyed(keys: str, access: str, size: str, rounds: int) -> Iterator[Finding]:
    result = with_rivals("compare", "shards", keys=keys, access=access, state=size, rounds=rounds)
    yield from versus(f"shards, {size}, {keys} keys, {access}", result,
                      {NO_HINT: 0.95, "by-hand": 1.3 if keys == "hot" else 0.95})


def served(traffic: str, count: int, rounds: int) -> Iterator[Finding]:
    result = with_rivals("serve", traffic, state="64KiB", cpus="shared", connections=count, rounds=rounds)
    yield from versus(f"{traffic}, 64KiB, {count} connections", result, {NO_HINT: 1.6, "by-hand": None})


USES = [("zipf", "write"), ("uniform", "read"), ("hot", "read")]
STUDIES = [
    Study("per-request", [per_request]),
    Study("homes", [*each(sized, itertools.product(["shards", "fan-out"], SIZES)),
                    *each(keyed, [(*use, size) for use in USES for size in ("8KiB", "256KiB")]),
                    *each(served, itertools.product(["shards", "fan-out"], [8, 64]))],
          [f"throughput over {NO_HINT}", "throughput over by-hand"]),
]

if __name__ == "__main__":
    run_chosen(parser_for(__doc__), lambda _: STUDIES)
