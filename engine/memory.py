"""Keeps a long-lived process flat in memory: what one run remembers goes when it ends."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, cast

# Python collects cycles by the count of objects, and the IR of a large weight is very few of them.
CHARACTERS_BETWEEN_COLLECTIONS = 16_000_000

_clearers: list[Callable[[], None]] = []
_characters_read = 0
_is_running = ContextVar("is_running", default=False)


def cached_for_run[Function: Callable[..., Any]](most: int, typed: bool = False) -> Callable[[Function], Function]:
    """An `lru_cache` for what may hold a program's types, constants or ops, whose size no count of entries bounds."""

    def decorate(function: Function) -> Function:
        cached = lru_cache(most, typed)(function)
        clear_after_run(cached.cache_clear)
        return cast(Function, cached)

    return decorate


def clear_after_run(clear: Callable[[], None]) -> None:
    _clearers.append(clear)


def note_read(characters: int) -> None:
    global _characters_read
    _characters_read += characters


@contextmanager
def one_run() -> Iterator[None]:
    """Around an optimisation, a check, or the like. A run in another thread only has to work things out again."""
    global _characters_read
    is_outermost = not _is_running.get()
    token = _is_running.set(True)
    try:
        yield
    finally:
        _is_running.reset(token)
        is_heavy = _characters_read > CHARACTERS_BETWEEN_COLLECTIONS
        for clear in _clearers if is_outermost or is_heavy else ():
            clear()
        if is_heavy and gc.isenabled():
            _characters_read = 0
            gc.collect()
