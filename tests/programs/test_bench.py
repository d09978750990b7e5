"""hearth-bench from the command line. Takes the directory that holds it. Asserts on no speed."""

import csv
import html.parser
import json
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import unittest
import unittest.mock

BENCH = pathlib.Path(sys.argv.pop(1)) / "hearth-bench"
BRIEF = ["--workers", "2", "--rounds", "1", "--duration", "40ms", "--warm-up", "10ms"]


def bench(*arguments):
    return subprocess.run([BENCH, *arguments], capture_output=True, text=True, timeout=100)


def listed(section):
    lines = bench("list").stdout.split("\n\n")[section].splitlines()[1:]
    return {line.split()[0]: line for line in lines}


def results(*arguments):
    return json.loads(bench("compare", "--json", *BRIEF, *arguments).stdout)["results"]


def served(*arguments):
    done = bench("serve", "--json", "--cpus", "shared", "--connections", "3", "--rounds", "1", *arguments)
    return json.loads(done.stdout)["results"]


class Serve(unittest.TestCase):
    def test_every_server_answers_every_shape(self):
        found = served("echo", "shards", "--peer", "all", "--reads", "exact")
        found += served("shards", "--io", "epoll")
        found += served("--rate", "2k,10%", "--peer", "threads")
        self.assertEqual([result["workload"].split()[1] for result in found],
                         ["echo,", "shards", "shards", "echo,", "echo,"])
        for result in found:
            for entry in result["policies"] + result["peers"]:
                self.assertGreater(entry["throughput"], 0, result["workload"])
            for why in result.get("skipped", {}).values():
                self.assertRegex(why, "not built|nothing to place" if "echo" in result["workload"] else "does not serve")
        self.assertLess(found[-2]["policies"][0]["throughput"], 4000)

    def test_threads_do_the_work_of_sessions_too_and_a_bare_loop_is_skipped(self):
        found = served("sessions", "crowd", "uneven", "--peer", "threads,bare-epoll,pthreads")
        self.assertEqual(found[1]["shape"]["state_bytes"] // found[0]["shape"]["state_bytes"], 4)
        self.assertEqual([len(result.get("walks", [])) for result in found], [1, 1, 0])
        for result in found:
            self.assertGreater(result["peers"][0]["throughput"], 0)
            self.assertEqual(result["skipped"], {"bare-epoll": "it does not serve this traffic",
                                                 "pthreads": "it runs only in `compare`"})

    def test_writes_a_row_for_each_server_as_csv(self):
        done = bench("serve", "--csv", "--cpus", "shared", "--connections", "2", "--rounds", "1", "--peer", "threads")
        rows = list(csv.DictReader(done.stdout.splitlines()))
        self.assertEqual([row["contender"] for row in rows], ["default", "threads"])
        self.assertGreater(min(float(row["throughput"]) for row in rows), 0)

    def test_a_wrong_answer_is_named_and_not_counted(self):
        with tempfile.TemporaryDirectory() as directory:
            liar = pathlib.Path(directory) / "liar"
            liar.write_text(f"#!{sys.executable}\nimport socket, sys\n"
                            "listener = socket.socket(fileno=3)\npeer, _ = listener.accept()\n"
                            "peer.sendall(peer.recv(999)[:-1] + b'??')\nsys.stdin.read()\n")
            liar.chmod(0o755)
            (result,) = served("--against", liar)
        self.assertEqual(list(result["skipped"].values()), ["it gave a wrong answer"])

    def test_a_server_that_fails_is_quoted(self):
        with tempfile.TemporaryDirectory() as directory:
            broken = pathlib.Path(directory) / "broken"
            broken.write_text("#!/bin/sh\necho no such library >&2\nexit 1\n")
            broken.chmod(0o755)
            (result,) = served("--against", broken)
        self.assertEqual(list(result["skipped"].values()), ['it failed, saying "no such library"'])

    def test_refuses_what_it_cannot_run_and_says_why(self):
        for arguments, cause in [(["chatty"], "choose echo"), (["--connections", "0"], "from 1 to"),
                                 (["--reads", "all"], "choose roomy"), (["--rate", "0%"], "from 1% to"),
                                 (["crowd", "--state", "256MiB"], "at most 1 GiB")]:
            done = bench("serve", *arguments)
            self.assertNotEqual(done.returncode, 0)
            self.assertRegex(done.stderr, cause)


class Demo(unittest.TestCase):
    def test_measures_placement_and_a_server_and_ends_in_sentences(self):
        with tempfile.TemporaryDirectory() as directory:
            saved = pathlib.Path(directory) / "demo.json"
            done = bench("demo", "--time", "1ms", "-o", saved)
            found = json.loads(saved.read_text())["results"]
        self.assertRegex(done.stdout, r"(?s)On this machine.*- .*- No answer: there was time for only 1 round")
        self.assertEqual([[peer["peer"] for peer in result["peers"]] for result in found],
                         [["pthreads"], ["threads", "bare-epoll"]])


class Warnings(unittest.TestCase):
    def test_go_to_standard_error_and_into_the_file(self):
        workers = str(len(os.sched_getaffinity(0)) + 1)
        done = bench("warm", "--json", "--workers", workers, "--rate", "900M", *BRIEF[2:])
        for text in [done.stderr, " ".join(json.loads(done.stdout)["results"][0]["warnings"])]:
            self.assertRegex(text, "(?s)more workers.*rate was not reached")

    def test_name_other_load(self):
        allowed = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, allowed)
        os.sched_setaffinity(0, {max(allowed)})
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
            try:
                self.assertIn("Other processes used", bench("compute", "--think", "10ms", "--rounds", "1", "--duration", "1s").stdout)
            finally:
                hog.kill()


