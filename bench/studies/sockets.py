"""The socket targets, measured by `hearth-bench serve`. `./dev serve` builds and runs it."""

import itertools
from collections.abc import Iterator, Sequence

from findings import Finding, Study, at_least, at_most, each, parser_for, ratios, run_chosen, versus
from study import Json, bench, entries

LAYOUTS = ["split", "shared"]
COUNTS = [1, 8, 64, 1000]
BRIEF = {"duration": "50ms", "warm_up": "25ms"}


def serve(traffic: str, policies: Sequence[str] = (), **flags: object) -> Json:
    result: Json = bench(["serve", traffic], policies, **flags)["results"][0]
    return result


def echo(cpus: str, count: int, rounds: int) -> Iterator[Finding]:
    rivals: dict[str, float | None] = {"bare-epoll": 0.95 if cpus == "split" else 0.9, "threads": 1, "go": 1, "tokio": 1,
                                       "asio": 1, "bare-uring": None}
    timing = {"duration": "60ms", "warm_up": "30ms"}
    if count == 1:
        rivals = {**dict.fromkeys(rivals), "threads": 1.2}
    if count == 10_000:
        del rivals["threads"], rivals["bare-uring"]
        timing = {"duration": "250ms", "warm_up": "120ms"}
    result = serve("echo", io="uring,epoll", peer=",".join(rivals), cpus=cpus, connections=count, rounds=rounds, **timing)
    yield from versus(f"{cpus}, {count:,}", result, {**rivals, "default on epoll": None})


def shape(traffic: str, reads: str, cpus: str, count: int, rounds: int) -> Iterator[Finding]:
    result = serve(traffic, peer="threads", reads=reads, cpus=cpus, connections=count, rounds=rounds, warm_up="25ms",
                   duration="150ms" if traffic == "large" else "50ms")
    for finding in versus(f"{traffic}, {reads} reads, {count:,}", result, {"threads": 1}):
        finding.metric = f"{cpus}: {finding.metric}"
        yield finding


def exact_reads(cpus: str, count: int, rounds: int) -> Iterator[Finding]:
    pairs = [[result["policies"][0] for result in bench(["serve"], [], io="uring,uring", reads="roomy,exact", cpus=cpus,
                                                        connections=count, rounds=1, **BRIEF)["results"]]
             for _ in range(rounds)]
    roomy, exact = zip(*pairs)
    yield from ratios(f"{cpus}, {count:,}", exact, "roomy reads", roomy, {"throughput": at_least(0.8)})


def light_load(cpus: str, percent: int, rounds: int) -> Iterator[Finding]:
    result = serve("echo", peer="threads", cpus=cpus, connections=64, rate=f"{percent}%", rounds=rounds, duration="100ms")
    targets = {"cpu_per_request_ns": at_most(1.25), "p50_ns": at_most(1), "p99_ns": at_most(1)}
    yield from versus(f"{cpus}, {percent}% of full load", result, {"threads": targets})


def offered_load(cpus: str, percent: int, rounds: int) -> Iterator[Finding]:
    result = serve("echo", ["default", "previous-first", "never-migrate"], io="uring,epoll", cpus=cpus, connections=64,
                   rate=f"{percent}%", rounds=rounds, duration="60ms", warm_up="25ms")
    rivals = dict.fromkeys(list(entries(result))[1:], {"p99_ns": at_most(1.2)})
    yield from versus(f"{cpus}, {percent}% of full load", result, rivals)


def burst(cpus: str, rounds: int) -> Iterator[Finding]:
    found = entries(serve("burst", peer="go", cpus=cpus, connections=1000, rounds=rounds))
    if "go" in found:
        ours, theirs = ([each["p999_ns"] for each in found[name]["rounds"]] for name in ("default", "go"))
        yield Finding(cpus, "time to answer all", [own / other for own, other in zip(ours, theirs)], at_most(1.2), "go",
                      found["go"]["version"], ours)


SHAPES = [(traffic, reads, cpus, count)
          for traffic, reads in [("echo", "buffered"), ("echo", "exact"), ("pipelined", "roomy"), ("pipelined", "buffered"),
                                 ("reconnect", "roomy"), ("large", "roomy")]
          for count in (COUNTS if traffic == "echo" else COUNTS[:-1]) for cpus in LAYOUTS]
STUDIES = [
    Study("echo", each(echo, itertools.product(LAYOUTS, [*COUNTS, 10_000])),
          [f"throughput over {rival}" for rival in ("bare-epoll", "threads", "go", "tokio", "asio")]),
    Study("shapes", each(shape, SHAPES), [f"{cpus}: throughput over threads" for cpus in LAYOUTS]),
    Study("exact-reads", each(exact_reads, itertools.product(LAYOUTS, COUNTS))),
    Study("light-load", each(light_load, itertools.product(LAYOUTS, [10, 50])),
          [f"{metric} over threads" for metric in ("CPU a request", "p50", "p99")]),
    Study("offered-load", each(offered_load, itertools.product(LAYOUTS, [10, 50, 70, 90]))),
    Study("burst", each(burst, itertools.product(LAYOUTS))),
]

if __name__ == "__main__":
    run_chosen(parser_for(__doc__), lambda _: STUDIES)
