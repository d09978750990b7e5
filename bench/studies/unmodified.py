"""Unmodified programs under hearth-run, beside the same binaries on kernel threads. `./dev unmodified` runs it."""

import abc
import argparse
import contextlib
import dataclasses
import fnmatch
import functools
import json
import math
import pathlib
import re
import resource
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import programs
from findings import Finding, Targets, at_least, at_most, ratios, settle
from ports import BIN, PORTS, Figures
from programs import USR, Failure, Server, on_cpus
from study import interleaved, interval, table
from surges import CPUS, LOADING, SERVING

HEARTH, THREADS, POOL, PORT = "hearth-run", "threads", "its pool", "the port"
PLACES = {"split": (SERVING, LOADING), "shared": (CPUS, CPUS)}  # the program's CPUs, and its load's
TIME_LIMIT = ["timeout", "--foreground", "--kill-after=5", "180"]
Round = Callable[[], Figures]


@dataclasses.dataclass(frozen=True)
class Way:
    command: Sequence[str]
    launcher: Sequence[str] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Row(abc.ABC):
    name: str
    command: Sequence[str]
    least: Mapping[str, float]  # of hearth-run's throughput over each rival's
    rivals: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)  # besides threads
    packages: Sequence[str] = ()
    place: str = "shared"
    seconds: float = 0.2
    rounds: int = 11

    def ways(self, launcher: Sequence[str]) -> dict[str, Way]:
        return {HEARTH: Way(self.command, launcher), THREADS: Way(self.command),
                **{name: Way(command) for name, command in self.rivals.items()}}

    def targets(self, rival: str) -> Targets:
        return {"throughput": at_least(self.least[rival])} if rival in self.least else {}

    def launched(self, way: Way, **fields: int) -> list[str]:
        return [*on_cpus(PLACES[self.place][0]), *way.launcher, *(word.format(**fields) for word in way.command)]

    @abc.abstractmethod
    def ready(self, way: Way) -> contextlib.AbstractContextManager[Round]:
        """Starts whatever lasts for all rounds, and gives the function that runs one."""

    @abc.abstractmethod
    def script(self, way: Way) -> list[str]:
        """The lines that run one round in a shell."""


def output_of(command: Sequence[str], given: bytes = b"") -> bytes:
    return subprocess.run([*TIME_LIMIT, *command], input=given, stdout=subprocess.PIPE, check=True).stdout


def number_after(label: str, report: str) -> float:
    if not (found := re.search(rf"{label}\s*([\d.]+)", report)):
        raise Failure(f"There is no {label!r} in this report:\n{report}")
    return float(found[1])


