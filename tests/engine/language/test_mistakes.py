"""A mistake in a rule is reported when it is loaded, with its place."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from congrue import InputError, Rules
from congrue.engine.ops import hiding_user_ops
from support import ROOT


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("rule r:\n  arith.add(x, y) => x", "2:3", "unknown op 'arith.add'; did you mean 'arith.add"),
        ("rule r: arith.addi(x, y) => arith.subb(x, y)", "1:29", "did you mean 'arith.subi'?"),
        ("rule r: arith.addi(left, y) => lefy", "1:32", "unbound variable 'lefy'; did you mean 'left'?"),
        ("rule r: arith.cmpi(x, x, predicat=p) => const(0)", "1:26", "did you mean 'predicate'?"),
        ('rule r: arith.cmpi(x, x, predicate="sltt") => const(0)', "1:36", "did you mean 'slt'?"),
        ('rule r: arith.addi(x, x, flags={"nsz"}) => x', "1:33", "no value of arith.addi's flags"),
        ("rule r: arith.addi(x, y) => arith.addf(x, y)", "1:40", "types cannot agree"),
        ("rule r: arith.addi(x: i32, y: i64) => x", "1:28", "types cannot agree"),
        ("rule r: arith.addi(x) => x", "1:9", "takes 2 operands, not 1"),
        ("rule r: arith.addi(x, 0) => x", "1:23", "const(…)"),
        ("rule r: arith.cmpi(x, y) => arith.cmpi(y, x)", "1:29", "needs the attribute 'predicate'"),
        ("rule r: arith.addi(x, const(c)) => x if is_pow(c)", "1:41", "did you mean 'is_pow2'?"),
        ("rule r: arith.addi(x, const(c)) => x if log2(c, c)", "1:41", "too many positional arguments"),
        ("rule r needs reasoc: arith.addf(x, y) => x", "1:8", "did you mean 'reassoc'?"),
        ("rule r for op in elementwize: op(x) => x", "1:18", "did you mean 'elementwise'?"),
        ("rule r: x => x", "1:9", "must start with an op"),
        ("rule r: arith.addi(x, const(0)) <=> x", "1:37", "must start with an op"),
        ("rule r: memref.load(m) => const(0)", "1:9", "has effects"),
        ("rule r: arith.addi(x, y) -> x", "1:26", "unexpected '-'"),
        ("rule r: arith.addi(x, y) =>\n", "1:28", "unexpected end of file"),
        ("rule r: arith.subi(x, x) => x\nrule r: arith.xori(x, x) => x", "2:1", "already a rule 'r'"),
        ("rule r: stablehlo.reshape(x) == stablehlo.reshape(stablehlo.reshape(x))", "1:51", "cannot be inferred"),
        ("use os.path", "1:1", "has no module 'os.path'"),
        ("let a = (1).__class__", "1:9", "is not a field"),
        ("let a = (1).to_bytes", "1:9", "has no field"),
        ('let a = __import__("os")', "1:9", "unknown helper"),
        ("let a = 9 ** 9 ** 9", "1:9", "too large"),
        ("let a = [0] * 10 ** 10", "1:9", "too long"),
        ("let a = " + "-" * 5000 + "1", "1:", "nest at most"),
    ],
)
def test_a_mistake_is_located(text, place, cause):
    with pytest.raises(InputError) as raised:
        Rules(text, "my.rules")
    assert str(raised.value).startswith(f"my.rules:{place}")
    assert cause in str(raised.value)


CLEAN = """# x * 2^k
let wide = [i32, i64]
def twice(n) = 2 * n
rule r for T in wide:
    arith.muli(x: T, const(c), flags=f) == arith.shli(x, const(k))  where k = log2(c)  if twice(k) < T.width and not f
rule s:
    stablehlo.concatenate(*xs, **rest) => stablehlo.concatenate(*[x for x in xs[::1] if x.size], **rest)
"""


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("    ", "\t"),
        CLEAN.rstrip(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved, tmp_path):
    (tmp_path / "saved.rules").write_bytes(saved.encode())

    def summary(rules):
        return [(rule.label, rule.line, rule.comment, " ".join(rule.text.split())) for rule in rules]

    assert summary(Rules.load(tmp_path / "saved.rules")) == summary(Rules(CLEAN))
    assert [rule.label for rule in Rules(CLEAN)] == ["r[i32]", "r[i64]", "s"]


PIECES = [*"()[]{},:=*._#\"'\n -0", "**", "=>", "<=>", ":=", " if ", " for ", " in ", " where ", "const", "rule ", "é"]


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 6), st.sampled_from(["", *PIECES])), min_size=1, max_size=3
    )
)
def test_a_damaged_file_gives_rules_or_a_located_error(edits):
    text = CLEAN
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    with contextlib.suppress(InputError):
        assert all(rule.outline.kind == "op" for rule in Rules(text))


@pytest.mark.parametrize("path", sorted((ROOT / "rules").rglob("*.rules")), ids=lambda path: path.name)
def test_the_library_has_none(path):
    with hiding_user_ops():
        assert Rules.load(path).names
