"""The `tensor` dialect. An op's types, samples and meaning are the functions of its name in this package."""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine.dialects.tensor import inference, loop_casts, meanings, samples
from congrue.engine.dialects.tensor.mixed import MIXED, PADDING, WINDOW, segments
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import NESTED_INTEGERS, UNIT, array, integer
from congrue.engine.ir.forms import need_window
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import ANY_ELEMENT, Effect, Payload, Work, define, size_in_bytes
from congrue.engine.ops.interfaces import Write

# A copy prices all dynamic shapes alike and above most static ones, so that hiding a size never looks like a saving.
_DYNAMIC_ELEMENTS = 1 << 24
_BODY = [Payload("body", "tensor.yield", combines=False)]
_SEGMENTS = {"operandSegmentSizes": array("i32")}
_WINDOW = {**dict.fromkeys(WINDOW, MIXED), **_SEGMENTS}
_GROUPS = {"reassociation": NESTED_INTEGERS}


def _bytes(type: Type) -> int:
    return size_in_bytes(type) if type.is_static else _DYNAMIC_ELEMENTS * size_in_bytes(type.element)


def _view(head: Head) -> Work:
    return Work()


def _views_source(head: Head) -> Work:
    """Less than a FLOP, so that a tile of a tile stays one unless an op is saved: it can be updated in place."""
    return Work(flops=_bytes(head.operand_types[0]).bit_length() / 64)


def _fills_result(head: Head) -> Work:
    return Work(bytes=_bytes(head.type))


def _copies_result(head: Head) -> Work:
    return Work(bytes=2 * _bytes(head.type))


def _copies_source(head: Head) -> Work:
    return Work(bytes=2 * _bytes(head.operand_types[0]))


def _computes_result(head: Head) -> Work:
    steps = sum(1 for op in head.attrs["body"].block.ops[:-1] if op.operands)
    return Work(steps * _bytes(head.type) / max(1, size_in_bytes(head.type.element)), _bytes(head.type))


def _index_constant(position: int, operands: Sequence[Type | None], wanted: Type | None) -> Type | None:
    return INDEX if position else None


def _element_constant(position: int, operands: Sequence[Type | None], wanted: Type | None) -> Type | None:
    return wanted.element if wanted else next((each for each in operands if each), None)


def _define(name: str, arity: int, work: Callable[[Head], Work], **description: Any) -> None:
    description = {"effect": Effect.TRAPS, "gives": ANY_ELEMENT, "constant_type": _index_constant, **description}
    define(
        f"tensor.{name}",
        arity,
        work=work,
        infer=getattr(inference, name),
        sample=getattr(samples, name, None),
        meaning=meanings.on_scalars(getattr(meanings, name)) if hasattr(meanings, name) else None,
        **description,
    )


_define("cast", 1, _view, explicit_type=True, classes=["retyping"])
_define("bitcast", 1, _view, explicit_type=True)
_define("rank", 1, _view, effect=Effect.PURE)
_define("dim", 2, _view, canonicalize=[loop_casts.size_of_initial_value])

_define("empty", 0, _view, variadic=True, explicit_type=True, constant_type=lambda *_: INDEX)
_define("splat", 1, _fills_result, variadic=True, explicit_type=True)
_define("from_elements", 0, _fills_result, variadic=True, effect=Effect.PURE, constant_type=_element_constant)
_define("generate", 0, _computes_result, variadic=True, explicit_type=True, payloads=_BODY)
_define("extract", 1, _view, variadic=True)
_define("insert", 2, _view, variadic=True)
define("tensor.yield", 1, effect=Effect.WRITES, work=_view)

_define("reshape", 2, _view, explicit_type=True, constant_type=lambda *_: None)
_define("collapse_shape", 1, _view, attributes=_GROUPS, effect=Effect.PURE)
_define("expand_shape", 1, _view, variadic=True, attributes={**_GROUPS, "static_output_shape": MIXED})

_EXTRACTING = {"variadic": True, "attributes": _WINDOW, "derived": {"operandSegmentSizes": segments(1, WINDOW)}}
_INSERTING = {"variadic": True, "attributes": _WINDOW, "derived": {"operandSegmentSizes": segments(2, WINDOW)}}
_define("extract_slice", 1, _views_source, **_EXTRACTING)
_define("insert_slice", 2, _copies_source, **_INSERTING)
_define(
    "parallel_insert_slice",
    2,
    _copies_source,
    effect=Effect.WRITES,
    interface=Write(1),
    verify=lambda op: need_window(op, subjects=2, results=0),
    canonicalize=[loop_casts.absorb_source_cast],
    **_INSERTING,
)
_define(
    "pad",
    1,
    _copies_result,
    variadic=True,
    attributes={**dict.fromkeys(PADDING, MIXED), "nofold": UNIT, **_SEGMENTS},
    derived={"operandSegmentSizes": segments(1, PADDING)},
    payloads=_BODY,
)
_define("concat", 1, _copies_result, variadic=True, attributes={"dim": integer()}, constant_type=None)
_define("gather", 2, _copies_result, attributes={"gather_dims": array(), "unique": UNIT})
_define("scatter", 3, _copies_source, attributes={"scatter_dims": array(), "unique": UNIT})
