import pytest

from congrue.engine import ops, terms
from congrue.engine.dialects.linalg.loops import is_structured, nest_of
from congrue.engine.heads import Decoder
from congrue.engine.ir.parser import parse
from congrue.engine.ir.types import parse_type
from congrue.engine.payloads import float_op
from support.linalg import GENERIC, SAMPLED, draw, mlir_opt, module_text, read


@pytest.fixture(scope="module")
def heads():
    return [head for op in SAMPLED for head in draw(op, 6 if "conv" in op.name or "pool" in op.name else 25)]


def heads_in(module):
    decoder = Decoder()
    return [float_op(function.regions[0][0].ops[-2], decoder)[0] for function in module.op.regions[0][0].ops]


def test_mlir_accepts_every_sample_and_builds_the_same_implicit_body(heads):
    # The custom form leaves the body out, so reading it back shows MLIR's own.
    named = [head for head in heads if head.op.name not in ("linalg.generic", "linalg.map", "linalg.reduce")]
    mlir_opt(module_text(heads))
    for ours, theirs in zip(named, heads_in(read(mlir_opt(module_text(named)))), strict=True):
        assert ours is theirs


def test_loop_nests_are_those_of_mlir(heads):
    structured = [head for head in heads if is_structured(head.op.name)]
    generalised = parse(mlir_opt(module_text(structured), "-linalg-generalize-named-ops", *GENERIC), "<test>")
    for ours, function in zip(structured, generalised.op.regions[0][0].ops, strict=True):
        if found := [op for op in function.walk() if op.name == "linalg.generic"]:
            assert nest_of(ours) == nest_of(Decoder().head(found[0])), ours
        else:  # MLIR does not generalise `map`, and folds an identity first
            assert ours.op.name == "linalg.map" or all(each.is_identity for each in nest_of(ours).maps), ours


def build(name, *operands, **attrs):
    return terms.term(f"linalg.{name}", *(terms.leaf(parse_type(each)) for each in operands), **attrs)


@pytest.mark.parametrize(
    ("name", "operands", "attrs"),
    [
        ("matmul", "tensor<2x3xf32> tensor<4x2xf32> tensor<2x2xf32>", {}),
        ("matmul", "tensor<2x3xui8> tensor<3x2xui8> tensor<2x2xui8>", {}),
        ("matvec", "tensor<2x3xf32> tensor<3xf32> tensor<*xf32>", {}),
        ("transpose", "tensor<2x3xf32> tensor<3x?xf32>", {"permutation": (1, 0)}),
        ("transpose", "tensor<2x2xf32> tensor<2x2xf32>", {"permutation": (1, 1)}),
        ("broadcast", "tensor<2xf32> tensor<2x2xf32>", {"dimensions": (2,)}),
        ("reduce", "tensor<2x2xf32> tensor<f32>", {"dimensions": (1, 0), "body": "arith.addf"}),
        ("reduce", "tensor<2xf32> tensor<f32>", {"dimensions": (0,), "body": "arith.addi"}),
        ("fill", "f16 tensor<2xf32>", {}),
        ("conv_1d", "tensor<3xf32> tensor<2xf32> tensor<3xf32>", {}),
        ("pack", "tensor<5xf32> tensor<3x2xf32>", {"inner_dims_pos": (0,), "static_inner_tiles": (2,)}),
        ("unpack", "tensor<3x2xf32> tensor<4xf32>", {"inner_dims_pos": (0,), "static_inner_tiles": (2,)}),
    ],
)
def test_invalid_uses_are_rejected(name, operands, attrs):
    with pytest.raises(ops.IllTyped):
        build(name, *operands.split(), **attrs)


def test_a_multiply_add_is_two_flops():
    head = build("matmul", "tensor<2x3xi32>", "tensor<3x5xi32>", "tensor<2x5xi32>").head
    assert head.op.work(head) == ops.Work(flops=2 * 2 * 3 * 5, bytes=4 * (6 + 15 + 10 + 10))
