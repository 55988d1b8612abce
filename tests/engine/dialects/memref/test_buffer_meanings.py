"""The ops on buffers and indices: against `mlir-runner` where it runs them, and what they leave undefined."""

import re
from pathlib import Path

import pytest

import congrue
from congrue.engine.dialects.memref.atomics import KIND
from soaking.oracles import run_natively
from support import tool
from support.pairs import HOLDS, REFUTED, UNJUDGED, judged

INDICES = "".join(f"%{n} = arith.constant {n} : index;" for n in range(5))
LINE = "memref<4xi32>"


def assert_prints_alike(text, first=""):
    tool("mlir-runner")
    ours, theirs = congrue.run(text, "main")[0].output, run_natively(text, first=first)
    assert ours and ours.split() == re.sub(r"0x\w+", "0x0", theirs).split()


def test_views_allocations_and_indices_agree_with_the_runner():
    text = Path(__file__).with_name("against_runner.mlir").read_text()
    assert_prints_alike(text, "affine-expand-index-ops,expand-realloc,bufferization-lower-deallocations,")


def test_atomics_agree_with_the_runner():
    lines = []
    for type, numbers in ("i8", "5 -3 100 -128 6"), ("f32", "1.5 -3.0 8.0 0x7FC00000 2.0"):
        lines.append(f"%{type} = memref.alloca() : memref<{type}>")
        first, *rest = [f"%{type}.{n}" for n in range(5)]
        lines += [f"{name} = arith.constant {each} : {type}" for name, each in zip([first, *rest], numbers.split())]
        lowered = (kind for kind in KIND.choices if not kind.startswith("mul"))  # MLIR lowers no product
        for kind in (kind for kind in lowered if kind == "assign" or kind.endswith("f") == (type == "f32")):
            lines.append(f"memref.store {first}, %{type}[] : memref<{type}>")
            keyword = re.sub("(?<=[su])i$", "", kind)
            for value in (*rest, first):
                update = f"memref.atomic_rmw {keyword} {value}, %{type}[] : ({type}, memref<{type}>) -> {type}"
                lines += [f"%old{len(lines)} = {update}", f"vector.print %old{len(lines)} : {type}"]
    generic = "^body(%x: i8): %y = arith.muli %x, %i8.1 : i8  memref.atomic_yield %y : i8"
    for name in "%a", "%b":
        lines += [f"{name} = memref.generic_atomic_rmw %i8[] : memref<i8> {{ {generic} }}", f"vector.print {name} : i8"]
    assert_prints_alike("\n".join(["func.func @main() {", *lines, "return }"]))


def test_scaling_agrees_with_the_runner():
    text = """func.func @f(%x: f16, %y: f32, %scale: f32) {
      %wide = arith.scaling_extf %x, %scale : f16, f32 to f32
      %narrow = arith.scaling_truncf %y, %scale : f32, f32 to bf16
      %back = arith.extf %narrow : bf16 to f32
      vector.print %wide : f32
      vector.print %back : f32
      return
    }
    func.func @main() {
      %x = arith.constant -1.75 : f16
      %y = arith.constant 1000.3 : f32
      %scale = arith.constant 0.125 : f32
      func.call @f(%x, %y, %scale) : (f16, f32, f32) -> ()
      return
    }"""
    assert_prints_alike(text, "arith-expand{include-bf16 include-f8e8m0},")


def ran(body, result="i32"):
    text = "\n".join(f"func.func @main() -> {result} {{;{INDICES}{body};return %r : {result} }}".split(";"))
    return congrue.run(text, "main")[0]


SEVEN = "%v = arith.constant 7 : i32;"
FILLED = f"{SEVEN} %a = memref.alloc() : {LINE}; linalg.fill ins(%v : i32) outs(%a : {LINE});"
LOAD = f"%r = memref.load %a[%0] : {LINE}"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"%b = memref.realloc %a : {LINE} to memref<2xi32>", "freed"),
        (f"%t = arith.constant true; bufferization.dealloc (%a : {LINE}) if (%t)", "freed"),
        (f"gpu.dealloc %a : {LINE}", "freed"),
        (f"%p:2 = memref.distinct_objects %a, %a : {LINE}, {LINE}", "overlap"),
        ("%p = memref.alloc() : memref<9xi8>; %q = memref.view %p[%2][] : memref<9xi8> to memref<2xi32>", "bounds"),
        ("%p = memref.alloc()[%1] : memref<2x2xi8, strided<[?, 1]>>", "one place"),
        ("%p:2 = affine.delinearize_index %1 into (%0) : index, index", "not positive"),
        (
            f"%p = memref.alloca_scope -> {LINE} {{; %q = memref.alloca() : {LINE};"
            f"memref.alloca_scope.return %q : {LINE} }}; memref.store %v, %p[%0] : {LINE}",
            "freed",
        ),
        (
            "%p = memref.alloca() : memref<1xindex>; memref.store %3, %p[%0] : memref<1xindex>;"
            f"%q = memref.reshape %a(%p) : ({LINE}, memref<1xindex>) -> memref<?xi32>",
            "numbers of elements",
        ),
    ],
)
def test_what_is_undefined(body, cause):
    assert cause in ran(f"{FILLED}{body};{LOAD}").failures[0]


