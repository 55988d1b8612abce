"""Whole programs of collectives: the optimiser's output is valid, refines its input, and sends no more."""

import random
import subprocess

import numpy as np
import pytest

import congrue
from congrue.engine.communication.topology import declare
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Block, Module, Op, Value
from congrue.engine.ir.printer import print_module
from congrue.engine.ops import IllTyped, lookup
from congrue.engine.terms import leaf, postorder, term, to_ops
from congrue.engine.verification import judge
from congrue.engine.verification.verdicts import Status
from congrue.mlir import read
from support import shared_files, tool

COLLECTIVES = ["all_reduce", "all_reduce", "all_reduce", "all_gather", "reduce_scatter", "all_to_all"]
OPS = {
    "shard": [
        *(f"shard.{name}" for name in (*COLLECTIVES, "all_slice", "broadcast")),
        *("arith.addi", "arith.maxsi", "tensor.collapse_shape", "tensor.expand_shape"),
    ],
    "stablehlo": [
        f"stablehlo.{name}"
        for name in (*COLLECTIVES, "collective_permute", "add", "maximum", "reshape", "transpose", "slice")
    ],
}


def grow(chance, names, type, depth):
    """A term of this type, grown with the tables' own samplers."""
    for _ in range(20 if depth else 0):
        op = lookup(chance.choice(names))
        try:
            if op.commutative:
                return term(op.name, *(grow(chance, names, type, depth - 1) for _ in range(2)))
            drawn = op.sample(chance, type)
            if drawn and len(drawn.operands) == 1 and drawn.operands[0].size:
                return term(op.name, grow(chance, names, drawn.operands[0], depth - 1), type=type, **drawn.attrs)
        except IllTyped, ValueError:
            continue
    return leaf(type)


def random_program(dialect, seed):
    chance = random.Random(seed)
    root = grow(chance, OPS[dialect], types.tensor(chance.choice([(4,), (2, 4), (6, 2)]), types.I32), 5)
    terms = postorder([root])
    arguments = {each: Value(each.type) for each in terms if each.key == "leaf"}
    ops, results = to_ops([root], arguments)
    signature = types.function([each.type for each in arguments], [root.type])
    body = Block(arguments.values(), [*ops, Op("func.return", results)])
    function = Op("func.func", properties=(("function_type", signature.text), ("sym_name", '"f"')), regions=[[body]])
    module = Op("builtin.module", regions=[[Block((), [function])]])
    declare(module, [each.head for each in terms])
    return print_module(Module(module))


@pytest.mark.parametrize(("dialect", "verifier"), [("shard", "mlir-opt"), ("stablehlo", "iree-opt")])
def test_random_programs(dialect, verifier):
    outputs, improved = [], 0
    for seed in range(8):
        result = congrue.optimize(random_program(dialect, seed))
        verdict = judge(result.originals[0].module.op, result.documents[0].module.op, effort=0.1)
        assert verdict.status is not Status.REFUTED, verdict
        improved += bool(verdict) and result.after.work.sent < result.before.work.sent
        outputs.append(result.text)
    assert improved >= 3
    subprocess.check_output([tool(verifier), "--split-input-file"], input="\n// -----\n".join(outputs), text=True)


def all_reduces(text):
    return [op for op in read(text).module.op.walk() if op.name == "stablehlo.all_reduce"]


@pytest.mark.parametrize("path", shared_files("corpus/models/tensor_parallel.mlir"))
def test_tensor_parallel_layer_needs_one_all_reduce(path):
    (only,) = all_reduces(congrue.optimize(path.read_text(), fast_math=True, check=True).text)
    assert only.results[0].type.size == 32
    assert len(all_reduces(congrue.optimize(path.read_text()).text)) == 3


def test_own_piece_as_jax_spells_it():
    jax = pytest.importorskip("jax")
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:8]).reshape(2, 4), ("d", "m"))
    spec = jax.sharding.PartitionSpec("d", "m")

    def layer(x):
        return jax.lax.dynamic_slice_in_dim(jax.lax.psum(x, "m"), 2 * jax.lax.axis_index("m"), 2, axis=1)

    text = (
        jax.jit(jax.shard_map(layer, mesh=mesh, in_specs=spec, out_specs=spec)).lower(np.ones((6, 32), "f4")).as_text()
    )
    output = congrue.optimize(text).text
    assert "reduce_scatter" in output and not all_reduces(output)
    assert congrue.check(text, output, effort=0.15)


def summed(name, operand, handle):
    return f"""{name} = "stablehlo.all_reduce"({operand}) ({{
        ^bb0(%p: tensor<i32>, %q: tensor<i32>):
          %t = stablehlo.add %p, %q : tensor<i32>
          stablehlo.return %t : tensor<i32>
        }}) {{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, use_global_device_ids,
            channel_handle = #stablehlo.channel_handle<handle = {handle}, type = 1>}}
            : (tensor<2xi32>) -> tensor<2xi32>"""


def test_twins_merge_and_the_others_keep_their_handles():
    body = "\n".join([summed("%a", "%x", 5), summed("%b", "%x", 3), summed("%c", "%y", 4)])
    results = ", ".join(["tensor<2xi32>"] * 3)
    body += f"\n return %a, %b, %c : {results}"
    text = f"func.func @f(%x: tensor<2xi32>, %y: tensor<2xi32>) -> ({results}) {{ {body} }}"
    handles = [op.get("channel_handle") for op in all_reduces(congrue.optimize(text).text)]
    assert handles == [f"#stablehlo.channel_handle<handle = {number}, type = 1>" for number in (5, 4)]
