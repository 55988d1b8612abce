"""One worker's share of the search: batches of programs go through the tool, and those that change are judged."""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from congrue.engine.errors import CongrueError
from congrue.engine.memory import one_run
from congrue.engine.verification.verdicts import Status, Verdict
from congrue.fuzzing import changes, reports
from congrue.fuzzing.batches import Tool
from congrue.fuzzing.corpus import Candidate, Corpus, Weights
from congrue.fuzzing.reports import MISCOMPILE, Find
from congrue.pipelines.checking import check_passes
from congrue.pipelines.histories import Snapshot
from congrue.pipelines.judging import compare
from congrue.pipelines.reports import PipelineVerdict
from congrue.pipelines.tools import Failure

BATCH = 48
_SCREENING = 0.12  # of the usual effort: nearly every wrong program is wrong on most inputs
_SECONDS_TO_SCREEN = 3.0
_INDIRECT = 0.25  # the reward of an op that stayed as it was in a program that did not


@dataclass
class Tally:
    drawn: int = 0
    programs: Counter[str] = field(default_factory=Counter)
    changed_ops: Counter[str] = field(default_factory=Counter)
    obstacles: Counter[str] = field(default_factory=Counter)
    weights: Weights = field(default_factory=Weights)
    kept: dict[frozenset[str], str] = field(default_factory=dict)
    finds: list[Find] = field(default_factory=list)  # not yet reduced


@dataclass(frozen=True)
class Search:
    tool: Tool
    options: Mapping[str, Any]  # for the judge
    has_several_passes: bool

    def run(self, corpus: Corpus, seed: str, until: float, most: int, first: Sequence[Candidate] = ()) -> Tally:
        """Tries one batch, and more while there is time. `first` takes the place of the first one."""
        random, tally = Random(seed), Tally()
        while tally.drawn < most and (not tally.drawn or time.time() < until):
            batch = first if first and not tally.drawn else corpus.draw(random, min(BATCH, most - tally.drawn))
            with one_run():
                self._try_batch(batch, tally)
            tally.drawn += len(batch)
        return tally

    def _try_batch(self, batch: Sequence[Candidate], tally: Tally) -> None:
        valid: dict[str, Candidate] = {}
        for candidate, text in zip(batch, self.tool.verified([each.text for each in batch])):
            if text and candidate.text:
                valid.setdefault(text, candidate)
            else:
                _note(tally, candidate, reports.INVALID)
        texts = list(valid)
        for place, after in sorted(self.tool.transformed(texts).items()):
            if time.time() > self.tool.deadline:
                return
            if isinstance(after, Failure):
                _note(tally, valid[texts[place]], self._failed(texts[place], after, tally))
            else:
                self._judge(valid[texts[place]], texts[place], after, tally)

    def _failed(self, text: str, failure: Failure, tally: Tally) -> str:
        # Each failure costs another run of the tool, so one that this share has met is taken at its word.
        known = [each for each in tally.finds if each.step.failure and each.step.failure.signature == failure.signature]
        if known and failure.kind != "hang":
            tally.finds.append(known[0])
        elif failure.kind != "error" and (find := self.examine(text)):
            tally.finds.append(find)
        else:
            tally.obstacles[f"the passes refused it: {failure.signature[:200]}"] += 1
            return reports.REFUSED
        return reports.FAILED

    def _judge(self, candidate: Candidate, before: str, after: str, tally: Tally) -> None:
        old, new = changes.essence(before), changes.essence(after)
        if old == new:
            return _note(tally, candidate, reports.UNCHANGED)
        lost = changes.lost_ops(old, new)
        tally.changed_ops.update(lost)
        verdict = self._screen(before, after)
        if verdict:
            tally.kept.setdefault(lost | {f"+{name}" for name in changes.lost_ops(new, old)}, before)
            return _note(tally, candidate, reports.HELD, lost)
        # Where the last form cannot be judged, an earlier one may be.
        is_worth_it = verdict.status is Status.REFUTED or (self.has_several_passes and _may_be_bridged(verdict))
        if is_worth_it and (checked := self._check(before, is_quick=verdict.status is not Status.REFUTED)) is not None:
            if find := self._find(before, checked):
                tally.finds.append(find)
                return _note(tally, candidate, reports.FAILED)
            if checked:
                return _note(tally, candidate, reports.HELD, lost)
        tally.obstacles[re.sub(r"\b\d[\d,]*", "N", verdict.detail)[:200] or "no single pass could be blamed"] += 1
        _note(tally, candidate, reports.UNJUDGED, lost, 0.2)

    def _limited(self, is_quick: bool) -> dict[str, Any]:
        seconds = min(self.options["time_limit"], max(self.tool.deadline - time.time(), 1))
        if not is_quick:
            return {**self.options, "time_limit": seconds, "prove": False}
        effort = self.options["effort"]
        seconds = min(seconds, _SECONDS_TO_SCREEN * max(effort, 1))
        return {**self.options, "time_limit": seconds, "prove": False, "effort": effort * _SCREENING, "explains": False}

    def _screen(self, before: str, after: str) -> Verdict:
        try:
            return compare((Snapshot(before), Snapshot(after)), **self._limited(is_quick=True))
        except Exception as error:  # one odd program must not end a run of hours
            return Verdict(Status.UNJUDGED, f"Congrue failed with {type(error).__name__}: {error}")

    def _check(self, text: str, is_quick: bool = False) -> PipelineVerdict | None:
        try:
            return check_passes(text, self.tool.command, pass_time_limit=self.tool.seconds, **self._limited(is_quick))
        except Exception:
            return None

    def examine(self, text: str) -> Find | None:
        """Runs one program alone, and pass by pass."""
        can_show_hang = self.tool.seconds == self.tool.time_limit
        find = None if (checked := self._check(text)) is None else self._find(text, checked)
        return find if find and (find.kind != "hang" or can_show_hang) else None

    def _find(self, text: str, checked: PipelineVerdict) -> Find | None:
        if (step := checked.guilty or checked.failed) is None:
            return None
        kind = step.failure.kind if step.failure else MISCOMPILE
        if kind == "error" or (kind == "invalid IR" and not self._is_stopped_by_verifier(text)):
            return None
        return Find(kind, step, changes.ops_in(step.before or text), text, str(self.tool.command))

    def _is_stopped_by_verifier(self, text: str) -> bool:
        """A pass that declines an op words its error as the verifier would."""
        try:
            outcome = self.tool.command.run(text, ["--verify-each=false", "--mlir-print-op-generic"], self.tool.seconds)
        except CongrueError:
            return False
        failure = outcome.failure(outcome.log)
        return failure is None or failure.kind == "crash"


def _may_be_bridged(verdict: Verdict) -> bool:
    return not verdict.is_late and not any(part.lacks_inputs for part in verdict.parts)


def _note(tally: Tally, candidate: Candidate, fate: str, lost: frozenset[str] | None = None, worth: float = 1) -> None:
    """A failure earns nothing, or a shallow bug would draw the whole search to itself."""
    tally.programs[fate] += 1
    is_seed = not any("." in op for op in candidate.ops)
    rewards = {op: 0 if lost is None else worth if op in lost or is_seed else worth * _INDIRECT for op in candidate.ops}
    for op, reward in {**rewards, "": max(rewards.values(), default=0 if lost is None else worth)}.items():
        tally.weights.note(candidate.family, op, reward)
