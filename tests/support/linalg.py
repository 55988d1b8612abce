"""Drawn uses of linalg ops, and MLIR's own tools to hold them against."""

import subprocess
from contextlib import suppress
from random import Random

from congrue.engine import ops
from congrue.engine.heads import build_op, make_head
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Block, Module, Op, Value
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_module
from support import tool

GENERIC = ("-mlir-print-op-generic", "-mlir-print-local-scope")
SAMPLED = [op for op in ops.all_ops() if op.name.startswith("linalg.") and op.name not in ("linalg.yield", "linalg.index")]


def mlir_opt(text, *arguments):
    done = subprocess.run([tool("mlir-opt"), *arguments], input=text, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout


def read(text):
    return parse(mlir_opt(text, *GENERIC), "<test>")


def draw(op, count, accept=lambda head: True):
    """Valid heads of the op."""
    random, heads = Random(op.name), []
    for _ in range(400 * count):
        with suppress(ops.IllTyped):
            if sample := op.sample(random, None):
                chosen = {name: random.choice(kind.choices) for name, kind in op.attributes.items() if kind.choices}
                head = make_head(op, chosen | sample.attrs, sample.operands, sample.result)
                heads += [head] * accept(head)
        if len(heads) == count:
            return heads
    raise AssertionError(f"too few samples of {op.name}")


def function_of(head, name):
    arguments = [Value(each) for each in head.operand_types]
    op = build_op(head, arguments)
    properties = (("function_type", types.function(head.operand_types, head.types).text), ("sym_name", f'"{name}"'))
    return Op("func.func", properties=properties, regions=[[Block(arguments, [op, Op("func.return", op.results)])]])


def module_text(heads):
    functions = [function_of(head, f"f{number}") for number, head in enumerate(heads)]
    return print_module(Module(Op("builtin.module", regions=[[Block((), functions)]])))
