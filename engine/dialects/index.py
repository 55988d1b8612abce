"""The `index` dialect: the integer ops of `arith`, on scalars and without flags."""

from collections.abc import Callable, Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects._scalar import INDEX, INTEGERS, define_cast, define_uniform
from congrue.engine.dialects.arith import constant_meaning, integers
from congrue.engine.ir import attributes, types
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Sample, Work, define, require


def _only(type: Type) -> Callable[[Attrs, Sequence[Type], Type | None], Type]:
    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        require(attrs["value"].type is type, f"the value is not of type {type}")
        return type

    return infer


for _name, _type in (("index.constant", types.INDEX), ("index.bool.constant", types.I1)):
    define(
        _name,
        attributes={"value": attributes.CONSTANT},
        is_constant=True,
        infer=_only(_type),
        work=lambda _: Work(),
        meaning=constant_meaning,
    )

for (_, _name), _description in integers.BINARY.items():
    define_uniform(f"index.{_name}", 2, INDEX, **{**_description, "flags": ()})

integers.define_comparison(
    "index.cmp", INDEX, "pred", attributes.named("#index<cmp_predicate {}>", *integers.PREDICATES)
)
define_cast("index.casts", INTEGERS, INTEGERS, integers.one_is_index, **integers.SIGNED_CAST)
define_cast("index.castu", INTEGERS, INTEGERS, integers.one_is_index, **{**integers.UNSIGNED_CAST, "flags": ()})
define(
    "index.sizeof",
    infer=lambda attrs, operands, wanted: types.INDEX,
    sample=lambda random, wanted: Sample({}, [], types.INDEX),
    meaning=lambda machine, head: sem.Array.of(types.INDEX, types.INDEX.width),
)
