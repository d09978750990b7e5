"""Counts the instructions of the hot paths under Callgrind, and fails if one has changed by more than a few percent."""

import argparse
import json
import os
import pathlib
import re
import subprocess
import sys

from study import BIN, ROOT, in_parallel

PATHS = ["yield", "handoff", "spawn", "lock", "echo"]
RECORD = ROOT / "bench/micro/instructions.json"
REPEATS = 20_000
TOLERANCE = 0.03


def count_instructions(program: pathlib.Path, path: str) -> float:
    """For one operation."""
    settings = {"HEARTH_IO": "epoll"} if path == "echo" else {}
    command = ["valgrind", "--tool=callgrind", "--collect-atstart=no", "--callgrind-out-file=/dev/null", "--fair-sched=yes",
               str(program), path, str(REPEATS)]
    report = subprocess.run(command, env={"PATH": os.environ["PATH"], **settings}, capture_output=True, text=True,
                            check=True, timeout=300).stderr
    return int(re.findall(r"Collected : (\d+)", report)[0]) / REPEATS


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev instructions", description=__doc__)
    parser.add_argument("--toolchain", required=True, help="the counts depend on it, so each has its own")
    parser.add_argument("--record", action="store_true", help="accept the present counts")
    options = parser.parse_args()
    counts = dict(zip(PATHS, in_parallel(lambda path: round(count_instructions(BIN / "hot_paths", path), 1), PATHS)))
    record: dict[str, dict[str, float]] = json.loads(RECORD.read_text(encoding="utf-8"))
    if options.record:
        record[options.toolchain] = counts
        RECORD.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    if options.toolchain not in record:
        parser.error(f"there are no counts for {options.toolchain}. Run it with --record on unchanged code first")
    changes = {path: counts[path] / record[options.toolchain][path] - 1 for path in PATHS}
    for path in PATHS:
        print(f"{path:8} {counts[path]:7.1f} instructions, {changes[path]:+.1%}")
    if changed := [path for path in PATHS if abs(changes[path]) > TOLERANCE]:
        sys.exit(f"Changed by over {TOLERANCE:.0%}: {', '.join(changed)}. If that is meant, run it with --record.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
