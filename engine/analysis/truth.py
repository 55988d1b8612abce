"""Truth tables for StableHLO's logic on a few booleans, which know how comparisons of one value bear on each other."""

import math
import operator
from collections.abc import Iterator
from itertools import combinations, product

from congrue.engine.analysis.uses import users_of
from congrue.engine.dialects.stablehlo.elementwise import is_natural_order
from congrue.engine.enodes import original
from congrue.engine.ops import require
from congrue.engine.terms import Term, constant, postorder, term

MOST_OPS = 12
MOST_CASES = 512
_COMPARE, _NOT, _SELECT = "stablehlo.compare", "stablehlo.not", "stablehlo.select"
_GATES = {"stablehlo.and": operator.and_, "stablehlo.or": operator.or_, "stablehlo.xor": operator.xor}
_TESTS = {name: getattr(operator, name.lower()) for name in ("EQ", "NE", "LT", "LE", "GT", "GE")}

type Subject = tuple[Term, ...]  # what a case gives a value: a boolean, a number, or the difference of two numbers


def _number(x: Term) -> float | None:
    """That of a splat. A true `i1` reads as -1, so booleans have none."""
    value = x.constant.value if x.constant and (x.type.is_float or (x.type.is_integer and not x.type.is_bool)) else None
    return None if value != value else value


def _is_ordered(x: Term) -> bool:
    if x.key != _COMPARE or not (x.args[0].type.is_float or x.args[0].type.is_integer):
        return False
    return is_natural_order(x.attrs["compare_type"], x.args[0].type)


class _Table:
    """Each term's values in all cases, as the bits of a number. Some of the cases may be impossible."""

    def __init__(self, roots: list[Term]) -> None:
        self.type, opened = roots[0].type, list(roots)
        self.gates: list[Term] = []
        for x in opened:
            is_gate = x.key in (*_GATES, _NOT, _SELECT) and all(each.type is self.type for each in x.args)
            if is_gate and len(self.gates) < MOST_OPS:
                self.gates.append(x)
                opened += [each for each in dict.fromkeys(x.args) if each not in opened]
        self.edges: dict[Subject, set[float]] = {}  # the numbers that each subject is compared with
        sides = {x: self._sides(x) for x in opened if x not in self.gates}
        values = [self._values(subject) for subject in self.edges]
        require(math.prod(map(len, values)) <= MOST_CASES, "there are too many cases")
        self.cases = [dict(zip(self.edges, each)) for each in product(*values)]
        self.full = (1 << len(self.cases)) - 1
        self.bits = {
            x: self._tested(x.attrs["comparison_direction"] if _is_ordered(x) else "GT", *each)
            for x, each in sides.items()
        }
        self.bits |= {
            x: self.full * bool(x.constant.value) for x in sides if x.constant and x.constant.bits is not None
        }
        self.sides = sides
        for x in postorder(roots, lambda each: each not in self.gates):
            first, *rest = [self.bits[each] for each in x.args]
            if x.key in _GATES:
                self.bits[x] = _GATES[x.key](first, *rest)
            else:
                self.bits[x] = first & rest[0] | ~first & rest[1] if rest else self.full & ~first

    def _sides(self, x: Term) -> tuple[Subject, float, bool]:
        """A subject, what it is compared with, and whether that stands on the left."""
        subject: Subject = (original(x),)
        edge, is_mirrored = 0.0, False
        if _is_ordered(x):
            a, b = map(original, x.args)
            is_mirrored = _number(b) is None and (_number(a) is not None or (b, a) in self.edges)
            a, b = (b, a) if is_mirrored else (a, b)
            subject, edge = ((a, b), 0.0) if (number := _number(b)) is None else ((a,), number)
        self.edges.setdefault(subject, set()).add(edge)
        return subject, edge, is_mirrored

    def _values(self, subject: Subject) -> list[float]:
        """Places among its edges, which are at the odd ones."""
        if len(subject) == 1 and subject[0].type.is_bool:
            return [1, 2]
        return [*range(2 * len(self.edges[subject]) + 1), *[math.nan] * subject[0].type.is_float]

    def _tested(self, direction: str, subject: Subject, edge: float, is_mirrored: bool) -> int:
        place, test = 2 * sorted(self.edges[subject]).index(edge) + 1, _TESTS[direction]
        pairs = [(place, each[subject]) if is_mirrored else (each[subject], place) for each in self.cases]
        return sum(test(*pair) << at for at, pair in enumerate(pairs))

    def ops(self, *terms: Term) -> float:
        """That stay for the sake of these. Several users share one."""
        below = postorder(terms, lambda each: each not in self.bits)
        return sum(1 / (len(users_of(x)) or 1) for x in below if x in self.gates or _is_ordered(x))

    def candidates(self, wanted: int, care: int, without: Term) -> Iterator[tuple[float, Term]]:
        """The terms of at most one new op that have the wanted bits in the cases that count."""

        def fits(bits: int) -> bool:
            return not (bits ^ wanted) & care

        known = {x: bits for x, bits in self.bits.items() if x is not without}
        yield from ((0, constant(self.type, bit, "stablehlo.constant")) for bit in (0, 1) if fits(self.full * bit))
        yield from ((self.ops(x), x) for x, bits in known.items() if fits(bits))
        yield from ((1 + self.ops(x), term(_NOT, x)) for x, bits in known.items() if fits(~bits))
        for x, direction in product(filter(_is_ordered, self.sides), _TESTS):
            if fits(self._tested(direction, *self.sides[x])):
                yield 1, term(_COMPARE, *x.args, **{**x.attrs, "comparison_direction": direction})
        for (a, b), (name, gate) in product(combinations(known, 2), _GATES.items()):
            if fits(gate(known[a], known[b])):
                yield 1 + self.ops(a, b), term(name, a, b)


def simpler_logic(x: Term, given: Term | None = None, holds: bool = True) -> Term | None:
    """A boolean of fewer ops that equals x; with another one `given`, only wherever that is as `holds` says."""
    require(x.type.is_bool and x.type.is_static and (given or x).type is x.type, "the types differ")
    table = _Table(list(dict.fromkeys([x, given or x])))
    care = table.full if given is None else table.bits[given] ^ (0 if holds else table.full)
    ops, found = min(table.candidates(table.bits[x], care, x), key=lambda each: each[0], default=(math.inf, None))
    return found if found and (ops < table.ops(x) or found.constant) else None
