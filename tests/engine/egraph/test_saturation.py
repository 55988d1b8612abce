"""Saturation and extraction: choices, sharing, limits."""

import time

import pytest

import congrue
from congrue.engine.egraph import limits, search
from programs import EXPLOSIVE, sums_of_products, tensor_code
from support.programs import function, ops_in, rewritten, scalars

MATRIX = "tensor<64x64xi32>"
SLICE_OF_PRODUCT = """rule r:
    stablehlo.slice(stablehlo.dot_general(a, b, **dot), start_indices=s, limit_indices=l, strides=[1, 1])
        == stablehlo.dot_general(stablehlo.slice(a, start_indices=s, limit_indices=l, strides=[1, 1]), b, **dot)"""


def test_a_gain_behind_a_step_that_gains_nothing_is_found():
    program = scalars("%0 = arith.xori %a, %b", "%1 = arith.xori %0, %c", "%2 = arith.xori %1, %a", "%2")
    rules = """rule associate: arith.xori(arith.xori(a, b), c) <=> arith.xori(a, arith.xori(b, c))
               rule cancel: arith.xori(arith.xori(a, b), a) => b"""
    assert ops_in(rewritten(program, rules)) == ["xori"]


def test_factoring_is_taken_only_where_it_pays():
    lines = ["%0 = arith.muli %a, %b", "%1 = arith.muli %a, %c", "%2 = arith.addi %0, %1"]
    assert ops_in(rewritten(scalars(*lines, "%2"), EXPLOSIVE)) == ["addi", "muli"]
    shared = scalars(*lines, "%2, %0, %1", results="i32, i32, i32")
    assert ops_in(rewritten(shared, EXPLOSIVE)) == ["muli", "muli", "addi"]


def test_at_equal_cost_the_right_side_wins_and_otherwise_the_input_stays():
    program = scalars("%k = arith.constant 8", "%0 = arith.muli %k, %a", "%0")
    shift = "arith.shli(x, const(3))"
    assert ops_in(rewritten(program, f"rule r: arith.muli(x, const(8)) == {shift}", cost="ops")) == ["shli"]
    both_ways = rewritten(program, f"rule r: arith.muli(x, const(8)) <=> {shift}", cost="ops")
    assert "arith.muli %c8_i32, %arg0" in both_ways.text


@pytest.mark.parametrize("extract", ["greedy", "exact"])
def test_siblings_move_together(extract):
    sliced = "tensor<4x64xi32>"
    program = function(
        f"%a: {MATRIX}, %b: {MATRIX}",
        f"{sliced}, {sliced}",
        f"%p = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : ({MATRIX}, {MATRIX}) -> {MATRIX}",
        f"%0 = stablehlo.slice %p [0:4, 0:64] : ({MATRIX}) -> {sliced}",
        f"%1 = stablehlo.slice %p [8:12, 0:64] : ({MATRIX}) -> {sliced}",
        "%0, %1",
    )
    assert ops_in(rewritten(program, SLICE_OF_PRODUCT, extract=extract)) == ["slice", "dot_general"] * 2
    also_whole = program.replace(f"({sliced}, ", f"({MATRIX}, {sliced}, ").replace(
        "return %0, %1 : ", f"return %p, %0, %1 : {MATRIX}, "
    )
    assert ops_in(rewritten(also_whole, SLICE_OF_PRODUCT, extract=extract)) == ["dot_general", "slice", "slice"]


def test_exact_extraction_is_never_worse_and_is_right():
    greedy, exact = (rewritten(sums_of_products(5), EXPLOSIVE, extract=e, check=True) for e in ("greedy", "exact"))
    assert exact.after.cost <= greedy.after.cost <= greedy.before.cost


def test_a_cost_model_from_python_decides():
    program = scalars("%0 = arith.addi %a, %a", "%0")
    rule = "rule r: arith.addi(x, x) <=> arith.muli(x, const(2))"
    assert ops_in(rewritten(program, rule, cost=lambda head: 1e-6 * (1 + 9 * (head.op.name == "arith.addi")))) == [
        "muli"
    ]
    with pytest.raises(congrue.CongrueError, match="not negative"):
        rewritten(program, rule, cost=lambda head: -1)


@pytest.mark.parametrize(
    ("limit", "named"),
    [({"max_nodes": 300}, "nodes"), ({"max_iterations": 2}, "iterations"), ({"time_limit": 0}, "time")],
)
def test_a_limit_is_named_and_leaves_a_right_result(limit, named):
    result = rewritten(sums_of_products(14), EXPLOSIVE, check=True, **limit)
    assert named in result.report.limits
    assert result.after.cost <= result.before.cost
    assert result.verdict


def test_the_node_limit_holds_to_one_right_side_and_names_what_grew():
    report = rewritten(sums_of_products(30), EXPLOSIVE, max_nodes=500, max_rounds=1).report
    assert 500 <= report.grown.total() <= 512
    assert "distribute" in report.stop_reason


