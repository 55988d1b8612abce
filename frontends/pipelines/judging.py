"""Judges each pass of a history against the one before, and bridges those that cannot be judged."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from congrue import mlir
from congrue.engine.errors import InputError
from congrue.engine.parallel import map_tasks
from congrue.engine.verification.judging import UnknownFunction, judge_all
from congrue.engine.verification.verdicts import Status, Verdict, combine
from congrue.pipelines.histories import Change, History, Snapshot
from congrue.pipelines.reports import Step
from congrue.progress import working

_EVERY_FUNCTION = ""  # the subject of a verdict on a module that could not be read or paired


def compare(pair: tuple[Snapshot, Snapshot], **options: Any) -> Verdict:
    """The options are those of `judge_all`."""
    modules = []
    for snapshot, when in zip(pair, ("before", "after")):
        try:
            modules.append(snapshot.module)
        except InputError as error:
            return Verdict(Status.UNJUDGED, f"the IR {when} it cannot be read: {error.cause}")
    try:
        with (
            mlir.blaming_invalid_ops(pair[0].text, "before", pair[0].mlir_opt),
            mlir.blaming_invalid_ops(pair[1].text, "after", pair[1].mlir_opt),
        ):
            return judge_all([(modules[0], modules[1])], **options)
    except (UnknownFunction, InputError) as error:
        return Verdict(Status.UNJUDGED, error.cause)


def compare_over(changes: Sequence[Change], **options: Any) -> Verdict:
    """What the last of some changes leaves, with what the first was given."""
    first, after = changes[0], changes[-1].after
    assert after
    return compare((first.before, after), **{"signatures": first.signatures, **options})


def judge_history(
    history: History,
    options: Mapping[str, Any],
    keep_going: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[Step], None] = lambda _: None,
) -> list[Step]:
    """Up to the first refutation, unless `keep_going`."""
    changes = history.changes
    tasks = [[each] for each in changes if each.after not in (None, each.before)]
    verdicts: Iterator[Verdict]
    if len(tasks) == 1:  # then its functions are what can be shared
        verdicts = map(partial(compare_over, **options, jobs=jobs, scheduler=scheduler), tasks)
    else:
        verdicts = map_tasks(partial(compare_over, **options), tasks, jobs, scheduler)
    steps, bridges = list[Step](), _Bridges(changes, options)
    for place, change in enumerate(changes):
        with working(f"checking pass {change.position} of {history.length}, {change.source.name}"):
            verdict = None if change.after in (None, change.before) else next(verdicts)
            failure = None if change.after else history.failure
            new = [replace(step_over([change], verdict), failure=failure), *bridges.after(place, verdict)]
        for step in new:
            steps.append(step)
            progress(step)
        if not keep_going and any(step.status == Status.REFUTED for step in new):
            break
        if change.before is not change.after and not bridges.may_start_at(place):
            change.before.forget()
    return bridges.settled(steps)


def step_over(changes: Sequence[Change], verdict: Verdict | None) -> Step:
    first, last = changes[0], changes[-1]
    passes, after = tuple(each.source for each in changes), last.after.text if last.after else ""
    positions = [each.position for each in changes]
    return Step(min(positions), max(positions), passes, verdict, first.before.text, after, signatures=first.signatures)


class _Bridges:
    """Where a function passes through a form that cannot be judged, compares the forms on either side of it."""

    def __init__(self, changes: Sequence[Change], options: Mapping[str, Any]) -> None:
        self._changes, self._options = changes, options
        self._open: dict[str, list[int]] = {}  # for each function, the changes that nothing has judged

    def may_start_at(self, place: int) -> bool:
        return any(place in places for places in self._open.values())

    def after(self, place: int, verdict: Verdict | None) -> Iterator[Step]:
        """The bridges that end with this change."""
        found: dict[int, list[Verdict]] = {}
        for part in () if verdict is None else verdict.parts or [verdict]:
            if part.status is Status.REFUTED:
                self._open.pop(part.subject, None)
            elif part.status is Status.UNJUDGED and (bridge := self._bridge(place, part)):
                found.setdefault(bridge[0], []).extend(bridge[1].parts)
        for start, parts in sorted(found.items()):
            yield step_over(self._changes[start : place + 1], combine(parts))

    def _bridge(self, place: int, part: Verdict) -> tuple[int, Verdict] | None:
        """From the first change that is still open, or else from the latest. More tries would take quadratic time."""
        places = self._open.setdefault(part.subject, [])
        starts = dict.fromkeys(places[-1:] if part.is_late else places[:1] + places[-1:])
        places.append(place)
        only = {} if part.subject == _EVERY_FUNCTION else {"function": part.subject.removeprefix("@")}
        after = self._changes[place].after
        for start in starts if after and not after.problem else ():
            verdict = compare_over(self._changes[start : place + 1], **{**self._options, **only})
            if verdict.status is not Status.UNJUDGED:
                del places[places.index(start) :]
                return start, verdict
        return None

    def settled(self, steps: Sequence[Step]) -> list[Step]:
        """With those marked whose every unjudged function lies under a bridge."""

        def is_covered(step: Step, part: Verdict) -> bool:
            spanning = (each for each in steps if each.first <= step.first <= each.last and len(each.passes) > 1)
            judged = {other.subject for each in spanning if each.verdict is not None for other in each.verdict.parts}
            if part.subject == _EVERY_FUNCTION:
                return bool(judged) and step.first not in [
                    self._changes[at].position for at in self._open[part.subject]
                ]
            return part.subject in judged

        return [
            replace(step, is_bridged=all(is_covered(step, part) for part in step.findings))
            if step.status == Status.UNJUDGED
            else step
            for step in steps
        ]
