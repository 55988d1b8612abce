"""The laws whose textbook forms are unstable lose at most a digit. `benchmarks/structured.py` has all laws."""

import pytest

import congrue
from support.matrices import compiled, jax

pytest.importorskip("jax", reason="the jax extra is not installed")

from structured import losses


def quickly_compiled(function, rule, arguments):
    source = jax.jit(function).lower(*arguments).compiler_ir().operation.get_asm(print_generic_op_form=True)
    result = congrue.optimize(source, fast_math=True)
    assert result.report.fired[rule]
    return compiled(source), compiled(result.text)


@pytest.mark.parametrize("name", ["one number plus low rank", "diagonal plus low rank", "kronecker plus diagonal"])
def test_at_most_a_digit_is_lost(name):
    for mean, worst in losses(name, 6, quickly_compiled):
        assert (mean < 10).all() and (worst < 10).all()
