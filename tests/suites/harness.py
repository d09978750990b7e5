"""Runs a suite with a launcher, and then without it those tests that did not pass."""

import abc
import concurrent.futures
import contextlib
import json
import os
import pathlib
import subprocess
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from programs import FETCHED

PASSED, SKIPPED, FAILED = "passed", "skipped", "failed"

# A run has its own loopback interface, processes and /dev/shm. So tests reach no other host, do not compete for ports,
# and leave nothing behind. The shell stays, as the first process of a namespace gets signals unlike any other.
ISOLATED = [
    "setpriv", "--pdeathsig", "KILL", "unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]),
    "--net", "--pid", "--mount-proc", "--kill-child", "env", "--default-signal", "sh", "-ec",
    'PATH=$PATH:/usr/sbin ip link set lo up; mount -t tmpfs tmpfs /dev/shm; cd /dev/shm; "$@"; exit', "sh",
]


class Suite(abc.ABC):
    name: str
    jobs_per_cpu: int
    limit_s: int  # for one test
    batch_size = 1

    @property
    def directory(self) -> pathlib.Path:
        return FETCHED / self.name

    @abc.abstractmethod
    def prepare(self) -> list[str]:
        """Fetches and builds the tests, and returns their names."""

    @abc.abstractmethod
    def command(self, batch: Sequence[str], launcher: Sequence[str]) -> list[str]:
        """The command that runs these tests."""

    @abc.abstractmethod
    def verdicts(self, batch: Sequence[str], output: str, status: int | None) -> dict[str, str]:
        """The verdict so far on each test that has been reached. There is no `status` until the command ends."""


class Result(NamedTuple):
    verdict: str
    log: pathlib.Path


def run_once(suite: Suite, batch: Sequence[str], launcher: Sequence[str], log: pathlib.Path) -> dict[str, str]:
    """Gives a verdict on at least one test. The others were not reached, because of a crash or a hang."""
    command = [*ISOLATED, *suite.command(batch, launcher)]
    verdicts: dict[str, str] = {}
    status = None
    with log.open("w") as output, subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                                   start_new_session=True) as process:
        give_up = time.monotonic() + suite.limit_s
        while status is None and time.monotonic() < give_up:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(2)
            latest = suite.verdicts(batch, log.read_text(errors="replace"), status)
            if latest != verdicts:
                verdicts, give_up = latest, time.monotonic() + suite.limit_s
        process.kill()
        print(f"\nEnded after {suite.limit_s} s without progress." if status is None else f"\nExit status {status}.",
              file=output)
    if not verdicts:
        return dict.fromkeys(batch, FAILED)
    # A crash or a hang on the way out is charged to the last test.
    if status != 0 and PASSED in verdicts.values() and FAILED not in verdicts.values():
        verdicts[next(name for name in reversed(verdicts) if verdicts[name] == PASSED)] = FAILED
    return verdicts


def run_all(suite: Suite, names: Sequence[str], launcher: Sequence[str]) -> dict[str, Result]:
    logs = suite.directory / ("with" if launcher else "without")
    logs.mkdir(exist_ok=True)

    def run_batch(batch: Sequence[str]) -> dict[str, Result]:
        results: dict[str, Result] = {}
        while rest := [name for name in batch if name not in results]:
            log = logs / f"{rest[0]}.log"
            results |= {name: Result(verdict, log) for name, verdict in run_once(suite, rest, launcher, log).items()}
        return results

    batches = [names[first:first + suite.batch_size] for first in range(0, len(names), suite.batch_size)]
    with concurrent.futures.ThreadPoolExecutor(suite.jobs_per_cpu * len(os.sched_getaffinity(0))) as pool:
        return {name: result for results in pool.map(run_batch, batches) for name, result in results.items()}


def verdicts_without_launcher(suite: Suite, names: Iterable[str]) -> dict[str, str]:
    """These are kept between runs, since no change to hearth alters them."""
    file = suite.directory / "without.json"
    kept: dict[str, str] = json.loads(file.read_text()) if file.exists() else {}
    results = run_all(suite, [name for name in names if name not in kept], [])
    kept |= {name: result.verdict for name, result in results.items()}
    file.write_text(json.dumps(kept, indent=0, sort_keys=True))
    return kept


def check(suite: Suite, names: Sequence[str], launcher: Sequence[str]) -> bool:
    """Prints a summary, and returns whether every test that passes without the launcher passes with it."""
    print(f"{suite.name}: running {len(names)} tests, with logs in {suite.directory}/with", flush=True)
    start = time.monotonic()
    others = {name: result for name, result in run_all(suite, names, launcher).items() if result.verdict != PASSED}
    without = verdicts_without_launcher(suite, others)
    broken = [name for name in others if without[name] == PASSED]
    failing = [name for name in others if without[name] == FAILED]
    if failing:
        print(f"  Tests that fail without the launcher too are listed in {suite.directory}/without.json")
    for name in broken:
        print(f"  {name} PASSES ONLY WITHOUT THE LAUNCHER: {others[name].log}")
    print(f"{suite.name}: {len(names) - len(others)} passed, {len(broken)} pass only without the launcher, "
          f"{len(failing)} fail without it, and {len(others) - len(broken) - len(failing)} skip themselves, "
          f"in {time.monotonic() - start:.0f} s", flush=True)
    # If nothing passes either way, the fault is in the set-up, and nothing has been shown.
    return not broken and len(others) < len(names)
