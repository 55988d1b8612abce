"""No expression of a rule file takes long or fills the memory: its work is counted, and it is refused in its place."""

import sys
import tracemalloc

import pytest

import congrue
from congrue import InputError, Rules
from congrue.engine.ir.types import I32, parse_type
from congrue.engine.language import budget, runtime
from congrue.engine.ops import hiding_user_ops
from congrue.engine.terms import constant, drafted, leaf, term
from support import ROOT

STEPS = "the limit of"
PLUS_SEVEN = term("arith.addi", leaf(I32), constant(I32, 7))


@pytest.fixture
def few_steps(monkeypatch):
    """A limit that is reached sooner."""
    monkeypatch.setattr(budget, "MOST_STEPS", 200_000)


def doubled(first: str, times: int) -> str:
    """`f` is `first`, applied 2^times times."""
    lines = [f"def f{n + 1}(v) = f{n}(f{n}(v))" for n in range(times)]
    return "\n".join([f"def f0(v) = {first}", *lines, f"def f(v) = f{times}(v)"])


RUNAWAYS = [
    ("", "7 ** 10 ** 8", "too large"),
    ("", "1 << 10 ** 11", "too large"),
    ("", "range(10 ** 30)", "too long"),
    ("", "'ab' * 10 ** 9", "too long"),
    ("", "integer(10 ** 7)", "too large"),
    ("", "type('tuple<i99999999999>')", "too large"),
    ("", "tensor([2] * 5000, f32)", "too large"),
    ("", "tensor([10 ** 30], f32)", "too large"),
    ("", "[[0] * 10 ** 5] * 10 ** 5", STEPS),
    ("", "[0 for i in range(10 ** 4) for j in range(10 ** 4) if False]", STEPS),
    ("", "[range(10 ** 5) for i in range(10 ** 4)]", STEPS),
    ("", "[1 << 10 ** 6 for i in range(10 ** 4)]", STEPS),
    ("", "prod([3 ** 5000] * 5000)", STEPS),
    ("", "sum([[0] * 10] * 5000, [])", STEPS),
    ("", "gcd(3 ** 200000, 5 ** 200000)", STEPS),
    ("", "(1 << 10 ** 6) // ((1 << 500000) - 1)", STEPS),
    ("", "'%01999999999d' % 5", STEPS),
    ("", "'%.*f' % (1999999999, 0.5)", STEPS),
    ("", "type('tuple<' * 9000 + 'i8' + '>' * 9000)", STEPS),
    ("", "[ops('elementwise') for i in range(10 ** 4)]", STEPS),
    ("", "[s[::-1] for s in [range(10 ** 4)] for i in range(10 ** 4)]", STEPS),
    ("", "[i in s for s in [range(10 ** 4)] for i in range(10 ** 4)]", STEPS),
    ("", "[s <= s <= s for s in [range(10 ** 4)] for i in range(10 ** 4)]", STEPS),
    ("", "[-n for n in [1 << 10 ** 6] for i in range(10 ** 4)]", STEPS),
    ("", "[0 ** n for n in [1 << 10 ** 5] for i in range(100)]", STEPS),
    ("", "range(1 << 10 ** 6, (1 << 10 ** 6) + 10 ** 6)", STEPS),
    ("", "set([i * (2 ** 61 - 1) for i in range(5000)])", "same hash"),
    ("", "unique([i * (2 ** 61 - 1) for i in range(5000)])", "same hash"),
    ("", "{*[i * (2 ** 61 - 1) for i in range(5000)]}", "same hash"),
    ("def s(n) = set([(n + i) * (2 ** 61 - 1) for i in range(90)])", "s(0) | s(90)", "same hash"),
    (doubled("v", 40), "f(1)", STEPS),
    (doubled("v * v", 6), "f(3)", STEPS),
    (doubled("v + v", 6), "f('a')", STEPS),
    (doubled("[*v, *v]", 6), "f([1])", STEPS),
    (doubled("[v, v]", 6), "f(1)", STEPS),
    (doubled("struct(a=v, b=v)", 6), "f(1)", STEPS),
    (doubled("[v]", 9), "f(1)", "nest at most"),
    (doubled("arith.addi(v, v)", 12), "f(value(i8))", "nest at most"),
    (doubled("arith.addi(v, v)", 6), "arith.addi(value(i8), f(const(1)))", STEPS),
]


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize(("definitions", "expression", "cause"), RUNAWAYS, ids=[each[1] for each in RUNAWAYS])
@pytest.mark.parametrize(
    "statement",
    ["let a = {}", "rule r: arith.addi(x, y) => x if ({}) is None", "rule r: arith.addi(x, y) => x example {}"],
    ids=["let", "guard", "example"],
)
def test_a_runaway_is_refused_in_its_place(statement, definitions, expression, cause):
    with pytest.raises(InputError, match=rf"^my\.rules:\d+:\d+: error: cannot compute .*{cause}"):
        for rule in Rules(f"{definitions}\n{statement.format(expression)}", "my.rules"):
            rule.matches(PLUS_SEVEN)
            rule.examples(None)


