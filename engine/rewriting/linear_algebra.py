"""Raises a module's linear algebra to pure ops before the rounds, and writes it back after them."""

from collections import Counter
from collections.abc import Iterable, Iterator

from congrue.engine import passes
from congrue.engine.cost import Costs
from congrue.engine.dialects.stablehlo import lapack
from congrue.engine.ir.nodes import Op
from congrue.engine.matrices.editing import Editor
from congrue.engine.matrices.pivoting import WHILE, raise_permutations
from congrue.engine.matrices.raising import PORTABLE_CHOLESKY, Raiser
from congrue.engine.matrices.spellings import CHECKED, LU, TRIANGULAR_SOLVE
from congrue.engine.matrices.uses_of_lu import raise_uses
from congrue.engine.matrices.writing import PORTABLE, Platform, Writer
from congrue.engine.options import Options
from congrue.engine.passes.context import Context
from congrue.engine.passes.inlining import inline_calls, remove_dead_functions
from congrue.engine.passes.liveness import remove_dead_code
from congrue.engine.rewriting.batch import owners_in
from congrue.engine.structure.carrying import carry_bands
from congrue.engine.structure.fallbacks import write_fallbacks


def platform_of(module: Op) -> Platform | None:
    """None where nothing is to be raised: in a module for several platforms, or one that spells `matrix` ops itself."""
    ops = list(module.walk())
    calls = [(call.routine.platform, op) for op in ops if (call := lapack.read(op))]
    names = {op.name for op in ops}
    if len({name for name, _ in calls}) > 1 or _spells_matrix_ops(names):
        return None
    if calls:
        return Platform(calls[0][0], any(op.get(lapack.SHARDING_RULE) for _, op in calls))
    return None if names.isdisjoint((PORTABLE_CHOLESKY, TRIANGULAR_SOLVE)) else Platform(PORTABLE)


def any_platform(module: Op) -> Platform | None:
    """For a module without a platform, which can still take StableHLO's own ops."""
    return None if _spells_matrix_ops(module.names()) else Platform(PORTABLE)


def _spells_matrix_ops(names: Iterable[str]) -> bool:
    return any(name.startswith("matrix.") for name in names)


def _editors(module: Op, *names: str) -> Iterator[Editor]:
    """For each function that holds an op whose name starts with one of these."""
    for owner, decoder in owners_in(module):
        if any(name.startswith(names) for name in owner.names()):
            yield Editor(owner, decoder)


def raise_calls(module: Op, platform: Platform, options: Options, fired: Counter[str]) -> None:
    """JAX spreads one solve over several functions, so those are inlined first. No other pass may have run."""
    context = Context(module, options)
    remove_dead_functions(module, context, inline_calls(module, context)[1])
    fired.update(context.fired)
    for editor in _editors(module, lapack.CUSTOM_CALL, PORTABLE_CHOLESKY):
        Raiser(editor, fired).run()
    for editor in _editors(module, LU):
        raise_uses(editor, fired)
    # A loop may pass the factors on unchanged, and a diagonal may stand in a branch for each platform.
    if {LU, "stablehlo.case"} <= (names := module.names()) or {LU, WHILE} <= names:
        passes.simplify_by_interfaces(module, options, fired)
        for editor in _editors(module, LU):
            raise_permutations(editor)
        for editor in _editors(module, LU):
            raise_uses(editor, fired)
        if "reassoc" in options.allow:
            for editor in _editors(module, LU):
                carry_bands(editor, platform, Costs(options.cost), fired)


def write_calls(module: Op, platform: Platform, options: Options, fired: Counter[str]) -> None:
    for editor in _editors(module, CHECKED):
        write_fallbacks(editor, fired)
        remove_dead_code(editor.function, Context(module, options))
    for editor in _editors(module, "matrix.", TRIANGULAR_SOLVE):
        Writer(editor, platform, "reassoc" in options.allow, fired).run()
