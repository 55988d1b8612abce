"""What the ops of `vector` compute, what is undefined, and what a target may do otherwise."""

import json

import numpy as np
import pytest

import congrue
from congrue.engine.errors import CongrueError
from soaking.vectors import disagreements
from support import tool
from support.pairs import HOLDS, REFUTED, TESTED, UNJUDGED, function, judged


def result(parameters, type, body, *arguments, **options):
    (done,) = congrue.run(function(parameters, body, type).replace("$T", type), "f", arguments, **options)
    return done.failures[0].rpartition(": ")[2] if done.failures else done.results[0].tolist()


def status(parameters, type, source, target, **options):
    return judged(parameters, type, source, target, effort=0.1, index_width=64, **options).status


def test_random_uses_print_what_mlir_runner_prints():
    tool("mlir-runner")
    assert not list(disagreements(seed=0, rounds=4))


def test_a_poison_index_of_a_shuffle_gives_one_poison_element():
    body = "%r = vector.shuffle %x, %x [3, -1, 0] : vector<2xi8>, vector<2xi8>"
    assert result("%x: vector<2xi8>", "vector<3xi8>", body, [5, 6]) == [6, None, 5]


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_a_broken_promise_to_be_in_bounds_is_undefined_only_where_the_mask_is_on(kind):
    parameters = f"%x: {kind}<3xi8>, %i: index, %p: i8, %m: vector<2xi1>"
    body = f"%r = vector.transfer_read %x[%i], %p, %m {{in_bounds = [true]}} : {kind}<3xi8>, $T"
    assert result(parameters, "vector<2xi8>", body, [1, 2, 3], 2, 9, [1, 0]) == [3, 9]
    assert result(parameters, "vector<2xi8>", body, [1, 2, 3], 2, 9, [1, 1]) == "out-of-bounds access"


def test_a_transfer_that_starts_at_the_largest_index_reads_padding():
    body = "%r = vector.transfer_read %x[%i], %p : tensor<3xi8>, $T"
    assert result("%x: tensor<3xi8>, %i: index, %p: i8", "vector<2xi8>", body, [1, 2, 3], 2**63 - 1, 9) == [9, 9]


def test_buffers_of_vectors_are_read_and_written_by_whole_elements():
    parameters, type = "%x: memref<3xvector<2xi8>>, %i: index, %p: vector<2xi8>", "vector<2x2xi8>"
    body = """%zero = arith.constant 0 : index
        %v = vector.load %x[%zero] : memref<3xvector<2xi8>>, vector<2xi8>
        vector.store %v, %x[%i] : memref<3xvector<2xi8>>, vector<2xi8>
        %w = vector.transfer_read %x[%i], %p : memref<3xvector<2xi8>>, $T
        vector.transfer_write %w, %x[%zero] : $T, memref<3xvector<2xi8>>
        %r = vector.transfer_read %x[%zero], %p : memref<3xvector<2xi8>>, $T"""
    assert result(parameters, type, body, [[1, 2], [3, 4], [5, 6]], 2, [8, 9]) == [[1, 2], [8, 9]]


def test_a_mask_around_a_gather_leaves_the_other_lanes_open():
    parameters = (
        "%x: tensor<2xi8>, %i: index, %at: vector<3xi8>, %own: vector<3xi1>, %m: vector<3xi1>, %p: vector<3xi8>"
    )
    gather = "vector.gather %x[%i][%at], %own, %p : tensor<2xi8>, $T, vector<3xi1>, $T into $T"
    body = f"%r = vector.mask %m {{ {gather} }} : vector<3xi1> -> $T"
    arguments = [4, 5], 0, [1, 7, 7], [1, 0, 1], [1, 1, 0], 9
    assert result(parameters, "vector<3xi8>", body, *arguments) == [5, 9, None]
    written = congrue.optimize(function(parameters, body, "$T").replace("$T", "vector<3xi8>"), default_rules=False).text
    for converter in None, tool("mlir-opt"):
        assert congrue.run(written, "f", arguments, mlir_opt=converter)[0].results[0].tolist() == [5, 9, None]


def test_a_transfer_that_reinterprets_elements_is_not_judged():
    read = "%p = arith.constant {} : i8; %r = vector.transfer_read %x[%i], %p : memref<8xi8>, $T".format
    assert status("%x: memref<8xi8>, %i: index", "vector<2xi16>", read(0), read(1)) is UNJUDGED


def test_a_gather_is_tried_with_steps_that_fit():
    parameters = "%x: memref<8xi32>, %i: index, %at: vector<16xi32>, %p: vector<16xi32>"
    gather = """%m = vector.constant_mask [16] : vector<16xi1>
        %r = vector.gather %x[%i][%at], %m, %p : memref<8xi32>, $T, vector<16xi1>, $T into $T"""
    low = "%c = arith.constant dense<3> : $T; %low = arith.andi %at, %c : $T;" + gather.replace("[%at]", "[%low]")
    assert status(parameters, "vector<16xi32>", gather, low) is REFUTED


