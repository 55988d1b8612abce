"""What `check` sees of loops: a target that does not end, and bounds around the program's constants."""

import pytest

import congrue
from support.pairs import HOLDS, REFUTED, UNJUDGED, judged

CONSTANTS = "".join(f"%c{n} = arith.constant {n} : $T;" for n in range(3))
# Poison is undefined behaviour here, as it is in the condition of a loop.
SAME = "%one = arith.constant 1 : $T; %odd = arith.ori %x, %one : $T; %r = arith.divui %one, %odd : $T"


def loop(test, step):
    """It changes a copy of `%x` while the test holds, and counts the trips."""
    return (
        f"{CONSTANTS} %w:2 = scf.while (%v = %x, %n = %c0) : ($T, $T) -> ($T, $T) {{"
        f"%p = arith.cmpi {test} : $T; scf.condition(%p) %v, %n : $T, $T }} do {{ ^bb0(%u: $T, %m: $T):"
        f"%s = {step} : $T; %k = arith.addi %m, %c1 : $T; scf.yield %s, %k : $T, $T }}; {SAME}"
    )


@pytest.mark.parametrize(
    ("type", "target"),
    [
        ("i32", loop("eq, %v, %c2", "arith.ori %u, %u")),
        ("i32", loop("ne, %v, %c0", "arith.shrsi %u, %c1")),
        ("i8", loop("ne, %v, %c0", "arith.addi %u, %c2")),
        (
            "i32",
            f"{CONSTANTS} cf.br ^a(%c0 : i32); ^a(%n: i32):; %k = arith.addi %n, %c1 : i32;"
            f"%p = arith.cmpi slt, %x, %c0 : i32; cf.cond_br %p, ^a(%k : i32), ^b; ^b:; {SAME}",
        ),
    ],
)
def test_a_target_that_never_ends_is_refuted(type, target):
    assert judged("%x: $T", type, SAME, target).counterexample.kind == "termination"


def test_a_loop_that_ends_holds_and_an_endless_one_may_go():
    assert judged("%x: $T", "i32", SAME, loop("ne, %v, %c0", "arith.shrui %u, %c1")).status in HOLDS
    assert judged("%x: $T", "i8", SAME, loop("ne, %v, %c0", "arith.addi %u, %c1")).status in HOLDS
    assert judged("%x: $T", "i32", loop("eq, %v, %c2", "arith.ori %u, %u"), SAME).status in HOLDS


def test_a_loop_that_counts_in_memory_is_not_taken_for_endless():
    target = (
        f"{CONSTANTS} %b = memref.alloca() : memref<i8>; memref.store %x, %b[] : memref<i8>; scf.while : () -> () {{"
        "%v = memref.load %b[] : memref<i8>; %p = arith.cmpi ne, %v, %c0 : i8; scf.condition(%p) } do {"
        "%u = memref.load %b[] : memref<i8>; %s = arith.addi %u, %c1 : i8; memref.store %s, %b[] : memref<i8>;"
        f"scf.yield }}; {SAME}"
    )
    assert judged("%x: $T", "i8", SAME, target).status in HOLDS


def test_a_target_that_is_not_seen_to_end_is_not_passed():
    verdict = judged("%x: $T", "i64", SAME, loop("ne, %v, %c0", "arith.addi %u, %c2"))
    assert verdict.status is UNJUDGED and "never end" in verdict.detail


def counting(bound, added="%c1", before="", inside=""):
    return (
        f"{CONSTANTS} {before} %r = scf.for %i = %c0 to {bound} step %c1 iter_args(%a = %c0) -> $T : $T {{"
        f"{inside} %b = arith.addi %a, {added} : $T; scf.yield %b : $T }}"
    )


def capped(limit):
    return counting("%m", before=f"%k = arith.constant {limit} : $T; %m = arith.minsi %n, %k : $T;")


def test_loop_bounds_lie_around_the_programs_constants():
    assert judged("%n: $T", "i32", counting("%n"), capped(500)).counterexample.inputs[0].devices == [501]
    assert judged("%n: $T", "i32", capped(100), capped(100).replace("%n, %k", "%k, %n"), effort=0.05).status in HOLDS


