"""Affine loops, branches and accesses."""

import re
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import Any, NamedTuple

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.affine import canonicalization
from congrue.engine.dialects.affine.indices import results_of
from congrue.engine.dialects.affine.scopes import SCOPING
from congrue.engine.dialects.memref import atomics, dma, folding, loaded, stored
from congrue.engine.dialects.scf import iterate, reduce_in_parallel
from congrue.engine.dialects.vector import memory as vectors
from congrue.engine.heads import Head
from congrue.engine.ir.affine import MAP, AffineMap, parse_map
from congrue.engine.ir.attributes import Attribute, array, integer, list_of, read_plain, write_plain
from congrue.engine.ir.forms import need, need_one_result, need_regions, need_segments
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.segments import SEGMENT_SIZES
from congrue.engine.ir.types import I1, INDEX, Type
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import Effect
from congrue.engine.ops.interfaces import Branch, For, Terminator, Write

_SET = re.compile(r"affine_set\s*<([^:]*):\s*\((.*)\)\s*>", re.S)


class Constraints(NamedTuple):
    """An integer set: each result of the map is 0, or at least 0."""

    map: AffineMap
    equalities: tuple[bool, ...]

    def __repr__(self) -> str:
        variables = repr(self.map).removeprefix("affine_map<").partition(" -> ")[0]
        tests = (f"{each} {'==' if equal else '>='} 0" for each, equal in zip(self.map.results, self.equalities))
        return f"affine_set<{variables} : ({', '.join(tests)})>"


def _read_set(text: str) -> Constraints:
    if not (found := _SET.fullmatch(text)):
        raise ValueError(f"expected an integer set, found {text}")
    tests = [re.split(r"([<>=]=)", each) for each in found[2].split(",") if each.strip()]
    sides = [f"({right}) - ({left})" if sign == "<=" else f"({left}) - ({right})" for left, sign, right in tests]
    map = parse_map(f"affine_map<{found[1]} -> ({', '.join(sides)})>")
    return Constraints(map, tuple(sign == "==" for _, sign, _ in tests))


def _for(m: sem.Machine, head: Head, *operands: Any) -> list[Any]:
    (region,), (below, above, _) = m.regions, head.attrs["operandSegmentSizes"]
    lower = reduce(sem.maximum, results_of(m, head.attrs["lowerBoundMap"], operands[:below]))
    upper = reduce(sem.minimum, results_of(m, head.attrs["upperBoundMap"], operands[below : below + above]))
    span = (lower, upper, sem.Array.of(INDEX, head.attrs["step"]))
    initial = list(operands[below + above :])
    return iterate(m, [span], lambda indices, carried: m.call(region, indices + carried), initial)


def _identity(kind: str, type: Type) -> sem.Array:
    """MLIR starts a sum of floats from +0, although only -0 is neutral."""
    monoid = MONOIDS.get(f"arith.{kind}")
    value = 0.0 if kind == "addf" else monoid.neutral(type) if monoid else None
    if value is None or not type.is_static:
        raise sem.CannotRun(f"the reduction {kind} of {type} has no meaning")
    return sem.Array.full(type.element, type.shape, value)


def _parallel(m: sem.Machine, head: Head, *operands: sem.Array) -> list[Any]:
    def bounds(side: str, tightest: Any, given: Sequence[sem.Array]) -> list[sem.Array]:
        results = iter(results_of(m, head.attrs[f"{side}BoundsMap"], given))
        return [reduce(tightest, islice(results, size)) for size in head.attrs[f"{side}BoundsGroups"]]

    below, kinds = head.attrs["lowerBoundsMap"].dims + head.attrs["lowerBoundsMap"].symbols, head.attrs["reductions"]
    lower, upper = bounds("lower", sem.maximum, operands[:below]), bounds("upper", sem.minimum, operands[below:])
    spans = list(zip(lower, upper, (sem.Array.of(INDEX, each) for each in head.attrs["steps"])))
    reducers = [partial(m.compute, f"arith.{kind}") for kind in kinds]
    return reduce_in_parallel(m, head, spans, reducers, list(map(_identity, kinds, head.types)))


def _if(m: sem.Machine, head: Head, *operands: sem.Array) -> list[Any]:
    condition, holds = head.attrs["condition"], sem.Array.of(I1, 1)
    for value, is_equality in zip(results_of(m, condition.map, operands), condition.equalities):
        holds = holds & (value.eq(0) if is_equality else value >= 0)
    return m.branch(holds, *(partial(m.call, region) if region else list for region in m.regions))


def _load(m: sem.Machine, head: Head, buffer: sem.Buffer, *operands: sem.Array) -> sem.Array:
    return m.load(buffer, results_of(m, head.attrs["map"], operands))


