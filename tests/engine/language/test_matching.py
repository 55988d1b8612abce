"""What each form of the language matches and builds."""

import os
import pickle
from pathlib import Path

import pytest

import congrue
from congrue import Rules
from congrue.engine.ir.types import F32, I1, I8, INDEX, parse_type
from congrue.engine.terms import constant, leaf, term
from support.programs import function, ops_in, rewritten

x, y = leaf(I8), leaf(I8)


def apply(text, subject, **options):
    return next(filter(None, (rule.apply(subject, **options) for rule in Rules(f"rule r {text}"))), None)


def test_commutative_operands_match_in_either_order_and_others_do_not():
    assert apply(": arith.addi(x, const(0)) => x", term("arith.addi", constant(I8, 0), x)) is x
    assert apply(": arith.subi(x, const(0)) => x", term("arith.subi", constant(I8, 0), x)) is None


@pytest.mark.parametrize(
    ("op", "type", "value", "literal", "matches"),
    [
        ("addi", I8, -1, "255", True),
        ("addi", I8, 0, "256", False),
        ("addi", I8, 0, "0.0", True),
        ("addi", I8, 0, "0.5", False),
        ("addi", parse_type("i128"), 2**64 + 1, "18446744073709551616.0", False),
        ("addi", I1, 1, "1", True),
        ("addf", F32, -0.0, "0.0", False),
        ("addf", F32, -0.0, "-0.0", True),
        ("addf", F32, 0.1, "0.1", True),
        ("addf", F32, 0.0, "1e-60", False),
        ("addf", F32, float("inf"), "1e60", False),
        ("addf", F32, float("nan"), "nan", True),
    ],
)
def test_literals(op, type, value, literal, matches):
    subject = term(f"arith.{op}", leaf(type), constant(type, value))
    assert (apply(f": arith.{op}(x, const({literal})) => x", subject) is not None) is matches


def test_a_float_literal_does_not_round_an_integer():
    type = parse_type("tensor<ui64>")
    subject = term("stablehlo.add", leaf(type), constant(type, 2**64 - 64, "stablehlo.constant"))
    assert apply(": stablehlo.add(x, const(0.0)) => x", subject) is None


def test_flags_are_copied_only_when_written():
    flagged = term("arith.addi", x, y, flags={"nsw", "nuw"})
    assert apply(": arith.addi(a, b) == arith.subi(a, b)", flagged).head.flags == set()
    assert apply(': arith.addi(a, b, flags=f) == arith.subi(a, b, flags=f - {"nuw"})', flagged).head.flags == {"nsw"}
    assert apply(': arith.addi(a, b, flags={"nsw"}) => a', flagged) is x
    assert apply(': arith.addi(a, b, flags={"nsw"}) => a', term("arith.addi", x, y)) is None


def test_a_permission_comes_from_the_user_or_from_every_matched_op():
    rule, a = "needs nsz: arith.negf(arith.subf(a, b)) => arith.subf(b, a)", leaf(F32)

    def subject(outer, inner):
        return term("arith.negf", term("arith.subf", a, a, flags=inner), flags=outer)

    assert apply(rule, subject((), ())) is None
    assert apply(rule, subject({"nsz"}, ())) is None
    assert apply(rule, subject({"nsz"}, {"nsz"})).key == "arith.subf"
    assert apply(rule, subject((), ()), allow=frozenset({"nsz"})).key == "arith.subf"


def test_a_guard_on_index_must_hold_at_both_widths():
    rule, i = ": arith.muli(x, const(c)) == arith.shli(x, const(log2(c))) if is_pow2(c)", leaf(INDEX)
    assert apply(rule, term("arith.muli", i, constant(INDEX, 8)), both_widths=True).args[1].constant.value == 3
    assert apply(rule, term("arith.muli", i, constant(INDEX, 2**40)), both_widths=True) is None
    assert apply(rule, term("arith.muli", i, constant(INDEX, 2**40))).args[1].constant.value == 40


