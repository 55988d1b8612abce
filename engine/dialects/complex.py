"""The `complex` dialect's constant, which is how a complex scalar is written: `arith.constant` cannot hold one."""

from collections.abc import Sequence

from congrue.engine.dialects.arith import constant_meaning
from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.constants import Constant, parse_constant
from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import Type, parse_type
from congrue.engine.ops import Attrs, Work, define, require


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
