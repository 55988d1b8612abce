"""Where it pays to move a view through an op. Trying it everywhere would copy the program once for each layout."""

from collections.abc import Sequence

from congrue.engine.analysis.uses import is_needed_whole, users_of
from congrue.engine.einsum.factors import LAYOUTS, SLICE, TRANSPOSE
from congrue.engine.einsum.stablehlo import is_mapped
from congrue.engine.einsum.support import LARGEST_PART
from congrue.engine.enodes import original
from congrue.engine.language.helpers import helper
from congrue.engine.ops import elements
from congrue.engine.ops.axes import axis_map
from congrue.engine.terms import Analysis, Term, once_per_term
from congrue.engine.views.reshapes import Dimensions
from congrue.rules.stablehlo.axes import is_sorted
from congrue.rules.stablehlo.operands import made_by, takes_slice, takes_transpose

MOST_USERS_SEEN = 64
_FURTHEST = 16  # ops between two views that are to cancel
_VIEWS = frozenset({"linalg.transpose", "vector.transpose", "vector.shape_cast", "tosa.transpose", "tosa.reshape"})
_UNIFORM = ("const", "tosa.const", "tensor.empty", "tensor.splat", "linalg.fill", "vector.broadcast")


@once_per_term
def _sliced(whole: Term) -> int:
    """How many elements the slices of a tensor take in all, after any elementwise ops and layouts."""
    size, taken, seen = elements(whole.type), 0, [whole]
    for each in seen:
        for user in users_of(each) if len(seen) < MOST_USERS_SEEN else ():
            if user and user not in seen and user.key in (SLICE, "tensor.extract_slice", "tosa.slice"):
                taken += elements(user.type)
            elif user and user not in seen and (is_mapped(user) or user.key in LAYOUTS) and user.type.size == size:
                seen.append(user)
    return taken


@helper
def is_small_part(part: Term, whole: Term) -> bool:
    """Whether this is much less than the whole, and the other slices of the whole do not take the rest."""
    size = elements(whole.type)
    if not part.type.size or part.type.size > LARGEST_PART * size or is_needed_whole(whole):
        return False
    return _sliced(original(whole)) < size


@helper
def is_worth_slicing(part: Term, whole: Term) -> bool:
    if is_mapped(whole):
        return (2 * elements(part.type) <= elements(whole.type) and not is_needed_whole(whole)) or all(
            map(takes_slice, whole.args)
        )
    return whole.key in LAYOUTS or is_small_part(part, whole)


@helper
def is_worth_lifting(whole: Term, orders: Sequence[Dimensions]) -> bool:
    """Whether the operands swallow their transposes, or all but one do and something is gained."""
    moved = [x for x, order in zip(whole.args, orders) if not is_sorted(order)]
    left = [x for x in moved if not takes_transpose(x, looks_ahead=True)]
    if len(left) != 1:
        return not left
    is_smaller = elements(left[0].type) < elements(whole.type) and not whole.head.op.work(whole.head).flops
    return is_smaller or any(made_by(x, TRANSPOSE) for x in moved)


@helper
def is_worth_cancelling(turned: Term, orders: Sequence[Dimensions]) -> bool:
    return are_absorbed(turned.key, turned.args[0].args, orders)


@helper
def are_absorbed(transpose: str, operands: Sequence[Term], orders: Sequence[Dimensions]) -> bool:
    """Whether each of these transposes moves no data, meets a uniform operand, or cancels sooner or later."""
    return all(
        is_sorted([axis for axis in order if x.type.shape[axis] != 1])
        or made_by(x, *_UNIFORM)
        or follows_view(x, transpose)
        for x, order in zip(operands, orders)
    )


@helper
def follows_view(x: Term, view: str) -> bool:
    """Whether it is such a view, or is computed from one by a few ops that have axis maps and keep the size."""
    return made_by(x, view) or view in _steps_from_views(original(x))


def _passes_views(x: Term) -> bool:
    """StableHLO's own laws move its views."""
    return bool(x.args) and x.key not in _VIEWS and not x.key.startswith("stablehlo.") and bool(axis_map(x.head))


def _nearest_views(x: Term) -> dict[str, int]:
    found = {x.key: 0} if x.key in _VIEWS else {}
    for arg in x.args if _passes_views(x) else ():
        for view, steps in _steps_from_views(arg).items() if arg.type.size == x.type.size else ():
            if steps < found.get(view, _FURTHEST):
                found[view] = steps + 1
    return found


_steps_from_views: Analysis[dict[str, int]] = Analysis(_nearest_views, depends=_passes_views)


@helper
def is_worth_sinking(others: Sequence[Term], orders: Sequence[Dimensions]) -> bool:
    return all(is_sorted(order) or takes_transpose(x) for x, order in zip(others, orders))
