"""Promises and permissions that a target adds or drops, and terms that it loses."""

import pytest

from support.pairs import HOLDS, REFUTED, UNJUDGED, judged


def one_way(parameters, type, weak, strong):
    """The weak program is defined, or exact, wherever the strong one is, and not the other way round."""
    assert judged(parameters, type, strong, weak).status in HOLDS
    assert judged(parameters, type, weak, strong).status is REFUTED


def scatter(promise):
    numbers = "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1"
    return (
        f'%r = "stablehlo.scatter"(%x, %i, %u) <{{scatter_dimension_numbers = #stablehlo.scatter<{numbers}>{promise}}}>'
        " ({ ^bb0(%a: tensor<i8>, %b: tensor<i8>): %s = stablehlo.maximum %a, %b : tensor<i8>;"
        "stablehlo.return %s : tensor<i8> }) : ($T, tensor<3x1xi8>, tensor<3xi8>) -> $T"
    )


@pytest.mark.parametrize("promise", ["unique_indices", "indices_are_sorted"])
def test_a_scatter_may_drop_a_promise_and_not_add_one(promise):
    parameters = "%x: $T, %i: tensor<3x1xi8>, %u: tensor<3xi8>"
    one_way(parameters, "tensor<5xi8>", scatter(""), scatter(f", {promise} = true"))


def test_a_gather_may_promise_only_what_holds():
    numbers = "#stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>"

    def gather(promise, indices="%i"):
        attributes = f"dimension_numbers = {numbers}, slice_sizes = array<i64: 1>, indices_are_sorted = {promise}"
        rising = "%k = stablehlo.iota dim = 0 : tensor<40xi32>;"
        return f'{rising} %r = "stablehlo.gather"(%x, {indices}) <{{{attributes}}}> : ($T, tensor<40xi32>) -> $T'

    parameters = "%x: $T, %i: tensor<40xi32>"
    one_way(parameters, "tensor<40xcomplex<f32>>", gather("false"), gather("true"))
    assert judged(parameters, "tensor<40xcomplex<f32>>", gather("false", "%k"), gather("true", "%k"))


def sort(is_stable, result):
    return (
        f'%s:2 = "stablehlo.sort"(%k, %v) <{{dimension = 0 : i64, is_stable = {is_stable}}}> ({{'
        "^bb0(%a: tensor<i8>, %b: tensor<i8>, %c: tensor<i8>, %d: tensor<i8>):"
        "%p = stablehlo.compare GT, %a, %b : (tensor<i8>, tensor<i8>) -> tensor<i1>; stablehlo.return %p : tensor<i1>"
        f"}}) : ($T, $T) -> ($T, $T); %r = stablehlo.abs %s#{result} : $T"
    )


def test_a_sort_may_lose_its_stability_only_where_ties_do_not_show():
    one_way("%k: $T, %v: $T", "tensor<3xi8>", sort("true", 1), sort("false", 1))
    assert judged("%k: $T, %v: $T", "tensor<3xi8>", sort("true", 0), sort("false", 0))


def dot(attribute):
    return f"%r = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0]{attribute} : ($T, $T) -> $T"


def precision(level):
    return dot(f", precision = [{level}, {level}]")


def algorithm(type, operations=1):
    return dot(
        f", algorithm = <lhs_precision_type = {type}, rhs_precision_type = {type}, accumulation_type = f32,"
        f" lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = {operations},"
        " allow_imprecise_accumulation = false>"
    )


@pytest.mark.parametrize(
    ("exact", "coarse"),
    [
        (precision("HIGHEST"), dot("")),
        (precision("HIGHEST"), precision("HIGH")),
        (algorithm("f32"), dot("")),
    ],
)
def test_a_dot_may_gain_precision_and_not_lose_it(exact, coarse):
    one_way("%x: $T, %y: $T", "tensor<3x3xf32>", exact, coarse)


