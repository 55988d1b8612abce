"""What an op is to the passes: a branch, a loop, a call, a view of a buffer and so on.

An entry names one as its `interface`. The passes ask for nothing else, so they serve any dialect that does.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from congrue.engine.ir.attributes import CONSTANT, STRING, SYMBOL, Attribute, array
from congrue.engine.ir.forms import need, need_block, need_integers, need_one_result, need_regions, need_segments
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.segments import SEGMENT_SIZES, set_integers, spans
from congrue.engine.ops.description import Effect, Work, never_built

if TYPE_CHECKING:
    from congrue.engine.heads import Head
    from congrue.engine.passes.context import Context

_FIXED = {"infer": never_built, "work": lambda head: Work(), "effect": Effect.WRITES}


class Interface:
    # The rest of the description that goes with it, unless the entry says otherwise.
    defaults: ClassVar[Mapping[str, Any]] = {}

    def attributes(self) -> Mapping[str, Attribute]:
        """Those that the passes read or write. The entry need not repeat them."""
        return {}

    def verify(self, op: Op) -> None:
        """Raises `forms.Malformed` unless the op has the form that the passes take for granted."""


# Ops that steer their regions


class Flow(NamedTuple):
    """Values that control flow passes on together. Each source sends as many as each target has.

    The values at one position of the targets are like a phi node: they come and go together.
    """

    targets: Sequence[Sequence[Value]]  # results, or arguments of a block
    sources: Sequence[tuple[Op, int]]  # an op, and the position of the first operand that it sends


@dataclass(frozen=True)
class Structured(Interface):
    """An op that does nothing but run its regions, which may use the values around it."""

    defaults: ClassVar = {**_FIXED, "effect": Effect.NESTED, "variadic": True, "open_regions": True}

    terminator: str

    def flows(self, op: Op) -> list[Flow]:
        return []


class Terminator(Interface):
    """It hands its operands to the op around it. Its own regions, if it has any, count as that op's."""

    defaults: ClassVar = {**_FIXED, "variadic": True}


@dataclass(frozen=True)
class Branch(Structured):
    """It runs one of its regions once, and gives what that yields. An op without results may leave a region empty."""

    # The number of the region that is sure to run, or None.
    taken: Callable[[Op, Context], int | None] = lambda op, context: None

    def flows(self, op: Op) -> list[Flow]:
        ends = [block.ops[-1] for region in op.regions for block in region]
        return [Flow([op.results], [(end, 0) for end in ends if end.name == self.terminator])]

    def verify(self, op: Op) -> None:
        for position, region in enumerate(need_regions(op, len(op.regions) or 1)):
            if region or op.results or not position:
                need_block(region, 0, self.terminator, len(op.results))


@dataclass(frozen=True)
class If(Branch):
    """It runs its first region if its only operand is true, and otherwise its second."""

    _: KW_ONLY
    select: str | None = None  # the op that picks one of two values by the same condition
    needs_else: bool = True  # false if the second region may be empty

    def verify(self, op: Op) -> None:
        need_selector(op)
        otherwise = need_regions(op, 2)[1]
        super().verify(op)
        need(otherwise or not self.needs_else, "regions of one block with a terminator")


def need_selector(op: Op) -> None:
    need(len(op.operands) == 1 and op.operands[0].type.is_integer, "one integer operand")


@dataclass(frozen=True)
class Execute(Branch):
    """It runs its only region, which may have several blocks."""

    _: KW_ONLY
    jump: str  # the op that joins those blocks to the ones around it

    def verify(self, op: Op) -> None:
        (region,) = need_regions(op, 1)
        need(region and not region[0].arguments and all(block.ops for block in region), "a block without arguments")
        ends = (block.ops[-1] for block in region if block.ops[-1].name == self.terminator)
        need(all(len(end.operands) == len(op.results) for end in ends), "to yield a value for each result")


class Range(NamedTuple):
    """The values of an induction variable: from `lower` up to, and without, `upper`. The step must be positive."""

    lower: Value | int
    upper: Value | int
    step: Value | int
    is_unsigned: bool = False


