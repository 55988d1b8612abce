"""Pairs that were once judged wrongly, each beside a neighbour that must get the other verdict."""

import subprocess

import numpy as np
import pytest

import congrue
from congrue.engine.verification import Need, Status
from support import tool


def function(parameters, body, result):
    return f"func.func @f({parameters}) -> ({result}) {{\n{body}\nreturn %r : {result}\n}}"


def check(parameters, source, target, result, **options):
    texts = (function(parameters, each, result) for each in (source, target))
    return congrue.check(*texts, **{"effort": 0.02} | options)


@pytest.mark.parametrize(("size", "holds"), [(1, True), (2, False)])
def test_a_reduction_of_one_element_may_leave_out_its_initial_value(size, holds):
    row = f"tensor<{size}xi32>"
    source = f"""%r = stablehlo.reduce(%x init: %i) applies stablehlo.add across dimensions = [0]
        : ({row}, tensor<i32>) -> tensor<i32>"""
    target = f"""%s = stablehlo.slice %x [0:1] : ({row}) -> tensor<1xi32>
        %r = stablehlo.reshape %s : (tensor<1xi32>) -> tensor<i32>"""
    verdict = check(f"%x: {row}, %i: tensor<i32>", source, target, "tensor<i32>")
    assert bool(verdict) is holds
    if found := verdict.counterexample:
        assert found.source_steps[-1].text == "%r = stablehlo.reduce %x, %i"
        assert "%x" not in found.source_steps[0].text


@pytest.mark.parametrize(("result", "holds"), [("i32", True), ("f32", False)])
def test_a_product_of_floats_and_integers_may_convert_them_to_its_own_type(result, holds):
    a, b, c = (f"tensor<1x1x{each}>" for each in ("f16", "i32", result))
    target = f"""%a = stablehlo.convert %x : ({a}) -> {b}
        %p = stablehlo.multiply %a, %y : {b}
        %r = stablehlo.convert %p : ({b}) -> {c}"""
    assert bool(check(f"%x: {a}, %y: {b}", f"%r = stablehlo.dot %x, %y : ({a}, {b}) -> {c}", target, c)) is holds


def test_permissions_reach_complex_numbers():
    c = "complex<f32>"
    source, zero = f"%r = complex.sub %x, %x : {c}", f"%r = complex.constant [0.0 : f32, 0.0 : f32] : {c}"
    assert not check(f"%x: {c}", source, zero, c, allow="nsz")
    assert check(f"%x: {c}", source, zero, c, allow="nnan")
    cancelled = f"%s = complex.add %x, %y : {c}\n%r = complex.sub %s, %y : {c}"
    same = f"%n = complex.neg %x : {c}\n%r = complex.neg %n : {c}"
    assert check(f"%x: {c}, %y: {c}", cancelled, same, c, fast_math=True)
    assert not check(f"%x: {c}, %y: {c}", cancelled, same.replace("neg %n", "conj %n"), c, fast_math=True)


def test_no_tolerance_makes_a_number_of_zero_by_zero():
    body = """%p = arith.mulf %x, %y : f32
        %d = arith.subf %p, %p : f32
        %e = math.{} %d : f32
        %r = arith.divf %e, %e : f32"""
    assert not check("%x: f32, %y: f32", body.format("exp"), body.format("tanh"), "f32", allow="contract")


def test_a_gather_and_a_scatter_may_reach_several_allocations():
    program = """llvm.func @f(%x: vector<2xi32>) -> vector<2xi32> {
      %0 = llvm.mlir.constant(0 : i32) : i32
      %1 = llvm.mlir.constant(1 : i32) : i32
      %on = llvm.mlir.constant(dense<true> : vector<2xi1>) : vector<2xi1>
      %a = llvm.alloca %1 x i32 : (i32) -> !llvm.ptr
      %b = llvm.alloca %1 x i32 : (i32) -> !llvm.ptr
      %u = llvm.mlir.poison : P
      %v = llvm.insertelement %a, %u[%0 : i32] : P
      %ab = llvm.insertelement %b, %v[%1 : i32] : P
      %ba = llvm.shufflevector %ab, %ab [1, 0] : P
      "llvm.intr.masked.scatter"(%x, %ab, %on) <{alignment = 4 : i32}> : (vector<2xi32>, P, vector<2xi1>) -> ()
      %r = "llvm.intr.masked.gather"(%ba, %on) <{alignment = 4 : i32}> : (P, vector<2xi1>) -> vector<2xi32>
      llvm.return %r : vector<2xi32>
    }""".replace("P", "vector<2x!llvm.ptr>")
    (ran,) = congrue.run(program, "f", [[3, 4]], mlir_opt=tool("mlir-opt"))
    assert ran.results[0].tolist() == [4, 3]


