"""hearth-run as a user meets it. Takes the C++ compiler after the directory."""

import os
import pathlib
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import textwrap
import unittest

from servers import BIN, ROOT

COMPILER = sys.argv.pop(1)
RUN = BIN / "hearth-run"
LIBRARIES = BIN.parent / "lib/hearth"
PRELOAD = LIBRARIES / "libhearth-run.so"
ENVIRONMENT = {"PATH": "/usr/bin:/bin", **{name: value for name, value in os.environ.items() if name == "HEARTH_IO"}}
EAGER = {"HEARTH_EAGER": "1"}  # or how many waits reach a worker would depend on the machine's load
NOBODY = 65534


def setUpModule():
    global WORK, PROGRAM
    directory = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(directory.cleanup)
    WORK = pathlib.Path(directory.name)
    WORK.chmod(0o755)
    PROGRAM = compile_program("launched")


def run(*command, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 60, **options}
    return subprocess.run(command, env={**ENVIRONMENT, **(env or {})}, check=False, **options)


def compile_program(name, *flags):
    """Skips the test if this toolchain lacks what the flags need."""
    command = [COMPILER, "-x", "c", "-pthread", "-Wl,--as-needed", ROOT / "tests/programs/launched.c", *flags]
    result = subprocess.run([*command, "-o", WORK / name], capture_output=True, text=True, check=not flags)
    if result.returncode != 0:
        raise unittest.SkipTest(result.stderr)
    return WORK / name


def write_program(name, content, mode=0o755):
    path = WORK / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    return path


def python(script):
    """A command for the steps that launched.c lacks."""
    start = """
import ctypes, os, resource, signal, sys, threading, time
libc = ctypes.CDLL("libc.so.6")
def in_thread(body=int):
    thread = threading.Thread(target=body)
    thread.start()
    thread.join()
"""
    return [sys.executable, "-c", start + textwrap.dedent(script)]


def copy_hearth(name):
    prefix = WORK / name
    shutil.copytree(LIBRARIES, prefix / "lib/hearth")
    (prefix / "bin").mkdir()
    return pathlib.Path(shutil.copy(RUN, prefix / "bin"))


def environment_of(*command, **options):
    return dict(line.split("=", 1) for line in run(*command, "env", **options).stdout.splitlines())


class Case(unittest.TestCase):
    def check(self, result, status, stdout, stderr=""):
        """`stderr` is a pattern for all of it."""
        self.assertRegex(result.stderr, rf"\A(?:{stderr})\Z")
        self.assertEqual((result.returncode, result.stdout), (status, stdout))

    def check_report(self, result):
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, r"launched \(pid \d+\): \d of 2 threads ran as fibers")


