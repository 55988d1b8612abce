"""Small charts, drawn without script."""

import math
from collections.abc import Callable, Mapping

from congrue.views.markup import Html, note, short, tag

WIDTH, HEIGHT = 300, 150
LEFT, RIGHT, TOP, BOTTOM = 42, 10, 8, 22
MOST_BARS = 7


def line_chart(title: str, series: Mapping[str, Mapping[int, float]], last: int) -> Html:
    """Values by iteration. The explorer moves the cursor, which `data-step` places."""
    floor, ceiling = _axis([value for values in series.values() for value in values.values()])
    step = (WIDTH - LEFT - RIGHT) / max(last, 1)

    def x(iteration: int) -> float:
        return round(LEFT + iteration * step, 1)

    def y(value: float) -> float:
        return round(HEIGHT - BOTTOM - (value - floor) / (ceiling - floor) * (HEIGHT - TOP - BOTTOM), 1)

    marks = []
    for value in (floor, (floor + ceiling) / 2, ceiling):
        marks.append(tag("line.grid", x1=LEFT, x2=WIDTH - RIGHT, y1=y(value), y2=y(value)))
        marks.append(tag("text", short(value), x=LEFT - 7, y=y(value) + 3.5, text_anchor="end"))
    ticks = range(0, last + 1, math.ceil((last + 1) / 8))
    marks += [tag("text", tick, x=x(tick), y=HEIGHT - 6, text_anchor="middle") for tick in ticks]
    marks.append(tag("line.cursor", x1=LEFT, x2=LEFT, y1=TOP, y2=HEIGHT - BOTTOM, data_step=step))
    for number, values in enumerate(series.values()):
        line = tag("polyline", points=" ".join(f"{x(n)},{y(value)}" for n, value in values.items()))
        dots = [
            tag("circle", tag("title", f"iteration {n}: {value:,.0f}"), cx=x(n), cy=y(value), r=2.5)
            for n, value in values.items()
        ]
        marks.append(tag(f"g.series{number}", line, dots))
    keys = [tag(f"span.series{n}", " ● ", name) for n, name in enumerate(series)] if len(series) > 1 else None
    picture = tag("svg", marks, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=title)
    # A viewer that strips the style sheet strips the drawing too, and would show its labels in a heap.
    return tag("div.plot", tag("div", tag("b", title), keys), picture, style="display:none")


def bar_chart(title: str, amounts: Mapping[str, float], spell: Callable[[float], str]) -> Html:
    ranked = sorted(amounts.items(), key=lambda entry: -entry[1])
    shown = ranked if len(ranked) <= MOST_BARS else ranked[: MOST_BARS - 1]
    most = max(amounts.values(), default=0) or 1

    def bar(label: Html, amount: float, share: float) -> Html:
        return tag("div.bar", label, " ", tag("span", spell(amount)), style=f"--share:{share:.1%}")

    bars = [bar(tag("span.name", name, title=name), amount, amount / most) for name, amount in shown]
    if rest := ranked[len(shown) :]:
        bars.append(bar(tag("span.quiet", f"{len(rest)} others"), sum(amount for _, amount in rest), 0))
    return tag("div.plot", tag("div", tag("b", title)), bars or note("None."))


def _axis(values: list[float]) -> tuple[float, float]:
    """Round ends with a round middle. It starts at 0, unless that would hide the change."""
    low, high = min(values), max(*values, 2)
    low = low if low > 0.75 * high > 100 else 0
    unit = 10 ** math.floor(math.log10(max(high - low, high / 20) / 2))
    steps = (each * unit for each in (1, 2, 3, 4, 5, 6, 8, 10, 20, 50))
    return next((floor, floor + 2 * step) for step in steps if (floor := low // step * step) + 2 * step >= high)