def on_complex(name):
    c = "complex<f32>"
    operands = {"div": "%x, %y", "pow": "%x, %y", "powi": "%x, %n"}.get(name, "%x")
    result = {"abs": "f32", "angle": "f32"}.get(name, c)
    body = f"%r = complex.{name} {operands} : {c}{', i8' * (name == 'powi')}"
    return function(f"%x: {c}, %y: {c}, %n: i8", body, result).replace("@f", f"@{name}")


def test_complex_functions_agree_with_their_lowerings():
    names = "abs angle cos div exp expm1 log log1p pow powi rsqrt sign sin sqrt tan tanh"
    source = "\n".join(map(on_complex, names.split()))
    command = [tool("mlir-opt"), "--convert-complex-to-standard"]
    verdict = congrue.check_passes(source, command, effort=0.01, lanes=64, prove=False)
    assert verdict, str(verdict)
    wrong = on_complex("sin").replace("complex.sin", "complex.tan")
    assert congrue.check(on_complex("sin"), wrong, effort=0.01).status is Status.REFUTED


def test_the_real_part_has_the_low_bits():
    there, back = "complex.bitcast %x : i64 to complex<f32>", "complex.bitcast %z : complex<f32> to i64"
    program = function("%x: i64", f"%z = {there}\n%r = complex.re %z : complex<f32>", "f32")
    assert congrue.run(program, "f", [0x40000000_3F800000])[0].results == [1.0]
    assert congrue.run(function("%x: i64", f"%z = {there}\n%r = {back}", "i64"), "f", [5 << 32 | 7])[0].results == [
        5 << 32 | 7
    ]


@pytest.mark.parametrize("inclusive", ["true", "false"])
def test_a_scan_agrees_with_its_loops(inclusive):
    rows, row = "memref<2x3xi32>", "memref<2xi32>"
    source = f"""func.func @f(%x: {rows}, %o: {rows}, %a: {row}) {{
      iree_linalg_ext.scan dimension(1) inclusive({inclusive}) ins(%x : {rows}) outs(%o, %a : {rows}, {row}) {{
      ^bb0(%p: i32, %q: i32):
        %s = arith.subi %p, %q : i32
        iree_linalg_ext.yield %s : i32
      }}
      return
    }}"""
    command = [tool("iree-opt"), "--pass-pipeline=builtin.module(func.func(iree-linalg-ext-to-loops))"]
    verdict = congrue.check_passes(source, command, effort=0.01, lanes=16, prove=False, ordinary_inputs=True)
    assert verdict.status is Status.TESTED, str(verdict)


def test_a_scan_of_tensors_gives_running_totals():
    body = """%r, %last = tm_tensor.scan dimension(0) inclusive(true) ins(%x : T) outs(%x, %a : T, tensor<i64>) {
      ^bb0(%p: i64, %q: i64):
        %s = arith.addi %p, %q : i64
        tm_tensor.yield %s : i64
      } -> T, tensor<i64>"""
    program = function("%x: T, %a: tensor<i64>", body, "T").replace("T", "tensor<4xi64>")
    assert np.array_equal(congrue.run(program, "f", [[1, 2, 3, 4], 9])[0].results[0], [1, 3, 6, 10])


