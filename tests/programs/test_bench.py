"""hearth-bench from the command line. Takes the directory that holds it. Asserts on no speed."""

import json
import os
import pathlib
import subprocess
import sys
import unittest

BENCH = pathlib.Path(sys.argv.pop(1)) / "hearth-bench"
BRIEF = ["--workers", "2", "--rounds", "1", "--duration", "40ms", "--warm-up", "10ms"]


def bench(*arguments):
    return subprocess.run([BENCH, *arguments], capture_output=True, text=True, timeout=100)


class Live(unittest.TestCase):
    def test_runs_every_workload_under_every_policy(self):
        listed = bench("list").stdout.splitlines()
        names = [line.split()[0] for line in listed if "simulated only" not in line]
        document = json.loads(bench("compare", "--json", *BRIEF).stdout)
        self.assertEqual((document["format"], document["simulated"]), (1, False))
        self.assertEqual([result["workload"] for result in document["results"]], names)
        for result in document["results"]:
            policies = {entry["policy"]: entry for entry in result["policies"]}
            self.assertEqual(len(policies), 6)
            self.assertGreater(sum(entry["throughput"] for entry in policies.values()), 0)
            self.assertEqual(policies["never-migrate"]["moved_share"], 0)

    def test_prints_a_table_for_the_policies_named(self):
        result = bench("warm", "--policy", "any-idle", "--policy", "default,handoff=off", *BRIEF)
        for text in ["p99", "moved", "any-idle", "default,handoff=off"]:
            self.assertIn(text, result.stdout)

    def test_refuses_bad_input_with_the_cause(self):
        for arguments, cause in [
            (["run", "lukewarm"], "choose warm, visitors"),
            (["warm", "--policy", "fastest"], "never-migrate"),
            (["warm", "--think", "50"], "such as 50us"),
            (["warm", "--workers", "0"], "1 to 8192"),
            (["warm", "--duration", "0"], "at least 1 ms"),
            (["warm", "--handlers", "100000", "--state", "16MiB"], "memory"),
            (["warm", "--state", "1GiB"], "at most 16 MiB"),
            (["warm", "--topology", "missing.xml"], "No such file"),
        ]:
            result = bench(*arguments)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(cause, result.stderr)


class Simulated(unittest.TestCase):
    MACHINE = ["--topology", "pack:2 l3:2 core:2 pu:2", "--duration", "4ms", "--warm-up", "2ms"]

    def test_is_labelled_and_repeats_exactly_from_a_seed(self):
        def run(*more):
            arguments = ["simulate", "erratic", "--policy", "default", "--handlers", "20"]
            return bench(*arguments, *self.MACHINE, *more).stdout

        self.assertIn("SIMULATED", run())
        self.assertEqual(run("--json"), run("--json"))
        first, second = json.loads(run("--json")), json.loads(run("--json", "--seed", "2"))
        self.assertTrue(first["simulated"])
        self.assertNotEqual(first["throughput"], second["throughput"])
        self.assertLessEqual(first["moved_share"], 1)

    def test_runs_every_workload(self):
        for line in bench("list").stdout.splitlines():
            result = bench("simulate", line.split()[0], "--json", *self.MACHINE)
            for entry in json.loads(result.stdout)["policies"]:
                self.assertGreater(entry["throughput"], 0, line)


class Topology(unittest.TestCase):
    def test_shows_totals_tree_and_workers(self):
        text = bench("topology", "--topology", "pack:2 l3:1 core:2 pu:2", "--workers", "3").stdout
        for part in ["cores: 4", "LLCs: 2", "CPU 4 = worker 2, CPU 5\n", "workers: 3 (as set)"]:
            self.assertIn(part, text)

    def test_names_an_affinity_mask_as_the_reason(self):
        allowed = os.sched_getaffinity(0)
        if len(allowed) < 2:
            self.skipTest("needs two CPUs")
        self.addCleanup(os.sched_setaffinity, 0, allowed)
        os.sched_setaffinity(0, {max(allowed)})
        self.assertIn("the affinity mask allows 1 of", bench("topology").stdout)


if __name__ == "__main__":
    unittest.main()
