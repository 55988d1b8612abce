"""What follows from a signature: an op's type, its samples, its axis map and its checks at run time."""

import pickle
from contextlib import suppress
from random import Random

import cloudpickle
import numpy as np
import pytest

import congrue
from congrue.engine import ops
from congrue.engine import semantics as sem
from congrue.engine.generation.op_samples import MISFIT, draw_head
from congrue.engine.heads import make_head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import parse_type
from congrue.engine.ops.axes import axis_map
from congrue.engine.ops.reindexing import resized, transposed

PRODUCT = "T[..., m, k], T[..., k] -> T[..., m] for each m"
SIZED = {"attributes": {"n": attributes.integer()}}


@pytest.fixture
def define():
    return lambda signature, **more: congrue.define("demo.op", signature=signature, **more)


def typed(spelling):
    return parse_type(f"tensor<{spelling[1:]}>" if spelling[0] == "#" else spelling)


def head_of(op, operands, wanted=None, **attrs):
    return make_head(op, attrs, list(map(typed, operands.split())), wanted and typed(wanted))


@pytest.mark.parametrize(
    ("signature", "operands", "wanted", "result"),
    [
        (PRODUCT, "#2x3xf32 #3xf32", None, "#2xf32"),
        (PRODUCT, "#?x2x3xi8 #5x?xi8", None, "#5x2xi8"),
        (PRODUCT, "#2x3xf32 #3xf32", "#?xf32", "#?xf32"),
        (PRODUCT, "#2x3xf32 #4xf32", None, None),
        (PRODUCT, "#2x3xf32 #3xf16", None, None),
        (PRODUCT, "#2x3xf32 #3xf32", "#3xf32", None),
        (PRODUCT, "#1x2x3xf32 #3xf32", None, None),
        (PRODUCT, "#3xf32 #3xf32", None, None),
        (PRODUCT, "#*xf32 #3xf32", None, None),
        (PRODUCT, "vector<2x3xf32> vector<3xf32>", None, None),
        ("T[n, n] -> T", "#?x3xf32", None, "f32"),
        ("T[n, n] -> T", "#2x3xf32", None, None),
        ("T[..., 3], index -> i1[..., 2]", "#4x3xf32 index", None, "#4x2xi1"),
        ("T[..., 3], index -> i1[..., 2]", "#4x2xf32 index", None, None),
        ("T[..., 3], index -> i1[..., 2]", "#4x3xf32 #index", None, None),
        ("T[...] -> U[...]", "#4xf32", "#4xi8", "#4xi8"),
        ("T[...] -> U[...]", "#4xf32", None, None),
        ("T -> T[...]", "f32", "#2x3xf32", "#2x3xf32"),
        ("T -> T[...]", "f32", "#?xf32", None),
        ("complex<f32>[n] -> f32[n]", "#4xcomplex<f32>", None, "#4xf32"),
    ],
)
def test_the_type(define, signature, operands, wanted, result):
    op = define(signature)
    if result:
        assert head_of(op, operands, wanted).type is typed(result)
    else:
        with pytest.raises(ops.IllTyped):
            head_of(op, operands, wanted)


def test_an_attribute_states_a_size(define):
    op = define("T[..., m] -> T[..., n], i32[..., n]", **SIZED)
    assert head_of(op, "#2x5xf32", n=3).types == (typed("#2x3xf32"), typed("#2x3xi32"))
    with pytest.raises(ops.IllTyped, match="negative"):
        head_of(op, "#2x5xf32", n=-1)


def drawn(op, wanted=None):
    random, found = Random(0), []
    for _ in range(300):
        with suppress(*MISFIT):
            found.append(draw_head(op, random, wanted))
    return found


@pytest.mark.parametrize(
    "signature",
    [
        PRODUCT,
        "T[n, n] -> T",
        "T[..., 3], index -> i1[..., 2]",
        "T[m] -> T[n], i32[n]",
        "T -> T[...]",
        "T[m] -> f32[m]",
    ],
)
def test_nearly_every_sample_is_valid(define, signature):
    assert len(drawn(define(signature, **SIZED if "i32[n]" in signature else {}))) >= 280


def test_samples_have_dynamic_sizes_mixed_elements_and_the_type_asked_for(define):
    op = define("T[..., k], U[k] -> U[...]", takes=frozenset({"int", "float"}))
    operands = [head.operand_types for head in drawn(op)]
    assert {x.is_static for x, _ in operands} == {x.element is y.element for x, y in operands} == {True, False}
    assert {x.element.kind for x, _ in operands} == {"int", "float"}
    assert len(drawn(op, typed("#7x?xf16"))) == 300


