"""Delta debugging: edits are tried many at a time, then fewer, until no single one keeps the fault."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, cycle, islice
from typing import NamedTuple

from congrue.engine.errors import InputError
from congrue.engine.ir.nodes import Module
from congrue.engine.ir.parser import parse
from congrue.engine.reduction import details, structure
from congrue.engine.reduction.drafts import Draft

# Says for each of some programs, in generic form, whether it has the fault. Some of them are not valid. The answers
# are read only up to the first yes, so a generator saves work.
type Test = Callable[[Sequence[str]], Iterable[bool]]
type Kind = Callable[[Draft], Iterator[structure.Edit]]

BATCH = 12
# The most drastic first, with whether several edits of the kind can be made at once.
_KINDS: tuple[tuple[Kind, bool], ...] = (
    (structure.unused_symbols, True),
    (structure.early_returns, False),
    (structure.results, True),
    (structure.ops, True),
    (structure.unused_arguments, True),
    (structure.calls, False),
    (structure.branches, False),
    (structure.regions, False),
    (structure.carried_values, True),
    (structure.bypasses, False),
    (details.attributes, True),
    (details.splats, True),
    (details.shapes, False),
    (details.numbers, False),
)


class Shrunk(NamedTuple):
    text: str  # in generic form
    tried: int
    is_minimal: bool  # no single edit keeps the fault; otherwise the time ran out


def shrink(
    module: Module, test: Test, time_limit: float = math.inf, progress: Callable[[Module], None] = lambda _: None
) -> Shrunk:
    """The smallest program that was found to pass the test, as `module` is taken to."""
    search = _Search(module, test, time.monotonic() + time_limit, progress)
    # What an edit leaves unused goes with it at first. A fault may need such an op, so the last rounds keep it.
    for sweeps in (True, False):
        search.sweeps = sweeps
        idle, kinds = 0, cycle(_KINDS)
        while idle < len(_KINDS) and not search.is_late:
            idle = 0 if search.apply(*next(kinds)) else idle + 1
    return Shrunk(search.text, search.tried, not search.is_late)


class _Search:
    def __init__(self, module: Module, test: Test, deadline: float, progress: Callable[[Module], None]) -> None:
        self._test, self._deadline, self._progress = test, deadline, progress
        self.text, self.tried, self.is_late = Draft(module).text(), 0, False
        self._module, self._seen = module, {hash(self.text)}
        self.sweeps = True

    def apply(self, kind: Kind, is_combined: bool) -> bool:
        """Whether any edits of this kind were kept."""
        before, start = self.text, 0
        width = sum(1 for _ in kind(Draft(self._module))) if is_combined else 1
        while width and not self.is_late:
            # The edits that were kept are gone from the list, so the search goes on from where they stood.
            if (kept := self._first_kept(kind, start, width)) is not None:
                start = kept
            else:
                start, width = 0, width // 2
        return self.text is not before

    def _first_kept(self, kind: Kind, start: int, width: int) -> int | None:
        for batch in batched(self._candidates(kind, start, width), BATCH, strict=False):
            for (place, text, module), is_kept in zip(batch, self._test([text for _, text, _ in batch])):
                self._seen.add(hash(text))
                self.tried += 1
                if is_kept:
                    self.text, self._module = text, module
                    self._progress(module)
                    return place
                if self._check_clock():
                    return None
        return None

    def _candidates(self, kind: Kind, start: int, width: int) -> Iterator[tuple[int, str, Module]]:
        offered = set()
        for place in range(start, sum(1 for _ in kind(Draft(self._module))), width):
            if self._check_clock():
                return
            draft = Draft(self._module)
            for edit in list(islice(kind(draft), place, place + width)):
                edit()
            if hash(text := draft.text(self.sweeps)) in self._seen or hash(text) in offered:
                continue
            offered.add(hash(text))
            try:
                yield place, text, parse(text)
            except InputError:
                self._seen.add(hash(text))

    def _check_clock(self) -> bool:
        self.is_late = time.monotonic() > self._deadline
        return self.is_late
