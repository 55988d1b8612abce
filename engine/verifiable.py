"""The types that the verifier draws. They are the only ones at which a rule matches."""

from congrue.engine.ir.types import Type

# Those without a sign or without NaN are left out: hardly any law of floats holds for them.
FLOAT_FORMATS = (
    "f16", "bf16", "f32", "f64", "f8E5M2", "f8E4M3FN", "f8E4M3", "f8E3M4", "f8E5M2FNUZ", "f8E4M3FNUZ", "f8E4M3B11FNUZ",
)  # fmt: skip
COMPLEX_FORMATS = ("complex<f32>", "complex<f64>")
MOST_RANK = 32
MOST_WIDTH = 4096  # of an integer


def is_verifiable(type: Type) -> bool:
    if type.kind in ("results", "tuple"):
        return all(map(is_verifiable, type.members))
    element = type.element
    if element.is_shaped or len(type.shape) > MOST_RANK:
        return False
    if element.kind == "other":
        # A dialect's own type is an opaque value, but ops compute on quantised numbers, and those have no meaning.
        return not element.text.startswith("!quant.")
    if element.kind in ("float", "complex"):
        return element.text in FLOAT_FORMATS or element.text in COMPLEX_FORMATS
    return element.kind != "int" or 0 < element.width <= MOST_WIDTH
