"""What no native run can show: poison, undefined behaviour, freedoms, and what is not judged."""

import subprocess

import pytest

import congrue
from congrue.engine.verification.verdicts import Status
from support import tool

LIBRARY = """
llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.mlir.global private constant @pair() : !llvm.struct<(i8, i64)> {
  %zero = llvm.mlir.zero : !llvm.struct<(i8, i64)>
  %seven = llvm.mlir.constant(7 : i64) : i64
  %pair = llvm.insertvalue %seven, %zero[1] : !llvm.struct<(i8, i64)>
  llvm.return %pair : !llvm.struct<(i8, i64)>
}
"""
START = """
%one = llvm.mlir.constant(1 : i64) : i64
%eight = llvm.mlir.constant(8 : i64) : i64
%p = llvm.call @malloc(%eight) : (i64) -> !llvm.ptr
"""
TWO = "%r = llvm.add %one, %one : i64"
LOAD = "%r = llvm.load %q : !llvm.ptr -> i64"
PAIR = "%g = llvm.mlir.addressof @pair : !llvm.ptr\n%q = llvm.getelementptr %g[1] : (!llvm.ptr) -> !llvm.ptr, i64\n"


def function(body, name="f", parameters=""):
    return f"llvm.func @{name}({parameters}) -> i64 {{ {START} {body}\n llvm.return %r : i64 }}\n"


def generic(text):
    return subprocess.check_output([tool("mlir-opt"), "--mlir-print-op-generic"], input=LIBRARY + text, text=True)


def distance(flags, index):
    return f"""%q = llvm.getelementptr {flags} %p[{index}] : (!llvm.ptr) -> !llvm.ptr, i32
        %a = llvm.ptrtoint %p : !llvm.ptr to i64
        %b = llvm.ptrtoint %q : !llvm.ptr to i64
        %r = llvm.sub %b, %a : i64"""


def moved(name):
    return f"""%q = llvm.getelementptr %p[0] : (!llvm.ptr) -> !llvm.ptr, i8
        %next = llvm.getelementptr %p[1] : (!llvm.ptr) -> !llvm.ptr, i8
        %two = llvm.add %one, %one : i64
        llvm.store %one, %p : i64, !llvm.ptr
        "llvm.intr.{name}"(%next, %p, %two) <{{isVolatile = false}}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
        {LOAD}"""


CASES = {
    distance("inbounds", 2): "8 : i64",
    distance("inbounds", 3): "poison",
    distance("inbounds", -1): "poison",
    distance("nusw", -1): "-4 : i64",
    distance("nuw", -1): "poison",
    distance("", 3): "12 : i64",
    moved("memmove"): "257 : i64",
    moved("memcpy"): "the two sides of a memcpy overlap",
    PAIR + LOAD: "7 : i64",
    PAIR + "llvm.store %one, %q : i64, !llvm.ptr\n" + LOAD: "a write to a constant",
    "%r = llvm.load %p : !llvm.ptr -> i64": "poison",
    "%q = llvm.getelementptr %p[1] : (!llvm.ptr) -> !llvm.ptr, i8\n" + LOAD: "out-of-bounds",
    "%q = llvm.mlir.zero : !llvm.ptr\n" + LOAD: "points to no allocation",
    "llvm.call @free(%p) : (!llvm.ptr) -> ()\n%r = llvm.load %p : !llvm.ptr -> i64": "freed",
    "%q = llvm.mlir.zero : !llvm.ptr\nllvm.call @free(%q) : (!llvm.ptr) -> ()\n" + TWO: "2 : i64",
    "%q = llvm.alloca %one x i64 : (i64) -> !llvm.ptr\nllvm.call @free(%q) : (!llvm.ptr) -> ()\n" + LOAD: "on the heap",
    """%top = llvm.intr.stacksave : !llvm.ptr
       %q = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
       llvm.intr.stackrestore %top : !llvm.ptr\n""" + LOAD: "freed",
    """%q = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
       llvm.store %one, %q : i64, !llvm.ptr
       llvm.intr.lifetime.start %q : !llvm.ptr\n""" + LOAD: "poison",
    "%r = llvm.or disjoint %one, %eight : i64": "9 : i64",
    "%r = llvm.or disjoint %one, %one : i64": "poison",
    "%r = llvm.udiv exact %one, %eight : i64": "poison",
    "%r = llvm.sub %one, %eight overflow<nuw> : i64": "poison",
    "%r = llvm.sub %one, %eight overflow<nsw> : i64": "-7 : i64",
    "%v = llvm.mlir.zero : vector<8xi64>\n%r = llvm.extractelement %v[%eight : i64] : vector<8xi64>": "poison",
    "%no = llvm.icmp \"eq\" %one, %eight : i64\nllvm.intr.assume %no : i1\n" + TWO: "assumption",
    """%f = llvm.mlir.addressof @malloc : !llvm.ptr
       llvm.store %f, %p : !llvm.ptr, !llvm.ptr
       %g = llvm.load %p : !llvm.ptr -> !llvm.ptr
       %q = llvm.call %g(%eight) : !llvm.ptr, (i64) -> !llvm.ptr
       %differ = llvm.icmp "ne" %f, %q : !llvm.ptr
       %r = llvm.zext %differ : i1 to i64""": "1 : i64",
    """llvm.store %one, %p : i64, !llvm.ptr
       %none = llvm.mlir.poison : i8
       llvm.store %none, %p : i8, !llvm.ptr
       %half = llvm.load %p : !llvm.ptr -> i32
       %q = llvm.getelementptr %p[1] : (!llvm.ptr) -> !llvm.ptr, i8
       %byte = llvm.load %q : !llvm.ptr -> i8
       %r = llvm.zext %byte : i8 to i64""": "0 : i64",
    "llvm.unreachable\n^never: %r = llvm.add %one, %one : i64": "unreachable",
}  # fmt: skip


