"""Writes results into the performance page, under its own prose, and draws its chart from its tables."""

from __future__ import annotations

import math
import re
from html import escape
from pathlib import Path

from benchmarks.harness import Result

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
HEADER = "| Work | Figure | Rounds | Target | Detail |\n|---|---|---|---|---|"

_WITH_TARGET = re.compile(r"^\| (.+?) \| ([\d.,]+) \| (?:([\d.,]+) to ([\d.,]+))? \| ([≥≤]) ([\d.,]*\d)(.*?) \|", re.M)
_LABELS, _HALF_WIDTH, _ROW = 560, 160, 19
_WIDEST_MARGIN = 4


def record(name: str, results: list[Result]) -> None:
    text = PAGE.read_text(encoding="utf-8")
    table = "\n".join([f"<!-- {name} -->", HEADER, *map(str, results), ""])
    text, found = re.subn(rf"<!-- {name} -->\n(\|.*\n)*", lambda match: table, text)
    text += "" if found else f"\n{table}"
    PAGE.write_text(text, encoding="utf-8")
    PAGE.with_suffix(".svg").write_text(chart(text), encoding="utf-8")


def chart(text: str) -> str:
    """One row for each target: how many times better or worse than it the figure is, on a log scale."""
    rows = _WITH_TARGET.findall(text)
    middle, height = _LABELS + _HALF_WIDTH, (len(rows) + 2) * _ROW
    shapes = [f'<rect width="100%" height="100%" fill="white"/><path d="M{middle} 22V{height}" stroke="#444"/>']
    for label, margin in (("≥ 4× short", 1 / 4), ("2×", 1 / 2), ("target", 1), ("2×", 2), ("≥ 4× better", 4)):
        shapes.append(f'<text x="{_x(margin)}" y="15" text-anchor="middle">{label}</text>')
    for number, (work, figure, lowest, highest, sign, target, missed) in enumerate(rows):
        y, colour = (number + 2) * _ROW, "#c2410c" if missed else "#0f766e"
        dot, *ends = (_x(_margin(each or figure, sign, target)) for each in (figure, lowest, highest))
        label = escape(work.replace("`", ""))
        shapes += [
            f'<text x="{_LABELS - 12}" y="{y + 4}" text-anchor="end">{label[:92]}</text>',
            f'<path d="M{ends[0]} {y}H{ends[1]}" stroke="{colour}" stroke-width="2" opacity=".5"/>',
            f'<circle cx="{dot}" cy="{y}" r="4" fill="{colour}"/>',
        ]
    size = f'width="{middle + _HALF_WIDTH + 40}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def _margin(figure: str, sign: str, target: str) -> float:
    ratio = max(float(figure.replace(",", "")), 1e-9) / float(target.replace(",", ""))
    return ratio if sign == "≥" else 1 / ratio


def _x(margin: float) -> int:
    return round(_LABELS + _HALF_WIDTH * (1 + max(-1, min(1, math.log(margin, _WIDEST_MARGIN)))))
