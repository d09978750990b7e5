"""Runs test suites that others wrote under hearth-run. Whatever passes without it must pass with it."""

import argparse
import os
import pathlib
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence

from harness import FAILED, ISOLATED, PASSED, SKIPPED, Suite, check
from programs import MARIADB, USR, fetch, fetching, launcher_option

HERE = pathlib.Path(__file__).resolve().parent


def output_of(command: Sequence[str]) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout


class Nptl(Suite):
    """glibc's tests of threads. Most of them sleep, and each is a program whose status is its verdict."""

    name, jobs_per_cpu, limit_s = "nptl", 3, 150

    def prepare(self) -> list[str]:
        archive, = (fetch("glibc-source") / "src/glibc").glob("glibc-*.tar.*")
        make = ["make", "--silent", "--no-builtin-rules", f"--directory={self.directory}", f"--file={HERE}/nptl.mk"]
        source, log = self.directory / "glibc", self.directory / "build.log"
        with fetching():
            if not log.exists():
                print("nptl: building", flush=True)
                source.mkdir(parents=True, exist_ok=True)
                subprocess.run(["tar", "-xf", archive, "-C", source, "--strip-components=1"], check=True)
                log.write_bytes(subprocess.run([*make, "--keep-going", f"--jobs={os.cpu_count()}"],
                                               stderr=subprocess.PIPE, check=False).stderr)
        names = output_of([*make, "list"]).split()
        built = [name for name in names if (self.directory / "bin" / name).exists()]
        print(f"nptl: {len(names) - len(built)} of {len(names)} tests do not build outside glibc. See {log}")
        # That one joins a detached thread after its end, which works only while glibc happens to cache its stack.
        return [name for name in built if name != "tst-thrd-detach"]

    def command(self, batch: Sequence[str], launcher: Sequence[str]) -> list[str]:
        program = str(self.directory / "bin" / batch[0])
        arguments = {
            "tst-cancel7": ["--command", f"exec {program}"],
            "tst-cancelx7": ["--command", f"exec {program}"],
            "tst-exec4": [program],
            "tst-oddstacklimit": ["--command", str(self.directory / "bin/tst-basic1")],
            "tst-umask1": ["/dev/shm/temporary"],
        }
        # Some tests read files beside their source. Their own time limits assume that the machine is otherwise idle.
        return ["env", f"--chdir={self.directory}/glibc/nptl", "TMPDIR=/dev/shm", "TIMEOUTFACTOR=2",
                *launcher, program, *arguments.get(batch[0], [])]

    def verdicts(self, batch: Sequence[str], output: str, status: int | None) -> dict[str, str]:
        return {} if status is None else {batch[0]: {0: PASSED, 77: SKIPPED}.get(status, FAILED)}


class CPython(Suite):
    """The interpreter is unpacked beside its tests, so that the two have the same version."""

    name, jobs_per_cpu, limit_s, batch_size = "cpython", 3, 120, 40
    MODULES = ("concurrent_futures", "epoll", "fork1", "poll", "queue", "select", "selectors", "signal", "socket",
               "subprocess", "thread", "threadedtempfile", "threading", "threading_local",
               "threadsignals", "wait3", "wait4")

    def __init__(self) -> None:
        self.python = pathlib.Path("/usr/bin/python3").resolve().name
        self.driver = [f"{USR}/bin/{self.python}", "-E", str(HERE / "cpython_driver.py")]

    def prepare(self) -> list[str]:
        fetch(f"{self.python}-minimal", *(f"lib{self.python}-{part}" for part in ("minimal", "stdlib", "testsuite")))
        names = output_of([*ISOLATED, *self.driver, "--list", *(f"test_{module}" for module in self.MODULES)]).split()
        # A network namespace does not confine the sockets that lead to a hypervisor.
        return [name for name in dict.fromkeys(names) if "VSOCK" not in name]

    def command(self, batch: Sequence[str], launcher: Sequence[str]) -> list[str]:
        return [*launcher, *self.driver, *batch]

    def verdicts(self, batch: Sequence[str], output: str, status: int | None) -> dict[str, str]:
        found = re.findall(r"^=== (\S+) (\w+)$", output, re.MULTILINE)
        return {name: word if word in (PASSED, SKIPPED) else FAILED for name, word in found if name in batch}


class MariaDb(Suite):
    """The main suite. Only the server is under the launcher, and not the clients or the test runner."""

    name, jobs_per_cpu, limit_s, batch_size = "mariadb", 2, 420, 40

    def runner(self, launcher: Sequence[str], *arguments: str) -> list[str]:
        return ["env", f"LAUNCHER={shlex.join(launcher)}", str(HERE / "mariadb_test_run.sh"), str(USR), *arguments]

    def prepare(self) -> list[str]:
        fetch(*MARIADB, "mariadb-test", "mariadb-test-data")
        # The runner's order keeps together the tests that can share a server.
        listing = output_of([*ISOLATED, *self.runner([], "--suite=main", "--dry-run")])
        return list(dict.fromkeys(re.findall(r"^main\.[^\s,]+", listing, re.MULTILINE)))

    def command(self, batch: Sequence[str], launcher: Sequence[str]) -> list[str]:
        return self.runner(launcher, "--force", "--max-test-fail=0", "--retry=0", "--testcase-timeout=5", *batch)

    def verdicts(self, batch: Sequence[str], output: str, status: int | None) -> dict[str, str]:
        """A test may run in several configurations, and the worst counts."""
        words: dict[str, set[str]] = {}
        for name, word in re.findall(r"^(main\.\S+) .*?\[ (pass|fail|skipped|disabled) \]", output, re.MULTILINE):
            words.setdefault(name, set()).add(word)
        return {name: FAILED if "fail" in seen else PASSED if "pass" in seen else SKIPPED
                for name, seen in words.items() if name in batch}


def main() -> int:
    suites = {suite.name: suite for suite in (Nptl(), CPython(), MariaDb())}
    parser = argparse.ArgumentParser(prog="./dev suites", description=__doc__, parents=[launcher_option()])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(suites)} (default: all)")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the tests whose names match")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"there is no suite called {min(unknown)}")
    try:
        only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    if subprocess.run([*ISOLATED, "true"], check=False).returncode != 0:
        parser.error("the tests need namespaces, which this user cannot make")

    outcomes = []
    for name in options.suites or suites:
        suites[name].directory.mkdir(parents=True, exist_ok=True)
        if names := [test for test in suites[name].prepare() if only.search(test)]:
            outcomes.append(check(suites[name], names, [options.launcher]))
    if not outcomes:
        parser.error("no test matches --only")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The tests end with this process, so there is nothing to wait for.
    sys.exit(main())
