"""Splitting the text of types and attributes at its top level."""

import re

STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
# `->` and the comparisons of an integer set hold angle brackets that close nothing.
_TOKEN = re.compile(STRING + r"|->|[<>]=|[<>()\[\]{},:=]")


def split(text: str, separator: str = ",") -> list[str]:
    """The stripped pieces between the separators (`,`, `:`, `=` or `->`) outside brackets and strings."""
    pieces, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        mark = token[0]
        if mark in ("<", "(", "[", "{"):
            depth += 1
        elif mark in (">", ")", "]", "}"):
            depth -= 1
        elif mark == separator and not depth:
            pieces.append(text[start : token.start()].strip())
            start = token.end()
    last = text[start:].strip()
    return [*pieces, last] if pieces or last else []


def inside(text: str) -> str:
    """What stands between the first `<` and the last `>`."""
    return text[text.index("<") + 1 : text.rindex(">")]
