"""The older spellings of `shard`: the released `mesh` dialect, and its draft, in which axes are a set."""

import re

from congrue.engine.ir.attributes import DYNAMIC, array, read_plain
from congrue.engine.ir.nodes import Attributes, Op
from congrue.mlir import edits
from congrue.mlir.document import Spelling

DRAFT_COLLECTIVES = ("mesh.all_reduce", "mesh.all_gather", "mesh.reduce_scatter")

_ALIKE = (
    "all_gather all_reduce all_slice all_to_all reduce_scatter broadcast gather scatter reduce send recv shift"
    " process_multi_index process_linear_index"
)
_OPS = {f"mesh.{name}": f"shard.{name}" for name in _ALIKE.split()} | {"mesh.mesh_shape": "shard.grid_shape"}
_KEYS = {"mesh": "grid", "mesh_axes": "grid_axes"}
_OPS_BACK, _KEYS_BACK = ({new: old for old, new in table.items()} for table in (_OPS, _KEYS))
_HIGHEST_RANK = 2**15  # an axis is an i16


def detect(text: str, spelling: Spelling) -> None:
    if not any(edits.find(r'(?<![\w.])"?mesh\.(?:mesh|cluster)\b', text, "mesh.")):
        return
    ranked = edits.occurs(r'mesh\.cluster\s[^(]*\(\s*rank\b|"mesh\.cluster"[^\n]*\brank\b', text)
    released = edits.occurs(r"mesh\.\w+\s+%\S+\s+on\b", text)
    spelling.grid_dialect = "draft" if ranked and not released else "mesh"


def to_shard(op: Op, spelling: Spelling) -> None:
    """Raises ValueError for an attribute that makes no sense."""
    pairs = dict(op.properties) | {key: text for key, text in op.attributes if "." not in key}
    if op.name in ("mesh.mesh", "mesh.cluster"):
        symbol = pairs.get("sym_name", "")
        spelling.grids[symbol] = op.name, tuple(sorted(pairs.items()))
        if "rank" in pairs:
            pairs["shape"] = _shape(pairs.pop("rank"), pairs.pop("dim_sizes", "[]"))
        op.name = "shard.grid"
    elif op.name in _OPS:
        pairs = {_KEYS.get(key, key): text for key, text in pairs.items()}
        if "reduction" in pairs:
            spelling.bare_reduction |= pairs["reduction"].startswith("#mesh<")
            pairs["reduction"] = f"#shard<partial {_last_word(pairs['reduction'])}>"
        if spelling.grid_dialect == "draft":
            if "grid_axes" in pairs:
                pairs["grid_axes"] = array("i16").write(tuple(sorted(set(_integers(pairs["grid_axes"])))))
            for key in pairs.keys() & {"gather_axis", "scatter_axis"}:
                pairs[key] = f"{read_plain(pairs[key])} : index"
        op.name = _OPS[op.name]
    else:
        return
    op.properties = _without_defaults(pairs)
    op.attributes = tuple(pair for pair in op.attributes if "." in pair[0])


def from_shard(op: Op, spelling: Spelling, generic: bool) -> None:
    if op.name == "shard.grid":
        op.name, original = spelling.grids.get(op.get("sym_name") or "", ("mesh.mesh", op.properties))
        # In generic form only `rank` marks the draft, so a released cluster gives its `shape` there.
        if not generic or spelling.grid_dialect == "draft":
            op.properties = original
    elif op.name in _OPS_BACK:
        pairs = {_KEYS_BACK.get(key, key): text for key, text in _without_defaults(dict(op.properties))}
        if "reduction" in pairs:
            form = "#mesh<partial {}>" if spelling.bare_reduction else "#mesh.partial<{}>"
            pairs["reduction"] = form.format(_last_word(pairs["reduction"]))
        op.name, op.properties = _OPS_BACK[op.name], tuple(sorted(pairs.items()))


def _without_defaults(pairs: dict[str, str]) -> Attributes:
    defaults = (("grid_axes", "array<i16>"), ("reduction", "#shard<partial sum>"))
    return tuple(sorted(pair for pair in pairs.items() if pair not in defaults))


def _last_word(text: str) -> str:
    return ["", *re.findall(r"\w+", text)][-1]


def _integers(text: str) -> tuple[int, ...]:
    values = read_plain(text)
    if not isinstance(values, tuple) or not all(isinstance(value, int) for value in values):
        raise ValueError(f"expected an array of integers, found {text}")
    return values


def _shape(rank: str, sizes: str) -> str:
    """A size that is 0 or missing is dynamic."""
    count, given = read_plain(rank), _integers(sizes)
    if not isinstance(count, int) or not max(1, len(given)) <= count <= _HIGHEST_RANK:
        raise ValueError(f"a mesh of rank {count} cannot have the sizes {list(given)}")
    return array().write(tuple(size or DYNAMIC for size in given + (0,) * (count - len(given))))
