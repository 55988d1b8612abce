"""Patterns see through `=>`, and a run is called saturated only if nothing cut it short."""

import pytest

import congrue
from congrue.engine.egraph.graph import EGraph
from programs import EXPLOSIVE, sums_of_products
from support.programs import function, ops_in, rewritten, scalars

TRIPLE = "rule triple: arith.muli(x, const(3)) => arith.addi(arith.addi(x, x), x)\n"
CANCEL = "rule cancel: arith.subi(arith.addi(a, b), b) => a\n"
THRICE = ["%k = arith.constant 3", "%0 = arith.muli %a, %k"]


def assert_saturated(result, left):
    assert ops_in(result) == left
    assert "stopped: saturated" in result.stats()
    assert result.explain().replay()


def test_a_pattern_sees_a_right_side_that_does_not_pay_alone():
    program = scalars(*THRICE, "%1 = arith.subi %0, %a", "%1")
    assert_saturated(rewritten(program, TRIPLE + CANCEL, check=True, explain=True), ["addi"])


def test_it_sees_through_one_link_after_another():
    there = "rule there: arith.muli(x, const(3)) => arith.subi(arith.muli(x, const(4)), x)\n"
    on = "rule on: arith.subi(arith.muli(x, const(4)), x) => arith.addi(arith.addi(x, x), x)\n"
    program = scalars(*THRICE, "%1 = arith.subi %0, %a", "%1")
    assert_saturated(rewritten(program, there + on + CANCEL, check=True, explain=True), ["addi"])


def test_a_join_sees_through_a_link_on_each_side():
    both = "rule both: arith.subi(arith.addi(a, x), arith.addi(b, x)) => arith.subi(a, b)"
    five = "rule five: arith.muli(x, const(5)) => arith.addi(arith.shli(x, const(2)), x)\n"
    lines = [*THRICE, "%f = arith.constant 5", "%1 = arith.muli %a, %f", "%2 = arith.subi %1, %0"]
    down = "\nrule down: arith.subi(arith.shli(x, const(2)), arith.addi(x, x)) => arith.addi(x, x)"
    assert_saturated(rewritten(scalars(*lines, "%2"), TRIPLE + five + both + down, check=True, explain=True), ["addi"])


def test_a_repeated_name_matches_a_link_s_source_with_its_target():
    lines = [*THRICE, "%1 = arith.addi %a, %a", "%2 = arith.addi %1, %a", "%3 = arith.xori %0, %2"]
    rules = TRIPLE + "rule same: arith.xori(x, x) => const(0)"
    assert_saturated(rewritten(scalars(*lines, "%3"), rules, check=True, explain=True), [])


def test_a_match_through_a_link_never_merges():
    """`0 / a` may become 0, but 0 must not become `0 / a`, which traps."""
    rules = """rule zero: arith.divui(const(0), x) => arith.andi(x, const(0))
               rule turn: arith.addi(arith.andi(x, y), z) == arith.addi(z, arith.andi(y, x))
               rule disjoint: arith.addi(arith.andi(x, const(0)), z) == arith.ori(arith.andi(x, const(0)), z)"""
    lines = ["%k = arith.constant 0", "%0 = arith.divui %k, %a", "%1 = arith.addi %0, %b"]
    lines += ["%2 = arith.andi %a, %k", "%3 = arith.ori %2, %b"]
    program = scalars(*lines, "%3, %1", results="i32, i32")
    cost = lambda head: 100 if head.op.name in ("arith.andi", "arith.ori") else 1  # noqa: E731
    result = rewritten(program, rules, cost=cost, explain=True)
    classes = {node.eclass for node in result.report.history[0].builder.nodes if node.eclass}
    assert result.report.fired["disjoint"] and any(len(each.members) > 1 for each in classes)
    for members in (each.members for each in classes):
        assert len({any(arg.key == "arith.divui" for arg in node.args) for node in members}) == 1


