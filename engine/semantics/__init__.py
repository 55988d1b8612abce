"""The values, primitives and interpreter that every op's meaning is written over.

A dialect table imports this package and names things through it (`semantics.where(…)`). Each name is loaded on
first use, so a table costs no import of NumPy until one of its meanings runs.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from congrue.engine.semantics.accuracy import is_accurate  # noqa: F401
    from congrue.engine.semantics.arrays import *  # noqa: F403
    from congrue.engine.semantics.buffers import *  # noqa: F403
    from congrue.engine.semantics.caller_memory import *  # noqa: F403
    from congrue.engine.semantics.derived import *  # noqa: F403
    from congrue.engine.semantics.interpreter import *  # noqa: F403
    from congrue.engine.semantics.memory_access import *  # noqa: F403
    from congrue.engine.semantics.outcomes import *  # noqa: F403
    from congrue.engine.semantics.runner_prints import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        modules = (
            "arrays",
            "derived",
            "outcomes",
            "buffers",
            "caller_memory",
            "memory_access",
            "runner_prints",
            "interpreter",
            "accuracy",
        )
        if not name.startswith("_") and not find_spec(f"{__name__}.{name}"):
            for each in modules:
                found = vars(import_module(f"{__name__}.{each}"))
                if name in found:
                    return globals().setdefault(name, found[name])
        raise AttributeError(name)


class CannotRun(Exception):
    """The interpreter has no way to go on; this says nothing about the program's behaviour."""


class TooHard(CannotRun):
    """Z3 has given up on a question. It may well answer the same one about narrower integers."""


class TooLarge(CannotRun):
    """The same ops may well run on smaller inputs."""