@pytest.mark.parametrize(("element", "fast_math"), [("complex<f32>", False), ("f32", True)])
def test_precision_counts_for_complex_numbers_and_under_permissions(element, fast_math):
    given = "%x: $T, %y: $T", f"tensor<3x3x{element}>"
    assert judged(*given, precision("HIGHEST"), dot(""), fast_math=fast_math, explains=False).status is REFUTED
    assert judged(*given, dot(""), precision("HIGHEST"), fast_math=fast_math, explains=False).status in HOLDS


def test_precision_may_not_move_to_another_product():
    def both(first, second):
        products = zip((precision("HIGHEST"), dot("")), (first, second))
        lines = (text.replace("%r", f"%{name}{name}").replace("%y", f"%{name}") for text, name in products)
        return ";".join(lines) + "; %r = stablehlo.subtract %yy, %zz : $T"

    assert judged("%x: $T, %y: $T, %z: $T", "tensor<3x3xf32>", both("y", "z"), both("z", "y")).status is REFUTED


def test_a_function_that_loses_its_accuracy_is_not_passed():
    mode = "#stablehlo.result_accuracy<mode = #stablehlo.result_accuracy_mode<HIGHEST>>"
    asking, plain = (f"%r = stablehlo.exponential %x {each} : $T" for each in (f"{{result_accuracy = {mode}}}", ""))
    assert judged("%x: $T", "tensor<f32>", asking, plain).status is UNJUDGED
    assert judged("%x: $T", "tensor<f32>", plain, asking).status in HOLDS


@pytest.mark.parametrize("rounding", [algorithm("f16"), algorithm("tf32"), algorithm("bf16", 3)])
def test_an_algorithm_rounds_the_operands(rounding):
    for pair in ((dot(""), rounding), (rounding, dot(""))):
        assert judged("%x: $T, %y: $T", "tensor<3x3xf32>", *pair, explains=False).status is REFUTED


def reduced(op, init, then, operand="%x", type="tensor<6xi16>"):
    return (
        f"%i = stablehlo.constant dense<{init}> : $T; %c = stablehlo.constant dense<{then}> : $T;"
        f"%s = stablehlo.reduce({operand} init: %i) applies stablehlo.{op} across dimensions = [0]"
        f" : ({type}, $T) -> $T;"
        f"%r = stablehlo.{op} %s, %c : $T"
    )


def test_an_init_may_count_any_number_of_times():
    one_way("%x: tensor<6xi16>", "tensor<i16>", reduced("multiply", 1, 3), reduced("multiply", 3, 1))
    assert judged("%x: tensor<6xi16>", "tensor<i16>", reduced("maximum", -32768, 3), reduced("maximum", 3, -32768))


@pytest.mark.parametrize("assertion", ['%w = shape.cstr_require %p, "no zero"', 'cf.assert %p, "no zero"'])
def test_an_assertion_may_neither_come_nor_go(assertion):
    test = "%z = arith.constant 0 : i8; %p = arith.cmpi ne, %x, %z : i8;"
    plain = "%r = arith.divui %x, %x : i8"
    asserted = f"{test} {assertion}; {plain}"
    assert judged("%x: i8", "i8", asserted, plain).status is REFUTED
    assert judged("%x: i8", "i8", asserted, f"{test} {assertion}; %r = arith.constant 1 : i8")
    harmless = "%r = arith.ori %z, %z : i8"
    assert judged("%x: i8", "i8", test + harmless, f"{test} {assertion}; {harmless}").status is REFUTED


XYZ = "%x: f32, %y: f32, %z: f32, %w: f32"


def flagged(text, *flags):
    return text.format(*(f"fastmath<{each}>" if each else "" for each in flags))


LEFT = "%a = arith.addf %x, %y {} : f32; %r = arith.addf %a, %z {} : f32"
RIGHT = "%a = arith.addf %y, %z : f32; %r = arith.addf %x, %a : f32"
FUSABLE = "%a = arith.mulf %x, %y {} : f32; %r = arith.addf %a, %z {} : f32"