@pytest.mark.parametrize(
    "type",
    ["memref<2x3xi32, strided<[?, 1], offset: ?>>", "memref<2x3xi32, affine_map<(i, j)[o, s] -> (i * s + j + o)>>"],
)
def test_symbols_lay_an_allocation_out(type):
    metadata = f"memref.extract_strided_metadata %a : {type} -> memref<i32>, index, index, index, index, index"
    body = f"%a = memref.alloc()[%2, %4] : {type}; %m:6 = {metadata};"
    assert list(ran(body + "%r = vector.from_elements %m#1, %m#4 : vector<2xindex>", "vector<2xindex>").results[0]) == [
        2,
        4,
    ]


def test_a_tensor_becomes_a_buffer_of_any_layout():
    type, whole = "memref<2xi32, strided<[3], offset: 1>>", "memref<5xi32, strided<[1]>>"
    body = (
        f"%t = arith.constant dense<[8, 9]> : tensor<2xi32>; %a = bufferization.to_buffer %t : tensor<2xi32> to {type};"
    )
    body += f"%b = memref.reinterpret_cast %a to offset: [0], sizes: [5], strides: [1] : {type} to {whole};"
    assert ran(body + f"%r = memref.load %b[%4] : {whole}").results == [9]


@pytest.mark.parametrize(("there", "back"), [("memref", "affine"), ("affine", "memref")])
def test_a_dma_strides_over_the_slower_memory_and_ends_with_its_wait(there, back):
    slow, fast, tag = "memref<3x3xi32>", "memref<4xi32, 1>", "memref<1xi32>"

    def transfer(dialect, ends, types):
        rest = "%4, %tag[%0]" if dialect == "memref" else "%tag[%0], %4"
        start = f"{dialect}.dma_start {ends}, {rest}, %3, %2 : {types}, {tag};"
        return start, f"{dialect}.dma_wait %tag[%0], %4 : {tag};"

    grid = "arith.constant dense<[[1, 2, 3], [4, 5, 6], [7, 8, 9]]> : tensor<3x3xi32>"
    body = f"%t = {grid}; %r = bufferization.to_buffer %t : tensor<3x3xi32> to {slow};"
    body += f"%near = memref.alloc() : {fast}; %tag = memref.alloc() : {tag};"
    start, wait = transfer(there, "%r[%1, %1], %near[%0]", f"{slow}, {fast}")
    home = "".join(transfer(back, "%near[%0], %r[%0, %0]", f"{fast}, {slow}"))
    assert ran(body + start + wait + home, slow).results[0].tolist() == [[5, 6, 3], [8, 9, 6], [7, 8, 9]]
    assert "poison" in str(ran(body + start + home.replace(f"{back}.dma_wait", "//"), slow))


def test_atomics_race_only_with_plain_accesses():
    update = f"%old = memref.atomic_rmw muli %v, %a[%0] : (i32, {LINE}) -> i32;"
    loop = f"{FILLED} scf.parallel (%i) = (%0) to (%3) step (%1) {{; {update} $ }}; {LOAD}"
    assert ran(loop.replace("$", "")).results == [7**4]
    assert "data race" in ran(loop.replace("$", f"%seen = memref.load %a[%0] : {LINE};")).failures[0]


def test_threads_take_turns_at_an_atomic():
    sizes = "blocks(%bx, %by, %bz) in (%gx = %2, %gy = %1, %gz = %1) threads(%x, %y, %z) in (%p = %3, %q = %1, %s = %1)"
    body = f"{SEVEN} %a = gpu.alloc () : {LINE}; gpu.memset %a, %v : {LINE}, i32; gpu.launch {sizes} {{;"
    body += f"%old = memref.atomic_rmw addi %v, %a[%0] : (i32, {LINE}) -> i32; gpu.terminator }};"
    body += f"%b = memref.alloca() : {LINE}; gpu.memcpy %b, %a : {LINE}, {LINE};"
    assert ran(body + LOAD.replace("%a", "%b")).results == [49]


def test_a_target_may_drop_a_promise_and_not_add_one():
    parameters = f"%a: {LINE}, %b: {LINE}"
    plain = f"{INDICES} memref.copy %a, %b : {LINE} to {LINE}; {LOAD}"
    for promise, status in (
        (f"%c = memref.assume_alignment %a, 16 : {LINE};", UNJUDGED),
        (f"%c:2 = memref.distinct_objects %a, %b : {LINE}, {LINE};", REFUTED),
    ):
        assert judged(parameters, "i32", promise + plain, plain).status in HOLDS
        assert judged(parameters, "i32", plain, promise + plain).status is status


