"""Loads servers under hearth-run for a long time, then restarts them, and watches for hangs and wrong answers."""

import argparse
import concurrent.futures
import contextlib
import functools
import http.client
import os
import pathlib
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import programs
from programs import Failure, Server, free_port, serving, sql
from study import BIN

STALL_S = 30  # without an answer, after which a server has hung
CLIENTS = 64

Start = Callable[[], contextlib.AbstractContextManager[Server]]


class Subject(NamedTuple):
    # Sets up whatever outlives a restart, given the launcher and the server's log.
    set_up: Callable[[Sequence[str], pathlib.Path], contextlib.AbstractContextManager[Start]]
    # Loads the server for some seconds, and returns the number of answers.
    load: Callable[[Server, int], int]
    minutes: float


def expect(answer: object, expected: object) -> None:
    if answer != expected:
        raise Failure(f"The answer was {answer!r:.200}, and not {expected!r:.200}.")


def connect(server: Server) -> socket.socket:
    return socket.create_connection(("127.0.0.1", server.port), STALL_S)


def random_value() -> bytes:
    """Most are small, and a few overflow a socket's buffer."""
    return random.randbytes(int(2 ** random.uniform(0, 19)))


def converse(conversation: Callable[[Server, int], int], server: Server, seconds: int) -> int:
    """Each client holds one conversation after another, on a new connection each time."""
    stop = threading.Event()

    def client(number: int) -> int:
        answers = conversation(server, number)
        while not stop.is_set():
            answers += conversation(server, number)
        return answers

    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, number) for number in range(CLIENTS)]
        try:
            ended, _ = concurrent.futures.wait(clients, seconds, concurrent.futures.FIRST_EXCEPTION)
        finally:
            stop.set()
        try:
            return sum(each.result() for each in ended or clients)
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f"A client got no answer: {error!r}.") from error


def store_and_fetch(server: Server, client: int) -> int:
    rounds = random.randint(1, 100)
    with connect(server) as connection, connection.makefile("rb") as answers:
        for _ in range(rounds):
            value = random_value()
            connection.sendall(b"set key%d 0 0 %d\r\n%b\r\nget key%d\r\n" % (client, len(value), value, client))
            expect(answers.readline(), b"STORED\r\n")
            expect(answers.readline(), b"VALUE key%d 0 %d\r\n" % (client, len(value)))
            expect(answers.read(len(value) + 7), value + b"\r\nEND\r\n")
    return 2 * rounds


def post(server: Server, _client: int) -> int:
    rounds = random.randint(1, 20)
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, STALL_S)) as connection:
        for _ in range(rounds):
            value = random_value()
            connection.request("POST", "/", value)
            expect(connection.getresponse().read(), value[::-1])
    return rounds


def call_grpc(server: Server, seconds: int) -> int:
    """The load checks each answer, and ends only when all have come. So it runs in short rounds."""
    answers = 0.0
    for remaining in range(seconds, 0, -10):
        measured_s = min(remaining, 10) / 1.5  # It warms up for half as long again.
        command = [str(BIN / "grpc_load"), f"--port={server.port}", f"--calls={CLIENTS}",
                   f"--duration-ms={int(1000 * measured_s)}"]
        report = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=10 + STALL_S).stdout
        answers += float(report.split()[1]) * measured_s
    return int(answers)


def transact(server: Server, seconds: int) -> int:
    """A transaction inserts each row that it deletes, so every snapshot of a table has the same ids."""
    tables = [f"sbtest.sbtest{number + 1}" for number in range(programs.TABLES)]

    def commits() -> int:
        return int(sql(server, "SHOW GLOBAL STATUS LIKE 'Com_commit'").split()[1])

    def check_ids(table: str) -> None:
        expect(sql(server, f"SELECT COUNT(*), SUM(id) FROM {table}"),
               f"{programs.ROWS}\t{sum(range(programs.ROWS + 1))}\n")

    command = programs.sysbench(server.port, "--threads=512", f"--time={seconds}", "--verbosity=1", "run")
    committed, progressed = 0, time.monotonic()
    with subprocess.Popen(command) as load:
        try:
            while load.poll() is None:
                check_ids(random.choice(tables))
                if (latest := commits()) > committed:
                    committed, progressed = latest, time.monotonic()
                elif time.monotonic() - progressed > 2 * STALL_S:  # InnoDB lets a wait for a lock take 50 s.
                    raise Failure(f"No transaction was committed for {2 * STALL_S} s.")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    load.wait(5)
        finally:
            load.kill()
    if load.returncode != 0:
        raise Failure(f"sysbench ended with status {load.returncode}.")
    for table in tables:
        check_ids(table)
        expect(sql(server, f"CHECK TABLE {table}"), f"{table}\tcheck\tstatus\tOK\n")
    return commits()