def test_a_split_log_is_not_refuted_between_its_parts():
    parts = [function("%x: i8", f"%r = arith.{name} %x, %x : i8", "i8") for name in ("addi", "muli")]
    command = [tool("mlir-opt"), "--split-input-file", "--cse", "--canonicalize", "--mlir-print-ir-after-all"]
    log = subprocess.run(command, input="\n// -----\n".join(parts), capture_output=True, text=True).stderr
    options = {"mlir_opt": tool("mlir-opt"), "explains": False}
    verdict = congrue.check_log(log, **options)
    assert verdict.status is Status.UNJUDGED and "--split-input-file" in str(verdict)
    assert congrue.check_log(log, split_input_file=True, **options)
    assert congrue.check_log(log, only=3, **options).status is Status.REFUTED


def test_a_counterexample_has_a_negative_zero_only_if_it_needs_one():
    picked = "%r = vector.extract %x[{}] : f32 from vector<2xf32>"
    for seed in range(3):
        verdict = check("%x: vector<2xf32>", picked.format(0), picked.format(1), "f32", seed=seed)
        assert sorted(map(str, verdict.counterexample.inputs[0].devices[0])) == ["0.0", "1.0"]


def test_a_counterexample_is_one_that_no_permission_excuses():
    source = "%s = arith.addf %x, %y : f32\n%r = arith.addf %s, %z : f32"
    target = """%s = arith.addf %y, %z : f32
        %t = arith.addf %x, %s : f32
        %c = arith.constant 77.0 : f32
        %is = arith.cmpf oeq, %x, %c : f32
        %r = arith.select %is, %z, %t : f32"""
    found = check("%x: f32, %y: f32, %z: f32", source, target, "f32", effort=0.2).counterexample
    assert found.inputs[0].devices == [77.0] and not found.holds_with


def test_the_programs_do_not_part_where_an_argument_is_only_widened():
    source = "%r = arith.constant 5.0 : f32"
    target = """%w = arith.extf %x : f16 to f32
        %v = vector.broadcast %w : f32 to vector<2xf32>
        %n = arith.negf %v : vector<2xf32>
        %r = vector.extract %n[0] : f32 from vector<2xf32>"""
    found = check("%x: f16", source, target, "f32").counterexample
    assert [step.op for step in found.target_steps if step.is_parting] == ["arith.negf"]


@pytest.mark.parametrize(
    ("parameter", "given"), [("%x: i64", "arith.index_cast %x : i64 to index"), ("", "call @size() : () -> index")]
)
def test_an_index_may_be_huge_without_being_an_argument(parameter, given):
    narrowed = f"%i = {given}\n%n = arith.index_cast %i : index to i32\n%r = arith.index_cast %n : i32 to index"
    declared = "\nfunc.func private @size() -> index"
    pair = [function(parameter, each, "index") + declared for each in (f"%r = {given}", narrowed)]
    found = congrue.check(*pair, effort=0.02).counterexample
    assert (found.needs, found.holds_with) == ((Need.HUGE_INDEX,), "--ordinary-inputs")
    assert congrue.check(*pair, replay=found.text, index_width=64).status is Status.REFUTED


def test_a_difference_in_effects_may_go_with_a_permission():
    body = "%r = arith.cmpf {} %x, %y : f32\nscf.if %r {{ vector.print %x : f32 }}"
    found = check("%x: f32, %y: f32", body.format("olt,"), body.format("ult,"), "i1").counterexample
    assert (found.kind, found.permissions) == ("effect", ("nnan",))


def test_a_step_shows_the_poison_that_a_flag_makes():
    added = "%r = arith.addf %x, %x fastmath<{}> : f32"
    found = check("%x: f32", added.format("none"), added.format("nnan"), "f32").counterexample
    assert found.target_steps[-1].value == "poison"


def test_an_index_of_zero_does_not_hide_where_the_programs_part():
    source = """%z = arith.constant 0 : index
        %r = arith.addi %x, %x : i8
        memref.store %r, %m[%z] : memref<1xi8>"""
    target = """%r = arith.addi %x, %x : i8
        %w = arith.xori %x, %x : i8
        affine.store %w, %m[0] : memref<1xi8>"""
    found = check("%m: memref<1xi8>, %x: i8", source, target, "i8").counterexample
    assert [step.op for step in found.target_steps if step.is_parting] == ["arith.xori"]


