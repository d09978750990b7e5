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
CONSUMERS = {str(source) for source in (ROOT / "tests/package/consumer").glob("*.cpp")}

# The checks that are off in files whose path holds the key.
EXEMPT = {
    # The path-sensitive analyser spends minutes on GoogleTest's macros, and cannot see through them.
    "/tests/": ["clang-analyzer-*", "performance-inefficient-vector-operation"],
    # The model checker allocates inside the protocols' noexcept functions.
    "/model_tests.dir/": ["bugprone-exception-escape"],
    # Abseil declares a SpinLock that it does not define.
    "/grpc_": ["bugprone-forward-declaration-namespace"],
}


def exemptions(file: str) -> str:
    return ",".join(f"-{check}" for part, checks in EXEMPT.items() if part in file for check in checks)


def main() -> int:
    program, build, jobs, *text = sys.argv[1:]
    commands = json.loads((ROOT / build / "compile_commands.json").read_text(encoding="utf-8"))
    files = sorted({entry["file"] for entry in commands} | CONSUMERS, reverse=True)
    files = [file for file in files if "/generated/" not in file and all(t in file for t in text)]

    def is_clean(file: str) -> bool:
        command = [program, "--quiet", "-p", build, file, f"--checks={exemptions(file)}"]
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
