"""Measures hearth against its targets. It needs an idle machine."""

# A live study is a table of rows, and each row is one command of hearth-bench. To add something, under bench/:
# - A rival is an entry in live/contender.cpp, or a `--rival` in a row.
# - A protocol is an entry in serve/protocols.cpp.
# - A workload is an entry in common/workloads.cpp. If it is made of handlers or shards, it then runs both live and
#   simulated. Any other also needs code in sim/workloads.cpp, and in live/programs.hpp if it is to run live.

import argparse
import dataclasses
import fnmatch
import json
import pathlib
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator

import against
import fibers
import micro
import published
import scaling
import services
import sweep
import unmodified
import validate
from report import measure, ratios, save_own_figures
from study import BENCH, ROOT, Json, Row, bench, publish

LIVE: dict[str, Callable[[], Iterator[Row]]] = {
    "unmodified": unmodified.rows, "serving": fibers.serving, "peers": fibers.peers, "locality": fibers.locality,
    "ports": services.ports, "drivers": services.drivers, "overload": services.overload, "releases": against.releases}
TABLES: dict[str, Callable[[], str]] = {
    "instructions": against.instructions, "micro": lambda: micro.times("hearth-micro"),
    "loops": lambda: micro.times("hearth-loops"), "scale": micro.scale,
    "validation": validate.tables, "sweep": sweep.tables, "scaling": scaling.tables, "published": published.tables}
# These guard against regressions. The manual describes one version, so it has no place for them.
UNPUBLISHED = {"releases", "instructions"}


def run_live(name: str, options: argparse.Namespace) -> str:
    """Saves the study's result file as each row ends, and returns its table."""
    results: list[Json] = []
    for row in LIVE[name]():
        if not any(fnmatch.fnmatch(row.name.lower(), f"*{part.lower()}*") for part in options.only or [""]):
            continue
        given = {field: value for field in ("rounds", "most_rounds") if (value := getattr(options, field))}
        row = dataclasses.replace(row, **given)
        if options.show:
            print(f"# {row.name}\n{shlex.join([BENCH, *row.arguments()])}\n")
            continue
        document = measure(row)
        results += document["results"]
        (options.keep / f"{name}.json").write_text(json.dumps({**document, "results": results}), encoding="utf-8")
    if options.publish and name not in UNPUBLISHED:
        save_own_figures(results, ROOT / f"docs/results/{name}.csv")
    return ratios(results) if results else ""


def draw_timeline(directory: pathlib.Path) -> None:
    bench("compare", "warm", "--policy=default", "--policy=previous-first", rounds=1, trace=directory,
          output=directory / "traced.json")
    subprocess.run([BENCH, "report", directory / "traced.json", "-o", directory / "traced.html", "--plots", directory],
                   check=True)
    shutil.copy(next(directory.glob("*-timeline.svg")), ROOT / "docs/plots/timeline.svg")


def main() -> None:
    known = [*LIVE, *TABLES]
    parser = argparse.ArgumentParser(prog="./dev measure", description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(known)} (default: all)")
    parser.add_argument("--only", action="append", metavar="TEXT", help="the rows whose names hold this")
    parser.add_argument("--rounds", type=int, help="the least for each row (default: the row's own)")
    parser.add_argument("--most-rounds", type=int, help="go on to so many while a target is undecided")
    parser.add_argument("--keep", type=pathlib.Path, default=ROOT / "build/results", metavar="DIRECTORY",
                        help="where the result files and their report go")
    parser.add_argument("--show", action="store_true", help="print each row's command, and measure nothing")
    parser.add_argument("--publish", action="store_true", help="rewrite the manual's tables and plots")
    options = parser.parse_args()
    if unknown := set(options.studies) - set(known):
        parser.error(f"there is no study {min(unknown)}; choose from {', '.join(known)}")
    if options.publish and (options.only or options.show):
        parser.error("--publish takes whole studies")

    options.keep.mkdir(parents=True, exist_ok=True)
    for name in options.studies or (LIVE if options.only or options.show else known):
        text = run_live(name, options) if name in LIVE else TABLES[name]()
        print(text, flush=True)
        if options.publish and name not in UNPUBLISHED:
            publish(name, text)
        if options.publish and name == "locality":
            draw_timeline(options.keep / "timeline")
    if files := [file for name in LIVE if (file := options.keep / f"{name}.json").exists()]:
        subprocess.run([BENCH, "report", *files, "-o", options.keep / "report.html"], check=True)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(f"{pathlib.Path(failure.cmd[0]).name} failed, with status {failure.returncode}.")
