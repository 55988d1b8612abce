"""`congrue check`: each allowance is accepted, and its look-alike refuted."""

import json
import shlex
from dataclasses import replace

import pytest

import congrue
import support
from support.pairs import HOLDS, PROVED, REFUTED, TESTED, UNJUDGED, function, judged


def summed(operand, type, result="%r", scalar="tensor<f32>"):
    return (
        f"{result}z = stablehlo.constant dense<0.0> : {scalar};"
        f"{result} = stablehlo.reduce({operand} init: {result}z) applies stablehlo.add across dimensions = [0]"
        f" : ({type}, {scalar}) -> {scalar}"
    )


XYZ = "%x: f32, %y: f32, %z: f32"
LEFT_SUM = "%a = arith.addf %x, %y FLAGS : f32; %r = arith.addf %a, %z FLAGS : f32"
RIGHT_SUM = "%a = arith.addf %y, %z : f32; %r = arith.addf %x, %a : f32"
PLUS_ZERO = "%c = arith.constant 0.0 : f32; %r = arith.addf %x, %c FLAGS : f32"
TIMES_ZERO = "%c = arith.constant 0.0 : f32; %r = arith.mulf %x, %c FLAGS : f32"
JUST_X = "%a = arith.negf %x : f32; %r = arith.negf %a : f32"
ZERO = "%r = arith.constant 0.0 : f32"
FUSED = "%a = arith.mulf %x, %y FLAGS : f32; %r = arith.addf %a, %z FLAGS : f32"
RECIPROCAL = "%o = arith.constant 1.0 : f32; %a = arith.divf %o, %y : f32; %r = arith.mulf %x, %a : f32"


@pytest.mark.parametrize(
    ("source", "target", "enough", "too_little"),
    [
        (LEFT_SUM, RIGHT_SUM, "reassoc", "nsz,nnan,ninf,arcp,afn"),
        (PLUS_ZERO, JUST_X, "nsz", "reassoc,nnan,ninf,arcp,contract,afn"),
        (TIMES_ZERO, ZERO, "nnan,nsz", "nnan,reassoc"),
        (TIMES_ZERO, ZERO, "nnan,nsz", "ninf,nsz"),
        (FUSED, "%r = math.fma %x, %y, %z : f32", "contract", "nsz,arcp"),
        ("%r = arith.divf %x, %y FLAGS : f32", RECIPROCAL, "arcp", "contract,nsz"),
    ],
)
def test_a_permission_comes_from_flags_or_from_the_user(source, target, enough, too_little):
    for flags, holds in ((enough, True), (too_little, False)):
        assert bool(judged(XYZ, "f32", source.replace("FLAGS", f"fastmath<{flags}>"), target, explains=False)) == holds
        assert bool(judged(XYZ, "f32", source.replace("FLAGS", ""), target, allow=flags, explains=False)) == holds


def test_regrouping_may_underflow():
    source = "%a = arith.divf %x, %y : f32; %r = arith.divf %a, %z : f32"
    target = "%a = arith.mulf %y, %z : f32; %r = arith.divf %x, %a : f32"
    assert "any result" in judged(XYZ, "f32", source, target, allow="reassoc", replay="[0.0, 1e-8, 2e-38]").detail
    assert judged(XYZ, "f32", source, target, replay="[0.0, 1e-8, 2e-38]").status is REFUTED


def test_fast_math_does_not_excuse_wrong_algebra():
    nearly = RIGHT_SUM.replace("%r =", "%b =") + "; %c = arith.constant 1.0001 : f32; %r = arith.mulf %b, %c : f32"
    assert judged(XYZ, "f32", LEFT_SUM.replace("FLAGS", ""), nearly, fast_math=True).status is REFUTED


@pytest.mark.parametrize("flag", ["reassoc", "nsz", "nnan"])
def test_a_target_may_not_add_flags(flag):
    verdict = judged(XYZ, "f32", LEFT_SUM.replace("FLAGS", ""), LEFT_SUM.replace("FLAGS", f"fastmath<{flag}>"))
    assert verdict.status is REFUTED


def test_either_zero_may_win_a_tie_but_only_where_the_source_leaves_it_open():
    loose, strict = (f"%r = arith.{op} %x, %y fastmath<nnan> : f32" for op in ("maxnumf", "maximumf"))
    assert judged(XYZ, "f32", loose, strict)
    assert judged(XYZ, "f32", strict, loose).status is REFUTED


@pytest.mark.parametrize(("bits", "holds"), [("0x402DF854", True), ("0x402DF855", True), ("0x402DF856", False)])
def test_a_folded_function_may_be_one_unit_off(bits, holds):
    source = "%c = arith.constant 1.0 : f32; %r = math.exp %c : f32"
    assert bool(judged("", "f32", source, f"%r = arith.constant {bits} : f32")) == holds


def test_the_bits_of_a_computed_nan_are_free_and_those_of_an_argument_are_not():
    computed = "%o = arith.constant 1.0 : f32; %a = arith.mulf %x, %o : f32; %r = arith.bitcast %a : f32 to i32"
    moved = "%r = arith.bitcast %x : f32 to i32"
    assert judged("%x: f32", "i32", computed, moved)
    assert judged("%x: f32", "i32", moved, computed).status is REFUTED


