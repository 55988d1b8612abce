"""Left sides for the verifier: a use of an op from its own sampler, under a view that its axis map lets through."""

from collections.abc import Callable
from contextlib import suppress
from random import Random

from congrue.engine import ops, sampling
from congrue.engine.generation.constants import draw_constant
from congrue.engine.generation.op_samples import MISFIT, draw_head
from congrue.engine.heads import Head
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import Type, parse_type
from congrue.engine.language.helpers import helper
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.ops import IllTyped, require
from congrue.engine.ops.reindexing import map_of
from congrue.engine.terms import Term, leaf, term
from congrue.engine.views import commuting
from congrue.engine.views.spans import Span
from congrue.rules.movement.axes import having_axes
from congrue.rules.movement.spellings import ordering, reshaped_by, sliced_by, transposed_by

_ATTEMPTS = 40
_ELEMENTS = ("f32", "f32", "i8", "i32", "i1", "complex<f32>")


def _drawn(source: str, kind: str, viewed: Callable[[Term, Random], Term]) -> Term:
    """`viewed` may refuse a use, and is then given another."""
    random = EXAMPLE_RANDOM.get(Random(0))
    described = list(filter(None, map(ops.lookup, having_axes(source))))
    # Half the draws go to the ops with a map of their own, each of which may be wrong in its own way.
    choices = random.choice((described, [op for op in described if op.axes])) or described
    op = ops.lookup(source) or random.choice(choices)
    for attempt in range(_ATTEMPTS):
        sizes = "".join(f"{random.choice((2, 2, 3))}x" for _ in range(random.choice((2, 2, 3))))
        wanted = parse_type(f"{kind}<{sizes}{random.choice(_ELEMENTS)}>")
        with suppress(*MISFIT):
            head = draw_head(op, random, wanted if attempt % 4 else None)
            require(head.type.kind == kind and head.type.is_static and head.type.size)
            return viewed(Term(head, tuple([_operand(head, at) for at in range(len(head.operand_types))])), random)
    raise IllTyped(f"no use of {op.name} fits")


def _operand(head: Head, at: int) -> Term:
    """TOSA's shifts and zero points are undefined on floats unless they are 0."""
    type = head.operand_types[at]
    is_parameter = head.key.startswith("tosa.") and at >= len(head.operand_types) - map_of(head).left_out
    return term("tosa.const", values=Constant.of(type, 0)) if is_parameter else leaf(type)


def _kind(view: str) -> str:
    return "vector" if view.startswith("vector.") else "tensor"


def _order(x: Term, random: Random) -> tuple[int, ...]:
    order = random.sample(range(len(x.type.shape)), len(x.type.shape))
    require(order != sorted(order))
    return tuple(order)


@helper
def some_use(source: str) -> Term:
    return _drawn(source, "tensor", lambda x, _: x)


@helper
def some_slice(slice: str, source: str) -> Term:
    def viewed(x: Term, random: Random) -> Term:
        spans, free = [], map_of(x.head).free
        for axis, size in enumerate(x.type.shape):
            start, step = random.randrange(size), random.choice((1, 1, 2))
            part = Span(start, random.randint(1, len(range(start, size, step))), step)
            spans.append(part if axis in free and random.random() < 0.7 else Span(0, size))
        made = sliced_by(slice, x, tuple(spans))
        require(made is not x)
        return made

    return _drawn(source, _kind(slice), viewed)


@helper
def some_transpose(transpose: str, source: str) -> Term:
    return _drawn(source, _kind(transpose), lambda x, random: transposed_by(transpose, x, _order(x, random)))


@helper
def some_reshape(reshape: str, source: str) -> Term:
    def viewed(x: Term, random: Random) -> Term:
        made = some_view(reshape, x)
        commuting.reshaped(x.head, made.type.shape)
        return made

    return _drawn(source, _kind(reshape), viewed)


def _some_type(kind: str, random: Random) -> Type:
    sizes = "".join(f"{random.choice((1, 2, 2, 3))}x" for _ in range(random.choice((1, 2, 3, 3))))
    return parse_type(f"{kind}<{sizes}{random.choice(('f32', 'f16', 'i8', 'i1'))}>")


@helper
def some_view(view: str, x: Term | None = None) -> Term:
    """Of this term, or else of an input. Now and then it does nothing."""
    random = EXAMPLE_RANDOM.get(Random(0))
    x = x or leaf(_some_type(_kind(view), random))
    shape = [size or 0 for size in x.type.shape]
    if view.endswith("transpose"):
        return term(view, x, **ordering(view, sampling.permutation(random, len(shape))))
    # It is first built on another type, since a view that does nothing would be left out.
    if view.endswith("slice"):
        starts = [random.choice((0, 0, random.randrange(size))) for size in shape]
        spans = tuple([Span(a, random.choice((n - a, random.randint(1, n - a)))) for a, n in zip(starts, shape)])
        made = sliced_by(view, leaf(x.type.with_shape([size + 1 for size in shape])), spans)
    else:
        wanted = random.choice((shape, *(sampling.factors(random, x.type.size or 1, rank) for rank in (1, 2, 3, 4))))
        made = reshaped_by(view, leaf(x.type.with_shape([1] * 5 + shape)), tuple(wanted))
    return term(view, x, *made.args[1:], type=made.type, **made.attrs)


@helper
def some_tosa_constant() -> Term:
    random = EXAMPLE_RANDOM.get(Random(0))
    return term("tosa.const", values=draw_constant(_some_type("tensor", random), random, splat=random.random() < 0.3))


@helper
def some_use_of_transpose(op: str, transpose: str = "stablehlo.transpose") -> Term:
    def viewed(x: Term, random: Random) -> Term:
        at = random.randrange(len(x.args))
        order, type = _order(x.args[at], random), x.args[at].type
        source = leaf(type.with_shape([type.shape[order.index(axis)] for axis in range(len(order))]))
        turned = transposed_by(transpose, source, order)
        return Term(x.head, (*x.args[:at], turned, *x.args[at + 1 :]))

    return _drawn(op, _kind(transpose), viewed)
