"""What `check` sees of memory: overlaps, layouts, globals, what a callee keeps, and what is returned."""

import pytest

import congrue
from support.pairs import HOLDS, PROVED, REFUTED, UNJUDGED, judged

INDICES = "".join(f"%{n} = arith.constant {n} : index;" for n in range(4))
SAME = "%r = arith.andi %v, %v : i32"


def forwarded(first, second, at=0, other_at=0, attribute="", value="%w"):
    """A store to `%a`, one to `%b`, and a load that the target takes from the first."""
    stores = f"{INDICES} memref.store %v, %a[%{at}] : {first}; memref.store {value}, %b[%{other_at}] : {second};"
    parameters = f"%a: {first}, %b: {second} {attribute}, %v: i32, %w: i32, %byte: i8, %real: f32"
    return judged(parameters, "i32", f"{stores} %r = memref.load %a[%{at}] : {first}", stores + SAME)


@pytest.mark.parametrize(
    ("second", "at", "other_at", "value"),
    [
        ("memref<?xi32>", 0, 0, "%w"),
        ("memref<4xi32>", 3, 1, "%w"),
        ("memref<3xi8>", 1, 2, "%byte"),
        ("memref<2xf32>", 0, 1, "%real"),
        ("memref<2xi32, strided<[2], offset: 1>>", 2, 1, "%w"),
    ],
)
def test_buffers_of_any_types_may_overlap_anywhere(second, at, other_at, value):
    verdict = forwarded("memref<4xi32>", second, at, other_at, value=value)
    assert verdict.status is REFUTED and "shared memory" in str(verdict)


@pytest.mark.parametrize("element", ["complex<f32>", "i1", "i24", "i128"])
def test_an_element_of_any_width_may_overlap_another(element):
    parameters = f"%a: memref<i32>, %b: memref<{element}>, %v: i32, %w: {element}"
    first, second = "memref.store %v, %a[] : memref<i32>;", f"memref.store %w, %b[] : memref<{element}>;"
    assert judged(parameters, "i32", first + second + SAME, second + first + SAME, explains=False).status is REFUTED
    again = f"%u = memref.load %b[] : memref<{element}>; {second.replace('%w', '%u')}"
    assert judged(parameters, "i32", first + again + SAME, first + SAME, explains=False).status in HOLDS


def test_large_buffers_meet_where_they_are_used():
    type = "memref<900xi32>"
    stores = f"{INDICES} %k = arith.constant 611 : index; memref.store %v, %e[%2] : {type};"
    stores += f"memref.store %w, %f[%k] : {type};"
    parameters = "".join(f"%{name}: {type}, " for name in "abcdef") + "%v: i32, %w: i32"
    assert (
        judged(
            parameters, "i32", f"{stores} %r = memref.load %e[%2] : {type}", stores + SAME, effort=0.5, explains=False
        ).status
        is REFUTED
    )


def test_a_target_may_drop_noalias_and_not_add_it():
    body = "memref.copy %a, %b : memref<i8> to memref<i8>  return"
    plain, promised = (
        f"func.func @f(%a: memref<i8> {each}, %b: memref<i8>) {{ {body} }}" for each in ("", "{llvm.noalias}")
    )
    assert congrue.check(promised, plain, effort=0.1).status in HOLDS
    assert congrue.check(plain, promised, effort=0.1).status is UNJUDGED


def test_buffers_that_cannot_overlap_do_not():
    assert forwarded("memref<4xi32>", "memref<2xi32, 3>")
    assert forwarded("memref<4xi32>", "memref<2xi32>", attribute="{llvm.noalias}")


def test_an_overlap_is_little_endian_and_holds_for_right_code():
    parameters = "%a: memref<1xi32>, %b: memref<4xi8>, %v: i32"
    body = f"{INDICES} memref.store %v, %a[%0] : memref<1xi32>; %r = memref.load %b[%1] : memref<4xi8>"
    second_byte = f"{body.replace('%r', '%unused')}; %r = arith.constant 3 : i8"
    given = '[[0], [0, 0, 0, 0], 67306241, {"addresses": {"0": 0, "1": 0}}]'  # 0x04030301
    assert judged(parameters, "i8", body, second_byte, replay=given)
    assert not judged(parameters, "i8", body, second_byte, replay=given.replace("67306241", "67305985"))
    assert judged(
        parameters, "i8", body, body.replace("memref.store %v", "%u = arith.ori %v, %v : i32; memref.store %u")
    )


