"""Keeping channel handles apart, and out of the way.

A handle only names a collective, yet it would keep equal ones from being merged. And a rule gives a new collective the
handle of one that it replaces, which may survive for another user. So handles that are unique are made equal while a
module is optimised, and dealt out again afterwards. Handles that the input shares, as JAX's does, stay as they are.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from congrue.engine.ir.attributes import REQUIRED, struct
from congrue.engine.ir.nodes import Op

CHANNEL = struct("stablehlo.channel_handle", handle=REQUIRED, type=REQUIRED).optional()

_HANDLE = re.compile(r"(?<=handle = )[1-9]\d*")
# These are paired by their handles.
_POINT_TO_POINT = ("stablehlo.send", "stablehlo.recv")


@contextmanager
def kept_apart(module: Op) -> Iterator[None]:
    """Make unique handles equal while the module is changed, and unique again afterwards."""
    everything = _handles(module)
    uses = Counter(everything.values())
    own = {op: handle for op, handle in everything.items() if uses[handle] == 1 and op.name not in _POINT_TO_POINT}
    stand_in = next(iter(own.values()), 0)
    for op in own:
        _set_handle(op, stand_in)
    yield
    if own:
        _deal(own, [op for op, handle in _handles(module).items() if handle == stand_in], count(max(uses) + 1))


def _deal(before: dict[Op, int], after: list[Op], fresh: Iterator[int]) -> None:
    """An op that survived gets its handle back; a new one gets that of the next op that did not, or a fresh one."""
    places, survivors = {op: place for place, op in enumerate(before)}, set(after)
    spare = [None if op in survivors else handle for op, handle in before.items()]
    place = 0
    for op in after:
        if op in before:
            handle, place = before[op], places[op] + 1
        elif place < len(spare) and (found := spare[place]):
            handle, spare[place], place = found, None, place + 1
        else:
            handle = next(fresh)
        _set_handle(op, handle)


def _handles(module: Op) -> dict[Op, int]:
    texts = ((op, op.get("channel_handle")) for op in module.walk() if op.name.startswith("stablehlo."))
    return {op: int(found[0]) for op, text in texts if text and (found := _HANDLE.search(text))}


def _set_handle(op: Op, handle: int) -> None:
    op.set("channel_handle", _HANDLE.sub(str(handle), op.get("channel_handle") or ""))
