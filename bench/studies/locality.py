"""The locality targets, live, as tables. `./dev locality` builds and runs it.

Each cell is the default policy's throughput over the other's: the median of paired rounds, with its 95% interval.
"""

from study import Json, bench, over, run_chosen, table

NO_HINT = "default,homes=off"
SIZES = "state=1KiB,2KiB,4KiB,8KiB,16KiB,64KiB,256KiB,1MiB"
# A home must try both of its ways before the figures settle.
TIMING = {"warm_up": "60ms", "duration": "40ms"}


def with_rivals(command: str, workload: str, **flags: object) -> list[Json]:
    results: list[Json] = bench([command, workload], ["default", NO_HINT], peer="by-hand", **TIMING, **flags)["results"]
    return results


def rivals(result: Json) -> list[str]:
    return [over(result, NO_HINT), over(result, "by-hand")]


def per_request(rounds: int) -> None:
    others = ["previous-first", "default,kinds=off"]
    result, = bench(["compare", "per-request"], ["default", *others], peer="by-hand", rounds=rounds, **TIMING)["results"]
    table(["Over", "long-lived fibers", *(f"`{other}`" for other in others)],
          [["`per-request`", *(over(result, other) for other in ["by-hand", *others])]])


def sizes(rounds: int) -> None:
    shards, fan_out = (with_rivals("compare", workload, sweep=SIZES, rounds=rounds) for workload in ("shards", "fan-out"))
    table(["A shard", "`shards`, over no hint", "over by hand", "`fan-out`, over no hint", "over by hand"],
          [[one["sweep"]["label"].removeprefix("state "), *rivals(one), *rivals(other)]
           for one, other in zip(shards, fan_out)])


def keys(rounds: int) -> None:
    table(["Keys and access", "A shard", "Over no hint", "Over by hand"],
          [[f"`{spread}`, `{access}`", result["sweep"]["label"].removeprefix("state "), *rivals(result)]
           for spread, access in [("zipf", "write"), ("uniform", "read"), ("hot", "read")]
           for result in with_rivals("compare", "shards", keys=spread, access=access, sweep="state=8KiB,256KiB",
                                     rounds=rounds)])


def sockets(rounds: int) -> None:
    table(["Traffic", "Connections", "Over no hint", "Over by hand"],
          [[f"`{traffic}`", str(result["shape"]["handlers"]), *rivals(result)]
           for traffic in ("shards", "fan-out")
           for result in with_rivals("serve", traffic, state="64KiB", cpus="shared", connections="8,64", rounds=rounds)])


if __name__ == "__main__":
    run_chosen(__doc__, [per_request, sizes, keys, sockets])
