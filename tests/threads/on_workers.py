#!/usr/bin/env python3
"""Runs a program under the hearth-run beside it, and fails unless its threads really waited on workers."""

import pathlib
import re
import subprocess
import sys

# Far fewer than either program makes, and far more than one that stays on kernel threads does.
LEAST_WAITS = 100


def waits_on_workers(report: str) -> int:
    """Adds up that column of the statistics, for all names and processes."""
    return sum(map(int, re.findall(r"(?m)^  .{16} +\d+ +\d+ +(\d+) +\d+ +\d+$", report)))


def fault_in(report: str) -> str | None:
    waits = waits_on_workers(report)
    return None if waits >= LEAST_WAITS else f"{report}Only {waits} waits ran on workers."


def main() -> int:
    command = sys.argv[1:]
    launcher = pathlib.Path(command[0]).with_name("hearth-run")
    result = subprocess.run([launcher, "--stats", *command], stderr=subprocess.PIPE, errors="replace", check=False)
    problem = f"{result.stderr}(exit status {result.returncode})" if result.returncode else fault_in(result.stderr)
    if problem:
        print(problem)
    return 1 if problem else 0


if __name__ == "__main__":
    sys.exit(main())