def test_a_trip_that_goes_wrong_late_is_reached():
    skips = "%k = arith.constant 377 : $T; %p = arith.cmpi eq, %i, %k : $T; %d = arith.select %p, %c0, %c1 : $T;"
    assert judged("%n: $T", "i32", counting("%n"), counting("%n", "%d", inside=skips)).status is REFUTED


def test_a_size_that_bounds_a_loop_lies_around_the_constants():
    size = "%n = tensor.dim %x, %c0 : tensor<?xf32>;"
    source, target = (each.replace(CONSTANTS, CONSTANTS + size) for each in (counting("%n"), capped(200)))
    assert judged("%x: tensor<?xf32>", "index", source, target, index_width=64).status is REFUTED


LATE = "%k = arith.constant 70000 : $T; %p = arith.cmpi eq, {}, %k : $T; %d = arith.select %p, %c0, %c1 : $T;"
NARROWED = "%u = arith.maxsi %n, %c0 : i32; %h = arith.trunci %u : i32 to i16; %m = arith.extui %h : i16 to i32;"


@pytest.mark.parametrize(
    ("target", "trips"),
    [
        (capped(5_000_000), "5,000,000"),
        (counting("%n", "%d", inside=LATE.format("%i")), "70,000"),
        (counting("%n", "%d", before=LATE.format("%n")), "70,000"),
        (counting("%m", before=NARROWED), "65,536"),
    ],
)
def test_a_bound_too_large_to_run_is_not_passed(target, trips):
    verdict = judged("%n: $T", "i32", counting("%n"), target, effort=0.05)
    assert verdict.status is UNJUDGED and trips in verdict.detail


@pytest.mark.parametrize(("limit", "verdicts"), [(150, HOLDS), (149, [REFUTED])])
def test_a_loop_may_become_branches(limit, verdicts):
    branches = (
        f"{CONSTANTS} %k = arith.constant {limit} : i32; %m = arith.minsi %n, %k : i32; cf.br ^a(%c0 : i32);"
        "^a(%r: i32):; %p = arith.cmpi slt, %r, %m : i32; %j = arith.addi %r, %c1 : i32;"
        "cf.cond_br %p, ^a(%j : i32), ^b; ^b:"
    )
    assert judged("%n: $T", "i32", capped(150), branches, effort=0.05).status in verdicts


@pytest.mark.parametrize(("shift", "verdicts"), [("shrui", HOLDS), ("shrsi", [REFUTED])])
def test_a_recursion_must_end(shift, verdicts):
    callee = (
        "func.func private @g(%x: i8) { %z = arith.constant 0 : i8  %o = arith.constant 1 : i8"
        f"  %p = arith.cmpi ne, %x, %z : i8  %y = arith.{shift} %x, %o : i8"
        "  scf.if %p { func.call @g(%y) : (i8) -> () }  return }\n"
    )
    assert judged("%x: i8", "i8", SAME, f"func.call @g(%x) : (i8) -> (); {SAME}", callee).status in verdicts


def test_a_loop_that_some_inputs_skip_leaves_them_their_own_buffer():
    type = "memref<i2>"
    start = f"""func.func @f(%n: i2) -> i2 {{
      %zero = arith.constant 0 : i2  %one = arith.constant 1 : i2
      %a = memref.alloca() : {type}  memref.store %zero, %a[] : {type}
      %b = memref.alloca() : {type}  memref.store %one, %b[] : {type}"""
    end = f"%r = memref.load %m[] : {type}  return %r : i2 }}"
    looping = f"%m = scf.for %i = %zero to %n step %one iter_args(%x = %a) -> {type} : i2 {{ scf.yield %b : {type} }}"
    choosing = f"%runs = arith.cmpi sgt, %n, %zero : i2  %m = arith.select %runs, %b, %a : {type}"
    assert congrue.check(f"{start} {looping} {end}", f"{start} {choosing} {end}").detail == "on every input"