def test_what_would_be_large_is_refused_before_it_is_made():
    text = "let row = range(10 ** 5)\nlet a = [" + "*row, " * 500 + "]"
    Rules("let a = 1")
    tracemalloc.start()
    with pytest.raises(InputError, match=STEPS):
        Rules(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize(
    "guard",
    ["a[None].T * a", "a[None].T == a", "a[None][[0] * 50000]", "[a + 1 for _ in a]", "[max(a.flat) for _ in a]"],
)
def test_arrays_are_counted(guard):
    type = parse_type("tensor<50000xi32>")
    (rule,) = Rules(f"rule r: arith.subi(x, array(a)) => x if len({guard})")
    misses = []
    assert not rule.matches(term("arith.subi", leaf(type), constant(type, 3)), misses=misses)
    assert STEPS in misses[-1].reason


def test_a_value_that_the_program_makes_too_large_is_no_match():
    (shift,) = Rules("rule r: arith.addi(x, const(c)) => x if 1 << c > 0")
    assert shift.matches(PLUS_SEVEN)
    assert not shift.matches(term("arith.addi", leaf(I32), constant(I32, 2**30)))
    (filled,) = Rules("rule r: arith.subi(x, x) => const([0, 1])")
    small, huge = leaf(parse_type("tensor<3x2xi8>")), leaf(parse_type("tensor<4000000000x2xi8>"))
    assert filled.matches(term("arith.subi", small, small))
    assert not filled.matches(term("arith.subi", huge, huge))


@pytest.mark.usefixtures("few_steps")
def test_a_file_has_one_budget_and_each_match_its_own():
    lets = [f"let a{n} = len(range(30000))\n" for n in range(20)]
    Rules(lets[0])
    with pytest.raises(InputError, match=STEPS):
        Rules("".join(lets))
    (rule,) = Rules("rule r: arith.subi(x, y) => x if len(range(30000))")
    assert all(rule.matches(term("arith.subi", leaf(I32), leaf(I32))) for _ in range(20))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rule r for n in range(10 ** 5): arith.addi(x, const(n)) => x", "at most 2000 rules"),
        ("".join(f"rule r{k} for n in range(2000): arith.addi(x, const(n)) => x\n" for k in range(99)), "written out"),
        ("let a = range(10 ** 5)\nrule r for m in [a] for n in range(2000): arith.addi(x, const(n)) => x", STEPS),
        ("rule r: arith.addi(x, y) => x: " + "(arith.addi(x, y): " * 40 + "i32" + ")" * 40, "the type is too long"),
    ],
    ids=["family", "families", "values", "types"],
)
def test_a_short_file_does_not_stand_for_a_long_one(text, cause):
    with pytest.raises(InputError, match=cause):
        Rules(text)