def test_a_right_side_of_another_type_is_no_match():
    assert apply(": arith.extsi(x) => x", term("arith.extsi", x, type=parse_type("i16"))) is None


def test_none_in_where_is_no_match_and_names_are_bound_before_their_use():
    rule = ": arith.addi(x, const(c)) => const(half) if half > 1 where half = (c // 2 if c % 2 == 0 else None)"
    made = [apply(rule, term("arith.addi", x, constant(I8, c))) for c in (6, 7, 2)]
    assert [each and each.constant.value for each in made] == [3, None, None]


def test_stars_and_comprehensions():
    rule = """rule r:
        stablehlo.concatenate(*before, stablehlo.concatenate(*inner, **rest), *after, **rest)
            == stablehlo.concatenate(*before, *[each for each in inner], *after, **rest)"""
    t = "tensor<1xi8>"
    program = function(
        f"%a: {t}, %b: {t}",
        "tensor<4xi8>",
        f"%0 = stablehlo.concatenate %a, %b, dim = 0 : ({t}, {t}) -> tensor<2xi8>",
        f"%1 = stablehlo.concatenate %b, %0, %a, dim = 0 : ({t}, tensor<2xi8>, {t}) -> tensor<4xi8>",
        "%1",
    )
    assert "concatenate %arg1, %arg0, %arg1, %arg0," in rewritten(program, rule).text


def test_one_of_several_results():
    program = function("%a: i8, %b: i8", "i8", "%lo, %hi = arith.mului_extended %a, %b : i8", "%lo")
    rule = "rule r: result(0, arith.mului_extended(a, b)) == arith.muli(a, b)"
    assert ops_in(rewritten(program, rule)) == ["muli"]
    assert ops_in(rewritten(program.replace("return %lo", "return %hi"), rule)) == ["mului_extended"]


def test_a_failing_helper_is_reported_at_its_rule(monkeypatch):
    monkeypatch.setitem(congrue.engine.language.helpers.user_helpers(), "broken", lambda c: c.nothing)
    with pytest.raises(congrue.InputError, match="<rules>:1:1: error: rule r: AttributeError"):
        apply(": arith.addi(x, const(c)) => x if broken(c)", term("arith.addi", x, constant(I8, 1)))


def test_rules_survive_the_cache_a_damaged_entry_and_pickling(tmp_path, monkeypatch):
    monkeypatch.setenv("CONGRUE_CACHE", str(tmp_path))
    monkeypatch.setattr("congrue.engine.language.library.user_helpers", dict)
    monkeypatch.setattr("congrue.engine.ops.user_ops", list)
    text = 'rule r for (T, f) in [(i8, {"nsw"})]: arith.addi(x: T, const(1)) => arith.subi(x, const(-1), flags=f)'
    first, cached = Rules(text), Rules(text)
    (entry,) = Path(os.environ["CONGRUE_CACHE"], "rules").iterdir()
    entry.write_text(entry.read_text().replace("nsw", "nuw"))
    for rules in (first, cached, Rules(text), pickle.loads(pickle.dumps(first))):
        (rule,) = rules
        assert rule.apply(term("arith.addi", x, constant(I8, 1))).head.flags == {"nsw"}


def test_a_rule_fires_only_where_it_pays_but_must_be_right_everywhere():
    text = ": arith.addi(x, const(c)) => x  pays c == 0"
    assert apply(text, term("arith.addi", x, constant(I8, 0))) is x
    assert apply(text, term("arith.addi", x, constant(I8, 1))) is None
    assert not congrue.verify(Rules(f"rule r {text}"))
    assert congrue.verify(Rules(f"rule r {text} if c == 0"))


def test_pays_is_still_a_name():
    text = ": arith.subi(pays, const(c)) => pays  where pays_too = c  if pays_too == 0 and pays  pays pays.width == 8"
    assert apply(text, term("arith.subi", x, constant(I8, 0))) is x
