"""What compiled loops keep in memory: tiles of buffers and tensors, copies, and their own allocations."""

import pytest

import congrue
from support.compiling import assert_agree


def looped(parameters, body, result="", initial=""):
    """A function whose loop has three trips, and may carry `%x`, which starts as `initial`."""
    carried = f"iter_args(%x = {initial}) -> {result}" if result else ""
    return f"""func.func @f({parameters}) {f"-> {result}" if result else ""} {{
      {"".join(f"%c{n} = arith.constant {n} : index\n" for n in range(4))}
      {"%r =" if result else ""} scf.for %i = %c0 to %c3 step %c1 {carried} {{
        {body}
      }}
      return {f"%r : {result}" if result else ""}
    }}"""


def test_ragged_tiles_of_buffers(runs):
    whole, tile = "memref<5x5xi8>", "memref<?x?xi8, strided<[5, 1], offset: ?>>"
    body = f"""%n = affine.min affine_map<(i) -> (2, 3 - i)>(%i)
      %m = arith.select %fits, %n, %c1 : index
      %p = memref.subview %a[%i, 0] [%n, %n] [1, 1] : {whole} to {tile}
      %q = memref.subview %b[%i, %i] [%n, %m] [1, 1] : {whole} to {tile}
      linalg.matmul ins(%p, %p : {tile}, {tile}) outs(%q : {tile})
      %bytes = memref.alloc() : memref<5xi8>
      %own = memref.view %bytes[%c1][] : memref<5xi8> to memref<2x2xi8>
      %part = memref.subview %own[0, 0] [%n, %n] [1, 1] : memref<2x2xi8> to memref<?x?xi8, strided<[2, 1]>>
      memref.copy %q, %part : {tile} to memref<?x?xi8, strided<[2, 1]>>
      memref.copy %part, %p : memref<?x?xi8, strided<[2, 1]>> to {tile}
      memref.dealloc %bytes : memref<5xi8>"""
    assert_agree(looped(f"%a: {whole}, %b: {whole}, %fits: i1", body), batches=3, lanes=8)
    assert runs and all(runs)


def test_a_copy_between_overlapping_buffers_is_interpreted(runs):
    body = "memref.copy %a, %b : memref<20xi8> to memref<20xi8>"
    assert_agree(looped("%a: memref<20xi8>, %b: memref<20xi8>", body), batches=8, lanes=4)
    assert any(runs) and None in runs


T, TILE = "tensor<5x5xi8>", "tensor<?x?xi8>"
ON_TENSORS = {
    "tiles": f"""%n = affine.min affine_map<(i) -> (2, 3 - i)>(%i)
      %at = arith.select %flag, %i, %k : index
      %p = tensor.extract_slice %a[%at, 0] [%n, %n] [1, 2] : {T} to {TILE}
      %q = tensor.extract_slice %x[%i, %i] [%n, %n] [1, 1] : {T} to {TILE}
      %t = linalg.matmul ins(%p, %q : {TILE}, {TILE}) outs(%q : {TILE}) -> {TILE}
      %rows = tensor.dim %t, %c0 : {TILE}
      %y = tensor.insert_slice %t into %x[%c1, %i] [%rows, %n] [1, 1] : {TILE} into {T}""",
    "an old value is read": f"""%e = tensor.extract %a[%i, %c0] : {T}
      %t = tensor.insert %e into %x[%c0, %c0] : {T}
      %old = tensor.extract %x[%c0, %c0] : {T}
      %y = tensor.insert %old into %t[%i, %c1] : {T}""",
    "a part of itself": f"""%p = tensor.extract_slice %x[0, 0] [4, 5] [1, 1] : {T} to tensor<4x5xi8>
      %t = tensor.insert_slice %p into %x[1, 0] [4, 5] [1, 1] : tensor<4x5xi8> into {T}
      %y = linalg.transpose ins(%t : {T}) outs(%t : {T}) permutation = [1, 0]""",
    "a branch": f"""%y = scf.if %flag -> {T} {{
        %e = tensor.extract %x[%c3, %i] : {T}
        %v = vector.transfer_read %x[%i, %c3], %e : {T}, vector<3xi8>
        %t = vector.transfer_write %v, %x[%c1, %i] : vector<3xi8>, {T}
        scf.yield %t : {T}
      }} else {{
        scf.yield %x : {T}
      }}""",
    "two change places": f"""%y, %z = scf.for %j = %c0 to %i step %c1 iter_args(%p = %x, %q = %b) -> ({T}, {T}) {{
        %sum = arith.addi %p, %q : {T}
        %e = tensor.extract %sum[%j, %i] : {T}
        %t = tensor.insert %e into %p[%i, %j] : {T}
        scf.yield %q, %t : {T}, {T}
      }}""",
}


