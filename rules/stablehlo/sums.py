"""A sum over products of elements, as the `dot_general` that it spells out."""

from collections.abc import Sequence

from congrue.engine.dialects.stablehlo.common import others, pick
from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term, term
from congrue.rules.stablehlo.axes import Dimensions
from congrue.rules.stablehlo.operands import BROADCAST, RESHAPE

# The default lets an accelerator round the factors first, which `multiply` may not.
_EXACT = ("HIGHEST", "HIGHEST")


def _factor(x: Term, summed: Sequence[int]) -> tuple[Term, Dimensions]:
    """The operand without its copies along dimensions that stay, and the dimensions of x that it then has."""
    whole = x.type.shape
    for form in x.forms:
        if form.key == BROADCAST and form.args[0].type.is_static:
            source, placed = form.args[0], form.attrs["broadcast_dimensions"]
            own = tuple([each for each, size in zip(placed, source.type.shape) if size == whole[each]])
            if set(summed).issubset(own):
                return term(RESHAPE, source, type=source.type.with_shape(pick(whole, own))), own
    return x, tuple(range(len(whole)))


@helper
def as_dot(x: Term, y: Term, summed: Sequence[int]) -> tuple[Term, Dimensions]:
    """The product, and the dimensions of the sum's result that its own are."""
    (first, left), (second, right) = _factor(x, summed), _factor(y, summed)
    # A matrix by a vector would be a library call, where XLA fused the broadcast: twice as slow in a layer norm.
    if set(left) - set(right) and set(right) - set(left):
        x, y = first, second
    else:
        left = right = tuple(range(len(x.type.shape)))
    kept = others(max(*left, *right, *summed, -1) + 1, summed)
    batch = [each for each in kept if each in left and each in right]
    lists = [[own.index(each) for each in wanted] for wanted in (batch, sorted(summed)) for own in (left, right)]
    order = batch + [each for own in (left, right) for each in own if each in kept and each not in batch]
    precision = _EXACT if x.type.is_float else ()
    made = term("stablehlo.dot_general", x, y, dot_dimension_numbers=dot_numbers(*lists), precision_config=precision)
    return made, tuple([kept.index(each) for each in order])