@dataclass(frozen=True)
class Loop(Structured):
    """`passes.trip_counts.trip_count` tells how often one runs, from what its kind says below."""

    _: KW_ONLY
    # Whether the result at this position has the sizes of its initial value.
    keeps_shape: Callable[[Op, int, Context], bool] = lambda op, position, context: False

    def initial_values(self, op: Op) -> Sequence[Value]:
        return op.operands[len(op.operands) - len(op.results) :]


def _first_three(op: Op, context: Context) -> list[Range]:
    lower, upper, step = op.operands[:3]
    return [Range(lower, upper, step)]


@dataclass(frozen=True)
class Counted(Loop):
    """A loop over ranges. Its body's first arguments are the induction variables."""

    # One for each induction variable, or None if they are not known.
    ranges: Callable[[Op, Context], Sequence[Range] | None] = _first_three

    def verify(self, op: Op) -> None:
        need(self.ranges is not _first_three or len(op.operands) >= 3, "three bounds")


@dataclass(frozen=True)
class For(Counted):
    """A sequential loop with one induction variable. It carries a value for each result, from its last operands."""

    def flows(self, op: Op) -> list[Flow]:
        body = op.regions[0][0]
        sources = [(op, len(op.operands) - len(op.results)), (body.ops[-1], 0)]
        return [Flow([op.results, body.arguments[1:]], sources)]

    def verify(self, op: Op) -> None:
        carried = len(op.results)
        if self.ranges is _first_three:
            need(len(op.operands) == 3 + carried, "three bounds, and an operand for each result")
        need(len(op.operands) >= carried, "an operand for each result")
        need_block(need_regions(op, 1)[0], 1 + carried, self.terminator, carried)


@dataclass(frozen=True)
class Parallel(Counted):
    """A loop whose iterations are independent. Its terminator combines them, in a way that only its dialect knows."""

    _: KW_ONLY
    has_shared_outputs: bool = False  # whether a write to one of the body's last arguments goes to that result
    is_mapped: Callable[[Op], bool] = lambda op: False  # whether it says which threads run it, so that no op may leave


@dataclass(frozen=True)
class While(Loop):
    """Its operands go to the first region, which yields whether the second runs. That one yields the next operands."""

    # A terminator for the first region that gives, after the condition, the values for the second region or the
    # results. Without one, those are the first region's arguments.
    condition: str | None = None

    def initial_values(self, op: Op) -> Sequence[Value]:
        return op.operands

    def passed(self, op: Op) -> Sequence[Value]:
        """What the second region gets, or the loop gives."""
        test = op.regions[0][0]
        return test.ops[-1].operands[1:] if self.condition else test.arguments

    def flows(self, op: Op) -> list[Flow]:
        (test,), (body,) = op.regions
        entering = [(op, 0), (body.ops[-1], 0)]
        if self.condition:
            return [Flow([test.arguments], entering), Flow([op.results, body.arguments], [(test.ops[-1], 1)])]
        return [Flow([op.results, test.arguments, body.arguments], entering)]

    def verify(self, op: Op) -> None:
        (test, body), entering, leaving = need_regions(op, 2), len(op.operands), len(op.results)
        need(self.condition or entering == leaving, "an operand for each result")
        need_block(test, entering, self.condition or self.terminator, 1 + leaving if self.condition else 1)
        need_block(body, leaving, self.terminator, entering)


# Branches between blocks

Edge = tuple[Block, list[Value]]  # a successor, and the values for its arguments


class Jump(Interface):
    """It ends a block, and passes all its operands to its only successor."""

    defaults: ClassVar = {**_FIXED, "variadic": True}

    def spans(self, op: Op) -> list[range]:
        """The positions of the operands that go to each successor."""
        return [range(len(op.operands))]

    def set_edges(self, op: Op, edges: Sequence[Edge]) -> None:
        op.operands = [value for _, values in edges for value in values]
        op.successors = [block for block, _ in edges]

    def verify(self, op: Op) -> None:
        need(len(self.spans(op)) == len(op.successors), "a successor for each group of operands")


