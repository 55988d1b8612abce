"""The laws whose textbook forms are unstable lose at most a digit. `benchmarks/structured.py` has all laws."""

import pytest

pytest.importorskip("jax", reason="the jax extra is not installed")

from structured import losses


@pytest.mark.parametrize(
    "name", ["one number plus low rank", "diagonal plus low rank", "kronecker plus diagonal", "band that wraps around"]
)
def test_at_most_a_digit_is_lost(name):
    for mean, worst in losses(name, 6):
        assert (mean < 10).all() and (worst < 10).all()
