"""Draws ratios and their intervals with gnuplot: a row for each case, and a panel for each comparison."""

import dataclasses
import pathlib
import subprocess
from collections.abc import Iterator, Sequence

COLOURS = {"met": "#0072b2", "missed": "#d55e00", "not shown": "#999999", "": "#222222"}
ROW, PANEL, GAP, ABOVE, BELOW = 17, 132, 14, 62, 40  # pixels


@dataclasses.dataclass(frozen=True)
class Mark:
    case: str
    column: str
    median: float
    bounds: tuple[float, float] | None
    target: float | None = None
    verdict: str = ""


def title_lines(column: str) -> list[str]:
    return column.replace(" over ", "\nover ").splitlines()


def panel(marks: Sequence[Mark], cases: Sequence[str]) -> Iterator[str]:
    middles = [1, *(mark.median for mark in marks), *(mark.target or 1 for mark in marks)]
    least, most = max(min(middles), 0.02) / 1.3, min(max(middles), 50) * 1.3
    ticks = ("0.8, 1, 1.25, 1.6" if most < 2.4 * least else "0.5, 0.7, 1, 1.5, 2, 3" if most < 4.5 * least
             else "0.2, 0.5, 1, 2, 5" if most < 16 * least else "0.03, 0.1, 0.3, 1, 3, 10, 30")
    title = "\\n".join(title_lines(marks[0].column))
    yield f'unset arrow; unset object; set title "{title}" offset 0, -0.7; set xrange [{least}:{most}]; set xtics ({ticks})'
    yield "set arrow from 1, graph 0 to 1, graph 1 nohead lc '#222222'"
    for mark in marks:
        y, colour = cases.index(mark.case), COLOURS[mark.verdict]
        if mark.bounds:
            low, high = (min(max(end, least), most) for end in mark.bounds)
            yield f"set arrow from {low}, {y} to {high}, {y} nohead lw 2 lc '{colour}'"
        if mark.target:
            yield f"set arrow from {mark.target}, {y - 0.35} to {mark.target}, {y + 0.35} nohead lw 2 lc '#009e73'"
    yield "plot '-' using 1:2:3 with points pt 7 ps 0.7 lc rgb variable"
    yield from (f"{min(max(m.median, least), most)} {cases.index(m.case)} 0x{COLOURS[m.verdict][1:]}" for m in marks)
    yield "e"


def draw(marks: Sequence[Mark], columns: Sequence[str], file: pathlib.Path) -> None:
    if not marks:
        return
    cases = list(dict.fromkeys(mark.case for mark in marks))
    panels = [chosen for column in columns if (chosen := [mark for mark in marks if mark.column == column])]
    left = 20 + 7 * max(map(len, cases))
    titles = [line for column in columns for line in title_lines(column)]
    each = max(PANEL, 330 // len(panels), 6 * max(map(len, titles)) + 10)
    width, height = left + len(panels) * (each + GAP), ABOVE + ROW * len(cases) + BELOW
    labels = ", ".join(f'"{case.replace("%", "%%")}" {y}' for y, case in enumerate(cases))  # each is a format
    script = [f"set terminal svg size {width}, {height} font 'sans-serif,12' noenhanced background 'white'",
              f"set multiplot; unset key; set border 1; set logscale x; set yrange [{len(cases) - 0.5}:-0.5]",
              f"set tmargin at screen {1 - (ABOVE - 16) / height}; set bmargin at screen {(BELOW + 16) / height}",
              f"set tics nomirror scale 0; set ytics ({labels}); set grid lt 1 lc '#e8e8e8'"]
    if any(mark.target for mark in marks):
        keys = [("| target", "#009e73"), *((f"● {name}", colour) for name, colour in COLOURS.items() if name)]
        script += [f"set label '{text}' at screen {(12 + 80 * i) / width}, {14 / height} textcolor '{colour}'"
                   for i, (text, colour) in enumerate(keys)]
    for i, chosen in enumerate(panels):
        begin = left + i * (each + GAP)
        script += [f"set lmargin at screen {begin / width}; set rmargin at screen {(begin + each) / width}",
                   *panel(chosen, cases), f"unset label; set ytics 0, 1, {len(cases)} format ''"]
    drawn = subprocess.run(["gnuplot"], input="\n".join(script), stdout=subprocess.PIPE, encoding="utf-8", check=True)
    file.write_text(drawn.stdout, encoding="utf-8")
