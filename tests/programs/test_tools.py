"""Fibers and threads under gdb, Valgrind and perf. Takes the name of one's class after the directory."""

import pathlib
import re
import resource
import shlex
import tempfile
import unittest

from servers import BIN, ROOT, run

DEBUGGEE = BIN / "debuggee"


class GdbCase(unittest.TestCase):
    def gdb(self, *arguments, first=()):
        commands = [*first, "hearth-fibers", "hearth-bt", "hearth-bt 999", "backtrace"]
        result = run("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-x", ROOT / "tools/hearth_gdb.py",
                     *(f"-ex={command}" for command in commands), *arguments)
        if "ptrace" in result.stderr:
            self.skipTest(result.stderr)
        self.assertIn("no such fiber", result.stderr)
        self.assertNotIn("Python", result.stderr)
        return result.stdout

    def core_of(self, *command):
        most = resource.getrlimit(resource.RLIMIT_CORE)[1]
        if most == 0 or re.search("[|/]", pathlib.Path("/proc/sys/kernel/core_pattern").read_text()):
            self.skipTest("this system puts no core file in a process's directory")
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        run(*command, cwd=directory.name, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (most, most)))
        (core,) = pathlib.Path(directory.name).iterdir()
        return core


class Gdb(GdbCase):
    def check(self, text):
        traces = {re.search("'(.*)'", part)[1]: part for part in text.split("\nfiber ")[1:]}
        self.assertEqual(set(traces), {"parent", "runner", r"child\n$(x)"})
        self.assertRegex(traces[r"child\n$(x)"], r"(?s)waiting for a value from a Channel.*parked_here")
        self.assertRegex(traces["parent"], r"(?s)waiting for fiber.*joining_here")
        self.assertRegex(traces["runner"], r"(?s)running on thread.*running_here")
        self.assertNotIn("parked_here", traces["parent"])
        self.assertRegex(text.splitlines()[-1], "fiber_entry")  # gdb's own backtrace ends there

    def test_shows_fibers_live(self):
        self.check(self.gdb("--args", DEBUGGEE, "trap", first=["run"]))

    def test_shows_a_fiber_that_has_overflowed_its_stack(self):
        self.check(self.gdb("--args", DEBUGGEE, "overflow", first=["run"]))

    def test_shows_fibers_in_a_core_file(self):
        self.check(self.gdb(DEBUGGEE, self.core_of(DEBUGGEE, "trap")))


class GdbOnThreads(GdbCase):
    PROGRAM = BIN / "threaded_debuggee"
    LAUNCHER = ["env", "HEARTH_EAGER=1", BIN / "hearth-run"]
    PLACES = {"reader": "reading_here", "sleeper": "sleeping_here", "awaiter": "awaiting_here"}

    def check(self, text):
        threads, fibers = text.split("\nruntime 1\n")
        for name, place in self.PLACES.items():
            whole_stack = rf"(?s){place}.*thread_begins_here"
            (thread,) = (part for part in threads.split("\nThread ") if place in part)
            self.assertRegex(thread, whole_stack)
            self.assertNotIn("corrupt stack", thread)
            listed, traced = (part for part in ("\n" + fibers).split("\nfiber ") if f"({name})'" in part)
            self.assertRegex(listed, "waiting for (?!its kernel thread)")  # so the wait is on a worker
            self.assertRegex(traced, whole_stack)

    def test_shows_waiting_threads_live(self):
        wrapper = f"set exec-wrapper {shlex.join(map(str, self.LAUNCHER))}"
        self.check(self.gdb(self.PROGRAM, first=[wrapper, "run", "thread apply all bt"]))

    def test_shows_waiting_threads_in_a_core_file(self):
        self.check(self.gdb(self.PROGRAM, self.core_of(*self.LAUNCHER, self.PROGRAM), first=["thread apply all bt"]))


class Valgrind(unittest.TestCase):
    def test_reports_nothing_false(self):
        for program in (DEBUGGEE, BIN / "first"):
            result = run("valgrind", "--error-exitcode=9", "--leak-check=full", program)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertNotIn("switching stacks", result.stderr)

    def test_shows_a_real_fault_down_to_the_fibers_entry(self):
        report = run("valgrind", DEBUGGEE, "overrun").stderr
        self.assertRegex(report, r"(?s)Invalid read.*running_here.*fiber_entry[^\n]*\n[^\n]*Address")


class Perf(unittest.TestCase):
    def test_call_graphs_end_at_the_fibers_entry(self):
        with tempfile.TemporaryDirectory() as directory:
            data = f"{directory}/perf.data"
            recorded = run("perf", "record", "-N", "-e", "cpu-clock:u", "-F", 200, "--call-graph", "dwarf",
                           "-o", data, DEBUGGEE, "compute")
            if recorded.returncode != 0:
                self.skipTest(recorded.stderr)
            samples = run("perf", "script", "-i", data, "-F", "ip,sym", "--no-inline").stdout.split("\n\n")
        outermost = [sample.strip().splitlines()[-1] for sample in samples if "running_here" in sample]
        self.assertTrue(outermost)
        for frame in outermost:
            self.assertIn("fiber_entry", frame)


if __name__ == "__main__":
    unittest.main()
