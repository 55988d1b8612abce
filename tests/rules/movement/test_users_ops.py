"""An op that a user describes with an axis map gets the laws, once they have been verified for it."""

import pickle

import pytest

import congrue
from congrue import Rules
from congrue.engine.ops import require
from congrue.engine.ops.axes import aligned
from congrue.engine.verification.trust import Unverified, verified_laws


@pytest.fixture(autouse=True)
def enough_verification(monkeypatch):
    """A law gets a quarter of this, and with much less a wrong map can go unnoticed."""
    monkeypatch.setenv("CONGRUE_RULE_EFFORT", "0.15")


SLICED = """func.func @f(%x: tensor<64x8xi32>) -> tensor<2x8xi32> {
  %0 = "dsp.flip"(%x) : (tensor<64x8xi32>) -> tensor<64x8xi32>
  %1 = stablehlo.slice %0 [4:6, 0:8] : (tensor<64x8xi32>) -> tensor<2x8xi32>
  return %1 : tensor<2x8xi32>
}"""
EXTRACTED = SLICED.replace(
    "stablehlo.slice %0 [4:6, 0:8] : (tensor<64x8xi32>) ->",
    "tensor.extract_slice %0[4, 0] [2, 8] [1, 1] : tensor<64x8xi32> to",
)
TURNED = """func.func @f(%x: tensor<2x3x8xi32>) -> tensor<2x3x8xi32> {
  %0 = stablehlo.transpose %x, dims = [1, 0, 2] : (tensor<2x3x8xi32>) -> tensor<3x2x8xi32>
  %1 = "dsp.flip"(%0) : (tensor<3x2x8xi32>) -> tensor<3x2x8xi32>
  %2 = stablehlo.transpose %1, dims = [1, 0, 2] : (tensor<3x2x8xi32>) -> tensor<2x3x8xi32>
  return %2 : tensor<2x3x8xi32>
}"""


@pytest.fixture
def define_flip():
    """`dsp.flip` reverses the last axis."""

    def infer(attrs, operands, wanted):
        require(operands[0].kind == "tensor" and operands[0].is_static and operands[0].shape)
        return operands[0]

    def meaning(machine, head, x):
        return x[(slice(None),) * (len(head.type.shape) - 1) + (slice(None, None, -1),)]

    return lambda axes: congrue.define("dsp.flip", 1, takes=frozenset({"int"}), infer=infer, meaning=meaning, axes=axes)


def last_axis_whole(head):
    return aligned(head, whole=[len(head.type.shape) - 1])


def test_slices_and_transposes_move_through_it(define_flip):
    define_flip(last_axis_whole)
    for program in (SLICED, EXTRACTED):
        assert ": (tensor<2x8xi32>) -> tensor<2x8xi32>" in congrue.optimize(program, check=True).text
    assert "transpose" not in congrue.optimize(TURNED, check=True).text
    assert "(tensor<2x8xi32>)" not in congrue.optimize(SLICED, disable="slice_through_op").text


def test_a_wrong_axis_map_is_refused(define_flip):
    define_flip(aligned)
    with pytest.raises(Unverified, match=r"the axis map of dsp.flip: error: rule slice_through_op: refuted"):
        congrue.optimize(SLICED)
    assert congrue.optimize("func.func @f() { return }").text


def test_a_worker_gets_the_same_cases(define_flip):
    define_flip(last_axis_whole)
    rules = Rules.built_in() + Rules.of(list(Rules.for_users_ops())[:2])
    assert [each.label for each in pickle.loads(pickle.dumps(rules))] == [each.label for each in rules]


def test_an_axis_map_needs_a_meaning_or_trust(define_flip):
    define_flip(last_axis_whole).meaning = None
    assert "(tensor<2x8xi32>)" not in congrue.optimize(SLICED).text
    assert "(tensor<2x8xi32>)" in congrue.optimize(SLICED, trust_rules=True).text


@pytest.mark.parametrize(
    "meaning",
    [lambda m, head, x, y: x + y, lambda m, head, x, y: (x + y).poison_where(x.eq(y))],
    ids=["passes it on", "makes it"],
)
def test_a_law_that_fails_only_on_poison_is_left_out(define_flip, meaning):
    congrue.define("dsp.flip", signature="T[...], T[...] -> T[...]", takes=frozenset({"int"}), meaning=meaning)
    program = """func.func @f(%x: tensor<2x3xi8>, %y: tensor<3x2xi8>) -> tensor<3x2xi8> {
      %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xi8>) -> tensor<3x2xi8>
      %1 = "dsp.flip"(%0, %y) : (tensor<3x2xi8>, tensor<3x2xi8>) -> tensor<3x2xi8>
      return %1 : tensor<3x2xi8>
    }"""
    assert congrue.check(program, congrue.optimize(program).text, effort=0.1)
    assert not list(verified_laws(Rules.for_users_ops().only("op_of_transpose")))
