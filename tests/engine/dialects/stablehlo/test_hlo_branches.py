"""StableHLO's branches, and layouts at the edges of regions."""

import re

import pytest

import congrue

HEAD = "func.func @f(%c: <i1>, %n: <i32>, %x: <2x3xi32>, %y: <2x3xi32>) -> <2x3xi32> {"


def branch(result, selector, first, second, type="<2x3xi32>", name="if"):
    """Each arm is its ops, and last the value that it yields."""
    arms = ", ".join(f"{{ {' '.join(arm[:-1])} ~return {arm[-1]} : {type} }}" for arm in (first, second))
    return f'{result} = "~{name}"({selector}) ({arms}) : ({"<i1>" if name == "if" else "<i32>"}) -> {type}'


def binary(result, name, left, right, type="<2x3xi32>"):
    return f"{result} = ~{name} {left}, {right} : {type}"


def turned(result, value, rows=2):
    return f"{result} = ~transpose {value}, dims = [1, 0] : (<{rows}x{5 - rows}xi32>) -> <{5 - rows}x{rows}xi32>"


SUM, PRODUCT = [binary("%a", "add", "%x", "%y"), "%a"], [binary("%a", "multiply", "%x", "%y"), "%a"]
CASES = {
    "case_to_if": (["%i = ~convert %c : (<i1>) -> <i32>", branch("%r", "%i", SUM, PRODUCT, name="case")], 3),
    "same_arms": ([branch("%r", "%n", SUM, SUM, name="case")], 1),
    "negated_condition": (["%d = ~not %c : <i1>", branch("%r", "%d", SUM, PRODUCT)], 3),
    "merged_ifs": (
        [branch("%s", "%c", SUM, PRODUCT), branch("%r", "%c", [binary("%a", "xor", "%s", "%x"), "%a"], ["%s"])],
        4,
    ),
    "known_condition": (
        [
            "%s = ~select %c, %x, %y : <i1>, <2x3xi32>",
            branch("%r", "%c", [binary("%a", "add", "%s", "%y"), "%a"], [binary("%a", "multiply", "%x", "%s"), "%a"]),
        ],
        3,
    ),
    "layout_into_branch": (
        [
            turned("%t", "%x"),
            branch("%s", "%c", [binary("%a", "multiply", "%t", "%t", "<3x2xi32>"), "%a"], ["%t"], "<3x2xi32>"),
            turned("%r", "%s", 3),
        ],
        2,
    ),
    "layout_out_of_loop": (
        [
            "%zero = ~constant dense<0> : <i32>  %one = ~constant dense<1> : <i32>  %end = ~constant dense<3> : <i32>",
            turned("%t", "%x"),
            "%s:2 = ~while(%i = %zero, %v = %t) : <i32>, <3x2xi32>",
            "cond { %more = ~compare LT, %i, %end : (<i32>, <i32>) -> <i1>  ~return %more : <i1> } do {",
            turned("%u", "%v", 3),
            binary("%a", "multiply", "%u", "%u"),
            binary("%b", "add", "%a", "%y"),
            turned("%w", "%b"),
            binary("%j", "add", "%i", "%one", "<i32>"),
            "~return %j, %w : <i32>, <3x2xi32> }",
            turned("%r", "%s#1", 3),
        ],
        5,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_pass_leaves_fewer_ops_with_the_same_meaning(name):
    lines, left = CASES[name]
    source = re.sub(r"<(?=[\dx]*i\d)", "tensor<", "\n".join([HEAD, *lines, "return %r : <2x3xi32> }"]))
    source = source.replace("~", "stablehlo.")
    result = congrue.optimize(source)
    assert name in result.report.fired and result.after.ops == left
    assert congrue.check(source, result.text, effort=0.05)
