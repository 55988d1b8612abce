"""The custom syntax of the ops that a converter may not know."""

from congrue.mlir.formats import Format

MANUAL_COMPUTATION = "sdy.manual_computation"

# An op with several formats is read and written in the first that fits.
FORMATS: dict[str, list[Format]] = {}


def _add(names: str, words: str, inputs: str | None = "", outputs: str = "") -> None:
    dialect, _, ops = names.partition(".")
    for op in ops.split():
        FORMATS.setdefault(f"{dialect}.{op}", []).append(Format(words, inputs, outputs))


for _dialect, _grid in (("shard", "grid"), ("mesh", "mesh")):
    _on = f"% on ${_grid}:symbol [{_grid}_axes = ${_grid}_axes:i16s]"
    _reduction = f"[reduction = $reduction:{_dialect}_reduction]"
    _root = "root = $root:indices {} : F"
    _add(f"{_dialect}.{_grid}", "$sym_name:name ( shape = $shape:dimensions ) {}")
    _add(f"{_dialect}.{_grid}_shape", f"${_grid}:symbol [axes = $axes:i16s] {{}} : A*", "", "A*")
    _add(f"{_dialect}.process_multi_index", f"on ${_grid}:symbol [axes = $axes:i16s] {{}} : A*", "", "A*")
    _add(f"{_dialect}.process_linear_index", f"on ${_grid}:symbol {{}} : A", "", "A")
    for _op, _middle in {
        "all_gather": "gather_axis = $gather_axis:index",
        "all_reduce": _reduction,
        "all_slice": "slice_axis = $slice_axis:index",
        "all_to_all": "split_axis = $split_axis:index concat_axis = $concat_axis:index",
        "reduce_scatter": f"{_reduction} scatter_axis = $scatter_axis:index",
        "shift": "shift_axis = $shift_axis:index offset = $offset:i64 [rotate $rotate:unit]",
    }.items():
        _add(f"{_dialect}.{_op}", f"{_on} {_middle} {{}} : A -> B", "A", "B")
    for _op, _ending in {
        "broadcast": _root,
        "gather": f"gather_axis = $gather_axis:index {_root}",
        "scatter": f"scatter_axis = $scatter_axis:index {_root}",
        "reduce": f"{_reduction} {_root}",
        "send": "destination = $destination:indices {} : F",
        "recv": "[source = $source:indices] {} : F",
    }.items():
        _add(f"{_dialect}.{_op}", f"{_on} {_ending}", None)

_add("mesh.cluster", "$sym_name:name ( shape = $shape:dimensions ) {}")
_add("mesh.cluster", "$sym_name:name ( rank = $rank:i64 [, dim_sizes = $dim_sizes:i64s] ) {}")
DRAFT_COLLECTIVE = Format("% {} : A -> B", "A", "B")

_add(
    "index.add sub mul divs divu ceildivs ceildivu floordivs rems remu maxs maxu mins minu shl shrs shru and or xor",
    "% , % {}",
    "index index",
    "index",
)
_add("index.casts castu", "% {} : A to B", "A", "B")
_add("index.cmp", "$pred:predicate ( % , % ) {}", "index index", "i1")
_add("index.constant", "{} $value:index", "", "index")
_add("index.bool.constant", "{} $value:bool", "", "i1")
_add("index.sizeof", "{}", "", "index")

_TOLERANCE = "[, tolerance = $tolerance:f64]"
_ULPS = "[, max_ulp_difference = $max_ulp_difference:ui64] [, min_ulp_difference = $min_ulp_difference:ui64]"
_add("check.expect_eq", "% , % {} : A", "A A")
_add("check.expect_eq_const", "% , $value:elements {}", None)
_add("check.expect_almost_eq", f"% , % {_TOLERANCE} {{}} : A", "A A")
_add("check.expect_almost_eq_const", f"% , $value:elements {_TOLERANCE} {{}}", None)
_add("check.expect_close", f"% , % {_ULPS} {{}} : A , B", "A B")
_PROBE = "% , probe_id = $probe_id:string"
_add("check.expect_serialized_eq", f"{_PROBE} [, iter = $iteration:ui32] {{}} : A", "A")
_add("interpreter.probe", f"{_PROBE} {{}} : A", "A", "A")
_add("interpreter.print", "% {} : A", "A")

# Before newer versions gave their attributes keywords, many ops had them all in the dictionary.
OLDER_FORMAT = Format("%* {} : F", None)
OLDER_FORMATS = {
    "vector.extract_strided_slice": Format("% {} : A to B", "A", "B"),
    "vector.insert_strided_slice": Format("% , % {} : A into B", "A B", "B"),
}

_add("sdy.mesh", "$sym_name:name = $mesh:sdy_mesh {}")
_add("sdy.return", "{} [%* : A*]", "A*")
_add("sdy.sharding_constraint reshard", "% $sharding:sdy_sharding {} : A", "A", "A")
_add("sdy.sharding_group", "% group_id = $group_id:i64 {} : A", "A")
MANUAL_COMPUTATION_HEAD = Format(
    "( %* ) in_shardings = $in_shardings:sdy_shardings out_shardings = $out_shardings:sdy_shardings"
    " manual_axes = $manual_axes:sdy_axes",
    None,
)
