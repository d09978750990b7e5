"""This build beside another. As a script it takes the directory of that one's programs, and fails at a loss."""

import argparse
import pathlib
import subprocess
import sys
from collections.abc import Iterator

import services
from instructions import PATHS, count_instructions
from report import measure, ratios
from services import built, ported
from study import BIN, OWN_LOAD, ROOT, Row, load, table

RELEASES = {"0.1.0": "a25029e", "0.2.0": "af0938a"}
WORKLOADS = ["warm", "skew", "per-request", "shards"]
IN_THE_FIRST = [path for path in PATHS if path != "echo"]


def release(version: str, *targets: str) -> pathlib.Path:
    """Builds the targets from git's history, with today's hot_paths, and returns the directory of their programs."""
    directory = ROOT / "build" / version
    script = """mkdir -p "$1/source"; git archive "$2" | tar -xC "$1/source"; cd "$1"
        printf '%s\\n' "add_executable(hot_paths $3)" 'target_link_libraries(hot_paths hearth)' >>source/CMakeLists.txt
        cmake -S source -G Ninja -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DBUILD_TESTING=OFF \\
            -DCMAKE_RUNTIME_OUTPUT_DIRECTORY="$1/bin"
        cmake --build . --parallel 2 --target "${@:4}" """
    if not all((directory / "bin" / target).exists() for target in targets):
        subprocess.run(["bash", "-euc", script, "release", directory, RELEASES[version],
                        f'"{ROOT}/bench/micro/hot_paths.cpp"', *targets], cwd=ROOT, stdout=sys.stderr, check=True)
    return directory / "bin"


def beside(name: str, command: str, label: str, other: pathlib.Path, least: float, *more: str) -> Row:
    return Row(name, ported(built(command), f"{label}={built(command, other)}", *more),
               [f"throughput/{label}>={least}"])


def workloads(label: str, other: pathlib.Path) -> Iterator[Row]:
    for workload in WORKLOADS:
        yield beside(workload, f"hearth-bench run {workload} --rounds 1 --warm-up 60ms --json", label, other, 0.95,
                     "--rate", r'"throughput": ([^,]+)')


def releases() -> Iterator[Row]:
    first = release("0.1.0", "hot_paths")
    for path in IN_THE_FIRST:
        yield beside(path, f"hot_paths {path} 2000000", "0.1.0", first, 1, *OWN_LOAD[:2])
    last = release("0.2.0", "hearth-bench", "thrift_leaf", "http_gateway", "driver_calls")
    yield from workloads("0.2.0", last)
    for name, protocol, port, _ in services.examples():
        yield beside(f"{name}, split, 64", f"{port} --port {{port}}", "0.2.0", last, 0.95,
                     "--load", load(protocol, 64), "--cpus=split", *OWN_LOAD)
    with services.back_ends() as flags:
        for name, calls in services.driver_calls(flags):
            yield beside(name, calls, "0.2.0", last, 0.95, *services.DRIVER_CALLS)


def instructions() -> str:
    programs = [BIN / "hot_paths", release("0.1.0", "hot_paths") / "hot_paths"]
    return table(["Instructions", "Now", "In 0.1.0"],
                 [[path, *(f"{count_instructions(program, path):.0f}" for program in programs)]
                  for path in IN_THE_FIRST])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=pathlib.Path)
    results = [measure(row)["results"][0] for row in workloads("the other", parser.parse_args().other.resolve())]
    print(ratios(results))
    sys.exit(any(target["outcome"] == "missed" for result in results for target in result["targets"]))