def test_no_pattern_sees_the_result_that_a_fast_math_flag_chose():
    rules = """rule choose: arith.subf(const(0.0), x, flags={"nsz"}) => arith.negf(x)
               rule twice: arith.negf(arith.negf(x)) => x"""
    lines = ["%k = arith.constant 0.0 : f32", "%0 = arith.subf %k, %x fastmath<nsz> : f32", "%1 = arith.negf %0 : f32"]
    cost = lambda head: 3 if head.op.name == "arith.negf" else 1  # noqa: E731
    result = rewritten(function("%x: f32", "f32, f32", *lines, "%0, %1"), rules, cost=cost, check=True)
    assert ops_in(result) == ["subf", "negf"]
    assert "fast-math result" in result.stats() and "saturated" not in result.stats()


def test_a_link_does_not_hide_the_other_users_of_a_fast_math_op():
    rules = """rule add: arith.subf(x, const(0.0)) => arith.addf(x, const(-0.0))
               rule drop: arith.addf(x, const(-0.0)) => x
               rule assume: arith.negf(arith.subf(const(0.0), x, flags={"nsz"})) => x"""
    lines = ["%k = arith.constant 0.0 : f32", "%0 = arith.subf %k, %x fastmath<nsz> : f32"]
    lines += ["%1 = arith.subf %0, %k : f32", "%2 = arith.negf %1 : f32"]
    assert ops_in(rewritten(function("%x: f32", "f32, f32", *lines, "%2, %1"), rules)) == ["subf", "negf"]
    assert ops_in(rewritten(function("%x: f32", "f32", *lines, "%2"), rules)) == []


@pytest.mark.parametrize(
    "right", ["arith.addf(x, arith.negf(y))", "arith.mulf(arith.addf(x, arith.negf(y)), const(1.0))"]
)
def test_a_withheld_permission_stays_withheld_from_a_right_side(right):
    rules = f"""rule negate: arith.subf(x, y) => {right}
                rule cancel needs reassoc: arith.addf(arith.addf(a, b), arith.negf(a)) => arith.maximumf(b, b)"""
    lines = ["%t = arith.addf %s, %y : f32", "%d = arith.subf %t, %s : f32", "%c = arith.subf %d, %y : f32"]
    result = rewritten(function("%s: f32, %y: f32", "f32, f32", *lines, "%t, %c"), rules, allow=["reassoc"])
    assert result.report.fired["negate"] and ops_in(result) == ["addf", "subf", "subf"]


@pytest.mark.parametrize("arrow", ["==", "=>"])
@pytest.mark.parametrize("operands", ["%0, %c, %c, %0, %1", "%0, %c, %c, %0, %0", "%1, %0, %c, %1, %0"])
def test_a_join_with_stars_finds_a_repeated_operand_in_each_place(operands, arrow):
    rules = f"""rule negate: stablehlo.subtract(const(0), x) {arrow} stablehlo.negate(x)  if x.is_integer
        rule last: stablehlo.concatenate(*xs, stablehlo.negate(x), stablehlo.negate(y), dimension=0)
            == stablehlo.concatenate(*xs, stablehlo.negate(stablehlo.concatenate(x, y, dimension=0)), dimension=0)"""
    part, whole = "tensor<2xi32>", "tensor<10xi32>"
    program = function(
        f"%a: {part}, %b: {part}, %c: {part}",
        whole,
        f"%z = stablehlo.constant dense<0> : {part}",
        f"%0 = stablehlo.subtract %z, %a : {part}",
        f"%1 = stablehlo.subtract %z, %b : {part}",
        f"%2 = stablehlo.concatenate {operands}, dim = 0 : ({', '.join([part] * 5)}) -> {whole}",
        "%2",
    )
    assert rewritten(program, rules).report.fired["last"]


def test_a_rule_that_may_rebind_a_name_is_tried_on_every_op():
    rule = "rule r: arith.subi(x, const(0)) => x  if x.width > 0 or (x := 0)  if len(set(x.args)) < 2"
    lines = ["%k = arith.constant 0", "%0 = arith.muli %a, %b", "%1 = arith.muli %a, %a"]
    lines += ["%2 = arith.subi %0, %k", "%3 = arith.subi %1, %k"]
    assert rewritten(scalars(*lines, "%2, %3", results="i32, i32"), rule).report.fired["r"] == 1