def test_the_limit_on_matches_counts_all_joins_together(monkeypatch):
    sizes, solve = [], search.solve
    monkeypatch.setattr(limits, "MOST_MATCHES", 20_000)
    monkeypatch.setattr(search, "solve", lambda joins: sizes.extend(j.most_matches for j in joins) or solve(joins))
    assert rewritten(sums_of_products(14), EXPLOSIVE, max_rounds=1).report.limits == ["matches"]
    assert 0 < sum(sizes) <= 20_000 + 4 * 30


def test_the_time_limit_stops_a_search_that_would_go_on(monkeypatch):
    clock = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock) / 100)
    result = rewritten(sums_of_products(30), EXPLOSIVE, time_limit=20, max_nodes=10**9, max_iterations=10**9)
    assert result.report.limits == ["time"]


def test_eager_rules_that_undo_each_other_end():
    rules = """rule there eager: arith.addi(x, y) => arith.xori(x, y)
               rule back eager: arith.xori(x, y) => arith.addi(x, y)"""
    assert len(ops_in(rewritten(scalars("%0 = arith.addi %a, %b", "%0"), rules))) == 1


def test_a_long_cascade_collapses_while_it_is_read():
    lines = [f"%v{n} = arith.{'xori' if n % 2 else 'subi'} %v{n - 1}, %b" for n in range(1, 3001)]
    result = congrue.optimize(scalars("%v0 = arith.subi %a, %a", *lines, "%v3000"))
    assert ops_in(result) == []
    assert result.report.rounds == 1


def test_a_transform_applies_whatever_the_cost_and_only_when_asked():
    rules = """transform spell-out(step)
               rule r: arith.subi(x, y) == arith.addi(x, arith.muli(y, const(-1))) if step > 0"""
    program = scalars("%0 = arith.subi %a, %b", "%0")
    assert ops_in(rewritten(program, rules)) == ["subi"]
    assert ops_in(rewritten(program, rules, apply="spell-out", params={"step": 1})) == ["muli", "addi"]
    assert ops_in(rewritten(program, rules, apply="spell-out", params={"step": 0})) == ["subi"]
    with pytest.raises(congrue.CongrueError, match="needs --param step"):
        rewritten(program, rules, apply="spell-out")
    with pytest.raises(congrue.CongrueError, match="did you mean 'spell-out'"):
        rewritten(program, rules, apply="spell_out")


@pytest.mark.parametrize(
    ("outer", "other", "left"),
    [("", "%a", ["negf", "negf", "mulf"]), ("", "%x", ["mulf"]), ("fastmath<nsz>", "%a", ["negf", "mulf"])],
)
def test_all_users_of_a_fast_math_op_see_one_result(outer, other, left):
    lines = ["%a = arith.negf %x fastmath<nsz> : f32", f"%b = arith.negf %a {outer} : f32"]
    text = function("%x: f32", "f32", *lines, f"%r = arith.mulf {other}, %b : f32", "%r")
    assert ops_in(congrue.optimize(text, check=True)) == left


@pytest.mark.parametrize(("number", "left"), [(6, []), (2**63 - 2, ["apply"])])
def test_an_affine_map_is_not_folded_where_it_may_overflow(number, left):
    lines = [f"%c = arith.constant {number} : index", "%r = affine.apply affine_map<(i) -> ((i + 3) floordiv 2)>(%c)"]
    assert ops_in(congrue.optimize(function("", "index", *lines, "%r"), index_width=64)) == left


def test_what_one_piece_learns_of_hopeless_rules_does_not_steer_the_next():
    """Workers do not share it, so the output would depend on `--jobs`."""
    rules = """rule add: arith.muli(x, const(c)) => arith.addi(x, x)  if c == 2
               rule shift: arith.muli(x, const(c)) => arith.shli(x, const(log2(c)))  if is_pow2(c)"""
    lines = ["%four = arith.constant 4", "%two = arith.constant 2", "%0 = arith.muli %a, %four"]
    part = scalars(*lines, "%1 = arith.muli %0, %two", "%one = arith.constant 1", "%1, %one", results="i32, i32")
    first, second = rewritten(f"{part}\n// -----\n{part}", rules, cost="ops", split_input_file=True).text.split("-----")
    assert ops_in(first) == ops_in(second) != ["muli", "muli"]


def test_eager_rules_see_the_operands_that_a_rule_built():
    """A transpose of a class that another transpose leads would cancel at once, and so never travel on."""
    result = congrue.optimize(tensor_code(26, 118), explain=True)
    assert "transpose" not in ops_in(result)
    assert result.explain().replay() == 1


def test_a_rule_that_only_shortens_waits_for_the_count_of_ops():
    rules = "rule twice shortens: arith.addi(arith.addi(x, x), x) => arith.muli(x, const(3))"
    program = "func.func @f(%x: i8) -> i8 { %a = arith.addi %x, %x : i8  %b = arith.addi %a, %x : i8  return %b : i8 }"
    by_default, by_count = (
        congrue.optimize(program, rules=rules, default_rules=False, cost=cost) for cost in ("flops", "ops")
    )
    assert (by_default.after.ops, by_count.after.ops) == (2, 1)
    assert "--cost ops" in str(by_default.why_not("twice"))
