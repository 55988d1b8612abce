import random
import subprocess

import pytest

from congrue import mlir
from congrue.engine.errors import InputError
from congrue.mlir import reading
from support import tool
from support.mutations import RESPELLED, mutate

T = "tensor<4xf32>"
SHARD = [
    f"shard.all_reduce %arg0 on @g : {T} -> {T}",
    f"shard.all_reduce %arg0 on @g grid_axes = [1, 0] reduction = max {{my.note}} : {T} -> tensor<4xf64>",
    f"shard.all_gather %arg0 on @g grid_axes = [0] gather_axis = 0 : {T} -> tensor<8xf32>",
    f"shard.all_slice %arg0 on @g grid_axes = [0] slice_axis = 0 : {T} -> tensor<2xf32>",
    f"shard.all_to_all %arg0 on @g grid_axes = [0] split_axis = 0 concat_axis = 0 : {T} -> {T}",
    f"shard.reduce_scatter %arg0 on @g grid_axes = [0] reduction = min scatter_axis = 0 : {T} -> tensor<2xf32>",
    f"shard.broadcast %arg0 on @g grid_axes = [0, 1] root = [0, %arg1] : ({T}, index) -> {T}",
    f"shard.gather %arg0 on @g grid_axes = [0] gather_axis = 0 root = [1] : ({T}) -> tensor<8xf32>",
    f"shard.scatter %arg0 on @g grid_axes = [0] scatter_axis = 0 root = [1] : ({T}) -> tensor<2xf32>",
    f"shard.reduce %arg0 on @g grid_axes = [0] reduction = product root = [1] : ({T}) -> {T}",
    f"shard.send %arg0 on @g grid_axes = [0] destination = [1] : ({T}) -> {T}",
    f"shard.recv %arg0 on @g grid_axes = [0] source = [1] : ({T}) -> {T}",
    f"shard.shift %arg0 on @g grid_axes = [0] shift_axis = 0 offset = -1 rotate : {T} -> {T}",
    "shard.grid_shape @g axes = [1] : index",
    "shard.process_multi_index on @g axes = [0] : index",
    "shard.process_linear_index on @g : index",
]
INDEX = [
    "index.constant -3",
    "index.bool.constant true",
    "index.ceildivs %arg1, %arg1",
    "index.cmp ule(%arg1, %arg1)",
    "index.castu %arg1 : index to i32",
    "index.sizeof",
]
GRID = "shard.grid @g(shape = 2x?)"


@pytest.fixture(params=["default", "mlir-opt"])
def mlir_opt(request):
    return None if request.param == "default" else tool("mlir-opt")


def program(header, values, statements=(), func="func.func"):
    body = "\n".join([*(f"%v{n} = {line}" for n, line in enumerate(values)), *statements])
    return f"{header}\n{func} @f(%arg0: {T}, %arg1: index, %arg2: i32) {{\n{body}\nreturn\n}}\n"


def ops(document, prefix):
    return [(op.name, op.properties, op.attributes) for op in document.module.op.walk() if op.name.startswith(prefix)]


def round_trip(mlir_opt, header, values, statements=(), func="func.func"):
    """Checks that each line comes back as it came, and that the generic form means the same."""
    document = mlir.read(program(header, values, statements, func), mlir_opt=mlir_opt)
    written = mlir.write(document)
    assert [line for line in (header, *values, *statements, f" {func} @f") if line not in written] == []
    generic = mlir.write(document, generic=True)
    assert mlir.write(mlir.read(generic)) == generic
    assert [op[0] for op in ops(mlir.read(generic), "")] == [op[0] for op in ops(document, "")]
    return document


def test_shard_and_index_mean_what_they_do_to_mlir():
    ours = round_trip(None, GRID, SHARD + INDEX)
    theirs = mlir.read(program(GRID, SHARD + INDEX), mlir_opt=tool("mlir-opt"))
    printed = [
        subprocess.run([tool("mlir-opt")], input=text, capture_output=True, text=True, check=True).stdout
        for text in (mlir.write(ours), mlir.write(ours, generic=True), mlir.write(theirs))
    ]
    assert printed[0] == printed[1] == printed[2]