def test_only_the_address_of_an_argument_can_refute():
    address = f"memref.extract_aligned_pointer_as_index %{{}} : {LINE} -> index;".format
    parameters, fresh = f"%a: {LINE}, %b: {LINE}", f"%c = memref.alloc() : {LINE}; %d = memref.alloc() : {LINE};"
    assert (
        judged(parameters, "index", f"%s = {address('a')} %r = {address('b')}", f"%r = {address('b')}").status in HOLDS
    )
    assert judged(parameters, "index", f"%r = {address('a')}", f"%r = {address('b')}").status is REFUTED
    source, target = f"{fresh} %s = {address('c')} %r = {address('d')}", f"{fresh} %r = {address('d')}"
    assert judged(parameters, "index", source, target).status is UNJUDGED


def test_a_broken_promise_on_indices_is_poison():
    plain, promised = (f"%r = affine.linearize_index {each} [%x, %y] by (4, 8) : index" for each in ("", "disjoint"))
    assert judged("%x: index, %y: index", "index", promised, plain).status in HOLDS
    assert judged("%x: index, %y: index", "index", plain, promised).counterexample.kind == "poison"


def test_arith_casts_a_buffer():
    floats = f"%b = arith.bitcast %a : {LINE} to memref<4xf32>; %x = arith.constant 1.0 : f32;"
    body = f"{FILLED} {floats} memref.store %x, %b[%1] : memref<4xf32>;"
    body += f"%r = arith.index_cast %a : {LINE} to memref<4xindex>"
    assert ran(body, "memref<4xindex>").results[0].tolist() == [7, 0x3F800000, 7, 7]


def test_the_outer_bound_of_a_delinearization_is_about_all_its_results():
    source = "%p:2 = affine.delinearize_index %x into (1, 4) : index, index; %r = arith.addi %p#1, %p#1 : index"
    assert judged("%x: index", "index", source, "%r = arith.addi %x, %x : index").status in HOLDS


BYTE = "memref<i8>"
THROUGH_TENSOR = f"""%t = bufferization.to_tensor %a : {BYTE} to tensor<i8>
    %r = bufferization.to_buffer %t : tensor<i8> to {BYTE}"""


@pytest.mark.parametrize("copy", [THROUGH_TENSOR, f"%r = bufferization.clone %a : {BYTE} to {BYTE}"])
def test_a_copy_may_become_its_original(copy):
    parameters, same = f"%a: {BYTE}, %x: i8", f"%r = memref.cast %a : {BYTE} to {BYTE}"
    store = f"; memref.store %x, %r[] : {BYTE}"
    assert judged(parameters, BYTE, copy, same).status in HOLDS
    assert judged(parameters, BYTE, copy + store, same + store).status in HOLDS
    assert judged(parameters, BYTE, copy, same + store).status is REFUTED
    assert judged(parameters, BYTE, same, copy).status is REFUTED


def test_only_a_source_is_excused_for_inserts_that_conflict():
    def inserts(place):
        return f"""%t = bufferization.to_tensor %a : memref<2xi8> to tensor<2xi8>
            %r = scf.forall (%i) in (2) shared_outs(%s = %t) -> $T {{
            scf.forall.in_parallel {{
            tensor.parallel_insert_slice %x into %s[{place}][1][1] : tensor<1xi8> into $T }} }}"""

    def stores(place):
        return f"""%b = memref.alloc() : memref<2xi8>; memref.copy %a, %b : memref<2xi8> to memref<2xi8>; {INDICES}
            %v = tensor.extract %x[%0] : tensor<1xi8>
            scf.forall (%i) in (2) {{ memref.store %v, %b[{place}] : memref<2xi8> }}
            %r = bufferization.to_tensor %b : memref<2xi8> to $T"""

    parameters = "%a: memref<2xi8>, %x: tensor<1xi8>"
    assert judged(parameters, "tensor<2xi8>", inserts("0"), stores("%0"), effort=0.02).status is UNJUDGED
    assert judged(parameters, "tensor<2xi8>", inserts("%i"), stores("%0"), effort=0.02).status is REFUTED


def test_an_element_may_be_written_byte_by_byte():
    view = "%{} = memref.view %a[%0][] : memref<4xi8> to memref<{}>;".format
    body = f"%a = memref.alloc() : memref<4xi8>; {view('wide', 'i32')} %v = arith.constant 1 : i8;"
    stores = [f"memref.store %v, %a[%{at}] : memref<4xi8>;" for at in range(4)]
    body += stores[0] + view("half", "i16") + "".join(stores[1:])
    assert ran(body + "%r = memref.load %wide[] : memref<i32>").results == [0x01010101]
    assert ran(body + "%r = memref.load %half[] : memref<i16>", "i16").results == [0x0101]
