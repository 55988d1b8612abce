"""A data race between the iterations of a parallel loop is undefined behaviour."""

import pytest

import congrue
from support.pairs import HOLDS, PROVED, REFUTED, UNJUDGED, function, judged

M = "memref<8xi8>"
INDICES = "".join(f"%c{n} = arith.constant {n} : index;" for n in range(5))
FOR = "scf.for %i = %c0 to {} step %c1"
PARALLEL = "scf.parallel (%i) = (%c0) to ({}) step (%c1)"
FORALL = "scf.forall (%i) in ({})"
AFFINE = "affine.parallel (%i) = (0) to (symbol({}))"


def loop(header, body, upper="%c4"):
    steps = "%next = arith.addi %i, %c1 : index; %far = arith.addi %i, %c4 : index;"
    return f"{INDICES} {header.format(upper)} {{; {steps} {body}; }}; %r = arith.constant 0 : i8"


def parallelised(body, parameters=f"%a: {M}", header=PARALLEL, upper="%c4", **options):
    return judged(parameters, "i8", loop(FOR, body, upper), loop(header, body, upper), **options)


def move(source, target):
    return f"%v = memref.load {source} : {M}; memref.store %v, {target} : {M}"


def assert_races(verdict, how=""):
    assert verdict.status is REFUTED
    assert "a data race" in verdict.counterexample.where and how in verdict.counterexample.where


@pytest.mark.parametrize("header", [PARALLEL, FORALL, AFFINE])
def test_only_independent_iterations_may_run_in_parallel(header):
    assert_races(parallelised(move("%a[%i]", "%a[%next]"), header=header), "reads what another writes")
    assert parallelised(move("%a[%i]", "%a[%far]"), header=header).status is PROVED


@pytest.mark.parametrize(
    ("source", "target", "how"),
    [("%a[%next]", "%a[%i]", "writes what another reads"), ("%a[%far]", "%a[%c0]", "writes what another writes")],
)
def test_a_write_races_with_any_access(source, target, how):
    assert_races(parallelised(move(source, target)), how)


def test_all_may_read_one_element_and_each_may_update_its_own():
    body = f"%w = memref.load %a[%i] : {M}; %v = memref.load %a[%c4] : {M}; %s = arith.addi %v, %w : i8;"
    assert parallelised(f"{body} memref.store %s, %a[%i] : {M}").status is PROVED


def test_a_race_may_be_removed_but_a_source_that_always_races_is_not_judged():
    body = move("%a[%i]", "%a[%next]")
    assert judged(f"%a: {M}, %n: index", "i8", loop(PARALLEL, body, "%n"), loop(FOR, body, "%n")).status in HOLDS
    assert judged(f"%a: {M}", "i8", loop(PARALLEL, body), loop(FOR, body)).status is UNJUDGED


def test_a_race_that_needs_enough_trips():
    assert_races(
        parallelised(move("%a[%i]", "%a[%far]").replace(M, "memref<?xi8>"), "%a: memref<?xi8>, %n: index", AFFINE, "%n")
    )


def test_a_race_that_needs_overlapping_arguments_shows_them():
    verdict = parallelised(move("%a[%i]", "%b[%i]"), f"%a: {M}, %b: {M}")
    assert_races(verdict)
    assert str(verdict).count("of a shared memory") == 2
    assert parallelised(move("%a[%i]", "%b[%i]"), f"%a: {M}, %b: {M} {{llvm.noalias}}").status is PROVED


def test_elements_of_two_widths_race_where_their_bytes_meet():
    body = "%v = memref.load %a[%i] : memref<2xi8>; %w = arith.extui %v : i8 to i32;"
    body += "memref.store %w, %b[%i] : memref<2xi32>"
    source, target = (
        function("%a: memref<2xi8>, %b: memref<2xi32>", loop(each, body, "%c2"), "i8") for each in (FOR, PARALLEL)
    )

    def is_refuted(byte):
        replay = f'[[1, 2], [3, 4], {{"addresses": {{"0": {8 * byte}, "1": 0}}}}]'
        return congrue.check(source, target, replay=replay, function="f").status is REFUTED

    # At byte 3 each element of %a lies in its own element of %b.
    assert [byte for byte in range(-2, 9) if is_refuted(byte)] == [-1, 0, 1, 2, 4, 5, 6, 7]


