"""Left sides for the verifier: a use of an op from its own sampler, under a view that its axis map lets through."""

from collections.abc import Callable
from contextlib import suppress
from random import Random

from congrue.engine import ops
from congrue.engine.generation.op_samples import MISFIT, draw_head
from congrue.engine.ir.types import parse_type
from congrue.engine.language.helpers import helper
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.ops import IllTyped, require
from congrue.engine.ops.reindexing import map_of
from congrue.engine.terms import Term, leaf, term
from congrue.engine.views.spans import Span
from congrue.rules.movement.axes import having_axes, sliced_by, transposed_by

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
            return viewed(Term(head, tuple(map(leaf, head.operand_types))), random)
    raise IllTyped(f"no use of {op.name} fits")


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

    return _drawn(source, "tensor", viewed)


@helper
def some_transpose(transpose: str, source: str) -> Term:
    kind = "vector" if transpose == "vector.transpose" else "tensor"
    return _drawn(source, kind, lambda x, random: transposed_by(transpose, x, _order(x, random)))


@helper
def some_use_of_transpose(op: str) -> Term:
    def viewed(x: Term, random: Random) -> Term:
        at = random.randrange(len(x.args))
        order, type = _order(x.args[at], random), x.args[at].type
        source = leaf(type.with_shape([type.shape[order.index(axis)] for axis in range(len(order))]))
        turned = term("stablehlo.transpose", source, permutation=order)
        return Term(x.head, (*x.args[:at], turned, *x.args[at + 1 :]))

    return _drawn(op, "tensor", viewed)
