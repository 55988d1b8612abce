"""A signature as one line of text, such as `T[..., m, k], T[..., k] -> T[..., m] for each m`:

- `T[m, k]` is a ranked tensor, and a bare `T` a scalar. A capital names any element type; `i1` or `f32` is that type.
- Axes with one name have one size. A number is that size, and the name of an integer attribute its value.
- `...` stands for the same axes wherever it appears, of any number. They are free, as are those after `for each`.
"""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from congrue.engine.ir.types import Type, parse_type
from congrue.engine.ops.axes import AxisMap, as_asked
from congrue.engine.ops.description import ANY_ELEMENT, Attrs, IllTyped, require
from congrue.engine.ops.signatures import Names, Signature, is_variable
from congrue.engine.verifiable import MOST_RANK

if TYPE_CHECKING:
    from random import Random


_VALUE = r"\s*(\w+(?:<\w+>)?)\s*(?:\[([^\[\]]*)\])?\s*(?:,|$)"


def _values(text: str) -> list[tuple[str, Names | None]]:
    """The element type of each, and the names of its axes unless it is a scalar."""
    found = list(re.finditer(_VALUE, text))
    is_read = "".join(each[0] for each in found).strip() == text.strip()
    require(is_read, f"cannot read {text.strip()!r}: expected types such as T[..., n], f32[3] or index")
    for element in (each[1] for each in found):
        is_known = is_variable(element) or parse_type(element).kind in ANY_ELEMENT - {"other"}
        require(is_known, f"{element} is neither one capital letter nor an element type such as f32")
    return [(each[1], None if each[2] is None else _names(each[2])) for each in found]


def _names(text: str) -> Names:
    names = tuple([each.strip() for each in text.split(",")]) if text.strip() else ()
    for name in names:
        require(name == "..." or name.isidentifier() or name.isdecimal(), f"{name!r} is no name, number or '...'")
    return names


def read_signature(text: str, description: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of an op's description that a text gives: its `signature`, and others that follow."""
    try:
        return _read(text, description)
    except IllTyped as error:
        raise ValueError(f"in the signature {text!r}: {error}") from None


def _read(text: str, description: Mapping[str, Any]) -> dict[str, Any]:
    sides, _, listed = text.partition(" for each ")
    left, _, right = sides.partition("->")
    require(right.strip(), "it needs '->' and a result")
    operands, results, free = _values(left), _values(right), _names(listed)
    require(len({names for _, names in results}) == 1, "the results must all have the same axes")
    is_counted = description.get("arity") in (None, 0, len(operands)) and not description.get("variadic")
    require(is_counted, "it gives the number of operands, so leave out `arity` and `variadic`")
    if operands and not is_variable(first := operands[0][0]):
        is_taken = parse_type(first).kind in description.get("takes", ANY_ELEMENT)
        require(is_taken, f"`takes` is about the first operand, and excludes {first}")
    attributes = description.get("attributes", ())
    taken, result = tuple([names or () for _, names in operands]), results[0][1] or ()
    for name in ("...", *free):
        require(not name.isdigit() and name not in attributes, f"{name} is a fixed size, so it cannot be free")
        require(all(each.count(name) < 2 for each in (*taken, result)), f"{name} may be at most once in each type")
        is_used = name != "..." or any(name in each for each in taken)
        require(name in result or not is_used, f"{name} must be in the result, since it is free")
    stated = [name for name in attributes if any(name in each for each in (*taken, result))]
    fixed = len(result) - ("..." in result)
    signature = Signature(
        partial(_labelled, taken, result, free),
        partial(_drawn, taken, fixed, tuple(stated)),
        (tuple([element for element, _ in operands]), tuple([element for element, _ in results])),
        partial(_named, taken, result),
        scalars=[at for at, (_, names) in enumerate(operands + results) if names is None],
        least_rank=fixed,
        most_rank=MOST_RANK if "..." in result else fixed,
    )
    known = {*attributes, *(name for element, names in operands for name in (element, *(names or ())))}
    needed = [*(element for element, _ in results if is_variable(element)), *result]
    implied: dict[str, Any] = {
        "arity": len(operands),
        "explicit_type": any(name not in known and not name.isdigit() for name in needed),
    }
    if not operands or operands[0][0] != results[0][0]:
        implied["gives"] = ANY_ELEMENT
    return {"signature": signature, **implied}


def _spelled_out(names: Names, count: int) -> list[str]:
    """With `.0`, `.1` and so on in place of `...`."""
    return [each for name in names for each in ([f".{at}" for at in range(count)] if name == "..." else [name])]


def _labelled(
    taken: Sequence[Names], result: Names, free: Names, attrs: Attrs, ranks: Sequence[int], rank: int | None
) -> AxisMap:
    counts = [own - len(names) + 1 for names, own in zip((*taken, result), (*ranks, rank or 0)) if "..." in names]
    count = max(0, counts[0]) if counts else 0
    outer = _spelled_out(result, count)
    labels: dict[tuple[str, int], int] = {}

    def label(names: list[str]) -> tuple[int, ...]:
        """The second axis of one name in a type has the label of the second in any other."""
        return tuple([labels.setdefault((name, names[:at].count(name)), len(labels)) for at, name in enumerate(names)])

    label(outer)
    operands = tuple([label(_spelled_out(names, count)) for names in taken])
    whole = [axis for axis, name in enumerate(outer) if name[0] != "." and name not in free]
    return AxisMap(operands, len(outer), whole, order=as_asked)


def _named(taken: Sequence[Names], result: Names, attrs: Attrs, found: AxisMap) -> dict[int, int | str]:
    sides = zip((result, *taken), (range(found.rank), *found.operands))
    return {
        label: name
        for names, labels in sides
        for label, name in zip(labels, _spelled_out(names, len(labels) - len(names) + 1))
    }


def _drawn(
    taken: Sequence[Names], fixed: int, stated: Names, random: Random, result: Type
) -> tuple[dict[str, Any], list[int]]:
    """An attribute that states a size gets it once the sizes are drawn."""
    count = len(result.shape) - fixed
    return dict.fromkeys(stated), [len(_spelled_out(names, count)) for names in taken]
