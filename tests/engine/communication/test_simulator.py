"""What JAX cannot show: group modes, roots, divergence, threads, and the text that the runner's printers give."""

import re
import subprocess

import numpy as np
import pytest

from congrue.engine.communication.groups import Topology
from congrue.engine.communication.topology import topology
from congrue.engine.dialects.gpu import FLOAT_KINDS, INTEGER_KINDS
from congrue.mlir import read
from support import LLVM, SHARED, congrue, tool
from support.devices import outcome_of, simulate

CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"


def module_of(body, argument="tensor<1xi32>", result="tensor<1xi32>", before="", attributes=""):
    function = f"func.func @main(%x: {argument}) -> {result} {{\n{body}\nreturn %y : {result}\n}}"
    return read(f"module attributes {{{attributes}}} {{\n{before}\n{function}\n}}").module.op


def numbered(count):
    return np.arange(count).reshape(count, 1)


@pytest.mark.parametrize(
    ("groups", "mode", "expected"),
    [
        ("[[1, 0]]> : tensor<1x2xi64>", "", [[2, 0], [3, 1], [2, 0], [3, 1]]),
        ("[[1, 0]]> : tensor<1x2xi64>", f", {CHANNEL}", [[2, 0, 3, 1]] * 4),
        (
            "[[3, 0], [1, 2]]> : tensor<2x2xi64>",
            f", {CHANNEL}, use_global_device_ids",
            [[3, 0], [1, 2], [1, 2], [3, 0]],
        ),
        ("> : tensor<0x0xi64>", "", [[0, 2], [1, 3], [0, 2], [1, 3]]),
    ],
)
def test_group_modes(groups, mode, expected):
    result = f"tensor<{len(expected[0])}xi32>"
    attributes = f"all_gather_dim = 0, replica_groups = dense<{groups}{mode}"
    body = f'%y = "stablehlo.all_gather"(%x) {{{attributes}}} : (tensor<1xi32>) -> {result}'
    module = module_of(body, result=result, attributes="mhlo.num_replicas = 2 : i32, mhlo.num_partitions = 2 : i32")
    assert topology(module) == Topology(2, 2)
    assert simulate(module, numbered(4))[0].tolist() == expected


def test_a_factor_of_a_mesh_axis():
    mesh = '#stablehlo.mesh<axes = [<name = "x", size = 2>, <name = "y", size = 4>]>'
    axes = '[#stablehlo.axis_ref<name = "y", sub_axis_info = (1)2>]'
    groups = f"#stablehlo.replica_group_mesh_axes<mesh = {mesh}, axes = {axes}>"
    body = f'%y = "stablehlo.all_gather"(%x) {{all_gather_dim = 0, replica_groups = {groups}}}'
    module = module_of(f"{body} : (tensor<1xi32>) -> tensor<2xi32>", result="tensor<2xi32>")
    assert simulate(module, numbered(8))[0].tolist() == [[0, 2], [1, 3]] * 2 + [[4, 6], [5, 7]] * 2


def test_a_reducer_that_does_not_commute_follows_the_group():
    module = module_of("""%y = "stablehlo.all_reduce"(%x) ({
        ^bb0(%a: tensor<i32>, %b: tensor<i32>): stablehlo.return %b : tensor<i32>
        }) {replica_groups = dense<[[2, 0, 1], [3, -1, -1]]> : tensor<2x3xi64>} : (tensor<1xi32>) -> tensor<1xi32>""")
    assert simulate(module, numbered(4))[0].tolist() == [[1], [1], [1], [3]]


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("broadcast %x on @g grid_axes = [1, 0] root = [2, 0] : (T) -> T", [2] * 6),
        ("reduce %x on @g grid_axes = [1] root = [1] : (T) -> T", [None, 3, None, None, 12, None]),
        ("shift %x on @g grid_axes = [1] shift_axis = 1 offset = -1 : T -> T", [1, 2, None, 4, 5, None]),
        ("all_reduce %x on @g grid_axes = [1] reduction = average : T -> T", [1, 1, 1, 4, 4, 4]),
    ],
)
def test_roots_and_shifts(op, expected):
    module = module_of("%y = shard." + op.replace("T", "tensor<1xi32>"), before="shard.grid @g(shape = 2x3)")
    (result,) = outcome_of(module, numbered(6)).results
    poison = result.is_poison().in_lanes(6).data.ravel()
    assert [None if bad else value for value, bad in zip(result.data.ravel(), poison)] == expected