def test_an_empty_mask_selects():
    parameters = "%m: vector<2xi1>, %x: vector<2xi8>, %p: vector<2xi8>"
    masked = "%r = vector.mask %m, %p { vector.yield %x : $T } : vector<2xi1> -> $T"
    assert status(parameters, "vector<2xi8>", masked, "%r = arith.select %m, %x, %p : vector<2xi1>, $T") in HOLDS


LOADED = "%x: memref<3xi8>, %i: index"
SCALAR_LOAD = "%r = memref.load %x[%i] : memref<3xi8>"
WIDE_LOAD = "%v = vector.load %x[%i] : memref<3xi8>, vector<2xi8>; %r = vector.extract %v[0] : i8 from vector<2xi8>"


def test_a_load_past_the_end_refutes_nothing_unless_its_value_is_used():
    assert status(LOADED, "i8", SCALAR_LOAD, WIDE_LOAD) in HOLDS
    masked = """%m = vector.constant_mask [2] : vector<2xi1>; %p = arith.constant dense<0> : vector<2xi8>
        %v = vector.maskedload %x[%i], %m, %p : memref<3xi8>, vector<2xi1>, vector<2xi8> into vector<2xi8>
        %r = vector.extract %v[0] : i8 from vector<2xi8>"""
    assert status(LOADED, "i8", WIDE_LOAD, masked) in HOLDS
    assert status(LOADED, "i8", SCALAR_LOAD, masked) is REFUTED
    padded = "%p = arith.constant 0 : i8; %r = vector.transfer_read %x[%i], %p : memref<3xi8>, $T"
    assert status(LOADED, "vector<2xi8>", padded, "%r = vector.load %x[%i] : memref<3xi8>, $T") is REFUTED


MATRICES = "%a: vector<2x3xf32>, %b: vector<3x2xf32>, %c: vector<2x2xf32>"
MAPS = "affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>"
CONTRACT = f"""%r = vector.contract {{indexing_maps = [{MAPS}], iterator_types = ["parallel", "parallel", "reduction"]}}
    %a, %b, %c : vector<2x3xf32>, vector<3x2xf32> into $T"""


def by_steps(pairs, fused):
    """The product of MATRICES as a sum over these columns of the one and rows of the other."""
    lines, total = ["%t = vector.transpose %a, [1, 0] : vector<2x3xf32> to vector<3x2xf32>"], "%c"
    for n, (column, row) in enumerate(pairs):
        lines += [
            f"%x{n} = vector.extract %t[{column}] : vector<2xf32> from vector<3x2xf32>",
            f"%y{n} = vector.extract %b[{row}] : vector<2xf32> from vector<3x2xf32>",
            f"%u{n} = vector.broadcast %x{n} : vector<2xf32> to $T",
            f"%v{n} = vector.transpose %u{n}, [1, 0] : $T to $T",
            f"%w{n} = vector.broadcast %y{n} : vector<2xf32> to $T",
            f"%p{n} = arith.mulf %v{n}, %w{n} : $T",
            f"%s{n} = " + (f"vector.fma %v{n}, %w{n}, {total} : $T" if fused else f"arith.addf {total}, %p{n} : $T"),
        ]
        total = f"%s{n}"
    return ";".join(lines).replace(total, "%r")


IN_ORDER = [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("source", "target", "holds"),
    [
        (by_steps(IN_ORDER, False), CONTRACT, True),
        (CONTRACT, by_steps(IN_ORDER[::-1], True), True),
        (by_steps(IN_ORDER, False), by_steps(IN_ORDER, True), False),
        (CONTRACT, by_steps(IN_ORDER[:2], True), False),
        (CONTRACT, by_steps([(0, 0), (1, 2), (2, 1)], True), False),
    ],
    ids=["bit for bit", "regrouped and fused", "fused without leave", "a term dropped", "a wrong index"],
)
def test_a_contraction_is_free_in_its_order_and_in_nothing_else(source, target, holds):
    assert (status(MATRICES, "vector<2x2xf32>", source, target) is TESTED) == holds


@pytest.mark.parametrize("kind", ["add", "mul"])
def test_a_reduction_may_be_regrouped_but_not_shortened(kind):
    def reduced(mask):
        type = f"vector<{len(mask)}xf32>"
        shuffled = f"%v = vector.shuffle %x, %x {mask} : vector<4xf32>, vector<4xf32>"
        return f"{shuffled}; %r = vector.reduction <{kind}>, %v, %c : {type} into f32"

    parameters = "%x: vector<4xf32>, %c: f32"
    assert status(parameters, "f32", reduced([0, 1, 2, 3]), reduced([3, 1, 0, 2])) is TESTED
    assert status(parameters, "f32", reduced([0, 1, 2, 3]), reduced([0, 1, 2])) is REFUTED


