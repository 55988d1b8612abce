"""Optimises a module: passes over the skeleton take turns with rounds of the e-graph, while the cost falls."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from congrue.engine import passes
from congrue.engine.communication.channels import kept_apart
from congrue.engine.cost import Costs
from congrue.engine.egraph.report import Pass, Report
from congrue.engine.egraph.rule_index import shared_shortlists
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.printer import print_op
from congrue.engine.ir.types import F64, Type, index_width
from congrue.engine.language.rule import Rule
from congrue.engine.ops import lookup
from congrue.engine.ops.scoping import repair_scopes
from congrue.engine.options import Options
from congrue.engine.pruning import counting_prunings, pruned
from congrue.engine.rewriting import transforms
from congrue.engine.rewriting.batch import Batch, Run, Unit, owners_in
from congrue.engine.rewriting.withholding import withheld_from
from congrue.engine.terms import Term

# Functions share an e-graph up to this many ops. The batches, and so the output, do not depend on `--jobs`.
BATCH_SIZE = 10_000
MOST_SKELETON_PASSES = 10
_LINEAR_ALGEBRA = ("stablehlo.custom_call", "stablehlo.cholesky", "stablehlo.triangular_solve")


def optimize_modules(modules: Sequence[Op], rules: Sequence[Rule], options: Options) -> Report:
    """Rewrite the modules in place, each on its own but under one time limit."""
    transforms.require_known(options.apply, rules)
    saturating = tuple(rule for rule in rules if not rule.transform and rule.serves(options))
    shortlists = shared_shortlists(saturating, options.folds, options.allow, options.index_width)
    run = Run(options, shortlists, Costs(options.cost), time.monotonic() + options.time_limit)
    has_own_rules = not all(rule.file.is_built_in for rule in rules)
    for module in modules:
        run.has_index = _has_index(module)
        names = module.names() if options.skeleton else frozenset()
        with index_width(options.index_width or 64), kept_apart(module), counting_prunings(run.report.prunings):
            with _matrix_ops(module, run, has_own_rules, raises=not names.isdisjoint(_LINEAR_ALGEBRA)):
                _simplify(module, run)
            with _matrix_ops(module, run, has_own_rules):
                _finish(module, names, rules, run)
        repair_scopes(module)
    return run.report


def _finish(module: Op, names: frozenset[str], rules: Sequence[Rule], run: Run) -> None:
    """Fusion, or else the transforms."""
    options = run.options
    for _ in range(options.max_rounds):
        if not _fuse(module, names, run):
            break
        _simplify(module, run)
    for name in options.apply:
        with _recorded(module, run) as fired:
            transforms.apply_pass(name, module, run, fired)
        run.withheld = withheld_from(module, options.allow)
        transforms.apply_rules([rule for rule in rules if rule.transform == name], list(_units(module)), run)


@contextmanager
def _matrix_ops(module: Op, run: Run, has_own_rules: bool, raises: bool = False) -> Iterator[None]:
    """Writes back those that are raised here, and those that a user's rule builds in any module."""
    run.can_write = without_f64 = None if run.options.widening or _has_f64(module) else _is_not_f64
    if not (raises or has_own_rules):
        yield
        return
    from congrue.engine.rewriting import linear_algebra

    platform = linear_algebra.platform_of(module)
    if platform and raises:
        with _recorded(module, run) as fired:
            linear_algebra.raise_calls(module, platform, run.options, fired)
    elif has_own_rules:
        platform = platform or linear_algebra.any_platform(module)
    if platform:
        can_write = platform.can_write
        run.can_write = (lambda x: can_write(x) and _is_not_f64(x)) if without_f64 else can_write
    yield
    if platform:
        with _recorded(module, run) as fired:
            linear_algebra.write_calls(module, platform, run.options, fired)