class Live(unittest.TestCase):
    def test_runs_every_workload_on_hearth_and_on_each_peer_that_is_built(self):
        found = results("--policy", "default", "--peer", "all", "--handlers", "2", "--state", "16KiB")
        self.assertEqual([result["workload"] for result in found],
                         [name for name, line in listed(0).items() if "simulated only" not in line])
        for result in found:
            entries = result["policies"] + result.get("peers", [])
            self.assertEqual(len(entries) + len(result.get("skipped", {})),
                             1 + sum("in compare" in line for line in listed(1).values()))
            self.assertGreater(sum(e["throughput"] for e in entries), 0)
            for why in result.get("skipped", {}).values():
                self.assertRegex(why, "not built|no I/O|only hearth|by hand")

    def test_counts_where_wakeups_went_under_every_policy(self):
        # A spare, which a slow build may call, counts as near the first LLC.
        with unittest.mock.patch.dict(os.environ, HEARTH_SPARE_THREADS="0"):
            (result,) = results("warm", "--topology", "l3:2 core:1 pu:1")
        policies = {entry["policy"]: entry for entry in result["policies"]}
        self.assertEqual(len(policies), 6)
        self.assertEqual(policies["never-migrate"]["moved_share"], 0)
        for entry in policies.values():
            counters = entry["counters"]
            self.assertEqual(counters["moves"], {"sibling": 0, "same_llc": 0, "farther": counters["moved"]})
            mapped = sum(move["count"] for move in entry.get("migrations", []))
            self.assertAlmostEqual(mapped, counters["moved"], delta=0.5 * mapped + 500)

    def test_sweeps_and_offers_an_open_loop_as_csv(self):
        text = bench("tcp-rr", "--sweep", "rate=50,2k", "--policy", "default,spin=off", "--csv", *BRIEF).stdout
        slow, fast = csv.DictReader(text.splitlines())
        self.assertEqual((slow["contender"], slow["sweep_value"], fast["sweep_value"]),
                         ("default,spin=off", "50", "2000"))
        self.assertLess(float(slow["throughput"]), 1000)

    def test_ctrl_c_keeps_what_finished(self):
        command = [BENCH, "run", "compute", "--sweep", "handlers=1,2", "--rounds", "40", "--json"]
        command += ["--duration", "20ms", "--warm-up", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
            self.assertIn("handlers 1", run.stderr.readline())
            self.assertIn("handlers 2", run.stderr.readline())
            run.send_signal(signal.SIGINT)
            document = json.loads(run.stdout.read())
        self.assertEqual((run.returncode, document["interrupted"]), (130, True))
        self.assertEqual(len(document["results"][0]["policies"][0]["rounds"]), 40)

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
            (["warm", "--state", "1GiB"], "at most 256 MiB"),
            (["shards", "--rate", "5k"], "no open loop"),
            (["warm", "--sweep", "colour"], "choose handlers"),
            (["warm", "--sweep", "think=5us,soon"], "such as 50us"),
            (["warm", "--peer", "erlang"], "choose pthreads, boost-fiber"),
            (["warm", "--target", "speed>1"], "is not like throughput/threads>=1.3"),
            (["warm", "--target", "cpu/go<=1"], "cpu/go<=1 names no rival"),
            (["warm", "--output", "/nowhere/at/all.json"], "No such file"),
            (["warm", "--topology", "missing.xml"], "No such file"),
        ]:
            result = bench(*arguments)
            self.assertNotEqual(result.returncode, 0)
            self.assertIn(cause, result.stderr)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