def test_only_the_axes_that_are_said_to_be_free_are(define):
    head = head_of(define(PRODUCT), "#5x2x3xf32 #5x3xf32")
    assert axis_map(head).operands == ((0, 1, 2), (0, 2))
    assert resized(head, (4, 1)).operand_types == (typed("#4x1x3xf32"), typed("#4x3xf32"))
    head = head_of(define("T[..., n] -> T[..., n]"), "#5x2x3xf32")
    assert axis_map(head).free == (0, 1)
    assert transposed(head, (1, 0, 2))[1] == ((1, 0, 2),)
    with pytest.raises(ops.IllTyped):
        transposed(head, (0, 2, 1))


def test_sizes_that_turn_out_to_disagree_are_undefined(define):
    define("T[n], T[n] -> T", meaning=lambda machine, head, a, b: sem.total(a * b))
    program = """func.func @f(%a: tensor<?xi32>, %b: tensor<?xi32>) -> i32 {
      %0 = "demo.op"(%a, %b) : (tensor<?xi32>, tensor<?xi32>) -> i32
      return %0 : i32
    }"""
    assert congrue.run(program, "f", [np.int32([1, 2]), np.int32([3, 4])])[0].results == [11]
    assert not congrue.run(program, "f", [np.int32([1, 2]), np.int32([3])])[0].passed


def test_the_verifier_draws_from_it(define):
    define("T[..., n], T[..., n] -> T[...]", takes=frozenset({"int"}), meaning=lambda m, head, a, b: sem.total(a * b))
    assert congrue.verify("rule r: demo.op(x, y) == demo.op(y, x)", effort=0.05)
    assert congrue.verify("rule r: demo.op(x, y) => demo.op(x, x)", effort=0.05).status.value == "refuted"


def test_it_reaches_a_worker(define):
    op = ops.registry.define_for_user(**vars(pickle.loads(cloudpickle.dumps(define(PRODUCT)))))
    assert axis_map(head_of(op, "#2x3xf32 #3xf32")).free == (0,)


@pytest.mark.parametrize(
    ("signature", "complaint"),
    [
        ("T[m] T[m] -> T[m]", "cannot read"),
        ("T[m, ..] -> T[m]", "'..' is no name"),
        ("T[m n] -> T[m]", "'m n' is no name"),
        ("T[2n] -> T[n]", "'2n' is no name"),
        ("t[n] -> t[n]", "t is neither"),
        ("F32[n] -> F32[n]", "F32 is neither"),
        ("tensor<4xf32> -> f32", "is neither"),
        ("T[3] -> T[3] for each 3", "a fixed size"),
        ("T[m]", "needs '->'"),
        ("T[m] -> T[m], T[]", "the same axes"),
        ("T[m, k] -> T[m] for each k", "k must be in the result"),
        ("T[m, m] -> T[m] for each m", "at most once"),
        ("T[..., m] -> T[m]", "must be in the result"),
    ],
)
def test_a_wrong_signature_is_explained(define, signature, complaint):
    with pytest.raises(ValueError, match=complaint):
        define(signature)


@pytest.mark.parametrize("more", [{"arity": 3}, {"variadic": True}, {"takes": frozenset({"float"})}], ids=str)
def test_a_keyword_that_contradicts_the_signature_is_named(define, more):
    with pytest.raises(ValueError, match=f"`{next(iter(more))}`"):
        define("i1[n], T[n] -> T[n]", **more)


def test_an_absent_attribute_states_no_size(define):
    with pytest.raises(ops.IllTyped, match="no integer"):
        head_of(define("T[m] -> T[n]", attributes={"n": attributes.integer().optional()}), "#2xf32")


def test_each_letter_draws_its_own_element_type(define):
    heads = drawn(define("T[n], U[n] -> i1[n]"))
    assert {head.operand_types[0] is head.operand_types[1] for head in heads} == {True, False}


def test_a_meaning_that_gives_another_shape_is_named(define):
    define("T[n] -> T", meaning=lambda machine, head, x: x)
    program = """func.func @f(%a: tensor<2xi32>) -> i32 {
      %0 = "demo.op"(%a) : (tensor<2xi32>) -> i32
      return %0 : i32
    }"""
    assert "demo.op gives the shape (2,) for i32" in congrue.run(program, "f", [[1, 2]])[0].obstacle


def test_an_elementwise_op_with_a_signature_folds_a_splat(define):
    define("T[...] -> T[...]", classes=["elementwise"], meaning=lambda machine, head, x: x + x)
    program = """func.func @f() -> tensor<4000x4000xi32> {
      %a = arith.constant dense<3> : tensor<4000x4000xi32>
      %0 = "demo.op"(%a) : (tensor<4000x4000xi32>) -> tensor<4000x4000xi32>
      return %0 : tensor<4000x4000xi32>
    }"""
    assert "dense<6>" in congrue.optimize(program).text