@contextlib.contextmanager
def mariadb(launcher: Sequence[str], log: pathlib.Path) -> Iterator[Start]:
    with programs.fresh_database() as data:
        yield lambda: programs.mariadb_on(data, launcher, log=log)


@contextlib.contextmanager
def stateless(command: Callable[[int], list[str]], status: int, launcher: Sequence[str],
              log: pathlib.Path) -> Iterator[Start]:
    """For a server that runs as `command` on a port, and ends with `status`."""
    def start() -> contextlib.AbstractContextManager[Server]:
        port = free_port()
        return serving([*launcher, *command(port)], port, log, [status])

    yield start


def memcached(port: int) -> list[str]:
    return [str(programs.fetch("memcached") / "bin/memcached"), "--listen=127.0.0.1", f"--port={port}", "--udp-port=0",
            "--memory-limit=1024", "--threads=8", *(["--user=root"] if os.geteuid() == 0 else [])]


def python(port: int) -> list[str]:
    return ["/usr/bin/python3", str(pathlib.Path(__file__).with_name("http_server.py")), str(port)]


def grpc(port: int) -> list[str]:
    return [str(BIN / "grpc_threaded"), f"--port={port}"]


SUBJECTS = {
    "mariadb": Subject(mariadb, transact, 30),
    "memcached": Subject(functools.partial(stateless, memcached, 0), functools.partial(converse, store_and_fetch), 3),
    "python": Subject(functools.partial(stateless, python, 0), functools.partial(converse, post), 3),
    "grpc": Subject(functools.partial(stateless, grpc, -signal.SIGTERM), call_grpc, 3),
}


def serve_once(start: Start, subject: Subject, seconds: int) -> int:
    # The idle connections outlive the server, so that it must stop threads that are waiting to read.
    with contextlib.ExitStack() as idle, start() as server:
        answers = subject.load(server, seconds)
        for _ in range(8):
            idle.enter_context(connect(server))
    return answers


def soak(name: str, launcher: Sequence[str], minutes: float | None, restarts: int) -> bool:
    subject, log = SUBJECTS[name], programs.FETCHED / f"soak-{name}.log"
    seconds = max(1, round(60 * (subject.minutes if minutes is None else minutes)))
    log.write_text("")
    stage = "under load"
    try:
        with subject.set_up(launcher, log) as start:
            print(f"{name}: loading it for {seconds} s", flush=True)
            print(f"{name}: {serve_once(start, subject, seconds)} answers, with no fault", flush=True)
            for number in range(restarts):
                stage = f"in restart {number + 1}"
                serve_once(start, subject, 1)
    except (Failure, subprocess.SubprocessError, ConnectionError, TimeoutError) as error:
        print(f"{name}: FAILED {stage}: {error}\n  Its output, and its stacks if it hung, are in {log}", flush=True)
        return False
    print(f"{name}: {restarts} restarts, with no fault", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__, parents=[programs.launcher_option()])
    parser.add_argument("servers", nargs="*", metavar="SERVER", help=f"any of {', '.join(SUBJECTS)} (default: all)")
    parser.add_argument("--minutes", type=float, metavar="N",
                        help="of load (default: 30 for MariaDB, 3 for the others)")
    parser.add_argument("--restarts", type=int, default=20, metavar="N",
                        help="each with a second of load (default: 20)")
    options = parser.parse_args()
    if unknown := set(options.servers) - set(SUBJECTS):
        parser.error(f"there is no server called {min(unknown)}")
    programs.FETCHED.mkdir(parents=True, exist_ok=True)
    outcomes = [soak(name, [options.launcher], options.minutes, options.restarts)
                for name in options.servers or SUBJECTS]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
