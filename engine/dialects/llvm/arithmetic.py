"""Arithmetic, comparisons and casts. Most are ops of `arith` and `math` under another name."""

from congrue.engine import semantics as sem
from congrue.engine.dialects.llvm.entries import OWN_FAST_MATH, define, define_twin, head_of, twin_head
from congrue.engine.dialects.llvm.layout import element_of
from congrue.engine.dialects.llvm.values import zero
from congrue.engine.dialects.vector.common import shape_of
from congrue.engine.heads import Head
from congrue.engine.ir.types import I64, Type, integer
from congrue.engine.ops import Twin

_IN_ARITH = {
    "add": "addi", "sub": "subi", "mul": "muli", "sdiv": "divsi", "udiv": "divui", "srem": "remsi", "urem": "remui",
    "and": "andi", "xor": "xori", "shl": "shli", "ashr": "shrsi", "lshr": "shrui", "icmp": "cmpi",
    "fadd": "addf", "fsub": "subf", "fmul": "mulf", "fdiv": "divf", "frem": "remf", "fneg": "negf", "fcmp": "cmpf",
    "sext": "extsi", "zext": "extui", "trunc": "trunci", "fpext": "extf", "fptrunc": "truncf",
    "sitofp": "sitofp", "uitofp": "uitofp", "fptosi": "fptosi", "fptoui": "fptoui",
    "intr.smax": "maxsi", "intr.smin": "minsi", "intr.umax": "maxui", "intr.umin": "minui",
    "intr.maxnum": "maxnumf", "intr.minnum": "minnumf", "intr.maximum": "maximumf", "intr.minimum": "minimumf",
    "intr.maximumnum": "maximumnumf", "intr.minimumnum": "minimumnumf",
}  # fmt: skip
_ALIKE_IN_MATH = """exp exp2 log log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh sqrt ceil floor trunc round
roundeven copysign fma ctpop"""
_IN_MATH = {"fabs": "absf", "pow": "powf", "rint": "roundeven", "nearbyint": "roundeven"}

for _name, _twin in _IN_ARITH.items():
    define_twin(_name, f"arith.{_twin}")
for _name in (*_ALIKE_IN_MATH.split(), *_IN_MATH):
    define_twin(f"intr.{_name}", f"math.{_IN_MATH.get(_name, _name)}")
define_twin("intr.powi", "math.fpowi")
# The language reference lets a back end round the product too. Those that have the instruction do not.
define_twin("intr.fmuladd", "math.fma")


def _or(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    return (a | b).poison_where((a & b).ne(0)) if head.flags else a | b


def _select(m: sem.Machine, head: Head, condition: sem.Array, a: sem.Datum, b: sem.Datum) -> sem.Datum:
    if isinstance(a, tuple):
        return tuple(_select(m, head, condition, x, y) for x, y in zip(a, b))
    chosen, flags = sem.where(condition, a, b), head.attrs["fastmathFlags"]
    if flags and chosen.element.is_float:
        chosen = chosen.poison_where(sem.is_nan(chosen)) if "nnan" in flags else chosen
        chosen = chosen.poison_where(sem.is_infinite(chosen)) if "ninf" in flags else chosen
    return m.either_zero(chosen) if "nsz" in flags else chosen


def _plain_select(head: Head) -> Head | None:
    is_plain = head.type.kind != "tuple" and not head.attrs["fastmathFlags"]
    return twin_head("arith.select", head) if is_plain else None


def _freeze(m: sem.Machine, head: Head, x: sem.Datum) -> sem.Datum:
    """Poison becomes an unknown value, so that no refutation rests on which one it is. A plain run takes 0."""

    def frozen(x: sem.Datum, picked: sem.Datum) -> sem.Datum:
        if isinstance(x, tuple):
            return tuple(map(frozen, x, picked))
        return x if x.poison is None else sem.where(x.poison, picked, x.frozen())

    if not (m.settings.unknown_ops and _may_be_poison(x)):
        return frozen(x, zero(head.type))
    turn = m.state[head.op.name] = m.state.get(head.op.name, 0) + 1  # Each picks anew.
    return frozen(x, m.unknown([sem.Array.of(I64, turn)])[0])


def _may_be_poison(x: sem.Datum) -> bool:
    return any(map(_may_be_poison, x)) if isinstance(x, tuple) else not x.is_poison().never()


def as_bits(m: sem.Machine, x: sem.Array) -> sem.Array:
    return m.bits(x, integer(x.element.width)).flatten()


def from_bits(bits: sem.Array, type: Type) -> sem.Array:
    return sem.regroup_bits(bits, element_of(type).width).bitcast(element_of(type)).reshape(shape_of(type))


def _bitcast(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return x if head.type is head.operand_types[0] else from_bits(as_bits(m, x), head.type)


def _bitcast_per_element(head: Head) -> Head | None:
    (source,) = head.operand_types
    is_alike = source.shape == head.type.shape and source.width == head.type.width > 0
    return head_of("arith.bitcast", [source], head.type) if is_alike else None


define("or", 2, _or, flags=("disjoint",))
define("select", 3, _select, attributes=OWN_FAST_MATH, twin=Twin("arith.select", _plain_select))
define("freeze", 1, _freeze)
define("bitcast", 1, _bitcast, twin=Twin("arith.bitcast", _bitcast_per_element))
