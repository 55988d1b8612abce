"""`linalg.elementwise`, and the ops such as `linalg.add` that each name one of its kinds."""

from collections.abc import Sequence
from functools import partial

from congrue.engine.dialects.linalg import samples
from congrue.engine.dialects.linalg.bodies import ARITY, BodyBuilder
from congrue.engine.dialects.linalg.loops import Nest, define_structured, spell_maps
from congrue.engine.dialects.linalg.structured import pointwise
from congrue.engine.heads import Body
from congrue.engine.ir import affine, attributes
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, require

_NAMED = (
    "add sub mul div div_unsigned powf select exp log abs ceil floor negf reciprocal round sqrt rsqrt square tanh erf"
)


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
    sample=samples.elementwise,
)
for _name, _function in ({name: name for name in _NAMED.split()} | {"max": "max_signed", "min": "min_signed"}).items():
    define_structured(
        f"linalg.{_name}",
        ARITY[_function] + 1,
        pointwise,
        body=partial(_body, _function),
        classes=["overwriting"],
        sample=partial(samples.named_elementwise, _function),
    )
