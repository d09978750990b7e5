"""Programs that others wrote, under hearth-run and on kernel threads."""

import os
import pathlib
import shlex
import tempfile
from collections.abc import Iterator, Sequence

import programs
from study import BIN, OWN_LOAD, Row, load

CPUS = len(os.sched_getaffinity(0))
SYSBENCH = ["--p99", r"99th percentile: +(\S+)", "--longest-pause", r"max: +(\S+)"]
WRK = ["--rate", r"Requests/sec: +(\S+)", "--p50", r"^ +50% +(\S+)", "--p99", r"^ +99% +(\S+)",
       "--longest-pause", r"Latency +\S+ +\S+ +(\S+)"]


def served(server: str, client: str, *more: str, cpus: str = "split") -> Sequence[str]:
    return ["try", "--server", server, "--load", client, "--cpus", cpus, *more]


def over_threads(least: float) -> list[str]:
    return [f"throughput/threads>={least}"]


def mariadb() -> Iterator[Row]:
    """The latencies are a transaction's. The rate counts queries, since transactions end in waves."""
    with programs.fresh_database() as data:
        server = shlex.join(programs.mariadb_command(data, "{port}"))
        read_in = shlex.join(programs.sysbench("{port}", "--threads=8", "--time=1", "run"))
        for cpus, connections, warm_up in [("split", 64, 2), ("split", 512, 3), ("shared", 64, 2), ("shared", 512, 3)]:
            # A checkpoint reports on the time since the one before, so the second leaves out the warm-up.
            end = warm_up + 2
            sysbench = shlex.join(programs.sysbench("{port}", f"--threads={connections}", f"--time={end + 5}", "run",
                                                    "--percentile=99", f"--report-checkpoints={warm_up},{end}"))
            client = f"sed -n '/FATAL/p; / {end}s ] Checkpoint/,$ {{p; /fairness/q}}' < <({sysbench})"
            targets = (["throughput/its pool>=1.1", "p99/threads<=1"] if (cpus, connections) == ("split", 512)
                       else ["throughput/its pool>=1", *over_threads(1)])
            yield Row(f"MariaDB, {cpus}, {connections}",
                      served(server, client, "--rival", f"its pool={server} --thread-handling=pool-of-threads",
                             "--rate", r"queries: +\d+ +\((\S+)", *SYSBENCH, "--stop-limit=60s",
                             "--before", read_in, cpus=cpus),
                      targets, most_rounds=12)


def examples() -> Iterator[Row]:
    for cpus in ("split", "shared"):
        for connections in (2, 64, 1000):
            yield Row(f"Thrift, {cpus}, {connections}",
                      served(f"'{BIN}/thrift_threaded' --port {{port}}", load("thrift", connections), *OWN_LOAD,
                             "--rival", f"the port='{BIN}/thrift_leaf' --port {{port}} --admission off", cpus=cpus),
                      ["throughput/the port>=0.9"], most_rounds=12)
    for connections in (2, 64, 512):
        yield Row(f"cpp-httplib, split, {connections}",
                  served(f"'{BIN}/httplib_threaded' --port {{port}} --threads {connections}", load("http", connections),
                         *OWN_LOAD), over_threads(1.3))
    yield Row("gRPC, split, 64 calls",
              served(f"'{BIN}/grpc_threaded' --port {{port}}", f"'{BIN}/grpc_load' --port {{port}} --duration-ms 600",
                     *OWN_LOAD), over_threads(1.3))


def web_servers() -> Iterator[Row]:
    usr = programs.fetch("apache2-bin", "varnish")
    with tempfile.TemporaryDirectory() as name:
        directory = pathlib.Path(name)
        directory.chmod(0o755)
        (directory / "page").write_text("a small page\n", encoding="utf-8")
        (directory / "page.vcl").write_text("vcl 4.1; backend b none; sub vcl_recv { return (synth(200)); }",
                                            encoding="utf-8")
        settings = [*(f"LoadModule {module}_module {usr}/lib/apache2/modules/mod_{module}.so"
                      for module in ("mpm_worker", "authz_core")),
                    "Listen 127.0.0.1:{port}", "ServerName localhost", "User nobody", "Group nogroup", "PidFile pid",
                    "ErrorLog /dev/stderr", "DocumentRoot .", "MaxKeepAliveRequests 0", "ServerLimit 1",
                    "StartServers 1", *(f"{limit} 256" for limit in (
                        "ThreadLimit", "ThreadsPerChild", "MaxRequestWorkers", "MaxSpareThreads"))]
        servers = {"Apache httpd": [f"{usr}/sbin/apache2", "-DFOREGROUND", "-d", name, "-f", "/dev/null",
                                    *(word for setting in settings for word in ("-C", setting))],
                   "Varnish": [f"{usr}/sbin/varnishd", "-F", "-jnone", "-Tnone", f"-n{name}/varnish",
                               "-a127.0.0.1:{port}", f"-f{name}/page.vcl", "-pthread_pool_min=150"]}
        page = "http://127.0.0.1:{port}/page"
        for title, server in servers.items():
            yield Row(f"{title}, split, 200",
                      served(shlex.join(server), f"wrk --latency -t{max(CPUS // 2, 1)} -c200 -d2s {page}", *WRK,
                             "--before", f"curl --silent --show-error --fail {page}"))


def others() -> Iterator[Row]:
    usr = programs.fetch("rt-tests", "sysbench", "xz-utils", "memcached", "mariadb-server-core")
    for name, flag in [("sockets", ""), ("pipes", "--pipe")]:
        # hackbench 2.4 refuses some valid command lines that spell -l as --loops.
        yield Row(f"hackbench, {name}", ["try", "--server", f"'{usr}/bin/hackbench' --threads -l100 {flag}",
                                         "--took", r"Time: (\S+)"], over_threads(1.5))
    yield Row("sysbench threads, 64",
              ["try", "--server", f"'{usr}/bin/sysbench' threads --threads=64 --time=1 --percentile=99 run",
               "--rate", r"number of events: +(\d+)", *SYSBENCH], over_threads(10))
    yield Row("xz", ["try", "--server", f"'{usr}/bin/xz' -T{max(CPUS, 2)} -0 <'{usr}/sbin/mariadbd' >/dev/null"],
              over_threads(0.97))
    yield Row("memcached, split, 64",
              served(f"'{usr}/bin/memcached' -l 127.0.0.1 -p {{port}} -u root -t {(CPUS + 1) // 2}",
                     load("memcached", 64), *OWN_LOAD), over_threads(0.97), most_rounds=12)


def rows() -> Iterator[Row]:
    for part in (mariadb, examples, web_servers, others):
        yield from part()
