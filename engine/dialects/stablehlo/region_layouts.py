"""Transposes and reshapes move into StableHLO's branches and loops, where they meet their inverses."""

from collections import defaultdict

from congrue.engine.dialects.stablehlo.common import inverse
from congrue.engine.heads import Head, build_op, make_head
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.passes.context import Context

_TRANSPOSE, _RESHAPE = "stablehlo.transpose", "stablehlo.reshape"
_DEEPEST = 6


def move_layouts(unit: Op, context: Context) -> None:
    if unit.names().isdisjoint((_TRANSPOSE, _RESHAPE)):
        return
    mover = _Mover(unit, context)
    for block in list(unit.blocks()):
        for op in [each for each in block.ops if each.regions and context.is_plain(each)]:
            if op.name in ("stablehlo.if", "stablehlo.case"):
                mover.into_arms(op, block)
            elif op.name == "stablehlo.while":
                mover.out_of_trips(op, block)
    context.write_replacements(unit)


def _inverse(layout: Head) -> Head:
    order = layout.attrs.get("permutation")
    attrs = {} if order is None else {"permutation": inverse(order)}
    return make_head(layout.op, attrs, [layout.type], layout.operand_types[0])


class _Mover:
    """It changes a value only once: what it knows of the users is from before any change."""

    def __init__(self, unit: Op, context: Context) -> None:
        self.context = context
        self.users: dict[Value, list[Op]] = defaultdict(list)
        self.touched: set[Op] = set()
        for op in unit.walk():
            for value in op.operands:
                self.users[value].append(op)

    def _layout(self, op: Op | None) -> Head | None:
        head = self.context.decoder.head(op) if op and op.name in (_TRANSPOSE, _RESHAPE) else None
        is_static = head and head.key and head.type.is_static and head.operand_types[0].is_static
        return head if is_static and op not in self.touched else None

    def _layout_of_users(self, value: Value) -> Head | None:
        layouts = set(map(self._layout, self.users[value]))
        return layouts.pop() if len(layouts) == 1 else None

    def _is_constant(self, value: Value) -> bool:
        head = self.context.decoder.head(value.op) if value.op else None
        return bool(head and head.constant and head.constant.is_decoded)

    def _absorbs(self, value: Value, layout: Head, depth: int = _DEEPEST) -> bool:
        """Whether the value can be had in that layout with no more ops."""
        if self._is_constant(value):
            return True
        if own := self._layout(value.op):
            return own.op is layout.op and own.operand_types[0] is layout.type and own.attrs == _inverse(layout).attrs
        entry = self.context.entry(value.op) if value.op and depth else None
        if value.op is None or entry is None or "elementwise" not in entry.classes:
            return False
        return all(self._absorbs(each, layout, depth - 1) for each in value.op.operands)

    def into_arms(self, branch: Op, around: Block) -> None:
        arms = [block for (block,) in branch.regions]
        for at, result in enumerate(branch.results):
            layout, yielded = self._layout_of_users(result), [arm.ops[-1].operands[at] for arm in arms]
            if layout and all(value.type is result.type and self._absorbs(value, layout) for value in yielded):
                for arm in arms:
                    _change_operand(arm.ops[-1], at, layout, arm)
                branch.results[at] = Value(layout.type, branch)
                self._restore(result, branch.results[at], _inverse(layout), around, around.ops.index(branch) + 1)
                self.context.fire("layout_into_branch")

    def out_of_trips(self, loop: Op, around: Block) -> None:
        """The loop carries the operand of the layout that it yields, and what needs the old value lays that out."""
        (test,), (body,) = loop.regions
        end, counts_ops = body.ops[-1], self.context.options.counts_ops
        for at, (initial, argument, result) in enumerate(zip(loop.operands, body.arguments, loop.results)):
            following = end.operands[at]
            layout = self._layout(following.op)
            if (
                layout is None
                or following.op is None
                or self.users[following] != [end]
                or self.users[test.arguments[at]]
            ):
                continue
            if not initial.type is argument.type is result.type is layout.type:
                continue
            undoing = _inverse(layout)
            # The ops that each place gains: none if it is not used, and one less if all its users undo the layout.
            inside, after = (
                0 if not self.users[each] else -1 if self._layout_of_users(each) is undoing else 1
                for each in (argument, result)
            )
            before = 0 if self._is_constant(initial) else -1 if self._layout(initial.op) is layout else 1
            if before + inside + after > 0 if counts_ops else inside >= 0 or layout.op.name != _TRANSPOSE:
                continue
            self.touched.add(following.op)
            end.operands = [*end.operands[:at], following.op.operands[0], *end.operands[at + 1 :]]
            _change_operand(loop, at, undoing, around)
            test.argument_locations.pop(test.arguments[at], None)
            body.argument_locations.pop(argument, None)
            test.arguments[at], body.arguments[at] = Value(undoing.type), Value(undoing.type)
            loop.results[at] = Value(undoing.type, loop)
            self._restore(argument, body.arguments[at], layout, body, 0)
            self._restore(result, loop.results[at], layout, around, around.ops.index(loop) + 1)
            self.context.fire("layout_out_of_loop")

    def _restore(self, old: Value, new: Value, layout: Head, block: Block, at: int) -> None:
        """Make the old value from the new one. The rules cancel that against its users."""
        block.ops.insert(at, op := build_op(layout, [new]))
        self.touched.update(self.users[old])
        self.context.replace([old], op.results)


def _change_operand(user: Op, at: int, layout: Head, block: Block) -> None:
    block.ops.insert(block.ops.index(user), op := build_op(layout, [user.operands[at]], user.location))
    user.operands = [*user.operands[:at], *op.results, *user.operands[at + 1 :]]
