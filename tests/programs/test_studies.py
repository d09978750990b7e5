"""The studies' tables. Takes the directory that holds hearth-bench. Asserts on no speed."""

import json
import os
import pathlib
import subprocess
import sys
import tempfile
import unittest

BIN = pathlib.Path(sys.argv.pop(1))
ROOT = pathlib.Path(__file__).resolve().parents[2]
os.environ["HEARTH_BENCH"] = str(BIN / "hearth-bench")


def measure(*arguments):
    return subprocess.run([sys.executable, "-B", ROOT / "bench/studies/measure.py", *arguments], capture_output=True,
                          text=True, timeout=150, check=False)


class Measure(unittest.TestCase):
    def test_a_row_gives_a_table_a_result_file_and_a_report(self):
        with tempfile.TemporaryDirectory() as directory:
            done = measure("serving", "--only", "sessions, shared, 4", "--rounds=1", "--most-rounds=1", "--keep", directory)
            self.assertRegex(done.stdout, r"\| threads \| [\d.]+ \| [\d.]+ \| [\d.]+ \| throughput ≥ 1.1: not shown \|")
            result, = json.loads((pathlib.Path(directory) / "serving.json").read_text())["results"]
            self.assertEqual(result["workload"], "sessions, shared, 4")
            self.assertIn("is not shown", (pathlib.Path(directory) / "report.html").read_text())

    def test_the_manual_has_a_place_for_each_study_of_this_version(self):
        refusal = measure("nothing").stderr
        names = [*refusal.partition("choose from ")[2].strip().split(", "), "ablation"]
        self.assertGreater(len(names), 10)
        manual = "".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
        for name in names:
            self.assertEqual(manual.count(f"<!-- {name} -->\n"), 0 if name in ("releases", "instructions") else 1, name)

    def test_only_whole_studies_are_published(self):
        self.assertIn("whole studies", measure("--publish", "--only", "xz").stderr)


if __name__ == "__main__":
    unittest.main()
