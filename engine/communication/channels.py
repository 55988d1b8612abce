"""Keeping channel handles apart.

A rule gives a new collective the handle of one that it replaces. That one may survive for another user, or be
replaced twice, so handles that were unique in the input are made unique again afterwards.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from congrue.engine.ir.attributes import REQUIRED, struct
from congrue.engine.ir.nodes import Op

CHANNEL = struct("stablehlo.channel_handle", handle=REQUIRED, type=REQUIRED).optional()


@contextmanager
def kept_apart(module: Op) -> Iterator[None]:
    """Around a change to the module."""
    before = Counter(handle for _, handle in _handles(module))
    yield
    fresh, taken = max(before, default=0), set()
    for op, handle in _handles(module) if before else ():
        if handle in taken and before[handle] == 1:
            fresh += 1
            op.set("channel_handle", CHANNEL.write(CHANNEL.read(op.get("channel_handle") or "").replace(handle=fresh)))
        taken.add(handle)


def _handles(module: Op) -> Iterator[tuple[Op, int]]:
    for op in module.walk():
        text = op.get("channel_handle") if op.name.startswith("stablehlo.") else None
        if text and text.startswith("#stablehlo.channel_handle<") and (handle := CHANNEL.read(text).handle) > 0:
            yield op, handle