class Becoming(Case):
    def test_prints_nothing_for_a_program_that_works(self):
        self.check(run(RUN, PROGRAM, "sleep", "c11"), 0, "done\n")

    def test_keeps_the_pid_and_the_status(self):
        result = run("sh", "-c", 'echo $$; exec "$0" sh -c \'echo $$; exit 42\'', RUN)
        first, second = result.stdout.split()
        self.assertEqual((result.returncode, first), (42, second))
        self.assertEqual(run(RUN, PROGRAM, "sleep", "SIGTERM").returncode, -signal.SIGTERM)

    def test_leaves_the_programs_arguments_alone(self):
        self.check(run(RUN, "printf", "[%s]", "--stats", "", "a b", "--", "--help"), 0, "[--stats][][a b][--][--help]")
        self.check(run(RUN, "cat", "/proc/self/cmdline"), 0, "cat\0/proc/self/cmdline\0")

    def test_runs_a_program_whose_name_looks_like_an_option(self):
        write_program("--stats", "#!/bin/sh\necho mine\n")
        self.check(run(RUN, "--", "--stats", env={"PATH": str(WORK)}), 0, "mine\n")

    def test_runs_a_script_with_no_first_line_as_env_does(self):
        self.check(run(RUN, write_program("bare", "echo bare\n")), 0, "bare\n")

    def test_adds_only_its_library_to_the_environment(self):
        self.assertEqual(environment_of(RUN), {**ENVIRONMENT, "LD_PRELOAD": str(PRELOAD)})

    def test_keeps_other_preloads_first_and_adds_its_own_once(self):
        found = environment_of(RUN, copy_hearth("another"), RUN, env={"LD_PRELOAD": "libm.so.6 libdl.so.2"})
        self.assertEqual(found["LD_PRELOAD"], f"libm.so.6:libdl.so.2:{PRELOAD}")

    def test_keeps_signals_cpus_and_descriptors(self):
        def prepare():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            os.dup2(1, 9)
            os.close(0)

        for command in (["grep", "-E", "^(Sig[BIC]|Cpus_allowed)", "/proc/self/status"], ["ls", "/proc/self/fd"]):
            options = {"preexec_fn": prepare, "close_fds": False}
            self.check(run(RUN, *command, **options), 0, run("env", *command, **options).stdout)

    def test_has_help_and_a_version(self):
        self.assertRegex(run(RUN, "--help").stdout, r"^usage: hearth-run \[--stats\]")
        version = re.search(r"project\(hearth VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
        self.check(run(RUN, "--version"), 0, f"hearth-run {version}\n")


class Failing(Case):
    def fails(self, status, pattern, *arguments, launcher=RUN, **options):
        self.check(run(launcher, *arguments, **options), status, "", f"hearth-run: .*{pattern}.*\n")

    def test_a_missing_program_is_127(self):
        self.fails(127, '"no-such-program": there is no such program on the PATH', "no-such-program")
        self.fails(127, "No such file", WORK / "absent")
        self.fails(127, '""', "")

    def test_a_missing_interpreter_is_named(self):
        self.fails(127, r'interpreter "/bin/sh\\x0d" does not exist', write_program("dos", "#!/bin/sh\r\n"))
        self.fails(127, 'interpreter "/no/ld.so" does not', compile_program("lost", "-Wl,--dynamic-linker=/no/ld.so"))

    def test_a_program_that_cannot_be_run_is_126(self):
        self.fails(126, "Permission denied", write_program("text", "#!/bin/sh\n", 0o644))
        self.fails(126, "is a directory", WORK)

    def test_a_script_that_is_its_own_interpreter_is_126(self):
        self.fails(126, "Too many levels", write_program("loop", f"#!{WORK}/loop\n"))

    def test_a_bad_command_line_is_125(self):
        self.fails(125, "name a program")
        self.fails(125, "name a program", "--stats", "--")
        self.fails(125, 'no option "--stat"', "--stat", "true")

    def test_a_bad_setting_is_named_and_nothing_runs(self):
        for name in ("HEARTH_WORKERS", "HEARTH_IO", "HEARTH_POLICY", "HEARTH_PIN", "HEARTH_CHECKED", "HEARTH_STATS"):
            self.fails(125, f'{name} is "many"', "echo", "ran", env={name: "many"})

    def test_a_missing_library_is_named(self):
        launcher = copy_hearth("incomplete")
        (WORK / "incomplete/lib/hearth/libhearth-run.so").unlink()
        self.fails(125, "cannot find libhearth-run.so.*/incomplete/lib", "true", launcher=launcher)

    def test_a_path_with_a_colon_is_refused(self):
        self.fails(125, "a:b.*has a ':'", "true", launcher=copy_hearth("a:b"))


class Library(Case):
    def test_is_found_after_a_move_and_through_a_link(self):
        (WORK / "link").symlink_to(copy_hearth("moved"))
        self.assertEqual(environment_of(WORK / "link")["LD_PRELOAD"], str(WORK / "moved/lib/hearth" / PRELOAD.name))
        self.check_report(run(WORK / "link", "--stats", PROGRAM, "sleep"))

    def test_is_found_in_a_path_with_spaces_by_children_too(self):
        launcher = copy_hearth("my programs")
        self.check_report(run(launcher, "--stats", "sh", "-c", 'cd /; "$0" sleep; true', PROGRAM))
        found = environment_of(launcher, launcher, env={"LD_LIBRARY_PATH": "/mine"})
        self.assertEqual(found["LD_LIBRARY_PATH"], f"/mine:{WORK}/my programs/lib/hearth")

    def test_brings_in_nothing_until_the_first_thread(self):
        def files(*command):
            return set(re.findall(r"/\S+", run(*command, "maps").stdout))

        self.assertEqual(files(RUN, PROGRAM) - files(PROGRAM), {str(PRELOAD)})
        for step in ("idle", "c11"):
            self.assertIn(str(LIBRARIES / "libhearth-engine.so"), files(RUN, PROGRAM, step))

    def test_exports_four_names(self):
        names = {line.split()[-1] for line in run("nm", "-D", "--defined-only", PRELOAD).stdout.splitlines()}
        self.assertEqual(names, {"pthread_create", "thrd_create", "clock_gettime", "__asan_default_options"})

    def test_a_program_runs_although_the_engine_cannot_be_loaded(self):
        launcher = copy_hearth("broken")
        (WORK / "broken/lib/hearth/libhearth-engine.so").write_text("damaged")
        self.check(run(launcher, PROGRAM, "idle", "idle"), 0, "done\n",
                   "hearth: this program runs on kernel threads, since hearth could not be loaded: .*engine.so.*\n")


class StandingAside(Case):
    def runs_without(self, reason, *command, launcher=RUN, **options):
        self.check(run(launcher, *command, "idle", "sleep", **options), 0, "done\n", f"hearth.* since {reason}.*\n")

    def test_a_static_program(self):
        for flag in ("-static", "-static-pie"):
            self.runs_without("it is linked statically", compile_program(f"program{flag}", flag))

    def test_a_lack_of_descriptors_or_threads(self):
        self.runs_without("hearth could not start its runtime: cannot", "prlimit", "--nofile=5", PROGRAM)
        huge_stacks = ["prlimit", f"--as={4 << 30}", f"--stack={8 << 30}"]
        result = run(*huge_stacks, RUN, *python("threading.stack_size(1 << 20); in_thread()"))
        self.check(result, 0, "", "hearth.* since hearth could not start a thread of its own: Resource.*\n")

    def test_a_static_interpreter(self):
        static = compile_program("interpreter", "-static")
        inner = write_program("inner", f"#! {static} argument\n")
        for script in (inner, write_program("outer", f"#!{inner}\n"),
                       write_program("by-env", "#!/usr/bin/env interpreter\n")):
            self.runs_without(f'its interpreter "{static}" is linked statically', script, env={"PATH": str(WORK)})

    def test_another_libc(self):
        loader = WORK / "ld-musl.so.1"
        loader.symlink_to(self.loader())
        program = compile_program("musl", f"-Wl,--dynamic-linker={loader}")
        self.runs_without("it uses another C library", program)
        self.assertNotIn(PRELOAD.name, run(RUN, RUN, program, "maps").stdout)

    def test_but_not_the_loader_itself(self):
        self.check_report(run(RUN, "--stats", self.loader(), PROGRAM, "sleep"))

    def loader(self):
        return re.search(r"/\S+/ld-linux\S+", run(PROGRAM, "maps").stdout)[0]

    def test_another_architecture(self):
        content = bytearray(PROGRAM.read_bytes())
        struct.pack_into("H", content, 18, 22)  # e_machine, to S/390
        result = run(RUN, write_program("foreign", bytes(content[:content.index(b"ld-linux") + 64])), cwd=WORK,
                     errors="replace")
        self.assertIn("since it is built for another architecture", result.stderr)

    def test_a_go_program_also_as_a_child(self):
        mark = write_program("mark.c", '__attribute__((section(".go.buildinfo"))) char mark[] = "Go";', 0o644)
        program = compile_program("go", mark)
        self.runs_without("it is a Go program", program)
        self.runs_without("it is a Go program", "sh", "-c", '"$0" "$@"; true', program)

    def test_a_setuid_program_unless_it_is_the_users_own(self):
        program = write_program("setuid", PROGRAM.read_bytes(), 0o4755)
        self.check(run(RUN, program, "idle"), 0, "done\n")
        self.runs_without("it is setuid", program, **self.as_another_user("for-setuid"))

    def test_a_program_with_capabilities(self):
        options = self.as_another_user("for-capabilities")
        program = write_program("capable", PROGRAM.read_bytes())
        bind_service = struct.pack("<5I", 0x02000000, 1 << 10, 0, 0, 0)
        try:
            os.setxattr(program, "security.capability", bind_service)
        except OSError as error:
            self.skipTest(str(error))
        self.runs_without("it has file capabilities", program, **options)

    def as_another_user(self, name):
        if os.getuid() != 0 or os.statvfs(WORK).f_flag & os.ST_NOSUID or \
                "NoNewPrivs:\t1" in pathlib.Path("/proc/self/status").read_text():
            self.skipTest("this needs root, and a system that honours setuid")
        options = {"user": NOBODY, "group": NOBODY}
        launcher = copy_hearth(name)
        if run(launcher, "--version", **options).returncode != 0:
            self.skipTest("another user cannot read this build's shared libraries")
        return {"launcher": launcher, **options}

    def test_sanitized_programs_also_as_children(self):
        for kind in ("address", "leak", "thread"):
            with self.subTest(kind):
                program = compile_program(kind, f"-fsanitize={kind}")
                if run(program, "idle").returncode != 0:
                    self.skipTest("this sanitizer does not work here")
                reason = f"it is built with {kind.title()}Sanitizer"
                self.runs_without(reason, program)
                self.runs_without(reason, "sh", "-c", '"$0" "$@"; exit $?', program)

    def test_a_sanitizer_that_exports_no_name_of_its_own(self):
        self.runs_without("it is built with", compile_program("hidden", "-fsanitize=address", "-static-libasan"))

    def test_a_program_with_its_own_options_for_asan(self):
        self.runs_without(".* AddressSanitizer", compile_program("options", "-fsanitize=address", "-DOWN_ASAN_OPTIONS"))


class Statistics(Case):
    def report(self, *steps, status=0, **options):
        result = run(RUN, "--stats", PROGRAM, *steps, **options)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertEqual(result.stderr.count("hearth:"), 1, result.stderr)
        return result.stderr

    def test_threads_that_wait_ran_on_workers(self):
        report = self.report("sleep", "sleep", "idle", env=EAGER)
        threads, fibers, on_workers, on_kernel_thread, _ = map(int, re.search("sleeper(.*)", report)[1].split())
        self.assertEqual((threads, fibers), (2, 2))
        self.assertLess(on_kernel_thread, on_workers)
        self.assertLessEqual(on_workers + on_kernel_thread, 800)
        self.assertRegex(report, r"(?s)of 4 threads ran as fibers.*Most waits \(\d+%\) ran on workers")

    def test_names_the_call_that_sent_threads_back(self):
        self.assertRegex(self.report("call", env=EAGER), r"(?s)\d+  sigaltstack\(\)\n.*they make system calls")

    def test_causes_are_explained_and_sorted(self):
        report = run(RUN, "--stats", *python("""
            signal.signal(signal.SIGUSR1, lambda *_: None)
            import mmap
            word = ctypes.c_int.from_buffer(mmap.mmap(-1, 4096))
            futex = {"x86_64": 202, "aarch64": 98}[os.uname().machine]
            for _ in range(10):
                time.sleep(0.001)
                in_thread()
                libc.syscall(futex, ctypes.byref(word), 0, 0, ctypes.byref((ctypes.c_long * 2)(0, 1000)))
            main = threading.get_ident()
            def interrupt():
                for _ in range(50):
                    time.sleep(0.002)
                    signal.pthread_kill(main, signal.SIGUSR1)
            in_thread(interrupt)
            """), env=EAGER).stderr
        self.assertIn("rt_sigprocmask(), mostly as a thread ends or starts another\n", report)
        self.assertIn("futex() for a join", report)
        self.assertIn("a signal", report)
        counts = [int(count) for count in re.findall(r"^ +(\d+)  ", report, re.MULTILINE)]
        self.assertEqual(counts, sorted(counts, reverse=True))

    def test_a_few_returns_are_not_blamed(self):
        result = run(RUN, "--stats", *python("""
            in_thread()
            for _ in range(60):
                time.sleep(0.001)
            os.open(sys.executable, os.O_RDONLY)
            reader, writer = os.pipe()
            for _ in range(2000):
                os.write(writer, b"x")
                os.read(reader, 1)
            """))
        self.assertRegex(result.stderr, r"(?s)1  openat\(\).*did not stay on workers\.\n")

    def test_a_thread_that_writes_a_file_does_not_outvote_those_that_wait(self):
        report = run(RUN, "--stats", *python("""
            def log():
                time.sleep(0.001)
                with open(os.devnull, "wb", buffering=0) as file:
                    for _ in range(5000):
                        file.write(b"x")
            in_thread(log)
            in_thread(lambda: [time.sleep(0.0001) for _ in range(1000)])
            """), env=EAGER).stderr
        self.assertIn("ran on workers, which is where hearth can gain", report)

    def test_says_when_threads_end_too_soon(self):
        self.assertIn("Its threads end too soon", self.report(*["idle"] * 200))
        lasting = run(RUN, "--stats", *python("""
            barrier = threading.Barrier(200)
            for _ in range(200):
                threading.Thread(target=barrier.wait).start()
            """))
        self.assertRegex(lasting.stderr, "seldom wait|mostly compute|did not stay|Most waits")

    def test_warns_of_a_loss(self):
        self.assertRegex(self.report("sleep", env=EAGER), "(?s)sleeps on timers, expect more CPU.*can also lose a little")

    def test_counts_threads_that_were_started_past_hearth(self):
        result = run(RUN, "--stats", *python("""
            in_thread()
            for _ in range(5):
                thread = ctypes.c_ulong()
                libc.pthread_create(ctypes.byref(thread), None, libc.usleep, 1000)
                libc.pthread_join(thread, None)
            """), env=EAGER)
        rows = re.findall(r"^  \S.{15} +(\d+) ", result.stderr, re.MULTILINE)
        self.assertGreaterEqual(sum(map(int, rows)), 5, result.stderr)
        self.assertIn(f"of {sum(map(int, rows))} threads", result.stderr)

    def daemons(self):
        """Each leaves a child with a thread and no standard error, which ends with its standard input."""
        for first in ("", "in_thread()"):
            command = python(f"""
                {first}
                if os.fork() == 0:
                    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                    in_thread()
                    sys.stdin.read()
                    print(os.getpid())
                """)
            for shell in ([], ["sh", "-c", '"$@"; true', "sh"]):
                yield [RUN, "--stats", *shell, *command]

    def test_a_daemon_does_not_hold_a_pipe_or_a_socket(self):
        for command in self.daemons():
            for reader, writer in (os.pipe(), [end.detach() for end in socket.socketpair()]):
                with subprocess.Popen(command, env=ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                      stderr=writer) as parent, open(reader) as errors:
                    os.close(writer)
                    self.assertIn("hearth:", run("cat", stdin=errors).stdout)
                    self.assertRegex(parent.communicate()[0], rb"^\d+\n")

    def test_a_daemon_reports_to_a_file(self):
        for command in self.daemons():
            with tempfile.TemporaryFile("a+") as log:
                daemon = run(*command, input="", stderr=log).stdout.strip()
                log.seek(0)
                self.assertIn(f"(pid {daemon}): ", log.read())

    def test_threads_that_seldom_wait(self):
        self.assertRegex(self.report("idle"), "(?s)0 of 2 threads.*seldom wait")

    def test_threads_that_compute(self):
        self.assertIn("mostly compute", self.report("compute"))

    def test_comes_however_the_program_ends(self):
        for end, status in (("return", 0), ("_exit", 7), ("SIGINT", -signal.SIGINT), ("SIGTERM", -signal.SIGTERM)):
            with self.subTest(end):
                options = {"status": status, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
                self.assertIn("sleeper", self.report("sleep", end, **options))
                self.assertIn("started no thread", self.report(end, **options))

    def test_comes_although_stderr_is_closed_or_redirected(self):
        for steps in (["close", "sleep"], ["sleep", "close"], ["redirect", "sleep"], ["fork", "sleep"]):
            with self.subTest(steps):
                self.check_report(run(RUN, "--stats", PROGRAM, *steps))
        self.check_report(run(RUN, "--stats", "sh", "-c", '"$0" redirect sleep; true', PROGRAM))

    def test_never_goes_into_a_file_of_the_programs(self):
        result = run(RUN, "--stats", "sh", "-c", '"$0" replace "$1" idle; exit $?', PROGRAM, WORK / "data")
        self.assertEqual((result.returncode, result.stdout, (WORK / "data").read_text()), (0, "done\n", ""))

    def test_a_reader_that_has_gone_does_not_change_the_status(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.assertEqual(run(RUN, "--stats", PROGRAM, "idle", "_exit", stderr=writer).returncode, 7)

    def test_a_scripts_helpers_are_silent(self):
        script = 'echo $$; ls / | wc >/dev/null; (true); "$0" idle; "$0"; true'
        result = run(RUN, "--stats", "sh", "-c", script, PROGRAM)
        found = re.findall(r"^hearth: (\S+) \(pid (\d+)\)(: 0 of 2| started no)", result.stderr, re.MULTILINE)
        self.assertEqual([(name, words) for name, _, words in found], [("launched", ": 0 of 2"), ("sh", " started no")])
        self.assertEqual(found[1][1], result.stdout.split()[0])

    def test_a_forked_child_reports_only_its_own_threads(self):
        self.assertIn("of 3 threads", self.report("idle", "idle", "fork"))
        both = run(RUN, "--stats", PROGRAM, "idle", "idle", "fork", "idle").stderr
        self.assertEqual(re.findall(r"of (\d) threads", both), ["2", "3"])

    def test_names_are_printed_safely(self):
        report = self.report("name", b"\x1b[2J%n\n\xff\xc3\xa9", "sleep", encoding="utf-8")
        self.assertIn(r"\x1b[2J%n\x0a\xffé", report)

    def test_names_that_find_no_room_are_added_up(self):
        steps = [step for number in range(34) for step in ("name", f"t{number}", "sleep")]
        self.assertRegex(self.report(*steps, env=EAGER), r"(?s)of 35 threads.*\(others\) +[34] .*ran on workers")

    def test_the_variable_asks_for_it_too(self):
        self.check_report(run(RUN, PROGRAM, "sleep", env={"HEARTH_STATS": "1"}))
        self.check(run(RUN, PROGRAM, "sleep", env={"HEARTH_STATS": "off"}), 0, "done\n")


@unittest.skipUnless(shutil.which("gdb"), "this needs gdb")
class Debugging(Case):
    def test_the_kernel_thread_of_a_running_thread_says_so(self):
        source = write_program("stop.c", """
            #include <unistd.h>
            __attribute__((destructor)) static void stop(void) {
              for (int i = 0; i < 100; ++i) usleep(100);
              *(volatile int*)0 = 0;
            }""", 0o644)
        result = run("gdb", "-batch", "-nx", "-ex", f"set exec-wrapper {RUN}", "-ex", "run", "-ex", "thread 1",
                     "-ex", "bt", "--args", compile_program("stop", source), "idle", env=EAGER)
        self.assertRegex(result.stdout, r"in hearth_thread_is_running_on_a_worker \(\).*\n\Z")
        self.assertNotIn("Cannot access memory", result.stderr)


if __name__ == "__main__":
    unittest.main()