def test_z3_finds_a_race_on_one_input_in_billions():
    guard = "%h = arith.muli %x, %x : i32; %k = arith.constant 1522756 : i32; %c = arith.cmpi eq, %h, %k : i32;"
    body = f"{guard} scf.if %c {{; {move('%a[%i]', '%a[%next]')}; }}"
    assert_races(parallelised(body, f"%a: {M}, %x: i32", effort=1))


def test_an_access_that_is_not_reached_does_not_race():
    body = f"%c = arith.cmpi eq, %i, %k : index; scf.if %c {{; {move('%a[%i]', '%a[%c0]')}; }}"
    assert parallelised(body, f"%a: {M}, %k: index").status is PROVED


def test_indices_that_are_loaded_may_collide():
    body = f"%k = memref.load %at[%i] : memref<2xindex>; memref.store %v, %a[%k] : {M}"
    assert_races(parallelised(body, f"%a: {M} {{llvm.noalias}}, %at: memref<2xindex>, %v: i8", upper="%c2"))


def test_scratch_memory_must_be_the_iterations_own():
    scratch, body = (
        f"%t = memref.alloca() : {M};",
        move("%a[%i]", "%t[%c0]") + ";" + move("%t[%c0]", "%a[%far]").replace("%v", "%w"),
    )
    source = loop(FOR, scratch + body)
    assert judged(f"%a: {M}", "i8", source, loop(PARALLEL, scratch + body)).status is PROVED
    assert_races(judged(f"%a: {M}", "i8", source, scratch + loop(PARALLEL, body)))


def test_freeing_races_with_a_read():
    last = f"%c = arith.cmpi eq, %i, %c3 : index; scf.if %c {{; memref.dealloc %t : {M}; }}"
    start = f"%t = memref.alloc() : {M}; memref.copy %a, %t : {M} to {M};"
    source, target = (start + loop(each, f"{move('%t[%i]', '%a[%far]')}; {last}") for each in (FOR, PARALLEL))
    assert_races(judged(f"%a: {M}", "i8", source, target))


@pytest.mark.parametrize(("size", "status"), [(1, PROVED), (2, REFUTED)])
def test_views_race_through_a_callee(size, status):
    view = f"memref<{size}xi8, strided<[1], offset: ?>>"
    prelude = f"""func.func private @fill(%m: {view}, %v: i8) {{
      linalg.fill ins(%v : i8) outs(%m : {view})
      return
    }}"""
    body = f"%s = memref.subview %a[%i] [{size}] [1] : {M} to {view}; func.call @fill(%s, %v) : ({view}, i8) -> ()"
    assert parallelised(body, f"%a: {M}, %v: i8", prelude=prelude).status is status


@pytest.mark.parametrize(("place", "status"), [("%sum", REFUTED), ("%j", REFUTED), ("%i", REFUTED), ("%own", PROVED)])
def test_each_loop_of_a_nest_has_its_own_races(place, status):
    body = f"""{{; %sum = arith.addi %i, %j : index; %twice = arith.addi %i, %i : index;
        %own = arith.addi %twice, %j : index; memref.store %v, %a[{place}] : {M}; }}"""
    source, target = (loop(each, each.replace("%i", "%j").format("%c2") + body) for each in (FOR, PARALLEL))
    assert judged(f"%a: {M}, %v: i8", "i8", source, target).status is status


def test_what_a_function_without_a_body_might_write_is_no_race_in_the_source():
    body = f"func.call @work(%a, %i) : ({M}, index) -> ()"
    prelude = f"func.func private @work({M}, index)\n"
    assert (
        judged(f"%a: {M}", "i8", loop(PARALLEL, body, "%c2"), loop(FOR, body, "%c2"), prelude, effort=0.03).status
        in HOLDS
    )


@pytest.mark.parametrize(
    ("kind", "type", "expected"),
    [
        ("addi", "i32", 5), ("muli", "i32", -60), ("andi", "i32", 0), ("ori", "i32", -1), ("xori", "i32", -5),
        ("maxs", "i32", 5), ("maxu", "i32", -4), ("mins", "i32", -4), ("minu", "i32", 1), ("addf", "f32", 5),
        ("mulf", "f32", -60), ("maximumf", "f32", 5), ("minimumf", "f32", -4), ("maxnumf", "f32", 5),
        ("minnumf", "f32", -4),
    ],
)  # fmt: skip
def test_an_affine_band_reduces_between_its_tightest_bounds(kind, type, expected):
    band = "(%i, %j) = (max(0, symbol(%n)), 0) to (3, min(4, symbol(%n) + 2)) step (1, 2)"
    body = f"""%r = affine.parallel {band} reduce ("{kind}") -> {type} {{;
        %v = affine.load %m[%i, %j] : memref<3x4x{type}>; affine.yield %v : {type}; }}"""
    contents = [[9, 9, 9, 9], [3, 9, -4, 9], [5, 9, 1, 9]]
    assert congrue.run(function(f"%m: memref<3x4x{type}>, %n: index", body, type), "f", [contents, 1])[0].results == [
        expected
    ]


