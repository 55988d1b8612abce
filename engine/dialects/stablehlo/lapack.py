"""How JAX spells its calls of LAPACK and of the libraries that stand in for it: read one, or write one.

A call is known only in the form in which it would be written. With other layouts it would mean something else.
"""

from collections.abc import Mapping, Sequence
from string import ascii_lowercase
from typing import Any, NamedTuple

from congrue.engine.ir.attributes import read_plain, write_plain
from congrue.engine.ir.nodes import Attributes, Op, Value
from congrue.engine.ir.text import split
from congrue.engine.ir.types import F32, F64, I32, Type, parse_type

CUSTOM_CALL = "stablehlo.custom_call"
PREFIXES = {F32: "s", F64: "d", parse_type("complex<f32>"): "c", parse_type("complex<f64>"): "z"}
GPUS = {"cuda": "cu", "rocm": "hip"}
SHARDING_RULE = "sdy.sharding_rule"

# For each routine, the types of its operands and results, and the operands that its results overwrite, in their order.
# T is the matrix's element, R its real type and I is i32. A matrix is m by n, and k is the lesser of the two.
_LU = "Tmn -> Tmn Ik I"
_GPU_FORMS = {
    "getrf": ("solver_getrf_ffi", _LU, [0]),
    "potrf": ("solver_potrf_ffi", "Tnn -> Tnn I", [0]),
    "syevd": ("solver_syevd_ffi", "Tnn -> Tnn Rn I", [0]),
    "geqrf": ("solver_geqrf_ffi", "Tmn -> Tmn Tk", [0]),
    "orgqr": ("solver_orgqr_ffi", "Tmn Tl -> Tmn", [0]),
    "gtsv": ("sparse_gtsv2_ffi", "Tn Tn Tn Tnm -> Tnm", [3]),
    "permutation": ("_lu_pivots_to_permutation", "In -> Im", []),
}
_CPU_FORMS = {
    **{routine: _GPU_FORMS[routine][1:] for routine in ("getrf", "potrf", "syevd", "geqrf", "orgqr")},
    "gesdd": ("Tmn -> Tmn Rk Tmu Tvn I", [0]),
    "trsm": ("Tll Tmn -> Tmn", [1]),
    "gtsv": ("Tn Tn Tn Tnm -> Tn Tn Tn Tnm I", [0, 1, 2, 3]),
}
# The settings that a routine needs. LAPACK's are letters, which are spelled as their codes.
_SETTINGS: dict[tuple[str, bool], dict[str, Sequence[Any]]] = {
    ("potrf", True): {"uplo": "LU"},
    ("potrf", False): {"lower": (True, False)},
    ("syevd", True): {"mode": "VN", "uplo": "LU"},
    ("syevd", False): {"algorithm": (0, 1, 2), "lower": (True, False)},
    ("gesdd", True): {"mode": "ASN"},
    ("trsm", True): {"diag": "UN", "side": "LR", "trans_x": "NTC", "uplo": "LU"},
}
_OF_COMPLEX = {"syevd": "heevd", "orgqr": "ungqr"}
TRANSPOSES = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}


class Routine(NamedTuple):
    name: str
    platform: str
    target: str
    form: str
    overwritten: Sequence[int]
    element: Type | None = None  # if the target names it


class Call(NamedTuple):
    routine: Routine
    settings: Mapping[str, Any]

    @property
    def is_lower(self) -> bool:
        return self.settings.get("lower", self.settings.get("uplo") == "L")

    @property
    def as_triangular_solve(self) -> dict[str, Any]:
        """The attributes of the StableHLO op that a `trsm` is, in the order that `Solver` takes."""
        return {
            "left_side": self.settings["side"] == "L",
            "lower": self.is_lower,
            "unit_diagonal": self.settings["diag"] == "U",
            "transpose_a": TRANSPOSES[self.settings["trans_x"]],
        }