def test_the_order_inside_one_sum_is_free_and_regrouping_across_sums_is_not():
    row = "tensor<37xf32>"
    backwards = f"%b = stablehlo.reverse %x, dims = [0] : {row};" + summed("%b", row)
    assert judged(f"%x: {row}", "tensor<f32>", summed("%x", row), backwards, explains=False).status is TESTED
    apart = f"{summed('%x', row, '%a')}; {summed('%y', row, '%b')}; %r = stablehlo.add %a, %b : tensor<f32>"
    joined = f"%s = stablehlo.add %x, %y : {row};" + summed("%s", row)
    assert judged(f"%x: {row}, %y: {row}", "tensor<f32>", apart, joined, explains=False).status is REFUTED
    assert judged(f"%x: {row}, %y: {row}", "tensor<f32>", apart, joined, allow="reassoc", explains=False)


def test_a_matrix_chain_needs_reassociation():
    square = "tensor<10x10xf32>"
    dot = "{} = stablehlo.dot_general {}, {}, contracting_dims = [1] x [0] : ($T, $T) -> $T".format
    parameters = ", ".join(f"%{name}: {square}" for name in "xyz")
    left, right = f"{dot('%a', '%x', '%y')};{dot('%r', '%a', '%z')}", f"{dot('%a', '%y', '%z')};{dot('%r', '%x', '%a')}"
    assert judged(parameters, square, left, right, explains=False).status is REFUTED
    assert judged(parameters, square, left, right, allow="reassoc", explains=False)
    assert (
        judged(parameters, square, left, right.replace("%y, %z", "%z, %y"), allow="reassoc", explains=False).status
        is REFUTED
    )


def test_z3_finds_the_one_input_that_no_test_would():
    source = (
        "%k = arith.constant 1640531527 : i32; %c = arith.constant 305419896 : i32; %m = arith.muli %x, %k : i32;"
        "%r = arith.cmpi ne, %m, %c : i32"
    )
    verdict = judged("%x: i32", "i1", source, "%r = arith.constant true")
    assert verdict.counterexample.inputs[0].devices[0] * 1640531527 % 2**32 == 305419896


def test_index_is_judged_at_both_widths():
    source = "%a = arith.index_cast %x : i64 to index; %r = arith.index_cast %a : index to i64"
    target = "%c = arith.constant 0 : i64; %r = arith.addi %x, %c : i64"
    assert judged("%x: i64", "i64", source, target).counterexample.index_width == 32
    assert judged("%x: i64", "i64", source, target, index_width=64).status is PROVED


def test_every_rank_is_tried_for_an_unranked_tensor():
    source = "%n = tensor.rank %x : tensor<*xf32>; %c = arith.constant 3 : index; %r = arith.minui %n, %c : index"
    verdict = judged("%x: tensor<*xf32>", "index", source, "%r = tensor.rank %x : tensor<*xf32>")
    assert verdict.counterexample.inputs[0].shape == (1, 1, 1, 1)


def around(before, name="vendor.op"):
    return f'%c = arith.constant 1 : i32; %a = {before} : i32; %r = "{name}"(%a) : (i32) -> i32'


def test_code_around_an_unknown_op_is_judged():
    doubled = around("arith.addi %x, %x")
    assert judged("%x: i32", "i32", doubled, around("arith.shli %x, %c")).status is PROVED
    assert judged("%x: i32", "i32", doubled, around("arith.addi %x, %c")).status is REFUTED
    assert judged("%x: i32", "i32", doubled, around("arith.addi %x, %x", "vendor.other")).status is UNJUDGED


def test_external_calls_keep_their_order():
    prelude = "func.func private @a(i32) -> i32\nfunc.func private @b(i32) -> i32\n"
    first, second = "%r = func.call @a(%x) : (i32) -> i32", "%s = func.call @b(%x) : (i32) -> i32"
    assert judged("%x: i32", "i32", f"{first};{second}", f"{second};{first}", prelude).counterexample.kind == "effect"


def test_buffers_are_compared_afterwards_and_may_alias():
    parameters = "%m: memref<i32>, %n: memref<i32>, %x: i32"
    store, load = "memref.store %x, %m[] : memref<i32>", "%r = memref.load %n[] : memref<i32>"
    assert "afterwards" in judged(parameters, "i32", f"{load};{store}", load).counterexample.where
    assert "same_as" in judged(parameters, "i32", f"{store};{load}", f"{load};{store}").counterexample.text


def test_a_private_function_is_judged_through_its_callers():
    callee = "func.func private @g(%x: i32) -> i32 {\n%r = arith.addi %x, %x : i32\nreturn %r : i32\n}\n"
    source = callee + function("%x: i32", "%r = func.call @g(%x) : (i32) -> i32", "i32")
    assert congrue.check(source, function("%x: i32", "%r = arith.addi %x, %x : i32", "i32")).status is PROVED
    assert congrue.check(source, source.replace("addi", "muli")).status is REFUTED