def test_a_difference_that_only_a_wide_index_shows_says_so():
    narrowed = "%n = arith.index_castui %x : index to i32\n%r = arith.extui %n : i32 to i64"
    found = check("%x: index", "%r = arith.index_castui %x : index to i64", narrowed, "i64").counterexample
    assert found.holds_with == "--index-width 32"


FITTING = {
    "the bound of an affine loop": (
        "%a: memref<?xi8>, %b: memref<?xi8>, %x: i8",
        """affine.for %i = 0 to 29 {
          affine.store %x, %a[%i] : memref<?xi8>
          affine.store %x, %b[%i] : memref<?xi8>
        }
        %y = arith.addi %x, %x : i8""",
    ),
    "a slice that holds a vector": (
        "%t: tensor<?x?x?xi8>, %i: index, %j: index, %m: index, %n: index, %k: index, %l: index, %x: i8",
        """%s = tensor.extract_slice %t[0, %i, %j] [1, %m, %n] [1, 1, 1] : tensor<?x?x?xi8> to tensor<?x?xi8>
        %v = vector.transfer_read %s[%k, %l], %x {in_bounds = [true]} : tensor<?x?xi8>, vector<6xi8>
        %y = vector.extract %v[5] : i8 from vector<6xi8>""",
    ),
}


@pytest.mark.parametrize("name", FITTING)
def test_sizes_are_found_for(name):
    parameters, body = FITTING[name]
    ours, theirs = (f"{body}\n%r = arith.{each} %y, %y : i8" for each in ("andi", "ori"))
    assert check(parameters, ours, theirs, "i8", index_width=64, effort=0.05).status is Status.TESTED


def test_contract_on_a_cast_matters_only_where_the_rounding_can_be_left_out():
    def emulated(name, x, result):
        return f"""%w{result} = arith.extf {x} fastmath<contract> : bf16 to f32
        %v{result} = arith.extf %y fastmath<contract> : bf16 to f32
        %e{result} = arith.{name} %w{result}, %v{result} : f32
        %{result} = arith.truncf %e{result} fastmath<contract> : f32 to bf16\n"""

    parameters, options = "%x: bf16, %y: bf16", {"effort": 0.01}
    assert check(parameters, "%r = arith.mulf %x, %y : bf16", emulated("mulf", "%x", "r"), "bf16", **options)
    source = "%s = arith.addf %x, %y : bf16\n%r = arith.mulf %s, %y : bf16"
    target = emulated("addf", "%x", "s") + emulated("mulf", "%s", "r")
    found = check(parameters, source, target, "bf16", **options).counterexample
    assert found.permissions == ("contract",) and 0 not in [each.devices[0] for each in found.inputs]


def test_a_permission_excuses_nothing_that_it_has_no_op_for():
    quotient = """%one = arith.constant 1.0 : f32
        %d = arith.addf %x, %x : f32
        %e = math.expm1 %d : f32
        %f = arith.addf %e, %one : f32
        %g = arith.addf %f, %one : f32
        %q = arith.divf %e, %g : f32
        %r = arith.minnumf %q, %one : f32"""
    assert not check("%x: f32", "%r = math.tanh %x : f32", quotient, "f32", allow="arcp,nnan")
    source = """%r = affine.for %i = 0 to 2 iter_args(%s = %y) -> f32 {
          %e = vector.extract %x[%i] : f32 from vector<2xf32>
          %t = arith.addf %s, %e : f32
          affine.yield %t : f32
        }"""
    target = "%s = vector.reduction <add>, %x : vector<2xf32> into f32\n%r = arith.addf %s, %y : f32"
    assert check("%x: vector<2xf32>, %y: f32", source, target, "f32").counterexample.permissions == ("reassoc",)


def test_the_programs_do_not_part_at_poison_that_is_overwritten():
    target = """%p = arith.addf %x, %x : f32
        %u = ub.poison : vector<2xf32>
        %w = arith.negf %u : vector<2xf32>
        %v = vector.insert %p, %w[0] : f32 into vector<2xf32>
        %n = arith.negf %v : vector<2xf32>
        %r = vector.extract %n[0] : f32 from vector<2xf32>"""
    found = check("%x: f32", "%r = arith.addf %x, %x : f32", target, "f32").counterexample
    assert [step.text for step in found.target_steps if step.is_parting] == ["%n = arith.negf %v"]


