"""What the studies share. hearth-bench runs the rounds and judges them, and this asks for them and shows the results."""

import concurrent.futures
import dataclasses
import json
import os
import pathlib
import re
import subprocess
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

ROOT = pathlib.Path(__file__).resolve().parents[2]
BENCH = os.environ.get("HEARTH_BENCH", str(ROOT / "build/release/bin/hearth-bench"))
BIN = pathlib.Path(BENCH).parent

Json = dict[str, Any]
Item = TypeVar("Item")
Answer = TypeVar("Answer")

# How `hearth-bench try` reads what `hearth-bench load` prints.
OWN_LOAD = ["--rate", r"^requests/s (.*)", "--p50", r"^p50 (.*)", "--p99", r"^p99 (.*)",
            "--longest-pause", r"^longest pause (.*)"]


@dataclasses.dataclass(frozen=True)
class Row:
    """One comparison, with the words that hearth-bench needs for it."""

    name: str
    words: Sequence[str]
    targets: Sequence[str] = ()
    rounds: int = 6
    most_rounds: int = 24
    in_every_round: bool = False  # An interval of six rounds runs from the worst to the best.

    def arguments(self) -> list[str]:
        return [*self.words, f"--rounds={self.rounds}", f"--most-rounds={self.most_rounds}",
                *(f"--target={target}" for target in self.targets)]


def bench(*arguments: str, **flags: object) -> Json:
    command = [BENCH, *arguments, "--json", *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
    document: Json = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return document


def policy_flags(policies: Iterable[str]) -> list[str]:
    return [f"--policy={policy}" for policy in policies]


def load(protocol: str, connections: int, flags: str = "--warm-up 200ms --duration 400ms") -> str:
    return f"'{BENCH}' load {protocol} --port {{port}} --connections {connections} {flags}"


def contenders(result: Json) -> dict[str, Json]:
    return {each.get("policy") or each["peer"]: each for each in result["policies"] + result.get("peers", [])}


def in_parallel(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(function, items))


def change(new: float, old: float) -> str:
    return f"{new / old - 1:+.0%}" if old else "n/a"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *rows])


def publish(name: str, text: str) -> None:
    """Puts the text in the manual, between the comments `<!-- NAME -->` and `<!-- end -->`."""
    marked = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page, = (page for page in ROOT.glob("docs/**/*.md") if marked.search(page.read_text(encoding="utf-8")))
    page.write_text(marked.sub(lambda _: f"\n{text}\n", page.read_text(encoding="utf-8"), count=1),
                    encoding="utf-8")
