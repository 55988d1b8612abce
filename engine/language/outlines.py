"""The outline of a pattern: its ops and repeated names, which is all that a search needs to know.

A pattern can only be read together with its file's helpers. Outlines are stored apart, so that a run imports the
helpers of just those rules whose ops it meets.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import count, product
from typing import Any, Literal, NamedTuple

from congrue.engine.language.patterns import Pattern
from congrue.engine.terms import Term

# Each commutative op doubles the length of a test, so those past this many are left to the rule's matcher.
MOST_ORDERS_TESTED = 4
DEEPEST_TESTED = 4


class Outline(NamedTuple):
    kind: Literal["op", "const", "variable", "star"]
    key: str = ""  # the `Term.key` that it asks for
    name: str = ""  # only where the pattern uses it twice
    is_commutative: bool = False
    operands: tuple[Outline, ...] = ()

    @classmethod
    def of(cls, pattern: Pattern) -> Outline:
        uses = Counter(each.name for each in pattern.walk() if each.kind != "star")

        def outline(part: Pattern) -> Outline:
            name = part.name if uses[part.name] > 1 else ""
            if part.op:
                return cls("op", part.op.name, name, part.op.commutative, tuple(map(outline, part.operands)))
            return (
                cls("const", "const", name)
                if part.key
                else cls("star" if part.kind == "star" else "variable", "", name)
            )

        return outline(pattern)

    @classmethod
    def from_json(cls, data: list[Any]) -> Outline:
        kind, key, name, is_commutative, operands = data
        return cls(kind, key, name, is_commutative, tuple(map(cls.from_json, operands)))

    def walk(self) -> Iterator[Outline]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @property
    def has_star(self) -> bool:
        return any(operand.kind == "star" for operand in self.operands)

    @property
    def depth(self) -> int:
        """In ops."""
        return 1 + max([operand.depth for operand in self.operands], default=0) if self.kind == "op" else 0

    def admits(self, keys: Sequence[str]) -> bool:
        """Whether an op could match if its operands have these keys."""
        wanted = [operand.key for operand in self.operands]
        if self.has_star:
            return all(not key or key in keys for key in wanted)
        orders = (keys, keys[::-1]) if self.is_commutative else (keys,)
        return len(wanted) == len(keys) and any(all(a in ("", b) for a, b in zip(wanted, order)) for order in orders)


type OperandTest = Callable[[tuple[Term, ...]], bool]


@cache
def operand_test(outline: Outline) -> OperandTest | None:
    """A quick test of an op's operands, which fails only where the pattern would. None if `admits` says as much.

    Most attempts at a match fail on the ops further down or on a repeated name, and a matcher is slow to start.
    """
    below = [each for operand in outline.operands for each in operand.walk()]
    if outline.has_star or not any(each.name or any(part.key for part in each.operands) for each in below):
        return None
    alternatives = []
    for parts in _placements(outline, "args", DEEPEST_TESTED, count()):
        conditions, places = [], dict[str, str]()
        for part, place in parts:
            if part.key:
                conditions.append(f"{place}.key == {part.key!r}")
                if part.operands and not part.has_star:
                    conditions.append(f"len({place}.args) == {len(part.operands)}")
            elif part.name and places.setdefault(part.name, place) != place:
                conditions.append(f"{place} is {places[part.name]}")
        alternatives.append(" and ".join(conditions) or "True")
    return eval(f"lambda args: {' or '.join(dict.fromkeys(alternatives))}", {"__builtins__": {"len": len}})


def _placements(outline: Outline, args: str, depth: int, orders: count[int]) -> list[list[tuple[Outline, str]]]:
    """For each order of the commutative operands: the parts under an op, each with the code for its place."""
    if not depth or outline.has_star or (outline.is_commutative and next(orders) >= MOST_ORDERS_TESTED):
        return [[]]
    inner = [_placements(operand, "{}.args", depth - 1, orders) for operand in outline.operands]
    places = [f"{args}[{position}]" for position in range(len(inner))]
    found = []
    for order in (places, places[::-1]) if outline.is_commutative and len(places) == 2 else (places,):
        for choice in product(*inner):
            parts = list(zip(outline.operands, order))
            found.append(
                parts + [(part, code.format(place)) for place, each in zip(order, choice) for part, code in each]
            )
    return found