@pytest.mark.parametrize("reduction", ["max", "<max>"])
def test_released_mesh_is_shard_inside(mlir_opt, reduction):
    lines = [line for line in SHARD if "reduction" not in line or "= max" in line]
    as_mesh = [line.replace("shard.", "mesh.").replace("grid_", "mesh_").replace("max", reduction) for line in lines]
    document = round_trip(mlir_opt, "mesh.mesh @g(shape = 2x?)", as_mesh)
    assert ops(document, "shard.") == ops(mlir.read(program(GRID, lines)), "shard.")


def test_draft_axes_are_a_set_and_defaults_are_dropped(mlir_opt):
    header = "mesh.cluster @g(rank = 3, dim_sizes = [2, 0])"
    gather = "mesh.all_gather %arg0 {gather_axis = 0 : index, mesh = @g, mesh_axes = array<i16: AXES>}"
    reduce = "mesh.all_reduce %arg0 {mesh = @g, mesh_axes = array<i16>, reduction = #mesh.partial<sum>}"
    lines = [f"{op} : {T} -> {T}" for op in (gather.replace("AXES", "1, 0, 1"), reduce)]
    document = mlir.read(program(header, lines), mlir_opt=mlir_opt)
    written = mlir.write(document)
    assert header in written and gather.replace("AXES", "0, 1") in written and "%arg0 {mesh = @g} :" in written
    assert dict(ops(document, "shard.grid")[0][1])["shape"] == f"array<i64: 2, {-(2**63)}, {-(2**63)}>"


def test_a_cluster_with_released_syntax_keeps_the_order_of_axes():
    gather = f"mesh.all_gather %arg0 on @g mesh_axes = [1, 0] gather_axis = 0 : {T} -> tensor<16xf32>"
    round_trip(None, "mesh.cluster @g(rank = 2, dim_sizes = [2, 2])", [gather])


def test_mhlo_is_stablehlo_inside(mlir_opt):
    lines = [
        f'mhlo.add %arg0, %arg0 {{mhlo.sharding = "mhlo.add"}} : {T}',
        f"mhlo.compare LT, %arg0, %arg0 : ({T}, {T}) -> tensor<4xi1>",
        f'"mhlo.reverse"(%arg0) <{{dimensions = dense<0> : tensor<1xi64>}}> : ({T}) -> {T}',
        f'"mhlo.copy"(%arg0) : ({T}) -> {T}',
    ]
    document = round_trip(mlir_opt, "", lines)
    assert ops(document, "stablehlo.reverse")[0][1] == (("dimensions", "array<i64: 0>"),)
    assert "#stablehlo" in ops(document, "stablehlo.compare")[0][1][0][1]
    assert "stablehlo" not in mlir.write(document) + mlir.write(document, generic=True)


def test_older_spellings(mlir_opt):
    lines = [
        "memref.alloc() {alignment = 64 : i64} : memref<4xf32>",
        f"tosa.reduce_sum %arg0 {{axis = 0 : i32}} : ({T}) -> tensor<1xf32>",
    ]
    document = round_trip(mlir_opt, "", lines, func="func")
    assert ("alignment", "64 : i64") in ops(document, "memref.alloc")[0][1]


