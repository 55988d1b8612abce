"""A compiled loop does exactly what the interpreter does: values, poison, memory, and which op is undefined."""

import subprocess
from random import Random

import numpy as np
import pytest

import congrue
from congrue import mlir
from congrue.engine.generation import control_flow, indexed_flow
from congrue.engine.ops.registry import all_ops
from congrue.engine.verification.budget import OutOfWork
from congrue.engine.verification.differential import Trial
from congrue.engine.verification.inputs import InputSpace
from congrue.engine.verification.nondeterminism import Perturber
from congrue.engine.verification.programs import Program, Scope
from support import tool
from support.compiling import assert_agree


def once(name, parameters, lines):
    """A function that runs these ops, each with its result's type, in a loop of one trip."""
    types = ", ".join(type for _, type in lines)
    return f"""func.func @{name}({parameters}) -> ({types}) {{
      {"".join(f"%p{n} = ub.poison : {type}\n" for n, (_, type) in enumerate(lines))}
      %r:{len(lines)} = affine.for %i = 0 to 1 iter_args({", ".join(f"%q{n} = %p{n}" for n in range(len(lines)))})
          -> ({types}) {{
        {"".join(f"%v{n} = {op}\n" for n, (op, _) in enumerate(lines))}
        affine.yield {", ".join(f"%v{n}" for n in range(len(lines)))} : {types}
      }}
      return {", ".join(f"%r#{n}" for n in range(len(lines)))} : {types}
    }}"""


def uniform_ops(kind, type):
    return [
        (op, f"{op.name} {', '.join(['%a', '%b', '%c'][: op.arity])} : {type}")
        for op in all_ops()
        if op.name.startswith(("arith.", "math.")) and "elementwise" in op.classes and op.gives is None
        if kind in op.takes and op.name not in ("arith.select", "math.fpowi", "math.clampf")
    ]


@pytest.mark.parametrize("type", ["i1", "i7", "i64", "index"])
def test_integer_ops(runs, type):
    ops = [(op, text) for op, text in uniform_ops("int", type) if op.name != "math.ipowi" or type == "i7"]
    lines = [(text, type) for op, text in ops if "div" not in op.name and "rem" not in op.name]
    lines += [(f"arith.{op} %a, %b overflow<nsw, nuw> : {type}", type) for op in ("addi", "subi", "muli", "shli")]
    lines += [(f"arith.cmpi {test}, %a, %b : {type}", "i1") for test in ("slt", "ule", "ne")]
    if type != "index":
        lines += [(f"arith.{op} %a : {type} to {to}", to) for op in ("sitofp", "uitofp") for to in ("f32", "f64")]
    divisions = [(text, type) for op, text in ops if "div" in op.name or "rem" in op.name]
    parameters = f"%a: {type}, %b: {type}"
    text = once("f", parameters, lines) + once("g", parameters, divisions)
    assert_agree(text, lanes=512, width=32)
    assert len(runs) == 2


@pytest.mark.parametrize("type", ["f32", "f64", "f16", "bf16", "f8E4M3FN", "f8E5M2FNUZ"])
def test_float_ops(runs, type):
    lines = [(text, type) for _, text in uniform_ops("float", type)]
    lines += [(f"arith.cmpf {test}, %a, %b : {type}", "i1") for test in ("olt", "uge", "one")]
    lines += [(f"arith.{op} %a : {type} to {to}", to) for op in ("fptosi", "fptoui") for to in ("i8", "i64")]
    lines += [(f"arith.sitofp %n : i32 to {type}", type), (f"arith.addf %a, %b fastmath<nnan,nsz> : {type}", type)]
    if type != "f64":
        lines += [(f"arith.truncf %x : f64 to {type}", type), (f"arith.extf %a : {type} to f64", "f64")]
    assert_agree(once("f", f"%a: {type}, %b: {type}, %c: {type}, %n: i32, %x: f64", lines), lanes=512)
    assert len(runs) == 1


def lowered(text, *passes):
    return subprocess.run([tool("mlir-opt"), *passes], input=text, text=True, capture_output=True, check=True).stdout


