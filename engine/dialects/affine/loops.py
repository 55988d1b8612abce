"""Affine loops, branches and accesses. `engine.skeleton` simplifies them."""

import re
from functools import partial, reduce
from typing import Any, NamedTuple

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.affine.indices import results_of
from congrue.engine.dialects.memref import loaded, stored
from congrue.engine.dialects.scf import iterate
from congrue.engine.heads import Head
from congrue.engine.ir.affine import MAP, AffineMap, parse_map
from congrue.engine.ir.attributes import Attribute, array, integer
from congrue.engine.ir.types import I1, INDEX
from congrue.engine.ops import Effect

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


def _if(m: sem.Machine, head: Head, *operands: sem.Array) -> list[Any]:
    condition, holds = head.attrs["condition"], sem.Array.of(I1, 1)
    for value, is_equality in zip(results_of(m, condition.map, operands), condition.equalities):
        holds = holds & (value.eq(0) if is_equality else value >= 0)
    return m.branch(holds, *(partial(m.call, region) if region else list for region in m.regions))


def _load(m: sem.Machine, head: Head, buffer: sem.Buffer, *operands: sem.Array) -> sem.Array:
    return m.load(buffer, results_of(m, head.attrs["map"], operands))


def _store(m: sem.Machine, head: Head, value: sem.Array, buffer: sem.Buffer, *operands: sem.Array) -> None:
    m.store(buffer, value, results_of(m, head.attrs["map"], operands))


_BOUNDS = {"lowerBoundMap": MAP, "upperBoundMap": MAP, "step": integer("index"), "operandSegmentSizes": array("i32")}
_CONDITION = {"condition": Attribute(_read_set, repr)}
_ACCESS = {"map": MAP, "alignment": integer().optional()}

define_fixed("affine.for", 0, Effect.NESTED, variadic=True, open_regions=True, attributes=_BOUNDS, meaning=_for)
define_fixed("affine.if", 0, Effect.NESTED, variadic=True, open_regions=True, attributes=_CONDITION, meaning=_if)
define_fixed("affine.yield", 0, Effect.WRITES, variadic=True)
define_fixed("affine.load", 1, Effect.READS, variadic=True, attributes=_ACCESS, work=loaded, meaning=_load)
define_fixed("affine.store", 2, Effect.WRITES, variadic=True, attributes=_ACCESS, work=stored, meaning=_store)
