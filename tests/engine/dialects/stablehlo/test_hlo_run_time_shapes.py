"""Ops take their sizes from their operands' values, whatever the types leave open, and run on complex numbers."""

from contextlib import suppress
from random import Random

import numpy as np
import pytest

import congrue
import stablehlo_oracles as oracles
from congrue.engine import ops, semantics, terms
from congrue.engine.heads import build_op, make_head
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Block, Module, Op, Value
from congrue.engine.ir.printer import print_module
from congrue.engine.semantics.arrays import Array
from support.hlo import RECENT, SAMPLED, UNINTERPRETED, heads, is_interpreted, on_constants, program

ON_TENSORS = [op for op in SAMPLED if "tuple" not in op.name]
TO_REALS = [f"stablehlo.{name}" for name in ("compare", "bitcast_convert", "get_dimension_size", "sort")]
COMPLEX = types.parse_type("complex<f32>")


def blurred(type):
    return type.with_shape([None] * type.rank)


def run_blurred(head, operands):
    """The outcome of the op with `?` for every size that its operands decide."""
    arguments = [Value(blurred(each)) for each in head.operand_types]
    op = build_op(head, arguments)
    for result in op.results if head.key not in ("stablehlo.reshape", "stablehlo.broadcast_in_dim") else ():
        result.type = blurred(result.type) if arguments else result.type
    function = Op("func.func", regions=[[Block(arguments, [op, Op("func.return", op.results)])]])
    (outcome,) = semantics.interpret(function, operands)
    return outcome


@pytest.mark.parametrize("op", ON_TENSORS, ids=lambda op: op.name)
def test_a_dynamic_op_gives_what_the_static_one_gives(op):
    for head in heads(op, 12):
        root = on_constants(head, np.random.default_rng(0))
        module = program([root])
        (static,) = semantics.interpret(module.symbols()["main"], [], module)
        dynamic = run_blurred(head, [Array.from_constant(each.constant) for each in root.args])
        assert dynamic.undefined.never(), (head, dynamic.causes)
        np.testing.assert_array_equal(dynamic.results[0].data.astype("c16"), static.results[0].data.astype("c16"))


@pytest.mark.parametrize("op", [op for op in ON_TENSORS if op.arity], ids=lambda op: op.name)
def test_sizes_that_would_be_ill_typed_are_undefined(op):
    random = Random(0)
    for head in heads(op, 12):
        shapes = [list(each.shape) for each in head.operand_types]
        if changed := random.choice(shapes):
            changed[random.randrange(len(changed))] = random.randint(1, 5)
        given = [each.with_shape(shape) for each, shape in zip(head.operand_types, shapes)]
        outcome = run_blurred(head, [Array.full(each.element, each.shape, 1) for each in given])
        try:
            expected = op.infer(head.attrs, given, head.type).shape
        except ops.IllTyped:
            expected = None
        if op.name != "stablehlo.bitcast_convert" and not (op.name == "stablehlo.scatter" and 0 in head.type.shape):
            assert (outcome.results and outcome.results[0].shape) == expected, (head, shapes)


def on_complex_numbers(head):
    def retyped(type):
        return type.with_element(COMPLEX) if type.is_float else type

    wanted = retyped(head.type) if head.op.explicit_type else None
    made = make_head(head.op, head.attrs, [retyped(each) for each in head.operand_types], wanted)
    ops.require(COMPLEX in [each.element for each in (*made.operand_types, made.type)])
    return made


