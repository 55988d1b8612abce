"""The tables accept what MLIR's verifier accepts, and nothing else."""

import subprocess
from random import Random

import pytest

from congrue.engine import ops
from congrue.engine.heads import build_op, make_head
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Block, Module, Op, Value
from congrue.engine.ir.printer import print_module
from support import tool

DESCRIBED = [
    op
    for op in ops.all_ops()
    if op.name.startswith(("tensor.", "shape.", "affine.")) and op.sample and op.sample(Random(0), None)
]


def function_of(head, name):
    arguments = [Value(each) for each in head.operand_types]
    op = build_op(head, arguments)
    signature = types.function(head.operand_types, head.types)
    properties = (("function_type", signature.text), ("sym_name", f'"{name}"'))
    return Op("func.func", properties=properties, regions=[[Block(arguments, [op, Op("func.return", op.results)])]])


def sampled_heads(op, random, count):
    """Samples, and the same with one operand or the result swapped for another sample's where the table allows it."""
    samples = []
    for _ in range(count):
        try:
            samples.append(op.sample(random, None))
        except ops.IllTyped:
            continue
    for attrs, operands, result in samples:
        other = random.choice(samples)
        reshaped = [
            each.with_shape(random.choice((size, size, None, 1, 2)) for size in each.shape) if each.shape else each
            for each in (result, *operands)
        ]
        for use in ((attrs, operands, result), (other.attrs, operands, result), (attrs, reshaped[1:], reshaped[0])):
            try:
                yield make_head(op, *use)
            except ops.IllTyped:
                continue


@pytest.mark.parametrize("op", DESCRIBED, ids=lambda op: op.name)
@pytest.mark.parametrize("verifier", ["mlir-opt", "iree"])
def test_mlir_accepts_what_the_table_builds(op, verifier):
    heads = list(sampled_heads(op, Random(0), 60))
    assert len(heads) >= 40
    functions = [function_of(head, f"f{number}") for number, head in enumerate(dict.fromkeys(heads))]
    text = print_module(Module(Op("builtin.module", regions=[[Block((), functions)]])))
    program = tool("iree-opt" if verifier == "iree" else verifier)
    done = subprocess.run([program], input=text, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr[:2000]