@pytest.mark.parametrize("body", [f'"my.store"(%a, %i) : ({M}, index) -> ()', "func.call @outer(%i) : (index) -> ()"])
def test_effects_whose_races_cannot_be_seen_do_not_pass_in_parallel(body):
    prelude = """func.func private @log(index)
    func.func private @outer(%i: index) { func.call @log(%i) : (index) -> ()  return }
    """
    verdict = parallelised(body, upper="%c2", prelude=prelude, effort=0.03)
    assert verdict.status is UNJUDGED and "in a parallel loop" in verdict.detail


@pytest.mark.parametrize(("op", "holds"), [("addi", True), ("subi", False)])
def test_a_parallel_reduction_may_take_its_operands_in_either_order(op, holds):
    load = "%v = tensor.extract %t[%i] : tensor<2xi8>"
    source = f"""{INDICES} %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %x) -> i8 {{
        {load}; %s = arith.{op} %a, %v : i8; scf.yield %s : i8 }}"""
    target = f"""{INDICES} %r = scf.parallel (%i) = (%c0) to (%c2) step (%c1) init (%x) -> i8 {{
        {load}; scf.reduce(%v : i8) {{; ^bb0(%a: i8, %b: i8):; %s = arith.{op} %a, %b : i8; scf.reduce.return %s : i8 }}
    }}"""
    assert judged("%t: tensor<2xi8>, %x: i8", "i8", source, target).status in (HOLDS if holds else [REFUTED])


@pytest.mark.parametrize(("place", "holds"), [("%i", True), ("%c0", False)])
def test_either_of_two_parallel_insertions_may_win(place, holds):
    row, one = "tensor<2xi8>", "tensor<1xi8>"
    read, window = f"%v = tensor.extract_slice %t[%i] [1] [1] : {row} to {one}", f"[{place}] [1] [1] : {one} into {row}"
    source = f"""{INDICES} %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %u) -> {row} {{
        {read}; %s = tensor.insert_slice %v into %a{window}; scf.yield %s : {row} }}"""
    target = f"""{INDICES} %r = scf.forall (%i) in (2) shared_outs(%a = %u) -> {row} {{
        {read}; scf.forall.in_parallel {{ tensor.parallel_insert_slice %v into %a{window} }} }}"""
    assert judged(f"%t: {row}, %u: {row}", row, source, target).status in (HOLDS if holds else [REFUTED])


def test_a_dropped_barrier_is_not_passed():
    kernel = f"""{INDICES} gpu.launch blocks(%x, %y, %z) in (%g = %c1, %h = %c1, %k = %c1)
        threads(%i, %j, %l) in (%s = %c2, %t = %c1, %u = %c1) {{{{
        memref.store %n, %a[%i] : {M}; {{}}; %v = memref.load %a[%c0] : {M}; %far = arith.addi %i, %c4 : index
        memref.store %v, %a[%far] : {M}; gpu.terminator }}}}; %r = arith.constant 0 : i8""".format
    verdict = judged(f"%a: {M}, %n: i8", "i8", kernel("gpu.barrier"), kernel(""))
    assert verdict.status is UNJUDGED and "fewer barriers" in verdict.detail


def test_a_dynamic_axis_has_more_than_one_size():
    one, grid = "tensor<1xi8>", "shard.grid @g(shape = ?)"
    ones = f"%o = arith.constant dense<1> : {one}; %s = shard.all_reduce %o on @g grid_axes = [0] : {one} -> {one};"
    source = f"{ones} %r = arith.addi %s, %x : {one}"
    target = f"{ones} %t = arith.addi %o, %o : {one}; %r = arith.addi %t, %x : {one}"
    found = judged(f"%x: {one}", one, source, target, grid).counterexample
    assert judged(f"%x: {one}", one, source, target, grid, replay=found.text).status is REFUTED
    assert judged(f"%x: {one}", one, source, source.replace("%s, %x", "%x, %s"), grid).status == "tested"
