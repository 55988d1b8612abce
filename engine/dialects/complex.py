"""The `complex` dialect. An op has a meaning only if all its lowerings round alike."""

from collections.abc import Callable, Sequence
from random import Random

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_opaque
from congrue.engine.dialects._flags import define
from congrue.engine.dialects.arith import constant_meaning
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.constants import Constant, parse_constant
from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import F32, F64, I1, Type, parse_type
from congrue.engine.ops import ANY_ELEMENT, FAST_MATH, Attrs, Sample, Work, require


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
define_opaque("complex", "abs angle atan2 bitcast cos div exp expm1 log log1p pow powi rsqrt sign sin sqrt tan tanh")