@pytest.mark.parametrize(
    ("source", "target", "flag"), [(LEFT, RIGHT, "reassoc"), (FUSABLE, "%r = math.fma %x, %y, %z : f32", "contract")]
)
def test_both_ops_need_the_permission(source, target, flag):
    for flags in ((flag, ""), ("", flag)):
        assert judged(XYZ, "f32", flagged(source, *flags), target, explains=False).status is REFUTED
        assert (
            judged(XYZ, "f32", flagged(source, *flags), flagged(source, flag, flag), explains=False).status is REFUTED
        )
    assert judged(XYZ, "f32", flagged(source, flag, flag), target, explains=False)


def test_a_permission_does_not_spread_to_a_strict_op():
    free = flagged(LEFT, "reassoc", "reassoc").replace("%r", "%b") + "; %r = arith.addf %b, %w : f32"
    inside = RIGHT.replace("%r", "%b") + "; %r = arith.addf %b, %w : f32"
    across = "%a = arith.addf %x, %y : f32; %b = arith.addf %z, %w : f32; %r = arith.addf %a, %b : f32"
    assert judged(XYZ, "f32", free, inside, effort=0.3)
    assert judged(XYZ, "f32", free, free.replace("%b, %w", "%w, %b"), effort=0.3)
    assert judged(XYZ, "f32", free, across).status is REFUTED


def test_twins_do_not_pool_their_permissions():
    twins = "%a = arith.divf %x, %y {} : f32; %r = arith.divf %x, %y {} : f32; %b = arith.addf %a, %z : f32"
    assert judged(XYZ, "f32", flagged(twins, "arcp", ""), flagged(twins, "arcp", "arcp")).status is REFUTED
    assert judged(XYZ, "f32", flagged(twins, "arcp", ""), flagged(twins, "", ""))


@pytest.mark.parametrize(
    ("element", "length", "missing"),
    [("f32", 12_000, 4321), ("bf16", 3000, 2999)],
)
def test_one_term_missing_from_a_long_sum_shows(element, length, missing):
    def row(size):
        return f"tensor<{size}x{element}>"

    def without(gap):
        after = length - missing - gap
        return (
            f"%a = stablehlo.slice %x [0:{missing}] : ({row(length)}) -> {row(missing)};"
            f"%b = stablehlo.slice %x [{missing + gap}:{length}] : ({row(length)}) -> {row(after)};"
            f"%j = stablehlo.concatenate %b, %a, dim = 0 : ({row(after)}, {row(missing)}) -> {row(length - gap)};"
        ) + reduced("add", 0.0, 0.0, "%j", row(length - gap))

    whole = reduced("add", 0.0, 0.0, "%x", row(length))
    assert judged(f"%x: {row(length)}", f"tensor<{element}>", whole, without(1), explains=False).status is REFUTED
    assert judged(f"%x: {row(length)}", f"tensor<{element}>", whole, without(0), effort=0.05, explains=False)


def test_a_long_sum_of_products_may_become_a_contraction():
    parameters = "%x: tensor<400xf32>, %y: tensor<400xf32>"
    source = """%z = stablehlo.constant dense<0.0> : tensor<f32>
      %p = stablehlo.multiply %x, %y : tensor<400xf32>
      %r = stablehlo.reduce(%p init: %z) applies stablehlo.add across dimensions = [0]
        : (tensor<400xf32>, tensor<f32>) -> tensor<f32>"""
    target = """%r = stablehlo.dot_general %x, {}, contracting_dims = [0] x [0], precision = [HIGHEST, HIGHEST]
        : (tensor<400xf32>, tensor<400xf32>) -> tensor<f32>""".format
    assert judged(parameters, "tensor<f32>", source, target("%y"), effort=0.3, explains=False)
    assert judged(parameters, "tensor<f32>", source, target("%x"), explains=False).status is REFUTED
