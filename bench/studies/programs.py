"""Programs that others wrote: unpacking them from Debian's packages, and starting and stopping servers.

A `launcher` is the words that go before a command, such as ["hearth-run"]. It must exec the command, as `env` does.
"""

import argparse
import contextlib
import dataclasses
import fcntl
import os
import pathlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence

from study import ROOT

FETCHED = (ROOT / "build/suites").resolve()
USR = FETCHED / "root/usr"
MARIADB = ("mariadb-server-core", "mariadb-server", "mariadb-client-core", "mariadb-client")
TIMEOUT_S = 120  # for a server to start or to stop
TABLES, ROWS = 4, 50_000


class Failure(Exception):
    """A program hung, crashed or gave a wrong answer."""


@contextlib.contextmanager
def fetching() -> Iterator[None]:
    """Keeps other processes from changing what has been fetched."""
    FETCHED.mkdir(parents=True, exist_ok=True)
    with (FETCHED / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fetch(*packages: str) -> pathlib.Path:
    """Unpacks the packages once, and returns their /usr. Only their libraries are installed, so no service starts."""
    script = 'source scripts/packages.sh; install_libraries_of "$2"; unpack_under "$1" "$2"'
    with fetching():
        for package in packages:
            if not (stamp := USR.parent / f"{package}.unpacked").exists():
                subprocess.run(["bash", "-euc", script, "fetch", USR.parent, package], cwd=ROOT, stdout=sys.stderr,
                               check=True)
                stamp.touch()
    return USR


def launcher_option() -> argparse.ArgumentParser:
    """A parent for a parser. It adds --launcher, whose value is an absolute path."""
    def program(name: str) -> str:
        if not (path := shutil.which(name)):
            raise argparse.ArgumentTypeError(f"there is no program {name}")
        return os.path.abspath(path)

    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--launcher", type=program, default=str(ROOT / "build/release/bin/hearth-run"), metavar="PATH",
                        help="the program to put before each command (default: hearth-run)")
    return parser


def on_cpus(cpus: Sequence[int]) -> list[str]:
    """The words that confine a command to `cpus`, if any are given."""
    return ["taskset", "-c", ",".join(map(str, cpus))] if cpus else []


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclasses.dataclass(frozen=True)
class Server:
    port: int
    pid: int


@contextlib.contextmanager
def serving(command: Sequence[str], port: int, log: pathlib.Path, statuses: Sequence[int] = (0,)) -> Iterator[Server]:
    """Runs a server, from when it listens on `port`. SIGTERM must then end it, with one of `statuses`."""
    with log.open("a") as output, subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command], stdout=output,
                                                   stderr=output, stdin=subprocess.DEVNULL) as process:
        try:
            give_up = time.monotonic() + TIMEOUT_S
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > give_up:
                    raise Failure(f"The server did not start. See {log}")
                time.sleep(0.01)
            yield Server(port, process.pid)
            process.send_signal(signal.SIGTERM)
            try:
                status = process.wait(TIMEOUT_S)
            except subprocess.TimeoutExpired:
                raise Failure(f"The server did not stop within {TIMEOUT_S} s of SIGTERM. See {log}") from None
            if status not in statuses:
                raise Failure(f"The server ended with status {status}. See {log}")
        except (Failure, subprocess.TimeoutExpired):
            if process.poll() is None and shutil.which("gdb"):  # The stacks tell why it hung.
                subprocess.run(["timeout", str(TIMEOUT_S), "gdb", "--batch", "-iex", "set debuginfod enabled off",
                                f"--pid={process.pid}", "-ex", "thread apply all bt"],
                               stdout=output, stderr=output, check=False)
            raise
        finally:
            process.kill()


def sql(server: Server, statements: str) -> str:
    """MariaDB's answer, with a line for each row and tabs between the columns."""
    command = [str(USR / "bin/mariadb"), "--no-defaults", "--host=127.0.0.1", f"--port={server.port}", "--user=root",
               "--batch", "--skip-column-names", f"--execute={statements}"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=TIMEOUT_S).stdout


def sysbench(port: int | str, *arguments: str, test: str = "oltp_read_write") -> list[str]:
    """The command that loads MariaDB, given arguments such as "--threads=64", "--time=10" and "run"."""
    scripts = USR / "share/sysbench"
    return ["env", f"LUA_PATH={scripts}/?.lua", str(USR / "bin/sysbench"), f"{scripts}/{test}.lua",
            "--mysql-host=127.0.0.1", f"--mysql-port={port}", "--mysql-user=root", f"--tables={TABLES}",
            f"--table-size={ROWS}", *arguments]


def mariadb_command(data: pathlib.Path, port: int | str) -> list[str]:
    return [str(USR / "sbin/mariadbd"), "--no-defaults", f"--basedir={USR}", f"--datadir={data}", f"--tmpdir={data}",
            f"--socket={data}/socket", "--bind-address=127.0.0.1", f"--port={port}", "--skip-name-resolve",
            "--max-connections=1100", "--max-prepared-stmt-count=100000", "--innodb-buffer-pool-size=512M",
            "--innodb-flush-log-at-trx-commit=0", *(["--user=root"] if os.geteuid() == 0 else [])]


@contextlib.contextmanager
def mariadb_on(data: pathlib.Path, launcher: Sequence[str] = (),
               log: pathlib.Path = FETCHED / "mariadb.log") -> Iterator[Server]:
    port = free_port()
    with serving([*launcher, *mariadb_command(data, port)], port, log) as server:
        sql(server, "SELECT 1")  # It listens before it is ready.
        yield server


def prepared_database() -> pathlib.Path:
    """A directory with sysbench's tables, which is made once."""
    fetch(*MARIADB, "sysbench")
    prepared, partial = FETCHED / "sbtest", FETCHED / "sbtest.partial"
    with fetching():
        if not prepared.exists():
            shutil.rmtree(partial, ignore_errors=True)
            subprocess.run([USR / "bin/mariadb-install-db", "--no-defaults", f"--basedir={USR}", f"--datadir={partial}",
                            "--auth-root-authentication-method=normal", "--skip-test-db"],
                           stdout=subprocess.DEVNULL, check=True)
            with mariadb_on(partial) as server:
                sql(server, "CREATE DATABASE sbtest")
                subprocess.run(sysbench(server.port, "prepare"), stdout=subprocess.DEVNULL, check=True)
            partial.rename(prepared)
    return prepared


@contextlib.contextmanager
def fresh_database() -> Iterator[pathlib.Path]:
    """A copy of sysbench's tables, in memory so that no disk sets the pace."""
    with tempfile.TemporaryDirectory(prefix="hearth-mariadb-", dir="/dev/shm") as directory:
        yield pathlib.Path(shutil.copytree(prepared_database(), f"{directory}/data"))