@pytest.mark.parametrize(("mask", "length", "expected"), [([1, 0, 1, 1], 3, 105), ([1, 1, 1, 1], 0, 100)])
def test_a_lowered_masked_reduction_ends_at_its_length(mask, length, expected):
    body = '%r = "llvm.intr.vp.reduce.add"(%c, %x, %m, %n) : (i8, vector<4xi8>, vector<4xi1>, i32) -> i8'
    parameters = "%c: i8, %x: vector<4xi8>, %m: vector<4xi1>, %n: i32"
    assert result(parameters, "i8", body, 100, [1, 2, 4, 8], mask, length) == expected


def test_a_sum_may_start_from_either_zero():
    plain = "%r = vector.reduction <add>, %x : vector<1xf32> into f32"
    first = "%r = vector.extract %x[0] : f32 from vector<1xf32>"
    from_zero = f"{first.replace('%r', '%e')}; %z = arith.constant 0.0 : f32; %r = arith.addf %z, %e : f32"
    assert {status("%x: vector<1xf32>", "f32", plain, target) for target in (first, from_zero)} <= set(HOLDS)
    assert status("%x: vector<1xf32>", "f32", first, from_zero) is REFUTED


def test_run_gives_scalable_vectors_the_length_asked_for():
    body = """%s = vector.step : $T; %n = vector.vscale; %all = vector.constant_mask [4] : vector<[4]xi1>
        %high = vector.scalable.extract %s[2] : vector<[2]xindex> from $T
        %two = vector.broadcast %n : index to vector<2xindex>
        %a = vector.scalable.insert %high, %s[0] : vector<[2]xindex> into $T
        %b = vector.scalable.insert %two, %a[2] : vector<2xindex> into $T
        %r = arith.select %all, %b, %x : vector<[4]xi1>, $T"""
    parameters, type = "%x: vector<[4]xindex>", "vector<[4]xindex>"
    assert result(parameters, type, body, 0) == [2, 3, 1, 1]
    assert result(parameters, type, body, np.zeros(8, int), vscale=2) == [4, 5, 2, 2, 4, 5, 6, 7]
    with pytest.raises(CongrueError, match="vscale is a whole number"):
        result(parameters, type, body, 0, vscale=0)


def test_a_mistake_that_needs_a_larger_vscale_is_found_and_replays():
    select = "%z = arith.constant dense<0> : $T; %r = arith.select %m, %x, %z : vector<[2]xi1>, $T"
    whole = f"%m = vector.constant_mask [2] : vector<[2]xi1>; {select}"
    four = f"%n = arith.constant 4 : index; %m = vector.create_mask %n : vector<[2]xi1>; {select}"
    found = judged("%x: vector<[2]xi8>", "vector<[2]xi8>", whole, four).counterexample
    assert (found.vscale, found.inputs[0].shape, json.loads(found.text)[-1]) == (4, (8,), {"vscale": 4})
    assert "with a vscale of 4" in str(found)
    scaled = four.replace("%n =", "%v = vector.vscale; %two = arith.constant 2 : index; %n =")
    scaled = scaled.replace("arith.constant 4 : index", "arith.muli %v, %two : index")
    assert judged("%x: vector<[2]xi8>", "vector<[2]xi8>", whole, scaled).status is TESTED


def test_sizes_that_agree_only_at_the_least_vscale_are_judged_there():
    parameters = "%x: vector<[2]xi8>"
    cast = "%r = vector.bitcast %x : vector<[2]xi8> to $T"
    assert (
        status(parameters, "vector<1xi16>", cast, cast.replace("%r", "%v") + "; %r = arith.ori %v, %v : $T") is TESTED
    )


def test_opt_folds_nothing_under_a_mask():
    body = """%c = arith.constant dense<1> : vector<2xi8>
        %r = vector.mask %m { vector.reduction <add>, %c : vector<2xi8> into i8 } : vector<2xi1> -> i8"""
    text = congrue.optimize(function("%m: vector<2xi1>", body, "i8"), default_rules=False).text
    assert congrue.run(text, "f", [[1, 0]])[0].results == [1]


def test_a_long_loop_may_print():
    body = "%r = arith.constant 0 : i8; affine.for %i = 0 to 3000 { vector.print %i : index }"
    assert congrue.run(function("", body, "i8"))[0].output.split() == list(map(str, range(3000)))
