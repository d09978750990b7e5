"""parallel_for beside oneTBB's. `./dev loops` builds and runs it."""

import json
import pathlib
import subprocess
from collections.abc import Iterator

from findings import Finding, Study, parser_for, ratios, run_chosen
from study import BENCH

RIVALS = ["tbb affinity", "tbb auto", "no Affinity", "one thread"]


def loops(rounds: int) -> Iterator[Finding]:
    command = [str(pathlib.Path(BENCH).with_name("hearth-loops")), str(rounds)]
    shapes: dict[str, dict[str, list[float]]] = json.loads(
        subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    for name, rates in shapes.items():
        figures = {way: [{"throughput": rate} for rate in each] for way, each in rates.items()}
        for rival in RIVALS:
            yield from ratios(name, figures["hearth"], rival, figures[rival], {})


if __name__ == "__main__":
    run_chosen(parser_for(__doc__, rounds=21),
               lambda _: [Study("loops", [loops], [f"throughput over {rival}" for rival in RIVALS])])
