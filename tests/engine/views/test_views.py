"""Each law of the views, against Python's own slicing, on every small case."""

import math
from itertools import product

import numpy as np
import pytest

from congrue.engine.views import pads, reshapes, spans
from congrue.engine.views.pads import Margins
from congrue.engine.views.spans import Span

SIZE = 7
SPANS = [each for each in map(Span._make, product(range(SIZE), range(1, 5), range(1, 4))) if each.positions[-1] < SIZE]
MARGINS = list(map(Margins._make, product(range(-2, 3), range(-2, 3), range(2))))


def taken(values, span):
    return [values[at] for at in span.positions]


def padded(values, margins):
    spread = [each for value in values for each in (*[None] * margins.gap, value)][margins.gap :]
    places = range(-margins.low, len(spread) + margins.high)
    return [spread[at] if 0 <= at < len(spread) else None for at in places]


def test_a_span_is_found_within_another_exactly_where_it_lies_there():
    for span, part in product(SPANS, SPANS):
        found = spans.relative(span, part)
        assert bool(found) == set(span.positions).issubset(part.positions)
        assert not found or spans.composed(part, found).positions == span.positions


def test_two_spans_are_joined_exactly_where_they_make_one():
    every = [list(each.positions) for each in map(Span._make, product(range(SIZE), range(9), range(1, SIZE)))]
    for first, second in product(SPANS, SPANS):
        both, found = [*first.positions, *second.positions], spans.joined(first, second)
        assert list(found.positions) == both if found else both not in every


def test_a_mirrored_span_reads_a_reversal():
    for span in SPANS:
        assert taken(range(SIZE)[::-1], span) == taken(range(SIZE), spans.mirrored(span, SIZE))[::-1]


def test_the_parts_of_a_concatenation_give_a_span_its_elements():
    edges = [0, 2, 2, 3, SIZE]
    for span in SPANS:
        parts = [(edges[at], edges[at + 1]) for at in spans.parts_met(span, edges)]
        found = [each for part in parts for each in taken(range(*part), spans.between(span, *part))]
        assert found == list(span.positions)


def test_two_pads_add_up():
    values = list(range(SIZE + 2))
    sums = [(inner, outer, pads.added(inner, outer)) for inner, outer in product(MARGINS, MARGINS)]
    assert any(both for *_, both in sums)
    for inner, outer, both in sums:
        assert not both or padded(values, both) == padded(padded(values, inner), outer)


def test_a_dense_slice_of_a_pad_is_a_pad():
    values = list(range(SIZE + 4))
    for margins, span in product(MARGINS, [each for each in SPANS if each.step == 1]):
        whole = padded(values, margins)
        assert padded(values, pads.cropped(margins, span, len(whole))) == taken(whole, span)


SHAPES = [shape for rank in (1, 2, 3) for shape in product((1, 2, 3, 4, 6, 12), repeat=rank) if math.prod(shape) == 12]


@pytest.mark.parametrize("source", SHAPES)
def test_a_slice_moves_before_a_reshape(source):
    x = np.arange(12).reshape(source)
    for target in SHAPES:
        for wanted in product(*[{Span(0, size), Span(size // 2, size - size // 2)} for size in target]):
            if found := reshapes.slice_before(wanted, source, target):
                after = x.reshape(target)[np.ix_(*[each.positions for each in wanted])]
                assert x[np.ix_(*[each.positions for each in found])].ravel().tolist() == after.ravel().tolist()


def test_a_reshape_falls_into_its_smallest_runs():
    assert reshapes.groups((2, 1, 3, 4, 5), (6, 1, 2, 2, 5)) == [((0, 2), (0,)), ((3,), (2, 3)), ((4,), (4,))]
    assert [reshapes.same_start((2, 3, 4, 1), (6, 1, 4, 1), axis) for axis in range(4)] == [0, None, 2, 3]