@pytest.mark.parametrize(("x", "nearest"), [(0.0, 2.0**-127), (-2.0, 2.0)])
def test_a_bare_exponent_has_no_zero_and_no_sign(x, nearest):
    body = "%e = arith.truncf %x : f32 to f8E8M0FNU\n%r = arith.extf %e : f8E8M0FNU to f64"
    assert congrue.run(function("%x: f32", body, "f64"), "f", [x])[0].results == [nearest]


@pytest.mark.parametrize(("last", "holds"), [("divide", True), ("remainder", False)])
def test_a_choice_of_the_targets_may_give_an_exact_zero(last, holds):
    """The sum is 0 only if the initial value counts twice."""
    body = """%i = stablehlo.constant dense<0.25> : tensor<f32>
        %row = stablehlo.constant dense<[-0.25, -0.125, -0.125]> : tensor<3xf32>
        %s = stablehlo.reduce(%row init: %i) applies stablehlo.add across dimensions = [0]
            : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
        %r = stablehlo.{} %x, %s : tensor<f32>"""
    target = body.format(last) + "\n%unused = stablehlo.abs %x : tensor<f32>"
    assert bool(check("%x: tensor<f32>", body.format("divide"), target, "tensor<f32>")) is holds


@pytest.mark.parametrize(("pivot", "size", "is_wrong"), [(0.25, "9.0e307", False), (0.0, "9.0", True)])
def test_a_regrouped_solve_may_overflow_but_not_divide_by_zero(pivot, size, is_wrong):
    matrix = "tensor<1x1xf64>"
    given = f"""%a = stablehlo.constant dense<{pivot}> : {matrix}
        %b = stablehlo.constant dense<{size}> : {matrix}
        %zero = stablehlo.constant dense<0.0> : {matrix}"""
    source = f"{given} %p = stablehlo.multiply %zero, %b : {matrix} %r = stablehlo.multiply %p, %p : {matrix}"
    target = f"""{given} %s = "stablehlo.triangular_solve"(%a, %b) <{{left_side = true, lower = true,
        unit_diagonal = false, transpose_a = #stablehlo<transpose NO_TRANSPOSE>}}> : ({matrix}, {matrix}) -> {matrix}
        %r = stablehlo.multiply %zero, %s : {matrix}"""
    assert (check("", source, target, matrix, allow="reassoc").status is Status.REFUTED) is is_wrong


@pytest.mark.parametrize("overflow", ["stablehlo.multiply %b, %b : {0}", "SOLVE : ({0}, {0}) -> {0}"])
def test_a_target_that_always_overflows_does_not_pass(overflow):
    matrix = "tensor<1x1xf32>"
    solve = """"stablehlo.triangular_solve"(%a, %b) <{left_side = true, lower = true, unit_diagonal = false,
        transpose_a = #stablehlo<transpose NO_TRANSPOSE>}>"""
    source = f"%p = stablehlo.multiply %x, %x : {matrix} %r = stablehlo.add %p, %x : {matrix}"
    target = f"""%a = stablehlo.constant dense<0.25> : {matrix}
        %b = stablehlo.constant dense<3.0e38> : {matrix}
        %unused = {overflow.format(matrix).replace("SOLVE", solve)}
        %r = stablehlo.negate %x : {matrix}"""
    assert not check(f"%x: {matrix}", source, target, matrix, allow="reassoc")


def test_a_reduction_runs_at_the_highest_rank():
    type = f"tensor<{'1x' * 31}2xi8>"
    body = f"""%r = stablehlo.reduce(%x init: %i) applies stablehlo.xor across dimensions = []
        : ({type}, tensor<i8>) -> {type}"""
    wrong = f"%r = stablehlo.not %x : {type}"
    assert check(f"%x: {type}, %i: tensor<i8>", body, wrong, type).status is Status.REFUTED
