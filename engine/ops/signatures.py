"""A signature labels the axes of an op's tensors once. Its type, its samples and its axis map follow from that.

Most are one line of text, such as `T[..., m, k], T[..., k] -> T[..., m] for each m`:

- `T[m, k]` is a ranked tensor, and a bare `T` a scalar. A capital names any element type; `i1` or `f32` is that type.
- Axes with one name have one size. A number is that size, and the name of an integer attribute its value.
- `...` stands for the same axes wherever it appears, of any number. They are free, as are those after `for each`.

Where attributes say which axis is which, a `Signature` is made from a function that gives the labels.
"""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from congrue.engine import sampling
from congrue.engine.ir import types
from congrue.engine.ir.types import Shape, Type
from congrue.engine.ops.axes import REPEATED, AxisMap, as_asked
from congrue.engine.ops.description import ANY_ELEMENT, Attrs, IllTyped, Sample, require

if TYPE_CHECKING:
    from random import Random

    from congrue.engine.heads import Head

_VALUE = re.compile(r"\s*(\w+(?:<\w+>)?)\s*(?:\[([\w\s,.]*)\])?\s*(?:,|$)")
_DYNAMIC_SHARE = 0.1  # of the samples. Most rules ask for static sizes, and must still find enough uses.


def agree(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    """Whether two shapes may turn out to be the same."""
    return len(first) == len(second) and all(a == b or a is None or b is None for a, b in zip(first, second))


def _plain_shape(type: Type) -> Shape:
    if type.kind != "tensor" or not type.is_ranked or type.encoding:
        raise IllTyped(f"{type} is not a ranked tensor without an encoding")
    return type.shape


class Signature(NamedTuple):
    # (attributes, the operands' ranks, the result's rank if it is known) -> the labels. It raises IllTyped.
    axes: Callable[[Attrs, Sequence[int], Any], AxisMap]
    # (random source, the result's type) -> attributes and operand ranks that can give a result of its rank.
    draw: Callable[[Random, Type], tuple[dict[str, Any], Sequence[int]]]
    # The operands' element types and the results'. A function in their place checks the operands, and gives types with
    # the results' elements; its samples have one element type throughout.
    elements: tuple[Sequence[str], Sequence[str]] | Callable[[Attrs, Sequence[Type]], Sequence[Type]] = (["T"], ["T"])
    # Axes with one label have one size. This ties labels to another, or to a name in the text form.
    ties: Callable[[Attrs, AxisMap], Mapping[int, int | str]] | None = None
    check: Callable[[Attrs, Sequence[Type], Type], None] | None = None  # the rest of the verifier, given the result
    stretches: bool = False  # whether an operand's axis may have size 1 instead, and be repeated
    scalars: Collection[int] = ()  # the positions, among operands and then results, of those that are no tensors
    shape_of: Callable[[Type], Shape] = _plain_shape  # raises IllTyped for a type that the dialect does not take
    # The rest shapes the samples only.
    ranks: range = range(99)  # of the result
    least_fresh_rank: int = 0  # of a result that is not asked for, where lower ones show little
    unsigned: bool = False  # whether integers may be
    mixing: float = 0.7  # how often elements that may differ from the result's do

    @staticmethod
    def of(text: str, attributes: Collection[str] = ()) -> Signature:
        return read(text, attributes)[0]


def _shared_sizes(
    signature: Signature, attrs: Attrs, found: AxisMap, shapes: Sequence[Shape], asked: Shape | None
) -> Shape:
    """The result's shape, once the sizes agree. The shape that was asked for fills in what nothing else says."""
    ties = signature.ties(attrs, found) if signature.ties else {}
    sizes: dict[Hashable, Any] = _stated_sizes(attrs, ties) if ties else {}
    if asked is not None and signature.stretches:
        require(None not in asked, "nothing gives a dynamic size")
        sizes.update(enumerate(asked))
    for labels, shape in zip(found.operands, shapes):
        require(len(labels) == len(shape), "an operand has another rank")
        for label, size in zip(labels, shape):
            key = ties.get(label, label) if ties else label
            if sizes.get(key) is None:
                sizes[key] = size
            elif size != sizes[key] and size is not None and not (size == 1 and signature.stretches):
                raise IllTyped("the sizes disagree")
    keys = [ties.get(axis, axis) for axis in range(found.rank)]
    if asked is not None and len(asked) == found.rank:
        sizes = {key: size for key, size in zip(keys, asked) if size is not None} | sizes
    require(all(key in sizes for key in keys), "a size of the result must be given")
    return tuple([sizes[key] for key in keys])


def _stated_sizes(attrs: Attrs, ties: Mapping[int, int | str]) -> dict[Hashable, Any]:
    names = [name for name in ties.values() if isinstance(name, str)]
    return {name: int(name) if name.isdigit() else attrs[name] for name in names if name.isdigit() or name in attrs}


def _is_variable(element: str) -> bool:
    return element[0].isupper()


def _result_elements(signature: Signature, attrs: Attrs, operands: Sequence[Type], asked: Sequence[Type]) -> list[Type]:
    if callable(signature.elements):
        return [each.element for each in signature.elements(attrs, operands)]
    taken, given = signature.elements
    bound: dict[str, Type] = {}
    for name, each in zip(taken, operands):
        expected = bound.setdefault(name, each.element) if _is_variable(name) else types.parse_type(name)
        require(each.element is expected, "an operand has another element type")
    for name, each in zip(given, asked):
        bound.setdefault(name, each.element)
    for name in given:
        if _is_variable(name) and name not in bound:  # Unless another is asked for, it is that of all operands.
            require(len({each.element for each in operands}) == 1, "the result's element type must be given")
            bound[name] = operands[0].element
    return [bound[name] if _is_variable(name) else types.parse_type(name) for name in given]


def _shape_at(signature: Signature, position: int, type: Type) -> Shape:
    if position not in signature.scalars:
        return signature.shape_of(type)
    require(not type.is_shaped, "expected a scalar")
    return ()


def infer(signature: Signature, attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    """The type that is asked for may hide a size that follows from the operands, or state one that does not."""
    shapes = [_shape_at(signature, position, each) for position, each in enumerate(operands)]
    asked = () if wanted is None else wanted.members if wanted.kind == "results" else (wanted,)
    asked_shapes = [_shape_at(signature, position, each) for position, each in enumerate(asked, len(operands))]
    found = signature.axes(attrs, list(map(len, shapes)), len(asked_shapes[0]) if asked else None)
    shape = _shared_sizes(signature, attrs, found, shapes, asked_shapes[0] if asked else None)
    elements = _result_elements(signature, attrs, operands, asked)
    is_asked = [each.element for each in asked] == elements and all(agree(each, shape) for each in asked_shapes)
    if wanted is None or not is_asked:
        require(all(size is None or size >= 0 for size in shape), "a size is negative")
        made = enumerate(elements, len(operands))
        wanted = types.results(each if at in signature.scalars else each.with_shape(shape) for at, each in made)
    if signature.check:
        signature.check(attrs, operands, wanted)
    return wanted


def fits(signature: Signature, head: Head, shapes: Sequence[Shape]) -> bool:
    """Whether the shapes that the operands turn out to have agree with each other, and with the result's type."""
    declared = head.types[0].shape
    try:
        found = signature.axes(head.attrs, list(map(len, shapes)), len(declared))
        return agree(_shared_sizes(signature, head.attrs, found, shapes, declared), declared)
    except IllTyped:
        return False


def axes(signature: Signature, head: Head) -> AxisMap | None:
    shapes, result = [each.shape for each in head.own_types], head.types[0].shape
    found = signature.axes(head.attrs, list(map(len, shapes)), len(result))
    if not signature.stretches:
        return found
    if any(None in shape for shape in shapes):  # A dynamic size may be 1.
        return None
    operands = [
        tuple([label if size == result[label] else REPEATED for label, size in zip(labels, shape)])
        for labels, shape in zip(found.operands, shapes)
    ]
    return found._replace(operands=tuple(operands))


def sample(
    signature: Signature, takes: Collection[str], gives: Collection[str], random: Random, wanted: Type | None
) -> Sample:
    """Draws the result first, then attributes for its rank, and then the sizes and elements that are still open."""
    is_dynamic = wanted is None and random.random() < _DYNAMIC_SHARE
    if wanted is None:
        least = max(signature.ranks.start, signature.least_fresh_rank)
        shape = sampling.shape(random, least if len(signature.ranks) == 1 else None, least_rank=least)
        first = sampling.element(random, gives, signature.unsigned).with_shape(shape)
    else:
        first = wanted.members[0] if wanted.kind == "results" else wanted
        require(first.element.kind in gives and len(first.shape) in signature.ranks)
    attrs, ranks = signature.draw(random, first)
    found = signature.axes(attrs, ranks, len(first.shape))
    ties = signature.ties(attrs, found) if signature.ties else {}
    sizes: dict[Hashable, Any] = {ties.get(axis, axis): size for axis, size in enumerate(first.shape)}
    sizes |= _stated_sizes({}, ties)

    def size(label: int) -> int | None:
        key = ties.get(label, label)
        if key not in sizes:
            sizes[key] = sampling.size(random)
        return sizes[key]

    shapes = [[size(label) for label in labels] for labels in found.operands]
    shape = tuple(map(size, range(found.rank)))
    stated = {name: sizes[name] for name in attrs if name in ties.values()}
    require(None not in stated.values(), "an attribute cannot state a dynamic size")
    if signature.stretches:
        shapes = [[1 if random.random() < 0.25 else each for each in own] for own in shapes]
    if is_dynamic:
        shapes = [list(sampling.blur(random, own)) for own in shapes]
    taken, given = (["T"] * len(ranks), ["T"]) if callable(signature.elements) else signature.elements
    bound, other = {given[0]: first.element}, first.element
    if other.kind not in takes or random.random() < signature.mixing:
        kinds = [other.kind] if other.kind in takes and random.random() < 0.6 else takes
        other = sampling.element(random, kinds, signature.unsigned)

    def typed(position: int, name: str, own: Sequence[int | None]) -> Type:
        element = bound.get(name, other) if _is_variable(name) else types.parse_type(name)
        return element if position in signature.scalars else element.with_shape(own)

    operands = [typed(position, name, own) for position, (name, own) in enumerate(zip(taken, shapes))]
    results = [typed(position, name, shape) for position, name in enumerate(given, len(operands))]
    return Sample(attrs | stated, operands, wanted or types.results(results))


def entry(given: Signature | str, description: Mapping[str, Any]) -> dict[str, Any]:
    """The description of an op, with the fields that follow from its signature where it does not state them."""
    signature, implied = read(given, description.get("attributes", ())) if isinstance(given, str) else (given, {})
    described = {**implied, **description, "signature": signature}
    takes = sampling.NUMBERS.intersection(described.get("takes", ANY_ELEMENT))
    gives = sampling.NUMBERS.intersection(described.get("gives") or takes)
    derived = {"infer": partial(infer, signature), "axes": partial(axes, signature), "checks_sizes": True}
    return {**derived, "sample": partial(sample, signature, takes, gives) if takes and gives else None, **described}


type _Names = tuple[str, ...]


def _values(text: str, whole: str) -> list[tuple[str, _Names | None]]:
    """The element type of each, and the names of its axes unless it is a scalar."""
    found = list(_VALUE.finditer(text))
    if "".join(each[0] for each in found).strip() != text.strip():
        raise ValueError(f"cannot read the signature {whole!r}: expected types such as T[..., n], f32[3] or index")
    return [(each[1], None if each[2] is None else tuple(each[2].replace(",", " ").split())) for each in found]


def read(text: str, attributes: Collection[str] = ()) -> tuple[Signature, dict[str, Any]]:
    """The signature that a text spells, and the other fields of the op's description that it implies."""
    sides, _, listed = text.partition(" for each ")
    left, _, right = sides.partition("->")
    operands, results, free = _values(left, text), _values(right, text), listed.replace(",", " ").split()
    if len({names for _, names in results}) != 1:
        raise ValueError(f"the signature {text!r} needs '->', and then results that all have the same axes")
    taken, result = tuple([names or () for _, names in operands]), results[0][1] or ()
    for name in ("...", *free):
        is_open = name == "..." or not (name.isdigit() or name in attributes)
        is_used = name != "..." or any(name in each for each in taken)
        if not is_open or any(each.count(name) > 1 for each in (*taken, result)) or (is_used and name not in result):
            raise ValueError(f"in the signature {text!r}, {name} must be in the result, and at most once in each type")
    stated = [name for name in attributes if any(name in each for each in (*taken, result))]
    fixed = len(result) - ("..." in result)
    signature = Signature(
        partial(_labelled, taken, result, tuple(free)),
        partial(_drawn, taken, fixed, tuple(stated)),
        ([element for element, _ in operands], [element for element, _ in results]),
        partial(_named, taken, result),
        scalars=[at for at, (_, names) in enumerate(operands + results) if names is None],
        ranks=range(fixed, 99 if "..." in result else fixed + 1),
    )
    known = {*attributes, *(name for element, names in operands for name in (element, *(names or ())))}
    needed = [*(element for element, _ in results if _is_variable(element)), *result]
    implied: dict[str, Any] = {
        "arity": len(operands),
        "explicit_type": any(name not in known and not name.isdigit() for name in needed),
    }
    if not operands or operands[0][0] != results[0][0]:
        implied["gives"] = ANY_ELEMENT
    return signature, implied


def _spelled_out(names: _Names, count: int) -> list[str]:
    """With `.0`, `.1` and so on in place of `...`."""
    return [each for name in names for each in ([f".{at}" for at in range(count)] if name == "..." else [name])]


def _labelled(
    taken: Sequence[_Names], result: _Names, free: _Names, attrs: Attrs, ranks: Sequence[int], rank: int | None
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


def _named(taken: Sequence[_Names], result: _Names, attrs: Attrs, found: AxisMap) -> dict[int, int | str]:
    sides = zip((result, *taken), (range(found.rank), *found.operands))
    return {
        label: name
        for names, labels in sides
        for label, name in zip(labels, _spelled_out(names, len(labels) - len(names) + 1))
    }


def _drawn(
    taken: Sequence[_Names], fixed: int, stated: _Names, random: Random, result: Type
) -> tuple[dict[str, Any], list[int]]:
    """An attribute that states a size gets it once the sizes are drawn."""
    count = len(result.shape) - fixed
    return dict.fromkeys(stated), [len(_spelled_out(names, count)) for names in taken]
