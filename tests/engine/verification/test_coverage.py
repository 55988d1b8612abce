"""The verifier draws every kind of input that a rule can meet, and a rule meets no other."""

import pytest

import congrue
from congrue.engine import ops
from congrue.engine import semantics as sem
from congrue.engine.ir import attributes
from congrue.engine.verification import Status

REVERSE = "stablehlo.reverse(x, dimensions=d) => x  if all(x.shape[i] == 1{} for i in d)".format
FEWER_PARTS = "stablehlo.concatenate(*xs, dimension=d) => stablehlo.concatenate(*{}, dimension=d)".format


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        pytest.param(
            "stablehlo.slice(x, **_): T => x  if T == x.type",
            "stablehlo.slice(x, **_): T => x  if T == x.type and T.is_static",
            id="dynamic result",
        ),
        pytest.param(
            "stablehlo.pad(x, v, **_): T => stablehlo.broadcast_in_dim(v, broadcast_dimensions=[])  if not x.size",
            "stablehlo.pad(x, v, **_): T => stablehlo.broadcast_in_dim(v, broadcast_dimensions=[])  if x.size == 0",
            id="dynamic operand",
        ),
        pytest.param(
            "stablehlo.transpose(x, permutation=[1, 0]) => x  if x.shape[0] == x.shape[1] and x.size in [1, None]",
            "stablehlo.transpose(x, permutation=[1, 0]) => x  if x.shape[0] == x.shape[1] == 1",
            id="two dynamic sizes",
        ),
        pytest.param(
            "stablehlo.broadcast_in_dim(x, broadcast_dimensions=[0]) => stablehlo.reshape(x)  if x.shape[0] != 1",
            "stablehlo.broadcast_in_dim(x, broadcast_dimensions=[0]): T => stablehlo.reshape(x)  if x.size == T.size",
            id="a dynamic size of 1",
        ),
        pytest.param("tensor.rank(x) => const(len(x.shape))", "tensor.rank(x) => const(x.rank)", id="unranked"),
        pytest.param(
            "stablehlo.abs(stablehlo.multiply(x, x)): T => stablehlo.real(stablehlo.multiply(x, x))"
            "  if not x.is_integer",
            "stablehlo.abs(stablehlo.multiply(x, x)): T => stablehlo.real(stablehlo.multiply(x, x))  if x.is_float",
            id="complex",
        ),
        pytest.param(
            "arith.addi(x, y) => x  if x.encoding or x.size == 0",
            "arith.addi(x, y) => arith.addi(y, x)  if x.encoding",
            id="encoded",
        ),
        pytest.param(
            "stablehlo.dot(stablehlo.add(x, x), y, **rest): T"
            " => stablehlo.add(stablehlo.dot(x, y, **rest): T, stablehlo.dot(x, y, **rest): T)"
            "  if T.is_integer and x.is_integer and T.width > 1 and x.width > 1",
            "stablehlo.dot(stablehlo.add(x, x), y, **rest): T"
            " => stablehlo.add(stablehlo.dot(x, y, **rest): T, stablehlo.dot(x, y, **rest): T)"
            "  if T.is_integer and x.element == y.element == T.element",
            id="wider result",
        ),
        pytest.param(REVERSE(" or x.shape[i] >= 1000"), REVERSE(""), id="large size"),
        pytest.param(REVERSE(" or x.shape[i] > 1 << 17"), REVERSE(" and x.size < 1 << 40"), id="computed size"),
        pytest.param(REVERSE(" or i > 8"), REVERSE(" and i < 8"), id="high rank"),
        pytest.param(FEWER_PARTS("(xs[:11] + xs[11:][::-1][:1] * len(xs[11:]))"), FEWER_PARTS("xs"), id="operands"),
        pytest.param(
            "arith.muli(x, const(2)) => arith.shli(x, const(1 if x.width < 200 else 2))  if x.width > 1",
            "arith.muli(x, const(2)) => arith.shli(x, const(1))  if 1 < x.width < 200",
            id="wide integers",
        ),
    ],
)
def test_a_rule_that_is_wrong_on_one_kind_of_input_is_refuted(wrong, right):
    assert congrue.verify(f"rule r: {wrong}").status is Status.REFUTED
    assert congrue.verify(f"rule r: {right}", effort=0.1)


