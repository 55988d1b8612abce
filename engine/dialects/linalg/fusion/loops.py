"""A structured op on tensors, opened up so that its loops can be split and its body joined to another's.

An axis is indexed by a row of loops, which count through it as digits do, or else by an affine expression. So a
reshape only regroups the rows. A loop of one trip is left out, and an axis of size 1 has an empty row.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from congrue.engine.dialects.linalg.loops import is_structured, nest_of
from congrue.engine.dialects.tensor.mixed import merge
from congrue.engine.heads import Head
from congrue.engine.ir import affine
from congrue.engine.ir.affine import Expr
from congrue.engine.ir.nodes import Op, Value, clone_region
from congrue.engine.ops import ASSUMED_DIMENSION, IllTyped, require
from congrue.engine.passes.context import Context
from congrue.engine.payloads import floats

type Size = int | Value | None  # None for a dynamic one that the program does not have as a value
type Index = tuple[int, ...] | Expr
# In order: ops, pairs of an argument and the value that it stands for, and further such lists.
type Steps = list[Op | tuple[Value, Value] | Steps]

_LONGEST_SEARCH = 8  # back through inits, for the op that was given a dynamic size
# A long chain may use as many of these as it has ops, so they do not count as operands, and are never taken for dead.
CONSTANT = "arith.constant"
new_loop = count().__next__


class Access(NamedTuple):
    tensor: Value
    indices: tuple[Index, ...]
    element: Value  # the body's argument

    @property
    def digits(self) -> list[int]:
        return [loop for index in self.indices if isinstance(index, tuple) for loop in index]


class Write(NamedTuple):
    init: Access
    yielded: Value
    result: Value
    accumulates: bool  # whether the body uses the init's element


@dataclass(frozen=True)
class Loops:
    origin: Op  # the op in whose place these run
    sizes: Mapping[int, Size]  # by loop, the outermost first
    reductions: frozenset[int]
    reads: tuple[Access, ...]
    writes: tuple[Write, ...]
    counters: tuple[tuple[Index, Value], ...]  # what `linalg.index` gave
    steps: Steps
    captured: tuple[Value, ...]  # what the steps use from outside, constants apart
    computations: int  # how many of the ops that went into it do more than move data
    most_trips: float  # the fewest that costs assume for any of those
    is_pure: bool

    @property
    def accesses(self) -> list[Access]:
        return [*self.reads, *(write.init for write in self.writes)]

    @property
    def trips(self) -> int:
        return _assumed(self.sizes.values())

    @property
    def operands(self) -> list[Value]:
        sizes = [size for size in self.sizes.values() if isinstance(size, Value)]
        return [*(access.tensor for access in self.accesses), *self.captured, *sizes]

    def is_one_to_one(self, access: Access) -> bool:
        """Whether each trip has an element of its own, and each element a trip."""
        is_plain = all(isinstance(index, tuple) for index in access.indices)
        return is_plain and sorted(access.digits) == sorted(self.sizes)

    def renamed(self, rows: Mapping[int, Index]) -> Loops:
        """With these indices in place of some loops. `sizes` must have the loops that they use."""

        def index(old: Index) -> Index:
            if isinstance(old, Expr):
                places = {loop: self.linear(rows.get(loop, (loop,))) for loop in old.positions()}
                return old.evaluate(places, number=affine.expression)  # type: ignore[arg-type]
            parts = [rows.get(loop, (loop,)) for loop in old]
            if len(parts) == 1:
                return parts[0]
            require(all(isinstance(part, tuple) for part in parts), "an expression cannot be a digit")
            return tuple([loop for part in parts if isinstance(part, tuple) for loop in part])

        def access(old: Access) -> Access:
            return old._replace(indices=tuple(map(index, old.indices)))

        reductions = [index((loop,)) for loop in self.reductions]
        return replace(
            self,
            reductions=frozenset(loop for row in reductions if isinstance(row, tuple) for loop in row),
            reads=tuple(map(access, self.reads)),
            writes=tuple([write._replace(init=access(write.init)) for write in self.writes]),
            counters=tuple([(index(old), value) for old, value in self.counters]),
        )

    def split(self, loop: int, sizes: Sequence[Size]) -> Loops:
        """With a nest of loops in place of one. The trips keep their order."""
        inner = {new_loop(): size for size in sizes}
        nests = [inner if each == loop else {each: size} for each, size in self.sizes.items()]
        return replace(self, sizes=dict(pair for nest in nests for pair in nest.items())).renamed({loop: tuple(inner)})

    def linear(self, index: Index) -> Expr:
        if isinstance(index, Expr):
            return index
        total = affine.dim(index[0]) if index else Expr()
        for loop in index[1:]:
            size = self.sizes[loop]
            if not isinstance(size, int):
                raise IllTyped("a stride is dynamic")
            total = total * size + affine.dim(loop)
        return total


def _assumed(sizes: Iterable[Size]) -> int:
    return math.prod(size if isinstance(size, int) else ASSUMED_DIMENSION for size in sizes)


def flattened(steps: Steps) -> Iterator[Op | tuple[Value, Value]]:
    pending = steps[::-1]
    while pending:
        if isinstance(step := pending.pop(), list):
            pending += step[::-1]
        else:
            yield step


def init_of(result: Value) -> Value | None:
    op = result.op
    return op.operands[op.results.index(result) - len(op.results)] if op and is_structured(op.name) else None


def sizes_of(tensor: Value) -> list[Size]:
    shape = tensor.type.shape
    for _ in range(_LONGEST_SEARCH if None in shape else 0):
        if tensor.op and tensor.op.name in ("tensor.empty", "tensor.expand_shape"):
            given = [value for value in tensor.op.operands if not value.type.is_shaped]
            return merge([shape], given)[0] if len(given) == shape.count(None) else list(shape)
        tensor = init_of(tensor) or tensor
    return list(shape)


def _valid_head(op: Op, context: Context) -> Head | None:
    head = context.decoder.head(op) if is_structured(op.name) and op.results and op.regions else None
    if head is None or not head.key or any(each.encoding or 0 in each.shape for each in head.operand_types):
        return None
    try:
        return head if head.op.infer(head.attrs, head.operand_types, None) is head.type else None
    except IllTyped:
        return None


def is_named_product(head: Head) -> bool:
    """A product, a convolution or a pooling. Back ends have kernels for these."""
    return "body" in head.op.derived and "overwriting" not in head.op.classes


def opened(op: Op, context: Context) -> Loops | None:
    """On a copy of the body. None for any op that fusion leaves alone."""
    head = _valid_head(op, context)
    if head is None or len(op.regions[0]) != 1 or any(step.regions for step in op.regions[0][0].ops):
        return None
    nest, own = nest_of(head), dict[Value, Value]()
    (body,) = clone_region(op.regions[0], own)
    *ops, terminator = body.ops
    if len(body.arguments) != len(op.operands) or len(terminator.operands) != len(op.results):
        return None
    shapes = [sizes_of(value) for value in op.operands]
    known = [[shapes[at][axis] for at, axis in nest.places(loop)] for loop in range(nest.depth)]
    extents = [min(sizes, key=lambda size: (size is None, not isinstance(size, int))) for sizes in known]
    rows = [() if size == 1 else (new_loop(),) for size in extents]
    places = [affine.dim(row[0]) if row else Expr() for row in rows]

    def index(old: Expr, size: int | None) -> Index:
        if size == 1:
            return ()
        return (old.dim is not None and rows[old.dim]) or old.evaluate(places, number=affine.expression)

    accesses = [
        Access(value, tuple(map(index, map_.results, value.type.shape)), argument)
        for value, map_, argument in zip(op.operands, nest.maps, body.arguments)
    ]
    scalars = [(each.element, each.tensor) for each in accesses if not each.tensor.type.is_shaped]
    heads = {step: context.decoder.head(step) for step in ops}
    counters = {step: found.attrs["dim"] for step, found in heads.items() if found and found.key == "linalg.index"}
    if any(step.name == "linalg.index" and counters.get(step) not in range(nest.depth) for step in ops):
        return None
    used, inner = dict.fromkeys(value for step in body.ops for value in step.operands), set(own.values())
    outer = [*(value for value in used if value not in inner), *(value for _, value in scalars)]
    steps = [step for step in ops if step not in counters]
    computes = any(step.name != CONSTANT for step in steps)
    return Loops(
        op,
        {row[0]: size for row, size in zip(rows, extents) if row},
        frozenset(loop for old in nest.reductions for loop in rows[old]),
        tuple([each for each in accesses[: nest.inputs] if each.tensor.type.is_shaped]),
        tuple(
            Write(init, yielded, result, init.element in used)
            for init, yielded, result in zip(accesses[nest.inputs :], terminator.operands, op.results)
        ),
        tuple([(rows[loop], step.results[0]) for step, loop in counters.items()]),
        [*scalars, *steps],
        tuple([value for value in outer if value.op is None or value.op.name != CONSTANT]),
        int(computes),
        _assumed(extents) if computes else math.inf,
        all(floats(heads[step]) for step in steps),
    )
