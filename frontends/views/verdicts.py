"""Verdicts: a counterexample is a table, a tensor in it a heat map, and a value on several devices a grid."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from congrue.engine.verification.verdicts import POISON, Counterexample, Datum, Status, TraceStep, Verdict, counted
from congrue.views.markup import Html, badge, code, folded, join, left_out, listing, note, table, tag

MOST_ROWS, MOST_COLUMNS = 10, 10  # of a heat map; a larger tensor shows the part around the failing element
MOST_DEVICES = 16
MOST_DATA = 24
MOST_PARTS = 12  # before those that passed are folded away

TONES = {Status.PROVED: "good", Status.TESTED: "fair", Status.UNJUDGED: "warn", Status.REFUTED: "bad"}


def verdict_view(verdict: Verdict) -> Html:
    parts = _leaves(verdict)
    if len(parts) <= MOST_PARTS:
        return join(map(part_view, parts))
    counts = Counter(part.status for part in parts)
    failed, passed = [part for part in parts if not part], [part for part in parts if part]
    return join(
        tag("div.headline", [badge(f"{counts[each]:,} {each}", TONES[each]) for each in Status if counts[each]]),
        map(part_view, failed[: 4 * MOST_PARTS]),
        left_out(len(failed) - 4 * MOST_PARTS, "failures", "printing the verdict gives all"),
        folded(f"{len(passed):,} passed", map(part_view, passed)) if passed else None,
    )


def _leaves(verdict: Verdict) -> list[Verdict]:
    return [leaf for part in verdict.parts for leaf in _leaves(part)] or [verdict]


def part_view(verdict: Verdict, *more: Any) -> Html:
    status = badge(verdict.status, TONES[verdict.status])
    headline = tag("div.headline", status, tag("b.name", verdict.subject), tag("span.quiet", verdict.remarks), more)
    found = verdict.counterexample
    return tag("div.verdict", headline, counterexample_view(found) if found else None)


def counterexample_view(found: Counterexample) -> Html:
    width = f", with an index of {found.index_width} bits" if found.index_width else ""
    width += f", with a vscale of {found.vscale}" if found.vscale else ""
    inputs = [[_label(datum), _value(datum, found)] for datum in found.inputs[:MOST_DATA]]
    pairs = list(enumerate(zip_longest(found.source, found.target)))
    pairs = [pair for pair in pairs if pair[0] < MOST_DATA or pair[0] == found.result]
    results = [
        [_label(old or new), *(_value(a, found, b, number == found.result) for a, b in ((old, new), (new, old)))]
        for number, (old, new) in pairs
    ]
    return tag(
        "div.counterexample",
        tag("p", tag("b", found.kind.capitalize(), ": "), found.where, width),
        tag("p", [join(badge(each.replace("`", ""), "warn"), " ") for each in found.labels]) if found.labels else None,
        tag("p", found.parting[:1].upper(), found.parting[1:], ".") if found.parting else None,
        table((), zip(("from", "to"), map(code, found.instance)), "pairs") if found.instance else None,
        tag("div.scrolls", table(("input", "value"), inputs, "data")) if inputs else None,
        left_out(len(found.inputs) - MOST_DATA, "inputs"),
        tag("div.scrolls", table(("output", "source", "target"), results, "data")) if results else None,
        _steps("source", found.source_steps),
        _steps("target", found.target_steps),
        folded("As MLIR", map(listing, found.programs)) if found.programs else None,
        note("Replay: ", tag("code", found.replay)) if found.replay else None,
    )


def _steps(side: str, steps: Sequence[TraceStep]) -> Html | None:
    rows: list[list[Any]] = []
    for step in steps:
        rows += [["", tag("span.quiet", f"… {counted(step.skipped, 'more step')}"), ""]] * bool(step.skipped)
        mark = join(" ", tag("b", "parts here")) if step.is_parting else None
        op = join(code(step.text), mark, [tag("div.quiet", each) for each in step.given])
        rows.append([join(step.place, tag("div.quiet", step.when)), op, code(step.value)])
    return tag("div.scrolls", table(("line", f"in the {side}", "value"), rows, "data")) if rows else None


def _label(datum: Datum) -> Html:
    return join(tag("div", code(datum.name)), tag("div", code(datum.type)))


def _value(datum: Datum | None, found: Counterexample, other: Datum | None = None, is_culprit: bool = False) -> Html:
    if datum is None:
        return badge("undefined", "bad") if found.kind == "undefined behaviour" else badge("none", "plain")
    if 0 in datum.shape:
        return code(datum.spell())
    rival = other if other and other.shape == datum.shape else None
    centre = found.position if len(found.position) == len(datum.shape) else (0,) * len(datum.shape)
    devices = _window(len(datum.devices), found.device, MOST_DEVICES)
    rows = _rows(datum.shape, centre, MOST_ROWS)
    columns = _window(datum.shape[-1], centre[-1], MOST_COLUMNS) if datum.shape else None
    places = [[(*row, column) for column in columns] for row in rows] if columns else [[()]]
    seen = (_at(each, n, place) for each in (datum, rival) if each for n in devices for row in places for place in row)
    scale = max((abs(value) for value in seen if not isinstance(value, str)), default=0) or 1
    is_plain = not datum.shape and len(devices) == 1
    has_axes = len(rows) * len(places[0]) < math.prod(datum.shape) or len(datum.shape) > 2

    def cell(device: int, place: tuple[int, ...]) -> Html:
        value = _at(datum, device, place)
        differs = rival is not None and repr(value) != repr(_at(rival, device, place))
        is_witness = is_culprit and differs and place == found.position and device == found.device % len(datum.devices)
        kind = "poison" if value == POISON else "special" if isinstance(value, str) else ""
        colour = None if kind or is_plain else _colour(value / scale)
        text = value if is_plain or differs or not isinstance(value, float) or len(repr(value)) < 8 else f"{value:.4g}"
        text = f"nan {text}" if str(text).startswith("0x") else text
        mark = "witness" if is_witness else "differs" if differs else ""
        return tag(f"td.{kind}.{mark}", text, style=colour, title=f"{list(place)}: {value}" if place else value)

    def heat_map(device: int) -> Html:
        axis = tag("tr", tag("th"), [tag("th", column) for column in columns or ()]) if has_axes else None
        body = [
            tag("tr", tag("th", ",".join(map(str, row[0][:-1]))) if has_axes else None, [cell(device, p) for p in row])
            for row in places
        ]
        return tag("table.heat", tag("tbody", axis, body))

    if len(datum.devices) == 1:
        return heat_map(0)
    grid = found.grid if len(found.grid) > 1 and math.prod(found.grid) == len(devices) else ()
    across = grid[-1] if grid else max(n for n in range(1, 5) if n * n <= max(2 * len(devices), 4))
    cards = [
        tag(
            f"td.device{'.witness' * (is_culprit and device == found.device)}",
            tag("div.quiet", f"device {device}", f" {_place(device, grid)}" if grid else None),
            heat_map(device),
        )
        for device in devices
    ]
    lines = [tag("tr", cards[start : start + across]) for start in range(0, len(cards), across)]
    return join(tag("table.devices", tag("tbody", lines)), left_out(len(datum.devices) - len(devices), "devices"))


def _window(size: int, centre: int, most: int) -> range:
    start = max(0, min(centre - most // 2, size - most))
    return range(start, min(size, start + most))


def _place(number: int, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(number // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


def _rows(shape: Sequence[int], centre: Sequence[int], most: int) -> list[tuple[int, ...]]:
    """All axes but the last run down the side."""
    leading = shape[:-1]
    middle = sum(index * math.prod(leading[axis + 1 :]) for axis, index in enumerate(centre[:-1]))
    return [_place(number, leading) for number in _window(math.prod(leading), middle, most)]


def _at(datum: Datum, device: int, place: Sequence[int]) -> Any:
    value = datum.devices[device % len(datum.devices)]
    for index in place:
        value = value[index]
    return value


def _colour(share: float) -> str:
    """Translucent, so that it suits a light page and a dark one."""
    return f"background-color:rgba({'59,130,246' if share < 0 else '245,140,30'},{0.08 + 0.47 * abs(share):.2f})"
