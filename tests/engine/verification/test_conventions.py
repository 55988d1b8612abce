"""Functions whose type a real pass has changed. Each holds, and is refuted once the pass is given a faulty program."""

import subprocess
from functools import cache

import pytest

import support
from congrue.engine.ir.parser import parse
from congrue.engine.verification.judging import judge
from congrue.engine.verification.pairing import signatures
from support.pairs import HOLDS, REFUTED

BUFFERIZE = "--one-shot-bufferize=bufferize-function-boundaries"
PLAINLY = f"{BUFFERIZE} function-boundary-type-conversion=identity-layout-map"
DROP = "--drop-equivalent-buffer-results"
OUT = "--buffer-results-to-out-params=modify-public-functions"
FUNCTIONS = "--convert-func-to-llvm"
BODIES = ("--expand-strided-metadata", "--lower-affine", "--convert-vector-to-llvm", "--convert-complex-to-llvm")
BODIES += ("--convert-arith-to-llvm", "--finalize-memref-to-llvm", "--reconcile-unrealized-casts")
LLVM = (FUNCTIONS, *BODIES)
BARE = (f"{FUNCTIONS}=use-bare-ptr-memref-call-conv", *BODIES)
NARROW = [f"--{each}-to-llvm=index-bitwidth=32" for each in ("convert-func", "convert-arith", "finalize-memref")]
WIDE = "--arith-emulate-wide-int=widest-int-supported=32"


def update(type, kind="tensor", before="", attributes=""):
    """Adds the constant 3, which a fault changes, to the element at 1."""
    at = ", ".join(["%i"] * (type.partition(",")[0].count("x") - type.count("index")))
    element = type.partition(",")[0].replace("index", "INDEX").rpartition("x")[2].lower()
    type = f"{kind}<{type}>"
    read = f"%x = {'tensor.extract' if kind == 'tensor' else 'affine.load'} %t[{at}] : {type}"
    write = f"%r = tensor.insert %y into %t[{at}]" if kind == "tensor" else f"affine.store %y, %t[{at}]"
    text = f"""{before}
    func.func @f(%t: {type}) -> ({type}, {element}) {attributes} {{
      %i = arith.constant 1 : index
      %c = arith.constant 3 : {element}
      {read}
      %y = arith.addi %x, %c : {element}
      {write} : {type}
      return {"%r" if kind == "tensor" else "%t"}, %x : {type}, {element}
    }}"""
    is_mapped = "affine_map" in type
    return text if is_mapped else text.replace("affine.", "memref.")


def private(text):
    return text.replace("func.func", "func.func private")


def fresh(size, sizes=""):
    return f"""func.func @f(%n: index, %v: i8) -> memref<{size}xi8> {{
      %i = arith.constant 0 : index
      %c = arith.constant 3 : i8
      %y = arith.addi %v, %c : i8
      %m = memref.alloc({sizes}) : memref<{size}xi8>
      memref.store %y, %m[%i] : memref<{size}xi8>
      return %m : memref<{size}xi8>
    }}"""


def sum_of(type, three="3", add="arith.addi"):
    return f"""func.func @f(%x: {type}) -> {type} {{
      %c = arith.constant {three} : {type}
      %r = {add} %x, %c : {type}
      return %r : {type}
    }}"""


def calling(kind, type, attributes=""):
    """Passes a changed buffer or tensor on, and reads what comes back."""
    write = "%u = tensor.insert %c into %t[%i]" if kind == "tensor" else "memref.store %c, %t[%i]"
    read = "tensor.extract" if kind == "tensor" else "memref.load"
    passed, type = "%u" if kind == "tensor" else "%t", f"{kind}<{type}>"
    text = f"""func.func private @outside({type}, index) -> i64 {attributes}
    func.func @f(%t: {type}) -> (i64, i64) {{
      %i = arith.constant 1 : index
      %c = arith.constant 3 : i64
      {write} : {type}
      %r = call @outside({passed}, %i) : ({type}, index) -> i64
      %x = {read} {passed}[%i] : {type}
      return %r, %x : i64, i64
    }}"""
    return text.replace("memref.", "affine.") if "affine_map" in type else text


GIVEN = """func.func private @outside() -> memref<4xi8>
func.func @f() -> i8 {
  %i = arith.constant 3 : index
  %m = call @outside() : () -> memref<4xi8>
  %x = memref.load %m[%i] : memref<4xi8>
  return %x : i8
}"""
COUNTER = """memref.global @g : memref<2x2xi32> = dense<[[1, 7], [8, 9]]>
func.func @f() -> i32 {
  %i = arith.constant 1 : index
  %c = arith.constant 3 : i32
  %g = memref.get_global @g : memref<2x2xi32>
  %x = memref.load %g[%i, %i] : memref<2x2xi32>
  memref.store %c, %g[%i, %i] : memref<2x2xi32>
  return %x : i32
}"""
UNRANKED = """func.func @f(%u: memref<*xi8>) -> (memref<*xi8>, index) {
  %c = arith.constant 3 : index
  %n = memref.rank %u : memref<*xi8>
  %r = arith.addi %n, %c : index
  return %u, %r : memref<*xi8>, index
}"""
COMPLEX = """func.func @f(%z: complex<f32>) -> complex<f32> {
  %c = arith.constant 3.0 : f32
  %x = complex.im %z : complex<f32>
  %r = complex.create %x, %c : complex<f32>
  return %r : complex<f32>
}"""
TUPLE = """func.func @f(%t: tuple<i8, tuple<i1>>) -> (tuple<i8, tuple<i1>>, i8) {
  %c = arith.constant 3 : i8
  return %t, %c : tuple<i8, tuple<i1>>, i8
}"""
WIDE_CALL = """func.func private @outside(i64) -> i64
func.func @f() -> i64 {
  %c = arith.constant 3 : i64
  %r = call @outside(%c) : (i64) -> i64
  return %r : i64
}"""
C_INTERFACE = "attributes {llvm.emit_c_interface}"
TILED = "affine_map<(d0) -> (d0 mod 4, d0 floordiv 4)>"

