"""One term for several that are computed alike, as a vectoriser makes it.

The siblings stand side by side along one label, the run. Where they are the same op, its axis map says which operands
stand side by side in turn. That ends at what they share, at parts of one tensor, and at constants.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from congrue.engine.einsum.factors import Label, count, is_plain, reshaped, union
from congrue.engine.einsum.picks import CONCATENATE, Pick
from congrue.engine.einsum.stablehlo import filled, is_mapped, splat
from congrue.engine.heads import Head
from congrue.engine.ops import Effect, IllTyped, require
from congrue.engine.ops.batching import batched, inserted
from congrue.engine.ops.reindexing import map_of, resized
from congrue.engine.parts.reads import Axes, Read, laid_out, new_ops, peeled, reversed_along, shape_of, sliced, taken
from congrue.engine.pruning import pruned
from congrue.engine.terms import Term, term
from congrue.engine.views.spans import Span

DEEPEST = 40
MOST_JOINED = 2000  # ops, over all siblings
LARGEST_CONSTANT = 2048


class Joined(NamedTuple):
    term: Term
    axes: Axes  # without the run, if the siblings are all the same
    replaced: frozenset[Term] = frozenset()  # the ops of theirs that it does without

    @property
    def gain(self) -> int:
        """In ops, if nothing else uses those that it replaces."""
        return len(self.replaced) - new_ops(self.term)

    def laid_out(self, wanted: Axes) -> Term:
        return laid_out(self.term, self.axes, wanted)


class Joiner:
    """`counts` has the length of each sibling along the run. Only one that is longer than 1 has it among its picks.

    Unless it `may_concatenate`, the result is made of nothing but constants and terms that every sibling is made of.
    """

    def __init__(self, counts: Sequence[int], run: Label, may_concatenate: bool) -> None:
        self.counts, self.run, self.may_concatenate = counts, run, may_concatenate
        self._known: dict[tuple[Read, ...], Joined] = {}
        self._labels: dict[tuple[int, int], Label] = {}
        self._left = MOST_JOINED

    def join(self, reads: Sequence[Read], depth: int = 0) -> Joined:
        """Raises IllTyped."""
        # Labels are named by their order, so that what is shared is joined once.
        given = [label for label in union(*[filter(None, each.axes) for each in reads]) if label is not self.run]
        own = [self._labels.setdefault((at, label.size), Label(label.size)) for at, label in enumerate(given)]
        there: dict[Label | None, Label] = dict(zip(given, own))
        back: dict[Label | None, Label] = dict(zip(own, given))
        key = tuple(
            [
                Read(x, tuple([each._replace(label=there.get(each.label, each.label)) for each in picks]))
                for x, picks in reads
            ]
        )
        if key not in self._known:
            self._known[key] = self._join(key, depth)
        return self._known[key]._replace(axes=tuple([back.get(label, label) for label in self._known[key].axes]))

    def _join(self, reads: tuple[Read, ...], depth: int) -> Joined:
        require(all(is_plain(each.term) for each in reads), "a size is dynamic or zero")
        if len(set(reads)) == 1 and self.run not in reads[0].axes:
            return Joined(taken(reads[0]), reads[0].axes)
        cores, passed = zip(*map(peeled, reads))
        try:
            made = self._alike(cores, depth)
        except IllTyped:
            if not self.may_concatenate:
                raise
            options = [self._concatenated(cores)]
        else:
            options = [made]
        options[0] = options[0]._replace(replaced=options[0].replaced.union(*passed))
        if self.may_concatenate and (depth and self.run in options[0].axes):
            return max([*options, self._concatenated(reads)], key=lambda each: each.gain)
        return options[0]

    def _alike(self, reads: Sequence[Read], depth: int) -> Joined:
        first, terms = reads[0].term, [each.term for each in reads]
        if all(each.constant for each in terms):
            with suppress(IllTyped):
                return self._constants(reads)
        if all(each is first for each in terms):
            return self._parts_of_one(reads)
        is_op = first.key.startswith("stablehlo.") and first.args and first.head.op.effect is Effect.PURE
        require(is_op and all(each.key == first.key for each in terms), "the ops differ")
        require(all(len(each.args) == len(first.args) and all(map(is_plain, each.args)) for each in terms))
        self._left -= len(terms)
        if depth > DEEPEST or self._left < 0:
            pruned("the far end of siblings that are alike")
            raise IllTyped("the siblings are too large")
        made = self._mapped(reads, depth + 1) if is_mapped(first) else self._with_axes(reads, depth + 1)
        return made._replace(replaced=made.replaced.union(terms))

    def _constants(self, reads: Sequence[Read]) -> Joined:
        scalar = reads[0].term.type.with_shape(())
        values = [splat(each.term, scalar) if each.term.constant.bits is not None else None for each in reads]  # type: ignore[union-attr]
        reads = [each if value is None else Read(filled(scalar, value), ()) for each, value in zip(reads, values)]
        if None not in values and len({each.term.head for each in reads}) == 1:
            return Joined(reads[0].term, ())
        require(count(union([self.run], *[filter(None, each.axes) for each in reads])) <= LARGEST_CONSTANT)
        return self._concatenated(reads)

    def _parts_of_one(self, reads: Sequence[Read]) -> Joined:
        """They must lie evenly spaced along one of its axes, forwards or backwards."""
        (x, first), run = reads[0], self.run
        columns = list(zip(*[each.picks for each in reads]))
        varying = [at for at, column in enumerate(columns) if len(set(column)) > 1 or column[0].label is run]
        if not varying:
            return Joined(taken(reads[0]), reads[0].axes)
        require(len(varying) == 1, "they differ along several axes")
        column, axes = columns[at := varying[0]], list(reads[0].axes)
        spans = [Span(each.start, each.size, each.step) for each in first]
        if (label := first[at].label) and label is not run:  # blocks or interleaved strands, which a reshape parts
            own, gap = first[at], column[1].start - first[at].start
            even = [own._replace(start=own.start + n * gap) for n in range(run.size)]
            are_blocks = gap == own.step * label.size
            require(list(column) == even and (are_blocks or own.step == gap * run.size), "they leave gaps or overlap")
            spans[at] = Span(own.start, run.size * label.size, min(gap, own.step))
            axes[at : at + 1] = [run, label] if are_blocks else [label, run]
            return Joined(reshaped(sliced(x, spans), shape_of(tuple(axes))), tuple(axes))
        require(all(each.label is (run if n > 1 else None) for each, n in zip(column, self.counts)), "one repeats")
        ends = [(each.start, each.start + each.step * (n - 1)) for each, n in zip(column, self.counts)]
        steps = {b[0] - a[1] for a, b in pairwise(ends)} | {each.step for each in column if each.label}
        require(len(steps) == 1 and 0 not in steps, "they are not evenly spaced")
        step, axes[at] = steps.pop(), run
        spans[at] = Span(min(ends)[0], run.size, abs(step))
        return Joined(reversed_along(sliced(x, spans), [at] * (step < 0)), tuple(axes))

    def _mapped(self, reads: Sequence[Read], depth: int) -> Joined:
        """Each element is computed by itself, so the siblings may be laid out in different ways."""
        first = reads[0].term
        kinds = {(*each.term.attrs.values(), *[x.type.element for x in (each.term, *each.term.args)]) for each in reads}
        require(len(kinds) == 1, "the ops differ")
        operands = [
            self.join([Read(x.args[at], picks if x.args[at].type.shape else ()) for x, picks in reads], depth)
            for at in range(len(first.args))
        ]
        widest = max(operands, key=lambda each: (not each.term.constant, count(filter(None, each.axes)))).axes
        missing = [label for label in union(*[filter(None, each.axes) for each in operands]) if label not in widest]
        axes = (*missing, *widest)
        type = first.type.with_shape(shape_of(axes))
        made = term(first.key, *[each.laid_out(axes) for each in operands], type=type, **first.attrs)
        return Joined(made, axes, frozenset().union(*[each.replaced for each in operands]))

    def _with_axes(self, reads: Sequence[Read], depth: int) -> Joined:
        first, run = reads[0].term, self.run
        # The op on one position of the run, and the axis that is the run if there is one.
        labels = tuple([None if label is run else label for label in reads[0].axes])
        places = {each.axes.index(run) for each in reads if run in each.axes}
        for each, n in zip(reads, self.counts):
            require(tuple([None if label is run else label for label in each.axes]) == labels, "the layouts differ")
            require((run in each.axes) == (n > 1), "one repeats")
            require(all(each.picks[at][1:3] == (0, 1) for at in map_of(each.term.head).whole), "an axis is cut")
        heads = {resized(each.term.head, shape_of(labels)) for each in reads}
        require(len(heads) == 1 and len(places) <= 1, "the ops differ")
        head, roles = heads.pop(), map_of(first.head)
        require(all(map_of(each.term.head)[:3] == roles[:3] for each in reads), "the ops differ")
        inner: dict[tuple[int, int], Label] = {}
        sides = [[_operand(each, at, inner) for each in reads] for at in range(len(first.args))]
        operands = [self.join(each, depth) for each in sides]
        own = [tuple([None if label is run else label for label in each[0].axes]) for each in sides]
        found = list(self._along_own_axis(head, operands, own, labels, places))
        if not places:
            with suppress(IllTyped):
                found.append(self._along_new_axis(head, operands, own, labels))
        require(found, "the op cannot be batched")
        made = min(found, key=lambda each: new_ops(each.term))
        return made._replace(replaced=frozenset().union(*[each.replaced for each in operands]))

    def _along_own_axis(
        self, head: Head, operands: Sequence[Joined], own: Sequence[Axes], labels: Axes, places: set[int]
    ) -> Iterator[Joined]:
        """Along the axis that is the run, or along a free one of size 1."""
        roles, run = map_of(head), self.run
        for place in places or [axis for axis in roles.free if labels[axis] is None]:
            wanted = [
                tuple([run if role == place else label for role, label in zip(each, axes)])
                for each, axes in zip(roles.operands, own)
            ]
            if all(run in axes or run not in each.axes for each, axes in zip(operands, wanted)):
                with suppress(IllTyped):
                    axes = (*labels[:place], run, *labels[place + 1 :])
                    wide = resized(head, shape_of(axes))
                    require(tuple(map(shape_of, wanted)) == tuple([each.shape for each in wide.operand_types]))
                    yield Joined(Term(wide, tuple(map(Joined.laid_out, operands, wanted))), axes)

    def _along_new_axis(self, head: Head, operands: Sequence[Joined], own: Sequence[Axes], labels: Axes) -> Joined:
        run = self.run
        places = tuple([place_of(run, each.axes, axes) for each, axes in zip(operands, own)])
        made, args = batched(head, places, run.size), []
        for each, axes, place, spread, type in zip(operands, own, places, made.operands, made.head.operand_types):
            moved = dict(zip(spread.dimensions, inserted(axes, place, run)))
            # Any other axis is one along which the operand is repeated.
            wanted = [moved.get(at, Label(size) if size > 1 else None) for at, size in enumerate(spread.shape)]
            args.append(reshaped(each.laid_out(tuple(wanted)), type.shape))
        return Joined(reshaped(Term(made.head, tuple(args)), made.shape), inserted(labels, made.axis, run))

    def _concatenated(self, reads: Sequence[Read]) -> Joined:
        run = self.run
        axes = max([each.axes for each in reads], key=lambda own: run in own)
        missing = [label for label in union(*[filter(None, each.axes) for each in reads]) if label not in (*axes, run)]
        axes = (*missing, *axes)
        if run not in axes:
            at = axes.index(None) if None in axes else 0
            axes = (*axes[:at], run, *axes[at + (None in axes) :])
        parts = []
        for (x, picks), n in zip(reads, self.counts):
            own = Label(n) if n > 1 else None
            part = Read(x, tuple([each._replace(label=own) if each.label is run else each for each in picks]))
            parts.append(laid_out(taken(part), part.axes, tuple([own if each is run else each for each in axes])))
        return Joined(term(CONCATENATE, *parts, dimension=axes.index(run)), axes)


def place_of(run: Label, axes: Axes, others: Axes) -> int | None:
    """Where among the other axes the run can stand so that it keeps its neighbours; None if `axes` lacks it."""
    if run not in axes:
        return None
    earlier = [at for at, label in enumerate(others) if label and label in axes[: axes.index(run)]]
    return earlier[-1] + 1 if earlier else 0


def _operand(read: Read, at: int, inner: dict[tuple[int, int], Label]) -> Read:
    """What a read of an op needs of one operand. `inner` gains a label for each axis that the op needs whole."""
    x, axes, picks = read.term.args[at], map_of(read.term.head), []
    for role, size in zip(axes.operands[at], x.type.shape):
        if size == 1:
            picks.append(Pick())
        else:
            picks.append(Pick(inner.setdefault((role, size), Label(size))) if axes.is_fixed(role) else read.picks[role])
    return Read(x, tuple(picks))
