"""The `shape` dialect on extent tensors and indices.

The same ops on `!shape.shape` and `!shape.size`, which may hold errors, are merged and removed when unused, but no rule
builds one and they have no meaning.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.dialects.shape import meanings
from congrue.engine.dialects.tensor import samples
from congrue.engine.dialects.tensor.mixed import compatible, total
from congrue.engine.heads import Head
from congrue.engine.ir import types
from congrue.engine.ir.attributes import CONSTANT, STRING
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import I1, INDEX, Type
from congrue.engine.ops import ANY_ELEMENT, Attrs, Effect, Sample, Work, define, require

if TYPE_CHECKING:
    from random import Random

Infer = Callable[[Attrs, Sequence[Type], Type | None], Type]
Sampler = Callable[["Random", Type | None], Sample | None]


def extents(length: int | None) -> Type:
    return types.tensor([length], INDEX)


def is_extents(type: Type) -> bool:
    return type.kind == "tensor" and type.rank == 1 and type.is_index


def _lengths(operands: Sequence[Type]) -> list[Any]:
    require(all(map(is_extents, operands)), "expected extent tensors")
    return [each.shape[0] for each in operands]


def _of_length(length: int | None, wanted: Type | None) -> Type:
    result = wanted or extents(length)
    require(is_extents(result) and compatible(result, extents(length)), "expected an extent tensor of another length")
    return result


def _shape_of(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(operands[0].kind == "tensor", "expected a tensor")
    return _of_length(operands[0].rank, wanted)


def _const_shape(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    return extents(attrs["shape"].type.size)


def _longest(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    lengths = _lengths(operands)
    return _of_length(None if None in lengths else max(lengths), wanted)


def _joined(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    return _of_length(total(_lengths(operands)), wanted)


def _reads(shapes: int | None, result: Type) -> Infer:
    """Of an op whose first operands are extent tensors and whose others are indices."""

    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        own = _lengths(operands[:shapes])
        require(all(each is INDEX for each in operands[len(own) :]), "expected indices")
        return result

    return infer


def _dim(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(operands[0].kind == "tensor" and operands[1] is INDEX, "expected a tensor and an index")
    return INDEX


def _some_extents(random: "Random") -> Type:
    return extents(random.choice((None, None, 0, 1, 1, 2, 2, 3)))


def _sample_reader(shapes: Sequence[int], indices: int, result: Type) -> Sampler:
    def sample(random: "Random", wanted: Type | None) -> Sample | None:
        operands = [_some_extents(random) for _ in range(random.choice(shapes))]
        return Sample({}, operands + [INDEX] * indices, result) if wanted in (None, result) else None

    return sample


def _sample_maker(use: Callable[["Random", int], tuple[dict[str, Any], list[Type]]]) -> Sampler:
    """`use` gives attributes and operands for a result of some length."""

    def sample(random: "Random", wanted: Type | None) -> Sample | None:
        result = wanted or _some_extents(random)
        if not is_extents(result):
            return None
        return Sample(*use(random, random.randint(0, 3) if result.size is None else result.size), result)

    return sample


def _use_shape_of(random: "Random", length: int) -> tuple[dict[str, Any], list[Type]]:
    shape = None if random.random() < 0.25 else sampling.shape(random, length, dynamic=True)
    return {}, [types.tensor(shape, sampling.element(random))]


def _use_const_shape(random: "Random", length: int) -> tuple[dict[str, Any], list[Type]]:
    return {"shape": Constant.of(extents(length), list(sampling.shape(random, length)))}, []


def _use_longest(random: "Random", length: int, most: int = 3) -> tuple[dict[str, Any], list[Type]]:
    lengths = [length, *(random.randint(0, length) for _ in range(random.randrange(most)))]
    return {}, [extents(each) for each in sampling.blur(random, random.sample(lengths, len(lengths)))]


def _use_joined(random: "Random", length: int) -> tuple[dict[str, Any], list[Type]]:
    return {}, [extents(each) for each in sampling.blur(random, sampling.parts(random, length, 2))]


def _work(head: Head) -> Work:
    return Work(flops=1)


def _define(name: str, arity: int, infer: Infer, sample: Sampler, **description: Any) -> None:
    description = {"work": _work, "gives": ANY_ELEMENT, "constant_type": lambda *_: INDEX, **description}
    meaning = meanings.without_errors(getattr(meanings, name))
    define(f"shape.{name}", arity, infer=infer, sample=sample, meaning=meaning, **description)


def _reader(name: str, shapes: int, indices: int, **description: Any) -> None:
    _define(name, shapes + indices, _reads(shapes, INDEX), _sample_reader([shapes], indices, INDEX), **description)


# An op that gives an extent tensor traps if its type states another length.
_define("shape_of", 1, _shape_of, _sample_maker(_use_shape_of), effect=Effect.TRAPS)
_define("const_shape", 0, _const_shape, _sample_maker(_use_const_shape), attributes={"shape": CONSTANT})
_define("concat", 2, _joined, _sample_maker(_use_joined), effect=Effect.TRAPS)
_define("to_extent_tensor", 1, _longest, _sample_maker(lambda *use: _use_longest(*use, most=1)), effect=Effect.TRAPS)
_define(
    "broadcast",
    1,
    _longest,
    _sample_maker(_use_longest),
    variadic=True,
    attributes={"error": STRING.optional()},
    effect=Effect.TRAPS,
)

_define("dim", 2, _dim, samples.dim, effect=Effect.TRAPS)
_reader("rank", 1, 0)
_reader("num_elements", 1, 0)
_reader("get_extent", 1, 1, effect=Effect.TRAPS)
_reader("size_to_index", 0, 1)
_reader("div", 0, 2, effect=Effect.TRAPS)
_reader("add", 0, 2, commutative=True)
_reader("mul", 0, 2, commutative=True)

_define("shape_eq", 1, _reads(None, I1), _sample_reader([1, 2, 2, 3], 0, I1), variadic=True)
_define("is_broadcastable", 1, _reads(None, I1), _sample_reader([1, 2, 2, 3], 0, I1), variadic=True)
