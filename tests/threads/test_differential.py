"""Compares the transcripts of `differential` on the kernel and under a launcher such as hearth-run."""

import argparse
import shlex
import subprocess
import sys
from itertools import zip_longest

CONTEXT = 25  # lines shown before a difference


def transcript(command: list[str], limit: float) -> list[str]:
    """Returns what the command printed, and then how it ended."""
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=limit, check=False)
        output, ending = result.stdout, f"(exit status {result.returncode})"
    except subprocess.TimeoutExpired as expired:
        output, ending = expired.stdout or b"", f"(still running after {limit} s)"
    return [*output.decode(errors="replace").splitlines(), ending]


def fault(expected: list[str], actual: list[str]) -> str | None:
    """Describes the first difference, or the failure of the run that was to be the standard."""
    if expected[-2:] != ["end", "(exit status 0)"]:
        return "\n".join([*expected[-CONTEXT:], "The run on the kernel failed."])
    for line, (kernel, launched) in enumerate(zip_longest(expected, actual)):
        if kernel != launched:
            before = expected[max(0, line - CONTEXT) : line]
            return "\n".join([*before, f"Line {line + 1} differs.", f"kernel:   {kernel}", f"launched: {launched}"])
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("launcher", help="`env` compares the kernel with itself")
    parser.add_argument("program")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--seeds", type=int, default=8, help="how many seeds to try")
    parser.add_argument("--count", type=int, default=100, help="scenes for each seed")
    parser.add_argument("--limit", type=float, default=30, help="seconds for each run")
    options = parser.parse_args()

    for seed in range(options.first, options.first + options.seeds):
        plain = [options.program, str(seed), str(options.count)]
        launched = [options.launcher, *plain]
        if problem := fault(transcript(plain, options.limit), transcript(launched, options.limit)):
            print(f"{problem}\nSeed {seed}: {shlex.join(launched)}")
            return 1
    print(f"The transcripts of {options.seeds} seeds agree.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
