"""Where siblings are found: as the parts of a concatenation, and above the slices of one tensor."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from typing import NamedTuple

from congrue.engine.analysis.uses import users_of
from congrue.engine.einsum.factors import SLICE, Label, is_plain, reshaped
from congrue.engine.einsum.picks import CONCATENATE, Pick, everything
from congrue.engine.enodes import original
from congrue.engine.ops import IllTyped, require
from congrue.engine.ops.batching import inserted
from congrue.engine.parts.reads import Read, new_ops, peeled, shape_of, sliced, whole
from congrue.engine.parts.siblings import Joiner, place_of
from congrue.engine.terms import Analysis, Term, term
from congrue.engine.views.spans import Span
from congrue.engine.views.stablehlo import spans_in

MOST_RETRIED = 12  # siblings
MOST_SIBLINGS = 128
TALLEST_FAMILY = 24  # ops above a slice


def kind_of(x: Term) -> Hashable:
    """Equal for terms that may be siblings."""
    core = peeled(whole(x))[0].term
    return core.key if core.args or core.constant else core


def in_runs[Item](items: Sequence[Item], join: Callable[[Sequence[Item]], Item]) -> Iterator[Item]:
    """The items, with the longest runs that `join` takes as one item each. It raises IllTyped for any other."""

    @cache
    def joined(start: int, stop: int) -> Item | None:
        with suppress(IllTyped):
            return join(items[start:stop]) if start + 1 < stop <= len(items) else None
        return None

    start = 0
    while start < len(items):
        # A short run may gain too little where a longer one pays.
        tried = [len(items)] * (not start or len(items) - start <= MOST_RETRIED) + [start + n for n in (2, 3, 4)]
        if stop := next((each for each in tried if joined(start, each)), 0):
            stop += bisect_left(range(stop + 1, len(items) + 1), True, key=lambda each: not joined(start, each))
        yield joined(start, stop) or items[start]
        start = stop or start + 1


def batched_parts(joined: Term, may_concatenate: bool) -> Term | None:
    """A concatenation, with each run of parts that are computed alike computed at once."""
    axis, parts = joined.attrs["dimension"], joined.args
    require(len(parts) <= MOST_SIBLINGS and all(map(is_plain, parts)), "a size is dynamic or zero")
    require(len(parts) > 1, "it has one part")
    picks = everything(joined.type.shape)

    def join(siblings: Sequence[Term]) -> Term:
        counts = [each.type.shape[axis] for each in siblings]
        run = Label(sum(counts))
        reads = [
            Read(each, (*picks[:axis], Pick(run if n > 1 else None), *picks[axis + 1 :]))
            for each, n in zip(siblings, counts)
        ]
        found = Joiner(counts, run, may_concatenate).join(reads)
        made = found.laid_out(tuple([run if at == axis else each.label for at, each in enumerate(picks)]))
        require(not may_concatenate or len(found.replaced) + (len(siblings) == len(parts)) > new_ops(made))
        return made

    if may_concatenate:
        with suppress(IllTyped):
            return join(parts)
    fewer = [each for _, alike in groupby(parts, kind_of) for each in in_runs(list(alike), join)]
    if len(fewer) == len(parts):
        return None
    return fewer[0] if len(fewer) == 1 else term(CONCATENATE, *fewer, dimension=axis)


class Family(NamedTuple):
    """A term, and those that are made in the same way from other slices of the same tensors."""

    members: tuple[Term, ...]
    place: int
    height: int = 0


def _slices_beside(x: Term) -> Family | None:
    source, spans = x.args[0], spans_in(x.attrs)
    for axis, size in enumerate(source.type.shape):
        others = [each for each in users_of(source) if each and each.key == SLICE and each.type is x.type]
        if not users_of(source):  # Where the uses are unknown, any slice that fits may be one.
            own = spans[axis]
            starts = range(own.start % own.size, min(size - own.size + 1, MOST_SIBLINGS), own.size)
            others = [sliced(source, (*spans[:axis], Span(at, own.size), *spans[axis + 1 :])) for at in starts]
            others = [each for each in others if each is not source]
        found = {
            theirs[axis].start: each
            for each in (*others, x)
            if (theirs := spans_in(each.attrs))[:axis] == spans[:axis] and theirs[axis + 1 :] == spans[axis + 1 :]
        }
        if 1 < len(found) <= MOST_SIBLINGS:
            members = tuple([found[start] for start in sorted(found)])
            return Family(members, members.index(x))
    return None


def _family(x: Term) -> Family | None:
    if not x.args or not all(map(is_plain, (x, *x.args))):
        return None
    below = list(map(_FAMILY, x.args))
    if (first := next(filter(None, below), None)) is None:
        return _slices_beside(x) if x.key == SLICE else None
    if first.height >= TALLEST_FAMILY:
        return None
    at, members = below.index(first), []
    for sibling in first.members:
        users = users_of(sibling) or [Term(x.head, tuple([sibling if each is x.args[at] else each for each in x.args]))]
        members.append(
            next((each for each in users if each and each.head is x.head and each.args[at] is sibling), None)
        )
    members[first.place] = x
    return None if None in members else Family(tuple(filter(None, members)), first.place, first.height + 1)


_FAMILY: Analysis[Family | None] = Analysis(_family)


def is_head_of_family(x: Term) -> bool:
    """Whether it has siblings, and something uses it that has none."""
    x = original(x)
    return bool(_FAMILY(x)) and any(not (user and _FAMILY(user)) for user in users_of(x))


def slice_of_batch(x: Term) -> Term | None:
    """x as a part of the batch of its family. Whichever terms those are, the batch needs only what x is made of."""
    family = _FAMILY(x := original(x))
    if family is None or not family.height:
        return None
    run, read = Label(len(family.members)), whole(x)
    found = Joiner([1] * run.size, run, False).join([Read(each, read.picks) for each in family.members])
    require((at := place_of(run, found.axes, read.axes)) is not None, "the siblings are equal")
    # With the run merged into a neighbouring axis, each sibling is a slice and needs no reshape.
    batch, shape = found.laid_out(inserted(read.axes, at, run)), list(shape_of(read.axes)) or [1]
    spans = [Span(0, size) for size in shape]
    if at is not None and at < len(shape):
        spans[at] = Span(family.place * shape[at], shape[at])
    else:
        spans[at := -1] = Span(family.place, shape[-1], run.size)
    shape[at] *= run.size
    return reshaped(sliced(reshaped(batch, tuple(shape)), spans), x.type.shape)
