"""What `linalg` ops need beyond rules, since it holds on buffers too, and for ops with annotations or effects.

An op is changed in place, so it keeps its body and attributes. Casts that forget sizes sink through it, and casts that
assert sizes rise into its inits. Each step makes a type more static, so the steps end.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from congrue.engine.dialects.linalg.loops import is_structured, nest_of
from congrue.engine.dialects.linalg.packing import has_padding, outer_order, packed_shape
from congrue.engine.dialects.tensor.mixed import MIXED
from congrue.engine.heads import Head, build_op, constant_head
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.segments import set_integers
from congrue.engine.ir.types import INDEX, Shape, Type
from congrue.engine.ops import IllTyped
from congrue.engine.ops.interfaces import Structured
from congrue.engine.passes.context import Context, declared
from congrue.engine.payloads import floats

TILINGS = ("linalg.pack", "linalg.unpack")


def simplify(function: Op, context: Context) -> None:
    uses = Counter(value for op in function.walk() for value in op.operands)
    for block in list(function.blocks()):
        asserted = _asserted(block, context, uses)
        ops: list[Op] = []
        for op in block.ops:
            head = context.decoder.head(op) if is_structured(op.name) or op.name in TILINGS else None
            if head is None or not _is_valid(head, head.attrs, head.operand_types):
                ops.append(op)
            elif _does_nothing(op, head):
                context.fire("linalg_does_nothing")
            else:
                _fold_unit_indices(op, head, context)
                ops += _sharpen(op, head, asserted, context, uses)
        block.ops = ops


def _is_valid(head: Head, attrs: Any, operands: Sequence[Type]) -> bool:
    try:
        head.op.infer(attrs, operands, None)
    except IllTyped:
        return False
    return True


def _does_nothing(op: Op, head: Head) -> bool:
    """An op on buffers without a trip, or one that writes each element where it read it."""
    if op.results or head.annotations or not op.regions:
        return False
    nest, body = nest_of(head), op.regions[0][0]
    if 0 in nest.extents([value.type.shape for value in op.operands]):
        return True
    places = dict(zip(body.arguments, zip(op.operands, nest.maps)))
    written = list(places.values())[nest.inputs :]
    return len(body.ops) == 1 and [places.get(value) for value in body.ops[0].operands] == written


def _fold_unit_indices(op: Op, head: Head, context: Context) -> None:
    extents = nest_of(head).extents([value.type.shape for value in op.operands]) if op.regions else []
    for block in _own_blocks(op) if 1 in extents else ():
        for position, step in enumerate(block.ops):
            index = context.decoder.head(step) if step.name == "linalg.index" else None
            if index and not index.annotations and extents[index.attrs["dim"] :][:1] == [1]:
                zero = block.ops[position] = build_op(constant_head(Constant.of(INDEX, 0)), (), step.location)
                _hand_over(step.results[0], zero)
                context.fire("linalg_unit_loop")


def _own_blocks(op: Op) -> Iterator[Block]:
    """The blocks in which `linalg.index` means this op's loops."""
    for block in (block for region in op.regions for block in region):
        yield block
        for inner in block.ops:
            if isinstance(declared(inner), Structured):
                yield from _own_blocks(inner)


def _hand_over(value: Value, op: Op) -> None:
    """Make the op define the value, whose users then need no rewriting."""
    op.results, value.op = [value], op


def _asserted(block: Block, context: Context, uses: Counter[Value]) -> dict[Value, Shape]:
    """The shapes that values are cast to, where that is their only use and is sure to follow their definition."""
    found: dict[Value, Shape] = {}
    recent: set[Value] = set()
    for op in block.ops:
        if op.name == "tensor.cast" and op.operands[0] in recent and uses[op.operands[0]] == 1:
            found[op.operands[0]] = op.results[0].type.shape
        if not floats(context.decoder.head(op)):
            recent.clear()
        recent.update(op.results)
    return found


def _uncast(value: Value, context: Context) -> Value:
    """What lies under the casts that only forget sizes."""
    while cast := context.producer(value, "tensor.cast", "memref.cast"):
        source, result = cast.operands[0].type, value.type
        forgets = source.is_ranked and all(after in (None, before) for before, after in zip(source.shape, result.shape))
        if (
            not forgets
            or source.rank != result.rank
            or (source.kind == "tensor" and source.encoding != result.encoding)
        ):
            break
        value = cast.operands[0]
    return value


def _both(first: Shape, second: Shape | None) -> Shape:
    return tuple(b if a is None else a for a, b in zip(first, second)) if second else first


