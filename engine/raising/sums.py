"""The sum of a value over all trips, or its product, its maximum and so on."""

from collections.abc import Mapping
from typing import Any

from congrue.engine.dialects.stablehlo.contractions import dot_lists, dot_numbers
from congrue.engine.einsum.factors import ADD, BROADCAST, DOT, LAYOUTS, MULTIPLY, NEGATE, SUBTRACT, reshaped
from congrue.engine.einsum.spreads import UPDATE
from congrue.engine.finiteness import constant_of
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import IllTyped
from congrue.engine.raising import windows
from congrue.engine.raising.drafts import filled, hlo, sizes_of, spread
from congrue.engine.raising.scans import Scan
from congrue.engine.raising.stacks import Stack
from congrue.engine.terms import Term, term

_DEEPEST = 16


class Summer:
    """It sums within a product where it can, so that the stack of the products is never made."""

    def __init__(self, scan: Scan, stacks: Mapping[Value, Stack], monoid: str) -> None:
        self.scan, self.body, self.stacks, self.monoid = scan, scan.body, stacks, monoid

    def total(self, value: Value, depth: int = 0) -> Term:
        op = self._sole_producer(value) if depth < _DEEPEST else None
        if op and op.name in LAYOUTS:
            return Term(self.body.pure[op][0], (self.total(op.operands[0], depth + 1),))
        is_linear = op and self.monoid == ADD and not value.type.is_bool
        return (op and is_linear and self._within(op, depth + 1)) or self._reduced(self._stack(value))

    def _stack(self, value: Value) -> Stack:
        return self.scan.stack(value, self.stacks)

    def _sole_producer(self, value: Value) -> Op | None:
        """The op in the loop that gives a value, if nothing else uses that."""
        is_own = value in self.body.varying and value.op in self.body.pure and len(self.body.users[value]) == 1
        return value.op if is_own else None

    def _reduced(self, x: Stack) -> Term:
        type, trips, monoid = x.term.type, self.scan.trips, MONOIDS[self.monoid]
        if x.axis is None and monoid.idempotent:
            return x.term
        # A narrow float cannot hold the number of trips.
        if x.axis is None and self.monoid == ADD and not type.is_bool and (type.is_integer or type.width >= 32):
            return hlo("multiply", x.term, filled(type, trips))
        neutral = float(monoid.kind == "product") if type.element.kind == "complex" else monoid.neutral(type)
        if neutral is None:
            raise IllTyped("the type has no neutral element")
        initial, axis = filled(type.with_shape(()), neutral), x.axis or 0
        return hlo("reduce", x.along(axis, trips), initial, dimensions=[axis], body=self.monoid)

    def _within(self, op: Op, depth: int) -> Term | None:
        head, operands = self.body.pure[op]
        is_varying = [value in self.body.varying for value in operands]
        is_one_element = all(value.type.element is head.type.element for value in operands)
        if op.name == NEGATE or (op.name in (ADD, SUBTRACT) and self._holds_product(op)):
            return Term(head, tuple([self.total(value, depth) for value in operands]))
        if op.name in (DOT, MULTIPLY) and not all(is_varying) and is_one_element:
            args = [self.total(x, depth) if varies else self._stack(x).term for x, varies in zip(operands, is_varying)]
            return Term(head, tuple(args))
        if op.name == DOT and all(is_varying):
            return self._contracted(op)
        if op.name == MULTIPLY:
            return self._outer_product(op)
        if op.name == UPDATE and self._is_zero(operands[0]):
            return self.at_window(filled(head.type, 0), op, operands[1], depth)
        return None

    def _is_zero(self, value: Value) -> bool:
        while value.op and value.op.name in LAYOUTS and value.op.operands[0] is not value:
            value = value.op.operands[0]
        if value.type.is_integer:
            head = self.body.context.decoder.head(value.op) if value.op else None
            return bool(head and head.constant and head.constant.value == 0)
        constant = constant_of(value, self.body.context.decoder)
        return constant is not None and constant.value == 0

    def _holds_product(self, op: Op, depth: int = 0) -> bool:
        """Whether a sum is better taken term by term. A term with another use may be there for its rounding."""
        inner = [self._sole_producer(value) for value in op.operands]
        if None in inner or depth > _DEEPEST:
            return False
        return any(
            each.name in (DOT, UPDATE)
            or (each.name in (*LAYOUTS, ADD, SUBTRACT) and self._holds_product(each, depth + 1))
            for each in inner
            if each
        )

    def _contracted(self, op: Op) -> Term:
        head, operands = self.body.pure[op]
        sides = [self._stack(value) for value in operands]
        axes = [side.axis or 0 for side in sides]
        lists = [
            [at + (at >= axis) for at in dimensions]
            for dimensions, axis in zip(dot_lists(head.attrs["dot_dimension_numbers"]), axes * 2)
        ]
        numbers = dot_numbers(*lists[:2], [axes[0], *lists[2]], [axes[1], *lists[3]])
        args = [side.along(axis, self.scan.trips) for side, axis in zip(sides, axes)]
        return term(DOT, *args, type=head.type, **{**head.attrs, "dot_dimension_numbers": numbers})

    def _outer_product(self, op: Op) -> Term | None:
        """For factors that are each repeated along an axis of the other."""
        (left, rows), (right, columns) = map(self._unrepeated, op.operands)
        if set(rows) <= set(columns) or set(columns) <= set(rows):
            return None
        type, trips = op.results[0].type, self.scan.trips
        shape, shared = sizes_of(type), [axis for axis in rows if axis in columns]
        args = [
            reshaped(self._stack(value).along(0, trips), (trips, *[shape[axis] for axis in axes]))
            for value, axes in ((left, rows), (right, columns))
        ]
        batch = [[1 + axes.index(axis) for axis in shared] for axes in (rows, columns)]
        # The products were exact, whatever a back end takes for a product's default.
        attrs: dict[str, Any] = {"precision_config": ("HIGHEST", "HIGHEST")} if type.is_float else {}
        product = term(DOT, *args, dot_dimension_numbers=dot_numbers(*batch, [0], [0]), **attrs)
        return spread(product, list(dict.fromkeys([*shared, *rows, *columns])), shape)

    def _unrepeated(self, value: Value) -> tuple[Value, list[int]]:
        """What a value is a broadcast of, and the axes that those of more than one element go to."""
        axes = list(range(len(value.type.shape)))
        while value.op in self.body.pure and value.op and value.op.name == BROADCAST:
            axes = [axes[at] for at in self.body.pure[value.op][0].attrs["broadcast_dimensions"]]
            value = value.op.operands[0]
        return value, [axis for axis, size in zip(axes, value.type.shape) if size != 1]

    def at_window(self, x: Term, update: Op, value: Value, depth: int = 0) -> Term:
        """`x` once every trip has combined the value with the block that this update writes."""
        window = self.scan.window(update, self.stacks)
        if not window.moving:
            old = windows.read(Stack(x), window).term
            new = term(self.monoid, old, reshaped(self.total(value, depth), window.sizes))
            return windows.written(x, Stack(new), window.at(range(1)))
        added = self._stack(value).reshaped(window.sizes, window.trips)
        if windows.is_dense(window):
            old, axis = windows.read(Stack(x), window).term, window.moving[0]
            new = term(self.monoid, old, added.along(axis, window.trips))
            return windows.written(x, Stack(new, axis), window)
        return windows.scattered(x, added, window, body=self.monoid)
