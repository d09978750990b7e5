"""parallel_for beside oneTBB's. `./dev loops` builds and runs it."""

import json
import statistics
import subprocess

from study import ROOT, ratio_text, run_chosen, table

RIVALS = ["tbb affinity", "tbb auto", "no Affinity", "one thread"]


def loops(rounds: int) -> None:
    command = [str(ROOT / "build/release/bin/hearth-loops"), str(rounds)]
    shapes: dict[str, dict[str, list[float]]] = json.loads(
        subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    table(["Data for each worker", "A sweep", *(f"Over {rival}" for rival in RIVALS)],
          [[name, f"{1e6 / statistics.median(rates['hearth']):,.1f} µs",
            *(ratio_text([own / other for own, other in zip(rates["hearth"], rates[rival])]) for rival in RIVALS)]
           for name, rates in shapes.items()])


if __name__ == "__main__":
    run_chosen(__doc__, [loops])
