"""The socket targets, measured by `hearth-bench serve` and printed as tables. `./dev serve` builds and runs it.

Each cell is hearth's figure over the other's: the median of paired rounds, with its 95% interval.
"""

import statistics
from collections.abc import Iterator, Sequence

from study import Json, bench, entries, over, ratio_text, run_chosen, table

PEERS = ["bare-epoll", "bare-uring", "threads", "go", "tokio", "asio"]
COSTS = ["cpu_per_request_ns", "p50_ns", "p99_ns"]


def serve(traffic: str, policies: Sequence[str] = (), **flags: object) -> Iterator[Json]:
    yield from bench(["serve", traffic], policies, **flags)["results"]


def layout(result: Json) -> str:
    return str(result["workload"].split(", ")[1])


def throughput(rounds: int) -> None:
    results = [*serve("echo", ["default"], io="uring,epoll", peer="all", rounds=rounds, duration="60ms", warm_up="30ms"),
               *serve("echo", ["default"], io="uring,epoll", peer="bare-epoll,go,tokio,asio", connections=10_000,
                      rounds=max(6, rounds // 2), duration="250ms", warm_up="120ms")]
    rivals = ["default on epoll", *PEERS]
    table(["CPUs", "Connections", "Requests/s", *rivals],
          [[layout(result), f"{result['shape']['handlers']:,}", f"{result['policies'][0]['throughput'] / 1e3:.0f}k",
            *(over(result, rival) for rival in rivals)] for result in sorted(results, key=layout, reverse=True)])


def shapes(rounds: int) -> None:
    rows = []
    for traffic, reads, duration in [("echo", "buffered", "50ms"), ("echo", "exact", "50ms"),
                                     ("pipelined", "roomy", "50ms"), ("pipelined", "buffered", "50ms"),
                                     ("reconnect", "roomy", "50ms"), ("large", "roomy", "150ms")]:
        for cpus in ("split", "shared"):
            counts = "1,8,64,1000" if traffic == "echo" else "1,8,64"
            cells = [over(result, "threads") for result in serve(
                traffic, peer="threads", reads=reads, cpus=cpus, connections=counts, rounds=rounds, duration=duration,
                warm_up="25ms")]
            rows.append([f"`{traffic}`, {reads}", cpus, *cells, *[""] * (4 - len(cells))])
    table(["Traffic and reads", "CPUs", "1", "8", "64", "1,000"], rows)


def exact_reads(rounds: int) -> None:
    rows = []
    for cpus in ("split", "shared"):
        ratios: dict[int, list[float]] = {}
        for _ in range(rounds):
            for count in (1, 8, 64, 1000):
                roomy, exact = (result["policies"][0]["throughput"] for result in serve(
                    "echo", io="uring,uring", reads="roomy,exact", cpus=cpus, connections=count, rounds=1,
                    duration="50ms", warm_up="25ms"))
                ratios.setdefault(count, []).append(exact / roomy)
        rows.append([cpus, *map(ratio_text, ratios.values())])
    table(["`read_exact` over roomy reads", "1", "8", "64", "1,000"], rows)


def light_load(rounds: int) -> None:
    table(["CPUs", "Offered", "CPU a request", "p50", "p99"],
          [[layout(result), result["sweep"]["label"].removeprefix("rate "),
            *(over(result, "threads", cost) for cost in COSTS)]
           for result in serve("echo", peer="threads", connections=64, rate="10%,50%", rounds=rounds, duration="100ms")])


def offered_load(rounds: int) -> None:
    rows = []
    for result in serve("echo", ["default", "previous-first", "never-migrate"], io="uring,epoll", connections=64,
                        rate="10%,50%,70%,90%", rounds=rounds, duration="60ms", warm_up="25ms"):
        others = list(entries(result).items())[1:]
        best, _ = min(others, key=lambda item: statistics.median(each["p99_ns"] for each in item[1]["rounds"]))
        rows.append([layout(result), result["sweep"]["label"].removeprefix("rate "),
                     f"{result['policies'][0]['p99_ns'] / 1e3:,.0f} µs", f"`{best}`", over(result, best, "p99_ns")])
    table(["CPUs", "Offered", "p99", "The best of the five others", "Over its p99"], rows)


def burst(rounds: int) -> None:
    table(["CPUs", "All answered in", "Over Go's time"],
          [[layout(result), f"{1e6 / result['policies'][0]['throughput']:.0f} ms", over(result, "go", "p999_ns")]
           for result in serve("burst", peer="go", connections=1000, rounds=rounds)])


if __name__ == "__main__":
    run_chosen(__doc__, [throughput, shapes, exact_reads, light_load, offered_load, burst])
