"""`hearth-bench try` from the command line. Takes the directory that holds it. Asserts on no speed."""

import csv
import html
import json
import os
import pathlib
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import unittest

BENCH = pathlib.Path(sys.argv.pop(1)).resolve() / "hearth-bench"
PYTHON = f"{shlex.quote(sys.executable)} -IS"

# It answers each connection, on a thread, with what it can tell of how it was started.
SERVER = """
import os, socket, sys, threading, time
def answer(peer):
    with peer:
        begun = time.thread_time()
        while time.thread_time() - begun < float(os.environ.get("WORK", 0)):
            pass
        under = "hearth" in os.environ.get("LD_PRELOAD", "")
        policy = os.environ.get("HEARTH_POLICY", "none")
        peer.sendall(f"rate {300 if under else 200} policy {policy} cpus {len(os.sched_getaffinity(0))}\\n".encode())
where = sys.argv[1]
listener = socket.socket(socket.AF_INET if where.isdigit() else socket.AF_UNIX)
if os.path.exists(where):
    os.unlink(where)
listener.bind(("127.0.0.1", int(where)) if where.isdigit() else where)
listener.listen()
while True:
    threading.Thread(target=answer, args=(listener.accept()[0],)).start()
"""

CLIENT = """
import socket, sys
where = sys.argv[1]
with socket.socket(socket.AF_INET if where.isdigit() else socket.AF_UNIX) as peer:
    peer.connect(("127.0.0.1", int(where)) if where.isdigit() else where)
    print(peer.makefile().read())
"""

SERVE = f"{PYTHON} server.py {{port}}"
ASK = f"{PYTHON} client.py {{port}}"


