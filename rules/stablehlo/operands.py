"""Guards that ask whether an op's operands would swallow a reshape, transpose, slice or broadcast moved onto them.

Moving one past an elementwise op is always right. Trying it everywhere would copy the whole program once per layout.
"""

from collections.abc import Callable, Sequence

from congrue.engine.analysis.uses import users_of
from congrue.engine.dialects.stablehlo.common import pick
from congrue.engine.einsum.stablehlo import filled, is_mapped, splat
from congrue.engine.enodes import is_same, original
from congrue.engine.ir.types import Shape
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term
from congrue.rules.stablehlo.axes import Dimensions, is_sorted, placed, proper, regrouped, squeezed

__all__ = ["filled", "is_same", "splat"]

BROADCAST, RESHAPE, TRANSPOSE = "stablehlo.broadcast_in_dim", "stablehlo.reshape", "stablehlo.transpose"
MOST_FOLDED = 2048
MOST_USERS_SEEN = 32
LOOKAHEAD = 4  # elementwise ops


def names(*given: str) -> frozenset[str]:
    return frozenset(name if "." in name else f"stablehlo.{name}" for name in given)


# Every element of the result is one of the first operand's, or of any operand's.
MOVES_FIRST = names("reshape", "transpose", "broadcast_in_dim", "slice", "reverse", "dynamic_slice", "gather")
MOVES_ANY = names("pad", "concatenate", "maximum", "minimum")


def _folds(x: Term) -> bool:
    value = x.constant
    return bool(value and (value.bits is not None or (value.is_decoded and (x.type.size or 0) <= MOST_FOLDED)))


def _swallows(x: Term, does: Callable[[Term], bool], depth: int) -> bool:
    if _folds(x) or any(map(does, x.forms)):
        return True
    return depth > 0 and is_mapped(x) and all(_swallows(each, does, depth - 1) for each in x.args)


@helper
def made_by(x: Term, *names: str) -> bool:
    return any(each.key in names for each in original(x).forms)


@helper
def is_shared(x: Term) -> bool:
    return len(users_of(x)) > 1


@helper
def units(shape: Shape) -> int:
    return shape.count(1)


@helper
def is_wanted_with_units(x: Term) -> bool:
    """Whether what is made of x, element by element or in slices, is soon reshaped to more dimensions of size 1."""
    found = [x]
    for each in found:
        for user in filter(None, users_of(each)[:MOST_USERS_SEEN]) if len(found) < MOST_USERS_SEEN else ():
            if user.key == RESHAPE and units(user.type.shape) > units(each.type.shape):
                return True
            if (is_mapped(user) or user.key == "stablehlo.slice") and user not in found:
                found.append(user)
    return False


@helper
def is_known_in(shape: Shape, x: Term) -> bool:
    """Whether the e-graph has this op in another shape already."""
    sources = [each.args[0] for each in original(x).forms if each.key == RESHAPE]
    return any(each.type.shape == shape and made_by(each, x.key) for each in sources)


@helper
def takes_reshape(x: Term, shape: Shape, looks_ahead: bool = False) -> bool:
    def does(form: Term) -> bool:
        if form.key == BROADCAST:
            source = form.args[0].type.shape
            found = regrouped(source, form.attrs["broadcast_dimensions"], form.type.shape, shape)
            return found is not None and found[0] == squeezed(source)
        return form.key == RESHAPE and form.args[0].type.shape == shape

    return _swallows(x, does, LOOKAHEAD * looks_ahead)


@helper
def takes_transpose(x: Term, looks_ahead: bool = False) -> bool:
    keys = (TRANSPOSE, BROADCAST, "stablehlo.iota", *(["stablehlo.dot_general"] if looks_ahead else []))
    return _swallows(x, lambda form: form.key in keys, LOOKAHEAD * looks_ahead)


@helper
def takes_slice(x: Term) -> bool:
    """A slice would take one too, but a stencil would then be unrolled into every window of every step."""
    keys = (BROADCAST, "stablehlo.pad", "stablehlo.concatenate")
    return _swallows(x, lambda form: form.key in keys, LOOKAHEAD)


def _varying(x: Term) -> Dimensions:
    """The dimensions along which the elements may differ."""
    if x.constant and x.constant.bits is not None:
        return ()
    found = [proper(x.type.shape)]
    for form in x.forms:
        if form.key == BROADCAST:
            found.append(pick(form.attrs["broadcast_dimensions"], proper(form.args[0].type.shape)))
        elif form.key == "stablehlo.iota":
            found.append((form.attrs["iota_dimension"],))
    return min(found, key=len)


@helper
def joint_core(
    shape: Shape, dimensions: Dimensions, beside: Sequence[Term], whole: Shape
) -> tuple[Shape, Dimensions, Dimensions, Shape] | None:
    """The least shape that a broadcast and the operands beside it are all broadcasts of.

    With it: the dimensions that broadcast the first operand to it, those that broadcast it to `whole`, and the
    limits of the slice of an operand that holds it.
    """
    own = pick(dimensions, proper(shape))
    varying = sorted({*own, *(each for x in beside for each in _varying(x))})
    limits = tuple([size if each in varying else 1 for each, size in enumerate(whole)])
    if limits == whole or not all(whole):
        return None
    if len(own) == len(varying) and is_sorted(own):
        return shape, tuple(range(len(shape))), dimensions, limits
    if into := placed(shape, [varying.index(each) for each in own], len(varying)):
        return pick(whole, varying), into, tuple(varying), limits
    return limits, dimensions, tuple(range(len(whole))), limits
