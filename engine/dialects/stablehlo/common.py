"""What the StableHLO and CHLO tables share."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from congrue.engine import ops, sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.stablehlo.run_time_checks import run_checked
from congrue.engine.heads import Body
from congrue.engine.ir import attributes, types
from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.types import Shape, Type
from congrue.engine.ops import Attrs, Effect, IllTyped, OpDef, Payload, require
from congrue.engine.ops.signature_syntax import read_signature
from congrue.engine.ops.signatures import agree

if TYPE_CHECKING:
    from random import Random

Infer = Callable[[Attrs, Sequence[Type], Type | None], Type]
Meaning = Callable[..., Any]

INTEGERS, FLOATS, COMPLEX = frozenset({"int"}), frozenset({"float"}), frozenset({"complex"})
REAL = INTEGERS | FLOATS
INEXACT = FLOATS | COMPLEX
NUMBERS = REAL | COMPLEX

BODY = Payload("body", "stablehlo.return", on_tensors=True)
DIMENSIONS = attributes.array()
FALSE_BY_DEFAULT = attributes.BOOLEAN.optional(False)

_INTEGER_TYPES = {"i1", *(f"{sign}i{width}" for sign in ("", "u") for width in (2, 4, 8, 16, 32, 64))}


def define(name: str, arity: int = 0, *, meaning: Meaning, check: Any = None, **description: Any) -> OpDef:
    """Describe a StableHLO op, or a CHLO one given with its dialect. `check` completes a signature's text."""
    description.setdefault("takes", NUMBERS)
    if signature := description.get("signature"):
        if isinstance(signature, str):
            signature = read_signature(signature, description)["signature"]._replace(check=check)
        description["signature"] = signature._replace(shape_of=shape_of, unsigned=True)
    elif not description.get("is_constant"):
        description.update(infer=partial(_infer_loosely, description["infer"]), checks_sizes=True)
    return ops.define(_full_name(name), arity, **_shared(meaning), **description)


def define_unbuilt(name: str, arity: int, effect: Effect, meaning: Meaning, **description: Any) -> None:
    """Describe such an op whose types are not described: it runs, and no rule builds one."""
    define_fixed(_full_name(name), arity, effect, **_shared(meaning), **description)


def _full_name(name: str) -> str:
    return name if "." in name else f"stablehlo.{name}"


def _shared(meaning: Meaning) -> dict[str, Any]:
    return {"constant_op": "stablehlo.constant", "meaning": partial(run_checked, meaning)}


def meaning_of(name: str) -> Meaning:
    op = ops.lookup(_full_name(name))
    assert op is not None and op.meaning is not None
    return op.meaning


def plain(function: Callable[..., Any]) -> Meaning:
    """The meaning of an op that needs only its operands."""
    return lambda m, head, *operands: function(*operands)


