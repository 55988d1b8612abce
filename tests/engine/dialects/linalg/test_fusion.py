"""Small programs, each with the `linalg` ops that are left of it. The soak holds drawn ones against mlir-runner."""

from functools import cache

import pytest

import congrue
from congrue.engine.dialects.linalg.loops import is_structured
from congrue.engine.ir.parser import parse
from support import tool


def tensor(shape):
    return f"tensor<{shape}xi32>"


def generic(result, maps, operands, body, init=None):
    """`maps` is like "ij j ij", and `operands` like "%x:4x8 %b:8". The body reads %a, %b and %old, and makes %r."""
    (name, shape), *inputs = (each.split(":") for each in [result, *operands.split()])
    loops = sorted(set(maps) - {" "})
    spelled = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in maps.split())
    iterators = ", ".join('"parallel"' if loop in maps.split()[-1] else '"reduction"' for loop in loops)
    ins = f"ins({', '.join(x for x, _ in inputs)} : {', '.join(tensor(s) for _, s in inputs)})" if inputs else ""
    arguments = "".join(f"{each}: i32, " for each in ("%a", "%b")[: len(inputs)])
    start = "" if init else f"{name}.init = tensor.empty() : {tensor(shape)}\n"
    return f"""{start}{name} = linalg.generic {{indexing_maps = [{spelled}], iterator_types = [{iterators}]}} {ins}
        outs({init or f"{name}.init"} : {tensor(shape)}) {{
        ^bb0({arguments}%old: i32): {body}
        linalg.yield {"%r" if body else "%a"} : i32 }} -> {tensor(shape)}"""


SQUARE, SUBTRACT = "%r = arith.muli %a, %a : i32", "%r = arith.subi %a, %b : i32"
SUM = "%r = arith.addi %a, %old : i32"
IN_ORDER = "%o = arith.muli %old, %old : i32\n%r = arith.addi %o, %a : i32"
CHECKED = '%ok = arith.cmpi ne, %a, %k : i32\ncf.assert %ok, "no"\n%r = arith.muli %a, %a : i32'
COUNT = "%i = linalg.index 0 : index\n%j = arith.index_cast %i : index to i32\n%r = arith.addi %j, %k : i32"
SQUARED = generic("%s:4x6", "ij ij", "%x:4x6", SQUARE)
TURNED = generic("%s:6x4", "ji ij", "%x:4x6", "")


def product(name, left, right, result):
    (x, a), (y, b) = left.split(":"), right.split(":")
    return f"""%zero = tensor.splat %k : {tensor(result)}
        %p = linalg.{name} ins({x}, {y} : {tensor(a)}, {tensor(b)})
        outs(%zero : {tensor(result)}) -> {tensor(result)}"""