def _routines() -> list[Routine]:
    found = [Routine("getrf", "tpu", "LuDecomposition", "Tmn -> Tmn Ik Im", [])]
    for platform, prefix in GPUS.items():
        found += [Routine(name, platform, prefix + target, *rest) for name, (target, *rest) in _GPU_FORMS.items()]  # type: ignore[arg-type]
    for element, prefix in PREFIXES.items():
        for name, (form, overwritten) in _CPU_FORMS.items():
            spelled = _OF_COMPLEX.get(name, name) if element.kind == "complex" else name
            found.append(Routine(name, "cpu", f"lapack_{prefix}{spelled}_ffi", form, overwritten, element))
    return found


_BY_TARGET = {f'"{each.target}"': each for each in _routines()}
_BY_NAME = {(each.name, each.platform, each.element): each for each in _BY_TARGET.values()}


def routine(name: str, platform: str, element: Type) -> Routine | None:
    return _BY_NAME.get((name, platform, element if platform == "cpu" else None))


def _result_types(routine: Routine, operands: Sequence[Type], stated: Sequence[Type] = ()) -> list[Type] | None:
    """None unless the operands fit the routine. The `stated` results give the sizes that do not follow from those."""
    taken, given = (each.split() for each in routine.form.split("->"))
    if len(operands) != len(taken) or not all(each.kind == "tensor" and each.is_static for each in operands):
        return None
    element, batch = routine.element or operands[0].element, operands[0].shape[: 1 - len(taken[0])]
    if element not in PREFIXES and taken[0][0] == "T":
        return None
    elements = {"T": element, "R": element.members[0] if element.kind == "complex" else element, "I": I32}
    pairs = [*zip(given, stated), *zip(taken, operands)]
    sizes = {axis: size for form, each in pairs for axis, size in zip(form[1:], each.shape[len(batch) :])}
    rows, columns = sizes.get("m") or 0, sizes.get("n") or 0
    sizes["k"] = min(rows, columns)
    # All singular vectors or only the first k; no more reflectors than columns, nor columns than rows.
    fits = (sizes.get("u"), sizes.get("v")) in ((None, None), (rows, columns), (sizes["k"], sizes["k"]))
    fits &= routine.name != "orgqr" or (sizes.get("l") or 0) <= columns <= rows
    expected = [elements[form[0]].with_shape([*batch, *map(sizes.get, form[1:])]) for form in taken + given]
    return expected[len(taken) :] if fits and expected[: len(taken)] == list(operands) else None


def _batch_rank(routine: Routine, operand: Type) -> int:
    return len(operand.shape) - len(routine.form.split()[0][1:])


def _placement(routine: Routine, operands: Sequence[Type], results: Sequence[Type]) -> dict[str, str]:
    """Matrices lie in memory by columns, and the library works in place."""
    if routine.platform == "tpu":
        return {}
    batch = _batch_rank(routine, operands[0])

    def layout(type: Type) -> str:
        rank = len(type.shape)
        order = (batch, batch + 1, *range(batch)[::-1]) if rank == batch + 2 else tuple(range(rank)[::-1])
        return f"dense<{write_plain(order) if rank > 1 else '0' * rank}> : tensor<{rank}xindex>"

    aliases = [
        f"#stablehlo.output_operand_alias<output_tuple_indices = [{at if len(results) > 1 else ''}], "
        f"operand_index = {operand}, operand_tuple_indices = []>"
        for at, operand in enumerate(routine.overwritten)
    ]
    lists = {"operand_layouts": list(map(layout, operands)), "result_layouts": list(map(layout, results))}
    lists |= {"output_operand_aliases": aliases} if aliases else {}
    return {name: f"[{', '.join(each)}]" for name, each in lists.items()}


