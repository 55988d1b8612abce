"""Proves a rule for a type: every constant, flag and attribute at that type is tried, on every input or by Z3."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from congrue.engine.ir.constants import from_bits
from congrue.engine.ir.types import I1, Type, index_width, parse_type
from congrue.engine.terms import Term, postorder
from congrue.engine.verification.instance_search import QUICK, Search, SearchEnded, types_in
from congrue.engine.verification.instances import InstanceGenerator, Seeds
from congrue.engine.verification.verdicts import Status

# At an effort of 1.
VARIANTS = 300
SOLVER_CALLS = 6
# With two of a kind for casts. `index` is tried at both widths.
_PROOF_TYPES = (
    "i1", "i4", "i32", "f32", "i8", "index", "i64", "ui4", "ui32", "f64", "f8E5M2", "i2", "i2 i4", "i4 i8", "i8 i32",
    "i32 index", "f16 f32", "i8 f32",
)  # fmt: skip


def proved_types(search: Search) -> list[str]:
    """The types at which the rule is proved. Raises SearchEnded."""
    room, calls = max(VARIANTS * search.effort, 20), max(SOLVER_CALLS * search.effort, 2)
    proved, widest = [], 0
    for seeds, elements, generator, left in _typings(search) if search.is_enumerable else ():
        if room < 1:
            break
        with index_width(search.width(seeds)):
            sizes = [2**hole.width if isinstance(hole, Type) else len(hole) for hole in generator.holes.values()]
            bits = [each.type.width for each in postorder([left]) if each.key == "leaf"]
            count, solve = math.prod(sizes), sum(bits) > 12
            if count > (calls if solve else room):
                continue
            room, calls = room - count, calls - count * solve
            outcome = _exhaust(search, seeds, elements, generator.holes, types_in(left), solve)
            calls = 0 if solve and outcome is None else calls  # Z3 will not do better on the next type
            if outcome:
                proved.append(_label(types_in(left)))
                widest = max(widest, *(each.width for each in types_in(left)))
    # A proof for a bit or two says little about a rule that takes wider integers too.
    is_wide_enough = widest >= 4 or all(each.width <= widest for found in search.elements for each in found)
    return proved if is_wide_enough else []


def _typings(search: Search) -> Iterator[tuple[Seeds, tuple[Type, ...], InstanceGenerator, Term]]:
    """Scalar instances, one for each way to give it the types that programs use most."""
    seen, kinds = set(), set(map(_kinds, search.elements))
    for names in _PROOF_TYPES:
        elements = tuple(map(parse_type, names.split()))
        for attempt in range(2 * len(elements) ** 2 if _kinds(elements) in kinds else 0):
            seeds = {"index width": attempt % 2}
            grown = search.generate_term(seeds, {"elements": elements})
            if grown is None or not grown[0].is_enumerable:
                continue
            typing = types_in(grown[1])
            with index_width(search.width(seeds)):
                label = _label(typing)
            if label not in seen and all(not t.shape and t.is_ranked and t.element in (*elements, I1) for t in typing):
                seen.add(label)
                yield seeds, elements, *grown


def _exhaust(
    search: Search, seeds: Seeds, elements: tuple[Type, ...], holes: dict[str, Any], typing: list[Type], solve: bool
) -> bool | None:
    """Whether there are instances of these types if all are proved, or None if one is not."""
    effort = replace(QUICK, enumerated=0 if solve else 1 << 17, solving=0.25 * max(search.effort, 0.5) if solve else 0)
    options = [
        [from_bits(hole.element, bits) for bits in range(2**hole.width)] if isinstance(hole, Type) else hole
        for hole in holes.values()
    ]
    is_proved = False
    for values in itertools.product(*options):
        instance = search.grow(dict(seeds), {"elements": elements, **dict(zip(holes, values))})
        for claim in search.claims(instance) if instance else ():
            verdict, _ = claim.judge(effort, search.seed)
            if verdict.status is Status.REFUTED:
                raise SearchEnded(search.simplest(claim, effort, search.seed, seeds))
            search.inputs += verdict.inputs
            if types_in(claim.left) != typing or not (verdict.status is Status.PROVED or verdict.is_vacuous):
                return None
            is_proved = True
    return is_proved


def _kinds(typing: Iterable[Type]) -> tuple[str, ...]:
    return tuple(sorted(each.kind for each in {each.element for each in typing} - {I1})) or ("int",)


def _label(typing: list[Type]) -> str:
    names = [f"{each.width}-bit index" if each.is_index else each.element.text for each in typing]
    return " with ".join(dict.fromkeys([name for name in names if name != "i1"] or names))