# The ops that are left, what is returned, and the lines.
CASES = {
    "chain": ("generic", "%p:4x6", SQUARED, generic("%p:4x6", "ij j ij", "%s:4x6 %w:6", SUBTRACT)),
    "into_a_reduction": ("generic", "%p:4", SQUARED, generic("%p:4", "ij i", "%s:4x6", SUM, init="%v")),
    "with_a_second_use": ("generic", "%p:4 %s:4x6", SQUARED, generic("%p:4", "ij i", "%s:4x6", SUM, init="%v")),
    "not_under_a_broadcast": (
        "generic generic",
        "%p:4x6",
        generic("%s:6", "j j", "%w:6", SQUARE),
        generic("%p:4x6", "ij j ij", "%x:4x6 %s:6", SUBTRACT),
    ),
    "not_before_a_sum_is_done": (
        "generic generic",
        "%p:4x6",
        SQUARED,
        generic("%t:4", "ij i", "%s:4x6", SUM, init="%v"),
        generic("%p:4x6", "ij i ij", "%s:4x6 %t:4", SUBTRACT),
    ),
    "not_where_it_is_read_in_two_places": (
        "generic generic",
        "%p:4x4",
        generic("%s:4x4", "ij ij", "%q:4x4", SQUARE),
        generic("%p:4x4", "ij ji ij", "%s:4x4 %s:4x4", SUBTRACT),
    ),
    "not_into_a_product": ("generic matmul", "%p:4x6", SQUARED, product("matmul", "%q:4x4", "%s:4x6", "4x6")),
    "transpose_into_a_product": ("matmul", "%p:6x4", TURNED, product("matmul", "%s:6x4", "%q:4x4", "6x4")),
    "broadcast_into_a_product": (
        "contract",
        "%p:2x4x4",
        generic("%s:2x6x4", "kj ijk", "%x:4x6", ""),
        product("batch_matmul", "%y:2x4x6", "%s:2x6x4", "2x4x4"),
    ),
    "through_an_expansion": (
        "generic",
        "%p:4x2x3",
        SQUARED,
        "%e = tensor.expand_shape %s [[0], [1, 2]] output_shape [4, 2, 3] : tensor<4x6xi32> into tensor<4x2x3xi32>",
        generic("%p:4x2x3", "ijk i ijk", "%e:4x2x3 %v:4", SUBTRACT),
    ),
    "through_a_collapse_in_order": (
        "generic",
        "%p:4",
        generic("%s:4x6x2", "kij ijk", "%y:2x4x6", SQUARE),
        "%e = tensor.collapse_shape %s [[0], [1, 2]] : tensor<4x6x2xi32> into tensor<4x12xi32>",
        generic("%p:4", "ij i", "%e:4x12", IN_ORDER, init="%v"),
    ),
    "not_sums_in_two_orders": (
        "generic generic",
        "%p:4 %t:4",
        generic("%t:4", "jik i", "%y:2x4x6", IN_ORDER, init="%v"),
        generic("%p:4", "kij i", "%y:2x4x6", IN_ORDER, init="%v"),
    ),
    "an_update_of_an_init_once": (
        "generic generic",
        "%p:4x6",
        generic("%s:4", "i i", "%v:4", IN_ORDER, init="%v"),
        generic("%p:4x6", "i ij", "%s:4", ""),
    ),
    "an_index_follows_its_loop": (
        "generic",
        "%p:4x6",
        generic("%s:6x4", "ij", "", COUNT),
        generic("%p:4x6", "ij ji ij", "%x:4x6 %s:6x4", SUBTRACT),
    ),
    "into_an_assertion": ("generic", "%p:4x6", SQUARED, generic("%p:4x6", "ij ij", "%s:4x6", CHECKED)),
    "not_out_of_an_assertion": (
        "generic generic",
        "%p:4x6",
        generic("%s:4x6", "ij ij", "%x:4x6", CHECKED),
        generic("%p:4x6", "ij ij", "%s:4x6", "%r = arith.divsi %k, %a : i32"),
    ),
}  # fmt: skip


def function(name, returned, *lines):
    shapes = {"%x": "4x6", "%y": "2x4x6", "%q": "4x4", "%v": "4", "%w": "6"}
    used = ", ".join(f"{x}: {tensor(shape)}" for x, shape in shapes.items() if any(x in line for line in lines))
    values, types = zip(*((x, tensor(shape)) for x, shape in (each.split(":") for each in returned.split())))
    head = f"func.func @{name}({used}, %k: i32) -> ({', '.join(types)}) {{"
    return "\n".join([head, *lines, f"return {', '.join(values)} : {', '.join(types)}", "}\n"])


@cache
def fused():
    tool("mlir-opt")
    return congrue.optimize("".join(function(name, *case[1:]) for name, case in CASES.items()), generic=True)


def linalg_ops(op):
    return [each.name.removeprefix("linalg.") for each in op.walk() if is_structured(each.name)]


@pytest.mark.parametrize("name", CASES)
def test_ops_left(name):
    assert linalg_ops(parse(fused().text).op.symbols()[name]) == CASES[name][0].split()


def test_they_keep_their_results_and_take_no_more_flops():
    result = fused()
    assert congrue.check(result.source, result.text, effort=0.03)
    assert result.after.work.flops <= result.before.work.flops


def test_a_long_chain_becomes_one_op_unless_fusion_is_off():
    links = [generic(f"%s{n + 1}:4", "i i i", f"%s{n}:4 %v:4", "%r = arith.divsi %a, %b : i32") for n in range(200)]
    text = function("f", "%s200:4", *links).replace("%s0", "%v")
    assert linalg_ops(parse(congrue.optimize(text, generic=True).text).op) == ["generic"]
    short = function("f", *CASES["chain"][1:])
    assert congrue.optimize(short, disable="fusion").text.count("linalg.generic") == 2


def test_ops_that_only_a_rule_makes_are_fused_too():
    rules = "rule named: arith.muli(x, y) => linalg.mul(x, y, x)"
    program = """func.func @f(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
        %p = arith.muli %x, %y : tensor<4xi32>
        %q = arith.muli %y, %p : tensor<4xi32>
        return %q : tensor<4xi32> }"""
    options = {"cost": lambda head: 9 if head.op.name == "arith.muli" else 1, "trust_rules": True, "generic": True}
    assert linalg_ops(parse(congrue.optimize(program, rules=rules, **options).text).op) == ["generic"]
