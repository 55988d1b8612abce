"""The decorator, and the function that it gives."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import partial, update_wrapper, wraps
from os import PathLike
from types import MethodType
from typing import TYPE_CHECKING, Any, overload

import jax

from congrue import optimizing
from congrue.engine.errors import did_you_mean
from congrue.engine.options import Options
from congrue.engine.permissions import permissions
from congrue.jax.lowering import Platforms
from congrue.jax.staging import Staged

if TYPE_CHECKING:
    from congrue.optimizing import RuleSource
    from congrue.results import Result

LEAST_NODES = 1000

_EMPTY_MODULE = '"builtin.module"() ({\n^bb0:\n}) : () -> ()\n'
_JIT_OPTIONS = [name for name in inspect.signature(jax.jit).parameters if name not in ("fun", "inline")]
_SET_OTHERWISE = ("allow", "folds", "skeleton", "fusion", "widening")
_SEARCH_OPTIONS = [each.name for each in fields(Options) if each.name not in _SET_OTHERWISE]
_OTHER_OPTIONS = ["default_rules", "disable", "trust_rules", "seed"]


@overload
def optimize(function: Callable[..., Any], /, **options: Any) -> Optimized: ...
@overload
def optimize(**options: Any) -> Callable[[Callable[..., Any]], Optimized]: ...
def optimize(
    function: Callable[..., Any] | None = None,
    /,
    *,
    rules: RuleSource | Iterable[RuleSource] = (),
    allow: str | Iterable[str] = (),
    fast_math: bool = False,
    check: bool = False,
    **options: Any,
) -> Any:
    """Like `jax.jit`, but the StableHLO of the function, of its derivatives and of its batched forms is rewritten.

    `rules`, `allow`, `fast_math` and `check` are those of `congrue.optimize`. The other options are its own too
    (`disable`, `cost`, `time_limit`, …) or those of `jax.jit` (`static_argnums`, `donate_argnums`, …).
    `check` also compares each call's results with those of `jax.jit`.
    """
    known = [*_JIT_OPTIONS, *_SEARCH_OPTIONS, *_OTHER_OPTIONS, "rules", "allow", "fast_math", "check"]
    for name in options:
        if name not in known:
            raise TypeError(f"congrue.jax.optimize has no option '{name}'{did_you_mean(name, known)}")
    Options(**{name: value for name, value in options.items() if name in _SEARCH_OPTIONS})  # refuses bad values now
    for_jit = {name: options.pop(name) for name in _JIT_OPTIONS if name in options}
    if not isinstance(rules, str | PathLike) and iter(rules) is rules:
        rules = list(rules)  # they are read once for each shape
    settings = {"rules": rules, "allow": permissions(allow, fast_math), "check": check, **options}
    decorate = partial(Optimized, settings=settings, for_jit=for_jit)
    return decorate if function is None else decorate(function)


class Optimized:
    """A function that is rewritten and compiled once for each set of shapes, types and static arguments."""

    def __init__(self, function: Callable[..., Any], settings: dict[str, Any], for_jit: dict[str, Any]) -> None:
        if not callable(function):
            raise TypeError(f"congrue.jax.optimize takes a function, not {type(function).__name__}")
        update_wrapper(self, function, updated=())
        self._function, self._settings, self._for_jit = function, settings, for_jit
        self._name = str(getattr(function, "__name__", type(function).__name__))
        self.clear_cache()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Optimized, (self._function, self._settings, self._for_jit)

    def __repr__(self) -> str:
        return f"<optimized {self._name}>"

    @property
    def results(self) -> list[Result]:
        """One for each program rewritten so far, the latest last: each shape, derivative and batched form."""
        return list(self._rewriter.lowered.values())

    @property
    def result(self) -> Result | None:
        """That of the program rewritten last, or None before the first call."""
        return next(reversed(self._rewriter.lowered.values()), None)

    def result_for(self, /, *args: Any, **kwargs: Any) -> Result:
        """The result for these arguments, which may be `jax.ShapeDtypeStruct`s. Nothing is compiled or run."""
        apart = replace(self._rewriter, lowered={})
        with jax.disable_jit(False):
            self._jit(apart).lower(*args, **kwargs)
        # JAX drops a call that only hands back its arguments, or nothing.
        return next(reversed(apart.lowered.values()), None) or apart.preview(_EMPTY_MODULE, ())

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._jitted.lower(*args, **kwargs)

    def trace(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._jitted.trace(*args, **kwargs)

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._jitted.eval_shape(*args, **kwargs)

    def clear_cache(self) -> None:
        self._rewriter = _Rewriter(self._name, self._settings)
        self._call = self._jitted = self._jit(self._rewriter)
        if self._settings["check"]:
            from congrue.jax.comparing import Comparing

            self._call = Comparing(self._name, self._function, self._jitted, self._for_jit)

    def _jit(self, rewriter: _Rewriter) -> Any:
        function, name = self._function, self._name

        @wraps(function, updated=())
        def outer(*args: Any, **kwargs: Any) -> Any:
            if jax.config.jax_disable_jit:
                return function(*args, **kwargs)
            return Staged(function, args, kwargs).call(name, rewriter.rewrite, rewriter.preview)

        return jax.jit(outer, **self._for_jit)


@dataclass(eq=False)
class _Rewriter:
    """JAX's caches hold this for as long as the function lives, so it must not keep the function alive."""

    name: str
    settings: dict[str, Any]
    known: dict[tuple[str, Platforms], Result] = field(default_factory=dict)  # by source
    # Those that went into a program, the latest last.
    lowered: dict[tuple[str, Platforms], Result] = field(default_factory=dict)

    def preview(self, source: str, platforms: Platforms) -> Result:
        if (source, platforms) not in self.known:
            # Someone waits for the first call, so the search gets room in proportion to what XLA has to compile.
            settings: dict[str, Any] = {"max_nodes": LEAST_NODES + source.count("\n"), **self.settings}
            if platforms != ("cpu",):  # f64 is slow or missing there
                disabled = settings.get("disable", ())
                settings["disable"] = ["widening", *([disabled] if isinstance(disabled, str) else disabled)]
            self.known[source, platforms] = optimizing.optimize(source, file=f"<{self.name}>", **settings)
        return self.known[source, platforms]

    def rewrite(self, source: str, platforms: Platforms) -> Result:
        self.lowered.pop((source, platforms), None)
        return self.lowered.setdefault((source, platforms), self.preview(source, platforms))
