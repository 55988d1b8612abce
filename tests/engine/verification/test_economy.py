"""What a check saves itself must not change what it finds."""

import numpy as np
import pytest

import congrue
import congrue.mlir
from congrue.engine.compilation import compiler
from congrue.engine.ir.types import F32, INDEX, index_width, parse_type
from congrue.engine.memory import one_run
from congrue.engine.semantics import effort
from congrue.engine.semantics.arrays import Array
from congrue.engine.verification import Status, batches, counterexamples, judge, smt
from congrue.engine.verification.judging import FixedModule
from congrue.engine.verification.verdicts import Need


def test_remembered_arithmetic_follows_the_width_of_index():
    for width, wanted in (64, 1 << 32), (32, 0), (64, 1 << 32):
        with index_width(width):
            assert (Array.of(INDEX, 1 << 16) * (1 << 16)).number() == wanted


def dot(padding):
    return f"""func.func @f(%a: tensor<40xf32>, %b: tensor<40xf32>, %c: tensor<f32>) -> tensor<f32> {{
      %zeros = arith.constant dense<{padding}> : tensor<f32>
      %d = linalg.dot ins(%a, %b : tensor<40xf32>, tensor<40xf32>) outs(%c : tensor<f32>) -> tensor<f32>
      %r = arith.addf %d, %zeros : tensor<f32>
      return %r : tensor<f32>
    }}"""


@pytest.mark.parametrize("seed", range(3))
def test_a_long_sum_is_minus_zero_on_some_input(seed):

    modules = [congrue.mlir.read(dot(each)).module for each in ("-0.0", "0.0")]
    assert judge(*modules, seed=seed, effort=0.1, prove=False, explains=False).status is Status.REFUTED


def counted(step, parameter=""):
    return f"""func.func @f({parameter}) {{
      {"%cast = arith.index_cast %n : i64 to index" if "i64" in parameter else ""}
      affine.for %i = 0 to 40 step {step} {{
        affine.for %j = 0 to {step} {{
          %k = affine.apply affine_map<(i, j) -> (i + j)>(%i, %j)
          func.call @use(%k) : (index) -> ()
        }}
      }}
      return
    }}
    func.func private @use(index)"""


@pytest.mark.parametrize(("parameter", "assumed"), [("", (Need.NARROW_INDEX,)), ("%n: index", ()), ("%n: i64", ())])
def test_a_verdict_says_so_where_the_narrow_index_was_left_out(monkeypatch, parameter, assumed):
    monkeypatch.setattr(batches, "STEPS", 10)
    monkeypatch.setattr(smt, "is_within_reach", lambda *_: False)
    verdict = congrue.check(counted(1, parameter), counted(2, parameter))
    assert verdict.status is Status.TESTED and verdict.assumed == assumed


def test_effort_does_not_depend_on_what_is_remembered():
    x, spent = Array.full(F32, (5000,), 0), []
    with one_run():
        for _ in range(2):
            with effort.ALLOWANCE.set(left := [10**6]):
                x.is_poison()
            spent.append(left)
    assert spent[0] == spent[1]


LAUNCH = """gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
  threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {{
  {}
  gpu.terminator
}}"""


def loading(offset, around):
    load = "%unused = vector.load %m[%c0, %at] : memref<2x4xi8>, vector<4xi8>"
    return f"""func.func @f(%m: memref<2x4xi8>, %v: vector<4xi8>) -> vector<4xi8> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %at = arith.constant {offset} : index
      %r = affine.for %i = 0 to 2 iter_args(%x = %v) -> vector<4xi8> {{
        {around.format(load)}
        affine.yield %x : vector<4xi8>
      }}
      return %r : vector<4xi8>
    }}"""


@pytest.mark.parametrize("around", ["{}", LAUNCH], ids=["plain", "launch"])
def test_a_kernel_that_treats_a_source_otherwise_is_not_shared(monkeypatch, around):
    monkeypatch.setattr(compiler, "HOT", 0)
    within, past = (FixedModule(congrue.mlir.read(loading(each, around)).module.op) for each in (0, 1))
    with one_run():
        assert judge(within, past, effort=0.05, prove=False).status is Status.TESTED
        assert judge(past, within, effort=0.05, prove=False).status is Status.UNJUDGED


@pytest.mark.parametrize("type", ["i64", "ui64"])
def test_a_word_is_rounded_to_a_float_once(type):
    top = 62 if type == "i64" else 63
    tie = (1 << top) + (1 << top - 24)
    numbers = [tie - 1, tie, tie + 1, *([-tie - 1] if type == "i64" else [])]
    up = 2.0**top + 2.0 ** (top - 23)
    made = Array.per_lane(parse_type(type), np.array(numbers, object)).convert(F32)
    assert made.data.tolist() == [2.0**top, 2.0**top, up, -up][: len(numbers)]


def test_a_large_counterexample_that_is_not_shrunk_replays(monkeypatch):
    monkeypatch.setattr(counterexamples, "_MOST_SHORTENED", 2)
    type = "tensor<40x40xf32>"
    texts = [
        f"func.func @f(%x: {type}) -> {type} {{ %r = {op} %x : {type}  return %r : {type} }}"
        for op in ("math.absf", "arith.negf")
    ]
    modules = [congrue.mlir.read(each).module for each in texts]
    found = judge(*modules, effort=0.05, explains=False).counterexample
    again = judge(*modules, replay=found.text, explains=False).counterexample
    assert (again.inputs, again.source) == (found.inputs, found.source)
    assert len(set(map(repr, np.ravel(found.inputs[0].devices)))) > 2


def halving(op, amount):
    return f"""func.func @f(%a: tensor<1024xf32>, %start: f32, %k: i64) -> (f32, i64) {{
      %sum = affine.for %i = 0 to 1024 iter_args(%s = %start) -> f32 {{
        %x = tensor.extract %a[%i] : tensor<1024xf32>
        %next = arith.addf %s, %x : f32
        affine.yield %next : f32
      }}
      %amount = arith.constant {amount} : i64
      %half = arith.{op} %k, %amount : i64
      return %sum, %half : f32, i64
    }}"""


@pytest.mark.parametrize("seed", range(8))
def test_an_integer_beside_a_while_loop_takes_many_values_however_little_the_effort(monkeypatch, seed):
    monkeypatch.setattr(batches, "STEPS", 0)
    texts = [
        f"""func.func @f(%k: i64) -> i64 {{
          %false = arith.constant false
          scf.while : () -> () {{ scf.condition(%false) }} do {{ scf.yield }}
          %r = arith.{op} %k, %k : i64
          return %r : i64
        }}"""
        for op in ("muli", "andi")  # which agree on 0 and 1
    ]
    modules = [congrue.mlir.read(each).module for each in texts]
    assert judge(*modules, seed=seed, prove=False, explains=False, long_loops=False).status is Status.REFUTED


def test_an_integer_beside_a_long_loop_takes_many_values_in_the_first_batch():
    modules = [congrue.mlir.read(each).module for each in (halving("divsi", 2), halving("shrsi", 1))]
    assert judge(*modules, effort=0.1, prove=False, explains=False).status is Status.REFUTED
