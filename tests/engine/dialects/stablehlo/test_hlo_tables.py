"""Random uses of every op, judged by StableHLO's own verifier and reference interpreter."""

import ml_dtypes
import mpmath
import numpy as np
import pytest

import stablehlo_oracles as oracles
from congrue.engine import ops, semantics
from congrue.engine.heads import Decoder
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Module
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_module
from congrue.engine.payloads import float_op
from support.hlo import (
    OPS,
    RECENT,
    SAMPLED,
    UNINTERPRETED,
    has_features_first,
    heads,
    is_interpreted,
    on_constants,
    program,
)

SUMS = [f"stablehlo.{name}" for name in ("reduce", "reduce_window", "dot_general", "convolution")]


@pytest.mark.parametrize(
    "op", [op for op in SAMPLED if op.name not in (*UNINTERPRETED, *RECENT)], ids=lambda op: op.name
)
def test_meaning_agrees_with_the_reference_interpreter(op):
    random = np.random.default_rng(0)
    chosen = list(filter(is_interpreted, heads(op, 30)))
    roots = [on_constants(head, random) for head in chosen]
    module = program(roots)
    (outcome,) = semantics.interpret(module.symbols()["main"], [], module)
    expected = oracles.interpret(print_module(Module(module)), [])
    assert len(expected) == len(roots) > 0
    for head, ours, theirs in zip(chosen, outcome.results, expected):
        assert ours.shape == head.type.shape, head
        found, wanted = ours.data[0], semantics.Array.from_constant(theirs).data[0]
        if head.type.is_integer:
            np.testing.assert_array_equal(found, wanted, err_msg=str(head))
        elif head.key in SUMS:  # The reference interpreter rounds each step.
            margin = 4 * float(ml_dtypes.finfo(found.dtype).eps) * np.abs(wanted.astype("f8")).max(initial=1)
            np.testing.assert_allclose(found.astype("f8"), wanted.astype("f8"), 0, margin, err_msg=str(head))
        else:
            tolerance = 0 if "approximation" not in outcome.freedoms else 1e-2 if head.type.width < 32 else 1e-6
            np.testing.assert_allclose(found.astype("f8"), wanted.astype("f8"), tolerance, err_msg=str(head))


def computed(root):
    module = program([root])
    (outcome,) = semantics.interpret(module.symbols()["main"], [], module)
    return outcome.results[0].data[0].astype("f8")


def test_convolutions_that_the_reference_interpreter_aborts_on_agree_with_xla():
    random = np.random.default_rng(0)
    drawn = heads(ops.lookup("stablehlo.convolution"), 200)
    chosen = [head for head in drawn if has_features_first(head) and head.type.element is types.F32][:8]
    roots = [on_constants(head, random) for head in chosen]
    expected = oracles.compile_with_xla(print_module(Module(program(roots)))).execute([])
    assert len(expected) == len(roots) > 0
    for root, theirs in zip(roots, expected):
        np.testing.assert_allclose(computed(root), theirs, atol=1e-5, err_msg=str(root.head))


@pytest.mark.parametrize("name", RECENT)
def test_recent_ops_agree_with_exact_arithmetic(name):
    random = np.random.default_rng(0)
    for head in heads(ops.lookup(name), 4):
        root = on_constants(head, random)
        rows = zip(*(each.constant.array().astype("f8").tolist() for each in root.args))
        with mpmath.workprec(200):
            expected = [float(RECENT[name](*row)) for row in rows]
        ulp = float(ml_dtypes.finfo(oracles.dtype_of(head.type)).eps)
        np.testing.assert_allclose(computed(root), expected, ulp, err_msg=str(head))


@pytest.mark.parametrize("op", [op for op in OPS if op.sample and "tuple" not in op.name], ids=lambda op: op.name)
def test_what_is_built_is_valid_and_reads_back(op):
    chosen, random = heads(op, 30), np.random.default_rng(0)
    text = print_module(Module(program([on_constants(head, random) for head in chosen])))
    module = parse(oracles.run_passes(text, ""), "sampled").op
    *_, terminator = module.symbols()["main"].regions[0][0].ops
    assert [float_op(value.op, Decoder())[0] for value in terminator.operands] == chosen
