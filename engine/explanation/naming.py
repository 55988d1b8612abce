"""Names for the terms that an explanation does not spell out: `%arg0` for a function's argument, else `v0`, `v1`, …"""

import re
from collections.abc import Iterable
from itertools import count

from congrue.engine.enodes import Leaf
from congrue.engine.language.notation import spell
from congrue.engine.ops import elements
from congrue.engine.rewriting.batch import Batch
from congrue.engine.terms import Term, postorder

MOST_SPELLED_ELEMENTS = 32

_EMPTY_FIELD = re.compile(r"\b\w+=\(\), ")
_TYPED_CONSTANT = re.compile(r"const\([^()]*\): [^,()]+")


def argument_names(batch: Batch) -> dict[Term, str]:
    """As MLIR's printer numbers them."""
    bodies = (region for unit in batch.units for region in unit.regions)
    entries = [body[0] for body in bodies if any(op.name == "func.return" for block in body for op in block.ops[-1:])]
    names = {value: f"%arg{place}" for block in entries for place, value in enumerate(block.arguments)}
    return {node: names[node.value] for node in batch.builder.nodes if type(node) is Leaf and node.value in names}


def written(term: Term, names: dict[Term, str]) -> str:
    """As `spell` has it, less empty fields and, beside a named value, the type of a constant that has the term's."""
    arrays = {each: brief for each in postorder([term], names.__contains__) if (brief := _brief(each))}
    text, own = _EMPTY_FIELD.sub("", spell(term, names | arrays)), f": {term.type}"
    if not names or not term.args:
        return text
    return _TYPED_CONSTANT.sub(lambda found: found[0].removesuffix(own), text)


def outline(term: Term) -> str:
    """One op, without its operands or its type."""
    if type(term) is Leaf:
        return f"{term.value.op.name}(…)" if term.value.op else "block argument"
    text = _brief(term) or _EMPTY_FIELD.sub("", spell(term, dict.fromkeys(term.args, "_")))
    return text if term.constant else text.removesuffix(f": {term.type}")


def _brief(term: Term) -> str | None:
    """For a constant whose elements are too many to be worth formatting."""
    is_long = term.constant and term.constant.bits is None and elements(term.type) > MOST_SPELLED_ELEMENTS
    return f"const([…]): {term.type}" if is_long else None


def parts_within(term: Term, most: int) -> list[Term] | None:
    """Every part of a term written out as a tree, unless there are more than `most`."""
    parts = [term]
    for part in parts:
        parts += part.args
        if len(parts) > most:
            return None
    return parts


class Namer:
    def __init__(self, batch: Batch, numbers: count[int] | None = None) -> None:
        self._names = argument_names(batch)
        self._numbers = numbers or count()
        self._undefined: list[Term] = []

    def __call__(self, terms: Iterable[Term], most: int) -> dict[Term, str]:
        """The names with which to spell these terms: one with at most `most` parts needs them only for its leaves."""
        names = {}
        for term in terms:
            parts = parts_within(term, most)
            for named in [term] if parts is None else (part for part in parts if part.key == "leaf"):
                if named not in self._names:
                    self._names[named] = f"v{next(self._numbers)}"
                    self._undefined.append(named)
                names[named] = self._names[named]
        return names

    def definitions(self) -> dict[str, str]:
        """For the names that are new since the last call."""
        terms, self._undefined = self._undefined, []
        return {self._names[term]: f"{outline(term)}: {term.type}" for term in terms}
