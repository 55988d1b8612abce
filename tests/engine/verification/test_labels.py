"""Ordinary inputs come first, and a verdict says what else a difference needs."""

import json

import pytest

import congrue
from congrue.engine.verification import Need, Status
from congrue.views.verdicts import verdict_view


def function(parameters, body, result):
    return f"func.func @f({parameters}) -> ({result}) {{\n{body}\n}}"


def check(parameters, source, target, result="", **options):
    return congrue.check(*(function(parameters, each, result) for each in (source, target)), effort=0.2, **options)


STORES = """%a = arith.constant 1 : i8
%b = arith.constant 2 : i8
memref.store %a, %m[] : memref<i8>
memref.store %b, %n[] : memref<i8>
"""
STRIDES = (
    "%b, %o, %n:2, %s:2 = memref.extract_strided_metadata %m : {} -> memref<i8>, index, index, index, index, index\n"
)
STRIDED = "memref<2x2xi8, strided<[?, ?], offset: ?>>"
UNUSUAL = {
    Need.POISON: (
        "%x: i8",
        "%r = arith.constant 0 : i8\nreturn %r : i8",
        "%r = arith.subi %x, %x : i8\nreturn %r : i8",
        "i8",
    ),
    Need.ALIASING: (
        "%m: memref<i8>, %n: memref<i8>",
        STORES + "%r = memref.load %m[] : memref<i8>\nreturn %r : i8",
        STORES + "return %a : i8",
        "i8",
    ),
    Need.HUGE_INDEX: (
        "%x: index",
        "%c = arith.constant 4 : index\n%y = arith.muli %x, %c : index\n"
        "%r = arith.divsi %y, %c : index\nreturn %r : index",
        "return %x : index",
        "index",
    ),
    Need.NARROW_INDEX: (
        "%x: i64",
        "%y = arith.index_cast %x : i64 to index\n%r = arith.index_cast %y : index to i64\nreturn %r : i64",
        "return %x : i64",
        "i64",
    ),
    Need.STRIDES: (
        f"%m: {STRIDED}",
        STRIDES.format(STRIDED) + "return %s#0 : index",
        STRIDES.format(STRIDED) + "%r = arith.maxsi %s#0, %s#1 : index\nreturn %r : index",
        "index",
    ),
}


@pytest.mark.parametrize("need", UNUSUAL)
def test_a_difference_says_what_it_needs_and_the_option_rules_that_out(need):
    refuted = check(*UNUSUAL[need])
    found = refuted.counterexample
    assert (found.needs, found.holds_with, found.is_ordinary) == ((need,), "--ordinary-inputs", False)
    assert found.labels[0] in str(refuted) and found.labels[0] in verdict_view(refuted)
    assert json.loads(json.dumps(refuted.to_json()))["counterexample"]["needs"] == [need.value]
    ordinary = check(*UNUSUAL[need], ordinary_inputs=True)
    assert ordinary and need in ordinary.assumed and "assuming that" in str(ordinary)
    assert ordinary.status is (Status.TESTED if need is Need.STRIDES else Status.PROVED)


def test_an_ordinary_input_is_shown_although_poison_differs_more_often():
    target = """%c = arith.constant 12345 : i32
    %d = arith.muli %x, %x : i32
    %e = arith.muli %d, %x : i32
    %r = arith.cmpi eq, %e, %c : i32
    return %r : i1"""
    verdict = check("%x: i32", "%r = arith.constant false\nreturn %r : i1", target, "i1")
    assert verdict.counterexample.is_ordinary and not verdict.assumed
    assert pow(verdict.counterexample.inputs[0].devices[0], 3, 1 << 32) == 12345


def test_an_index_that_the_program_names_is_not_huge():
    source = "%c = arith.constant 50000000 : index\n%r = arith.cmpi sgt, %x, %c : index\nreturn %r : i1"
    verdict = check("%x: index", source, source.replace("sgt", "sge"), "i1", ordinary_inputs=True)
    assert verdict.counterexample.is_ordinary and verdict.counterexample.text == "[50000000]"


@pytest.mark.parametrize(
    ("source", "target", "flags"),
    [
        ("%t = arith.addf %x, %y : f32\n%r = arith.addf %t, %z", "%t = arith.addf %y, %z : f32\n%r = arith.addf %x, %t",
         ("reassoc",)),
        ("%t = arith.mulf %x, %y : f32\n%r = arith.addf %t, %z", "%r = math.fma %x, %y, %z", ("contract",)),
        ("%r = arith.subf %x, %x", "%r = arith.constant 0.0", ("nnan",)),
        ("%t = arith.constant 0.0 : f32\n%r = arith.mulf %t, %x", "%r = arith.constant 0.0", ("nsz", "nnan")),
        ("%r = arith.addf %x, %y", "%r = arith.subf %x, %y", ()),
    ],
)  # fmt: skip
def test_the_least_permissions_are_named(source, target, flags):
    pair = "%x: f32, %y: f32, %z: f32", *(f"{each} : f32\nreturn %r : f32" for each in (source, target)), "f32"
    verdict = check(*pair)
    assert verdict.counterexample.permissions == flags
    assert (f"holds with `--allow {','.join(flags)}`" in str(verdict)) == bool(flags)
