"""What each convention allows and forbids, and what becomes of a function that none fits."""

import subprocess

import pytest

import congrue
import support
from support.pairs import HOLDS, PROVED, REFUTED, UNJUDGED

T, M = "tensor<2xi8>", "memref<2xi8>"
STRIDED = "memref<2xi8, strided<[?], offset: ?>>"
START = "%0 = arith.constant 0 : index; %1 = arith.constant 1 : index; %seven = arith.constant 7 : i8;"


def function(parameters, results, body, name="@f"):
    return f"func.func {name}({parameters}) -> ({results}) {{ {START} {body} }}\n".replace(";", "\n")


def check(source, target, **options):
    command = [support.tool("mlir-opt"), "--split-input-file", "--mlir-print-op-generic"]
    made = subprocess.run(command, input=f"{source}\n// -----\n{target}", capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    return congrue.check(*made.stdout.split("// -----"), effort=0.03, **options)


def inserting(attributes=""):
    return function(f"%t: {T} {attributes}", T, f"%r = tensor.insert %seven into %t[%0] : {T}; return %r : {T}")


IN_PLACE = function(f"%m: {M}", M, f"memref.store %seven, %m[%0] : {M}; return %m : {M}")


def test_the_buffer_of_a_tensor_may_be_overwritten_unless_it_is_read_only():
    assert check(inserting(), IN_PLACE).status in HOLDS
    found = check(inserting("{bufferization.writable = false}"), IN_PLACE).counterexample
    assert found.kind == "undefined behaviour" and "memref.store" in found.where


@pytest.mark.parametrize(
    ("making", "ending", "holds"),
    [
        ("alloc", "", True),
        ("alloca", "", False),
        ("alloc", f"memref.dealloc %r : {M};", False),
        ("alloc", f"memref.dealloc %m : {M};", False),
    ],
)
def test_a_returned_buffer_is_alive_and_an_argument_is_not_freed(making, ending, holds):
    body = f"%r = memref.{making}() : {M}; memref.copy %m, %r : {M} to {M}; memref.store %seven, %r[%0] : {M};"
    verdict = check(inserting(), function(f"%m: {M}", M, f"{body} {ending} return %r : {M}"))
    assert verdict.status in HOLDS if holds else "free" in verdict.counterexample.where


def test_the_strides_of_the_buffer_for_a_tensor_are_drawn_and_replayed():
    source = function(f"%t: {T}", "i8", f"%r = tensor.extract %t[%1] : {T}; return %r : i8")
    view = f"%v = memref.reinterpret_cast %m to offset: [0], sizes: [2], strides: [1] : {STRIDED} to {M};"
    target = function(f"%m: {STRIDED}", "i8", f"{view} %r = memref.load %v[%1] : {M}; return %r : i8")
    found = check(source, target).counterexample
    assert "stride" in found.inputs[0].name
    assert check(source, target, replay=found.text).status is REFUTED


def test_a_write_beside_the_buffer_for_a_tensor_is_seen():
    gapped = "memref<2xi8, strided<[2]>>"
    view = f"%v = memref.reinterpret_cast %m to offset: [0], sizes: [2], strides: [1] : {gapped} to {M};"
    target = function(f"%m: {gapped}", "", f"{view} memref.store %seven, %v[%1] : {M}; return")
    assert "between the elements" in check(function(f"%t: {T}", "", "return"), target).counterexample.where


def test_a_dropped_result_is_looked_for_in_each_argument():
    source = function(f"%a: {T}, %b: {T}", T, f"%r = tensor.insert %seven into %a[%0] : {T}; return %r : {T}")
    copying = f"memref.copy %a, %b : {M} to {M}; memref.store %seven, %b[%0] : {M}; return"
    target = function(f"%a: {M}, %b: {M}", "", copying)
    assert "with result 0 in %arg1" in check(source, target).detail
    assert check(source, target, replay="[[1,2],[3,4]]").status in HOLDS
    wrong = check(source, target.replace("%b[%0]", "%b[%1]"))
    assert wrong.status is REFUTED and "with result 0 in %arg0" in wrong.detail


def test_a_private_function_may_lose_a_result_that_nothing_uses():
    source = function(f"%m: {M}", M, f"%r = memref.alloc() : {M}; return %r : {M}", "private @f")
    assert check(source, function(f"%m: {M}", "", "return", "private @f")).status is UNJUDGED


def loading(type, indices, element="i8"):
    return function(f"%m: {type}", element, f"%r = memref.load %m[{indices}] : {type}; return %r : {element}")


@pytest.mark.parametrize(
    ("ours", "theirs", "right", "wrong", "remark"),
    [
        ("memref<2x2xi8>", "memref<2x2xi8, 3>", "%1, %0", "%0, %1", ""),
        ("memref<2x2xi8>", "memref<?x?xi8, strided<[?, ?], offset: ?>>", "%1, %0", "%0, %1", ""),
        ("memref<?x?xi8, strided<[?, ?], offset: ?>>", "memref<2x3xi8>", "%1, %0", "%0, %1", "as memref<2x3xi8>"),
        ("memref<2x2xi8>", "memref<2x2xi8, strided<[1, 2]>>", "%1, %0", "%0, %1", ""),
        ("memref<2x1xi8>", "memref<2xi8>", "%1", "%0", ""),
        ("memref<2x2xi8, strided<[1, 2], offset: 5>>", "memref<4xi8, strided<[1], offset: 5>>", "%1", "%0", ""),
    ],
)
def test_a_buffer_may_change_its_layout(ours, theirs, right, wrong, remark):
    verdict = check(loading(ours, "%1, %0"), loading(theirs, right))
    assert verdict.status in HOLDS and remark in verdict.detail
    assert check(loading(ours, "%1, %0"), loading(theirs, wrong)).status is REFUTED


def test_a_tensor_is_drawn_in_the_shapes_that_both_take():
    def size(type, body):
        return function(f"%t: {type}", "index", f"{body}; return %r : index")

    dynamic = size("tensor<?xi8>", "%r = tensor.dim %t, %0 : tensor<?xi8>")
    verdict = check(dynamic, size(T, "%r = arith.constant 2 : index"), both_ways=True)
    assert verdict.status in HOLDS and f"with %arg0 as {T}" in verdict.detail
    assert check(size(T, "%r = arith.constant 2 : index"), dynamic).status in HOLDS
    assert check(dynamic, size(T, "%r = arith.constant 3 : index")).status is REFUTED


@pytest.mark.parametrize(("shift", "status"), [(4, PROVED), (0, REFUTED)])
def test_narrow_integers_are_packed_from_the_low_bits(shift, status):
    body = f"%w = memref.load %m[%0] : {M}; %by = arith.constant {shift} : i8; %s = arith.shrui %w, %by : i8;"
    target = function(f"%m: {M}", "i4", f"{body} %r = arith.trunci %s : i8 to i4; return %r : i4")
    source = loading("memref<2x2xi4>", "%0, %1", "i4")
    assert check(source, target).status is status


@pytest.mark.parametrize(("half", "status"), [(0, PROVED), (1, REFUTED)])
def test_a_buffer_of_wide_integers_has_the_low_halves_first(half, status):
    wide, halved = "memref<2xi16>", "memref<2xvector<2xi8>>"
    source = f"%w = memref.load %m[%1] : {wide}; %r = arith.trunci %w : i16 to i8; return %r : i8"
    target = (
        f"%w = memref.load %m[%1] : {halved}; %r = vector.extract %w[{half}] : i8 from vector<2xi8>; return %r : i8"
    )
    assert check(function(f"%m: {wide}", "i8", source), function(f"%m: {halved}", "i8", target)).status is status


@pytest.mark.parametrize(("index", "holds"), [("%1", True), ("%0", False)])
def test_a_global_may_be_flattened(index, holds):
    def storing(type, indices):
        body = f"%g = memref.get_global @g : {type}; memref.store %seven, %g[{indices}] : {type}; return"
        return f"memref.global @g : {type} = dense<5>\n" + function("", "", body)

    writer, reader = check(storing("memref<2x1xi8>", "%1, %0"), storing(M, index)).parts
    assert (bool(writer), reader.subject, bool(reader)) == (holds, "@g", True)


def test_a_raw_pointer_is_given_memory():
    def swapping(first, second):
        return f"""llvm.func @f(%p: !llvm.ptr, %q: !llvm.ptr, %x: i32, %y: i32) -> !llvm.ptr {{
          %next = llvm.getelementptr %p[3] : (!llvm.ptr) -> !llvm.ptr, i32
          llvm.store {first} : i32, !llvm.ptr
          llvm.store {second} : i32, !llvm.ptr
          llvm.return %next : !llvm.ptr
        }}"""

    source = swapping("%x, %p", "%y, %next")
    assert check(source, swapping("%y, %next", "%x, %p")).status in HOLDS
    assert check(source, swapping("%y, %p", "%y, %next")).status is REFUTED
    assert check(source, source.replace("return %next", "return %p")).status is REFUTED
    assert check(swapping("%x, %p", "%y, %q"), swapping("%y, %q", "%x, %p")).status is REFUTED  # they may be one


SEVEN = function("", "i8", "return %seven : i8", "@seven")
ALSO_SEVEN = function("", "i8", "%r = arith.andi %seven, %seven : i8; return %r : i8", "@seven")


def test_any_other_mismatch_leaves_one_function_unjudged():
    source = function("%x: i8", "", "return") + SEVEN + function("", "", "return", "@gone")
    verdict = check(source, function("%x: i16", "", "return") + ALSO_SEVEN)
    assert [part.status for part in verdict.parts] == [UNJUDGED, PROVED, UNJUDGED] and verdict.exit_code == 3
    assert verdict.parts[0].detail == "@f is (i8) -> () in the source and (i16) -> () in the target"
    assert verdict.parts[2].detail == "the target has no function @gone"
    with pytest.raises(congrue.InputError, match="no function @sevn"):
        check(source, source, function="sevn")


def test_a_callee_of_another_type_leaves_its_callers_unjudged():
    def passing(type):
        body = f"%c = arith.constant 1 : {type}; call @outside(%c) : ({type}) -> (); return"
        return f"func.func private @outside({type})\n" + function("", "", body)

    assert check(passing("i8"), passing("i16")).detail.startswith("@outside is (i8) -> () in the source")


def test_a_call_of_a_runtime_function_that_a_pass_declares_refutes_nothing():
    target = "func.func private @seven_of_libc() -> i8\n"
    target += function("", "i8", "%r = call @seven_of_libc() : () -> i8; return %r : i8", "@seven")
    assert "only the target has @seven_of_libc" in check(SEVEN, target).detail


def test_scripts_and_added_functions_are_not_judged():
    script = """module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) { transform.yield }
    }"""
    outlined = function("", "i8", "%r = func.call @part() : () -> i8; return %r : i8", "@seven")
    verdict = check(
        f"module {{ {SEVEN} }} {script}",
        f"func.func private @added() module {{ {outlined} {SEVEN.replace('@seven', '@part')} }}",
    )
    assert [(part.subject, part.status) for part in verdict.parts] == [("@#0::seven", PROVED)]


def test_a_part_that_cannot_be_read_leaves_the_others_their_verdicts():
    good, bad = SEVEN, "func.func @f( {"
    split = "\n// -----\n".join
    verdict = congrue.check(split([good, good]), split([bad, ALSO_SEVEN]), split_input_file=True)
    assert [(part.subject, part.status) for part in verdict.parts] == [("<part 1>", UNJUDGED), ("@seven", PROVED)]
    assert verdict.detail.startswith("<target>:1:")
    with pytest.raises(congrue.InputError):
        congrue.check(split([good, bad]), split([bad, good]), split_input_file=True)


@pytest.mark.parametrize(("store", "status"), [(f"memref.store %seven, %g[%0] : {M};", PROVED), ("", UNJUDGED)])
def test_a_global_that_only_the_target_declares_may_hold_anything(store, status):
    body = f"%g = memref.get_global @g : {M}; {store} %r = memref.load %g[%0] : {M}; return %r : i8"
    assert check(SEVEN, f'memref.global "private" @g : {M}\n' + function("", "i8", body, "@seven")).status is status


def test_a_pointer_to_narrow_elements_may_stand_for_packed_ones():
    target = """llvm.func @f(%p: !llvm.ptr) -> i4 {
      %byte = llvm.load %p : !llvm.ptr -> i8
      %four = llvm.mlir.constant(4 : i8) : i8
      %high = llvm.lshr %byte, %four : i8
      %r = llvm.trunc %high : i8 to i4
      llvm.return %r : i4
    }"""
    assert "packed into bytes" in check(loading("memref<2xi4>", "%1", "i4"), target).detail
