"""Sets large constants aside while a converter works, since it would only read each and print it again.

A resource of the same type stands in. Only a constant that MLIR would print just as it is spelled is set aside.
"""

import math
import re

from congrue.mlir.edits import Edit, Edited

SHORTEST = 100_000  # digits
IN_CUSTOM_SYNTAX = re.compile(r"\b(?:stablehlo|arith)\.constant \Z")
IN_GENERIC_FORM = re.compile(r'"(?:stablehlo|arith)\.constant"\(\) <\{value = \Z')

_OPENING = 'dense<"0x'
_DIGITS = re.compile("[0-9A-F]*")
_TYPE = re.compile(r'"> : tensor<((?:\d{1,10}x)+)(?:b?f|u?i)(8|16|32|64)>')
_STAND_IN = re.compile(r"dense_resource<congrue_weight_(\d+)>")
_LONGEST_PREFIX = 50


class Weights:
    def __init__(self, text: str, prefix: re.Pattern[str]) -> None:
        """`prefix` matches what stands before a constant's value."""
        self._literals: list[str] = []
        edits: list[Edit] = []
        end = 0
        while len(text) > SHORTEST and (start := text.find(_OPENING, end)) >= 0:
            end = text.find('"', start + len(_OPENING)) % (len(text) + 1)
            if prefix.search(text, max(start - _LONGEST_PREFIX, 0), start) and _is_weight(text, start, end):
                edits.append((start, end + 2, f"dense_resource<congrue_weight_{len(edits)}>"))
                self._literals.append(text[start : end + 2])
        self.without = Edited(text, edits)
        if edits and len(_STAND_IN.findall(self.without.text)) != len(edits):  # the text has such names of its own
            self._literals, self.without = [], Edited(text, [])

    def put_back(self, text: str) -> str:
        return _STAND_IN.sub(lambda found: self._literals[int(found[1])], text) if self._literals else text


def _is_weight(text: str, start: int, end: int) -> bool:
    first = start + len(_OPENING)
    if end - first < SHORTEST or not (type := _TYPE.match(text, end)):
        return False
    width = int(type[2]) // 4
    if end - first != width * math.prod(map(int, type[1].split("x")[:-1])):
        return False
    may_be_splat = text.startswith(text[first : first + width] * 1000, first)
    return not may_be_splat and _DIGITS.fullmatch(text, first, end) is not None
