"""A `vector.mask` around a gather, which MLIR 22 allows and the default converter refuses. Such a mask is hidden."""

import re

from congrue.engine.ir.nodes import Op
from congrue.engine.ir.scanner import Scanner
from congrue.mlir import edits, hiding
from congrue.mlir.edits import Edit
from congrue.mlir.formats import OPERAND

NAME = "vector.mask"

_HIDDEN = f'"{hiding.PREFIX}{NAME}"'
_BODY = r'{\s*(?:(%[\w$.-]+)\s*=\s*)?"?vector\.gather\b'
_GENERIC = rf'"vector\.mask"(?=\([^)]*\)\s*\(\s*{_BODY})'
_CUSTOM = rf"vector\.mask\s+({OPERAND.pattern})(\s*,\s*{OPERAND.pattern})?\s*(?={_BODY})"
_YIELD = re.compile(r"vector\.yield\b")


def hide(text: str, file: str) -> list[Edit]:
    scanner, changes = Scanner(text, file), edits.replacing(_GENERIC, lambda _: _HIDDEN, text, NAME)
    for found in edits.find(_CUSTOM, text, NAME):
        scanner.position = found.end()
        scanner.skip_group()
        end = scanner.position - 1
        dictionary = scanner.group() if scanner.sees("{") else ""
        scanner.expect(":")
        mask = scanner.type()
        scanner.expect("->")
        result, name = scanner.type(), found[3] or "%congrue_gathered"
        head = f"{_HIDDEN}({found[1]}{found[2] or ''}) ({{" + ("" if found[3] else f" {name} = ")
        last = "" if _YIELD.search(text, found.end(), end) else f" vector.yield {name} : {result}"
        tail = f"{last} }}) {dictionary} : ({f'{mask}, {result}' if found[2] else mask}) -> {result} "
        changes += [(found.start(), found.end() + 1, head), (end, scanner.position, tail)]
    return changes


def is_around_gather(op: Op) -> bool:
    return op.name == NAME and "vector.gather" in op.names()
