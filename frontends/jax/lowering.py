"""Rewriting a marked `jax.jit` call as it is lowered.

A primitive of our own would need a rule for each of JAX's transformations, against internals that change with every
release. A `jit` call has them all, and each of them hands the call's name on to the calls that it derives. So the mark
is the name, and the only hook is in the lowering of `jit`, where calls without a mark take their usual way.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import primitives
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func
from jax.interpreters import mlir

type Platforms = tuple[str, ...]


class Mark(str):
    """The name of a `jit` call whose StableHLO goes through `rewrite`, in the generic form, with its platforms."""

    rewrite: Callable[[str, Platforms], str]

    def __new__(cls, name: str, rewrite: Callable[[str, Platforms], str]) -> Mark:
        mark = super().__new__(cls, name)
        mark.rewrite = rewrite
        return mark

    # JAX's caches compare names, and must keep calls with different permissions apart.
    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    __hash__ = str.__hash__


def marked(function: Callable[..., Any], mark: Mark) -> Callable[..., Any]:
    """`function` as a call that is rewritten, if it is made from inside another `jit`."""

    def call(*operands: Any) -> Any:
        return function(*operands)

    call.__name__ = mark
    return jax.jit(call)


def readable(text: str) -> str:
    """StableHLO in the generic form, such as a result's `source` or `text`, as JAX would print it."""
    with mlir.make_ir_context(), ir.Location.unknown():
        return str(ir.Module.parse(text))


def _lower_jit(ctx: Any, *operands: Any, name: str, jaxpr: Any, **params: Any) -> Any:
    # The sizes of a polymorphic export are resolved by passes that expect JAX's own calls.
    if not isinstance(name, Mark) or ctx.dim_var_values:
        return _usual.rule(ctx, *operands, name=name, jaxpr=jaxpr, **params)
    effects = list(ctx.tokens_in.effects())
    inputs, layout = mlir.ir_tree_registry.flatten(([ctx.tokens_in.get(each) for each in effects], operands))
    source, output_types, output_layout = _as_module(ctx, jaxpr, effects, [each.type for each in inputs], layout)
    rewritten = ir.Module.parse(name.rewrite(source, _platforms(ctx)))
    outer = ctx.module_context
    symbol = mlir.merge_mlir_modules(outer.module, name[:], rewritten, dst_symtab=outer.symbol_table)
    call = func.CallOp(output_types, ir.FlatSymbolRefAttr.get(symbol), inputs)
    tokens, results = output_layout.unflatten(call.results)
    if effects:
        ctx.set_tokens_out(mlir.TokenSet(dict(zip(effects, tokens))))
    return results


def _platforms(ctx: Any) -> Platforms:
    return tuple(ctx.platforms or ctx.module_context.platforms)


def _as_module(ctx: Any, jaxpr: Any, effects: list[Any], types: Sequence[Any], layout: Any) -> tuple[str, Any, Any]:
    """The text of a module whose `main` is the call, with the types and the nesting of its tokens and results."""
    module = ir.Module.create()
    # Callbacks, channel numbers and mesh axes stay those of the enclosing module; what names its symbols does not.
    inner = ctx.module_context.replace(
        module=module,
        ip=ir.InsertionPoint(module.body),
        symbol_table=ir.SymbolTable(module.operation),
        lowering_cache={},
        cached_primitive_lowerings={},
        platforms=_platforms(ctx),
    )
    main = func.FuncOp("main", ir.FunctionType.get(types, []), ip=inner.ip)
    inner.symbol_table.insert(main)
    with ir.InsertionPoint(main.add_entry_block()):
        tokens, operands = layout.unflatten(main.arguments)
        constants = [mlir.ir_constant(value, aval=var.aval) for value, var in zip(jaxpr.consts, jaxpr.jaxpr.constvars)]
        results, tokens = mlir.jaxpr_subcomp(
            inner,
            jaxpr.jaxpr,
            ctx.name_stack,
            mlir.TokenSet(dict(zip(effects, tokens))),
            constants,
            *operands,
            dim_var_values=(),
            const_lowering={},
            outer_traceback=None,
        )
        outputs, output_layout = mlir.ir_tree_registry.flatten(([tokens.get(each) for each in effects], list(results)))
        func.ReturnOp(outputs)
    output_types = [each.type for each in outputs]
    main.function_type = ir.TypeAttr.get(ir.FunctionType.get(types, output_types))
    return module.operation.get_asm(print_generic_op_form=True), output_types, output_layout


_usual = mlir._lowerings[primitives.jit_p]
mlir.register_lowering(primitives.jit_p, _lower_jit, inline=_usual.inline, cacheable=False)
