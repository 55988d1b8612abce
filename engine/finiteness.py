"""A program's own tests for NaN and infinity, which a granted permission must not assume away."""

from collections.abc import Iterable

from congrue.engine.heads import Decoder
from congrue.engine.ir.constants import Constant, float_dtype, float_info
from congrue.engine.ir.nodes import Op, Value

_TESTS = frozenset({
    "stablehlo.is_finite", "chlo.is_inf", "chlo.is_pos_inf", "chlo.is_neg_inf",
    "math.isnan", "math.isinf", "math.isfinite", "math.isnormal",
})  # fmt: skip
_COMPARISONS = frozenset({"stablehlo.compare", "chlo.broadcast_compare", "arith.cmpf", "complex.eq", "complex.neq"})
_BITCASTS = frozenset({"stablehlo.bitcast_convert", "arith.bitcast", "tensor.bitcast", "vector.bitcast"})
_SELECTS = frozenset({"stablehlo.select", "arith.select"})
_CANDIDATES = _TESTS | _COMPARISONS | _BITCASTS
# These keep the size of their first operand's elements.
_MOVES = frozenset({
    "stablehlo.broadcast_in_dim", "stablehlo.dynamic_broadcast_in_dim", "stablehlo.broadcast", "stablehlo.reshape",
    "stablehlo.transpose", "stablehlo.convert", "stablehlo.negate", "stablehlo.abs", "arith.extf", "arith.truncf",
    "arith.negf", "math.absf", "tensor.splat", "tensor.cast", "linalg.fill", "vector.broadcast",
})  # fmt: skip
_PRODUCTS = frozenset({"stablehlo.multiply", "stablehlo.dot", "stablehlo.dot_general", "arith.mulf"})
_MOST_COMPARED = 64  # pairs of ops, to tell whether two values are one computation written twice


def finiteness_tests(ops: Iterable[Op]) -> set[Op]:
    """Those of the ops, given operands first, that must see a NaN or an infinity as it is.

    They are the tests; the conditions that a test is part of, such as `isnan(e) | (e > limit)`; and what is computed
    from an infinity that a test puts in, as in `exp(where(isnan(e), -inf, e))`.
    """
    found, decoder = set[Op](), Decoder()
    conditions, replaced = set[Value](), set[Value]()
    for op in ops:
        is_test = op.name in _CANDIDATES and _is_test(op, decoder)
        if not (is_test or found):
            continue
        is_decided = not conditions.isdisjoint(op.operands)
        if is_test or (is_decided and op.results and all(each.type.is_bool for each in op.results)):
            found.add(op)
            conditions.update(each for each in op.results if each.type.is_bool)
        elif not replaced.isdisjoint(op.operands) or (
            is_decided and op.name in _SELECTS and any(_holds(arm, decoder, "infinite") for arm in op.operands[1:])
        ):
            found.add(op)
            replaced.update(each for each in op.results if each.type.is_float)
    return found


def _is_test(op: Op, decoder: Decoder) -> bool:
    if not (op.operands and op.results) or op.operands[0].type.element.kind not in ("float", "complex"):
        return False
    if op.name not in _COMPARISONS:
        return op.name in _TESTS or op.results[0].type.is_integer
    head = decoder.head(op)
    if (head and head.attrs.get("predicate") in ("ord", "uno")) or is_same(op.operands[0], op.operands[-1]):
        return True
    return any(_holds(each, decoder, "extreme") or _is_zero_if_finite(each, decoder) for each in op.operands)


def is_same(first: Value, second: Value) -> bool:
    """Whether two values are one, or are computed alike from the same."""
    pairs = [(first, second)]
    for a, b in pairs:
        if a is b:
            continue
        if not (a.op and b.op and a.op.name == b.op.name):
            return False
        if len(pairs) > _MOST_COMPARED or _spelling(a, a.op) != _spelling(b, b.op):
            return False
        pairs += zip(a.op.operands, b.op.operands)
    return True


def _spelling(value: Value, op: Op) -> tuple[object, ...]:
    inner = [each.name for each in op.walk()]
    return op.name, op.properties, op.attributes, len(op.operands), op.results.index(value), value.type, inner


def _beneath(value: Value, passed: frozenset[str] = _MOVES) -> Op | None:
    op, seen = value.op, set[Op]()
    while op and op.name in passed and op.operands and op not in seen:  # a graph region may hold a cycle
        seen.add(op)
        op = op.operands[0].op
    return op


def constant_of(value: Value, decoder: Decoder) -> Constant | None:
    """The constant of floats that this value repeats or rearranges, up to its sign."""
    op = _beneath(value)
    head = decoder.head(op) if op and not op.operands else None
    constant = head.constant if head else None
    return constant if constant and constant.type.is_float else None


def _holds(value: Value, decoder: Decoder, kind: str) -> bool:
    """Whether this is a constant with an "infinite" element, or an "extreme" one: that, or the largest of its type."""
    constant = constant_of(value, decoder)
    if constant is None or not constant.is_decoded:
        return False
    largest = float(float_info(float_dtype(constant.type.element)).max)
    size = abs(constant.value) if constant.value is not None else float(abs(constant.array()).max(initial=0))
    return not size <= largest or (kind == "extreme" and size == largest)


def _is_zero_if_finite(value: Value, decoder: Decoder) -> bool:
    """`x - x` and `x * 0`, or their sums, are how a test for finiteness is written without a library."""
    op = _beneath(value, _MOVES | {"stablehlo.reduce"})
    if op is None or len(op.operands) != 2:
        return False
    if op.name in ("stablehlo.subtract", "arith.subf"):
        return is_same(*op.operands)
    factors = [constant_of(each, decoder) for each in op.operands if op.name in _PRODUCTS]
    return any(each and each.value == 0 for each in factors)
