"""`linalg.elementwise`, and the ops such as `linalg.add` that each name one of its kinds."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine.dialects import LINALG_KINDS
from congrue.engine.dialects.linalg.bodies import ARITY, UNARY, BodyBuilder
from congrue.engine.dialects.linalg.loops import (
    ARITHMETIC,
    Nest,
    define_structured,
    sample_init,
    sample_inputs,
    spell_maps,
)
from congrue.engine.dialects.linalg.structured import pointwise
from congrue.engine.heads import Body
from congrue.engine.ir import affine, attributes
from congrue.engine.ir.types import I1, Type
from congrue.engine.ops import Attrs, Sample, require

if TYPE_CHECKING:
    from random import Random


def _body(function: str, attrs: Attrs, elements: Sequence[Type]) -> Body:
    require(len(elements) == ARITY[function] + 1, f"{function} takes {ARITY[function]} inputs")
    body = BodyBuilder(elements)
    value = body.apply(function, *body.arguments[:-1])
    require(value.type is elements[-1], "the elements differ in type")
    return body.finish(value)


def _nest(attrs: Attrs, operands: Sequence[Type]) -> Nest:
    return Nest(attrs["indexing_maps"], len(operands) - 1)


def _check(attrs: Attrs, operands: Sequence[Type]) -> None:
    maps = attrs["indexing_maps"]
    require(maps and maps[-1].is_permutation, "the init's map must be a permutation")
    require(all(each.projection is not None for each in maps), "the maps must be projected permutations")


def _sample_named(function: str, random: Random, wanted: Type | None) -> Sample | None:
    init = sample_init(random, wanted, ("float",) if function in UNARY or function == "powf" else ARITHMETIC)
    if init is None:
        return None
    inputs = [init.with_element(I1), init, init] if function == "select" else [init] * ARITY[function]
    return Sample({}, [*inputs, init], init)


def _sample_elementwise(random: Random, wanted: Type | None) -> Sample | None:
    kind = random.choice(("add", "sub", "mul", "div", "max_signed", "min_unsigned", "negf", "square", "select"))
    plain = _sample_named(kind, random, wanted)
    if plain is None:
        return None
    *inputs, init = plain.operands
    rank = len(init.shape)
    picks = [sampling.subset(random, rank, random.choice((None, rank)), ordered=False) for _ in inputs]
    nest = Nest((*(affine.projection(rank, picked) for picked in picks), affine.identity(rank)), len(inputs))
    operands = [*sample_inputs(random, nest, init, [each.element for each in inputs]), init]
    return Sample({"kind": kind, "indexing_maps": nest.maps}, operands, init)


define_structured(
    "linalg.elementwise",
    2,
    _nest,
    variadic=True,
    body=lambda attrs, elements: _body(attrs["kind"], attrs, elements),
    spell=spell_maps,
    check=_check,
    own={"kind": attributes.named("#linalg.elementwise_kind<{}>", *ARITY), "indexing_maps": affine.MAPS},
    classes=["overwriting"],
    sample=_sample_elementwise,
)
for _name, _function in LINALG_KINDS.items():
    define_structured(
        f"linalg.{_name}",
        ARITY[_function] + 1,
        pointwise,
        body=partial(_body, _function),
        classes=["overwriting"],
        sample=partial(_sample_named, _function),
    )
