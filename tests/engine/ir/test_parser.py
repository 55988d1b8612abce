import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import congrue
from congrue import mlir
from congrue.engine.errors import InputError
from congrue.engine.ir import limits
from congrue.engine.ir.nodes import Block, Module, Op, Value, clone_region
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_module
from congrue.engine.ir.types import parse_type
from support import tool
from support.mutations import GENERIC, mutate


def as_mlir_prints(text):
    command = [tool("mlir-opt"), "--allow-unregistered-dialect", "--mlir-print-op-generic"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def reprinted(text):
    return print_module(parse(text))


def nested(depth):
    return '"a.b"() ({\n' * depth + "}) : () -> ()\n" * depth


def test_mlir_sees_the_same_program_after_a_round_trip():
    assert as_mlir_prints(reprinted(GENERIC)) == as_mlir_prints(GENERIC)


def test_aliases_are_expanded_but_for_locations():
    module = parse(GENERIC)
    three = next(op for op in module.op.walk() if op.name == "my.three")
    assert three.get("map").startswith("[affine_map<(d0) -> (d0)>, affine_set<")
    assert three.results[2].type is parse_type("tuple<i32, tensor<2x?xf32>>")
    assert module.aliases == ['#here = loc(callsite("g" at "y.py":3:4))']
    assert "loc(#here)" in print_module(module) and '%arg0: i32 loc("x.py":1:2)' in print_module(module)


@pytest.mark.parametrize(
    "variant",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("  ", "\t").replace(" : (", "\t:\t("),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", ' // }> "\n\n'),
        lambda text: text.partition("\n")[2].replace("\n", " "),
        lambda text: text.replace(" : (", "\n: (").replace(" loc(#", "\nloc(#").replace(") -> i32", ")\n  -> i32"),
        lambda text: text.replace(' = "', '="').replace(", %", " ,%").replace("tensor<2x?x", "tensor<2 x ? x "),
    ],
    ids=["crlf", "cr", "bom", "tabs", "no last newline", "comments", "one line", "many lines", "spacing"],
)
def test_layout_changes_nothing(variant):
    assert mlir.write(mlir.read(variant(GENERIC))) == reprinted(GENERIC)


TYPES = st.sampled_from(["i1", "f32", "tensor<?x2xui8>", "(i1) -> ((i1) -> i1)", '!a.b<"c>">']).map(parse_type)
PAIRS = st.dictionaries(
    st.sampled_from(["a", "b.c", '"d e"']), st.sampled_from(["", "1 : i8", '"\\"//"', "[{x = 1}, #a.b<(i1) -> i1>]"])
).map(lambda pairs: tuple(pairs.items()))


@st.composite
def blocks(draw, outer=(), depth=2):
    """A graph region's block: any op may use any value in scope, later ones too."""
    block = Block(map(Value, draw(st.lists(TYPES, max_size=2)) if depth < 2 else ()))
    for _ in range(draw(st.integers(0, 4))):
        block.ops.append(Op("a.op", (), draw(st.lists(TYPES, max_size=2)), draw(PAIRS), draw(PAIRS)))
        block.ops[-1].location = draw(st.sampled_from(["", 'loc("f":1:2)', 'loc(fused["a", "b"])']))
    values = [*outer, *block.arguments, *(result for op in block.ops for result in op.results)]
    for op in block.ops:
        op.operands = draw(st.lists(st.sampled_from(values), max_size=4)) if values else []
        op.regions = [[draw(blocks(values, depth - 1))] for _ in range(draw(st.integers(0, min(depth, 1))))]
    return block


def described(module):
    values = [value for block in module.op.blocks() for value in block.arguments]
    values += [result for op in module.op.walk() for result in op.results]
    return [value.type for value in values], [
        (op.properties, op.attributes, op.location, len(op.regions), [values.index(each) for each in op.operands])
        for op in module.op.walk()
    ]


@given(blocks())
def test_what_is_printed_is_parsed_back(block):
    module = Module(Op("builtin.module", regions=[[block]]))
    parsed = parse(print_module(module))
    assert described(parsed) == described(module)
    assert all(result.op is op for op in parsed.op.walk() for result in op.results)


DEFINE = '%a = "a.b"() : () -> i32\n'
FUNCTION = '"func.func"() <{function_type = () -> (), sym_name = "f"}> ({\n%s\n}) : () -> ()'
RETURN = '"func.return"() : () -> ()'


