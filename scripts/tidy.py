"""Runs clang-tidy on every file of a configured build, and on the sources that no target has.

usage: tidy.py CLANG_TIDY BUILD_DIR JOBS [TEXT], where TEXT picks the files whose path holds it
"""

import concurrent.futures
import json
import pathlib
import subprocess
import sys

ROOT = pathlib.Path(__file__).resolve().parents[1]

# A project of its own, for which clang-tidy borrows a neighbour's flags.
CONSUMER = ROOT / "tests/package/consumer/main.cpp"

# The path-sensitive analyser spends minutes on GoogleTest's macros, and cannot see through them.
IN_TESTS = "--checks=-clang-analyzer-*,-performance-inefficient-vector-operation"

# The model checker allocates inside the protocols' noexcept functions.
IN_MODELS = f"{IN_TESTS},-bugprone-exception-escape"


def narrowing(file: str) -> list[str]:
    return [IN_MODELS] if "/model" in file else [IN_TESTS] if "/tests/" in file else []


def main() -> int:
    program, build, jobs, *text = sys.argv[1:]
    commands = json.loads((ROOT / build / "compile_commands.json").read_text(encoding="utf-8"))
    files = sorted({entry["file"] for entry in commands} | {str(CONSUMER)}, reverse=True)
    files = [file for file in files if "/generated/" not in file and all(t in file for t in text)]

    def is_clean(file: str) -> bool:
        command = [program, "--quiet", "-p", build, file, *narrowing(file)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout, result.stderr, flush=True)
        return result.returncode == 0

    with concurrent.futures.ThreadPoolExecutor(int(jobs)) as pool:
        clean = sum(pool.map(is_clean, files))
    print(f"clang-tidy passed {clean} of {len(files)} translation units.")
    return 0 if files and clean == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