def test_a_name_that_one_match_rebinds_is_as_matched_for_the_next():
    rule = "rule r: arith.subi(x, arith.addi(a, b)) => arith.subi(x, b)  where x = arith.subi(x, a)"
    cost = lambda head: 9 if head.op.name == "arith.addi" else 1  # noqa: E731
    program = scalars("%0 = arith.addi %b, %c", "%1 = arith.subi %a, %0", "%1")
    assert ops_in(rewritten(program, rule, cost=cost, check=True)) == ["subi", "subi"]


@pytest.mark.parametrize(
    ("program", "rules", "options", "named"),
    [
        (sums_of_products(7), EXPLOSIVE, {"max_nodes": 20_000}, "forms of a full class"),
        (scalars(*THRICE, "%1 = arith.subi %0, %a", "%1"), TRIPLE + CANCEL, {"max_rounds": 0}, "rounds past the limit"),
        (
            scalars("%0 = arith.addi %a, %b", "%0"),
            """rule on eager: arith.addi(x, y) => arith.xori(x, y)
            rule back eager: arith.xori(x, y) => arith.addi(x, y)""",
            {},
            "a long run of eager rules",
        ),
    ],
    ids=["full class", "rounds", "eager rules"],
)
def test_what_was_left_out_is_named(program, rules, options, named):
    stats = rewritten(program, rules, **options).stats()
    assert named in stats and "saturated" not in stats


def test_a_later_round_looks_only_around_what_changed():
    far = [f"%f{n} = arith.{('muli', 'xori')[n % 2]} %f{n - 1}, %c" for n in range(1, 40)]
    lines = [*THRICE, "%1 = arith.subi %0, %a", "%f0 = arith.subi %b, %c", *far]
    result = rewritten(scalars(*lines, "%1, %f39", results="i32, i32"), TRIPLE + CANCEL, explain=True)
    first, second = result.report.history
    assert not first.encoder.quiet and len(second.encoder.quiet) >= 40


def test_merged_operands_make_their_users_one():
    rule = "rule swap: arith.subi(arith.subi(a, b), c) <=> arith.subi(arith.subi(a, c), b)"
    lines = ["%0 = arith.subi %a, %b", "%1 = arith.subi %0, %c", "%2 = arith.subi %a, %c", "%3 = arith.subi %2, %b"]
    lines += ["%4 = arith.muli %1, %a", "%5 = arith.muli %a, %3", "%6 = arith.ori %4, %b", "%7 = arith.ori %5, %b"]
    result = congrue.optimize(
        scalars(*lines, "%6, %7", results="i32, i32"), rules=rule, default_rules=False, trust_rules=True
    )
    assert ops_in(result) == ["subi", "subi", "muli", "ori"]


BY_A_LINK = """rule negate: arith.subi(x, y) => arith.addi(x, arith.muli(y, const(-1)))
               rule cancel: arith.addi(arith.addi(x, y), arith.muli(y, const(-1))) => x"""


def test_many_links_to_one_target_take_linear_work(monkeypatch):
    replaced, step = [], EGraph.rebuild_step
    monkeypatch.setattr(EGraph, "rebuild_step", lambda graph: replaced.extend(graph._replaced) or step(graph))
    lines = ["%y0 = arith.xori %b, %c"]
    for n in range(100):
        lines += [
            f"%s{n} = arith.addi %a, %y{n}",
            f"%d{n} = arith.subi %s{n}, %y{n}",
            f"%y{n + 1} = arith.xori %y{n}, %b",
        ]
    program = scalars(*lines, ", ".join(f"%d{n}" for n in range(100)), results=", ".join(["i32"] * 100))
    assert ops_in(rewritten(program, BY_A_LINK)) == [] and len(replaced) <= 200


def test_a_long_chain_of_links_is_followed_without_pricing_each_step(monkeypatch):
    monkeypatch.setattr("congrue.engine.extraction.choices.LEAST_RECOUNTS", 0)
    lines = ["%d0 = arith.xori %a, %b"]
    for n in range(800):
        lines += [f"%s{n} = arith.addi %d{n}, %b", f"%d{n + 1} = arith.subi %s{n}, %b"]
    result = rewritten(scalars(*lines, "%d800"), BY_A_LINK)
    assert ops_in(result) == ["xori"] and "single moves over long chains" in result.report.prunings
