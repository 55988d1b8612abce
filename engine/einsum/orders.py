"""The cheapest order in which to multiply tensors that share labels. A set of labels is a bit mask here."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from operator import or_
from typing import NamedTuple

from congrue.engine.einsum.factors import Label, Labels, union

# Up to this many factors every order is tried. Beyond, they are put in a row, and every bracketing of it is.
MOST_IN_ANY_ORDER = 7
# Work is counted in these units, which leaves the lowest bits to prefer the smaller of two intermediates.
_FLOP = 1 << 40
_NEVER = 1 << 400


class Step(NamedTuple):
    """A factor, by its number, or the product of two steps."""

    labels: int  # those that are still needed after it
    factor: int = -1
    left: Step | None = None
    right: Step | None = None


class Order(NamedTuple):
    root: Step
    labels: Labels  # by bit

    def kept(self, step: Step) -> Labels:
        return tuple([label for bit, label in enumerate(self.labels) if step.labels >> bit & 1])

    def steps(self) -> list[Step]:
        """Operands first."""
        found = [self.root]
        for step in found:
            found += [each for each in (step.left, step.right) if each]
        return found[::-1]


def best_order(factors: Sequence[Sequence[Label]], output: Labels, only_sums: bool = False) -> Order:
    """With `only_sums`, no two factors are multiplied unless a label is summed between them."""
    labels = union(*factors)
    bits = {label: 1 << bit for bit, label in enumerate(labels)}
    masks = tuple([sum(bits[label] for label in each) for each in factors])
    sizes = tuple([label.size for label in labels])
    return Order(_plan(masks, sizes, sum(bits.get(label, 0) for label in output), only_sums), labels)


@lru_cache(maxsize=1 << 10)
def _plan(masks: tuple[int, ...], sizes: tuple[int, ...], output: int, only_sums: bool) -> Step:
    @cache
    def size(mask: int) -> int:
        return math.prod([each for bit, each in enumerate(sizes) if mask >> bit & 1])

    # A product that sums nothing is bound by memory: each element costs as much as two multiply-adds.
    weights = 2 * _FLOP, _NEVER if only_sums else 4 * _FLOP
    search = _over_subsets if len(masks) <= MOST_IN_ANY_ORDER else _over_ranges
    return search(masks, output, size, weights)


def _over_subsets(masks: Sequence[int], output: int, size: Callable[[int], int], weights: tuple[int, int]) -> Step:
    everyone = (1 << len(masks)) - 1
    labels = [0]
    for mask in masks:
        labels += [each | mask for each in labels]
    best: dict[int, tuple[int, Step]] = {}
    for subset in range(1, everyone + 1):
        kept = labels[subset] & (labels[everyone ^ subset] | output)
        if not subset & subset - 1:
            best[subset] = 0, Step(kept, subset.bit_length() - 1)
            continue
        least, part, last = -1, subset, 1 << subset.bit_length() - 1
        while part := (part - 1) & subset:
            if not part & last:
                (first, left), (second, right) = best[part], best[subset ^ part]
                both = left.labels | right.labels
                cost = first + second + weights[both == kept] * size(both)
                if least < 0 or cost < least:
                    least, step = cost, Step(kept, -1, left, right)
        best[subset] = least + size(kept), step
    return best[everyone][1]


def _in_a_row(masks: Sequence[int], output: int) -> list[int]:
    """The factors from one end of a chain to the other; in a wider network, so that few labels stay open."""

    def opens(number: int, seen: int) -> int:
        return (masks[number] & ~seen & ~output).bit_count()

    left, row = list(range(len(masks))), list[int]()
    shared = seen = 0
    for mask in masks:
        shared, seen = shared | seen & mask, seen | mask
    seen = ~shared  # a label of one factor alone ties it to nothing
    while left:
        last = masks[row[-1]] & ~output if row else 0
        row.append(min(left, key=lambda each: (not masks[each] & last, opens(each, seen), masks[each].bit_count())))
        left.remove(row[-1])
        seen |= masks[row[-1]]
    return row


def _over_ranges(masks: Sequence[int], output: int, size: Callable[[int], int], weights: tuple[int, int]) -> Step:
    row = _in_a_row(masks, output)
    masks, count = [masks[each] for each in row], len(row)
    before, after = [output, *accumulate(masks, or_)], [*[*accumulate(masks[::-1], or_)][::-1], output]
    # For each range: its cost, the labels that stay, their size, and its last step. Listed by start and by end.
    starting: list[list[tuple[int, int, int, Step]]] = [[] for _ in row]
    for end in range(count):
        ending: list[tuple[int, int, int, Step]] = []
        labels = 0
        for start in range(end, -1, -1):
            labels |= masks[start]
            kept = labels & (before[start] | after[end + 1] | output)
            least, step = -1, Step(kept, row[start])
            for (first, a, rows, left), (second, b, columns, right) in zip(starting[start], reversed(ending)):
                cost = first + second + weights[a | b == kept] * (rows * columns // size(a & b))
                if least < 0 or cost < least:
                    least, step = cost, Step(kept, -1, left, right)
            entry = (least + size(kept), kept, size(kept), step)
            starting[start].append(entry)
            ending.append(entry)
    return starting[0][-1][3]