def in_background(server: Sequence[str], load: str) -> list[str]:
    return [f"{shlex.join(server)} & pid=$!", "sleep 2", load, "kill $pid"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Served(Row):
    """A server, in whose command {port} is filled in, under one of the loads in bench/ports."""

    load: Sequence[str]
    request: bytes = b""

    def loading(self, port: int) -> list[str]:
        return [*on_cpus(PLACES[self.place][1]), *self.load, f"--port={port}",
                f"--duration-ms={math.ceil(self.seconds * 1000)}"]

    @contextlib.contextmanager
    def ready(self, way: Way) -> Iterator[Round]:
        port = programs.free_port()
        with programs.serving(self.launched(way, port=port), port, programs.FETCHED / "unmodified.log",
                              statuses=(0, -signal.SIGTERM)) as server:
            yield lambda: dict(json.loads(output_of([*self.loading(port), f"--pid={server.pid}"], self.request)))

    def script(self, way: Way) -> list[str]:
        port = programs.free_port()
        request = re.sub(rb"[^\w /.:]", lambda byte: b"\\%03o" % ord(byte[0]), self.request).decode()
        load = f"{shlex.join(self.loading(port))} --pid=$pid"
        return in_background(self.launched(way, port=port), f"printf '{request}' | {load}" if request else load)


def sysbench_latencies(report: str) -> Figures:
    return {"p99_ns": number_after("99th percentile:", report) * 1e6,
            "longest_pause_ns": number_after("max:", report) * 1e6}


def cpu_ns_of(pid: int) -> int:
    return time.clock_gettime_ns(~pid << 3 | 2)  # Linux's clock_getcpuclockid(), which Python lacks


@dataclasses.dataclass(frozen=True, kw_only=True)
class Database(Row):
    """MariaDB under sysbench. Its commands hold only the flags to add.

    The latencies are a transaction's. The rate and the CPU time count queries, since hundreds of connections
    begin their transactions together and so finish them in waves.
    """

    connections: int
    warm_up_s: int
    bounds_p99: bool

    def targets(self, rival: str) -> Targets:
        return {**super().targets(rival), "p99_ns": at_most(1) if self.bounds_p99 and rival == THREADS else None}

    def loading(self, server: Server) -> list[str]:
        """A checkpoint reports on the time since the one before, so the second leaves out the warm-up."""
        end = self.warm_up_s + math.ceil(self.seconds)
        return [*on_cpus(PLACES[self.place][1]),
                *programs.sysbench(server, f"--threads={self.connections}", f"--time={end + 1}", "--percentile=99",
                                   f"--report-checkpoints={self.warm_up_s},{end}", "run")]

    def one_round(self, server: Server) -> Figures:
        output, marks = "", []
        with subprocess.Popen([*TIME_LIMIT, *self.loading(server)], stdout=subprocess.PIPE, text=True) as sysbench:
            for line in sysbench.stdout or ():
                output += line
                if "Checkpoint report" in line:
                    marks.append((cpu_ns_of(server.pid), time.monotonic()))
                if len(marks) == 2 and "fairness" in line:
                    sysbench.terminate()
                    break
            else:
                raise Failure(f"sysbench ended early:\n{output}")
        report = output.rpartition("Checkpoint report")[2]
        cpu_ns, seconds = (after - before for before, after in zip(*marks))
        rate = number_after(r"queries:\s*\d+\s*\(", report)
        return {"throughput": rate, "cpu_per_request_ns": cpu_ns / seconds / rate if rate else 0,
                **sysbench_latencies(report)}

    @contextlib.contextmanager
    def ready(self, way: Way) -> Iterator[Round]:
        with programs.mariadb(way.launcher, PLACES[self.place][0], way.command) as server:
            # The first round would otherwise be the only one to read the tables in.
            output_of(programs.sysbench(server, f"--threads={self.connections}", "--time=1", "run"))
            yield functools.partial(self.one_round, server)

    def script(self, way: Way) -> list[str]:
        with programs.fresh_database() as data, programs.mariadb_on(data, flags=way.command) as server:
            command = pathlib.Path(f"/proc/{server.pid}/cmdline").read_text(encoding="utf-8").split("\0")[:-1]
        return [f"mkdir {data.parent} && cp -r {programs.prepared_database()} {data}",
                *in_background(self.launched(Way(command, way.launcher)), shlex.join(self.loading(server))),
                f"wait $pid; rm -r {data.parent}"]


@dataclasses.dataclass(frozen=True)
class Work:
    requests: float
    seconds: float
    latencies: Figures = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Alone(Row):
    """A program that makes its own work. In its command, {length} is the seconds times `scale`.

    Without `work`, which reads the program's own report, the whole run counts as one request.
    """

    work: Callable[[str], Work] | None = None
    scale: int = 1

    def running(self, way: Way) -> list[str]:
        return self.launched(way, length=math.ceil(self.seconds * self.scale))

    def one_round(self, way: Way) -> Figures:
        began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        output = output_of(self.running(way))
        elapsed, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        work = self.work(output.decode()) if self.work else Work(1, elapsed)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return {"throughput": work.requests / work.seconds, "cpu_per_request_ns": cpu * 1e9 / work.requests,
                **work.latencies}

    def ready(self, way: Way) -> contextlib.AbstractContextManager[Round]:
        return contextlib.nullcontext(functools.partial(self.one_round, way))

    def script(self, way: Way) -> list[str]:
        return [shlex.join(self.running(way)) + ("" if self.work else " >/dev/null")]


def hackbench_work(report: str) -> Work:
    """Half of the tasks are senders, and each sends to every receiver in its group."""
    senders, receivers = number_after("==", report) / 2, number_after("using", report) / 2
    return Work(senders * receivers * number_after("will pass", report), number_after("Time:", report))


def sysbench_work(report: str) -> Work:
    return Work(number_after("number of events:", report), number_after("total time:", report),
                sysbench_latencies(report))


def built(program: str, *flags: str) -> list[str]:
    return [str(BIN / program), *flags]


def fetched(program: str, *flags: str) -> list[str]:
    return [str(USR / "bin" / program), *flags]


def port_load(place: str, connections: int, expected: str) -> list[str]:
    return built("port_load", f"--connections={connections}", f"--threads={len(PLACES[place][1])}",
                 f"--expect={expected}")


THRIFT = next(port for port in PORTS if port.name == "thrift")
ROWS: list[Row] = [
    *(Database(name=f"mariadb-{place}-{count}", place=place, connections=count, warm_up_s=warm_up_s, seconds=2,
               rounds=6, command=[], rivals={POOL: ["--thread-handling=pool-of-threads"]},
               least={THREADS: 1, POOL: over_pool}, bounds_p99=(place, count) == ("split", 512))
      for place, count, warm_up_s, over_pool in [("split", 64, 2, 1), ("split", 512, 3, 1.1),
                                                 ("shared", 64, 2, 1), ("shared", 512, 3, 1)]),
    *(Served(name=f"thrift-{place}-{count}", place=place, least={PORT: 0.9},
             command=built("thrift_threaded", "--port={port}"),
             rivals={PORT: built("thrift_leaf", "--port={port}", "--admission=off")},
             load=port_load(place, count, THRIFT.expected), request=THRIFT.request)
      for place in PLACES for count in (2, 64, 1000)),
    *(Served(name=f"httplib-{count}", place="split", least={THREADS: 1.3},
             command=built("httplib_threaded", "--port={port}", f"--threads={count}"),
             load=port_load("split", count, "healthy"), request=b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n")
      for count in (2, 64, 512)),
    Served(name="grpc", place="split", least={THREADS: 1.3}, seconds=0.6,
           command=built("grpc_threaded", "--port={port}"), load=built("grpc_load", "--calls=64")),
    # hackbench 2.4 refuses some valid command lines that spell -l as --loops.
    *(Alone(name=f"hackbench-{name}", least={THREADS: 1.5}, packages=["rt-tests"], seconds=0.5, scale=200,
            command=fetched("hackbench", "--threads", "-l{length}", *flags.split()), work=hackbench_work)
      for name, flags in [("sockets", ""), ("pipes", "--pipe")]),
    Alone(name="sysbench-threads", least={THREADS: 10}, packages=["sysbench"], seconds=1, rounds=9, work=sysbench_work,
          command=fetched("sysbench", "threads", "--threads=64", "--time={length}", "--percentile=99", "run")),
    Alone(name="xz", least={THREADS: 0.97}, packages=["xz-utils", "mariadb-server-core"],
          command=fetched("xz", f"--threads={max(len(CPUS), 2)}", "-0", "--stdout", str(USR / "sbin/mariadbd"))),
    Served(name="memcached", place="split", least={THREADS: 0.97}, packages=["memcached"],
           command=fetched("memcached", "--listen=127.0.0.1", "--port={port}", "--user=root",
                           f"--threads={len(SERVING)}"),
           load=port_load("split", 64, "STORED"), request=b"set key 0 0 5\r\nvalue\r\n"),
]

# The heading of each figure, and what it is divided by.
COLUMNS = {"throughput": ("a second", 1), "p50_ns": ("p50, µs", 1e3), "p99_ns": ("p99, µs", 1e3),
           "longest_pause_ns": ("longest pause, µs", 1e3), "cpu_per_request_ns": ("CPU a request, µs", 1e3)}


def shown(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.2f}"


def measure(row: Row, launcher: Sequence[str], rounds: int) -> Iterator[Finding]:
    """Prints the medians of each way's own figures, and gives hearth-run's over each rival's."""
    with contextlib.ExitStack() as stack:
        figures = interleaved({name: stack.enter_context(row.ready(way)) for name, way in row.ways(launcher).items()},
                              rounds)
    keys = [key for key in COLUMNS if key in figures[HEARTH][0]]
    table([row.name, *(COLUMNS[key][0] for key in keys)],
          [[name, *(shown(statistics.median(each[key] for each in own) / COLUMNS[key][1]) for key in keys)]
           for name, own in figures.items()])
    ours = figures.pop(HEARTH)
    for rival, theirs in figures.items():
        yield from ratios(row.name, ours, rival, theirs, row.targets(rival))


def compare(row: Row, launcher: Sequence[str], most_rounds: int) -> None:
    table([row.name, "median", "95% interval", "rounds", "target", "verdict"],
          [[found.column, shown(statistics.median(found.values)), " to ".join(map(shown, interval(found.values) or ())),
            str(len(found.values)), str(found.target or ""), found.verdict]
           for found in settle(functools.partial(measure, row, launcher), row.rounds, most_rounds)])


def show(row: Row, launcher: Sequence[str]) -> None:
    for name, way in row.ways(launcher).items():
        print(f"# {row.name}, {name}", *row.script(way), sep="\n", end="\n\n")


def rows_named(name: str) -> list[Row]:
    if rows := [row for row in ROWS if any(fnmatch.fnmatch(row.name, pattern) for pattern in (name, f"{name}-*"))]:
        return rows
    raise argparse.ArgumentTypeError(f"there is no row {name}; --help lists them")


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a positive number")
        return value

    return number


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The rows are {', '.join(row.name for row in ROWS)}.")
    parser.add_argument("rows", nargs="*", type=rows_named, default=[ROWS], metavar="ROW",
                        help="a row's name, its first words, or a pattern such as '*-64' (default: all)")
    parser.add_argument("--rounds", type=positive(int), help="an interval takes six (default: the row's own)")
    parser.add_argument("--most-rounds", type=int, default=0, help="go on to so many while a target is undecided")
    parser.add_argument("--seconds", type=positive(float),
                        help="the measured time in a round, which sysbench rounds up and xz ignores")
    parser.add_argument("--launcher", type=shlex.split, default=built("hearth-run"), metavar="PATH",
                        help="what stands before the program, with any flags; `env` measures the noise")
    parser.add_argument("--show", action="store_true", help="print the commands of a round, and measure nothing")
    options = parser.parse_args()
    if not options.show and not (options.launcher and shutil.which(options.launcher[0])):
        parser.error(f"cannot run the launcher {shlex.join(options.launcher)}")

    status = 0
    for listed in (row for rows in options.rows for row in rows):
        row = dataclasses.replace(listed, seconds=options.seconds or listed.seconds,
                                  rounds=options.rounds or listed.rounds)
        try:
            programs.fetch(*row.packages)
            if options.show:
                show(row, options.launcher)
            else:
                compare(row, options.launcher, options.most_rounds)
        except (Failure, subprocess.SubprocessError) as failure:
            print(f"{row.name} failed: {failure}\n", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
