"""The studies' verdicts on their targets."""

import sys
import unittest

from servers import ROOT

sys.path.append(str(ROOT / "bench/studies"))

from findings import Finding, at_least, at_most, ratios, settle  # noqa: E402


class Verdicts(unittest.TestCase):
    def test_a_target_is_met_only_if_the_interval_supports_it(self):
        around_two = [1.9, 1.95, 2.1, 2.2, 2.2, 2.3, 2.4]
        for target, verdict in [(at_least(1.9), "met"), (at_least(2), "not shown"), (at_least(2.5), "missed"),
                                (at_most(2.4), "met"), (at_most(2.3), "not shown"), (at_most(1.8), "missed")]:
            self.assertEqual(Finding("a", "speed", around_two, target).verdict, verdict, target)
        self.assertEqual(Finding("a", "speed", [9] * 5, at_least(1)).verdict, "not shown")

    def test_a_round_with_no_answer_meets_no_limit_on_latency(self):
        (found,) = ratios("a", [{"p99_ns": 0}] * 7, "b", [{"p99_ns": 5}] * 7, {"p99_ns": at_most(1)})
        self.assertEqual(found.verdict, "missed")

    def test_only_an_undecided_target_gets_more_rounds(self):
        def measure(rounds):
            yield Finding("a", "speed", [2.0] * rounds, at_least(1))

        for first, total in [(3, 20), (7, 7)]:
            (found,) = settle(measure, first, 20)
            self.assertEqual((len(found.values), found.verdict), (total, "met"))


if __name__ == "__main__":
    unittest.main()
