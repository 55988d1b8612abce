"""Random well-typed uses of an op, drawn for a wanted result type by the sampler in its entry."""

from collections.abc import Mapping
from random import Random
from typing import Any

from congrue.engine import sampling
from congrue.engine.heads import Head, make_head
from congrue.engine.ir import types
from congrue.engine.ir.attributes import REQUIRED
from congrue.engine.ir.types import I1, Type
from congrue.engine.ops import IllTyped, OpDef, Sample, require

_LARGEST_SAMPLED = 1 << 24
# A sampler may fail in any of these ways when it is asked for a type that it cannot give.
MISFIT = (ValueError, ArithmeticError, LookupError)
_ATTRIBUTE_TEXTS = ("0", "1", "2", "3", "-1", "array<i64: 0>", "array<i64: 1, 0>", "[0]")


def is_hlo(op: OpDef) -> bool:
    return op.constant_op == "stablehlo.constant" or op.name.startswith(("stablehlo.", "chlo."))


def fresh_type(random: Random, op: OpDef, kinds: frozenset[str]) -> Type:
    kinds = kinds & sampling.NUMBERS or sampling.NUMBERS
    if is_hlo(op):
        return types.tensor(sampling.shape(random), sampling.element(random, kinds - {"index"} or kinds, unsigned=True))
    made = sampling.scalar_or_tensor(random, None, kinds)
    assert made is not None
    return made


def sample(op: OpDef, random: Random, wanted: Type | None) -> Sample:
    """A use of the op that is likely to be valid, with every required attribute. Raises one of MISFIT."""
    require(wanted is None or (wanted.size or 0) <= _LARGEST_SAMPLED, "samplers are for small types")
    drawn = op.sample(random, wanted) if op.sample else _guess(op, random, wanted)
    if drawn is None:
        raise IllTyped(f"{op.name} cannot give {wanted}")
    attrs = dict(drawn.attrs)
    for name, kind in op.attributes.items():
        if name in attrs or name in op.derived:
            continue
        if kind.choices and (kind.default is REQUIRED or random.random() < 0.4):
            attrs[name] = random.choice(kind.choices)
        elif kind.default is REQUIRED:
            attrs[name] = random.choice(kind.samples) if kind.samples else kind.read(random.choice(_ATTRIBUTE_TEXTS))
    return drawn._replace(attrs=attrs)


def _guess(op: OpDef, random: Random, wanted: Type | None) -> Sample:
    """For an op without a sampler: one shape throughout, and mostly one element type."""
    result = wanted or fresh_type(random, op, op.gives or op.takes)
    if wanted is None and op.gives and random.random() < 0.3:
        result = result.with_element(I1)
    converts = op.gives is not None and (result.element.kind not in op.takes or random.random() < 0.7)
    operand = result.with_element(fresh_type(random, op, op.takes).element) if converts else result
    operands = [operand] * (op.arity + (random.randint(0, 2) if op.variadic else 0))
    if op.arity == 3 and random.random() < 0.5:
        operands[0] = operand.with_element(I1)
    return Sample({}, operands, result)


def draw_flags(op: OpDef, random: Random) -> frozenset[str]:
    chance = random.choice((0, 0, 0.5, 0.5, 1) if len(op.flags) < 4 else (0, 0, 0, 0.15, 0.5, 1))
    return frozenset(flag for flag in op.flags if random.random() < chance)


def draw_head(op: OpDef, random: Random, wanted: Type | None, fixed: Mapping[str, Any] | None = None) -> Head:
    """Raises one of MISFIT."""
    drawn = sample(op, random, wanted)
    attrs = {"flags": draw_flags(op, random), **drawn.attrs, **(fixed or {})}
    return make_head(op, attrs, drawn.operands, wanted or drawn.result)


def takes_extent(user: Head, position: int) -> bool:
    """Whether an operand is likely a size or an index."""
    type, op = user.operand_types[position], user.op
    if "elementwise" in op.classes or op.name.startswith(("arith.", "index.")) or not type.is_integer:
        return False
    return type.is_index or (position > 0 and any(word in op.name for word in ("dynamic", "gather", "scatter")))