def test_a_long_chain_of_definitions_is_refused_in_its_place():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(400)
    try:
        with pytest.raises(InputError, match=r"<rules>:502:9: .*recursion"):
            Rules("def f(v) = v\n" + "def f(v) = f(v)\n" * 500 + "let a = f(1)")
    finally:
        sys.setrecursionlimit(limit)


def test_a_right_side_that_shares_its_parts_is_read_once():
    (rule,) = Rules(doubled("arith.muli(v, v)", 6) + "\nrule r: arith.addi(x, y) => f(x)")
    made = rule.apply(PLUS_SEVEN, both_widths=True)
    assert sum(each.key == "arith.muli" for each in drafted(made)) == 64


def test_verifying_does_not_multiply_a_long_guard(monkeypatch):
    monkeypatch.setattr(budget, "MOST_STEPS_IN_ALL", 1_000_000)
    rules = Rules("rule r: arith.xori(x, x) => const(0) if len(range(60000))")
    with pytest.raises(InputError, match=r"<rules>:1:45: .*steps to verify a rule"):
        congrue.verify(rules)


def test_the_front_ends_refuse_alike(tmp_path):
    text = "rule r:\n  arith.addi(x, const(0)) => x if all([i + j >= 0 for i in range(9000) for j in range(9000)])"
    program = "func.func @f(%x: i8) -> i8 { %c = arith.constant 0 : i8\n %y = arith.addi %x, %c : i8\n return %y : i8 }"
    with pytest.raises(InputError, match=f"<rules>:2:.*{STEPS}"):
        congrue.verify(Rules(text))
    with pytest.raises(InputError, match=f"<rules>:2:.*{STEPS}"):
        congrue.optimize(program, rules=Rules(text), trust_rules=True)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("sum([1, 2], 3) + prod([2, 3]) + sum([0.5]) + prod([])", 13.5),
        ("sum([[1], [2]], [])", (1, 2)),
        ("2 * [1] + [0] * 0 + [3][::-1]", (1, 1, 3)),
        ("type('tensor<%dx%s>' % (4, i8)).shape", (4,)),
        ("[1 < 2 <= 2 != 3, 2 in {1, 2}, 3 not in [1], None is None, 1 is not None]", (True,) * 5),
        ("[-7 // 2, -7 % 2, 7 / 2, 2 ** -1, ~5 & 7 | 8 ^ 1, 1 << 4 >> 2]", (-4, 1, 3.5, 0.5, 11, 4)),
    ],
)
def test_counting_changes_no_value(expression, value):
    (rule,) = Rules(f"rule r for v in [{expression}]: arith.addi(x, y) => x")
    assert rule.fixed["v"] == value


def test_the_librarys_rules_have_room_for_a_wide_op():
    """Counted as a user's would be."""
    with hiding_user_ops():
        rules = Rules.load(ROOT / "rules/stablehlo/slices.rules")
    parts = [leaf(parse_type(f"tensor<{n % 3}xf32>")) for n in range(20_000)]
    whole = term("stablehlo.concatenate", *parts, dimension=0)
    fired = [rule.name for rule in rules if rule.root == whole.key and rule.matches(whole)]
    assert fired == ["hlo_concatenate_of_empty"]


def test_stars_deal_operands_in_every_way_up_to_a_limit():
    a, b, c = leaf(I32), PLUS_SEVEN, leaf(I32)
    assert list(runtime.splits((a, b, c), (None, "*"))) == [(a, (b, c))]
    assert list(runtime.splits((a, b, c), ("*", "arith.addi", "*"))) == [((a,), b, (c,))]
    assert list(runtime.splits((a, b), ("*", "*", None))) == [((), (a,), b), ((a,), (), b)]
    assert not list(runtime.splits((a,), (None, "*", None)))
    assert len(list(runtime.splits((a,) * 200, ("*", None) * 5 + ("*",)))) == runtime.MOST_SPLITS
    assert not list(runtime.splits((a,) * 200, ("*", None) * 5 + ("*", "arith.addi")))
