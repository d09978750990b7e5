"""Runs CPython's tests, named as test_queue.PyQueueTest.test_basic, or lists those in modules after --list.

CPython's own runner gives a verdict on a whole module, so one test that always fails would hide the others.
"""

import faulthandler
import importlib
import sys
import unittest
from collections.abc import Iterable, Iterator


def cases_in(suite: Iterable[object]) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestCase):
            yield test
        elif isinstance(test, unittest.TestSuite):
            yield from cases_in(test)


def load(modules: Iterable[str]) -> dict[str, unittest.TestCase]:
    return {f"{module}.{type(case).__name__}.{case.id().rpartition('.')[2]}": case
            for module in modules
            for case in cases_in(unittest.TestLoader().loadTestsFromModule(importlib.import_module(f"test.{module}")))}


def run(names: list[str]) -> None:
    cases = load({name.partition(".")[0] for name in names})
    for name in names:
        print(f"\n=== {name} started", flush=True)
        result = unittest.TextTestRunner(verbosity=0).run(unittest.TestSuite([cases[name]]))
        verdict = "failed" if not result.wasSuccessful() else "skipped" if result.skipped else "passed"
        print(f"\n=== {name} {verdict}", flush=True)


if __name__ == "__main__":
    faulthandler.enable()
    # With no resource enabled, the tests that need the network skip themselves.
    vars(importlib.import_module("test.support")).update(use_resources=[], verbose=0)
    if sys.argv[1] == "--list":
        print(*load(sys.argv[2:]), sep="\n")
    else:
        run(sys.argv[1:])