CASES = {
    "tensor": (update("?x3xi8"), BUFFERIZE),
    "equivalent result": (private(update("?xi8")), BUFFERIZE, DROP),
    "equivalent buffer": (private(update("4xi8", "memref")), DROP),
    "out-parameter": (fresh(2), f"{OUT} add-result-attr"),
    "out-parameter of dynamic size": (fresh("?", "%n"), f"{OUT} hoist-dynamic-allocs"),
    "tensor in an out-parameter": (update("?xi8"), PLAINLY, OUT),
    "tiled layout": (update(f"8xi8, {TILED}", "memref"), "--normalize-memrefs"),
    "transposed layout": (update("2x3xi8, affine_map<(d0, d1) -> (d0 + d1 * 2 + 1)>", "memref"), "--normalize-memrefs"),
    "wide scalar": (sum_of("i64"), WIDE),
    "wide vector": (sum_of("vector<3xi64>", "dense<3>"), WIDE),
    "flat vector": (sum_of("vector<2x3xi8>", "dense<3>"), "--test-vector-linearize"),
    "tuple": (TUPLE, "--test-decompose-call-graph-types"),
    "descriptor": (update("?x?xi16, strided<[?, ?], offset: ?>", "memref"), *LLVM),
    "descriptor alone": (update("?xi16", "memref"), FUNCTIONS),
    "new descriptor": (fresh("?", "%n"), *LLVM),
    "bare pointer": (update("2x3xi16", "memref"), *BARE),
    "narrow index": (update("?xindex", "memref"), *NARROW),
    "array of vectors": (sum_of("vector<2x3x2xi8>", "dense<3>"), *LLVM),
    "complex number": (COMPLEX, *LLVM),
    "unranked": (UNRANKED, *LLVM),
    "C interface": (update("?xi8", "memref", attributes=C_INTERFACE), *LLVM),
    "tensor to descriptor": (update("?x3xi8"), BUFFERIZE, *LLVM),
    "tensor to dropped descriptor": (private(update("?xi8")), BUFFERIZE, DROP, *LLVM),
    "tensor to out-descriptor": (update("4xi8", attributes=C_INTERFACE), PLAINLY, OUT, *LLVM),
    "callee with a tensor": (calling("tensor", "4xi64"), BUFFERIZE),
    "callee with a layout": (calling("memref", f"8xi64, {TILED}"), "--normalize-memrefs"),
    "callee with wide integers": (WIDE_CALL, WIDE),
    "callee with a descriptor": (calling("memref", "?xi64"), *LLVM),
    "callee with a C interface": (calling("memref", "?xi64", C_INTERFACE), *LLVM),
    "callee with an out-parameter": (GIVEN, OUT),
    "callee that returns a descriptor": (GIVEN, *LLVM),
    "lowered global": (COUNTER, *LLVM),
}


@cache
def after(source, *passes):
    """The program and its faulty twin."""
    text = f"{source}\n// -----\n{source.replace('constant 3', 'constant 2').replace('dense<3>', 'dense<2>')}"
    command = [support.tool("mlir-opt"), "--split-input-file", "--mlir-print-op-generic", *passes]
    made = subprocess.run(command, input=text, capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    return list(map(parse, made.stdout.split("// -----")))


def assert_told_apart(source, right, wrong, **options):
    options |= {"effort": 0.015, "prove": False, "explains": False, "ordinary_inputs": True}
    verdict = judge(source, right, **options)
    assert verdict.status in HOLDS and verdict.parts, str(verdict)
    verdict = judge(source, wrong, **options)
    assert {part.status for part in verdict.parts} == {REFUTED}, str(verdict)


@pytest.mark.parametrize("case", CASES)
def test_a_pass_that_changes_a_type(case):
    source, *passes = CASES[case]
    assert_told_apart(after(source)[0], *after(source, *passes))


@pytest.mark.parametrize(
    ("case", "has_hint"),
    [("new descriptor", True), ("new descriptor", False), ("callee with a descriptor", True), ("unranked", False),
     ("callee with a descriptor", False), ("lowered global", False), ("C interface", False)],
)  # fmt: skip
def test_a_pass_between_functions_that_take_descriptors(case, has_hint):
    source = CASES[case][0]
    hints = signatures(after(source)[0].op) if has_hint else {}
    assert_told_apart(after(source, FUNCTIONS)[0], *after(source, *LLVM), signatures=hints)


@pytest.mark.parametrize("case", ["descriptor", "bare pointer", "callee with a C interface"])
def test_a_pass_on_the_llvm_dialect_alone(case):
    source, *passes = CASES[case]
    assert_told_apart(after(source, *passes)[0], *after(source, *passes, "--canonicalize", "--cse"))
