"""A user's file that an earlier release read still opens, and does what it did."""

import pytest

import congrue
from congrue import Rules
from congrue.engine.ir.types import parse_type
from congrue.engine.terms import constant, leaf, term
from support import ROOT

SLICE_OF_CONCATENATE = """use stablehlo.windows
rule r:
    stablehlo.slice(stablehlo.concatenate(*xs, dimension=d), **bounds) => stablehlo.concatenate(*parts, dimension=d)
    where parts = pieces(xs, d, bounds)
    if len(parts) > 1
"""


def test_each_released_helper_takes_what_it_took():
    for line in (ROOT / "tests/engine/language/released_helpers.txt").read_text().splitlines():
        module, call = line.split(" ", 1)
        names = call.partition("(")[2][:-1].split(", ")
        given = ", ".join("x" if "*" in call else f"{name}=x" for name in names if name)
        assert Rules(f"use {module}\ndef f(x) = {call.partition('(')[0]}({given})\nrule r: arith.addi(x, y) => x"), line


@pytest.mark.parametrize("count", [3, 100])
def test_pieces_takes_the_parts_of_a_concatenation(count):
    parts = [leaf(parse_type("tensor<2xi8>")) for _ in range(count)]
    joined = term("stablehlo.concatenate", *parts, dimension=0)
    (rule,) = Rules(SLICE_OF_CONCATENATE)
    made = rule.apply(term("stablehlo.slice", joined, start_indices=(3,), limit_indices=(2 * count,), strides=(1,)))
    assert [each.args[0] for each in made.args] == parts[1:]
    assert [each.attrs["start_indices"] for each in made.args] == [(1,)] + [(0,)] * (count - 2)


def test_a_rule_that_calls_a_former_helper_is_verified():
    assert congrue.verify(Rules(SLICE_OF_CONCATENATE), effort=0.1)


@pytest.mark.parametrize(("offset", "fires"), [(1, False), (2, True)])
def test_disjoint_compares_two_windows(offset, fires):
    rule = """use shapes.windows
    rule r: (r := tensor.extract_slice(w := tensor.insert_slice(_, x, **_), **rest): T)
        => tensor.extract_slice(x, **rest): T  if disjoint(window(r), window(w))"""
    text = f"""func.func @f(%x: tensor<4xi8>, %y: tensor<2xi8>) -> tensor<2xi8> {{
      %w = tensor.insert_slice %y into %x[0] [2] [1] : tensor<2xi8> into tensor<4xi8>
      %r = tensor.extract_slice %w[{offset}] [2] [1] : tensor<4xi8> to tensor<2xi8>
      return %r : tensor<2xi8>
    }}"""
    result = congrue.optimize(text, rules=rule, default_rules=False, trust_rules=True)
    assert ("insert_slice" not in result.text) == fires


@pytest.mark.parametrize(("size", "fires"), [(8, True), (1000, False)])
def test_a_rule_that_runs_out_of_steps_on_a_large_op_leaves_it(size, fires):
    (rule,) = Rules("rule r: stablehlo.xor(x, array(a)) => x  if all([each == 0 for row in a for each in row])")
    type = parse_type(f"tensor<{size}x{size}xi32>")
    x, misses = leaf(type), []
    assert rule.apply(term("stablehlo.xor", x, constant(type, 0)), misses=misses) is (x if fires else None)
    assert any("steps is reached" in each.reason for each in misses) != fires


def test_a_rule_still_finds_the_helpers_of_a_module_that_is_gone():
    rules = Rules("""use algebra.demand
    use algebra.examples
    rule r: (part := stablehlo.dynamic_slice(whole, *_, **_)) => early
        if is_small_part(part, whole)  where early = picked_first(part)
        example some_dynamic_slice(made_with(draw([stablehlo.add, stablehlo.dot_general, "result"])))""")
    assert congrue.verify(rules, effort=0.1)
