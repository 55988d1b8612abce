"""Split a `linalg` reduction into `factor` partial results, and a second reduction that combines them.

The partial results start from the combiner's neutral element, and the original init enters once, at the end.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from congrue.engine.dialects.linalg.bodies import BODY
from congrue.engine.dialects.linalg.loops import Nest, is_structured, nest_of
from congrue.engine.dialects.linalg.structured import generic_op
from congrue.engine.dialects.tensor.mixed import MIXED
from congrue.engine.errors import CongrueError
from congrue.engine.heads import Decoder, Head, build_op, constant_head, make_head
from congrue.engine.ir import affine
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value, clone_region
from congrue.engine.ir.types import INDEX, Type, index_width
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import lookup
from congrue.engine.options import Options
from congrue.engine.payloads import floats

# Partial results are new values, of which these promise nothing; and the seed may be a NaN or an infinity.
_BROKEN_FLAGS = frozenset({"nsw", "nuw", "nnan", "ninf"})


class Plan(NamedTuple):
    factor: int
    inner: bool  # whether the new parallel loop is the inner of the two that replace the reduction
    position: int  # of the new dimension in the partial results
    loop: int | None  # None: the first reduction that can be split


class Combiner(NamedTuple):
    op: Op
    head: Head
    seed: Constant


class Unsuited(Exception):
    """Why an op stays as it is."""


def apply(module: Op, options: Options, remark: Callable[[str], None]) -> None:
    plan, decoder, seen = _plan(options.params), Decoder(module), 0
    for name, symbol in (module.symbols() or {"": module}).items():
        for block in list(symbol.blocks()):
            ops = []
            for op in block.ops:
                head = decoder.head(op)
                if head is None or not is_structured(op.name) or not nest_of(head).reductions:
                    ops.append(op)
                    continue
                seen += 1
                try:
                    ops += _Splitter(op, head, plan, options, decoder).split()
                except Unsuited as cause:
                    remark(f"{op.name}{name and ' in @'}{name} is not split: {cause}")
                    ops.append(op)
            block.ops = ops
    if not seen:
        remark("there is no linalg reduction to split")


def _plan(params: Mapping[str, Any]) -> Plan:
    def number(name: str, least: int) -> int:
        text = str(params[name])
        if not (text.isascii() and text.isdigit()) or int(text) < least:
            raise CongrueError(f"split-reduction: {name} must be an integer of at least {least}, not '{text}'")
        return int(text)

    if "factor" not in params:
        raise CongrueError("split-reduction needs the number of partial results: add --param factor=N")
    parallel = params.get("parallel", "inner")
    if parallel not in ("inner", "outer"):
        raise CongrueError(f"split-reduction: parallel must be 'inner' or 'outer', not '{parallel}'")
    position = number("position", 0) if "position" in params else 0
    return Plan(number("factor", 2), parallel == "inner", position, number("loop", 0) if "loop" in params else None)


class _Splitter:
    def __init__(self, op: Op, head: Head, plan: Plan, options: Options, decoder: Decoder) -> None:
        self.op, self.plan, self.decoder, self.nest = op, plan, decoder, nest_of(head)
        self.ops: list[Op] = []
        if head.annotations:
            names = ", ".join(name for pairs in head.annotations for name, _ in pairs)
            raise Unsuited(f"its attributes would be lost ({names})")
        if any(value.type.encoding for value in op.operands):
            raise Unsuited("an operand has an encoding, a layout or a memory space")
        if any(map.projection is None for map in self.nest.maps[self.nest.inputs :]):
            raise Unsuited("an init is not indexed by plain loops")
        if any(plan.position > len(value.type.shape) for value in op.operands[self.nest.inputs :]):
            raise Unsuited(f"position {plan.position} is beyond the rank of its result")
        (self.body,) = clone_region(op.regions[0], {})
        for step in self.body.ops[:-1]:
            inner = decoder.head(step)
            if step.regions or not floats(inner):
                raise Unsuited(f"its body holds {step.name}, which has regions or may have effects")
        self.combiners = [self._combiner(at, options) for at in range(len(op.operands) - self.nest.inputs)]
        self.loop, extent = self._choose_loop()
        self.sizes = (extent // plan.factor, plan.factor)[:: 1 if plan.inner else -1]

    def _combiner(self, at: int, options: Options) -> Combiner:
        total, result = self.body.arguments[self.nest.inputs + at], self.body.ops[-1].operands[at]
        uses = [value for step in self.body.ops for value in step.operands]
        op = result.op
        if op is None or total not in op.operands or uses.count(total) != 1 or uses.count(result) != 1:
            raise Unsuited("its body does not combine each accumulator with a value by one op alone")
        monoid, head = MONOIDS.get(op.name), self.decoder.head(op)
        if monoid is None or head is None:
            raise Unsuited(f"{op.name} is no associative, commutative op with a neutral element")
        if head.annotations:
            raise Unsuited(f"its {op.name} carries attributes that would be lost")
        with index_width(options.index_width or 64):
            neutral = monoid.neutral(result.type)
        if neutral is None:
            raise Unsuited(f"{result.type} has no neutral element for {op.name}")
        if not monoid.is_exact(result.type) and "reassoc" not in options.allow | head.flags:
            raise Unsuited(f"regrouping {op.name} changes its rounding; allow it with --allow reassoc")
        if result.type is INDEX and monoid.signedness == "signed" and options.index_width is None:
            raise Unsuited(f"the neutral element of {op.name} depends on the width of index; give --index-width")
        flags = {"flags": head.flags - _BROKEN_FLAGS} if head.op.flags else {}
        return Combiner(op, make_head(head.op, flags, head.operand_types), Constant.of(result.type, neutral))

    def _choose_loop(self) -> tuple[int, int]:
        nest, factor = self.nest, self.plan.factor
        kept = {index.dim for map in nest.maps[nest.inputs :] for index in map.results}
        loops = [loop for loop in sorted(nest.reductions - kept) if self.plan.loop in (None, loop)]
        if not loops:
            raise Unsuited("it reduces nothing" if self.plan.loop is None else f"loop {self.plan.loop} is no reduction")
        extents = nest.extents([value.type.shape for value in self.op.operands])
        for loop in loops:
            if extents[loop] and extents[loop] % factor == 0:
                return loop, extents[loop]
        sizes = " or ".join("?" if extents[loop] is None else str(extents[loop]) for loop in loops)
        raise Unsuited(f"the size of the reduction ({sizes}) is not a known, positive multiple of {factor}")

    def split(self) -> list[Op]:
        nest, loop, position = self.nest, self.loop, self.plan.position
        inputs, inits = self.op.operands[: nest.inputs], self.op.operands[nest.inputs :]
        # The loops `loop` and `loop + 1` take the place of the reduction.
        old_loops = [affine.dim(each + (each > loop)) for each in range(nest.depth)]
        old_loops[loop] = affine.dim(loop) * self.sizes[1] + affine.dim(loop + 1)
        parallel, reduction = (loop + 1, loop) if self.plan.inner else (loop, loop + 1)
        maps = []
        for operand, map in enumerate(nest.maps):
            indices: list[affine.Expr] = []
            for old, new in zip(map.results, map.substitute(old_loops, nest.depth + 1).results):
                indices += [affine.dim(loop), affine.dim(loop + 1)] if old.dim == loop else [new]
            if operand >= nest.inputs:
                indices.insert(position, affine.dim(parallel))
            maps.append(affine.AffineMap(nest.depth + 1, tuple(indices)))
        reductions = frozenset(each + (each > loop) for each in nest.reductions - {loop}) | {reduction}
        expanded = [self._expand(value, map) for value, map in zip(inputs, nest.maps)]
        seeds = [self._seeded(init, combiner.seed) for init, combiner in zip(inits, self.combiners)]
        partial = generic_op(Nest(tuple(maps), nest.inputs, reductions), [*expanded, *seeds], self._partial_body())
        self.ops.append(partial)
        for at, (init, combiner) in enumerate(zip(inits, self.combiners)):
            self._combine(partial.results[at] if partial.results else seeds[at], init, combiner.head)
            if partial.results:
                self.ops[-1].results = [self.op.results[at]]  # its users need no rewriting
                self.op.results[at].op = self.ops[-1]
            else:
                self.ops.append(Op("memref.dealloc", [seeds[at]]))
        for op in self.ops:
            op.location = self.op.location
        return self.ops

    def _partial_body(self) -> Block:
        combining = {combiner.op: combiner.head for combiner in self.combiners}
        ops: list[Op] = []
        for step in self.body.ops:
            head = self.decoder.head(step)
            if step in combining:
                step.properties, step.attributes = build_op(combining[step], step.operands).properties, ()
            elif head and step.name == "linalg.index" and head.attrs["dim"] > self.loop:
                step.set("dim", f"{head.attrs['dim'] + 1} : i64")
            elif head and step.name == "linalg.index" and head.attrs["dim"] == self.loop:
                major, minor = (_emit(ops, "linalg.index", dim=self.loop + each) for each in (0, 1))
                scaled = _emit(ops, "arith.muli", major, _constant(ops, Constant.of(INDEX, self.sizes[1])))
                step.name, step.operands, step.properties = "arith.addi", [scaled, minor], ()
            ops.append(step)
        return Block(self.body.arguments, ops)

    def _expand(self, value: Value, map: affine.AffineMap) -> Value:
        """The input with each dimension that the loop runs over cut in two."""
        type, cut = value.type, [index.dim == self.loop for index in map.results]
        if not any(cut):
            return value
        known = type.with_shape(self.sizes[0] * self.sizes[1] if here else size for here, size in zip(cut, type.shape))
        source = value if known is type else self._append(f"{type.kind}.cast", [value], known)
        pieces = [self.sizes if here else (size,) for here, size in zip(cut, type.shape)]
        shape = [size for piece in pieces for size in piece]
        groups = [
            list(range(end - len(piece), end)) for piece, end in zip(pieces, accumulate(len(each) for each in pieces))
        ]
        properties = {"reassociation": str(groups), "static_output_shape": MIXED.write(tuple(shape))}
        operands = [source, *self._dynamic_sizes(source)]
        return self._append(f"{type.kind}.expand_shape", operands, type.with_shape(shape), **properties)

    def _seeded(self, init: Value, seed: Constant) -> Value:
        shape, sizes = list(init.type.shape), self._dynamic_sizes(init)
        shape.insert(self.plan.position, self.plan.factor)
        type = init.type.with_shape(shape)
        if type.kind == "tensor":
            return _emit(self.ops, "linalg.fill", _constant(self.ops, seed), self._append("tensor.empty", sizes, type))
        buffer = self._append("memref.alloc", sizes, type, operandSegmentSizes=f"array<i32: {len(sizes)}, 0>")
        _emit(self.ops, "linalg.fill", _constant(self.ops, seed), buffer)
        return buffer

    def _combine(self, partial: Value, init: Value, combiner: Head) -> None:
        rank, position = len(partial.type.shape), self.plan.position
        maps = (affine.identity(rank), affine.projection(rank, (each for each in range(rank) if each != position)))
        arguments = [Value(combiner.type), Value(combiner.type)]
        step = build_op(combiner, list(arguments))
        body = Block(arguments, [step, Op(BODY.terminator, list(step.results))])
        self.ops.append(generic_op(Nest(maps, 1, frozenset({position})), [partial, init], body))

    def _dynamic_sizes(self, value: Value) -> list[Value]:
        return [
            self._append(f"{value.type.kind}.dim", [value, _constant(self.ops, Constant.of(INDEX, dimension))], INDEX)
            for dimension, size in enumerate(value.type.shape)
            if size is None
        ]

    def _append(self, name: str, operands: Sequence[Value], type: Type, **properties: str) -> Value:
        """For the ops that `tensor` and `memref` spell alike."""
        self.ops.append(Op(name, operands, [type], tuple(properties.items())))
        return self.ops[-1].results[0]


def _emit(ops: list[Op], name: str, *operands: Value, **attrs: Any) -> Value:
    """Append an op, and give its result, or its last operand if it works in place."""
    entry = lookup(name)
    assert entry is not None
    ops.append(build_op(make_head(entry, attrs, [value.type for value in operands]), list(operands)))
    return (ops[-1].results or operands)[-1]


def _constant(ops: list[Op], constant: Constant) -> Value:
    ops.append(build_op(constant_head(constant), ()))
    return ops[-1].results[0]
