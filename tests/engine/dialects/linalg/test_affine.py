import itertools

import pytest

from congrue.engine.ir.affine import MAPS, dim, identity, parse_map, projection

CASES = {
    "i * 2 + j - 3": lambda i, j, n: i * 2 + j - 3,
    "-i floordiv 3": lambda i, j, n: (-i) // 3,
    "-(i floordiv 3)": lambda i, j, n: -(i // 3),
    "i - j mod 4 * 2": lambda i, j, n: i - j % 4 * 2,
    "(i + j) ceildiv n": lambda i, j, n: -(-(i + j) // n),
    "i * n * -2 + 7 floordiv 2": lambda i, j, n: i * n * -2 + 3,
}


@pytest.mark.parametrize("text", CASES)
def test_a_map_evaluates_as_written_and_reads_back(text):
    parsed = parse_map(f"affine_map<(i, j)[n] -> ({text})>")
    assert parse_map(repr(parsed)) == parsed
    for point in itertools.product(range(-5, 6), range(-5, 6), (1, 3)):
        assert parsed.evaluate(point) == [CASES[text](*point)]


def test_equal_sums_are_one_value():
    assert parse_map("affine_map<(a, b) -> (b + a * 2, a - a + b)>").results == (dim(0) + dim(1) + dim(0), dim(1))


def test_composition_applies_the_inner_map_first():
    outer = parse_map("affine_map<(a, b)[n] -> (a ceildiv 2 + n, b)>")
    inner = parse_map("affine_map<(a)[m] -> (a * 3 + m, a mod 2)>")
    assert outer.compose(inner).evaluate([5, 2, 100]) == outer.evaluate([*inner.evaluate([5, 2]), 100]) == [109, 1]
    assert projection(2, [1, 0]).compose(projection(2, [1, 0])) == identity(2)


def test_a_repeated_dimension_is_no_projection():
    maps = MAPS.read("[affine_map<(a, b) -> (b, b)>, affine_map<(a, b) -> (b)>, affine_map<() -> ()>]")
    assert [each.projection for each in maps] == [None, (1,), ()]


@pytest.mark.parametrize("text", ["a +", "(a", "a a", "c", "a + (", ")"])
def test_bad_text_is_a_value_error(text):
    with pytest.raises(ValueError):
        parse_map(f"affine_map<(a) -> ({text})>")
