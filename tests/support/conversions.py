"""Many tests have the same text converted, and starting a converter costs more than most of them do."""

import sys
from types import SimpleNamespace

from congrue.mlir.converter import Converter
from support import LLVM

_LONGEST = 20_000  # characters
_start = Converter.start
_outcomes = {}


def start_once(converter, pieces, flags=()):
    """Stands in for `Converter.start`. Only installed tools are remembered, since a test may rewrite its own."""
    is_installed = converter.command[0].startswith((sys.prefix, str(LLVM)))
    if not is_installed or sum(map(len, pieces)) > _LONGEST:
        return _start(converter, pieces, flags)
    key = converter, "".join(pieces), *flags
    run = None if key in _outcomes else _start(converter, pieces, flags)
    return SimpleNamespace(finish=lambda: _outcomes.setdefault(key, run.finish()) if run else _outcomes[key])
