"""Tracing a function into one marked call, with the operands and the derivative that suit the optimiser."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
from jax.extend.core import jaxprs_in_params

from congrue.jax.lowering import Mark, Platforms, marked

if TYPE_CHECKING:
    from congrue.results import Result

# A closed-over array with more elements is an operand: nothing would be folded with it, and weights make long text.
LARGEST_CONSTANT = 2048
# Where rewriting divides the FLOPs by this or more, the backward pass starts again from the arguments.
RECOMPUTE_GAIN = 4

type Rewrite = Callable[[str, Platforms], Result]


class Staged:
    """One call of a function, traced. `run(*operands)` gives the leaves of its result."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        traced = [key for key, value in given.items() if any(map(is_tracer, jax.tree.leaves(value)))]

        def with_static_arguments(*values: Any) -> Any:
            merged = given | dict(zip(traced, values))
            return function(*(merged[index] for index in range(len(args))), **{key: merged[key] for key in kwargs})

        with_static_arguments.__name__ = getattr(function, "__name__", "function")
        arguments = [given[key] for key in traced]
        self._closed, shapes = jax.make_jaxpr(with_static_arguments, return_shape=True)(*arguments)
        self._tree = jax.tree.structure(shapes)
        self._passed = [index for index, value in enumerate(self._closed.consts) if not _is_small(value)]
        self._constants = [value if _is_small(value) else None for value in self._closed.consts]
        self.operands = [*jax.tree.leaves(arguments), *(self._closed.consts[index] for index in self._passed)]

    def run(self, *operands: Any) -> list[Any]:
        count, constants = len(operands) - len(self._passed), list(self._constants)
        for index, value in zip(self._passed, operands[count:]):
            constants[index] = value
        return jax.core.eval_jaxpr(self._closed.jaxpr, constants, *operands[:count])

    def call(self, name: str, rewrite: Rewrite, preview: Rewrite) -> Any:
        """Make the call in the current trace. `preview` is `rewrite` for a program that may never run."""
        run = self.run
        if self._is_worth_recomputing(name, preview):
            run = jax.checkpoint(run, prevent_cse=False)
        leaves = marked(run, Mark(name, lambda *lowered: rewrite(*lowered).text))(*self.operands)
        return jax.tree.unflatten(self._tree, leaves)

    def _is_worth_recomputing(self, name: str, preview: Rewrite) -> bool:
        """Whether a gradient should be derived from the arguments alone.

        JAX splits a derivative into two calls, and the first saves values for the second: the very products that
        rewriting would avoid. Without them the second call holds the whole gradient, at the price of a forward pass.
        """
        types = [jax.typeof(each) for each in self.operands]
        used = {each.primitive.name for each in equations(self._closed.jaxpr)}
        # Effects must not be repeated, and the FLOPs of a loop are counted for one trip only.
        if self._closed.effects or "dot_general" not in used or used & {"scan", "while"}:
            return False
        if not jax.sharding.get_abstract_mesh().empty or not all(map(_stands_alone, types)):
            return False
        found: list[Result] = []
        call = marked(self.run, Mark(name, partial(_noting, found, preview)))
        shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype, weak_type=each.weak_type) for each in types]
        with suppress(NotImplementedError, ValueError):  # the call may be meant for another platform, or never lowered
            jax.jit(lambda *operands: call(*operands)).lower(*shapes)
        return any(0 < each.before.work.flops >= RECOMPUTE_GAIN * each.after.work.flops for each in found)


def _noting(found: list[Result], preview: Rewrite, source: str, platforms: Platforms) -> str:
    found.append(preview(source, platforms))
    return found[-1].text


def is_tracer(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def _is_small(value: Any) -> bool:
    kind = jax.typeof(value)
    return not is_tracer(value) and isinstance(kind, jax.core.ShapedArray) and kind.size <= LARGEST_CONSTANT


def _stands_alone(kind: Any) -> bool:
    """Whether a value of this type can be lowered outside the trace that it belongs to."""
    is_array = isinstance(kind, jax.core.ShapedArray)
    return is_array and kind.sharding.mesh.empty and all(isinstance(size, int) for size in kind.shape)


def equations(jaxpr: Any) -> Iterator[Any]:
    """At any depth."""
    pending, seen = [jaxpr], set()
    for each in pending:
        if id(each) not in seen:
            seen.add(id(each))
            yield from each.eqns
            pending += [inner for equation in each.eqns for inner in jaxprs_in_params(equation.params)]
