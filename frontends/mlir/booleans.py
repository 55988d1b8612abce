"""Arrays of one-bit integers in hexadecimal, which versions of MLIR spell differently, rewritten as lists.

MLIR 22 packs eight elements into a byte, MLIR 24 gives each its own, and neither reads the other's. Both read lists.
"""

import math
import re
from collections.abc import Iterator

from congrue.mlir.edits import Edit

_TYPE = r"<\s*((?:\d+\s*x\s*)*)([su]?i1)\s*"
_TYPE_AFTER = re.compile(rf"\s*>\s*:\s*\w+{_TYPE}[,>]")
_TYPE_BEFORE = re.compile(rf"{_TYPE}(?:,.*)?>\s*=\s*$")  # as in `memref.global`
_LITERAL = re.compile(r"(?:dense|sparse)\s*<\s*(?:(\[[\d\s,\[\]]*\])\s*,\s*)?")
_LONGEST_TYPE = 200
_DIGITS = bytes.maketrans(bytes(range(256)), b"0" + b"1" * 255)


def as_lists(text: str, has_converter: bool = False) -> Iterator[Edit]:
    """One byte for two to eight elements is packed to MLIR 22 and a splat to 24, so a converter has the say on it."""
    end = 0
    while (start := text.find('"0x', previous := end)) >= 0 and (end := text.find('"', start + 1) + 1):
        opening = max(text.rfind("dense", previous, start), text.rfind("sparse", previous, start), previous)
        if not (literal := _LITERAL.fullmatch(text, opening, start)):
            continue
        type = _TYPE_AFTER.match(text, end) or _TYPE_BEFORE.search(text, max(opening - _LONGEST_TYPE, 0), opening)
        if not type or not re.fullmatch("[0-9A-Fa-f]+", digits := text[start + 3 : end - 1]) or len(digits) % 2:
            continue
        shape = [literal[1].count("[") - 1] if literal[1] else list(map(int, re.findall(r"\d+", type[1])))
        data, size = bytes.fromhex(digits), math.prod(shape)
        if has_converter and len(data) == 1 and size <= 8:
            continue
        if listed := _listed(data, shape):
            yield start, end, listed.replace("1", "-1") if type[2] == "si1" else listed


def _listed(data: bytes, shape: list[int]) -> str:
    """Empty if the data does not fit the shape. Digits keep a large mask as short as its hexadecimal form."""
    size = math.prod(shape)
    if len(data) == (size + 7) // 8 != size:
        elements = f"{int.from_bytes(data, 'little'):0{8 * len(data)}b}"[::-1][:size]
    else:
        elements = data.translate(_DIGITS).decode()
    if len(elements) != size:
        return elements if len(elements) == 1 else ""
    rows: str | list[str] = elements
    for length in reversed(shape):
        rows = [f"[{','.join(rows[start : start + length])}]" for start in range(0, len(rows), length)]
    return rows[0]
