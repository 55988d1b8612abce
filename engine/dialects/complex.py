"""The `complex` dialect. Its lowerings round the functions in many ways, so those are held to an error bound."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed, define_opaque
from congrue.engine.dialects._flags import FLAG_ATTRIBUTES, define
from congrue.engine.dialects.arith import constant_meaning
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.constants import Constant, float_dtype, float_info, parse_constant
from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import F32, F64, I1, Type, integer, parse_type
from congrue.engine.ops import ANY_ELEMENT, FAST_MATH, Attrs, Effect, Sample, Work, per_element, require

_WIDE = parse_type("complex<f64>")
_ULPS = 16


def _read(text: str) -> Constant:
    real, imaginary = map(parse_constant, split(text[1:-1]))
    if real.type.text not in ("f32", "f64") or real.bits is None or imaginary.bits is None:
        raise ValueError(f"Congrue does not compute with {text}")
    parts = ",".join(each.text.partition(" : ")[0] for each in (real, imaginary))
    array = parse_constant(f"dense<({parts})> : tensor<complex<{real.type}>>").array()
    return Constant.of(parse_type(f"complex<{real.type}>"), array)


def _write(value: Constant) -> str:
    parts = split(inside(value.text.partition(" : ")[0])[1:-1])
    return "[" + ", ".join(f"{part} : {value.type.members[0]}" for part in parts) + "]"


def _infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(attrs["value"].type.kind == "complex", "expected a complex number")
    return attrs["value"].type


define(
    "complex.constant",
    attributes={"value": Attribute(_read, _write)},
    is_constant=True,
    infer=_infer,
    work=lambda _: Work(),
    meaning=constant_meaning,
)


def _define(name: str, signature: str, function: Callable[..., sem.Array], **description: object) -> None:
    """In the signature, "c" is a complex number, "f" its part and "b" a boolean; the last letter is the result."""

    def signature_for(part: Type) -> list[Type]:
        return [{"c": parse_type(f"complex<{part}>"), "f": part, "b": I1}[letter] for letter in signature]

    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        part = operands[0].members[0] if operands[0].kind == "complex" else operands[0]
        require(part.kind == "float", "expected complex numbers, or their parts")
        *expected, result = signature_for(part)
        require(list(operands) == expected, "the operands do not fit")
        return result

    def sample(random: Random, wanted: Type | None) -> Sample | None:
        fitting = [types for part in (F32, F64) if wanted in (None, (types := signature_for(part))[-1])]
        types = random.choice(fitting) if fitting else []
        return Sample({}, types[:-1], types[-1]) if types else None

    def meaning(machine: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
        if {each.width for each in head.operand_types if each.kind == "float"} - {32, 64}:
            raise sem.CannotRun(f"Congrue does not compute with {head.type}")
        if any(each.symbolic for each in operands):
            raise sem.CannotRun("Z3 has no complex numbers")
        return function(*operands)

    define(
        f"complex.{name}",
        len(signature) - 1,
        gives=ANY_ELEMENT,
        infer=infer,
        sample=sample,
        meaning=meaning,
        takes_permissions="flags" in description,
        **description,
    )


def _equal(a: sem.Array, b: sem.Array) -> sem.Array:
    return sem.real(a).eq(sem.real(b)) & sem.imaginary(a).eq(sem.imaginary(b))


_define("create", "ffc", lambda real, imaginary: sem.make_complex(real, imaginary))
_define("re", "cf", lambda z: sem.real(z), flags=FAST_MATH)
_define("im", "cf", lambda z: sem.imaginary(z), flags=FAST_MATH)
_define("neg", "cc", lambda z: sem.make_complex(-sem.real(z), -sem.imaginary(z)), flags=FAST_MATH)
_define("conj", "cc", lambda z: sem.conjugate(z), flags=FAST_MATH)
_define("add", "ccc", lambda a, b: a + b, flags=FAST_MATH, commutative=True)
_define("sub", "ccc", lambda a, b: a - b, flags=FAST_MATH)
_define("mul", "ccc", lambda a, b: sem.complex_product(a, b), flags=FAST_MATH)
_define("eq", "ccb", _equal, commutative=True)
_define("neq", "ccb", lambda a, b: ~_equal(a, b), commutative=True)
define_opaque("complex", "atan2")  # Rounding picks its branch.


def _define_unbuilt(name: str, meaning: Callable[..., sem.Array], **description: Any) -> None:
    """An op that is shared, and goes if unused. No rule builds it, and it is never folded."""

    def checked(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
        if any(each.symbolic for each in operands):
            raise sem.CannotRun("Z3 has no complex numbers")
        m.unspecified(lambda: True)
        return meaning(m, head, *operands)

    description.update(folds=False, work=per_element(1), sample=lambda *_: None, flag_attributes=FLAG_ATTRIBUTES)
    define_fixed(f"complex.{name}", 1, Effect.TRAPS, variadic=True, meaning=checked, **description)


def _bitcast(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """The real part has the least significant bits."""
    if x.element is head.type:
        return x
    if head.type.kind == "complex":
        part = head.type.members[0]
        halves = sem.regroup_bits(m.bits(x, integer(x.element.width))[..., None], part.width).bitcast(part)
        return sem.make_complex(halves[..., 0], halves[..., 1])
    halves = sem.stack([m.bits(each, integer(each.element.width)) for each in (sem.real(x), sem.imaginary(x))], -1)
    return sem.regroup_bits(halves, head.type.width)[..., 0].bitcast(head.type)


def _define_function(name: str, reach: Callable[..., sem.Array], exact: Callable[..., sem.Array] | None = None) -> None:
    """`reach` takes the result's magnitude and the operands, and gives the size of which a few last bits may be off."""

    def meaning(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
        info, wide = float_info(float_dtype(operands[0].element.members[0])), [each.convert(_WIDE) for each in operands]
        result = exact(*wide) if exact else sem.primitive(name, *wide)

        def error() -> sem.Array:
            # The usual formulas square their operands, and disagree where that overflows or underflows.
            tiny = float(info.smallest_normal)
            low, high = 2 * tiny**0.5, float(info.max) ** 0.5 / 2
            bound = reach(abs(result), *wide) * _ULPS * float(info.eps) + tiny
            for size in map(abs, (*wide, result)):
                bound = sem.where(size.eq(0) | (size > low) & (size < high), bound, math.inf)
            return sem.where(bound < abs(result) + 1, bound, math.inf).frozen()

        return m.within(result.convert(head.type), error)

    _define_unbuilt(name, meaning, flags=FAST_MATH, takes_permissions=True)


def _power_reach(size: sem.Array, base: sem.Array, exponent: sem.Array) -> sem.Array:
    """That of `exp(exponent * log(base))`, whose steps may not be finite where the base or the result is 0."""
    return sem.where(size > 0, size, math.inf) * (1 + abs(exponent) * (1 + abs(sem.primitive("log", base))))


_define_unbuilt("bitcast", _bitcast)
for _name in ("div", "exp", "rsqrt", "sqrt"):
    _define_function(_name, lambda size, *_: size)
for _name in ("cos", "expm1", "log", "sin"):
    _define_function(_name, lambda size, _: size + 1)
for _name in ("tan", "tanh"):
    _define_function(_name, lambda size, _: (size + 1) * (size + 1))
for _name in ("pow", "powi"):
    _define_function(_name, _power_reach, partial(sem.primitive, "pow"))
_define_function("log1p", lambda size, z: size + 1 + 1 / abs((z + 1) * (z + 1)))
_define_function("abs", lambda size, _: size, abs)
_define_function("angle", lambda size, _: size, lambda z: sem.primitive("atan2", sem.imaginary(z), sem.real(z)))
_define_function("sign", lambda size, _: size, lambda z: sem.where(z.eq(0), z, z / abs(z).convert(_WIDE)))