@pytest.mark.parametrize(
    "rule",
    [
        "arith.subi(tensor.rank(x: T), tensor.rank(y: T)) => const(0)",
        'arith.cmpi(tensor.rank(x), const(c), predicate="ule") => const(1)  if not x.is_ranked and c >= 5',
        "arith.index_cast(arith.index_cast(n := tensor.dim(x, i)): T): index => n  if T.width >= 8",
        "arith.truncf(arith.sitofp(x): M): T => arith.sitofp(x)  if M.element == f64 and T.element == f32",
        "arith.shrsi(x, const(c)) => arith.shrsi(x, const(min(c, signed_max(i8))))  if 0 <= c < x.width",
        "stablehlo.convert(stablehlo.iota(**a): I): T => stablehlo.iota(**a)  if I.element == f16 and T.element == f32",
        REVERSE("") + ' or x.element.kind == "complex" and not x.is_static',
    ],
)
def test_a_rule_that_is_wrong_where_two_things_meet_is_refuted(rule):
    assert congrue.verify(f"rule r: {rule}").status is Status.REFUTED


def test_a_threshold_in_a_definition_counts():
    verdict = congrue.verify(f"let large = 300\nrule r: {REVERSE(' or x.shape[i] > large')}")
    assert verdict.status is Status.REFUTED


def test_a_threshold_in_a_helper_counts():
    @congrue.helper
    def is_long_axis(size):
        return size > 90

    assert congrue.verify(f"rule r: {REVERSE(' or is_long_axis(x.shape[i])')}").status is Status.REFUTED


def test_a_threshold_that_cannot_be_run_is_not_passed():
    verdict = congrue.verify(f"rule r: {REVERSE(' or x.shape[i] > 10 ** 9')}", effort=0.2)
    assert verdict.status is Status.UNJUDGED
    assert "too large to run" in verdict.detail


def only(text):
    def infer(attrs, operands, wanted):
        ops.require(operands[0].text == text)
        return operands[0]

    return infer


def test_the_attribute_of_an_example_is_varied():
    def infer(attrs, operands, wanted):
        ops.require(operands[0].shape == (7,) and 100 <= attrs["by"] <= 107)
        return operands[0]

    def rotate(machine, head, x):
        return sem.concatenate([x[head.attrs["by"] - 100 :], x[: head.attrs["by"] - 100]], 0)

    congrue.define("demo.rotate", 1, attributes={"by": attributes.integer()}, infer=infer, meaning=rotate)
    rule = 'rule r: demo.rotate(x, by=n) => x  {} example demo.rotate(value("vector<7xi8>"), by=100)'.format
    assert congrue.verify(rule("")).status is Status.REFUTED
    assert congrue.verify(rule("if n == 100"), effort=0.1)


def test_an_attribute_that_never_varied_is_not_passed():
    signs = {"same": 1, "negated": -1}

    def infer(attrs, operands, wanted):
        ops.require(attrs["mode"] in signs and operands[0].is_integer)
        return operands[0]

    def meaning(machine, head, x):
        return x * signs[head.attrs["mode"]]

    congrue.define("demo.pass", 1, attributes={"mode": attributes.STRING}, infer=infer, meaning=meaning)
    rule = 'rule r: demo.pass(x, mode=m) => x  example demo.pass(value("i8"), mode={})'.format
    verdict = congrue.verify(rule('"same"'))
    assert verdict.status is Status.UNJUDGED
    assert "mode of demo.pass never varied" in verdict.detail
    assert congrue.verify(rule('draw(["same", "negated"])')).status is Status.REFUTED


