"""Loops as ops again: a product if they still are one, else a `linalg.generic`, between the reshapes that it needs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from congrue.engine.dialects.linalg.bodies import BODY, CAST
from congrue.engine.dialects.linalg.fusion.loops import Access, Loops, Size, flattened, is_named_product, new_loop
from congrue.engine.dialects.linalg.loops import Nest
from congrue.engine.dialects.linalg.structured import generic_op
from congrue.engine.dialects.tensor.mixed import product
from congrue.engine.heads import Head, build_op, constant_head, make_head
from congrue.engine.ir import affine
from congrue.engine.ir.affine import AffineMap, Expr
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import INDEX, Shape, Type
from congrue.engine.ops import IllTyped, lookup, require

_CONTRACT = "linalg.contract"


def _shape(loops: Loops, access: Access) -> list[list[Size]]:
    """For each axis, the sizes of those that it is split into."""
    return [
        [loops.sizes[loop] for loop in index] if isinstance(index, tuple) and len(index) > 1 else [size]
        for index, size in zip(access.indices, access.tensor.type.shape)
    ]


def _static(runs: Sequence[Sequence[Size]]) -> Shape:
    return tuple([size if isinstance(size, int) else None for run in runs for size in run])


def _rows(access: Access) -> list[int | Expr | None]:
    """What indexes each axis once they are split. None is for one of size 1."""
    return [each for index in access.indices for each in ((index or [None]) if isinstance(index, tuple) else [index])]


def _nest(loops: Loops) -> tuple[Nest, dict[int, Expr]]:
    """Also where each loop went. Axes of size 1 get loops again, so that a result's map stays a permutation."""
    order, units = list(loops.sizes), list[int]()
    for axis, index in enumerate(max((_rows(write.init) for write in loops.writes), key=lambda rows: rows.count(None))):
        if index is None:
            units.append(new_loop())
            order.insert(axis, units[-1])
    places = {loop: affine.dim(position) for position, loop in enumerate(order)}

    def map_of(access: Access) -> AffineMap:
        rows, spare = _rows(access), iter(units)
        picked = [next(spare, Expr()) if index is None else index for index in rows]
        results = [places[each] if isinstance(each, int) else _moved(each, places) for each in picked]
        return AffineMap(len(order), tuple(results))

    reductions = frozenset(map(order.index, loops.reductions))
    return Nest(tuple(map(map_of, loops.accesses)), len(loops.reads), reductions), places


def _moved(index: Expr, places: dict[int, Expr]) -> Expr:
    return index.evaluate(places, number=affine.expression)  # type: ignore[arg-type]


def check(loops: Loops) -> None:
    """That they can be written as valid ops."""
    for access in loops.accesses:
        for index, size in zip(access.indices, access.tensor.type.shape):
            if isinstance(index, Expr):
                # An axis that is indexed by just a loop must have its size, which an expression did not ask for.
                require(index.dim is None or loops.sizes[index.dim] == size is not None, "an axis may be longer")
            elif len(index) != 1:
                sizes = [loops.sizes[loop] for loop in index]
                require(None not in sizes and product(_static([sizes])) == size, "no reshape has these types")
                require(_static([sizes]).count(None) < 2, "MLIR 22 cannot lower such an expansion")
    bounded = {loop for access in loops.accesses for loop in access.digits}
    require(bounded >= loops.sizes.keys(), "no operand bounds a loop")
    for index, _ in loops.counters:
        loops.linear(index)
    shapes = [_static(_shape(loops, access)) for access in loops.accesses]
    require(_nest(loops)[0].fits(shapes, as_types=True), "the operands' shapes disagree")


def _head(name: str, operands: Sequence[Value], type: Type | None = None, **attrs: Any) -> Head:
    entry = lookup(name)
    assert entry is not None
    return make_head(entry, attrs, [value.type for value in operands], type)