def test_a_regrouped_sum_may_be_stored_beside_integers():
    store = "memref.store %t, %a[] : memref<f32>; %r = memref.load %b[] : memref<i32>"
    left = f"%s = arith.addf %x, %y : f32; %t = arith.addf %s, %z : f32; {store}"
    right = f"%s = arith.addf %y, %z : f32; %t = arith.addf %x, %s : f32; {store}"
    assert judged("%a: memref<f32>, %b: memref<i32>, %x: f32, %y: f32, %z: f32", "i32", left, right, allow="reassoc")


@pytest.mark.parametrize(
    ("layout", "offset", "stride", "holds"),
    [
        ("affine_map<(i) -> (i * 3 + 2)>", 2, 3, True),
        ("affine_map<(i) -> (i * 3 + 2)>", 0, 1, False),
        ("[3], offset: 2", 2, 3, True),
        ("[3], offset: 2", 0, 3, False),
        ("[3], offset: 2", 2, 1, False),
        ("[?]", 0, 1, False),
        ("[1], offset: ?", 0, 1, False),
        ("[-1], offset: 2", 2, -1, True),
    ],
)
def test_an_argument_lies_where_its_type_says(layout, offset, stride, holds):
    layout = layout if "map" in layout else f"strided<{layout}>"
    own, cast = f"memref<3xi32, {layout}>", f"memref<3xi32, strided<[{stride}], offset: {offset}>>"
    view = f"%c = memref.reinterpret_cast %a to offset: [{offset}], sizes: [3], strides: [{stride}] : {own} to {cast}"
    source, target = f"{INDICES} %r = memref.load %a[%1] : {own}", f"{INDICES} {view}; %r = memref.load %c[%1] : {cast}"
    assert judged(f"%a: {own}", "i32", source, target).status in (HOLDS if holds else [REFUTED])


def test_a_cast_to_a_layout_is_a_promise():
    own = "memref<3xi32, strided<[?], offset: ?>>"
    plain = f"{INDICES} %r = memref.load %a[%1] : {own}"
    cast = f"{INDICES} %c = memref.cast %a : {own} to memref<3xi32>; %r = memref.load %c[%1] : memref<3xi32>"
    assert judged(f"%a: {own}", "i32", cast, plain)
    assert judged(f"%a: {own}", "i32", plain, cast).counterexample.kind == "undefined behaviour"


@pytest.mark.parametrize("compared", ["%t#0, %t#1", "%t#1, %0"])
def test_dynamic_strides_come_in_any_order_and_sign(compared):
    own = "memref<2x2xi8, strided<[?, ?], offset: ?>>"
    layout = f"%m, %o, %s:2, %t:2 = memref.extract_strided_metadata %a : {own} -> memref<i8>{', index' * 5}"
    source = f"{INDICES} {layout}; %r = arith.cmpi sge, {compared} : index"
    assert judged(f"%a: {own}", "i1", source, "%r = arith.constant true").status is REFUTED


ANYWHERE = "memref<3xi32, strided<[?], offset: ?>>"


@pytest.mark.parametrize(
    ("parameters", "making"),
    [
        ("%u: memref<*xi32>", f"%a = memref.cast %u : memref<*xi32> to {ANYWHERE}"),
        ("", f"%a = func.call @make() : () -> {ANYWHERE}"),
    ],
)
def test_an_unranked_buffer_and_a_callees_may_lie_anyhow(parameters, making):
    plain, prelude = f"{making}; {SEVEN}", f"func.func private @make() -> {ANYWHERE}\n"
    cast = f"{plain}; %c = memref.cast %a : {ANYWHERE} to memref<3xi32>"
    assert judged(parameters, "i32", plain, cast, prelude).status is REFUTED
    assert judged(parameters, "i32", cast, plain, prelude).status in HOLDS


def test_a_write_between_an_arguments_elements_is_seen():
    own = "memref<2xi32, strided<[2]>>"
    view = f"%c = memref.reinterpret_cast %a to offset: [0], sizes: [3], strides: [1] : {own} to memref<3xi32>"
    target = f"{INDICES} {view}; memref.store %v, %c[%1] : memref<3xi32>; {SAME}"
    assert "around" in judged(f"%a: {own}, %v: i32", "i32", SAME, target).counterexample.where


GET = "%g = memref.get_global @g : memref<i32>;"
LOAD, STORE = f"{GET} %r = memref.load %g[] : memref<i32>", f"{GET} memref.store %v, %g[] : memref<i32>; {SAME}"
SEVEN = "%r = arith.constant 7 : i32"


def declared(words="", other=""):
    beside = f"func.func @other(%v: i32) -> i32 {{ {other.replace(';', ' ')}  return %r : i32 }}\n" if other else ""
    return f"memref.global {words} @g : memref<i32> = dense<7>\n{beside}"