class Case(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory(prefix="hearth try ")
        self.addCleanup(directory.cleanup)
        self.work = pathlib.Path(directory.name).resolve()
        (self.work / "server.py").write_text(SERVER)
        (self.work / "client.py").write_text(CLIENT)

    def tearDown(self):
        self.assertEqual(self.survivors(), [])

    def survivors(self):
        """The processes that run in this test's directory."""
        found = []
        for process in pathlib.Path("/proc").glob("[0-9]*"):
            try:
                if (process / "cwd").readlink() == self.work:
                    found.append((process / "cmdline").read_bytes())
            except OSError:
                pass
        return found

    def start(self, *flags, server=SERVE, load=ASK, rate=r"^rate (\S+)", rounds=1):
        words = [BENCH, "try", "--server", server, "--rounds", str(rounds), *flags]
        words += (["--load", load] if load else []) + (["--rate", rate] if rate else [])
        return subprocess.Popen(words, cwd=self.work, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                                start_new_session=True)

    def finish(self, process, status=0):
        with process:
            try:
                output, errors = process.communicate(timeout=100)
            finally:
                process.kill()
        self.assertEqual(process.returncode, status, errors)
        return output, errors

    def output(self, *flags, **commands):
        return self.finish(self.start(*flags, **commands))[0]

    def result(self, *flags, **commands):
        return json.loads(self.output("--json", *flags, **commands))["results"][0]

    def complaint(self, *flags, status=1, **commands):
        return self.finish(self.start(*flags, **commands), status)[1]

    def until(self, condition):
        while not condition():
            time.sleep(0.01)


class Verdicts(Case):
    def test_a_gain_has_its_interval_and_needs_no_reason(self):
        output = " ".join(self.output("-o", "result.json", rounds=6).split())
        self.assertIn("makes it faster. It had 1.50 times (1.50 to 1.50) the throughput of kernel threads", output)
        self.assertNotIn("--stats", output)
        result = json.loads((self.work / "result.json").read_text())["results"][0]
        self.assertEqual([each["throughput"] for each in result["policies"][0]["rounds"]], [300] * 6)
        self.assertEqual(result["peers"][0]["first_over_this"], {"median": 1.5, "low": 1.5, "high": 1.5})

    def test_a_port_is_not_one_that_the_kernel_gives_out_by_default(self):
        result = self.result(server="echo rate {port}", load=None, rounds=6)
        self.assertLess(max(each["throughput"] for each in result["policies"][0]["rounds"]), 32768)

    def test_rounds_are_doubled_while_a_target_is_undecided(self):
        steady, rising = "echo rate 1${LD_PRELOAD:+0}", "echo >>runs; echo rate $(wc -l <runs)"
        for program, target, outcome, rounds in [(steady, ">=9", "met", 8), (steady, "<=9", "missed", 8),
                                                 (rising, ">=1", "not shown", 11)]:
            result = self.result("--target", f"throughput/threads{target}", "--most-rounds=11", server=program,
                                 load=None, rounds=4)
            self.assertEqual((result["targets"][0]["outcome"], len(result["peers"][0]["rounds"])), (outcome, rounds))

    def test_a_ported_server_runs_as_it_is_beside_its_rivals(self):
        result = self.result("--ported", "--rival", f"original={SERVE}", "--rivals-load", "echo rate 50")
        self.assertEqual([(each.get("policy") or each["peer"], each["throughput"])
                          for each in result["policies"] + result["peers"]], [("hearth", 200), ("original", 50)])

    def test_no_gain_is_explained_also_in_the_report(self):
        output = self.output("-o", "result.json", load=f"{ASK}; echo rate 7")
        self.assertRegex(output, r"(?s)No gain in throughput is shown.*of 2 threads ran as fibers.*little to gain")
        subprocess.run([BENCH, "report", "result.json"], cwd=self.work, check=True, capture_output=True, timeout=100)
        self.assertIn("of 2 threads ran as fibers", (self.work / "report.html").read_text())

    def test_the_reports_of_many_children_do_not_crowd_out_the_servers(self):
        child = f"{PYTHON} -c 'import threading; threading.Thread().start()'"
        statistics = self.result(server=f"for i in $(seq 10); do {child}; done; {SERVE}",
                                 load=f"{ASK}; {ASK}; echo rate 7")["statistics"]
        self.assertRegex(statistics, "(?s)^These are the last 8 of 11 reports.*of 3 threads ran as fibers")

    def test_a_server_that_hearth_did_not_enter_is_named(self):
        self.assertRegex(self.output(server=f"env -i {SERVE}"), "(?s)ran without hearth.*There is no report")

    def test_a_report_that_went_elsewhere_is_not_taken_for_the_shells(self):
        self.assertIn("sends its standard error elsewhere", self.output(server=f"{SERVE} >log 2>&1"))

    def test_contenders_take_turns_and_threads_go_first(self):
        self.output("--policy", "default", "--policy", "never-migrate", "--rival", f"other=HEARTH_POLICY=rival {SERVE}",
                    load=f"{ASK} | tee -a answers", rounds=2)
        answers = [line.split()[3] for line in (self.work / "answers").read_text().splitlines() if line]
        self.assertEqual(answers[:8], ["none", "rival", "default", "never-migrate",
                                       "rival", "default", "never-migrate", "none"])

    def test_cpu_time_is_that_of_all_the_servers_processes_under_the_load_alone(self):
        spin = f"{PYTHON} -c 'import time\nwhile time.process_time() < 0.3: pass'"
        result = self.result("--before", ASK, server=f"export WORK=0.2; ({SERVE} &)", load=f"{spin}; {ASK}", rate=None)
        for entry in result["policies"] + result["peers"]:
            self.assertAlmostEqual(entry["cpu_per_request_ns"] / 1e9, 0.25, delta=0.06)

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "it needs two CPUs")
    def test_split_confines_the_server(self):
        result = self.result("--cpus", "split", rate=r"cpus (\d+)")
        self.assertEqual(result["peers"][0]["throughput"], (len(os.sched_getaffinity(0)) + 1) // 2)

    def test_a_server_may_listen_where_it_likes(self):
        result = self.result(server=f"sleep 0.2; {PYTHON} server.py socket", load=f"{PYTHON} client.py socket")
        self.assertEqual(result["peers"][0]["throughput"], 200)

    def test_a_program_with_no_load_runs_to_its_end(self):
        result = self.result("--took", r"Time: (\S+)", server="echo Time: 0.25", load=None, rate=None)
        self.assertEqual(result["peers"][0]["throughput"], 4)

    def test_users_text_stays_text(self):
        title = '=1+2,"<b>\x1b[2J\n'
        self.assertNotIn("\x1b", self.output("--title", title, "-o", "result.json"))
        subprocess.run([BENCH, "report", "result.json"], cwd=self.work, check=True, capture_output=True, timeout=100)
        page = (self.work / "report.html").read_text()
        self.assertNotIn("<b>", page)
        self.assertIn('=1+2,"<b>', html.unescape(page))
        rows = list(csv.DictReader(self.output("--title", title, "--csv").splitlines(keepends=True)))
        self.assertEqual([(row["workload"], row["contender"]) for row in rows],
                         [("'" + title, "hearth-run"), ("'" + title, "threads")])


class Patterns(Case):
    def figures(self, printed, *flags, rate=r"rate (\S+)"):
        (self.work / "printed").write_bytes(printed)
        return self.result(*flags, server="cat printed", load=None, rate=rate)["peers"][0]

    def test_numbers_are_read_as_tools_print_them(self):
        for printed, rate in [(b"rate 1,234,567.5", 1234567.5), (b"rate 12.5k\r\n", 12500), (b"rate 0.25", 0.25),
                              (b"rate 1\rrate 2\rrate 3e3\r", 3000), (b"\0\xff rate 1 rate 9\n", 9),
                              (b"rate 5\n" + b"noise\n" * 100_000, 5)]:
            self.assertEqual(self.figures(printed)["throughput"], rate, printed[:30])

    def test_a_group_that_stops_short_still_gives_the_whole_number(self):
        for printed, rate in [(b"rate 12,345.5", 12345.5), (b"rate 1.5k", 1500), (b"rate \x1b[32m7\x1b[0m, 8", 7)]:
            found = self.figures(printed + b"\nmedian 72.5us", "--p50", "median ([0-9.]+)", rate="rate ([0-9.]+)")
            self.assertEqual((found["throughput"], found["p50_ns"]), (rate, 72500))

    def test_a_pattern_that_goes_on_past_its_group_is_taken_at_its_word(self):
        self.assertEqual(self.figures(b"950,120", rate=r"^(\d+),")["throughput"], 950)

    def test_writing_to_dev_stderr_loses_nothing(self):
        self.assertEqual(self.result(server="echo rate 5; echo bye >/dev/stderr", load=None)["peers"][0]["throughput"], 5)

    def test_latencies_have_their_own_unit_or_the_given_one(self):
        found = self.figures(b"rate 1 a 1.5ms b 2.5 c 3 s", "--p50", r"a (\S+)", "--p99", r"b (\S+)",
                             "--longest-pause", "c (.*)", "--time-unit", "us")
        self.assertEqual([found[key] for key in ("p50_ns", "p99_ns", "longest_pause_ns")], [1.5e6, 2500, 3e9])

    def test_a_very_long_line_is_no_danger(self):
        self.assertEqual(self.figures(b"x" * 1_000_000 + b"\nrate 5\n", rate=r"^.*rate (\d+)")["throughput"], 5)

    def test_what_is_no_rate_is_refused(self):
        for text, why in [("12,5", "is not a number"), ("many", "is not a number"), ("0.00", "nothing was answered")]:
            self.assertRegex(self.complaint(server=f"echo rate {text}", load=None), f"(?s){why}.*rate {text}")

    def test_a_bad_pattern_is_refused_before_anything_runs(self):
        for pattern, why in [("(", "not a regular expression"), ("[0-9]+", "no parentheses")]:
            self.assertRegex(self.complaint(server="touch ran", rate=pattern, status=2), f"--rate: .*{why}")
        self.assertFalse((self.work / "ran").exists())


class Failures(Case):
    def test_a_server_that_does_not_start(self):
        self.assertRegex(self.complaint(server="echo no such table {port} >&2; exit 3"),
                         "(?s)with threads, the server did not start.*status 3.*no such table")
        self.assertRegex(self.complaint(server="./missing"), "(?s)did not start.*missing: No such file")

    def test_a_server_that_never_listens(self):
        self.assertRegex(self.complaint("--start-limit", "1s", server="echo thinking {port}; sleep 100"),
                         r"(?s)did not listen on port \d+ within 1 s.*thinking")

    def test_a_server_that_dies_under_its_load_is_blamed(self):
        self.assertRegex(self.complaint(server=f"echo $$ >pid; echo up; exec {SERVE}", load="kill -ABRT $(<pid); sleep 100"),
                         "(?s)the server ended under its load.*Aborted.*up")

    def test_so_is_one_whose_script_outlives_it(self):
        self.assertIn("stopped listening", self.complaint(server=f"{SERVE} & echo $! >pid; wait; sleep 100",
                                                          load="kill $(<pid); tail --pid $(<pid) -s0.05 -f /dev/null"))

    def test_a_target_that_cannot_be_judged_is_refused_before_anything_runs(self):
        for target, why in [("throughput/pool>=1", "names no rival; there are threads"), ("p99/threads<=1", "needs --p99")]:
            self.assertIn(why, self.complaint("--target", target, server="touch ran"))
        self.assertFalse((self.work / "ran").exists())

    def test_a_load_that_fails_or_hangs(self):
        self.assertRegex(self.complaint(load="seq 100; exit 4"), r"(?s)the load failed.*status 4.*:\n  81\n.*100\n$")
        self.assertRegex(self.complaint("--load-limit", "1s", load="echo stuck; sleep 100"),
                         "(?s)the load did not end within 1 s.*stuck")

    def test_a_pattern_that_matches_nothing(self):
        self.assertRegex(self.complaint(rate=r"Requests (\d+)"), r"(?s)no line that matches --rate.*rate 200")

    def test_the_rounds_before_a_failure_are_kept(self):
        self.complaint("-o", "result.json", load=f"echo >>runs; (( $(wc -l <runs) < 6 )) && {ASK}", rounds=6)
        document = json.loads((self.work / "result.json").read_text())
        self.assertTrue(document["interrupted"])
        self.assertEqual(len(document["results"][0]["policies"][0]["rounds"]), 2)


class FullDisk(Case):
    """A limit on the size of a file stands in for the end of the disk."""

    FLOOD = "yes | head -c 3000000"

    def start(self, *flags, **commands):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, before[1]))
        try:
            return super().start(*flags, **commands)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    def test_a_server_whose_output_was_lost_gets_a_warning_and_no_false_reason(self):
        result = self.result(server=f"{self.FLOOD}; {SERVE}")
        self.assertIn("With threads, the server printed more than a temporary file had room for.", result["warnings"])
        self.assertIn("The report was lost", result["statistics"])

    def test_a_load_whose_output_was_lost_gives_no_figure(self):
        self.assertIn("the load printed more than", self.complaint(load=f"{ASK}; {self.FLOOD}; echo rate 7"))


class Leftovers(Case):
    STUBBORN = "(trap '' TERM; setsid sleep 100 &)"

    def test_a_daemon_that_ignores_sigterm_is_killed(self):
        result = self.result("--stop-limit", "200ms", server=f"{self.STUBBORN}; {SERVE}")
        self.assertIn("With threads, the server had to be killed 200 ms after SIGTERM (--stop-limit).",
                      result["warnings"])

    def under_way(self):
        process = self.start("--stop-limit", "200ms", server=f"{self.STUBBORN}; {SERVE}",
                             load=f"{self.STUBBORN}; touch loading; sleep 100")
        self.until((self.work / "loading").exists)
        return process

    def test_none_after_ctrl_c(self):
        process = self.under_way()
        os.killpg(process.pid, signal.SIGINT)
        self.assertIn("Interrupted", self.finish(process, 130)[1])

    def test_none_soon_after_hearth_bench_is_killed(self):
        process = self.under_way()
        process.kill()
        self.finish(process, -signal.SIGKILL)
        self.until(lambda: not self.survivors())


if __name__ == "__main__":
    unittest.main()
