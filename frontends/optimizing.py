"""`congrue.optimize`: MLIR text in, cheaper MLIR text out. The engine is imported while the converter works."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from congrue import mlir, progress
from congrue.engine.options import FOLD, Options
from congrue.mlir.pieces import Start

if TYPE_CHECKING:
    from congrue.engine.language.library import Rules
    from congrue.results import Result

    RuleSource = Rules | str | PathLike[str]

# What `disable` takes besides the names of rules, each with its field of Options.
_SWITCHES = {FOLD: "folds", "skeleton": "skeleton", "fusion": "fusion", "widening": "widening"}


def optimize(
    text: str,
    *,
    rules: RuleSource | Iterable[RuleSource] = (),
    default_rules: bool = True,
    disable: str | Iterable[str] = (),
    trust_rules: bool = False,
    allow: str | Iterable[str] = (),
    fast_math: bool = False,
    apply: str | Iterable[str] = (),
    params: Mapping[str, Any] | None = None,
    check: bool = False,
    seed: int = 0,
    generic: bool = False,
    split_input_file: bool = False,
    mlir_opt: str | None = None,
    file: str = "<input>",
    jobs: int = 1,
    scheduler: str | None = None,
    **settings: Any,
) -> Result:
    """Rewrite a program into a cheaper one that refines it.

    `rules` adds to the library: Rules, their text or a Path, or several. They are verified first, unless trusted.
    `check` raises CheckFailed if the result differs, and gives an UnjudgedWarning if doubt remains.
    `settings` are the other fields of Options: `index_width`, `cost`, `extract`, `max_rounds`, `max_iterations`,
    `max_nodes`, `max_memory`, `time_limit` and `explain`.
    """
    if not isinstance(text, str):
        raise TypeError(f"optimize takes the text of a program, not {type(text).__name__}")
    read = partial(mlir.Reading, file=file, mlir_opt=mlir_opt, split=split_input_file)
    start = Start.of(text, read, split_input_file, jobs, scheduler)

    from congrue.engine.permissions import permissions
    from congrue.jobs import Job
    from congrue.results import require

    disabled = _words(disable)
    options = Options(permissions(allow, fast_math), apply=_words(apply), params=params or {}, **settings)
    switches: dict[str, Any] = {field: default_rules and name not in disabled for name, field in _SWITCHES.items()}
    switches["widening"] = "widening" not in disabled  # it concerns a user's rules too
    options = replace(options, **switches)
    chosen = _choose(rules, default_rules, [name for name in disabled if name not in _SWITCHES], trust_rules)
    if default_rules:
        chosen = _with_laws_for_users_ops(chosen, text, trust_rules)
    result = Job(text, file, mlir_opt, split_input_file, generic, chosen, options, jobs, scheduler).run(start)
    if check:
        result.verdict = result.check(seed)
        require(result.verdict)
    return result


def _words(given: str | Iterable[str]) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else given
    return tuple(word for each in listed for word in each.replace(",", " ").split())


def _choose(given: RuleSource | Iterable[RuleSource], default: bool, disabled: list[str], trust: bool) -> Rules:
    from congrue.engine.language.library import Rules

    chosen = Rules.built_in() if default else Rules()
    for each in [given] if isinstance(given, Rules | str | PathLike) else given:
        chosen += each if isinstance(each, Rules) else Rules(each) if isinstance(each, str) else Rules.load(each)
    chosen = chosen.without(*disabled)
    if not trust and (users := [rule for rule in chosen if not rule.file.is_built_in]):
        from congrue.engine.verification.trust import ensure_verified

        with progress.working("verifying the rules"):
            ensure_verified(Rules.of(users))
    return chosen


def _with_laws_for_users_ops(chosen: Rules, text: str, trust: bool) -> Rules:
    """Verifying takes seconds, so it waits until a program has the op, and the dialect of the slice or transpose."""
    from congrue.engine import ops
    from congrue.engine.language.library import Rules, users_op_of

    used = {op.name for op in ops.user_ops() if op.axes and op.name in text}
    if not used:
        return chosen
    names = set(chosen.names)
    cases = [rule for rule in Rules.for_users_ops() if rule.name in names and users_op_of(rule) in used]
    cases = [
        rule for rule in cases if all(f"{each.key.partition('.')[0]}." in text for each in rule.left.walk() if each.key)
    ]
    if not trust:
        from congrue.engine.verification.trust import verified_laws

        with progress.working("verifying the axis maps"):
            cases = list(verified_laws(cases))
    return chosen + Rules.of(cases)
