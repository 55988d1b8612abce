import itertools

import numpy as np
import pytest
import z3

from congrue import mlir
from congrue.engine import ops
from congrue.engine import semantics as sem
from congrue.engine.heads import make_head
from congrue.engine.ir.constants import Constant, parse_constant
from congrue.engine.ir.types import F32, I1, I8, I32, INDEX, parse_type
from congrue.engine.semantics.constant_evaluation import evaluate
from congrue.engine.semantics.folding import PICKING, WRAPPING, fold


def outcomes(text, *arguments, **settings):
    module = mlir.read(text).module.op
    return list(sem.interpret(module.symbols()["f"], arguments, module, sem.Settings(**settings)))


GUARDED = """func.func @f(%p: i1, %x: i8, %y: i8) -> i8 {
  %r = scf.if %p -> i8 { %q = arith.divsi %x, %y : i8
    scf.yield %q : i8 } else { scf.yield %x : i8 }
  return %r : i8 }"""


def test_a_branch_not_taken_has_no_undefined_behaviour():
    lanes = sem.Array.per_lane
    (outcome,) = outcomes(GUARDED, lanes(I1, [0, 1, 1, 1]), lanes(I8, [5, 5, -128, -7]), lanes(I8, [0, 0, -1, 2]))
    assert outcome.undefined.data.tolist() == [False, True, True, False]
    assert outcome.results[0].data[[0, 3]].tolist() == [5, -3]


def test_the_same_program_runs_on_z3():
    p, x, y = sem.Array.unknown("p", I1), sem.Array.unknown("x", I8), sem.Array.unknown("y", I8)
    (outcome,) = outcomes(GUARDED, p, x, y)
    expected = p & (y.eq(0) | (x.eq(-128) & y.eq(-1)))
    assert z3.Solver().check(outcome.undefined.ne(expected).terms()[0]) == z3.unsat


def test_lanes_are_split_where_sizes_differ():
    text = "func.func @f(%n: index) -> tensor<?xi8> { %t = tensor.empty(%n) : tensor<?xi8>\n return %t : tensor<?xi8> }"
    found = outcomes(text, sem.Array.per_lane(INDEX, [2, 3, 2]))
    assert {each.results[0].shape: each.lanes.tolist() for each in found} == {(2,): [0, 2], (3,): [1]}


def test_only_the_lanes_that_loop_on_run_out_of_fuel():
    text = """func.func @f(%n: index) -> index {
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %r = scf.for %i = %0 to %n step %1 iter_args(%sum = %0) -> index {
        %next = arith.addi %sum, %i : index
        scf.yield %next : index }
      return %r : index }"""
    seen = {}
    for outcome in outcomes(text, sem.Array.per_lane(INDEX, [4, 2**40]), fuel=300):
        for place, lane in enumerate(outcome.lanes):
            unfinished = outcome.unfinished.in_lanes(len(outcome.lanes)).data[place]
            seen[lane] = None if unfinished else outcome.results[0].in_lanes(len(outcome.lanes)).data[place]
    assert seen == {0: 6, 1: None}


def test_unknown_ops_are_events_in_order():
    text = """func.func @f(%x: i32) -> (i32, i32) {
      %a = "my.first"(%x) : (i32) -> i32
      %b = "my.second"(%a) : (i32) -> i32
      return %a, %b : i32, i32 }"""
    (once,), (again,) = (outcomes(text, sem.Array.of(I32, 7)) for _ in range(2))
    assert [event.op.name for event in once.events] == ["my.first", "my.second"]
    assert once.events[1].operands[0].data == once.results[0].data == again.results[0].data


def test_a_zero_tie_may_go_either_way():
    text = "func.func @f(%a: f32, %b: f32) -> f32 { %r = arith.maxnumf %a, %b : f32\n return %r : f32 }"
    arguments = sem.Array.per_lane(F32, [0.0, 1.0]), sem.Array.of(F32, -0.0)
    (usual,) = outcomes(text, *arguments)
    (other,) = outcomes(text, *arguments, choose=lambda cause, lanes, shape: sem.Array.full(I1, shape, 1))
    assert usual.freedoms["zero tie"].data.tolist() == [True, False]
    assert sem.identical(usual.results[0], other.results[0]).data.tolist() == [False, True]


def folded(name, *texts, width=None, wanted=None, **attrs):
    constants = [parse_constant(text) for text in texts]
    head = make_head(ops.lookup(name), attrs, [each.type for each in constants], wanted and parse_type(wanted))
    results = fold(head, constants, width)
    return results and ", ".join(each.text for each in results)


@pytest.mark.parametrize(
    ("name", "operands", "options", "expected"),
    [
        ("arith.addi", ["127 : i8", "1 : i8"], {}, "-128 : i8"),
        ("arith.addi", ["127 : i8", "1 : i8"], {"flags": ["nsw"]}, None),
        ("arith.divui", ["1 : i8", "0 : i8"], {}, None),
        ("arith.shli", ["1 : index", "40 : index"], {}, None),
        ("arith.shli", ["1 : index", "40 : index"], {"width": 64}, "1099511627776 : index"),
        ("arith.shrui", ["-1 : index", "1 : index"], {}, None),
        ("arith.muli", ["65536 : index", "65536 : index"], {}, "4294967296 : index"),
        ("arith.remf", ["5.0 : f32", "3.0 : f32"], {}, "2.000000e+00 : f32"),
        ("arith.fptoui", ["-2.0 : f32"], {"wanted": "i8"}, None),
        ("arith.bitcast", ["0x7F800001 : f32"], {"wanted": "i32"}, "2139095041 : i32"),
        ("arith.truncf", ["0x7F800000 : f32"], {"wanted": "f4E2M1FN"}, None),
        ("arith.mului_extended", ["-1 : i64", "-1 : i64"], {}, "1 : i64, -2 : i64"),
        (
            "arith.subi",
            ["dense<[1, 5]> : tensor<2xi8>", "dense<2> : tensor<2xi8>"],
            {},
            "dense<[-1, 3]> : tensor<2xi8>",
        ),
    ],
)
def test_folding(name, operands, options, expected):
    assert folded(name, *operands, **options) == expected


@pytest.mark.parametrize("name", [*WRAPPING, *PICKING])
def test_the_shortcuts_of_folding_agree_with_the_meanings(name):
    for type in map(parse_type, ("i1", "i7", "i64", "i100", "index", "tensor<3xi8>")):
        head = make_head(ops.lookup(name), {}, [type, type])
        constants = [Constant.of(type, each) for each in (0, 1, -1, 37, 2**40 + 5, 1 << type.width - 1)]
        for pair in itertools.product(constants, repeat=2):
            assert fold(head, pair) == evaluate(head, pair, None)


def test_a_splat_of_any_size_folds():
    type = parse_type("tensor<1000000x1000000xf32>")
    head = make_head(ops.lookup("arith.mulf"), {}, [type, type])
    assert fold(head, [Constant.of(type, 2.0), Constant.of(type, 4.0)], 64) == [Constant.of(type, 8.0)]


def test_gathers_and_scatters_differ_by_lane():
    x, places = sem.Array.of(I8, np.array([10, 20, 30])), sem.Array.per_lane(I32, [2, 0, 7])
    assert sem.take(x, places).data[:2].tolist() == [30, 10]
    assert sem.put(x, places, x.like(1)).data.tolist() == [[10, 20, 1], [1, 20, 30], [10, 20, 30]]