@pytest.mark.parametrize(
    ("prelude", "source", "target", "holds"),
    [
        (declared(), STORE, SAME, False),
        (declared(), SAME, STORE, False),
        (declared('"private"', LOAD), STORE, SAME, False),
        (declared('"private"'), STORE, SAME, True),
        (declared(), LOAD, SEVEN, False),
        (declared('"private"', STORE), LOAD, SEVEN, False),
        (declared('"private"'), LOAD, SEVEN, True),
        (declared("constant"), LOAD, SEVEN, True),
        (declared("constant"), SAME, STORE, False),
        ("memref.global @g : memref<i32>\n", LOAD, LOAD.replace("%r", "%v2") + "; %r = arith.ori %v2, %v2 : i32", True),
    ],
)
def test_a_global_holds_what_any_function_left_in_it(prelude, source, target, holds):
    assert judged("%v: i32", "i32", source, target, prelude).status in (HOLDS if holds else [REFUTED])


def test_a_global_starts_from_its_own_initial_value():
    source = declared(other=LOAD)
    assert congrue.check(source, source.replace("dense<7>", "dense<8>")).status is REFUTED


@pytest.mark.parametrize(("words", "holds"), [("", False), ("constant", False), ('"private"', True)])
def test_a_public_global_shows_though_no_function_reads_it(words, holds):
    source = declared(words, SAME)
    assert congrue.check(source, source.replace("dense<7>", "dense<8>")).status is (PROVED if holds else REFUTED)
    assert congrue.check(source, source.replace("dense<7>", 'dense<"0x07000000">')).status in HOLDS


def test_a_public_global_may_not_go():
    verdict = congrue.check(declared(other=SAME), declared(other=SAME).partition("\n")[2])
    assert (verdict.exit_code, verdict.detail) == (3, "the target has no global @g")


def test_an_argument_may_be_a_global():
    stores = f"{GET} memref.store %v, %g[] : memref<i32>; memref.store %w, %a[] : memref<i32>;"
    source = f"{stores} %r = memref.load %g[] : memref<i32>"
    assert judged("%a: memref<i32>, %v: i32, %w: i32", "i32", source, stores + SAME, declared()).status is REFUTED


CALLEES = "func.func private @keep(memref<i32>)\nfunc.func private @run()\n"
KEEP, RUN = "func.call @keep(%b) : (memref<i32>) -> ();", "func.call @run() : () -> ();"
WRITE, READ = "memref.store %v, %b[] : memref<i32>;", "%r = memref.load %b[] : memref<i32>"
HEAP, STACK = "%b = memref.alloc() : memref<i32>;", "%b = memref.alloca() : memref<i32>;"
FREE = "memref.dealloc %b : memref<i32>;"


@pytest.mark.parametrize(
    ("source", "target", "holds"),
    [
        (HEAP + KEEP + WRITE + RUN + READ, HEAP + KEEP + WRITE + RUN + SAME, False),
        (HEAP + WRITE + RUN + READ, HEAP + WRITE + RUN + SAME, True),
        (HEAP + KEEP + WRITE + RUN + WRITE + READ, HEAP + KEEP + RUN + WRITE + READ, False),
        (HEAP + KEEP + WRITE + SAME, HEAP + KEEP + SAME, False),
        (STACK + KEEP + WRITE + SAME, STACK + KEEP + SAME, True),
        (HEAP + KEEP + WRITE + FREE + RUN + SAME, HEAP + KEEP + FREE + RUN + SAME, True),
        (HEAP + KEEP + RUN + FREE + SAME, HEAP + KEEP + FREE + RUN + SAME, False),
        (GET.replace("%g", "%b") + WRITE + RUN + READ, GET.replace("%g", "%b") + WRITE + RUN + SAME, False),
    ],
)
def test_a_callee_may_keep_a_buffer(source, target, holds):
    verdict = judged("%v: i32", "i32", source, target, CALLEES + declared())
    assert verdict.status in (HOLDS if holds else [REFUTED])


def test_a_callee_may_keep_many_buffers():
    others = ["".join((HEAP + KEEP).replace("%b", f"%{side}{n}") for n in range(6)) for side in "xy"]
    before = others[0] + HEAP + KEEP + others[1] + WRITE + RUN
    assert judged("%v: i32", "i32", before + READ, before + SAME, CALLEES, effort=0.5, explains=False).status is REFUTED


@pytest.mark.parametrize(("promise", "verdicts"), [("", [REFUTED]), ("{llvm.noalias}", HOLDS)])
def test_a_callee_may_return_a_buffer_that_it_was_given(promise, verdicts):
    before = f"{HEAP} %c = func.call @pass(%b) : (memref<i32>) -> memref<i32>; {WRITE}"
    before += "memref.store %w, %c[] : memref<i32>;"
    callee = f"func.func private @pass(memref<i32>) -> (memref<i32> {promise})\n"
    assert judged("%v: i32, %w: i32", "i32", before + READ, before + SAME, callee).status in verdicts


