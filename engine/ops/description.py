"""The description of an op: what it takes, gives, costs and means."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.types import Type
from congrue.engine.memory import cached_for_run

if TYPE_CHECKING:
    from random import Random

    from congrue.engine.analysis.transfers import Transfer
    from congrue.engine.heads import Head
    from congrue.engine.ir.nodes import Op
    from congrue.engine.ops.axes import AxisMap
    from congrue.engine.ops.interfaces import Interface
    from congrue.engine.ops.scoping import Scoping
    from congrue.engine.ops.signatures import Signature
    from congrue.engine.passes.context import Context
    from congrue.engine.passes.rewriter import Rewrite

Attrs = Mapping[str, Any]

OVERFLOW = ("nsw", "nuw")
FAST_MATH = ("reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn")
ANY_ELEMENT = frozenset({"int", "index", "float", "complex", "other"})

# What costs assume for a size that is not static.
ASSUMED_DIMENSION = 64
ASSUMED_RANK = 2


class Effect(Enum):
    PURE = "pure"  # floats, and may be speculated
    TRAPS = "traps"  # floats, but may have undefined behaviour, so it is never speculated
    PINNED = "pinned"  # floats within its own block only: a collective, `linalg.index`
    READS = "reads"  # stays in order, but goes when unused: a load, an allocation
    NESTED = "nested"  # stays in order, and has only the effects of its regions: `scf.if`
    WRITES = "writes"  # stays in order: a store, a call, a terminator

    @property
    def floats(self) -> bool:
        return self in (Effect.PURE, Effect.TRAPS, Effect.PINNED)


class Accumulation(Enum):
    """What an op computes from many floats in an order of its own choosing. `check` allows it any other order."""

    SUM = "sum"
    PRODUCT = "product"
    SUM_OF_PRODUCTS = "sum of products"  # each of which it may leave unrounded


class Work(NamedTuple):
    flops: float = 0  # a multiply-add is two
    bytes: float = 0  # read and written in memory
    sent: float = 0  # bytes that one device sends to others
    overhead: float = 0  # the time that it takes beyond those, in FLOPs of a large matrix product


class IllTyped(ValueError):
    """These operands and attributes make no valid op. A rule that would build one does not match."""


class Sample(NamedTuple):
    """A valid use of an op, for the verifier."""

    attrs: dict[str, Any]  # may leave out defaults, flags, derived attributes and those with `choices`
    operands: Sequence[Type]
    result: Type


class Payload(NamedTuple):
    """A pure region held as an attribute: a Body, or the name of the one op that combines two arguments."""

    name: str
    terminator: str
    on_tensors: bool = False  # whether its arguments are tensors of rank 0
    optional: bool = False  # whether an empty region is allowed; it reads as None
    combines: bool = True  # false where its arguments are not elements, so that it is always a Body


class Twin(NamedTuple):
    """The op of another dialect that one is run and judged as."""

    name: str
    head: Callable[[Head], Head | None]  # None for a use that keeps its own meaning


def require(condition: object, cause: str = "") -> None:
    if not condition:
        raise IllTyped(cause)


@cached_for_run(1 << 12)
def elements(type: Type) -> int:
    """The number of elements that costs assume."""
    if type.kind in ("results", "tuple"):
        return sum(map(elements, type.members))
    shape = type.shape if type.is_ranked else (None,) * ASSUMED_RANK
    return math.prod(ASSUMED_DIMENSION if size is None else size for size in shape)


def size_in_bytes(type: Type) -> int:
    if type.kind in ("results", "tuple"):
        return sum(map(size_in_bytes, type.members))
    return elements(type) * (8 if type.is_index else (type.width + 7) // 8)


def traffic(head: Head) -> int:
    """The bytes of all operands and results."""
    return size_in_bytes(head.type) + sum(map(size_in_bytes, head.operand_types))


def per_element(flops: float) -> Callable[[Head], Work]:
    return lambda head: Work(flops * elements(head.type), traffic(head))


def same_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(all(each is operands[0] for each in operands), "the operands differ in type")
    return operands[0]


def never_built(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    """The `infer` of an op whose types are not described."""
    raise IllTyped("a rule cannot build control flow or an op on buffers")


@dataclass(eq=False)
class OpDef:
    name: str
    arity: int = 0  # the least number of operands
    variadic: bool = False
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    flags: Sequence[str] = ()  # rules see one attribute, `flags`, a set of these names
    # The attributes that spell the flags. Each reads and writes a collection of its `choices`.
    flag_attributes: Mapping[str, Attribute] = field(default_factory=dict)
    payloads: Sequence[Payload] = ()  # one per region, if the op floats
    effect: Effect = Effect.PURE
    # For a pure op, whether its attributes let it have undefined behaviour after all, so that it is not speculated.
    may_trap: Callable[[Head], bool] | None = None
    only_reads: bool = False  # of an op that floats on tensors: it changes no buffer that it is given instead
    commutative: bool = False
    # Names for `for op in …`. An op in "elementwise" has operands and results of one shape, and works per element.
    classes: Sequence[str] = ()
    # Kinds of element that the first operand and the result may have; without `gives` the two are the same.
    takes: frozenset[str] = ANY_ELEMENT
    gives: frozenset[str] | None = None
    # It gives `infer`, `axes` and `sample`, where those are not stated. `define` also takes its text.
    signature: Signature | None = None
    # (attributes, operand types, the type asked for or None) -> the result type, `types.results` for several.
    # It raises IllTyped for whatever MLIR's verifier would reject, and no rule matches a use that it rejects.
    infer: Callable[[Attrs, Sequence[Type], Type | None], Type] = same_type
    explicit_type: bool = False  # the result type does not follow from the rest, so `infer` is always given it
    # Whether it is undefined, whatever its `effect`, where dynamic sizes turn out not to fit.
    checks_sizes: bool = False
    # The type of a bare `const(…)` at a position, from the operand types known so far and the type asked for.
    # Without it, that is the last known operand's type, else the type asked for.
    constant_type: Callable[[int, Sequence[Type | None], Type | None], Type | None] | None = None
    # Attributes and payloads that follow from the rest, such as `operandSegmentSizes`. Rules never see them.
    derived: Mapping[str, Callable[[Attrs, Sequence[Type], Type], Any]] = field(default_factory=dict)
    # How the operands' axes run into the result's, or None for a use that has no such map. See `ops.axes`.
    axes: Callable[[Head], AxisMap | None] | None = None
    work: Callable[[Head], Work] = field(default=per_element(1))
    meaning: Callable[..., Any] | None = None
    twin: Twin | None = None
    # For a use on floats, the order that is free, if any. The meaning must be one that bounds the terms' magnitudes
    # when it is run on those of the operands.
    accumulation: Callable[[Head], Accumulation | None] | None = None
    fuses: bool = False  # it may add a product without rounding it
    # Whether granted permissions reach it, element by element, although it is not in the class "elementwise".
    takes_permissions: bool = False
    transfer: Transfer | None = None  # how its result's range, known bits or sign follow from those of its operands
    # (random source, the result type asked for or None) -> a small valid use, or None if there is none.
    sample: Callable[[Random, Type | None], Sample | None] | None = None
    folds: bool = True  # false for an op that stays as it is, even on constants
    constant_op: str = "arith.constant"  # what folds and rules make constants with
    is_constant: bool = False  # its attribute `value` is a Constant
    # For such an op, the ones that make the constants which it cannot, by the kind of their type.
    other_constants: Mapping[str, str] = field(default_factory=dict)
    # Whether values may be shared with its regions, and constants hoisted out of them.
    open_regions: bool = False
    interface: Interface | None = None  # what it is to the passes: a loop, a branch, a call. See `ops.interfaces`.
    verify: Callable[[Op], None] | None = None  # what the parser checks of its form, beyond that. See `ir.forms`.
    canonicalize: Sequence[Rewrite] = ()  # its own rewrites, for what no rule can do
    function_pass: Callable[[Op, Context], None] | None = None  # the same, for a whole function that holds the op
    fusion: Callable[[Op, Context], None] | None = None  # such a pass that waits until the rules are done
    scoping: Scoping | None = None  # its dialect's rule on where its operands may be defined