@pytest.mark.parametrize("name", ON_TENSORS)
def test_tensors_stay_values(runs, name):
    body = f"{ON_TENSORS[name]}\nscf.yield %y : {T}"
    assert_agree(looped(f"%a: {T}, %b: {T}, %flag: i1, %k: index", body, T, "%a"), lanes=24)
    assert runs and all(runs)


def allocating(allocate, use, free="", returned="%sum"):
    """Each trip allocates `%p`, stores to it, and reads through `use`; `%last` is the trip before's."""
    return f"""llvm.func @malloc(i64) -> !llvm.ptr
    llvm.func @free(!llvm.ptr)
    func.func @f(%x: i32) -> i32 {{
      %size = arith.constant 4 : i64
      %first = llvm.alloca %size x i32 : (i64) -> !llvm.ptr
      llvm.store %x, %first : i32, !llvm.ptr
      %sum, %end = affine.for %i = 0 to 3 iter_args(%total = %x, %last = %first) -> (i32, !llvm.ptr) {{
        %p = {allocate}
        llvm.store %total, %p : i32, !llvm.ptr
        %y = llvm.load {use} : !llvm.ptr -> i32
        {free}
        %next = arith.addi %y, %total : i32
        affine.yield %next, {"%p" if "%last" in use or returned != "%sum" else "%last"} : i32, !llvm.ptr
      }}
      %kept = llvm.load {"%first" if returned == "%sum" else "%end"} : !llvm.ptr -> i32
      return {returned} : i32
    }}"""


MALLOC, ALLOCA = "llvm.call @malloc(%size) : (i64) -> !llvm.ptr", "llvm.alloca %size x i8 : (i64) -> !llvm.ptr"
FREE = "llvm.call @free(%p) : (!llvm.ptr) -> ()"


@pytest.mark.parametrize(
    ("program", "is_compiled"),
    [
        ((MALLOC, "%p", FREE), True),
        ((ALLOCA, "%p"), True),
        ((MALLOC, "%p"), False),
        ((MALLOC, "%p", FREE + FREE), False),
        ((MALLOC, "%last", FREE), False),
        ((ALLOCA, "%last"), False),
        ((ALLOCA, "%p", "", "%kept"), False),
        ((ALLOCA, "%p", "llvm.store %p, %first : !llvm.ptr, !llvm.ptr"), False),
    ],
)
def test_an_allocation_lasts_one_trip_or_the_loop_is_interpreted(runs, program, is_compiled):
    assert_agree(allocating(*program), lanes=4)
    assert runs and all(runs) == is_compiled


def test_bytes_are_known_where_another_view_of_them_is_poison(runs):
    text = """func.func @f() -> (i8, i16) {
      %bytes = memref.alloc() : memref<2xi8>
      %zero = arith.constant 0 : index
      %two = arith.constant 2 : i8
      %flags = memref.view %bytes[%zero][] : memref<2xi8> to memref<2xi1>
      %word = memref.view %bytes[%zero][] : memref<2xi8> to memref<1xi16>
      affine.store %two, %bytes[0] : memref<2xi8>
      affine.store %two, %bytes[1] : memref<2xi8>
      %whole = affine.load %word[0] : memref<1xi16>
      %r = affine.for %i = 0 to 2 iter_args(%x = %two) -> i8 {
        %y = affine.load %bytes[%i] : memref<2xi8>
        affine.yield %y : i8
      }
      return %r, %whole : i8, i16
    }"""
    assert congrue.run(text)[0].results == [2, 0x202]
    assert runs and all(runs)


def test_a_clone_that_is_changed_in_a_loop_leaves_the_results_open(runs):
    body = """%b = bufferization.clone %a : memref<3xi8> to memref<3xi8>
      memref.store %x, %b[%i] : memref<3xi8>"""
    assert_agree(looped("%a: memref<3xi8>, %x: i8", body), lanes=4)