@pytest.mark.parametrize(("kind", "usual"), [(attributes.STRING, '"same"'), (attributes.integer(), 2)])
def test_an_attribute_takes_the_literals_of_its_ops_meaning(kind, usual):
    def meaning(machine, head, x):
        return -x if head.attrs["mode"] == "negated" or head.attrs["mode"] == 16 else x

    congrue.define("demo.pass", 1, attributes={"mode": kind}, meaning=meaning)
    verdict = congrue.verify(f'rule r: demo.pass(x, mode=_) => x  example demo.pass(value("i8"), mode={usual})')
    assert verdict.status is Status.REFUTED


def test_the_only_axis_of_a_vector_need_not_vary():
    half = "stablehlo.slice(x, start_indices=[0], limit_indices=x.shape, strides=[1])"
    example = 'stablehlo.slice(value("tensor<4xi8>"), start_indices=[0], limit_indices=[4], strides=[1])'
    assert congrue.verify(
        f"rule r: stablehlo.concatenate({half}) == x  example stablehlo.concatenate({example}, dimension=0)", effort=0.1
    )


def test_one_instance_is_too_few():
    congrue.define("demo.same", 1, infer=only("tensor<11x13xf32>"), meaning=lambda machine, head, x: x)
    verdict = congrue.verify('rule r: demo.same(x) => x  example demo.same(value("tensor<11x13xf32>"))')
    assert verdict.status is Status.UNJUDGED
    assert "only 1 instance" in verdict.detail


def test_a_kind_that_matches_and_cannot_be_run_is_not_passed():
    def meaning(machine, head, x):
        if head.type.element.kind == "complex":
            raise sem.CannotRun("no meaning for these")
        return x

    congrue.define("demo.same", 1, meaning=meaning)
    verdict = congrue.verify("rule r: demo.same(x) => x", effort=0.1)
    assert verdict.status is Status.UNJUDGED
    assert "it matches complex numbers" in verdict.detail
    assert congrue.verify('rule r: demo.same(x) => x  if x.element.kind != "complex"', effort=0.1)


def twice_negated(type, op="stablehlo.negate"):
    return f"""func.func @f(%x: {type}) -> {type} {{
      %0 = "{op}"(%x) : ({type}) -> {type}
      %1 = "{op}"(%0) : ({type}) -> {type}
      return %1 : {type}
    }}"""


@pytest.mark.parametrize(
    ("type", "op", "left"),
    [
        ("tensor<3x!quant.uniform<i8:f32, 0.5:3>>", "stablehlo.negate", 2),
        ("tensor<3xf8E8M0FNU>", "arith.negf", 2),
        ("f80", "arith.negf", 2),
        ("tensor<?xcomplex<f32>>", "stablehlo.negate", 0),
        ("vector<[4]xf32>", "arith.negf", 0),
        ('tensor<3xf32, "packed">', "arith.negf", 0),
    ],
)
def test_a_rule_matches_only_what_the_verifier_draws(type, op, left):
    assert congrue.optimize(twice_negated(type, op)).text.count(op) == left


def test_why_not_names_a_type_that_is_not_drawn():
    program = twice_negated("tensor<3x!quant.uniform<i8:f32, 0.5:3>>")
    assert "cannot be verified" in str(congrue.optimize(program, explain=True).why_not("hlo_involution"))


def test_a_use_that_the_description_rejects_is_not_matched():
    congrue.define("demo.same", 1, infer=only("i8"), meaning=lambda machine, head, x: x)
    rules = congrue.Rules("rule r: demo.same(x) => x")
    assert "demo.same" not in congrue.optimize(twice_negated("i8", "demo.same"), rules=rules).text
    assert congrue.optimize(twice_negated("i9", "demo.same"), rules=rules).text.count("demo.same") == 2