def _implied(head: Head, shapes: list[Shape], tiles: Sequence[int | None]) -> list[Shape]:
    """The operands' shapes, with each size that another of them gives."""
    if is_structured(head.op.name):
        nest = nest_of(head)
        extents = nest.extents(shapes)
        sizes = [tuple(None if index.dim is None else extents[index.dim] for index in map.results) for map in nest.maps]
        return list(map(_both, shapes, sizes))
    order = 1 if head.op.name == "linalg.pack" else -1
    unpacked, packed = shapes[:2][::order]
    packed = _both(packed, (*[None] * len(unpacked), *tiles))
    packed = _both(packed, packed_shape(head.attrs, unpacked, packed[len(unpacked) :]))
    outer = dict(zip(outer_order(head.attrs, len(unpacked)), packed))
    untiled = tuple(None if each in head.attrs["inner_dims_pos"] else outer[each] for each in range(len(unpacked)))
    return [*[_both(unpacked, untiled), packed][::order], *shapes[2:]]


def _origin(init: Value, uses: Counter[Value]) -> Op | None:
    """The `tensor.empty` that an init is, or is a fill of. A cast of either comes to nothing."""
    op = init.op
    if op and op.name == "linalg.fill" and uses[init] == 1:
        op = op.operands[1].op
    return op if op and op.name == "tensor.empty" else None


def _sharpen(op: Op, head: Head, asserted: dict[Value, Shape], context: Context, uses: Counter[Value]) -> list[Op]:
    bare = [_uncast(value, context) for value in op.operands]
    if all(value.type.is_static for value in op.operands) and bare == list(op.operands):
        return [op]
    tiled = op.name in TILINGS
    first = 1 if tiled else len(bare) - len(op.results)
    inits = dict(enumerate(op.results, first))
    shapes = [
        _both(value.type.shape, asserted.get(inits[at]) if at in inits else None) for at, value in enumerate(bare)
    ]
    dynamic = iter(op.operands[2 + has_padding(head.attrs, bare) :] if tiled else ())
    given = [next(dynamic) if tile is None else tile for tile in head.attrs.get("static_inner_tiles", ())]
    shapes = _implied(
        head, shapes, [number if (number := context.number(tile)) and number > 0 else None for tile in given]
    )
    origins = {at: origin for at in inits if (origin := _origin(bare[at], uses))}
    # A static init costs a cast of the result, which must cancel another, or free the ops that computed its sizes.
    worthwhile = {
        at for at, result in inits.items() if _both(result.type.shape, asserted.get(result)) != result.type.shape
    }
    worthwhile |= {at for at, origin in origins.items() if any(size.op for size in origin.operands)}
    for chosen in (worthwhile, worthwhile | origins.keys() if bare != list(op.operands) else worthwhile):
        types = [
            value.type.with_shape(shapes[at]) if at in chosen and not value.type.encoding else value.type
            for at, value in enumerate(bare)
        ]
        attrs, kept = dict(head.attrs), list(bare)
        if tiled:
            tiles = attrs["static_inner_tiles"] = types[op.name == "linalg.pack"].shape[::-1][: len(given)][::-1]
            kept[2 + has_padding(head.attrs, bare) :] = [value for value, tile in zip(given, tiles) if tile is None]
            types[2:] = [value.type for value in kept[2:]]
        if types != [value.type for value in op.operands] and _is_valid(head, attrs, types):
            context.fire("linalg_static_shapes")
            if tiled:
                op.set("static_inner_tiles", MIXED.write(tiles))
                op.set("operandSegmentSizes", None)
                if segments := head.op.derived["operandSegmentSizes"](attrs, types, head.type):
                    set_integers(op, "operandSegmentSizes", segments, "i32")
            return _retyped(op, kept, types, first)
    return [op]


def _retyped(op: Op, operands: Sequence[Value], types: Sequence[Type], first_init: int) -> list[Op]:
    """The op on these operands at these types, between the casts that this takes."""
    before, after, op.operands = [], [], list(operands)
    for at, (value, type) in enumerate(zip(operands, types)):
        if value.type is not type:
            before.append(Op("tensor.cast", [value], [type], location=op.location))
            op.operands[at] = before[-1].results[0]
    for number, (old, type) in enumerate(zip(list(op.results), types[first_init:])):
        if old.type is not type:
            op.results[number] = Value(type, op)
            after.append(Op("tensor.cast", [op.results[number]], [old.type], location=op.location))
            _hand_over(old, after[-1])
    return [*before, op, *after]