def _store(m: sem.Machine, head: Head, value: sem.Array, buffer: sem.Buffer, *operands: sem.Array) -> None:
    m.store(buffer, value, results_of(m, head.attrs["map"], operands))


def _load_vector(m: sem.Machine, head: Head, buffer: sem.Buffer, *operands: sem.Array) -> sem.Array:
    return vectors.load(m, head, buffer, *results_of(m, head.attrs["map"], operands))


def _store_vector(m: sem.Machine, head: Head, value: sem.Array, buffer: sem.Buffer, *operands: sem.Array) -> None:
    vectors.store(m, head, value, buffer, *results_of(m, head.attrs["map"], operands))


def _elements(m: sem.Machine, head: Head, operands: Sequence[Any], *maps: str) -> Iterator[Any]:
    """For each map, a buffer with the indices that follow it; then the other operands."""
    at = 0
    for map in (head.attrs[name] for name in maps):
        end = at + 1 + map.dims + map.symbols
        yield dma.Element(operands[at], results_of(m, map, operands[at + 1 : end]), head.operand_types[at])
        at = end
    yield from operands[at:]


def _dma_start(m: sem.Machine, head: Head, *operands: Any) -> None:
    dma.start(m, *_elements(m, head, operands, *_DMA))


def _dma_wait(m: sem.Machine, head: Head, *operands: Any) -> None:
    dma.wait(m, next(_elements(m, head, operands, "tag_map")))


_DMA = dict.fromkeys(("src_map", "dst_map", "tag_map"), MAP)
_BOUNDS = {"lowerBoundMap": MAP, "upperBoundMap": MAP, "step": integer("index"), "operandSegmentSizes": array("i32")}
_GROUPS = Attribute(read_plain, lambda sizes: f"dense<{write_plain(sizes)}> : tensor<{len(sizes)}xi32>")
_BAND = {
    "lowerBoundsMap": MAP,
    "lowerBoundsGroups": _GROUPS,
    "upperBoundsMap": MAP,
    "upperBoundsGroups": _GROUPS,
    "steps": list_of(integer()),
    "reductions": list_of(atomics.KIND),
}
_CONDITION = {"condition": Attribute(_read_set, repr)}
_ACCESS = {"map": MAP, "alignment": integer().optional()}


def _define(name: str, arity: int, effect: Effect, **description: Any) -> None:
    define_fixed(f"affine.{name}", arity, effect, variadic=True, scoping=SCOPING, **description)


def _verify_for(op: Op) -> None:
    # Older releases have no segments. No table reads such a loop, so it passes through.
    if op.get(SEGMENT_SIZES) is not None:
        need(need_segments(op, 3)[2] == len(op.results), "an operand for each result")


def _verify_if(op: Op) -> None:
    need_regions(op, 2)


_define(
    "for",
    0,
    Effect.NESTED,
    attributes=_BOUNDS,
    interface=For("affine.yield", canonicalization.constant_range),
    verify=_verify_for,
    canonicalize=[canonicalization.absorb_bounds],
    meaning=_for,
)
_define(
    "if",
    0,
    Effect.NESTED,
    attributes=_CONDITION,
    interface=Branch("affine.yield", canonicalization.region_taken),
    verify=_verify_if,
    canonicalize=[canonicalization.absorb_condition],
    meaning=_if,
)
# It has no interface, so it keeps its place and nothing leaves its region.
_define("parallel", 0, Effect.WRITES, attributes=_BAND, meaning=_parallel)
_define(
    "load",
    1,
    Effect.READS,
    attributes=_ACCESS,
    verify=need_one_result,
    canonicalize=[canonicalization.absorb_indices, *folding.LOADING],
    work=loaded,
    meaning=_load,
)
_define(
    "store",
    2,
    Effect.WRITES,
    attributes=_ACCESS,
    interface=Write(1),
    canonicalize=[canonicalization.absorb_indices, *folding.STORING],
    work=stored,
    meaning=_store,
)
_define("prefetch", 1, Effect.WRITES, meaning=lambda *_: None)
_define("dma_start", 4, Effect.WRITES, attributes=_DMA, meaning=_dma_start)
_define("dma_wait", 2, Effect.WRITES, attributes={"tag_map": MAP}, meaning=_dma_wait)
_define("vector_load", 1, Effect.WRITES, attributes=_ACCESS, meaning=_load_vector)
_define("vector_store", 2, Effect.WRITES, attributes=_ACCESS, meaning=_store_vector)
define_fixed("affine.yield", 0, Effect.WRITES, interface=Terminator())
