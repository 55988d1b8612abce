"""The cheapest order in which to multiply tensors that share labels. A set of labels is a bit mask here."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from operator import or_
from typing import NamedTuple

from congrue.engine.dialects.stablehlo.overheads import PER_ELEMENT_READ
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
    runs: int = 1  # how often it is computed: as often as the factor that changes most


type Size = Callable[[int], int]
type Price = Callable[[Step, Step, int], int]  # of multiplying two steps, given the labels that are kept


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


def best_order(
    factors: Sequence[Sequence[Label]], output: Labels, runs: Sequence[int] = (), only_sums: bool = False
) -> Order:
    """`runs` says how often each factor changes.

    With `only_sums`, no two factors are multiplied unless a label is summed between them.
    """
    labels = union(*factors)
    bits = {label: 1 << bit for bit, label in enumerate(labels)}
    masks = tuple([sum(bits[label] for label in each) for each in factors])
    sizes = tuple([label.size for label in labels])
    kept = sum(bits.get(label, 0) for label in output)
    return Order(_plan(masks, sizes, kept, tuple(runs) or (1,) * len(masks), only_sums), labels)


@lru_cache(maxsize=1 << 10)
def _plan(masks: tuple[int, ...], sizes: tuple[int, ...], output: int, runs: tuple[int, ...], only_sums: bool) -> Step:
    @cache
    def size(mask: int) -> int:
        return math.prod([each for bit, each in enumerate(sizes) if mask >> bit & 1])

    # A product that sums nothing is bound by memory: each element costs as much as two multiply-adds.
    weights = 2 * _FLOP, _NEVER if only_sums else 4 * _FLOP
    # What a loop gains is less reading as much as less arithmetic, so there each operand's elements count too.
    reading = PER_ELEMENT_READ * _FLOP * (len(set(runs)) > 1)

    def price(left: Step, right: Step, kept: int) -> int:
        both = left.labels | right.labels
        work = weights[both == kept] * (size(left.labels) * size(right.labels) // size(left.labels & right.labels))
        return (work + reading * (size(left.labels) + size(right.labels))) * max(left.runs, right.runs)

    search = _over_subsets if len(masks) <= MOST_IN_ANY_ORDER else _over_ranges
    return search(masks, output, runs, size, price)


def _joined(left: Step, right: Step, kept: int) -> Step:
    return Step(kept, -1, left, right, max(left.runs, right.runs))


def _over_subsets(masks: Sequence[int], output: int, runs: Sequence[int], size: Size, price: Price) -> Step:
    everyone = (1 << len(masks)) - 1
    labels = [0]
    for mask in masks:
        labels += [each | mask for each in labels]
    best: dict[int, tuple[int, Step]] = {}
    for subset in range(1, everyone + 1):
        kept = labels[subset] & (labels[everyone ^ subset] | output)
        if not subset & subset - 1:
            best[subset] = 0, Step(kept, subset.bit_length() - 1, runs=runs[subset.bit_length() - 1])
            continue
        least, part, last = -1, subset, 1 << subset.bit_length() - 1
        while part := (part - 1) & subset:
            if not part & last:
                (first, left), (second, right) = best[part], best[subset ^ part]
                cost = first + second + price(left, right, kept)
                if least < 0 or cost < least:
                    least, step = cost, _joined(left, right, kept)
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


def _over_ranges(masks: Sequence[int], output: int, runs: Sequence[int], size: Size, price: Price) -> Step:
    row = _in_a_row(masks, output)
    masks, count = [masks[each] for each in row], len(row)
    before, after = [output, *accumulate(masks, or_)], [*[*accumulate(masks[::-1], or_)][::-1], output]
    # For each range: its cost and its last step. Listed by start and by end.
    starting: list[list[tuple[int, Step]]] = [[] for _ in row]
    for end in range(count):
        ending: list[tuple[int, Step]] = []
        labels = 0
        for start in range(end, -1, -1):
            labels |= masks[start]
            kept = labels & (before[start] | after[end + 1] | output)
            least, step = -1, Step(kept, row[start], runs=runs[row[start]])
            for (first, left), (second, right) in zip(starting[start], reversed(ending)):
                cost = first + second + price(left, right, kept)
                if least < 0 or cost < least:
                    least, step = cost, _joined(left, right, kept)
            entry = (least + size(kept), step)
            starting[start].append(entry)
            ending.append(entry)
    return starting[0][-1][1]
