"""What it costs to switch each of the scheduler's rules off, on live servers and in the simulator."""

import argparse
import subprocess
from collections.abc import Sequence

from machines import SETTLING, cores, simulate
from study import BENCH, BIN, OWN_LOAD, Json, bench, change, in_parallel, load, policy_flags, publish, table


def serve(words: str, timing: str = "--warm-up 30ms --duration 70ms") -> list[str]:
    return f"serve {words} {timing}".split()


# Each server's figure, and how to measure it. The client is another process.
SERVERS: dict[str, tuple[str, Sequence[str]]] = {
    "echo, split, 64": ("throughput", serve("--cpus split --connections 64")),
    "echo, shared, 8": ("throughput", serve("--cpus shared --connections 8")),
    "sessions, shared": ("throughput", serve("sessions --cpus shared")),
    "a crowd, split": ("throughput", serve("crowd --cpus split")),
    "shards, shared, 64": ("throughput", serve("shards --cpus shared --connections 64")),
    "Thrift under hearth-run, shared, 64": ("throughput", [
        "try", "--server", f"'{BIN}/thrift_threaded' --port {{port}}", *OWN_LOAD,
        "--load", load("thrift", 64, "--warm-up 60ms --duration 100ms")]),
    "CPU a request at a light load": ("cpu_per_request_ns", serve("--cpus shared --connections 64 --rate 20k")),
    "the same at a middling load, split": ("cpu_per_request_ns", serve("--cpus split --connections 64 --rate 60k")),
    "p99 beside long requests": ("p99_ns", serve("uneven --cpus split --rate 10k", "--warm-up 100ms --duration 150ms")),
}
MACHINE = cores(2, 8, 2)
LOADS = {"warm": 150, "visitors": 86, "hog": 100, "skew": 100, "compute": 150, "mixed": 100, "service": 100,
         "tcp-rr": 100, "schbench": 50, "producer-consumer": 50, "build": 50, "per-request": 150, "fan-out": 100}


def live_cell(ratio: Json | None) -> str:
    """The ratio is the default policy's figure over this one's."""
    if ratio is None:
        return "n/a"
    text = change(1, ratio["median"])
    return f"**{text}**" if ratio["outcome"] in ("better", "worse") else text


def tables(rounds: int) -> str:
    listed = subprocess.run([BENCH, "list"], stdout=subprocess.PIPE, text=True, check=True).stdout
    switches = listed.rpartition("=off")[2].split()
    policies = ["default", *(f"default,{switch}=off" for switch in switches)]

    def live(figure: str, words: Sequence[str]) -> list[str]:
        result, = bench(*words, *policy_flags(policies), rounds=rounds)["results"]
        return [live_cell(other["ratios"].get(figure)) for other in result["policies"][1:]]

    def simulated(workload: str) -> list[str]:
        usual, *others = simulate(workload, MACHINE, policies, load=LOADS[workload], duration="10ms",
                                  warm_up=SETTLING.get(workload, "10ms"))
        return [change(other["throughput"], usual["throughput"]) for other in others]

    names = [f"`{switch}`" for switch in switches]
    return "\n".join([
        table(["Live, without", *SERVERS], zip(names, *(live(*server) for server in SERVERS.values()))),
        table(["Simulated, without", *(f"`{name}`" for name in LOADS)], zip(names, *in_parallel(simulated, LOADS)))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./dev ablation", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--publish", action="store_true", help="rewrite the manual's tables")
    options = parser.parse_args()
    print(text := tables(options.rounds))
    if options.publish:
        publish("ablation", text)
