"""A signature labels the axes of an op's tensors once. Its type, its samples and its axis map follow from that.

Most are one line of text: see `ops.signature_syntax`. Where attributes say which axis is which, a `Signature` is made
from a function that gives the labels.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from congrue.engine import sampling
from congrue.engine.ir import types
from congrue.engine.ir.types import Shape, Type
from congrue.engine.memory import cached_for_run
from congrue.engine.ops.axes import REPEATED, AxisMap
from congrue.engine.ops.description import ANY_ELEMENT, Attrs, IllTyped, Sample, require
from congrue.engine.verifiable import MOST_RANK

if TYPE_CHECKING:
    from random import Random

    from congrue.engine.heads import Head

type Names = tuple[str, ...]

_DYNAMIC_SHARE = 0.1  # of the samples. Most rules ask for static sizes, and must still find enough uses.


def agree(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    """Whether two shapes may turn out to be the same."""
    if first == second:
        return True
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
    elements: tuple[Names, Names] | Callable[[Attrs, Sequence[Type]], Sequence[Type]] = (("T",), ("T",))
    # Axes with one label have one size. This ties labels to another, or to a name in the text form.
    ties: Callable[[Attrs, AxisMap], Mapping[int, int | str]] | None = None
    check: Callable[[Attrs, Sequence[Type], Type], None] | None = None  # the rest of the verifier, given the result
    stretches: bool = False  # whether an operand's axis may have size 1 instead, and be repeated
    scalars: Collection[int] = ()  # the positions, among operands and then results, of those that are no tensors
    shape_of: Callable[[Type], Shape] = _plain_shape  # raises IllTyped for a type that the dialect does not take
    # The rest shapes the samples only.
    least_rank: int = 0  # of the result
    most_rank: int = MOST_RANK
    least_fresh_rank: int = 0  # of a result that is not asked for, where lower ones show little
    unsigned: bool = False  # whether integers may be
    mixing: float = 0.7  # how often elements that may differ from the result's do


class _Plan(NamedTuple):
    """What a signature says for some attributes and ranks. Many uses share one, and differ only in their sizes."""

    axes: AxisMap
    operands: tuple[tuple[Hashable, ...], ...]  # the name of each axis's size
    result: tuple[Hashable, ...]
    stated: dict[Hashable, Any]  # the sizes that numbers and attributes give


@cached_for_run(1 << 12)
def _plan(
    describe: Callable[..., AxisMap],
    tie: Callable[..., Mapping[int, int | str]] | None,
    pairs: tuple[tuple[str, Any], ...],
    ranks: tuple[int, ...],
    rank: int | None,
) -> _Plan:
    attrs = dict(pairs)
    found = describe(attrs, ranks, rank)
    require(tuple(map(len, found.operands)) == ranks, "an operand has another rank")
    ties = tie(attrs, found) if tie else {}
    *operands, result = (tuple([ties.get(each, each) for each in own]) for own in (*found.operands, range(found.rank)))
    return _Plan(found, tuple(operands), result, _stated_sizes(attrs, ties))


def _plan_for(signature: Signature, attrs: Attrs, shapes: Sequence[Shape], asked: Shape | None) -> _Plan:
    rank = None if asked is None else len(asked)
    return _plan(signature.axes, signature.ties, tuple(attrs.items()), tuple(map(len, shapes)), rank)


def _result_shape(signature: Signature, attrs: Attrs, shapes: Sequence[Shape], asked: Shape | None) -> Shape:
    """Raises IllTyped unless the sizes agree. The shape that was asked for fills in what nothing else says."""
    _, operands, result, stated = _plan_for(signature, attrs, shapes, asked)
    sizes = stated.copy()
    if asked is not None and signature.stretches:
        sizes.update(zip(result, asked))
        require(None not in asked, "nothing gives a dynamic size")
    for names, shape in zip(operands, shapes):
        for name, size in zip(names, shape):
            if (known := sizes.get(name)) is None:
                sizes[name] = size
            elif size != known and size is not None and not (size == 1 and signature.stretches):
                raise IllTyped("the sizes disagree")
    try:
        return tuple([sizes[name] for name in result])
    except KeyError:
        sizes = {name: size for name, size in zip(result, asked or ()) if size is not None} | sizes
    require(all(name in sizes for name in result), "a size of the result must be given")
    return tuple([sizes[name] for name in result])


def _stated_sizes(attrs: Attrs, ties: Mapping[int, int | str]) -> dict[Hashable, Any]:
    names = [name for name in ties.values() if isinstance(name, str)]
    sizes: dict[Hashable, Any] = {
        name: int(name) if name.isdigit() else attrs[name] for name in names if name.isdigit() or name in attrs
    }
    require(all(type(size) is int and size >= 0 for size in sizes.values()), "a size is negative, or no integer")
    return sizes


def is_variable(element: str) -> bool:
    return len(element) == 1 and element.isupper()


@cached_for_run(1 << 10)
def _bound_elements(
    taken: Sequence[str], given: Sequence[str], operands: tuple[Type, ...], asked: tuple[Type, ...]
) -> tuple[Type, ...]:
    """The results' element types, from those of the operands and of the results that were asked for."""
    bound: dict[str, Type] = {}
    for name, each in zip(taken, operands):
        expected = bound.setdefault(name, each) if is_variable(name) else types.parse_type(name)
        require(each is expected, "an operand has another element type")
    bound = dict(zip(given, asked)) | bound
    for name in given:
        if is_variable(name) and name not in bound:  # Unless another is asked for, it is that of all operands.
            require(len(set(operands)) == 1, "the result's element type must be given")
            bound[name] = operands[0]
    return tuple([bound[name] if is_variable(name) else types.parse_type(name) for name in given])


