"""Servers and workloads that are written for hearth, beside threads and simpler policies."""

from collections.abc import Iterator

from study import Row

SIMPLER = ["previous-first", "never-migrate", "default,reservation=off"]
BESIDE_SIMPLER = " ".join(f"--policy {policy}" for policy in ["default", *SIMPLER])
IN_ORDER_OF_ARRIVAL = "default,warm_first=off"
CROWD = f"serve crowd --cpus split --peer threads --policy default --policy {IN_ORDER_OF_ARRIVAL}"


def row(name: str, words: str, *targets: str) -> Row:
    return Row(name, words.split(), targets, rounds=12, most_rounds=48)


def serving() -> Iterator[Row]:
    """The client is another process."""
    for connections in (4, 6):
        yield row(f"sessions, shared, {connections}",
                  f"serve sessions --cpus shared --connections {connections} --peer threads {BESIDE_SIMPLER}",
                  "throughput/threads>=1.1", *(f"throughput/{policy}>=1" for policy in SIMPLER))
    for connections in (32, 128):
        yield row(f"a crowd, split, {connections}", f"{CROWD} --connections {connections}", "throughput/threads>=2",
                  f"p99/{IN_ORDER_OF_ARRIVAL}<=2")
    # The load is a share of the first server's, and must not overload the slower order.
    yield row("a crowd in order of arrival, split, 64, at half its load",
              f"serve crowd --cpus split --rate 50% --policy {IN_ORDER_OF_ARRIVAL} --policy default", "p99/default>=0.91")
    for connections in (8, 64, 1000):
        echo = f"serve --connections {connections} --peer bare-epoll"
        yield row(f"echo, split, {connections}", f"{echo},threads --cpus split", "throughput/bare-epoll>=0.97")
        yield row(f"echo with read_exact, split, {connections}", f"{echo} --cpus split --reads exact",
                  "throughput/bare-epoll>=0.9")
        yield row(f"echo, shared, {connections}", f"{echo},threads --cpus shared", "throughput/bare-epoll>=0.97",
                  "p99/threads<=1.2")
    for share in (10, 50):
        yield row(f"echo, shared, 64, at {share}% of full load",
                  f"serve --connections 64 --cpus shared --rate {share}% --peer threads", "cpu/threads<=1.1")
    for rate in (1000, 10_000):
        yield Row(f"long requests, split, {rate} a second",
                  f"serve uneven --cpus split --rate {rate} --warm-up 500ms --duration 2s".split(),
                  ["p99/threads<=1.25"], most_rounds=12)


def peers() -> Iterator[Row]:
    for connections in (64, 1000):
        yield row(f"echo, split, {connections}", f"serve --connections {connections} --cpus split --peer go,tokio,asio")


def locality() -> Iterator[Row]:
    """Everything runs in one process."""
    for workload in ("warm", "skew"):
        yield row(workload, f"compare {workload} {BESIDE_SIMPLER} --peer pthreads,boost-fiber-stealing")
    yield row("write-behind", f"compare write-behind {BESIDE_SIMPLER}",
              "throughput/default,reservation=off>=1.1")
    yield row("per-request", "compare per-request --policy default --policy previous-first --peer by-hand")
    for access in ("write", "read"):
        yield row(f"shards, {access}", f"compare shards --state 64KiB --access {access} --warm-up 60ms "
                                       "--policy default --policy default,homes=off --peer by-hand")
    yield row("mixed", "compare mixed --policy default --policy default,min_run=off --policy default,min_run=scaled")