def test_a_callee_sees_whether_two_operands_are_one_buffer():
    def passing(operands):
        call = f"func.call @both({operands}) : (memref<i32>, memref<i32>) -> ();"
        return STACK + WRITE + (STACK + WRITE).replace("%b", "%c") + call + SAME

    callee = "func.func private @both(memref<i32>, memref<i32>)\n"
    assert judged("%v: i32", "i32", passing("%b, %c"), passing("%b, %b"), callee).status is REFUTED
    assert judged("%v: i32", "i32", passing("%b, %c"), passing("%c, %b"), callee).status in HOLDS


def test_only_the_heap_is_freed():
    verdict = judged("%v: i32", "i32", HEAP + FREE + SAME, STACK + FREE + SAME)
    assert verdict.counterexample.kind == "undefined behaviour"


def test_a_callee_may_reach_an_argument_that_it_is_not_given():
    verdict = judged("%b: memref<i32>, %v: i32", "i32", WRITE + RUN + READ, WRITE + RUN + SAME, CALLEES)
    assert verdict.status is REFUTED


def test_a_returned_buffer_is_its_memory_and_not_only_its_contents():
    itself = "%r = memref.cast %a : $T to $T"
    copy, local = (f"%r = memref.{each}() : $T; memref.copy %a, %r : $T to $T" for each in ("alloc", "alloca"))
    twice = "%t = memref.alloc() : $T; memref.copy %a, %t : $T to $T;" + copy.replace("%a", "%t")
    for source, target in ((itself, copy), (copy, itself), (copy, local)):
        assert judged("%a: $T", "memref<2xi8>", source, target).status is REFUTED
    assert judged("%a: $T", "memref<2xi8>", copy, twice).status is PROVED


def test_two_results_may_not_become_one_buffer():
    types = "memref<i8>, memref<i8>"
    body = "%a = memref.alloc() : memref<i8>  %b = memref.alloc() : memref<i8>"
    source = f"func.func @f() -> ({types}) {{ {body}  return %a, %b : {types} }}"
    assert congrue.check(source, source.replace("return %a, %b", "return %a, %a")).status is REFUTED
    assert congrue.check(source, source.replace("return %a, %b", "return %b, %a"))


def weights(name, data):
    text = f"func.func @f() -> tensor<2xi16> {{ %c = arith.constant dense_resource<{name}> : tensor<2xi16>"
    resources = f'{{-# dialect_resources: {{ builtin: {{ {name}: "0x02000000{data}" }} }} #-}}' if data else ""
    return f"{text}  return %c : tensor<2xi16> }}\n{resources}"


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_resource_is_its_data(jobs):
    found = congrue.check(weights("w", "01000200"), weights("w", "01000300"), jobs=jobs).counterexample
    assert found.where == "result 0 at [1] is 2 in the source and 3 in the target"


def test_a_resource_may_be_renamed_or_spelled_out_and_a_missing_one_is_unknown():
    source = weights("w", "01000200")
    assert congrue.check(source, weights("other", "01000200")).status is PROVED
    assert congrue.check(source, weights("w", "").replace("dense_resource<w>", "dense<[1, 2]>")).status is PROVED
    assert congrue.check(source, weights("w", "")).status is UNJUDGED


def test_one_elided_weight_is_not_another():
    elided = "%{} = arith.constant dense_resource<__elided__> : $T;".format
    source = f"{elided('a')} {elided('b')} %r = arith.subi %a, %b : $T"
    assert judged("", "tensor<2xi16>", source, f"{elided('a')} %r = arith.subi %a, %a : $T").status is UNJUDGED


@pytest.mark.parametrize("type", ["memref<2x$T>", "memref<?x$T>", "memref<2x$T, strided<[?], offset: ?>>"])
def test_a_buffer_may_hold_vectors(type):
    store, load = f"{INDICES} memref.store %v, %a[%1] : {type};", f"%r = memref.load %a[%1] : {type}"
    parameters, forwarded = f"%a: {type}, %b: {type}, %v: $T", "%r = arith.andi %v, %v : $T"
    assert judged(parameters, "vector<2xi8>", store + load, store + forwarded, explains=False).status in HOLDS
    assert judged(parameters, "vector<2xi8>", store + load, INDICES + load, explains=False).status is REFUTED
    store += f"memref.copy %a, %b : {type} to {type};"
    assert judged(parameters, "vector<2xi8>", store + load, store + forwarded, explains=False).status is REFUTED
