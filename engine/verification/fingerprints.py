"""Text that changes whenever the behaviour of some Python value may: its code, and all that the code can reach.

It errs towards giving up. Anything that may read the world outside, or that is not understood, has no fingerprint.
"""

import dataclasses
import dis
import functools
import sys
import sysconfig
import types
from enum import Enum
from typing import Any

from congrue.engine.ir.attributes import REQUIRED
from congrue.engine.ir.types import Type

_PLAIN = (str, bytes, bool, int, float, complex, range, type(None), type(...), Type)
_PURE_MODULES = frozenset(
    """bisect builtins cmath collections contextlib dataclasses enum fractions functools heapq itertools math operator
    re statistics string struct typing""".split()  # noqa: SIM905
)
_PURE_PACKAGES = frozenset({"congrue", "numpy", "ml_dtypes"})
# Even those modules can reach files, the environment or code through these names.
_IMPURE_NAMES = frozenset(
    """__builtins__ __import__ compile eval exec fromfile fromregex genfromtxt globals input load loadtxt memmap open
    random read_text""".split()  # noqa: SIM905
)
_CACHED = type(functools.cache(len))


class _Unstable(Exception):
    pass


def fingerprint(value: Any) -> str | None:
    try:
        return _spell(value, {})
    except _Unstable, RecursionError, ValueError:  # the last for a closure's cell that is still empty
        return None


def _spell(value: Any, seen: dict[int, tuple[int, Any]]) -> str:
    if type(value) in _PLAIN or value is REQUIRED:
        return repr(value)
    if id(value) in seen:
        return f"<{seen[id(value)][0]}>"
    seen[id(value)] = len(seen), value
    if type(value) in (set, frozenset):
        return f"{{{', '.join(sorted(_spell(each, dict(seen)) for each in value))}}}"
    parts = value if type(value) in (list, tuple) else _parts(value)
    return f"{type(value).__name__}[{', '.join(_spell(each, seen) for each in parts)}]"


def _parts(value: Any) -> list[Any]:
    """All that decides how the value behaves."""
    if type(value) is dict:
        return list(value.items())
    if isinstance(value, types.CodeType):
        shape = value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames, value.co_freevars
        return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, shape]
    if isinstance(value, types.FunctionType):
        return _function_parts(value)
    if isinstance(value, types.ModuleType):
        if _is_pure(value.__name__):
            return [value.__name__, getattr(value, "__version__", "")]
        _require(value.__name__.partition(".")[0] not in sys.stdlib_module_names)
        return [(name, each) for name, each in vars(value).items() if not name.startswith("__")]
    if type(value) is functools.partial:
        return [value.func, value.args, value.keywords]
    if type(value) is _CACHED:
        return [value.__wrapped__]
    if isinstance(value, types.BuiltinFunctionType):
        _require(value.__name__ not in _IMPURE_NAMES)
        return [value.__qualname__, value.__self__]
    if isinstance(value, type):
        _require(_is_pure(value.__module__) and value.__name__ not in _IMPURE_NAMES)
        return [value.__module__, value.__qualname__]
    if isinstance(value, tuple | Enum):
        return [type(value), *(value if isinstance(value, tuple) else [value.name])]
    if dataclasses.is_dataclass(value):
        return [type(value), *(getattr(value, each.name) for each in dataclasses.fields(value))]
    numpy: Any = sys.modules.get("numpy")
    if numpy and type(value) is numpy.ufunc and getattr(numpy, value.__name__, None) is value:
        return [str(value)]
    _require(numpy and (type(value) is numpy.ndarray or isinstance(value, numpy.generic)) and value.dtype != object)
    return [str(value.dtype), value.shape, value.tobytes()]


def _function_parts(function: types.FunctionType) -> list[Any]:
    code = function.__code__
    bound = [
        [cell.cell_contents for cell in function.__closure__ or ()],
        function.__defaults__,
        function.__kwdefaults__,
    ]
    module = function.__globals__.get("__name__", "")  # `functools.wraps` can disguise `__module__`
    if _is_pure(module):
        _require(code.co_name not in _IMPURE_NAMES)
        return [module, code.co_qualname, code.co_firstlineno, *bound]
    codes = _nested(code)
    names = sorted({name for each in codes for name in each.co_names})
    _require(_IMPURE_NAMES.isdisjoint(names))
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    return [code, *bound, vars(function), used, _imports(codes)]


def _imports(codes: list[types.CodeType]) -> list[str]:
    """The modules that this code imports. They must be pure, since any other may not have been loaded yet."""
    found = [step.argval for each in codes for step in dis.get_instructions(each) if step.opname == "IMPORT_NAME"]
    _require(all(map(_is_pure, found)))
    return found


def _nested(code: types.CodeType) -> list[types.CodeType]:
    return [code, *(inner for each in code.co_consts if isinstance(each, types.CodeType) for inner in _nested(each))]


def _is_pure(module: str) -> bool:
    """Congrue's own modules are covered by its installation stamp. A user's file may shadow a module of Python's."""
    top, *rest = module.removeprefix("_").split(".")
    if top in _PURE_PACKAGES:
        return _IMPURE_NAMES.isdisjoint(rest)
    file = getattr(sys.modules.get(module), "__file__", None)
    return top in _PURE_MODULES and (not file or file.startswith(sysconfig.get_config_var("installed_base")))


def _require(condition: object) -> None:
    if not condition:
        raise _Unstable