class Report(unittest.TestCase):
    SAVED = pathlib.Path(__file__).with_name("format-1.json")

    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = pathlib.Path(directory.name)
        self.page = self.directory / "page.html"

    def report(self, content):
        (self.directory / "in.json").write_bytes(content)
        return bench("report", self.directory / "in.json", "-o", self.page)

    def test_draws_every_plot_from_a_new_run_and_a_simulated_one(self):
        live, modelled = self.directory / "live.json", self.directory / "modelled.json"
        bench("warm", "--policy=default", "--policy=any-idle", "--sweep=handlers=3,5", *BRIEF, "-o", live,
              "--trace", self.directory)
        modelled.write_text(bench("simulate", "warm", "--json", *Simulated.MACHINE).stdout)
        self.assertEqual(bench("report", live, modelled, "-o", self.page).returncode, 0)
        self.assertRegex(Page(self.page.read_text()).text, r"(?s)default had [\d.]+ times the throughput.*warm \(simulated\)")
        traces = [json.loads(file.read_text()) for file in self.directory.glob("*.trace.json")]
        self.assertEqual([bool(trace["traceEvents"]) for trace in traces], [True] * 4)

    def test_opens_a_file_of_the_first_format_however_it_was_saved(self):
        text = self.SAVED.read_text()
        for content in [text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16")]:
            self.assertEqual(self.report(content).returncode, 0)
            for plot in ["times faster", ": latency", "p99 latency", "from row to column", "a dot where"]:
                self.assertIn(plot, Page(self.page.read_text()).text)

    def test_leads_with_the_verdict_and_explains_each_plot(self):
        document = json.loads(self.SAVED.read_text())
        document["results"] = document["results"][:1]
        first, other = document["results"][0]["policies"]
        other["rounds"] = other["rounds"][:1] * 7
        first["rounds"] = [{**each, "p50_ns": 4 * each["p50_ns"]} for each in other["rounds"]]
        self.assertEqual(self.report(json.dumps(document).encode()).returncode, 0)
        page = self.page.read_text()
        self.assertIn("default is behind: worse in p50 latency", page[:page.index("<svg")])
        self.assertEqual(page.count("<svg"), page.count("<figcaption>"))
        self.assertNotIn("hardware_threads", page)

    def test_names_stay_text(self):
        name = """</title></svg><script>alert("x" & 'é')</script><a onclick="x">"""
        text = self.SAVED.read_text()
        for plain in ["previous-first", "warm", "handlers 3"]:
            text = text.replace(f'"{plain}"', json.dumps(name))
        self.assertEqual(self.report(text.encode()).returncode, 0)
        page = Page(self.page.read_text())
        self.assertIn(name, page.text)
        self.assertFalse(page.tags & {"script", "a", "onclick", "src", "href"})

    def test_refuses_a_broken_file_with_the_cause_and_writes_nothing(self):
        text = json.dumps(json.loads(self.SAVED.read_text()))
        for content, cause in [
            ("", "it is empty"),
            (text[:500], "not JSON"),
            ("[" * 100_000, "nested too deeply"),
            ("workload,sweep_parameter\n", "it is CSV"),
            ("[]", "not an object"),
            (text.replace('"format": 1', '"format": 2'), "it has format 2"),
            (text.replace('"p99_ns"', '"p98_ns"'), "results[0].policies[0].rounds[0].p99_ns is missing"),
            (text.replace('"workers": 2', '"workers": -2'), "shape.workers is not a number"),
            (text.replace('"to": 1', '"to": 7'), "to is not a number from 0 to 1"),
        ]:
            result = self.report(content.encode())
            self.assertEqual(result.returncode, 1)
            self.assertIn("in.json: ", result.stderr)
            self.assertIn(cause, result.stderr)
            self.assertFalse(self.page.exists())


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

    def test_repeats_the_first_policy_at_the_top_level(self):
        document = json.loads(bench("simulate", "shards", "--access", "read", "--json", *self.MACHINE).stdout)
        first = document["policies"][0]
        self.assertEqual({key: document[key] for key in first}, first)
        self.assertEqual((document["workload"], document["topology"], document["shape"]["workers"]),
                         ("shards read", self.MACHINE[1], 16))
        self.assertEqual(list(first["each_wakeup"]), ["scheduler_ns", "sharing_ns", "waking_ns", "spinning_ns"])

    def test_runs_every_workload(self):
        for line in listed(0).values():
            result = bench("simulate", line.split()[0], "--json", *self.MACHINE)
            for entry in json.loads(result.stdout)["policies"]:
                self.assertGreater(entry["throughput"], 0, line)

    def test_repeats_the_sis_cache_experiment_and_names_an_unknown_condition(self):
        brief = ["sis-cache", "--pairs", "16", *self.MACHINE[:2], "--duration", "4ms"]
        self.assertIn("SIMULATED", bench(*brief).stdout)
        found = json.loads(bench(*brief, "--json", "--without", "pull").stdout)
        self.assertGreater(min(found[side]["throughput"] for side in ("with", "without")), 0)
        self.assertIn("scan-limit", bench(*brief, "--without", "luck").stderr)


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
