"""The loop nest of a structured op, and the parts of its table entry that follow from it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from congrue.engine import sampling
from congrue.engine.dialects.linalg.bodies import BODY, block_of, used_arguments
from congrue.engine.dialects.tensor.entries import require_scalars
from congrue.engine.heads import Body, Decoder, Head, captures
from congrue.engine.ir import affine, attributes, types
from congrue.engine.ir.affine import AffineMap
from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.types import Shape, Type
from congrue.engine.ops import ASSUMED_DIMENSION, Attrs, Effect, Work, define, require, size_in_bytes
from congrue.engine.ops.axes import AxisMap, Relabelling

if TYPE_CHECKING:
    from random import Random


# What MLIR's parser leaves on some ops, and works out again if it is gone.
REDUNDANT = Attribute(lambda _: None, str, default=None)
ARITHMETIC = ("int", "float")


class Nest(NamedTuple):
    maps: tuple[AffineMap, ...]  # from the loops to the indices of each operand
    inputs: int  # the operands after these are the inits
    reductions: frozenset[int] = frozenset()

    @property
    def depth(self) -> int:
        return self.maps[0].dims

    def places(self, loop: int) -> list[tuple[int, int]]:
        """Each (operand, dimension) whose size is the loop's extent."""
        return [
            (operand, dimension)
            for operand, map in enumerate(self.maps)
            for dimension, index in enumerate(map.results)
            if index.dim == loop
        ]

    def extents(self, shapes: Sequence[Shape]) -> list[Any]:
        """The number of trips of each loop, None where no shape says."""
        known = [[shapes[at][dimension] for at, dimension in self.places(loop)] for loop in range(self.depth)]
        return [next((size for size in sizes if size is not None), None) for sizes in known]

    def fits(self, shapes: Sequence[Shape], as_types: bool = False) -> bool:
        return all(size == wanted for size, wanted in self.demands(shapes, as_types))

    def demands(self, shapes: Sequence[Shape], as_types: bool = False) -> Iterator[tuple[int, int]]:
        """Each known size, and what it must be to agree with the others and to hold the first and the last trip.

        On types, MLIR's verifier asks that even of a nest without a trip, whose last one it takes to be at -1.
        """
        extents = self.extents(shapes)
        is_checked = None not in extents if as_types else all(extents)
        for map, shape in zip(self.maps, shapes):
            for index, size in zip(map.results, shape):
                if index.dim is not None:
                    yield from () if size is None else [(size, extents[index.dim])]
                elif is_checked and size is not None and (size or all(extents)):
                    corners = [index.evaluate(trip) for trip in ([0] * self.depth, [each - 1 for each in extents])]
                    yield size, -1 if min(corners) < 0 else max(size, max(corners) + 1)


Describe = Callable[[Attrs, Sequence[Type]], Nest]
Check = Callable[[Attrs, Sequence[Type]], None]

_nests: dict[str, Describe] = {}


def is_structured(name: str) -> bool:
    return name in _nests


def structured_names() -> list[str]:
    return list(_nests)


def nest_of(head: Head) -> Nest:
    return _nests[head.op.name](head.attrs, head.own_types)


def define_structured(
    name: str,
    arity: int,
    describe: Describe,
    *,
    body: Callable[[Attrs, Sequence[Type]], Body] | None = None,
    spell: Callable[[Nest], Attrs] | None = None,
    check: Check = lambda attrs, operands: None,
    own: Mapping[str, Attribute] | None = None,
    segments: bool = True,
    classes: Sequence[str] = (),
    effect: Effect = Effect.TRAPS,
    **description: Any,
) -> None:
    """`body` makes the implicit body of a named op. `check` rejects what only this op's verifier would.

    `spell` is the inverse of `describe`: the attributes that give a nest, for an op that has such attributes.
    """
    _nests[name] = describe
    kinds = {**(own or {}), "linalg.memoized_indexing_maps": REDUNDANT}
    derived: dict[str, Any] = {"linalg.memoized_indexing_maps": lambda *_: None}
    if segments:
        kinds["operandSegmentSizes"] = attributes.array("i32")
        derived["operandSegmentSizes"] = lambda attrs, operands, _: (
            (inputs := describe(attrs, operands).inputs),
            len(operands) - inputs,
        )
    if body:
        derived["body"] = lambda attrs, operands, _: body(attrs, [each.element for each in operands])

    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        require(all(each.is_ranked for each in operands), "an operand is unranked")
        check(attrs, operands)
        nest = describe(attrs, operands)
        _check_nest(nest, operands)
        if not body and "body" in attrs:  # an op that stays in place has its body as a region
            _check_body(attrs["body"], nest, operands)
        return types.results(each for each in operands[nest.inputs :] if each.kind == "tensor")

    define(
        name,
        arity,
        attributes=kinds,
        derived=derived,
        payloads=[BODY],
        effect=effect,
        classes=("structured", *classes),
        infer=infer,
        axes=partial(_axes, spell),
        work=_work,
        meaning=_run,
        open_regions=not body,
        **description,
    )


def _check_nest(nest: Nest, operands: Sequence[Type]) -> None:
    require(len(nest.maps) == len(operands) > nest.inputs >= 0, "each operand needs one indexing map")
    kinds = {each.kind for each in operands if each.is_shaped}
    require(kinds in ({"tensor"}, {"memref"}), "the operands must be all tensors or all memrefs")
    require(all(each.is_shaped for each in operands[nest.inputs :]), "an init is a scalar")
    for map, type in zip(nest.maps, operands):
        require(map.dims == nest.depth and not map.symbols, "an indexing map does not range over the loops")
        require(len(map.results) == len(type.shape), f"an indexing map does not fit {type}")
    require(all(nest.places(loop) for loop in range(nest.depth)), "no operand bounds a loop")
    require(nest.fits([each.shape for each in operands], as_types=True), "the operands' shapes disagree")


