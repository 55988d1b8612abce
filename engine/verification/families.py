"""A declaration with `for` gives several rules, its cases, which get one verdict together."""

from collections.abc import Iterable
from typing import Any

from congrue.engine.language.rule import Rule


def by_name(rules: Iterable[Rule]) -> list[list[Rule]]:
    """The cases of each declaration."""
    families: dict[Any, list[Rule]] = {}
    for rule in rules:
        families.setdefault((rule.file, rule.name), []).append(rule)
    return list(families.values())
