"""StableHLO's ops that change how a number is represented."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.stablehlo.common import FLOATS, NUMBERS, REAL, define, is_tensor, sample_tensor, shape_of
from congrue.engine.dialects.stablehlo.elementwise import elementwise, is_complex, same_tensor
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import F64, I1, Type, integer
from congrue.engine.ops import Attrs, Sample, require
from congrue.engine.ops.axes import AxisMap

if TYPE_CHECKING:
    from random import Random


def _convert_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(wanted and is_tensor(wanted))
    assert wanted is not None
    return same_tensor(attrs, operands, wanted).with_element(wanted.element)


def _sample_convert(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, dynamic=True)
    source = type.element if random.random() < 0.15 else sampling.element(random, REAL, unsigned=True)
    return Sample({}, [type.with_element(source)], type)


def convert(x: sem.Array, element: Type) -> sem.Array:
    if element.kind == "other" or (x.symbolic and element.kind == "complex"):
        raise sem.CannotRun(f"no conversion to {element} is available")
    return (sem.real(x) if is_complex(x) else x).ne(0) if element is I1 else x.convert(element)


def converted(m: sem.Machine, x: sem.Array, element: Type) -> sem.Array:
    """As `convert`, which follows XLA where the specification has no result."""
    result = convert(x, element)
    if element is I1:
        m.unspecified(lambda: is_complex(x) and ~result & sem.imaginary(x).ne(0))
    elif element.is_integer and not x.element.is_integer:
        m.unspecified(lambda: ~sem.fits_integer(x.convert(F64), element))
    return result


def _convert(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return converted(m, x, head.type.element)


elementwise(
    "convert",
    1,
    NUMBERS,
    _convert,
    _convert_type,
    gives=NUMBERS,
    explicit_type=True,
    sample=_sample_convert,
    transfer=transfers.CONVERT,
)


def _bitcast_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    assert wanted is not None
    narrow, wide = sorted((operands[0], wanted), key=lambda type: type.width)
    require((narrow.element.kind == "complex") == (wide.element.kind == "complex"), "only one side is complex")
    pieces, rest = divmod(wide.width, narrow.width)
    require(not rest and shape_of(narrow) == shape_of(wide) + ((pieces,) if pieces > 1 else ()), "the bits differ")
    return wanted


def _sample_bitcast(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    alike = {8: ("i8", "ui8", "f8E5M2"), 16: ("i16", "f16", "bf16"), 32: ("i32", "ui32", "f32"), 64: ("i64", "f64")}
    source = types.parse_type(random.choice(alike.get(type.width, (type.element.text,))))
    if type.width in (16, 32) and random.random() < 0.2:
        return Sample({}, [types.tensor((*type.shape, type.width // 8), types.I8)], type)
    return Sample({}, [type.with_element(source)], type)


def _bitcast_axes(head: Head) -> AxisMap:
    """The pieces of a wide element lie along the narrow side's last axis."""
    source, rank = len(head.operand_types[0].shape), len(head.type.shape)
    return AxisMap((tuple(range(source)),), rank, range(source, rank))


def _bitcast_convert(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """The first of several narrow elements holds the least significant bits."""
    target = head.type.element
    if target is x.element:
        return x
    if target.kind == "other":
        raise sem.CannotRun(f"no conversion to {target} is available")
    m.unspecified(lambda: I1 in (target, x.element))  # Some keep a boolean in a byte.
    if target.width > x.element.width:
        m.undefined(x.shape[-1:] != (target.width // x.element.width,), "the bits do not fill the result")
    if is_complex(x):
        dtype = float_dtype(target)
        pieces = sem.np.ascontiguousarray(x.data if target.width > x.element.width else x.data[..., None]).view(dtype)
        return sem.Array(target, pieces if target.width < x.element.width else pieces[..., 0])
    bits = m.bits(x, integer(x.element.width, "u"))
    if target.width < x.element.width:
        bits = sem.regroup_bits(bits[..., None], target.width)
    elif target.width > x.element.width:
        bits = sem.regroup_bits(bits, target.width)[..., 0]
    return bits.bitcast(target)


define(
    "bitcast_convert",
    1,
    gives=NUMBERS,
    infer=_bitcast_type,
    axes=_bitcast_axes,
    explicit_type=True,
    sample=_sample_bitcast,
    meaning=_bitcast_convert,
)


def _reduce_precision_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(attrs["exponent_bits"] >= 1 and attrs["mantissa_bits"] >= 0, "too few bits")
    return same_tensor(attrs, operands, wanted)


def _sample_reduce_precision(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, FLOATS)
    exponent, mantissa = random.choice((2, 4, 5, 8, 11)), random.choice((0, 2, 3, 7, 10, 23, 52))
    return Sample({"exponent_bits": exponent, "mantissa_bits": mantissa}, [type], type)


def with_mantissa(x: sem.Array, kept: int) -> sem.Array:
    """Rounded to even at this many bits of mantissa. A NaN may become anything."""
    if (dropped := int(float_info(float_dtype(x.element)).nmant) - kept) <= 0:
        return x
    bits = x.bitcast(integer(x.element.width, "u"))
    bits += ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)
    return (bits >> dropped << dropped).bitcast(x.element)


def _reduce_precision(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """Round the mantissa to even, then overflow to infinity and flush what would be subnormal."""
    own, exponent, mantissa = (
        float_info(float_dtype(x.element)),
        head.attrs["exponent_bits"],
        head.attrs["mantissa_bits"],
    )
    result = with_mantissa(x, mantissa)
    if exponent < own.nexp:
        bias, size = (1 << exponent - 1) - 1, abs(result)
        size = sem.where(size >= 2.0 ** (bias + 1), math.inf, sem.where(size < 2.0 ** (1 - bias), 0, size))
        result = sem.copy_sign(size, result)
    if mantissa:
        return sem.where(sem.is_nan(x), x, result)
    m.unspecified(lambda: sem.is_nan(x))
    return sem.where(sem.is_nan(x), m.with_sign_of(x.like(math.inf), x), result)  # no mantissa is left to make a NaN


elementwise(
    "reduce_precision",
    1,
    FLOATS,
    _reduce_precision,
    _reduce_precision_type,
    attributes={"exponent_bits": attributes.integer("i32"), "mantissa_bits": attributes.integer("i32")},
    sample=_sample_reduce_precision,
)