def test_transform_attributes_in_a_dictionary(mlir_opt):
    handle = "!transform.any_op"
    text = f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @main(%op: {handle} {{transform.consumed}}) {{
        %r:4 = transform.structured.split_reduction %op {{ split_factor = 4,
          inner_parallel}} : ({handle}) -> ({", ".join([handle] * 4)})
        transform.yield
    }} }}"""
    assert "{inner_parallel, split_factor = 4 : i64}" in mlir.write(mlir.read(text, mlir_opt=mlir_opt))


@pytest.mark.parametrize("kind", ['"and"', "#gpu<all_reduce_op and>", "#gpu.all_reduce_op<and>"])
def test_every_spelling_of_a_gpu_reduction(mlir_opt, kind):
    line = f'"gpu.all_reduce"(%arg2) ({{}}) {{op = {kind}}} : (i32) -> i32'
    document = mlir.read(program("", [line]), mlir_opt=mlir_opt)
    reduction = next(op for op in document.module.op.walk() if op.name == "gpu.all_reduce")
    assert reduction.get("op") in ("#gpu<all_reduce_op and>", "#gpu.all_reduce_op<and>")
    reduction.set("op", "#gpu<all_reduce_op xor>")
    assert ('op = "xor"' if kind == '"and"' else "gpu.all_reduce xor") in " ".join(mlir.write(document).split())
    assert kind.replace("and", "xor") in mlir.write(document, generic=True)


def test_stablehlo_checks(mlir_opt):
    lines = [
        f"check.expect_eq %arg0, %arg0 : {T}",
        f"check.expect_almost_eq_const %arg0, dense<1.000000e+00> : {T}, tolerance = 1.000000e-01",
        f"check.expect_close %arg0, %arg0, max_ulp_difference = 3 : {T}, {T}",
    ]
    document = round_trip(mlir_opt, "", [], lines)
    assert ops(document, "check.expect_close")[0][1] == (("max_ulp_difference", "3 : ui64"),)


def test_irees_own_checks_are_left_to_it():
    round_trip(None, "", [], [f"check.expect_eq(%arg0, %arg0) : {T}"])


def test_sdy_needs_no_jaxlib(monkeypatch):
    monkeypatch.setattr(reading, "jaxlib_converter", lambda: None)
    head = 'sdy.manual_computation(%arg0) in_shardings=[<@m, [{}]>] out_shardings=[<@m, [{}]>] manual_axes={"a"}'
    body = f"(%x: {T}) {{ %y = func.call @g(%x) : ({T}) -> {T} sdy.return %y : {T} }} : ({T}) -> {T}"
    header = f'sdy.mesh @m = <["a"=2]>\nfunc.func private @g({T}) -> {T}'
    document = mlir.read(program(header, [f"{head} {body}"]))
    assert [len(op.regions) for op in document.module.op.walk() if op.name.startswith("sdy.")] == [0, 1, 0]
    written = mlir.write(document)
    assert head in written and 'sdy.mesh @m = <["a"=2]>' in written
    assert mlir.write(mlir.read(written)) == written
    with pytest.raises(InputError, match=r'pip install "\.\[jax\]"'):
        mlir.read(program("", [f"mhlo.erf %arg0 : {T}"]))


def test_jaxlib_reads_the_rest_and_agrees_about_sdy():
    pytest.importorskip("jaxlib")
    header, line = 'sdy.mesh @m = <["a"=2]>', f'sdy.sharding_constraint %arg0 <@m, [{{"a"}}]> : {T}'
    document = round_trip(None, header, [line, f"mhlo.erf %arg0 : {T}"])
    assert ops(document, "sdy.") == ops(round_trip(None, header, [line]), "sdy.")


def test_strings_and_comments_are_not_respelled():
    note = '"func @g shard.all_reduce %x mhlo.add index.add"'
    text = f"// mesh.cluster @m(rank = 1) func @g\nmodule attributes {{a.note = {note}, index.flag, mesh.n = 1}} {{}}"
    assert f"a.note = {note}, index.flag, mesh.n = 1" in mlir.write(mlir.read(text))


def test_damaged_text_gives_an_error_or_a_program():
    chance = random.Random(0)
    texts = [RESPELLED, *(mutate(RESPELLED, chance) for _ in range(30))]
    results = [next(mlir.Reading(text).results()) for text in texts]
    assert "shard.broadcast" in mlir.write(results[0])
    for text, result in zip(texts, results):
        if isinstance(result, InputError):
            assert 1 <= result.line <= text.count("\n") + 1
        else:
            assert "congrue" not in mlir.write(result)