def _partitioning(batch: int, operands: Sequence[Type], results: Sequence[Type]) -> Attributes:
    """That devices may share out the batch, and nothing else. Shardy names the axes from `i` on."""
    sizes: dict[str, Any] = {}

    def name(size: int | None) -> str:
        at = len(sizes)
        sizes[made := ascii_lowercase[8 + at] if at < 18 else f"z_{at - 17}"] = size
        return made

    shared = [name(size) for size in operands[0].shape[:batch]]
    taken, given = (
        ", ".join(f"[{', '.join([*shared, *map(name, each.shape[batch:])])}]" for each in side)
        for side in (operands, results)
    )
    listed = ", ".join(f"{axis}={size}" for axis, size in sizes.items())
    return (
        ("mhlo.frontend_attributes", f'{{num_batch_dims = "{batch}"}}'),
        (SHARDING_RULE, f"#sdy.op_sharding_rule<({taken})->({given}) {{{listed}}}, custom>"),
    )


def _code(setting: Any) -> Any:
    return ord(setting) if type(setting) is str else setting


def _settings(op: Op, routine: Routine) -> dict[str, Any] | None:
    text = op.get("mhlo.backend_config") or op.get("backend_config") or ""
    pairs = [split(each, "=") for each in split(text[1:-1])] if text.startswith("{") else []
    given = {pair[0]: read_plain(pair[-1]) for pair in pairs}
    known = _SETTINGS.get((routine.name, routine.platform == "cpu"), {})
    spelled = {name: {_code(each): each for each in known[name]} for name in known}
    is_known = given.keys() == known.keys() and all(value in spelled[name] for name, value in given.items())
    return {name: spelled[name][value] for name, value in given.items()} if is_known else None


def read(op: Op) -> Call | None:
    found = _BY_TARGET.get(op.get("call_target_name") or "") if op.name == CUSTOM_CALL else None
    if found is None or not op.results or op.get("has_side_effect") == "true":
        return None
    operands, results = ([each.type for each in values] for values in (op.operands, op.results))
    if not all(each.is_static for each in results) or _result_types(found, operands, results) != results:
        return None
    placed = _placement(found, operands, results)
    for name in ("operand_layouts", "result_layouts"):
        if (op.get(name) or "").replace(" ", "") != placed.get(name, "").replace(" ", ""):
            return None
    if (settings := _settings(op, found)) is None:
        return None
    if found.name == "trsm" and operands[0].shape[-1] != operands[1].shape[-2 if settings["side"] == "L" else -1]:
        return None
    return None if found.name == "permutation" and results[0].shape < operands[0].shape else Call(found, settings)


def is_plain(op: Op) -> bool:
    """Whether a known call says no more than `write` would, as one with a sharding does."""
    said = {name for name, _ in op.properties + op.attributes} - {"mhlo.frontend_attributes", SHARDING_RULE}
    known = {"api_version", "backend_config", "call_target_name", "called_computations", "has_side_effect"}
    known |= {"mhlo.backend_config", "operand_layouts", "output_operand_aliases", "result_layouts"}
    hints = split((op.get("mhlo.frontend_attributes") or "{}")[1:-1])
    return said <= known and all(each.startswith("num_batch_dims") for each in hints)


def write(call: Call, operands: Sequence[Value], is_partitioned: bool) -> Op:
    routine, types = call.routine, [each.type for each in operands]
    results = _result_types(routine, types, types[:1])
    assert results is not None
    is_tpu = routine.platform == "tpu"
    properties = {
        "api_version": "2 : i32" if is_tpu else "1 : i32",
        "backend_config": '""',
        "call_target_name": f'"{routine.target}"',
        **_placement(routine, types, results),
    }
    settings = [
        f"{name} = {write_plain(_code(value))}{' : ui8' * (type(value) is not bool)}"
        for name, value in sorted(call.settings.items())
    ]
    attributes: Attributes = () if is_tpu else (("mhlo.backend_config", f"{{{', '.join(settings)}}}"),)
    if is_partitioned and not is_tpu:
        attributes += _partitioning(_batch_rank(routine, types[0]), types, results)
    return Op(CUSTOM_CALL, operands, results, tuple(sorted(properties.items())), attributes)