def _shapes(signature: Signature, values: Sequence[Type]) -> list[Shape]:
    if not signature.scalars:
        return list(map(signature.shape_of, values))
    require(not any(each.is_shaped for at, each in enumerate(values) if at in signature.scalars), "expected a scalar")
    return [() if at in signature.scalars else signature.shape_of(each) for at, each in enumerate(values)]


def infer(signature: Signature, attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    """The type that is asked for may hide a size that follows from the operands, or state one that does not."""
    asked = () if wanted is None else wanted.members if wanted.kind == "results" else (wanted,)
    count, values = len(operands), (*operands, *asked)
    shapes, found = _shapes(signature, values), tuple([each.element for each in values])
    shape = _result_shape(signature, attrs, shapes[:count], shapes[count] if asked else None)
    if callable(signature.elements):
        elements = tuple([each.element for each in signature.elements(attrs, operands)])
    else:
        elements = _bound_elements(*signature.elements, found[:count], found[count:])
    if wanted is None or found[count:] != elements or not all(agree(each, shape) for each in shapes[count:]):
        made = enumerate(elements, count)
        wanted = types.results([each if at in signature.scalars else each.with_shape(shape) for at, each in made])
    if signature.check:
        signature.check(attrs, operands, wanted)
    return wanted


def fits(signature: Signature, head: Head, shapes: Sequence[Shape]) -> bool:
    """Whether the shapes that the operands turn out to have agree with each other, and with the result's type."""
    declared = head.types[0].shape
    try:
        return agree(_result_shape(signature, head.attrs, shapes, declared), declared)
    except IllTyped:
        return False


def axes(signature: Signature, head: Head) -> AxisMap | None:
    shapes, result = [each.shape for each in head.own_types], head.types[0].shape
    found = _plan_for(signature, head.attrs, shapes, result).axes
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
        rank = signature.least_rank if signature.least_rank == signature.most_rank else None
        shape = sampling.shape(random, rank, least_rank=max(signature.least_rank, signature.least_fresh_rank))
        first = sampling.element(random, gives, signature.unsigned).with_shape(shape)
    else:
        first = wanted.members[0] if wanted.kind == "results" else wanted
        require(first.element.kind in gives and signature.least_rank <= len(first.shape) <= signature.most_rank)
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
    taken, given = (("T",) * len(ranks), ("T",)) if callable(signature.elements) else signature.elements
    bound, other = {given[0]: first.element}, first.element
    for name in filter(is_variable, (*taken, *given)):
        if name not in bound and (other.kind not in takes or random.random() < signature.mixing):
            kinds = [other.kind] if other.kind in takes and random.random() < 0.6 else takes
            other = sampling.element(random, kinds, signature.unsigned)
        bound.setdefault(name, other)

    def typed(position: int, name: str, own: Sequence[int | None]) -> Type:
        element = bound[name] if is_variable(name) else types.parse_type(name)
        return element if position in signature.scalars else element.with_shape(own)

    operands = [typed(position, name, own) for position, (name, own) in enumerate(zip(taken, shapes))]
    results = [typed(position, name, shape) for position, name in enumerate(given, len(operands))]
    return Sample(attrs | stated, operands, wanted or types.results(results))


def entry(description: Mapping[str, Any]) -> dict[str, Any]:
    """The description of an op, with the fields that follow from its signature where it does not state them."""
    signature = description["signature"]
    takes = sampling.NUMBERS.intersection(description.get("takes", ANY_ELEMENT))
    gives = sampling.NUMBERS.intersection(description.get("gives") or takes)
    derived = {"infer": partial(infer, signature), "axes": partial(axes, signature), "checks_sizes": True}
    return {**derived, "sample": partial(sample, signature, takes, gives) if takes and gives else None, **description}
