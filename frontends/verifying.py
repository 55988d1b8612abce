"""`congrue.verify`: are these rules right?"""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from os import PathLike, cpu_count, fspath

from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.language.library import Rules
from congrue.engine.verification.rule_verification import verify_rules
from congrue.engine.verification.trust import MOST_EFFORT, default_effort
from congrue.engine.verification.verdicts import Verdict
from congrue.progress import counting, working

LIBRARY_EFFORT = 0.3  # for all of the library at once
FEW_RULES = 20  # for which more processes do not pay


def usual_effort(is_whole_library: bool) -> float:
    return default_effort() * (LIBRARY_EFFORT if is_whole_library else 1)


def usual_jobs(rules: int) -> int:
    return (cpu_count() or 1) if rules > FEW_RULES else 1


def verify(
    rules: Rules | str | PathLike[str] | None = None,
    *,
    only: str | Iterable[str] = (),
    seed: int = 0,
    effort: float | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[Verdict], None] = lambda _: None,
) -> Verdict:
    """Judge Rules, their text or their file; by default the library. The verdict has a part for each rule.

    `only` picks rules by name or by file, with `*` for anything. `effort` multiplies the work.
    """
    effort = usual_effort(rules is None and not only) if effort is None else effort
    if not 0 < effort <= MOST_EFFORT:
        raise CongrueError("error: the effort must be above 0, and at most a million")
    if not isinstance(rules, Rules):
        rules = (
            Rules.built_in() if rules is None else Rules(rules) if isinstance(rules, str) else Rules.load(fspath(rules))
        )
    chosen = list(rules)
    if patterns := [only] if isinstance(only, str) else list(only):
        found = [
            [rule for rule in chosen if _is_meant(pattern, rule.name, rule.file.source.file)] for pattern in patterns
        ]
        for pattern in (pattern for pattern, matching in zip(patterns, found) if not matching):
            raise CongrueError(f"error: unknown rule '{pattern}'{did_you_mean(pattern, rules.names)}")
        chosen = list(dict.fromkeys(rule for matching in found for rule in matching))
    with working("verifying", len({(rule.file, rule.name) for rule in chosen})):
        return verify_rules(
            chosen, seed=seed, effort=effort, jobs=jobs, scheduler=scheduler, progress=counting(progress)
        )


def _is_meant(pattern: str, name: str, file: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(file, pattern)
