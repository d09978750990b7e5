"""Figures beside their targets: the verdict on each, the rounds that it takes, and the files that keep it."""

import argparse
import dataclasses
import functools
import math
import pathlib
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from forest import Mark, draw
from study import ROOT, Json, entries, interval, save_csv, table

METRICS = {"throughput": "throughput", "p50_ns": "p50", "p99_ns": "p99", "cpu_per_request_ns": "CPU a request"}


@dataclasses.dataclass(frozen=True)
class Target:
    bound: float
    is_ceiling: bool = False

    def __str__(self) -> str:
        return f"at {'most' if self.is_ceiling else 'least'} {self.bound:g}"


def at_least(bound: float) -> Target:
    return Target(bound)


def at_most(bound: float) -> Target:
    return Target(bound, is_ceiling=True)


@dataclasses.dataclass
class Finding:
    """hearth's figure in each round: over a rival's, or by itself if none is named."""

    case: str
    metric: str
    values: list[float]
    target: Target | None = None
    rival: str = ""
    version: str = ""
    own: list[float] = dataclasses.field(default_factory=list)  # before it was divided

    @property
    def column(self) -> str:
        return f"{self.metric} over {self.rival}" if self.rival else self.metric

    @property
    def verdict(self) -> str:
        """A target is met or missed only if the whole interval lies on one side of it."""
        if self.target is None:
            return ""
        bounds = interval(self.values)
        if bounds is None:
            return "not shown"
        sign = -1 if self.target.is_ceiling else 1
        holds = [sign * end >= sign * self.target.bound for end in bounds]
        return "met" if all(holds) else "not shown" if any(holds) else "missed"

    def row(self) -> list[str]:
        low, high = (f"{end:.3g}" for end in bounds) if (bounds := interval(self.values)) else ("", "")
        return [self.case, self.metric, self.rival, self.version, f"{statistics.median(self.values):.3g}", low, high,
                str(len(self.values)), str(self.target or ""), self.verdict,
                f"{statistics.median(self.own):.0f}" if self.own else ""]


HEADING = ["case", "metric", "over", "version", "median", "low", "high", "rounds", "target", "verdict",
           "hearth's own, a second or in ns"]

# Takes a number of rounds.
Measurement = Callable[[int], Iterable[Finding]]
Targets = Mapping[str, Target | None]
Rounds = Sequence[Mapping[str, float]]


def ratios(case: str, ours: Rounds, rival: str, theirs: Rounds, targets: Targets, version: str = "") -> Iterator[Finding]:
    """One for each metric that both have. `targets` go by the metrics' keys."""
    for key, metric in METRICS.items():
        unanswered = 0 if key == "throughput" else math.inf  # which a round reports as a cost of zero
        pairs = [(own[key] or unanswered, other[key]) for own, other in zip(ours, theirs) if key in own and other[key] > 0]
        if pairs and (key != "p50_ns" or key in targets):
            yield Finding(case, metric, [own / other for own, other in pairs], targets.get(key), rival, version,
                          [own for own, _ in pairs])


def versus(case: str, result: Json, rivals: Mapping[str, Targets | float | None]) -> Iterator[Finding]:
    """The first contender in a result of hearth-bench's over the rivals that ran. A number is the least throughput."""
    for rival, wanted in rivals.items():
        if (theirs := entries(result).get(rival)) is None:
            print(f"{case}: {rival} did not run: {result.get('skipped', {}).get(rival)}", file=sys.stderr)
            continue
        targets = {"throughput": at_least(wanted)} if isinstance(wanted, (int, float)) else wanted or {}
        yield from ratios(case, result["policies"][0]["rounds"], rival, theirs["rounds"], targets,
                          theirs.get("version", ""))


def settle(measurement: Measurement, rounds: int, most_rounds: int) -> list[Finding]:
    """Measures once more, and pools the rounds, if a target is neither shown met nor missed."""
    found = {(each.case, each.column): each for each in measurement(rounds)}
    if most_rounds > rounds and any(each.verdict == "not shown" for each in found.values()):
        for more in measurement(most_rounds - rounds):
            if (first := found.setdefault((more.case, more.column), more)) is not more:
                first.values += more.values
                first.own += more.own
    return list(found.values())


def each(measure: Callable[..., Iterable[Finding]], cases: Iterable[Sequence[object]]) -> list[Measurement]:
    """A measurement for each list of the arguments that go before the rounds."""
    return [functools.partial(measure, *case) for case in cases]


@dataclasses.dataclass(frozen=True)
class Study:
    name: str
    measurements: Sequence[Measurement]
    plotted: Sequence[str] = ()  # columns

    def run(self, options: argparse.Namespace) -> list[Finding]:
        found = [finding for measurement in self.measurements
                 for finding in settle(measurement, options.rounds, options.most_rounds)]
        rows = [finding.row() for finding in found]
        table(HEADING, [row for row, finding in zip(rows, found) if finding.target or finding.column in self.plotted]
              or rows)
        options.keep.mkdir(parents=True, exist_ok=True)
        save_csv(options.keep / f"{self.name}.csv", HEADING, rows)
        marks = [Mark(each.case, each.column, statistics.median(each.values), interval(each.values),
                      each.target.bound if each.target else None, each.verdict) for each in found]
        draw([mark for mark in marks if mark.column in self.plotted], self.plotted, options.keep / f"{self.name}.svg")
        return found


def parser_for(description: str | None, rounds: int = 11) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--most-rounds", type=int, default=25, help="go on to so many while a target is undecided")
    parser.add_argument("--keep", type=pathlib.Path, default=ROOT / "build/results", metavar="DIRECTORY",
                        help="where each study's figures and plot go")
    return parser


def run_chosen(parser: argparse.ArgumentParser, studies: Callable[[argparse.Namespace], Iterable[Study]]) -> None:
    """Runs those that the command line names."""
    parser.add_argument("--only", "--study", action="append", default=[], metavar="STUDY")
    options = parser.parse_args()
    known = {study.name: study for study in studies(options)}
    if unknown := set(options.only) - set(known):
        parser.error(f"there is no study {unknown.pop()}; choose {', '.join(known)}")
    for name in options.only or known:
        known[name].run(options)
