"""From rows to results, and from results to the manual's tables."""

import csv
import pathlib
from collections.abc import Iterator, Sequence

from study import Json, Row, bench, contenders, table

RATIOS = {"throughput": "Throughput", "p99_ns": "p99", "cpu_per_request_ns": "CPU a request"}
OWN_FIGURES = ["throughput", "p50_ns", "p99_ns", "longest_pause_ns", "cpu_per_request_ns"]


def measure(row: Row) -> Json:
    document = bench(*row.arguments(), *([f"--title={row.name}"] if row.words[0] == "try" else []))
    result, = document["results"]
    result["workload"] = row.name
    result.pop("sweep", None)
    for target in result.get("targets", []):
        if row.in_every_round and row.most_rounds == 6 and target["outcome"] == "not shown":
            target["outcome"] = "missed"
    return document


def shown(ratio: Json | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio['median']:.2f}" + (f" [{ratio['low']:.2f}, {ratio['high']:.2f}]" if "low" in ratio else "")


def lines_for(result: Json) -> Iterator[list[str]]:
    for number, (name, rival) in enumerate(list(contenders(result).items())[1:]):
        targets = [f"{target['target'].replace('/' + name, '').replace('>=', ' ≥ ').replace('<=', ' ≤ ')}: "
                   f"{target['outcome']}" for target in result.get("targets", []) if target["rival"] == name]
        yield [result["workload"] if number == 0 else "", name,
               *(shown(rival.get("ratios", {}).get(key)) for key in RATIOS), "; ".join(targets)]
    for name, why in result.get("skipped", {}).items():
        yield ["", name, f"not run: {why.partition(';')[0]}", "", "", ""]


def ratios(results: Sequence[Json]) -> str:
    return table(["", "Over", *RATIOS.values(), "Target"], (line for result in results for line in lines_for(result)))


def save_own_figures(results: Sequence[Json], file: pathlib.Path) -> None:
    with file.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(["row", "contender", "version", "rounds", *OWN_FIGURES])
        writer.writerows([result["workload"], name, each.get("version", ""), len(each["rounds"]),
                          *(f"{each[key]:.6g}" if each[key] else "" for key in OWN_FIGURES)]
                         for result in results for name, each in contenders(result).items())
