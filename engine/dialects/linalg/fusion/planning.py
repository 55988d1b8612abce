"""Which ops of a block are fused.

Going backwards, each op takes in the producers that nothing else needs, and those that only move data. Going forwards,
ops that have the same loops and share a tensor become one op with several results.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from congrue.engine.dialects.linalg.fusion.graph import Graph
from congrue.engine.dialects.linalg.fusion.joining import joined, through_reshape
from congrue.engine.dialects.linalg.fusion.loops import Access, Loops, Steps, init_of, is_named_product, opened
from congrue.engine.dialects.linalg.fusion.writing import check, written
from congrue.engine.heads import Head, build_op, constant_head
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ops import IllTyped, require
from congrue.engine.passes.context import Context
from congrue.engine.views.reshapes import squeezed

_RESHAPES = ("tensor.expand_shape", "tensor.collapse_shape")
_MOST_RESHAPES = 4  # in a row
_MOST_SIBLINGS = 8  # that are tried for one tensor


class Plan:
    """It changes nothing in the block."""

    def __init__(self, block: Block, uses: Counter[Value], context: Context, may_split: bool) -> None:
        self.context, self.may_split = context, may_split
        self.graph = graph = Graph(block, uses, context)
        self.nests = {op: loops for op in block.ops if graph.is_ordered and (loops := opened(op, context))}
        self.changed: set[Op] = set()
        self.fired: Counter[str] = Counter()
        for op in reversed(self.nests):
            while op in graph.places and self._may_change(op) and self._takes_producer(op):
                pass
        for op in self.nests:
            while op in graph.places and self._is_plain(op) and self._takes_neighbour(op):
                pass
        for op in self.nests:
            if op in graph.places and (op.name == "linalg.generic" or (op in self.changed and self._is_plain(op))):
                self._skip_unit_reshapes(op)

    def ops(self) -> list[Op]:
        return [
            new
            for op in self.graph.in_order()
            for new in (written(self.nests[op], self._head(op)) if op in self.changed else [op])
        ]

    def _head(self, op: Op) -> Head:
        head = self.context.decoder.head(op)
        assert head is not None
        return head

    def _is_plain(self, op: Op) -> bool:
        """Whether it is no product or window. Back ends have kernels for those, so they get no further results."""
        loops = self.nests[op]
        return not is_named_product(self._head(op)) and any(map(loops.is_one_to_one, loops.accesses))

    def _may_change(self, op: Op) -> bool:
        """A convolution or a pooling would lose its name."""
        return not op.name.startswith(("linalg.conv", "linalg.depthwise", "linalg.pooling"))

    def _reshapes(self, value: Value) -> list[tuple[Head, Value]]:
        """Those that it comes from, the last first, each with its operand."""
        found: list[tuple[Head, Value]] = []
        while len(found) < _MOST_RESHAPES and (op := self.context.producer(value, *_RESHAPES)):
            head, value = self._head(op), op.operands[0]
            if not head.key or value.type.encoding:
                break
            found.append((head, value))
        return found

    def _source(self, value: Value) -> Value:
        return reshapes[-1][1] if (reshapes := self._reshapes(value)) else value

    def _reading_sources(self, loops: Loops, sources: list[Value]) -> Loops:
        for at, read in enumerate(loops.reads):
            if self._source(read.tensor) in sources:
                for head, source in self._reshapes(read.tensor):
                    loops = through_reshape(loops, at, head, source)
        return loops

    def _is_needed(self, value: Value, besides: Op, depth: int = _MOST_RESHAPES) -> bool:
        """Whether another op uses it, or a reshape of it."""
        for user in self.graph.users[value]:
            is_passed_on = depth and user.name in _RESHAPES and self.graph.users[user.results[0]]
            if user is not besides and (not is_passed_on or self._is_needed(user.results[0], besides, depth - 1)):
                return True
        return False

    def _accept(self, op: Op, loops: Loops, reason: str) -> bool:
        self.nests[op] = loops
        self.changed.add(op)
        self.graph.change(op, loops.operands, [write.result for write in loops.writes])
        self.fired[reason] += 1
        return True

    def _check(self, loops: Loops) -> None:
        rows = [index for access in loops.accesses for index in access.indices if isinstance(index, tuple)]
        require(self.may_split or all(len(row) < 2 for row in rows), "that takes a reshape")
        require(self.graph.gone.isdisjoint(loops.operands), "a size is no longer computed")
        check(loops)

    def _takes_producer(self, op: Op) -> bool:
        loops = self._with_inits_read(self.nests[op])
        for at, read in enumerate(loops.reads):
            source = self._source(read.tensor)
            maker = self.graph.makers.get(source)
            with suppress(IllTyped):
                if maker in self.nests:
                    both = self._with_producer(loops, at, maker, source)
                    return self._accept(op, both, "fused_producer" if self.nests[maker].computations else "fused_move")
                if scalar := self._scalar_of(source):
                    return self._accept(op, self._with_scalar(loops, at, *scalar), "fused_move")
        return False

    def _with_inits_read(self, loops: Loops) -> Loops:
        """An elementwise op that updates another's result reads it, and writes to that one's init."""
        for at, write in enumerate(loops.writes):
            init = write.init
            if write.accumulates and self.graph.makers.get(init.tensor) in self.nests and loops.is_one_to_one(init):
                earlier = Access(init_of(init.tensor) or init.tensor, init.indices, Value(init.element.type))
                writes = (*loops.writes[:at], write._replace(init=earlier, accumulates=False), *loops.writes[at + 1 :])
                loops = replace(loops, reads=(*loops.reads, init), writes=writes)
        return loops

    def _with_producer(self, loops: Loops, at: int, maker: Op, source: Value) -> Loops:
        producer, results = self.nests[maker], list(maker.results)
        require(all(producer.is_one_to_one(write.init) for write in producer.writes), "it reduces")
        if producer.computations:
            require(not any(self._is_needed(value, loops.origin) for value in results), "that would recompute")
        else:  # It may be taken in again, so it needs a body of its own.
            producer = opened(maker, self.context) or producer
        loops = self._reading_sources(loops, results)
        both = joined(producer, producer.writes[results.index(source)].init, loops, at, ())
        is_left = any(self._source(value) in results for value in both.operands)
        require(not (is_left and producer.computations), "that would recompute")
        self._check(both)
        return both

    def _scalar_of(self, tensor: Value) -> tuple[Value, list[Op]] | None:
        """The one element of a splat, with any op that has to make it."""
        if splat := self.context.producer(tensor, "tensor.splat"):
            return splat.operands[0], []
        op = self.context.producer(tensor, "arith.constant")
        constant = self._head(op).constant if op else None
        if constant is None or constant.bits is None or not (tensor.type.is_float or tensor.type.is_signless):
            return None
        made = build_op(constant_head(Constant.of_bits(tensor.type.element, constant.bits)), ())
        return made.results[0], [made]

    def _with_scalar(self, loops: Loops, at: int, scalar: Value, ops: list[Op]) -> Loops:
        require(self._is_plain(loops.origin), "a product would lose its name")
        steps: Steps = [*ops, (loops.reads[at].element, scalar), loops.steps]
        captured = loops.captured if ops else (*loops.captured, scalar)
        loops = replace(loops, reads=loops.reads[:at] + loops.reads[at + 1 :], steps=steps, captured=captured)
        self._check(loops)
        return loops

    def _neighbours(self, op: Op, source: Value) -> Iterator[tuple[Op, Access]]:
        """The earlier ops that write this tensor, or read it or one of the same shape, each with that access."""
        graph, alike = self.graph, [source]
        if (maker := graph.makers.get(source)) in self.nests:
            writes = self.nests[maker].writes
            (own,) = (write.init for write in writes if write.result is source)
            yield maker, own
            is_plain = all(isinstance(index, tuple) for index in own.indices)
            alike += [w.result for w in writes if is_plain and w.init.indices == own.indices and w.init is not own]
        for value in alike:
            for user in list(islice(reversed(graph.users[value]), _MOST_SIBLINGS)):
                if user in self.nests and graph.places[user] < graph.places[op]:
                    yield from ((user, read) for read in self.nests[user].reads if read.tensor is value)

    def _takes_neighbour(self, op: Op) -> bool:
        graph, loops = self.graph, self.nests[op]
        for at, read in enumerate(loops.reads):
            source = self._source(read.tensor)
            for other, access in self._neighbours(op, source) if loops.is_one_to_one(read) else ():
                first, results = self.nests[other], graph.results[other]
                if not (first.is_pure and first.is_one_to_one(access) and self._is_plain(other)):
                    continue
                if (moved := graph.between(other, op)) is None:
                    continue
                with suppress(IllTyped):
                    needed = [value for value in results if self._is_needed(value, op)]
                    both = joined(first, access, self._reading_sources(loops, [source, *results]), at, needed)
                    later = {value for each in (other, *moved) for value in graph.results[each]}
                    require(later.isdisjoint(both.operands), "it needs a result before all trips are done")
                    self._check(both)
                    graph.move_behind(moved, op)
                    self._accept(op, both, "fused_neighbour")
                    if other in graph.places:
                        graph.remove(other)
                    return True
        return False

    def _skip_unit_reshapes(self, op: Op) -> None:
        loops = self.nests[op]
        with suppress(IllTyped):
            for at, read in enumerate(loops.reads):
                for head, source in self._reshapes(read.tensor):
                    if squeezed(head.type.shape) != squeezed(source.type.shape):
                        break
                    loops = through_reshape(loops, at, head, source)
            if loops is not self.nests[op]:
                self._check(loops)
                self._accept(op, loops, "fused_move")
