"""Holding a call's results against those of `jax.jit` on the same arguments.

No fixed tolerance suits both a sum that cancels and a variance that has lost its digits. So a result may be off by
about as much as the plain function's own moves when its arguments are nudged in their last bits.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from congrue.engine.verification.verdicts import Counterexample, Status, Verdict
from congrue.jax.lowering import Mark
from congrue.jax.staging import equations, is_tracer
from congrue.results import CheckFailed

NUDGE = 4  # in units of the last place
LARGEST_NUDGE = 2**-6
MOST_NUDGES = 32
MARGIN = 8  # how many times further a result may lie than a nudge has moved it

_COARSEST = 2**-7  # the precision of bfloat16, in which accelerators may multiply matrices
_PRODUCTS = {"dot_general", "conv_general_dilated"}
_ABOUT_ARGUMENTS = ("static_argnums", "static_argnames", "in_shardings", "device", "backend")


class Comparing:
    """Calls `jitted`, which holds a marked call of `function`. Raises CheckFailed if the mark changes the results."""

    def __init__(self, name: str, function: Callable[..., Any], jitted: Any, for_jit: dict[str, Any]) -> None:
        @wraps(function, updated=())  # JAX finds static arguments by the signature
        def copy(*args: Any, **kwargs: Any) -> list[Any]:
            return [each.copy() for each in jax.tree.leaves((args, kwargs)) if is_tracer(each)]

        self._name, self._jitted = name, jitted
        self._copy = jax.jit(copy, **{key: for_jit[key] for key in _ABOUT_ARGUMENTS if key in for_jit})
        self._references: dict[Any, _Reference] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        comparison = self._prepare(args, kwargs)  # first, since the call may donate its arguments
        results = self._jitted(*args, **kwargs)
        found = [] if comparison is None else list(map(_concrete, jax.tree.leaves(results)))
        if comparison and _are_at_hand(found) and (where := comparison[0].difference(comparison[1], found)):
            example = Counterexample(self._name, "value", where, [], [], [])
            raise CheckFailed(Verdict(Status.REFUTED, "on this call's arguments", f"@{self._name}", 1, example))
        return results

    def _prepare(self, args: Any, kwargs: Any) -> tuple[_Reference, list[Any]] | None:
        """The plain function and its operands, unless they have no values yet or it must not run twice."""
        if any(map(is_tracer, jax.tree.leaves((args, kwargs)))):
            args, kwargs = jax.tree.map(_concrete, (args, kwargs))
        if jax.config.jax_disable_jit or not _are_at_hand(jax.tree.leaves((args, kwargs))):
            return None
        closed = self._jitted.trace(*args, **kwargs).jaxpr
        constants = list(map(_concrete, closed.consts))
        if closed.effects or not _are_at_hand(constants):
            return None
        operands = [*constants, *self._copy(*args, **kwargs)]
        # JAX passes tracers that the function closes over as further operands.
        if not _are_at_hand(operands) or len(operands) < len(constants) + len(closed.in_avals):
            return None
        if closed.jaxpr not in self._references:
            self._references[closed.jaxpr] = _Reference(closed.jaxpr)
        return self._references[closed.jaxpr], operands


class _Reference:
    """A trace without its mark. Tracing the function anew would repeat whatever its Python does."""

    def __init__(self, jaxpr: Any) -> None:
        plain, count = jaxpr.replace(eqns=list(map(_unmarked, jaxpr.eqns))), len(jaxpr.constvars)
        self._run = jax.jit(lambda *operands: jax.core.eval_jaxpr(plain, operands[:count], *operands[count:]))
        used = {each.primitive.name for each in equations(jaxpr)}
        kinds = {getattr(value.aval, "dtype", None) for each in equations(jaxpr) for value in each.outvars}
        precisions = [float(jnp.finfo(kind).eps) for kind in kinds if kind is not None and _is_inexact(kind)]
        is_coarse = jax.default_backend() != "cpu" and used & _PRODUCTS
        self._precision = _COARSEST if is_coarse else min(max(precisions, default=0), _COARSEST)
        self._loops = "while" in used

    def difference(self, operands: Sequence[Any], results: Sequence[Any]) -> str:
        """A sentence on the first element that rounding does not explain, if there is one."""
        found, expected = list(map(_numbers, results)), list(map(_numbers, self._run(*operands)))
        wrong = [~self._is_close(*pair) for pair in zip(found, expected)]
        random = np.random.default_rng(0)
        for _ in range(MOST_NUDGES):
            if not any(mask.any() for mask in wrong):
                break
            moved = map(_numbers, self._run(*(self._nudged(each, random) for each in operands)))
            wrong = [mask & ~self._is_explained(*three) for mask, *three in zip(wrong, found, expected, moved)]
        for number, mask in enumerate(wrong):
            if mask.any():
                position = tuple(np.argwhere(mask)[0].tolist())
                place = f"result {number}" + (f" at {list(position)}" if position else "")
                return f"{place} is {expected[number][position]!s} under jax.jit and {found[number][position]!s} here"
        return ""

    def _is_close(self, found: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Floats agree in half of their digits, or are both NaN."""
        if not _is_inexact(expected.dtype):
            return np.asarray(found == expected)
        return np.asarray(np.isclose(_wide(found), _wide(expected), self._precision**0.5, 0, equal_nan=True))

    def _is_explained(self, found: np.ndarray, expected: np.ndarray, moved: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            error, movement = (abs(_wide(each) - _wide(expected)) for each in (found, moved))
            return self._is_close(found, moved) | (np.isfinite(movement) & (error < MARGIN * movement))

    def _nudged(self, operand: Any, random: np.random.Generator) -> Any:
        # A loop may wait for a scalar to reach some exact value.
        if not _is_inexact(jax.typeof(operand).dtype) or (self._loops and not np.ndim(operand)):
            return operand
        most = min(NUDGE * self._precision, LARGEST_NUDGE)
        numbers = np.asarray(operand)
        with np.errstate(all="ignore"):
            nudged = (_wide(numbers) * random.uniform(1 - most, 1 + most, numbers.shape)).astype(numbers.dtype)
        return jax.device_put(nudged, operand.sharding) if getattr(operand, "committed", False) else nudged


def _unmarked(equation: Any) -> Any:
    name = equation.params.get("name")
    return equation.replace(params={**equation.params, "name": name[:]}) if isinstance(name, Mark) else equation


def _concrete(value: Any) -> Any:
    """A derivative that is not itself being compiled knows the point at which it is taken."""
    known = value.to_concrete_value() if is_tracer(value) else None
    return value if known is None else known


def _are_at_hand(values: Sequence[Any]) -> bool:
    return not any(
        is_tracer(each) or (isinstance(each, jax.Array) and not each.is_fully_addressable) for each in values
    )


def _is_inexact(kind: Any) -> bool:
    return bool(jax.dtypes.issubdtype(kind, jnp.inexact))


def _numbers(value: Any) -> np.ndarray:
    kind = jax.typeof(value).dtype
    if kind == jax.dtypes.float0:
        return np.zeros(0)
    return np.asarray(jax.random.key_data(value) if jax.dtypes.issubdtype(kind, jax.dtypes.prng_key) else value)


def _wide(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(complex if np.iscomplexobj(numbers) else float)