def _infer_loosely(infer: Infer, attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    """A result's type may hide a size that follows from the operands, or state one that does not."""
    made = infer(attrs, operands, wanted)
    if wanted is None or wanted is made:
        return made
    pairs = list(zip(made.members, wanted.members)) if made.kind == wanted.kind == "results" else [(made, wanted)]
    return wanted if len(made.members) == len(wanted.members) and all(_may_be(*pair) for pair in pairs) else made


def _may_be(first: Type, second: Type) -> bool:
    if first is second:
        return True
    is_plain = is_tensor(first) and is_tensor(second) and not (first.encoding or second.encoding)
    return is_plain and first.element is second.element and agree(first.shape, second.shape)


def common_type(types: Sequence[Type]) -> Type:
    """The type with every size that one of these states. They must be the same when the op runs."""
    found = types[0]
    for each in types:
        if each is not found:
            require(_may_be(found, each), "the operands differ in type")
            found = found.with_shape(b if a is None else a for a, b in zip(found.shape, each.shape))
    return found


def enumeration(kind: str, *names: str, dialect: str = "stablehlo") -> Attribute:
    return attributes.named(f"#{dialect}<{kind} {{}}>", *names)


def each_by_default(kind: Attribute, neutral: Any) -> Attribute:
    """A list that reads as () when every entry is the default, so that both spellings are one value."""

    def read(text: str) -> tuple[Any, ...]:
        values = kind.read(text)
        return () if all(value == neutral for value in values) else values

    return replace(kind, read=read, default=())


STEPS = each_by_default(DIMENSIONS, 1)
PADDING = each_by_default(
    Attribute(
        attributes.read_integers, lambda rows: f"dense<{attributes.write_plain(rows)}> : tensor<{len(rows)}x2xi64>"
    ),
    (0, 0),
)


def filled(values: Sequence[Any], length: int, neutral: Any = 1) -> tuple[Any, ...]:
    """The entries of an `each_by_default` list."""
    require(len(values) in (0, length), f"expected {length} entries")
    return tuple(values) or (neutral,) * length


def unless_all(values: Sequence[Any], neutral: Any = 1) -> tuple[Any, ...]:
    """The normal form of an `each_by_default` list."""
    return () if all(value == neutral for value in values) else tuple(values)


def is_tensor(type: Type) -> bool:
    """Whether StableHLO computes on this type. Quantised ones are left alone."""
    element = type.element
    known = element.text in _INTEGER_TYPES if element.kind == "int" else element.kind in INEXACT
    return type.kind == "tensor" and type.is_ranked and known


def shape_of(type: Type | None, static: bool = False) -> Shape:
    """The shape of a tensor without bounds or another encoding, which would have to change with it."""
    assert type is not None
    if type.encoding or not is_tensor(type) or (static and not type.is_static):
        raise IllTyped(f"{type} is not a plain{', static' * static} tensor")
    return type.shape


def scalar(type: Type) -> Type:
    return types.tensor((), type.element)


def require_dimensions(dimensions: Sequence[int], rank: int, ordered: bool = False) -> None:
    require(len(set(dimensions)) == len(dimensions), "a dimension is repeated")
    require(all(0 <= each < rank for each in dimensions), "a dimension is out of range")
    require(not ordered or list(dimensions) == sorted(dimensions), "the dimensions are not in order")


def others(rank: int, *taken: Iterable[int]) -> tuple[int, ...]:
    """The dimensions below `rank` that are in none of the lists."""
    used = {each for dimensions in taken for each in dimensions}
    return tuple([each for each in range(rank) if each not in used])


def pick(values: Sequence[Any], positions: Iterable[int]) -> tuple[Any, ...]:
    return tuple([values[each] for each in positions])


def inverse(permutation: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def grouped(x: sem.Array, *groups: Sequence[int]) -> sem.Array:
    """With one axis for each group of dimensions."""
    sizes = [math.prod(pick(x.shape, group)) for group in groups]
    return x.transpose([each for group in groups for each in group]).reshape(sizes)


def require_body(body: Body | str, arguments: Sequence[Type], results: Sequence[Type]) -> None:
    """That a payload maps scalars of these element types to scalars of those."""
    wanted = [scalar(each) for each in arguments], [scalar(each) for each in results]
    if isinstance(body, Body):
        own = body.block.arguments[: len(body.block.arguments) - body.captures]
        found = [value.type for value in own], [value.type for value in body.block.ops[-1].operands]
    else:
        combiner = ops.lookup(body)
        require(combiner and combiner.arity == 2 and len(arguments) == 2, f"{body} is no body for this op")
        assert combiner is not None
        require(arguments[0].element.kind in combiner.takes, f"{body} does not take {arguments[0].element}")
        found = wanted[0], [combiner.infer({}, wanted[0], None)]
    require(found == wanted, "the body has another signature")


def window_count(size: int | None, window: int, stride: int, padding: Sequence[int], *dilations: int) -> int | None:
    """How many windows fit along one dimension, given the dilations of the operand and of the window."""
    require(min(stride, *dilations) > 0 and window >= 0, "strides and dilations must be positive")
    require(len(padding) == 2, "padding has two sides")
    if size is None:
        return None
    padded, extent = dilated(size, dilations[0]) + sum(padding), dilated(window, dilations[1])
    return 0 if padded <= 0 or extent > padded else (padded - extent) // stride + 1


def dilated(size: int, step: int) -> int:
    return (size - 1) * step + 1 if size != 0 else 0


def sample_tensor(
    random: Random, wanted: Type | None, kinds: Collection[str] = REAL, least_rank: int = 0, dynamic: bool = False
) -> Type:
    """`wanted` or a new type; raises IllTyped if `wanted` will not do."""
    type = sampling.tensor(random, wanted, kinds, unsigned=True, least_rank=least_rank, dynamic=dynamic)
    require(type and is_tensor(type))
    assert type is not None
    return type


def sample_combiner(random: Random, type: Type) -> str:
    names = ["add", "add", "add", "maximum", "minimum", "multiply", *(("and", "or", "xor") if type.is_integer else ())]
    return f"stablehlo.{random.choice(names)}"


def sample_index(random: Random) -> Type:
    return types.parse_type(random.choice(("i32", "i32", "i64", "i8", "ui8")))