class _Writer:
    def __init__(self, loops: Loops) -> None:
        self.loops, self.ops = loops, list[Op]()

    def emit(self, name: str, operands: Sequence[Value], type: Type | None = None, **attrs: Any) -> Value:
        self.ops.append(build_op(_head(name, operands, type, **attrs), operands, self.loops.origin.location))
        return self.ops[-1].results[0]

    def number(self, value: int) -> Value:
        self.ops.append(build_op(constant_head(Constant.of(INDEX, value)), ()))
        return self.ops[-1].results[0]

    def expanded(self, access: Access) -> Value:
        tensor, runs = access.tensor, _shape(self.loops, access)
        if all(len(run) == 1 for run in runs):
            return tensor
        sizes = [
            size or self.emit("tensor.dim", [tensor, self.number(axis)])
            for axis, run in enumerate(runs)
            for size in run
            if not isinstance(size, int)
        ]
        type = tensor.type.with_shape(_static(runs))
        if tensor.op and tensor.op.name == "tensor.empty":
            return self.emit("tensor.empty", sizes, type)
        attrs = {"reassociation": _groups(runs), "static_output_shape": type.shape}
        return self.emit("tensor.expand_shape", [tensor, *sizes], type, **attrs)

    def squeezed(self, read: Access, spare: int) -> Access:
        """Without its axes of size 1, if it has more than `spare`. A named product has no index for those."""
        starts = [axis for axis, index in enumerate(read.indices) if index != ()]
        if not starts or len(read.indices) - len(starts) <= spare:
            return read
        groups = [range(*bounds) for bounds in pairwise([0, *starts[1:], len(read.indices)])]
        tensor = self.emit("tensor.collapse_shape", [read.tensor], reassociation=groups)
        return Access(tensor, tuple([read.indices[axis] for axis in starts]), read.element)

    def counter(self, index: Expr) -> Value:
        used = sorted(index.positions())
        values = [self.emit("linalg.index", [], dim=loop) for loop in used]
        if index.dim is not None or not used:
            return values[0] if used else self.number(index.offset)
        places = {loop: affine.dim(position) for position, loop in enumerate(used)}
        return self.emit("affine.apply", values, map=AffineMap(len(used), (_moved(index, places),)))


def _groups(runs: Sequence[Sequence[Size]]) -> list[range]:
    return [range(*bounds) for bounds in pairwise(accumulate(map(len, runs), initial=0))]


def _body(loops: Loops, places: dict[int, Expr]) -> Block:
    writer, steps = _Writer(loops), list(flattened(loops.steps))
    meant = {value: writer.counter(_moved(loops.linear(index), places)) for index, value in loops.counters}
    meant.update(step for step in steps if isinstance(step, tuple))

    def resolved(value: Value) -> Value:
        path = []
        while value in meant:
            path.append(value)
            value = meant[value]
        meant.update(dict.fromkeys(path, value))
        return value

    ops = [*(step for step in steps if isinstance(step, Op)), Op(BODY.terminator, [w.yielded for w in loops.writes])]
    for op in ops:
        op.operands = list(map(resolved, op.operands))
    return Block([access.element for access in loops.accesses], [*writer.ops, *ops])


def _products(loops: Loops, origin: Head, nest: Nest, operands: Sequence[Value]) -> Iterator[Op]:
    """The named ops that say the same, if a product has only had its operands' layouts changed."""
    is_product = is_named_product(origin) and len(origin.operand_types) == len(operands) == 3
    if is_product and loops.computations == len(loops.writes) == 1 and _reads_in_order(loops):
        for name in (origin.key, _CONTRACT):
            with suppress(IllTyped):
                head = _head(name, operands, indexing_maps=nest.maps, cast=origin.attrs.get("cast", CAST.default))
                yield build_op(head, operands, loops.origin.location)


def _reads_in_order(loops: Loops) -> bool:
    """Whether each factor is its own read, and not a scalar or an index that a move put there."""
    steps = list(flattened(loops.steps))
    meant = dict(step for step in steps if isinstance(step, tuple))
    used = dict.fromkeys(value for step in steps if isinstance(step, Op) for value in step.operands)
    found = []
    for value in used:
        while value in meant:
            value = meant[value]
        found.append(value)
    elements = [read.element for read in loops.reads]
    return [value for value in found if value in elements] == elements


def written(loops: Loops, origin: Head) -> list[Op]:
    """The last ops list the loops' results as theirs. Those values do not yet name them."""
    writer = _Writer(loops)
    if is_named_product(origin):
        spare = loops.writes[0].init.indices.count(())
        loops = replace(loops, reads=tuple([writer.squeezed(read, spare) for read in loops.reads]))
    nest, places = _nest(loops)
    operands = list(map(writer.expanded, loops.accesses))
    main = next(_products(loops, origin, nest, operands), None) or generic_op(nest, operands, _body(loops, places))
    main.location = loops.origin.location
    writer.ops.append(main)
    for number, write in enumerate(loops.writes):
        if main.results[number].type is write.result.type:
            main.results[number] = write.result
        else:
            groups = _groups(_shape(loops, write.init))
            writer.emit("tensor.collapse_shape", [main.results[number]], write.result.type, reassociation=groups)
            writer.ops[-1].results = [write.result]
    return writer.ops
