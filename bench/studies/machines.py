"""What the simulated studies share."""

from collections.abc import Iterable

from study import Json, bench, policy_flags

PLACEMENT = ["warm", "visitors", "hog", "skew", "compute", "erratic"]
BASELINES = ["previous-first", "any-idle", "never-migrate"]

# Warm-ups. Homes must learn their move costs, and spread, before the figures settle.
SETTLING = {"shards": "100ms", "fan-out": "100ms"}

# Sapphire Rapids and Zen 3, the shapes of the machines in the published experiments.
TWO_SOCKETS = "pack:2 [numa] l3:1(size=105MiB) l2:56(size=2MiB) core:1 pu:2"
SIXTEEN_LLCS = "pack:2 [numa] l3:8(size=32MiB) l2:8(size=512KiB) core:1 pu:2"


def cores(llcs: int, each: int, threads: int = 1) -> str:
    return f"l3:{llcs}(size=32MiB) l2:{each}(size=512KiB) core:1 pu:{threads}"


def simulate(workload: str, topology: str, policies: Iterable[str], **flags: object) -> list[Json]:
    """Each policy's figures."""
    figures: list[Json] = bench("simulate", workload, *policy_flags(policies), topology=topology, **flags)["policies"]
    return figures
