"""The rules of one run, sorted by where they act and indexed by what they match."""

from collections.abc import Iterable, Iterator
from typing import Any

from congrue.engine.ir.attributes import freeze
from congrue.engine.language.rule import Outline, Rule


def keys_of(outline: Outline) -> Iterator[str]:
    """The ops that a pattern needs, its root first."""
    if outline[0] == "op":
        yield outline[2]
        for operand in outline[4:]:
            yield from keys_of(operand)


class Selection:
    def __init__(self, rules: Iterable[Rule] = (), folds: bool = False) -> None:
        self.folds = folds
        self._by_root: dict[str, list[Rule]] = {}
        # An op that a user's rule looks for must reach the e-graph, so the library's eager rules leave it be.
        self._wanted: set[str] = set()
        for rule in sorted(rules, key=lambda rule: (not rule.collapses, rule.file.is_built_in)):
            self._by_root.setdefault(rule.outline[2], []).append(rule)
            if not rule.file.is_built_in:
                self._wanted.update(keys_of(rule.outline))
        self.at_once: dict[tuple[Any, ...], list[Rule]] = {}
        self._in_egraph: dict[str, dict[Outline, list[Rule]]] = {}

    def _acts_at_once(self, rule: Rule) -> bool:
        return rule.collapses or (rule.is_eager and not (rule.file.is_built_in and rule.outline[2] in self._wanted))

    def index(self, signature: tuple[Any, ...]) -> list[Rule]:
        """The rules to try while encoding, for (key, whether the first two operands are one, operands' keys…)."""
        rules = self._by_root.get(signature[0], ())
        found = [rule for rule in rules if self._acts_at_once(rule) and _fits(rule.outline, signature)]
        self.at_once[signature] = found
        return found

    def in_egraph(self, key: str) -> dict[Outline, list[Rule]]:
        """The rules for one root op that egglog searches for, by pattern."""
        if key not in self._in_egraph:
            grouped = self._in_egraph[key] = {}
            for rule in self._by_root.get(key, ()):
                if not (rule.collapses and _is_flat(rule.outline)):
                    grouped.setdefault(freeze(rule.outline), []).append(rule)
        return self._in_egraph[key]


def _is_flat(outline: Outline) -> bool:
    """Whether merging classes can never make the pattern match where it did not."""
    return all(not operand[1] and (operand[0] != "op" or operand[2] == "const") for operand in outline[4:])


def _fits(outline: Outline, signature: tuple[Any, ...]) -> bool:
    _, same, *keys = signature
    operands = outline[4:]
    wanted = [operand[2] if operand[0] == "op" else None for operand in operands]
    if any(operand[0] == "star" for operand in operands):
        return all(key is None or key in keys for key in wanted)
    if len(wanted) != len(keys) or (len(keys) > 1 and operands[0][1] and operands[0][1] == operands[1][1] and not same):
        return False
    orders = (keys, keys[::-1]) if outline[3] else (keys,)
    return any(all(key is None or key == found for key, found in zip(wanted, order)) for order in orders)
