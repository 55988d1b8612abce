"""HTML in which a plain string is always text: only an `Html` is taken as markup."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

LONGEST_LINE = 500  # characters; a weight's literal can have millions

_TOKENS = re.compile(
    r"""(?P<comment>//.*|(?<!\S)\#\ .*)
    |(?P<op>"[a-z_]\w*\.[\w.]+"(?=\()|\b[a-z_]\w+\.[a-z_][\w.]*|\b(?:const|array|result)(?=\())
    |(?P<string>"(?:[^"\\\n]|\\.)*")
    |(?P<symbol>@(?:"(?:[^"\\\n]|\\.)*"|[\w.$-]+))
    |(?P<value>[%^][\w.$-]+(?:\#\d+)?|\bv\d+\b)
    |(?P<type>\b(?:tensor|memref|vector|complex)<[^<>\n]*>|\b(?:[su]?i\d+|b?f\d+\w*|index)\b|![\w.]+)
    |(?P<keyword><=>|=>|==|\b(?:rule|if|where|for|in|needs|eager|shortens|example|let|def|and|or|not|module|return)\b)
    |(?P<number>(?<![\w.])-?(?:0x[\dA-Fa-f]+|\d+(?:\.\d*)?(?:[eE][+-]?\d+)?|inf\b|nan\b))""",
    re.VERBOSE,
)


class Html(str):
    """Markup that is safe as it stands."""


def join(*children: Any) -> Html:
    """Children are text, markup, iterables of either, or None."""
    return Html("".join(_pieces(children)))


def _pieces(children: Iterable[Any]) -> Iterator[str]:
    for child in children:
        if isinstance(child, Html):
            yield child
        elif isinstance(child, str | int | float):
            yield escape(str(child), quote=False)
        elif child is not None:
            yield from _pieces(child)


def tag(selector: str, /, *children: Any, **attributes: Any) -> Html:
    """`tag("td.old.wide", …, data_row=1)`. Classes get a prefix, and an attribute that is None or False is left out."""
    name, *classes = selector.split(".")
    if classes := [f"cg-{each}" for each in classes if each]:
        attributes["class"] = " ".join(classes)
    spelled = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None and value is not False
    )
    opening = f"<{name}{spelled}>"
    return Html(opening if name in ("img", "meta", "link", "br") else f"{opening}{join(*children)}</{name}>")


def clipped(text: str, most: int = LONGEST_LINE) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def highlighted(text: str, marked: Iterable[int] = ()) -> Html:
    """MLIR, or rules. The tokens that start at the `marked` offsets stand out."""
    pieces, end, marks = [], 0, set(marked)
    for token in _TOKENS.finditer(text):
        name = "mark" if token.start() in marks else "span"
        word = escape(token[0], False)
        pieces += [escape(text[end : token.start()], False), f'<{name} class="cg-{token.lastgroup}">{word}</{name}>']
        end = token.end()
    return Html("".join([*pieces, escape(text[end:], False)]))


def code(text: str) -> Html:
    return tag("code", highlighted(clipped(text)))


def listing(text: str) -> Html:
    return tag("pre", highlighted("\n".join(map(clipped, text.split("\n")))))


def badge(text: str, tone: str) -> Html:
    """`tone` is good, fair, warn, bad or plain."""
    return tag(f"span.badge.{tone}", text)


def folded(title: Any, *children: Any, is_open: bool = False) -> Html:
    return tag("details", tag("summary", title), tag("div.inside", children), open=is_open)


def note(*children: Any) -> Html:
    return tag("p.note", children)


def left_out(count: int, what: str, remedy: str = "") -> Html | None:
    return note(f"{count:,} more {what} are left out{remedy and '; '}{remedy}.") if count > 0 else None


def table(header: Iterable[Any], rows: Iterable[Iterable[Any]], kind: str = "") -> Html:
    head = tag("thead", tag("tr", [tag("th", each) for each in header])) if header else None
    return tag(f"table.table.{kind}", head, tag("tbody", [tag("tr", [tag("td", c) for c in row]) for row in rows]))


def short(number: float) -> str:
    """Three figures and a unit, for where room is scarce."""
    for size, unit in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= max(size * 0.9995, 1e4):
            return f"{number / size:.3g}{unit}"
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


@cache
def asset(name: str) -> Html:
    return Html((Path(__file__).parent / "assets" / name).read_text(encoding="utf-8"))


def fragment(*children: Any) -> Html:
    """A view with its style, to stand in any page. MathJax is told to leave its dollar signs alone."""
    return join(tag("style", asset("views.css")), tag("div", children, **{"class": "cg tex2jax_ignore mathjax_ignore"}))