def _simplify(module: Op, run: Run) -> None:
    visits: passes.Visits = {}
    _simplify_skeleton(module, run, visits)
    pending = list(_units(module))
    bodies = [body for unit in pending for body in _bodies(unit)]
    for _ in range(run.options.max_rounds):
        bodies = _rewrite(module, bodies, run)
    if bodies:
        pruned("rounds past the limit")
    for rounds_left in reversed(range(run.options.max_rounds)):
        run.report.rounds += 1
        pending = _rewrite(module, pending, run)
        for _ in range(MOST_SKELETON_PASSES):
            changed, fired = _simplify_skeleton(module, run, visits)
            if not changed:
                break
            unfinished = changed | {id(unit.regions) for unit in pending}
            pending = [unit for unit in _units(module) if id(unit.regions) in unfinished]
            # Folding may give the passes more to do at once, unless they have only made work for the next round.
            if rounds_left and passes.FOR_THE_RULES.issuperset(fired):
                break
            _rewrite(module, [unit for unit in pending if id(unit.regions) in changed], run, saturate=False)
        else:
            pruned("further passes over the skeleton")
        if not pending:
            return
    pruned("rounds past the limit")
    _rewrite(module, pending, run, saturate=False)


def _fuse(module: Op, names: frozenset[str], run: Run) -> bool:
    """Whether any ops were fused. A transform is meant for the ops as they were written, so it turns fusion off."""
    options = run.options
    if not (options.fusion and options.skeleton) or options.apply or time.monotonic() > run.deadline:
        return False
    # An op was among the input's `names`, or a rule made it and it has been priced. So the module needs no walk.
    if not any(entry and entry.fusion for entry in (*map(lookup, names), *(head.op for head in run.costs))):
        return False
    with _recorded(module, run) as fired:
        passes.fuse(module, options, fired)
    return bool(fired)


def _simplify_skeleton(module: Op, run: Run, visits: passes.Visits) -> tuple[set[int], set[str]]:
    """Gives the `id` of the regions of each function or module that changed, and the passes that fired."""
    if not run.options.skeleton or time.monotonic() > run.deadline:
        return set(), set()
    with _recorded(module, run) as fired:
        changed = passes.simplify(module, run.options, fired, visits, run.memory_limits)
        return {id(op.regions) for op in changed}, set(fired)


@contextmanager
def _recorded(module: Op, run: Run) -> Iterator[Counter[str]]:
    """Around a pass, which counts what it does."""
    fired: Counter[str] = Counter()
    before = print_op(module) if run.options.explain else ""
    yield fired
    run.report.fired.update(fired)
    if run.options.explain and fired:
        run.report.history.append(Pass(tuple(fired), before, print_op(module)))


def _rewrite(module: Op, units: Sequence[Unit], run: Run, saturate: bool = True) -> list[Unit]:
    unfinished = []
    run.withheld = withheld_from(module, run.options.allow) if units else {}
    for batch in _batches(units):
        if time.monotonic() > run.deadline:
            run.report.hit("time")
            break
        unfinished += Batch(batch, run).rewrite(saturate)
    return unfinished


def _batches(units: Sequence[Unit]) -> Iterator[list[Unit]]:
    batch: list[Unit] = []
    size = 0
    for unit in units:
        if batch and size + unit.size > BATCH_SIZE:
            yield batch
            batch, size = [], 0
        batch.append(unit)
        size += unit.size
    if batch:
        yield batch


def _units(module: Op) -> Iterator[Unit]:
    for owner, decoder in owners_in(module):
        if size := sum(len(block.ops) for block in owner.blocks()):
            yield Unit(owner.regions, decoder, size, (owner.get("sym_name") or owner.name).strip('"'))


def _bodies(unit: Unit) -> Iterator[Unit]:
    """The pure regions that will become attributes, which no later round can look into."""
    holder = Op("", regions=unit.regions)
    for op in holder.walk():
        if op.regions and (entry := lookup(op.name)):
            for payload, region in zip(entry.payloads, op.regions):
                is_flat = len(region) == 1 and not any(inner.regions for inner in region[0].ops)
                if is_flat and payload.name not in entry.derived and (len(region[0].ops) > 2 or not payload.on_tensors):
                    yield Unit([region], unit.decoder, len(region[0].ops), unit.name)


def _types(module: Op) -> set[Type]:
    types = {value.type for block in module.blocks() for op in block.ops for value in op.results}
    types.update(value.type for block in module.blocks() for value in block.arguments)
    return types


def _has_index(module: Op) -> bool:
    return any(
        "index" in type.text or (type.kind in ("tensor", "memref") and not type.is_static) for type in _types(module)
    )


def _has_f64(module: Op) -> bool:
    return any(F64.text in type.text for type in _types(module))


def _is_not_f64(x: Term) -> bool:
    return all(type.element is not F64 for type in x.head.types)
