"""The `shape` dialect. Its constraints are assertions, so they keep their place like any other effect."""

from dataclasses import replace
from typing import Any

from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.shape import constraints, inference, meanings, samples
from congrue.engine.dialects.tensor import samples as tensor_samples
from congrue.engine.ir.attributes import BOOLEAN, CONSTANT, STRING, integer
from congrue.engine.ir.types import I1, INDEX
from congrue.engine.ops import ANY_ELEMENT, Effect, Work, define


def _define(name: str, arity: int, infer: inference.Infer | None = None, **description: Any) -> None:
    description.setdefault("sample", getattr(samples, name, lambda random, wanted: None))
    define(
        f"shape.{name}",
        arity,
        gives=ANY_ELEMENT,
        infer=infer or getattr(inference, name),
        constant_type=lambda *_: INDEX,
        work=lambda head: Work(flops=bool(head.operand_types)),
        meaning=meanings.on_any_types(getattr(meanings, name)),
        **description,
    )


_define("const_shape", 0, attributes={"shape": CONSTANT}, classes=["literal"])
_define("const_size", 0, inference.to_size, attributes={"value": integer("index")}, classes=["literal"])
_define("from_extents", 0, variadic=True)
_define("from_extent_tensor", 1)
_define("index_to_size", 1, inference.to_size)
_define("size_to_index", 1, effect=Effect.TRAPS, sample=samples.reader([0], 1))

# An op that gives an extent tensor traps if its type states another length.
_define("shape_of", 1, effect=Effect.TRAPS)
_define("to_extent_tensor", 1, effect=Effect.TRAPS)
_define("concat", 2, effect=Effect.TRAPS)
_define("split_at", 2, effect=Effect.TRAPS)
_MESSAGE = replace(STRING.optional(), samples=("mismatch",))
_define("broadcast", 1, variadic=True, attributes={"error": _MESSAGE}, effect=Effect.TRAPS)

_define("dim", 2, effect=Effect.TRAPS, sample=tensor_samples.dim)
_define("rank", 1, inference.reader, sample=samples.reader([1], 0))
_define("num_elements", 1, inference.reader, sample=samples.reader([1], 0))
_define("get_extent", 2, inference.reader, effect=Effect.TRAPS, sample=samples.reader([1], 1))

_define("add", 2, inference.arithmetic, commutative=True, sample=samples.reader([0], 2))
_define("mul", 2, inference.arithmetic, commutative=True, sample=samples.reader([0], 2))
_define("div", 2, inference.arithmetic, effect=Effect.TRAPS, sample=samples.reader([0], 2))

for _name in ("shape_eq", "is_broadcastable"):
    _define(_name, 1, inference.predicate, variadic=True, sample=samples.reader([1, 2, 2, 3], 0, I1))

define_fixed("shape.const_witness", 0, Effect.PURE, attributes={"passing": BOOLEAN}, meaning=meanings.const_witness)
define_fixed(
    "shape.assuming_all",
    1,
    Effect.PURE,
    variadic=True,
    canonicalize=[constraints.conjunction],
    meaning=meanings.assuming_all,
)
define_fixed(
    "shape.assuming", 1, Effect.NESTED, open_regions=True, canonicalize=[constraints.assumed], meaning=meanings.assuming
)
define_fixed("shape.assuming_yield", 0, Effect.WRITES, variadic=True)
define_fixed(
    "shape.cstr_require",
    1,
    Effect.WRITES,
    attributes={"msg": STRING},
    canonicalize=[constraints.required],
    meaning=meanings.cstr_require,
)
define_fixed(
    "shape.cstr_eq", 0, Effect.WRITES, variadic=True, canonicalize=[constraints.equal], meaning=meanings.cstr_eq
)
define_fixed(
    "shape.cstr_broadcastable",
    0,
    Effect.WRITES,
    variadic=True,
    canonicalize=[constraints.broadcastable],
    meaning=meanings.cstr_broadcastable,
)
