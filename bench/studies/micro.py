"""Single operations, as Google Benchmark times them, and the costs of very many fibers."""

import json
import subprocess

from study import BIN, table


def output_of(program: str, *arguments: str) -> str:
    return subprocess.run([BIN / program, *arguments], capture_output=True, text=True, check=True).stdout


def times(program: str) -> str:
    """Medians of seven repetitions, in random order."""
    found = json.loads(output_of(program, "--benchmark_enable_random_interleaving", "--benchmark_repetitions=7",
                                 "--benchmark_min_time=0.05", "--benchmark_format=json"))["benchmarks"]
    return table(["Benchmark", "Time for each"],
                 sorted([f"`{each['run_name'].removesuffix('/real_time')}` {each.get('label', '')}".strip(),
                         f"{each['real_time']:,.0f} ns"]
                        for each in found if each.get("aggregate_name") == "median"))


def scale() -> str:
    return f"```text\n{output_of('scale', '1000000')}```\n"
