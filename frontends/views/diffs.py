"""Two programs side by side. Lines are paired with their values' numbers masked, as one removal renumbers the rest."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import NamedTuple

from congrue.views.markup import Html, clipped, highlighted, join, left_out, tag

MOST_COMPARED_LINES = 6000
CONTEXT = 4
ROWS_PER_TABLE = 40  # a browser lays out only the tables that are in view

_VALUE = re.compile(r"%(?!arg\d)[\w.$-]+")
_RESULTS = re.compile(r"\s*%[^=(]*=")


class Line(NamedTuple):
    number: int
    text: str
    marked: Sequence[int] = ()  # the offsets of operands that are now other values


class Row(NamedTuple):
    old: Line | None
    new: Line | None
    is_paired: bool  # the same op, although operands may be marked

    @property
    def is_same(self) -> bool:
        return self.is_paired and self.old is not None and not self.old.marked


def compare(before: Sequence[str], after: Sequence[str]) -> Iterator[Row]:
    masked = [[_VALUE.sub("%", line).strip() for line in lines] for lines in (before, after)]
    # What each name stands for: a pair of lines, a constant's text (constants move), or a line of one side alone.
    meanings: tuple[dict[str, object], dict[str, object]] = {}, {}

    def read(side: int, position: int, identity: object) -> tuple[Line, list[tuple[int, object]]]:
        text = clipped((before, after)[side][position])
        results = found.end() if (found := _RESULTS.match(text)) else 0
        uses = [(use.start(), meanings[side].get(use[0])) for use in _VALUE.finditer(text, results)]
        for place, name in enumerate(_VALUE.findall(text, 0, results)):
            meanings[side][name] = masked[side][position] if ".constant" in text else (identity, place)
        return Line(position + 1, text), uses

    # Constants move to the top, and in a long program one that is paired drags its neighbours out of line.
    matcher = SequenceMatcher(lambda line: len(after) > ROWS_PER_TABLE and ".constant" in line, masked[0], masked[1])
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        for i, j in zip_longest(range(old_start, old_end), range(new_start, new_end)):
            if kind == "equal":
                (old, old_uses), (new, new_uses) = read(0, i, i), read(1, j, i)
                moved = [(a, b) for (a, was), (b, now) in zip(old_uses, new_uses) if was != now]
                yield Row(old._replace(marked=[a for a, _ in moved]), new._replace(marked=[b for _, b in moved]), True)
            else:
                sides = (None if n is None else read(side, n, (side, n))[0] for side, n in enumerate((i, j)))
                yield Row(next(sides), next(sides), False)


def diff_view(before: str, after: str, most_rows: int, remedy: str = "") -> Html:
    old, new = before.rstrip("\n").split("\n"), after.rstrip("\n").split("\n")
    share = min(1, MOST_COMPARED_LINES / max(len(old), len(new)))
    rows = list(compare(old[: round(len(old) * share)], new[: round(len(new) * share)]))
    items: list[Row | int] = []  # a number stands for that many unchanged lines
    for is_same, group in groupby(rows, lambda row: row.is_same):
        run = list(group)
        is_long = is_same and len(run) > 3 * CONTEXT and len(rows) > ROWS_PER_TABLE
        items += [*run[:CONTEXT], len(run) - 2 * CONTEXT, *run[-CONTEXT:]] if is_long else run
    shown = items[:most_rows]
    covered = sum(item if isinstance(item, int) else item.old is not None for item in shown)
    tables = [
        tag("div.rows", tag("table", tag("tbody", map(_row, shown[start : start + ROWS_PER_TABLE]))))
        for start in range(0, len(shown), ROWS_PER_TABLE)
    ]
    return join(
        tag(
            f"div.diff{'.long' * (len(tables) > 2)}",
            tag("div.sides", tag("b", "before"), " ", tag("b", "after")),
            tables,
        ),
        left_out(max(len(old) - covered, len(items) - len(shown)), "lines", remedy),
    )


def _row(row: Row | int) -> Html:
    if isinstance(row, int):
        return tag("tr", tag("td.skipped", f"{row:,} unchanged lines", colspan=4))
    cells = []
    for line, change in ((row.old, "removed"), (row.new, "added")):
        if line is None:
            cells += [tag("td.line.absent"), tag("td.absent")]
            continue
        tone, sign = ("", "") if row.is_paired else (change, "−" if change == "removed" else "+")
        depth = len(line.text) - len(line.text.lstrip(" "))
        text = highlighted(line.text[depth:], [offset - depth for offset in line.marked])
        indent = f"text-align:left;padding-left:{min(depth, 24) + 3}ch"
        cells += [tag(f"td.line.{tone}", line.number, sign), tag(f"td.text.{tone}", text, style=indent)]
    return tag("tr", cells)
