"""What the studies share: running hearth-bench, printing tables and saving them."""

import concurrent.futures
import csv
import json
import math
import os
import pathlib
import statistics
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

ROOT = pathlib.Path(__file__).resolve().parents[2]
BENCH = os.environ.get("HEARTH_BENCH", str(ROOT / "build/release/bin/hearth-bench"))

PLACEMENT = ["warm", "visitors", "hog", "skew", "compute", "erratic"]
DATA = ["per-request", "shards", "fan-out"]
# Simulated warm-ups. Each of a worker's homes must try both of its ways before the figures settle.
SETTLING = {"shards": "100ms", "fan-out": "100ms"}
BASELINES = ["previous-first", "any-idle", "never-migrate"]

# Sapphire Rapids and Zen 3, the shapes of the machines in the published experiments.
TWO_SOCKETS = "pack:2 [numa] l3:1(size=105MiB) l2:56(size=2MiB) core:1 pu:2"
SIXTEEN_LLCS = "pack:2 [numa] l3:8(size=32MiB) l2:8(size=512KiB) core:1 pu:2"

Json = dict[str, Any]
Item = TypeVar("Item")
Answer = TypeVar("Answer")


def cores(llcs: int, each: int) -> str:
    """A machine without SMT."""
    return f"l3:{llcs}(size=32MiB) l2:{each}(size=512KiB) core:1 pu:1"


def bench(arguments: Sequence[str], policies: Iterable[str], **flags: object) -> Json:
    command = [BENCH, *arguments, "--json", *(f"--policy={policy}" for policy in policies)]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    document: Json = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return document


def simulate(
    workload: str, topology: str, policies: Sequence[str], seeds: int = 1, **flags: object
) -> list[dict[str, float]]:
    """Each policy's figures, as medians over the seeds."""
    runs = [
        bench(["simulate", workload], policies, topology=topology, seed=seed + 1, **flags)["policies"]
        for seed in range(seeds)
    ]
    return [
        {
            figure: statistics.median(run[which][figure] for run in runs)
            for figure in ("throughput", "moved_share", "p99_ns", "background")
        }
        for which in range(len(policies))
    ]


def in_parallel(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def change(new: float, old: float) -> str:
    return f"{new / old - 1:+.0%}" if old else "n/a"


def interval(ratios: Sequence[float]) -> tuple[float, float] | None:
    """The median's 95% interval, as bench/common/statistics.cpp works it out, given enough ratios."""
    ordered, count = sorted(ratios), len(ratios)
    rank = sum(sum(math.comb(count, k) for k in range(r + 1)) <= 0.025 * 2**count for r in range(count))
    return (ordered[rank - 1], ordered[-rank]) if rank else None


def entries(result: Json) -> dict[str, Json]:
    return {entry.get("policy") or entry["peer"]: entry for entry in result["policies"] + result.get("peers", [])}


def interleaved(ways: Mapping[str, Callable[[], Answer]], rounds: int) -> dict[str, list[Answer]]:
    """Each way's answer in each round, in an order that rotates."""
    names = list(ways)
    answers: dict[str, list[Answer]] = {name: [] for name in names}
    for number in range(rounds):
        for name in names[number % len(names):] + names[:number % len(names)]:
            answers[name].append(ways[name]())
    return answers


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def save_csv(file: pathlib.Path, heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with file.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, lineterminator="\n").writerows([heading, *rows])
