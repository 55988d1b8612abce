"""TOSA has no fast-math flags, so only `--allow` frees its arithmetic."""

from support.pairs import judged

T = "tensor<2xf32>"
ADD = "{} = tosa.add {}, {} : ($T, $T) -> $T".format


def test_sums_are_regrouped_by_permission():
    parameters, left = f"%x: {T}, %y: {T}, %z: {T}", f"{ADD('%a', '%x', '%y')}; {ADD('%r', '%a', '%z')}"
    right = f"{ADD('%a', '%y', '%z')}; {ADD('%r', '%x', '%a')}"
    assert judged(parameters, T, left, right).counterexample.permissions == ("reassoc",)
    assert judged(parameters, T, left, right.replace("%y, %z", "%y, %y"), allow="reassoc").counterexample


def test_a_difference_is_zero_without_infinities():
    zero = """%r = "tosa.const"() <{values = dense<0.0> : $T}> : () -> $T"""
    verdict = judged(f"%x: {T}", T, "%r = tosa.sub %x, %x : ($T, $T) -> $T", zero)
    assert verdict.counterexample.permissions == ("nnan",)
