"""Inlining, and which functions stay."""

import pytest

from congrue import mlir
from congrue.engine import passes
from congrue.engine.options import Options

DOUBLE = "%r = arith.addi %x, %x : i32"


def function(name, body=DOUBLE, private=True, argument="", attributes=""):
    head = f"func.func {'private' if private else ''} @{name}(%x: i32 {argument}) -> i32 {attributes}"
    return f"{head} {{\n{body}\nreturn %r : i32\n}}\n"


def call(name, attributes="", result="%r", operand="%x"):
    return f"{result} = func.call @{name}({operand}) {attributes} : (i32) -> i32\n"


def twice(name):
    return call(name, result="%t") + call(name, operand="%t")


def main(body):
    return function("main", body, private=False)


def simplified(text, **options):
    document = mlir.read(text)
    for _ in range(5):
        passes.simplify(document.module.op, Options(**options))
    mlir.write(document)  # the converter verifies it
    return document.module.op


def names(text, **options):
    return set(simplified(text, **options).symbols())


def test_a_chain_of_calls_is_flattened():
    chain = "".join(function(f"f{i}", call(f"f{i + 1}")) for i in range(1200)) + function("f1200")
    module = simplified(main(call("f0")) + chain)
    assert [op.name for op in module.walk()] == ["func.func", "arith.addi", "func.return"]


def test_a_tree_of_calls_does_not_explode():
    tree = "".join(function(f"f{i}", twice(f"f{i + 1}")) for i in range(60)) + function("f60")
    assert sum(1 for _ in simplified(main(call("f0")) + tree).walk()) < 400


def test_counting_ops_inlines_only_what_does_not_grow():
    text = main(twice("g")) + function("g", "%s = arith.muli %x, %x : i32\n%r = arith.addi %s, %x : i32")
    assert names(text) == {"main"}
    assert names(text, cost="ops") == {"main", "g"}


@pytest.mark.parametrize(
    "text",
    [
        main(call("g")) + function("g", call("g")),
        main(call("g")) + function("g", attributes="attributes {no_inline}"),
        main(call("g", "{no_inline}")) + function("g"),
        main(call("g", '{mhlo.sharding = "{replicated}"}')) + function("g"),
        main(call("g")) + function("g", argument='{mhlo.sharding = "{replicated}"}'),
        main(call("g")) + function("g", '%r = "vendor.frame"(%x) : (i32) -> i32'),
        main(call("g")) + function("g", private=False),
    ],
)
def test_a_call_that_must_stay(text):
    module = simplified(text)
    assert "g" in module.symbols()
    assert "func.call" in [op.name for op in module.symbols()["main"].walk()]


def test_stack_memory_is_not_inlined_into_a_loop():
    uses_stack = f"%m = memref.alloca() : memref<i32>\nfunc.call @use(%m) : (memref<i32>) -> ()\n{DOUBLE}"
    others = function("g", uses_stack) + "func.func private @use(memref<i32>)"
    loop = f"{DOUBLE}\nscf.for %i = %x to %r step %x : i32 {{ {call('g', result='%t')} }}"
    assert "g" in names(main(loop) + others)
    assert "g" not in names(main(call("g")) + others)


def test_a_reference_in_any_attribute_keeps_a_function_and_its_own_calls_are_inlined():
    text = main(f'"vendor.launch"() {{table = [{{entry = @"g h"}}]}} : () -> ()\n{DOUBLE}')
    assert names(text + function('"g h"', call("inner")) + function("inner")) == {"main", "g h"}


def test_unreachable_definitions_go_and_declarations_stay():
    cycle = function("a", call("b")) + function("b", call("a"))
    assert names(main(DOUBLE) + cycle + "func.func private @outside()") == {"main", "outside"}


def test_a_module_of_private_functions_keeps_those_that_nothing_called():
    assert names(function("test", call("helper")) + function("helper") + function("other")) == {"test", "other"}


def test_a_nested_module_has_its_own_functions():
    inner = f"module @inner {{ {main(call('g'))} {function('g', '%r = arith.muli %x, %x : i32')} }}"
    symbols = simplified(main(call("g")) + function("g") + inner).symbols()
    assert [op.name for op in symbols["main"].walk()] == ["arith.addi", "func.return"]
    assert [op.name for op in symbols["inner"].symbols()["main"].walk()] == ["arith.muli", "func.return"]


def test_a_call_of_a_constant_function_is_inlined():
    body = "%f = func.constant @g : (i32) -> i32\n%r = func.call_indirect %f(%x) : (i32) -> i32"
    assert names(main(body) + function("g")) == {"main"}
