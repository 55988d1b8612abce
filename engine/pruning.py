"""Where a search is cut short for the sake of time, it says so here, so that the run is not called saturated."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_counts: ContextVar[Counter[str] | None] = ContextVar("prunings", default=None)


def pruned(what: str) -> None:
    """`what` completes the phrase "left out …" in `--stats`."""
    if (counts := _counts.get()) is not None:
        counts[what] += 1


@contextmanager
def counting_prunings(counts: Counter[str]) -> Iterator[None]:
    token = _counts.set(counts)
    try:
        yield
    finally:
        _counts.reset(token)
