"""Edits that leave the ops as they are, and make their shapes, constants and attributes smaller."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from congrue.engine.ir.nodes import Value
from congrue.engine.ir.text import STRING
from congrue.engine.ir.types import parse_type
from congrue.engine.reduction.drafts import Draft
from congrue.engine.reduction.structure import Edit

_NUMBER = re.compile(rf"{STRING}|<[\d?x\[\]]+x|(?<![\w.+-])(-?\d+(\.\d*(?:[eE][+-]?\d+)?)?)(?![\w.])")
_ELEMENTS = re.compile(r'dense<("0x\w*"|\[.*\])>|dense_resource<.*?>', re.S)
_FLAGS = re.compile(r"(#\w+\.(?:fastmath|overflow))<(?!none>)[\w, ]+>")
_SHAPED = re.compile(r"(?:tensor|vector)<(?:[\d?\[\]]+x)*(\w+)>")
_FIXED = re.compile(r"sym_name|function_type|.*[sS]egment.*|callee|predicate|alignment")
_OPTIONAL = ("arg_attrs", "res_attrs", "sym_visibility", "alignment", "doc", "library_call")
_MOST_NUMBERS = 16  # in one attribute


def _values(draft: Draft) -> list[Value]:
    arguments = [value for block in draft.op.blocks() for value in block.arguments]
    return arguments + [value for op in draft.ops for value in op.results]


def _respell(draft: Draft, change: Callable[[str], str]) -> None:
    """In every type, and every attribute that does not only count operands."""
    for value in _values(draft):
        value.type = parse_type(change(value.type.text))
    for op in draft.ops:
        for name, text in op.properties + op.attributes:
            if name == "function_type" or not _FIXED.fullmatch(name):
                op.respell(name, change(text))


def _smaller(number: int) -> list[int]:
    return sorted({each for each in (0, 1, 2, abs(number) // 2, abs(number) - 1) if 0 <= each < abs(number)})


def shapes(draft: Draft) -> Iterator[Edit]:
    """Scalars for tensors and vectors. Then one size for another: in shapes alone, or wherever its number stands."""

    def as_scalars(text: str) -> str:
        return _SHAPED.sub(r"\1", re.sub(r"^dense<([\w.+-]+)>", r"\1", text))

    def resized(pattern: str, size: int, text: str) -> str:
        if not (elements := _ELEMENTS.search(text)):
            return re.sub(pattern, str(size), text)
        before, after = (
            re.sub(pattern, str(size), each) for each in (text[: elements.start()], text[elements.end() :])
        )
        return before + elements[0] + after

    types = {value.type for value in _values(draft)}
    if any(type.kind in ("tensor", "vector") for type in types):
        yield partial(_respell, draft, as_scalars)
    for size in sorted({size for type in types for size in type.shape if size}, reverse=True):
        in_shape = rf"(?<=[<x\[]){size}(?=\]?x)"
        for smaller in filter(None, _smaller(size)):
            for pattern in (rf"{in_shape}|(?<![\w.]){size}(?![\w.])", in_shape):
                yield partial(_respell, draft, partial(resized, pattern, smaller))


def splats(draft: Draft) -> Iterator[Edit]:
    """One element for all those of a constant, which then fits any shape."""
    for op in draft.ops:
        for name, text in op.properties + op.attributes:
            if found := _ELEMENTS.search(text):
                one = "true" if text.endswith("i1>") else "1.0" if re.search(r"f\d+\w*>$", text) else "1"
                yield partial(op.respell, name, f"{text[: found.start()]}dense<{one}>{text[found.end() :]}")


def numbers(draft: Draft) -> Iterator[Edit]:
    for op in draft.ops:
        for name, text in op.properties + op.attributes:
            found = [] if _FIXED.fullmatch(name) else [each for each in _NUMBER.finditer(text) if each[1]]
            for number in found if len(found) <= _MOST_NUMBERS else ():
                if number[2]:
                    spellings = [] if float(number[1]) in (0, 1) else ["1.0", "0.0"]
                else:
                    spellings = list(map(str, _smaller(int(number[1])) if len(number[1]) < 20 else ()))
                for spelling in spellings:
                    yield partial(op.respell, name, text[: number.start()] + spelling + text[number.end() :])


def attributes(draft: Draft) -> Iterator[Edit]:
    for op in (draft.op, *draft.ops):
        yield from (partial(op.set, name, None) for name, _ in op.attributes)
        for name, text in op.properties:
            if name in _OPTIONAL or not text:
                yield partial(op.set, name, None)
            elif _FLAGS.fullmatch(text):
                yield partial(op.respell, name, _FLAGS.sub(r"\1<none>", text))