def test_a_long_loop_gets_the_fuel_it_needs():
    loop = (
        "%0 = arith.constant 0 : i32; %1 = arith.constant 1 : i32; %n = arith.constant 1500 : i32;"
        "%r = scf.for %i = %0 to %n step %1 iter_args(%s = %0) -> i32 : i32 {"
        "%t = arith.addi %s, %x : i32; scf.yield %t : i32 }"
    )
    product = "%n = arith.constant 1501 : i32; %r = arith.muli %x, %n : i32"
    assert judged("%x: i32", "i32", loop, product).counterexample.inputs[0].devices == [1]


def test_a_source_that_is_hardly_ever_defined_is_not_judged():
    source = "%c = arith.constant 0 : i32; %r = arith.divui %x, %c : i32"
    verdict = judged("%x: i32", "i32", source, "%r = arith.constant 7 : i32")
    assert (verdict.status, verdict.exit_code) == (UNJUDGED, 3)


@pytest.mark.parametrize("type", ["f80", "tf32", "tensor<2xf128>"])
def test_a_float_that_cannot_be_computed_with_is_not_judged(type):
    verdict = judged("%x: $T", type, "%r = arith.negf %x : $T", "%r = arith.addf %x, %x : $T")
    assert verdict.status is UNJUDGED and "does not compute" in verdict.detail


def test_the_command_prints_a_replay_that_fails_the_same_way(tmp_path):
    source, target = tmp_path / "a b.mlir", tmp_path / "c.mlir"
    type = "tensor<?xf32>"
    source.write_text(function(f"%x: {type}", f"%r = arith.subf %x, %x : {type}", type))
    target.write_text(function(f"%x: {type}", f"%a = arith.subf %x, %x : {type}; %r = arith.negf %a : {type}", type))
    first = support.congrue("check", source, target, "--json")
    found = json.loads(first.stdout)["counterexample"]
    assert (first.returncode, found["kind"], found["inputs"][0]["devices"]) == (1, "value", [[0.0]])
    again = support.congrue(*shlex.split(found["replay"])[1:])
    assert again.returncode == 1 and found["where"] in again.stdout
    assert support.congrue("check", source, target, "--replay", '[["nan"]]').returncode == 0
    assert support.congrue("check", source, target, "--replay", "[[[1]]]").returncode == 2


def test_workers_give_the_same_verdicts(cluster):
    source, wrong = (function("%x: i8", f"%r = arith.{op} %x, %x : i8", "i8") for op in ("andi", "xori"))
    texts = [f"{source}{each.replace('@f', '@g')}// -----\n{each}" for each in (source, wrong)]
    alone = congrue.check(*texts, split_input_file=True)
    assert [part.status for part in alone.parts] == [PROVED, REFUTED, REFUTED]
    for workers in ({"jobs": 2}, {"scheduler": cluster.scheduler_address}):
        assert congrue.check(*texts, split_input_file=True, **workers) == alone


def pair(path):
    return path.read_text(), path.with_name(path.name.replace(".src.", ".tgt.")).read_text()


@pytest.mark.parametrize("path", support.shared_files("cases/wrong/*.src.mlir"))
def test_wrong_pairs_are_refuted_and_replay(path):
    found = congrue.check(*pair(path)).counterexample
    again = congrue.check(*pair(path), replay=found.text, function=found.function, index_width=found.index_width)
    assert again.counterexample == replace(found, permissions=(), holds_with="")


@pytest.mark.parametrize(
    "path", [*support.shared_files("cases/right/*.src.mlir"), *support.shared_files("cases/missed/*.src.mlir")]
)
def test_right_pairs_hold(path):
    verdict = congrue.check(*pair(path), effort=0.15, fast_math="needs fast-math" in path.read_text())
    assert verdict.status in HOLDS


def test_a_computed_nan_that_loses_its_mantissa_may_become_either_infinity():
    cut = "%r = stablehlo.reduce_precision %a, format = e8m0 : $T"
    scaled = "%c = stablehlo.constant dense<{}> : $T; %{} = stablehlo.multiply %x, %c : $T;".format
    source = f"{scaled(2.0, 'p')} %a = stablehlo.negate %p : $T; {cut}"
    assert judged("%x: $T", "tensor<2xf32>", source, scaled(-2.0, "a") + cut)
    assert judged("%x: $T", "tensor<2xf32>", source, scaled(2.0, "a") + cut).status is REFUTED


def test_an_empty_source_passes_nothing():
    assert congrue.check("", function("%x: i8", "%r = arith.addi %x, %x : i8", "i8")).status is UNJUDGED
    assert congrue.check("", "")


def test_ops_outside_all_functions_may_go_only_if_they_do_nothing():
    constant = "%c = arith.constant 3 : i8\n"
    assert congrue.check(constant, "")
    assert congrue.check(constant + "vector.print %c : i8", "").status is REFUTED


@pytest.mark.parametrize("effort", [0, 1e308, float("nan")])
def test_an_effort_out_of_range_is_bad_input(effort):
    with pytest.raises(congrue.CongrueError, match="effort"):
        congrue.check("", "", effort=effort)