@pytest.mark.parametrize(("axis", "is_defined"), [(0, False), (1, True)])
def test_a_whole_group_must_take_a_branch(axis, is_defined):
    body = f"""%row = shard.process_multi_index on @g axes = [0] : index
        %c = arith.index_cast %row : index to i1
        %y = scf.if %c -> tensor<1xi32> {{
          %r = shard.all_reduce %x on @g grid_axes = [{axis}] : tensor<1xi32> -> tensor<1xi32>
          scf.yield %r : tensor<1xi32>
        }} else {{
          scf.yield %x : tensor<1xi32>
        }}"""
    module = module_of(body, before="shard.grid @g(shape = 2x2)")
    if is_defined:
        assert simulate(module, numbered(4))[0].tolist() == [[0], [1], [5], [5]]
    else:
        assert "part of a group" in outcome_of(module, numbered(4)).causes[0].cause


INTEGERS, FLOATS = np.array([7, -2, 13, 5], "i1"), np.array([1.5, np.nan, -2, 4], "f4")
REDUCERS = {
    **{"add": np.add, "mul": np.multiply, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **dict.fromkeys(("minsi", "minui", "minimumf"), np.minimum),
    **dict.fromkeys(("maxsi", "maxui", "maximumf"), np.maximum),
    **{"minnumf": np.fmin, "maxnumf": np.fmax},
}


@pytest.mark.parametrize(("kind", "type"), [*((k, "i8") for k in INTEGER_KINDS), *((k, "f32") for k in FLOAT_KINDS)])
def test_every_kind_of_gpu_reduction(kind, type):
    data = INTEGERS if type == "i8" else np.nan_to_num(FLOATS, nan=3) if kind in ("add", "mul") else FLOATS
    read_as = data.view("u1") if kind.endswith("ui") else data
    expected = REDUCERS[kind].reduce(read_as, dtype=read_as.dtype).view(data.dtype)
    module = module_of(f"%y = gpu.all_reduce {kind} %x {{}} : ({type}) -> {type}", type, type)
    np.testing.assert_array_equal(simulate(module, data)[0], [expected] * 4)


def test_printers_agree_with_the_runner():
    cases = [
        ("2x2x3xi32", "[[[1, -2, 3], [4, 5, 6]], [[7, 8, 9], [0, 1, 2]]]"),
        ("3xf32", "[0.1, -0.0, 1.0e+20]"),
        ("i64", "7"),
    ]
    lines, calls = [], []
    for type, data in cases:
        element = type.rpartition("x")[2]
        lines += [
            f'memref.global "private" constant @{element} : memref<{type}> = dense<{data}>',
            f"func.func private @printMemref{element.upper()}(memref<*x{element}>)",
        ]
        calls += [
            f"%{element} = memref.get_global @{element} : memref<{type}>",
            f"%any{element} = memref.cast %{element} : memref<{type}> to memref<*x{element}>",
            f"call @printMemref{element.upper()}(%any{element}) : (memref<*x{element}>) -> ()",
        ]
    text = "\n".join([*lines, "func.func @main() {", *calls, "return }"])
    lowered = subprocess.check_output([tool("mlir-opt"), "--convert-to-llvm"], input=text, text=True)
    library = next((LLVM / "lib").glob("libmlir_runner_utils.so*"))
    command = [tool("mlir-runner"), "-e", "main", "-entry-point-result=void", f"-shared-libs={library}"]
    expected = subprocess.check_output(command, input=lowered, text=True)
    assert outcome_of(read(text).module.op).output == re.sub("0x[0-9a-f]+", "0x0", expected)


COLLECTIVES = ["all_gather", "all_reduce", "all_to_all", "collective_broadcast", "collective_permute", "reduce_scatter"]


@pytest.mark.parametrize("name", [*COLLECTIVES, "collective_reduce", "partition_id", "replica_id"])
def test_expected_values_of_the_reference_interpreter(name):
    path = SHARED / "corpus" / "stablehlo-interpret" / f"{name}.mlir"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    done = congrue("run", "--split-input-file", path)
    assert done.returncode == 0, done.stdout + done.stderr
