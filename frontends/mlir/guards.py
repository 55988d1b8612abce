"""Refusing input that is past the limits before a converter spends time on it, or overflows its stack."""

import re
from itertools import accumulate

from congrue.engine.ir import limits
from congrue.mlir import edits

_PAIRS = ("()", "[]", "{}", "<>")
_STEP = 2**24


def check_size(text: str, file: str) -> None:
    if len(text) > limits.MAX_CHARACTERS:
        raise limits.LimitError(f"the input is over {limits.MAX_CHARACTERS:,} characters long", file)
    if len(text) > 4 * limits.MAX_OPS and text.count("\n") > limits.MAX_OPS:
        for count, found in enumerate(re.finditer(r'\n[ \t]*[%"a-z]', text)):
            if count == limits.MAX_OPS:
                raise limits.LimitError.at(f"the input has over {limits.MAX_OPS:,} ops", file, text, found.end() - 1)


def check_nesting(text: str, file: str) -> None:
    """A rough count in bulk clears nearly every input. Only what it suspects is read token by token."""
    others = bytes(set(range(256)) - set(b"()[]{}<>"))
    steps = (text[start : start + _STEP].encode(errors="replace") for start in range(0, len(text), _STEP))
    marks = b"".join(step.replace(b"->", b"").translate(None, others) for step in steps)
    for pair in _PAIRS:
        brackets = marks.translate(None, bytes(set(range(256)) - set(pair.encode()))).replace(pair.encode(), b"")
        if max(accumulate(1 if mark == ord(pair[0]) else -1 for mark in brackets), default=0) >= limits.MAX_NESTING:
            _check_pair(text, file, pair)


def _check_pair(text: str, file: str, pair: str) -> None:
    depth = 0
    for found in edits.find(rf"->|[<>]=|[{re.escape(pair)}]", text):
        depth += (found[0] == pair[0]) - (found[0] == pair[1])
        if depth > limits.MAX_NESTING + 1:  # the module around everything is not counted
            raise limits.LimitError.at(f"nested more than {limits.MAX_NESTING} deep", file, text, found.start())
