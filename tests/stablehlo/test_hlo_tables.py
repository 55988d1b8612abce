"""Random uses of every op, judged by StableHLO's own verifier and reference interpreter."""

from contextlib import suppress
from random import Random

import ml_dtypes
import mpmath
import numpy as np
import pytest

import stablehlo_oracles as oracles
from congrue.engine import ops, semantics, terms
from congrue.engine.heads import Decoder, make_head
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Block, Module, Op
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_module
from congrue.engine.payloads import float_op

OPS = [op for op in ops.all_ops() if op.name.startswith("stablehlo.") and op.effect is ops.Effect.PURE]
SAMPLED = [op for op in OPS if op.sample or "elementwise" in op.classes]
# The reference interpreter, or its Python binding, lacks these.
UNINTERPRETED = [f"stablehlo.{name}" for name in ("dot", "broadcast", "tuple", "get_tuple_element", "complex")]
# Older jaxlibs do not know these, so exact arithmetic judges them.
RECENT = {
    "stablehlo.exp2": lambda x: mpmath.mpf(2) ** x,
    "stablehlo.log2": lambda x: mpmath.log(x, 2) if x > 0 else mpmath.nan,
    "stablehlo.fma": lambda a, b, c: mpmath.mpf(a) * b + c,
}
ELEMENTS = ("i1", "i4", "i8", "ui8", "i32", "ui64", "f32", "f32", "bf16", "f16", "f64")


def heads(op, count):
    random, found = Random(op.name), []
    for _ in range(20 * count):
        with suppress(ops.IllTyped):
            if op.sample:
                use = op.sample(random, None)
                found.append(make_head(op, use.attrs, use.operands, use.result))
            else:
                found.append(make_head(op, {}, [types.parse_type(f"tensor<7x{random.choice(ELEMENTS)}>")] * op.arity))
    return [head for head in dict.fromkeys(found) if all(each.is_static for each in head.operand_types)][:count]


def program(roots):
    body, results = terms.to_ops(roots, {})
    signature = types.function([], [each.type for each in results])
    block = Block([], [*body, Op("func.return", results)])
    main = Op("func.func", properties=(("function_type", signature.text), ("sym_name", '"main"')), regions=[[block]])
    return Op("builtin.module", regions=[[Block([], [main])]])


def has_features_first(head):
    batch, features, *_ = head.attrs["dimension_numbers"].output
    return features < batch


def is_interpreted(head):
    """It ignores `compare_type` on integers, and aborts on a product of empty tensors, and on a convolution whose
    result has its features before its batch."""
    if head.key == "stablehlo.convolution" and has_features_first(head):
        return False
    if head.attrs.get("compare_type") == "UNSIGNED":
        return head.operand_types[0].is_unsigned
    return "precision_config" not in head.attrs or all(each.size for each in head.operand_types)


def on_constants(head, random):
    def draw(type):
        values = random.integers(1, 7, type.shape) * random.choice([1, 1, 1 if type.is_unsigned else -1], type.shape)
        return terms.constant(type, np.asarray(values if type.is_integer else values / 3), "stablehlo.constant")

    return terms.Term(head, tuple(map(draw, head.operand_types)))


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