@pytest.mark.parametrize(
    "op",
    [op for op in ON_TENSORS if "complex" in op.takes and op.name not in (*UNINTERPRETED, *RECENT, *TO_REALS)],
    ids=lambda op: op.name,
)
def test_complex_numbers_agree_with_the_reference_interpreter(op):
    random, roots = np.random.default_rng(0), []

    def draw(type):
        real, imaginary = random.integers(1, 7, (2, *type.shape))
        values = real if type.is_integer else (real - 3.5 + 1j * imaginary) / 3
        return terms.constant(type, np.asarray(values), "stablehlo.constant")

    for head in filter(is_interpreted, heads(op, 30)):
        with suppress(ops.IllTyped):
            made = on_complex_numbers(head)
            root = terms.Term(made, tuple(map(draw, made.operand_types)))
            # The binding cannot return complex numbers.
            parts = [make_head(ops.lookup(f"stablehlo.{name}"), {}, [made.type]) for name in ("real", "imag")]
            roots += [terms.Term(part, (root,)) for part in parts]
    assert roots
    module = program(roots)
    (outcome,) = semantics.interpret(module.symbols()["main"], [], module)
    expected = oracles.interpret(print_module(Module(module)), [])
    for root, ours, theirs in zip(roots, outcome.results, expected, strict=True):
        wanted = Array.from_constant(theirs).data
        np.testing.assert_allclose(ours.data, wanted, 1e-5, 1e-5, err_msg=str(root.head))


def ran(signature, body, *arguments):
    (done,) = congrue.run(f"func.func @main{signature} {{ {body} }}", arguments=list(arguments))
    return done


BOUNDED = "tensor<?xf32, #stablehlo.bounds<4>>"
ROW = np.arange(4, dtype="f4")


def test_a_bounded_dimension_is_reshaped_broadcast_and_summed():
    column, grid = "tensor<?x1xf32, #stablehlo.bounds<4, ?>>", "tensor<?x2xf32, #stablehlo.bounds<4, ?>>"
    done = ran(
        f"(%x: tensor<4xf32>, %n: tensor<i32>) -> ({grid}, tensor<f32>)",
        f"""%0 = stablehlo.set_dimension_size %x, %n, dim = 0 : (tensor<4xf32>, tensor<i32>) -> {BOUNDED}
        %1 = stablehlo.reshape %0 : ({BOUNDED}) -> {column}
        %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1] : ({column}) -> {grid}
        %3 = stablehlo.dot_general %0, %0, contracting_dims = [0] x [0] : ({BOUNDED}, {BOUNDED}) -> tensor<f32>
        return %2, %3 : {grid}, tensor<f32>""",
        ROW,
        3,
    )
    assert [each.tolist() for each in done.results] == [[[0, 0], [1, 1], [2, 2]], 5]


@pytest.mark.parametrize("result", ["tensor<3xf32>", "tensor<?xf32, #stablehlo.bounds<3>>"])
def test_a_result_must_fit_its_type(result):
    signature = f"(%x: tensor<?xf32>) -> {result}"
    body = f'%r = "stablehlo.negate"(%x) : (tensor<?xf32>) -> {result}  return %r : {result}'
    assert ran(signature, body, ROW[:3]).passed and not ran(signature, body, ROW).passed


def test_chlo_runs_on_unranked_tensors():
    any_rank = "tensor<*xf32>"
    body = f"""%0 = "chlo.broadcast_add"(%x, %y) : ({any_rank}, {any_rank}) -> {any_rank}
        %1 = "chlo.square"(%0) : ({any_rank}) -> {any_rank}
        return %1 : {any_rank}"""
    done = ran(f"(%x: {any_rank}, %y: {any_rank}) -> {any_rank}", body, ROW[:, None], ROW)
    np.testing.assert_array_equal(done.results[0], (ROW[:, None] + ROW) ** 2)


def test_a_body_may_be_wider_than_the_operands():
    done = ran(
        "(%x: tensor<?xi8>, %zero: tensor<i8>) -> tensor<i32>",
        """%r = "stablehlo.reduce"(%x, %zero) ({ ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %s = stablehlo.add %a, %b : tensor<i32>
          stablehlo.return %s : tensor<i32>
        }) {dimensions = array<i64: 0>} : (tensor<?xi8>, tensor<i8>) -> tensor<i32>
        return %r : tensor<i32>""",
        np.full(5, 100, "i1"),
        0,
    )
    assert done.results == [500]
