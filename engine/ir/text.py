"""Splitting the text of types and attributes at its top level."""

import re

STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
# `->` and the comparisons of an integer set hold angle brackets that close nothing.
_TOKEN = re.compile(STRING + r"|->|[<>]=|[<>()\[\]{},:=]")
_ESCAPE = re.compile(rb'\\([0-9A-Fa-f]{2}|[nt"\\])')
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}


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


def unescaped(text: str) -> bytes:
    """The bytes of a string, from what stands between its quotes."""
    return _ESCAPE.sub(lambda found: _ESCAPED.get(found[1]) or bytes.fromhex(found[1].decode()), text.encode())


def escaped(data: bytes) -> str:
    """The inverse of `unescaped`, as MLIR prints it."""
    plain = (chr(each) if 32 <= each < 127 and each != ord('"') else f"\\{each:02X}" for each in data)
    return "".join("\\\\" if each == "\\" else each for each in plain)


def inside(text: str) -> str:
    """What stands between the first `<` and the last `>`."""
    return text[text.index("<") + 1 : text.rindex(">")]