def _check_body(body: Body | str, nest: Nest, operands: Sequence[Type]) -> None:
    block = block_of(body, operands[-1].element)
    arguments = block.arguments[: len(block.arguments) - captures({"body": body})]
    elements = [each.element for each in operands]
    require([each.type for each in arguments] == elements, "the body's arguments do not fit the operands")
    require([each.type for each in block.ops[-1].operands] == elements[nest.inputs :], "the body yields other types")
    decoder = Decoder()
    for op in block.ops[:-1]:
        head = decoder.head(op)
        require(head is not None, f"the body holds an invalid {op.name}")
        if head and op.name == "linalg.index":
            require(head.attrs["dim"] < nest.depth, "the body asks for the index of a loop that is not there")
        elif head and isinstance(body, str):
            require(elements[-1].kind in head.op.takes, f"{body} does not take {elements[-1]}")


def _axes(spell: Callable[[Nest], Attrs] | None, head: Head) -> AxisMap | None:
    """A loop that the inits have is free, unless a window slides along it or the body asks for its index."""
    nest, body = nest_of(head), head.attrs.get("body")
    written = nest.maps[-1].projection
    if body is None or written is None or len(set(nest.maps[nest.inputs :])) > 1:
        return None
    rank, spare = len(written), count(len(written) + nest.depth)
    labels = [written.index(loop) if loop in written else rank + loop for loop in range(nest.depth)]
    operands = [[next(spare) if index.dim is None else labels[index.dim] for index in map.results] for map in nest.maps]
    if any(len(set(each)) < len(each) for each in operands):  # It reads a diagonal.
        return None
    steps = [step for op in block_of(body, head.types[-1].element).ops for step in (op, *op.walk())]
    tied = {attributes.read_plain(step.get("dim") or "") for step in steps if step.name == "linalg.index"}
    tied |= {loop for map in nest.maps for index in map.results if index.dim is None for loop in index.positions()}
    summed = [labels[loop] for loop in sorted(nest.reductions) if loop not in written and loop not in tied]

    def changed(new: Relabelling) -> Attrs:
        assert spell is not None
        new.require_order()  # Some ops run their inner loops in the order of an operand's axes.
        if len(new.result) == rank:
            loops = [new.result[label] if label < rank else label for label in labels]
        else:
            loops = [*new.result, *(label for label in labels if label >= rank)]
        require(all(label in loops for each in new.operands[: len(nest.maps)] for label in each), "an axis is lost")
        maps = tuple([affine.projection(len(loops), map(loops.index, each)) for each in new.operands[: len(nest.maps)]])
        return spell(Nest(maps, nest.inputs, frozenset(map(loops.index, summed))))

    is_plain = not tied and all(map.projection is not None for map in nest.maps)
    return AxisMap(
        tuple(map(tuple, operands)),
        rank,
        [labels[loop] for loop in written if loop in tied],
        summed,
        changed if spell and is_plain else None,
        lambda new: new.operands[len(nest.maps) - 1],
    )


def spell_maps(nest: Nest) -> Attrs:
    return {"indexing_maps": nest.maps}


def _run(m: Any, head: Head, *operands: Any) -> Any:
    from congrue.engine.dialects.linalg.meaning import run

    require_scalars(head)
    return run(m, head, nest_of(head), *operands)


def _work(head: Head) -> Work:
    nest, operands = nest_of(head), head.own_types
    extents = [ASSUMED_DIMENSION if each is None else each for each in nest.extents([each.shape for each in operands])]
    sizes = [
        size_in_bytes(type if map.projection is None else type.with_shape(extents[loop] for loop in map.projection))
        for map, type in zip(nest.maps, operands)
    ]
    body = head.attrs.get("body")
    if body is None:  # an op on buffers, or with effects: its body is costed where it stands
        return Work(0, sum(sizes))
    block, decoder = block_of(body, operands[-1].element), Decoder()
    steps = [step for op in block.ops[:-1] if (step := decoder.head(op)) and not step.op.is_constant]
    flops = math.prod(extents) * sum(step.op.work(step).flops for step in steps)
    read = sum(size for size, used in zip(sizes, used_arguments(block)) if used)
    read += math.prod(extents) * sum(size_in_bytes(step.type) for step in steps if step.key == "tensor.extract")
    return Work(flops, read + sum(sizes[nest.inputs :]))


def sample_init(random: Random, wanted: Type | None, kinds: Sequence[str] = tuple(sampling.NUMBERS)) -> Type | None:
    init = sampling.tensor(random, wanted, kinds, dynamic=True)
    return None if init is None or init.is_unsigned else init


def sample_inputs(random: Random, nest: Nest, init: Type, elements: Sequence[Type]) -> list[Type]:
    """Inputs that fit the init, which is the last operand."""
    given = {index.dim: size for index, size in zip(nest.maps[-1].results, init.shape)}
    small = (1, 1, 2) if nest.depth > 4 else (1, 2, 2, 3, 4)
    extents = [given[loop] if loop in given else random.choice(small) for loop in range(nest.depth)]
    if random.random() < 0.3:
        extents = list(sampling.sharpen(random, extents))

    def size(index: affine.Expr) -> int | None:
        if any(extents[loop] is None for loop in index.positions()):
            return None
        return (
            max(0, index.evaluate([each and each - 1 for each in extents]) + 1)
            if index.dim is None
            else extents[index.dim]
        )

    return [
        element.with_shape(sampling.blur(random, [size(index) for index in map.results]))
        for map, element in zip(nest.maps, elements)
    ]