@dataclass(frozen=True)
class ConditionalJump(Jump):
    """It goes to its first successor if its first operand is true, and otherwise to its second."""

    jump: str  # the op that it becomes once only one successor is left

    def attributes(self) -> Mapping[str, Attribute]:
        return {SEGMENT_SIZES: array("i32")}

    def spans(self, op: Op) -> list[range]:
        sizes = self._sizes(op)
        need(sizes[0] == 1 and sum(sizes) == len(op.operands), "segments that fit its operands")
        return spans(sizes)[1:]

    def _sizes(self, op: Op) -> tuple[int, ...]:
        return need_segments(op, 3)

    def set_edges(self, op: Op, edges: Sequence[Edge]) -> None:
        selector, (first, *others) = op.operands[0], [len(values) for _, values in edges]
        super().set_edges(op, edges)
        op.operands = [selector, *op.operands]
        set_integers(op, SEGMENT_SIZES, (1, first, sum(others)), "i32")


class Switch(ConditionalJump):
    """Its first successor is the default. Each of the others is for one of its `case_values`."""

    def attributes(self) -> Mapping[str, Attribute]:
        return {**super().attributes(), "case_values": CONSTANT.optional(), "case_operand_segments": array("i32")}

    def _sizes(self, op: Op) -> tuple[int, ...]:
        return need_segments(op, 3)[:2] + need_integers(op, "case_operand_segments")

    def set_edges(self, op: Op, edges: Sequence[Edge]) -> None:
        super().set_edges(op, edges)
        set_integers(op, "case_operand_segments", [len(values) for _, values in edges[1:]], "i32")

    def verify(self, op: Op) -> None:
        super().verify(op)
        if cases := len(op.successors) - 1:
            need(len(need_integers(op, "case_values")) == cases, "a value for each case")


# Functions


@dataclass(frozen=True)
class Function(Interface):
    """It has a `sym_name` and one region, which is empty in a declaration."""

    defaults: ClassVar = _FIXED

    terminator: str
    is_private: Callable[[Op], bool] = lambda op: op.get("sym_visibility") == '"private"'

    def attributes(self) -> Mapping[str, Attribute]:
        return {"sym_name": STRING, "sym_visibility": STRING.optional("public")}

    def verify(self, op: Op) -> None:
        need((op.get("sym_name") or "").startswith('"') and len(op.regions) == 1, "a 'sym_name' and one region")


@dataclass(frozen=True)
class Call(Interface):
    """It passes its operands to a function."""

    defaults: ClassVar = {**_FIXED, "variadic": True}

    attribute: str | None = "callee"  # the one that names the function; None where that is an operand

    def attributes(self) -> Mapping[str, Attribute]:
        return {self.attribute: SYMBOL} if self.attribute else {}

    def callee(self, op: Op) -> str | None:
        """The function's name, as `Op.symbols` has it."""
        text = op.get(self.attribute) if self.attribute else None
        return text[1:].strip('"') if text else None


# Buffers


@dataclass(frozen=True)
class Allocation(Interface):
    """It gives a new buffer. Its first operands are the dynamic sizes."""

    defaults: ClassVar = {**_FIXED, "effect": Effect.READS, "variadic": True}

    on_stack: bool = False

    def verify(self, op: Op) -> None:
        need_one_result(op)
        need(len(op.operands) >= op.results[0].type.shape.count(None), "an operand for each dynamic size")


class View(Interface):
    """It gives a buffer that lies within its first operand."""

    defaults: ClassVar = {**_FIXED, "effect": Effect.TRAPS}

    def verify(self, op: Op) -> None:
        need_one_result(op)


@dataclass(frozen=True)
class Write(Interface):
    """Its only effect is on one operand, so it may go if nothing ever reads that."""

    defaults: ClassVar = _FIXED

    operand: int


# Conditions


@dataclass(frozen=True)
class Comparison(Interface):
    """It compares its two operands. For integers, `predicate` is eq, ne, or s or u before lt, le, gt or ge."""

    predicate: Callable[[Head], str]


class Select(Interface):
    """It gives its second operand where its first is true, and otherwise its third."""