@pytest.mark.parametrize("passes", [(), ("--lower-affine", "--convert-scf-to-cf")])
def test_random_control_flow(runs, passes):
    texts = [control_flow.program(seed, f"f{seed}", hazards=seed % 2) for seed in range(8)]
    texts += [indexed_flow.program(seed, f"g{seed}") for seed in range(5)]
    assert_agree(lowered("\n".join(each for each in texts if not passes or "forall" not in each), *passes), lanes=8)
    assert sum(map(bool, runs)) > 6


MEMORY = """
memref.global "private" @state : memref<4xi8> = dense<1>
func.func private @twice(%x: f32) -> f32 {
  %state = memref.get_global @state : memref<4xi8>
  %old = affine.load %state[1] : memref<4xi8>
  affine.store %old, %state[2] : memref<4xi8>
  %y = arith.addf %x, %x : f32
  return %y : f32
}
func.func @mixed(%a: memref<?xf32, strided<[?], offset: ?>>, %b: memref<6xi16>, %flags: memref<6xi1>, %n: index) {
  affine.for %i = 0 to %n {
    %scratch = memref.alloc() : memref<2xf32>
    %x = affine.load %a[%i] : memref<?xf32, strided<[?], offset: ?>>
    %flag = affine.load %flags[%i] : memref<6xi1>
    scf.if %flag {
      %y = func.call @twice(%x) : (f32) -> f32
      affine.store %y, %scratch[0] : memref<2xf32>
    }
    %z = affine.load %scratch[0] : memref<2xf32>
    %k = arith.fptosi %z : f32 to i16
    affine.store %k, %b[%i] : memref<6xi16>
    memref.dealloc %scratch : memref<2xf32>
  }
  return
}
func.func @racing(%a: memref<4x4xi8>, %b: memref<8xi64>, %step: index, %guard: i1) {
  affine.parallel (%i) = (0) to (2) {
    %own = memref.alloca() : memref<2xi64>
    affine.parallel (%j) = (0) to (2) {
      %x = affine.load %a[%i * symbol(%step), %j] : memref<4x4xi8>
      %y = arith.extsi %x : i8 to i64
      affine.store %y, %own[%j] : memref<2xi64>
      scf.if %guard {
        affine.store %y, %b[%i * symbol(%step) + %j] : memref<8xi64>
      }
    }
  }
  return
}
func.func @product(%a: memref<3x3xi8>, %b: memref<3x3xi8>, %c: memref<3x3xi8>) {
  affine.for %i = 0 to 2 {
    linalg.matmul ins(%a, %b : memref<3x3xi8>, memref<3x3xi8>) outs(%c : memref<3x3xi8>)
  }
  return
}"""


def test_overlapping_memory_and_races(runs):
    assert_agree(MEMORY, batches=6, lanes=12)
    assert len(runs) >= 15 and all(runs)


def test_views_at_run_time_offsets_and_sizes(runs):
    window, square = "memref<?x?xi8, strided<[6, 1], offset: ?>>", "memref<?x?xi8, strided<[?, ?], offset: ?>>"
    line, cube = "memref<?xi8, strided<[?], offset: ?>>", "memref<?x1x?xi8, strided<[?, ?, ?], offset: ?>>"
    text = f"""func.func @f(%m: memref<4x6xi8>, %pairs: memref<4xvector<2xi8>>, %n: index) {{
      %one = arith.constant 1 : index
      affine.for %i = 0 to 3 {{
        %window = memref.subview %m[%i, %i] [%one, %n] [1, 1] : memref<4x6xi8> to {window}
        %square = memref.cast %window : {window} to {square}
        %width = memref.dim %square, %one : {square}
        %cube = memref.expand_shape %square [[0, 1], [2]] output_shape [%one, 1, %width] : {square} into {cube}
        %line = memref.collapse_shape %cube [[0, 1, 2]] : {cube} into {line}
        %p:4 = memref.extract_strided_metadata %line : {line} -> memref<i8>, index, index, index
        %again = memref.reinterpret_cast %p#0 to offset: [%p#1], sizes: [%p#2], strides: [%p#3] : memref<i8> to {line}
        %at:2 = affine.delinearize_index %i into (%width) : index, index
        %x = memref.load %again[%at#1] : {line}
        %old = memref.atomic_rmw addi %x, %m[%i, %one] : (i8, memref<4x6xi8>) -> i8
        %pair = vector.from_elements %x, %old : vector<2xi8>
        memref.store %pair, %pairs[%i] : memref<4xvector<2xi8>>
      }}
      return
    }}"""
    assert_agree(text, batches=4, lanes=12)
    assert runs and all(runs)