@pytest.mark.parametrize(
    ("text", "line", "column", "cause"),
    [
        (DEFINE + '"a.c"(%a, %b) : (i32, i32) -> ()\n', 2, 11, "%b is not defined"),
        (DEFINE + '"a.c"(%a#1) : (i32) -> ()\n', 2, 7, "%a#1 is not defined"),
        (DEFINE + '"a.c"(%a) : (i64) -> ()\n', 2, 7, "has the type i32, but is used as i64"),
        ('"a.c"(%a) : (i64) -> ()\n' + DEFINE, 1, 7, "has the type i32, but is used as i64"),
        (DEFINE + DEFINE, 2, 1, "defined twice"),
        (DEFINE + '"a.c"(%a) : () -> ()\n', 2, 13, "has 1 operands"),
        ('%a:2 = "a.b"() : () -> i32\n', 1, 1, "names 2 results"),
        ('"a.c"() ({\n' + DEFINE + '}) : () -> ()\n"a.c"(%a) : (i32) -> ()', 4, 7, "%a is not defined"),
        ('"a.c"(%a) : (i32) -> ()\n"a.c"() ({\n' + DEFINE + "}) : () -> ()", 1, 7, "not defined in this region"),
        ('"a.b"() {a = [1, 2)} : () -> ()\n', 1, 19, "unbalanced"),
        ('"a.b"() ({\n' + DEFINE, 1, 10, "never closed"),
        ('"a.b"() {a = "b} : () -> ()\n', 1, 14, "string is never closed"),
        ('"a.b"() {a = #b} : () -> ()\n', 1, 14, "alias #b is not defined"),
        ('"a.b"() : () -> () loc(#b)\n', 1, 24, "alias #b is not defined"),
        ('"a.b"() {a, a} : () -> ()\n', 1, 13, "given twice"),
        ('%a = "a.b"() : () -> tensor<2xfloat>\n', 1, 22, "is not a type"),
        ('"a.b"() ({"a.br"()[^x] : () -> ()}) : () -> ()', 1, 20, "block ^x is not defined"),
        (FUNCTION % f'%a = "a.b"(%a) : (i32) -> i32\n{RETURN}', 2, 12, "does not dominate"),
        (
            FUNCTION % f'"a.br"()[^a, ^b] : () -> ()\n^a: {DEFINE}"a.br"()[^b] : () -> ()\n^b: "a.c"(%a) : (i32) -> ()',
            *(1, 61, "%a does not dominate"),
        ),
        (FUNCTION % f'{DEFINE}"func.return"(%a) : (i32) -> ()', 1, 1, "returns values that do not fit"),
    ],
)
def test_errors_have_a_place_and_a_cause(text, line, column, cause):
    with pytest.raises(InputError) as caught:
        parse(text, "f.mlir")
    assert str(caught.value).startswith(f"f.mlir:{line}:{column}: error: ") and cause in caught.value.cause


def test_damaged_text_gives_an_error_or_a_program():
    chance, accepted = random.Random(0), 0
    for _ in range(1500):
        text = mutate(GENERIC, chance)
        try:
            printed = reprinted(text)
        except InputError as error:
            assert 1 <= error.line <= text.count("\n") + 1
        else:
            accepted += 1
            assert reprinted(printed) == printed
    assert 100 < accepted < 750


def test_aliases_that_double_do_not_explode():
    text = "#a0 = [1]\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(100))
    printed = reprinted(text + '"a.b"() {a = #a100} : () -> ()')
    assert len(printed) < 200_000 and parse(printed).aliases


def test_a_weight_passes_through_as_it_is():
    weight = f'dense<"0x{"0A" * 4_000_000}"> : tensor<1000000xf32>'
    assert f"<{{value = {weight}}}>" in reprinted(f'%w = "a.b"() <{{value = {weight}}}> : () -> f32\n')


def test_the_deepest_nesting_allowed_is_printed_and_cloned():
    module = parse(nested(limits.MAX_NESTING))
    module.op.regions = [clone_region(module.op.regions[0], {})]
    assert reprinted(print_module(module)).count('"a.b"') == limits.MAX_NESTING


@pytest.mark.parametrize(
    "text",
    [
        nested(5000),
        "module {" * 100_000,
        f'"a.b"() {{a = {"[" * 5000}{"]" * 5000}}} : () -> ()',
        f'"a.b"() : () -> {"tuple<" * 5000}{">" * 5000}',
        f'"a.b"() : {"(" * 5000}',
        f"func.func private @f({'tuple<' * 5000}",
        "!a0 = i1\n" + "".join(f"!a{n + 1} = tuple<!a{n}>\n" for n in range(400)) + '"a.b"() : () -> !a400',
    ],
    ids=["regions", "custom regions", "attribute", "type", "function type", "custom type", "aliases"],
)
def test_deeper_nesting_is_refused_before_any_converter_runs(text):
    with pytest.raises(limits.LimitError, match="nested more than 256 deep"):
        mlir.read(text, mlir_opt="no-such-converter")


@pytest.mark.parametrize("line", ['"a.b"() : () -> ()\n', "func.func private @f()\n"])
@pytest.mark.parametrize("limit", ["MAX_OPS", "MAX_CHARACTERS"])
def test_too_large_an_input_is_refused(monkeypatch, limit, line):
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(limits.LimitError, match="over 100 "):
        mlir.read(line * 200, mlir_opt="no-such-converter")


@pytest.mark.parametrize("sizes", ["2 2", "2, x", "9" * 30])
def test_an_op_whose_list_is_not_of_integers_is_left_as_it_is(sizes):
    op = f'"stablehlo.reverse"(%x) <{{dimensions = array<i64: {sizes}>}}> : (tensor<1xi8>) -> tensor<1xi8>'
    text = f'%x = "my.source"() : () -> tensor<1xi8>\n%y = {op}\n"my.sink"(%y) : (tensor<1xi8>) -> ()'
    assert f"array<i64: {sizes}>" in congrue.optimize(text).text


@pytest.mark.parametrize("text", ["#a = 1 :", "#a = 1 :)", "!f = (i32) ->", "!f = (i32) ->}"])
def test_an_alias_that_is_cut_short_is_an_error(text):
    with pytest.raises(InputError, match=r"expected an? (attribute|type)"):
        parse(text)