def test_poison_and_undefined_behaviour():
    runs = congrue.run(generic("".join(function(body, f"f{number}") for number, body in enumerate(CASES))))
    for run, (body, expected) in zip(runs, CASES.items(), strict=True):
        assert expected in " ".join(run.failures or run.spelled), body


FROZEN = "%none = llvm.mlir.poison : i64\n%r = llvm.freeze %none : i64"
ADDRESS = "%q = llvm.alloca %one x i64 : (i64) -> !llvm.ptr\n%r = llvm.ptrtoint %q : !llvm.ptr to i64"


@pytest.mark.parametrize(
    ("source", "target", "holds"),
    [
        (FROZEN, TWO, None),
        ("%r = llvm.mlir.poison : i64", FROZEN, True),
        ("%r = llvm.freeze %x : i64", "%r = llvm.or %x, %x : i64", False),
        (FROZEN, "%r = llvm.mlir.poison : i64", False),
        (ADDRESS, "%more = llvm.call @malloc(%one) : (i64) -> !llvm.ptr\n" + ADDRESS, None),
        ("%q = llvm.inttoptr %x : i64 to !llvm.ptr\n" + LOAD, TWO, None),
    ],
)
def test_verdicts(source, target, holds):
    verdict = congrue.check(*(generic(function(each, parameters="%x: i64")) for each in (source, target)), effort=0.05)
    assert {Status.REFUTED: False, Status.UNJUDGED: None}.get(verdict.status, True) is holds, str(verdict)


def test_only_a_source_may_round_a_reciprocal_root_twice():
    whole, parts = (
        f"func.func @f(%x: f32) -> f32 {{ {each}\n return %r : f32 }}"
        for each in (
            "%r = math.rsqrt %x : f32",
            "%one = arith.constant 1.0 : f32\n%y = llvm.intr.sqrt(%x) : (f32) -> f32\n%r = llvm.fdiv %one, %y : f32",
        )
    )
    assert congrue.check(generic(whole), generic(parts), effort=0.05)
    assert congrue.check(generic(parts), generic(whole), effort=0.05).status is Status.REFUTED


def test_a_function_of_another_type_is_not_the_librarys():
    call = "func.func private @sinf(f64) -> f64\nfunc.func @f(%x: f64) { %r = call @sinf(%x) : (f64) -> f64  return }"
    texts = call, "func.func @f(%x: f64) { return }"
    assert congrue.check(*map(generic, texts), effort=0.05).status is Status.REFUTED
    assert congrue.check(*(generic(each.replace("f64", "f32")) for each in texts), effort=0.05)