def test_a_failing_assertion_goes_back_to_the_interpreter(runs):
    text = """func.func @f(%m: memref<4xi1>) {
      affine.for %i = 0 to 4 {
        %ok = affine.load %m[%i] : memref<4xi1>
        cf.assert %ok, "false"
      }
      return
    }"""
    assert_agree(text)
    assert None in runs


def test_a_long_loop_is_compiled_unasked():
    text = """func.func @f() -> i64 {
      %zero = arith.constant 0 : i64
      %sum = affine.for %i = 0 to 5000000 iter_args(%sum = %zero) -> i64 {
        %x = arith.index_cast %i : index to i64
        %next = arith.addi %sum, %x overflow<nsw> : i64
        affine.yield %next : i64
      }
      return %sum : i64
    }"""
    assert congrue.run(text, fuel=100_000)[0].results == [5_000_000 * 4_999_999 // 2]
    assert "still going" in congrue.run(text.replace("5000000", "5000000000000"), fuel=1200)[0].obstacle


def sum_of(first, index):
    return f"""func.func @f(%m: memref<40xf32>) -> f32 {{
      %zero = arith.constant 0.0 : f32
      %r = affine.for %i = {first} to 40 iter_args(%sum = %zero) -> f32 {{
        %x = affine.load %m[{index}] : memref<40xf32>
        %next = arith.addf %sum, %x : f32
        affine.yield %next : f32
      }}
      return %r : f32
    }}"""


def trial_of(source, target, allow=(), **options):
    scopes = [Scope(mlir.read(each).module.op) for each in (source, target)]
    return Trial(*(Program(scope.module.symbols()["f"], scope) for scope in scopes), frozenset(allow), 64, **options)


def differs(trial, lanes=25):
    space, random = InputSpace(trial.source, trial.target), Random(0)
    with np.errstate(all="ignore"):
        return bool(trial.examine(space.draw(space.layout(random), lanes, random, 0)).confirmed)


def test_a_compiled_sum_may_be_regrouped_only_by_permission(runs):
    forwards, backwards = sum_of(0, "%i"), sum_of(0, "39 - %i")
    assert differs(trial_of(forwards, backwards))
    assert not differs(trial_of(forwards, backwards, ["reassoc"]))
    assert differs(trial_of(forwards, sum_of(1, "39 - %i"), ["reassoc"]))
    assert all(runs)


def test_a_jump_back_to_a_block_that_a_constant_condition_skips(runs):
    text = """func.func @f(%x: i8, %flag: i1) -> i8 {
      %true = arith.constant true
      %one = arith.constant 1 : i8
      cf.br ^head(%x : i8)
    ^head(%a: i8):
      cf.cond_br %true, ^FIRST(%a : i8), ^SECOND(%a : i8)
    ^left(%b: i8):
      cf.cond_br %flag, ^right(%b : i8), ^end(%b : i8)
    ^right(%c: i8):
      %d = arith.shrui %c, %one : i8
      %odd = arith.trunci %c : i8 to i1
      cf.cond_br %odd, ^left(%d : i8), ^end(%d : i8)
    ^end(%e: i8):
      %half = arith.shrui %e, %one : i8
      %again = arith.trunci %e : i8 to i1
      cf.cond_br %again, ^head(%half : i8), ^exit
    ^exit:
      return %e : i8
    }"""
    for first, second in (("left", "right"), ("right", "left")):
        for condition in ("true", "false"):
            named = text.replace("FIRST", first).replace("SECOND", second)
            assert_agree(named.replace("constant true", f"constant {condition}"), lanes=8)
    assert len(runs) == 4 and all(runs)


def test_a_rounding_may_be_skipped_across_the_end_of_a_loop(runs):
    text = """func.func @f(%x: f32, %flag: i1) -> f32 {
      %false = arith.constant false
      cf.br ^loop(%x, %flag : f32, i1)
    ^loop(%a: f32, %again: i1):
      %b = arith.addf %a, %a : f32
      %narrow = arith.truncf %b fastmath<contract> : f32 to f16
      cf.cond_br %again, ^loop(%b, %false : f32, i1), ^exit
    ^exit:
      %wide = arith.extf %narrow fastmath<contract> : f16 to f32
      return %wide : f32
    }"""
    assert_agree(text)
    assert runs and all(runs)


def test_the_result_of_an_unknown_op_is_no_constant(runs):
    text = """func.func @f(%x: i8) -> i8 {
      %k = "some.constant"(%x) : (i8) -> i8
      %r = affine.for %i = 0 to 2 iter_args(%a = %x) -> i8 {
        %b = arith.addi %a, %k : i8
        affine.yield %b : i8
      }
      return %r : i8
    }"""
    assert_agree(text, batches=2)
    assert runs and all(runs)


def test_an_address_that_comes_into_a_loop_as_an_integer(runs):
    text = """func.func @f(%x: i8) -> i8 {
      %one = arith.constant 1 : i64
      %p = llvm.alloca %one x i8 : (i64) -> !llvm.ptr
      %n = llvm.ptrtoint %p : !llvm.ptr to i64
      affine.for %i = 0 to 2 {
        %q = llvm.inttoptr %n : i64 to !llvm.ptr
        llvm.store %x, %q : i8, !llvm.ptr
      }
      %r = llvm.load %p : !llvm.ptr -> i8
      return %r : i8
    }"""
    assert_agree(text, lanes=4)
    assert runs


def test_the_bits_of_a_nan_from_an_earlier_trip_are_free(runs):
    text = """func.func @f(%x: f32) -> i32 {
      %zero = arith.constant 0 : i32
      %r:2 = affine.for %i = 0 to 2 iter_args(%a = %x, %bits = %zero) -> (f32, i32) {
        %seen = arith.bitcast %a : f32 to i32
        %b = arith.subf %a, %a : f32
        affine.yield %b, %seen : f32, i32
      }
      return %r#1 : i32
    }"""
    unrolled = """func.func @f(%x: f32) -> i32 {
      %b = arith.subf %x, %x : f32
      %seen = arith.bitcast %b : f32 to i32
      return %seen : i32
    }"""
    assert not differs(trial_of(text, unrolled))


@pytest.mark.parametrize("is_interpreted", [False, True])
def test_reductions_are_resampled_where_only_compiled_code_has_the_fuel(runs, monkeypatch, is_interpreted):
    if is_interpreted:
        monkeypatch.setattr(Perturber, "must_see", lambda *_: True)

    def with_little_fuel(order):
        texts = [
            f"""func.func @f(%v: vector<3xf32>) -> f32 {{
              %zero = arith.constant 0.0 : f32
              %r = affine.for %i = 0 to 4 iter_args(%last = %zero) -> f32 {{
                %w = vector.shuffle %v, %v {each} : vector<3xf32>, vector<3xf32>
                %sum = vector.reduction <add>, %w fastmath<reassoc> : vector<3xf32> into f32
                affine.yield %sum : f32
              }}
              return %r : f32
            }}"""
            for each in ([0, 1, 2], order)
        ]
        trial = trial_of(*texts)
        trial.fuel = 10
        return trial

    assert not differs(with_little_fuel([2, 1, 0]))
    assert differs(with_little_fuel([2, 1, 1]))


def test_the_budget_stops_a_loop_in_the_midst_of_its_run(runs):
    text = """func.func @f(%x: i8) -> i8 {
      %r = affine.for %i = 0 to 1000000000000 iter_args(%a = %x) -> i8 {
        %b = arith.muli %a, %x : i8
        affine.yield %b : i8
      }
      return %r : i8
    }"""
    trial = trial_of(text, text)
    trial.fuel, trial.budget.most = 10**9, 50
    with pytest.raises(OutOfWork):
        differs(trial, lanes=1)
