"""Compares this build with another, such as a release's, in interleaved rounds. Needs an idle machine.

A ratio is this build's speed over the other's. One whose whole interval lies below the target is a loss.
"""

import functools
import json
import pathlib
import subprocess
import sys
from collections.abc import Callable, Iterator

from findings import Finding, Study, at_least, each, parser_for
from study import BENCH, interleaved

TARGET = 0.97
# These measure lateness, memory and CPU time rather than a rate.
NO_RATE = {"sleep", "parked", "idle"}
MORE_SHAPES = ["ping-pong --handlers=8", "ping-pong --handlers=64", "spawn --workers=1",
               "spawn --workers=1 --handlers=1000", "tcp-rr --handlers=1", "tcp-rr --handlers=64"]

Measure = Callable[[pathlib.Path], float]


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, timeout=300).stdout


def workload(arguments: str) -> Measure:
    def measure(programs: pathlib.Path) -> float:
        flags = ["--policy=default", "--rounds=1", "--duration=60ms", "--warm-up=20ms", "--json"]
        document = json.loads(output(programs / "hearth-bench", "compare", *arguments.split(), *flags))
        return float(document["results"][0]["policies"][0]["throughput"])

    return measure


def micro(name: str) -> Measure:
    def measure(programs: pathlib.Path) -> float:
        flags = [f"--benchmark_filter=^{name}$", "--benchmark_min_time=0.05", "--benchmark_format=json"]
        return 1 / float(json.loads(output(programs / "hearth-micro", *flags))["benchmarks"][0]["real_time"])

    return measure


def all_measures(programs: pathlib.Path) -> dict[str, Measure]:
    listed = output(programs / "hearth-bench", "list").split("\n\n")[0].splitlines()
    names = [line.split()[0] for line in listed if line.startswith(" ")]
    micros = output(programs / "hearth-micro", "--benchmark_list_tests").split()
    return {
        **{name: workload(name) for name in names + MORE_SHAPES if name not in NO_RATE},
        **{name: micro(name) for name in micros if "boost" not in name},
    }


def compare(name: str, measure: Measure, other: pathlib.Path, rounds: int) -> Iterator[Finding]:
    builds = {"this": pathlib.Path(BENCH).parent, "other": other}
    speeds = interleaved({which: functools.partial(measure, programs) for which, programs in builds.items()}, rounds)
    yield Finding(name, "speed", [own / theirs for own, theirs in zip(speeds["this"], speeds["other"])],
                  at_least(TARGET), "the other build")


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("other", type=pathlib.Path, help="the directory of the other build's programs")
    parser.add_argument("names", nargs="*", help="only those whose names begin with one of these")
    options = parser.parse_intermixed_args()
    ours, theirs = all_measures(pathlib.Path(BENCH).parent), all_measures(options.other)
    cases = [(name, measure, options.other) for name, measure in ours.items()
             if name in theirs and name.startswith(tuple(options.names or [""]))]
    found = Study("against", each(compare, cases), ["speed over the other build"]).run(options)
    return 1 if any(finding.verdict == "missed" for finding in found) else 0


if __name__ == "__main__":
    sys.exit(main())
