"""One worker's share of the search: batches of programs go through the tool, and those that change are judged."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from congrue.engine.generation.families import families
from congrue.engine.memory import one_run
from congrue.engine.verification.verdicts import Status, Verdict
from congrue.fuzzing import changes, reports
from congrue.fuzzing.corpus import Candidate, Corpus, Weights
from congrue.fuzzing.reports import Find
from congrue.fuzzing.triage import Triage
from congrue.pipelines.histories import Snapshot
from congrue.pipelines.judging import compare
from congrue.pipelines.tools import Failure

BATCH = 48
_SCREENING = 0.03  # of the usual effort: nearly every wrong program is wrong on most inputs
_MOST_ELEMENTS = 1 << 20
_TIME_TO_SCREEN = 0.2  # of the time limit
_UNJUDGED = 0.2  # the reward of a change that could not be judged
_INDIRECT = 0.25  # the reward of an op that stayed as it was in a program that did not
_SHORT = 40  # lines. A longer program earns less, since it takes longer to judge and far longer to reduce.
_IDENTITY = """"func.func"() <{function_type = (i32, i32) -> i32, sym_name = "f"}> ({
^entry(%x: i32, %y: i32):
  "func.return"(NAME) : (i32) -> ()
}) : () -> ()"""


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
class Share:
    """What one worker is to search in one round."""

    seed: str
    most: int  # programs
    first: Sequence[Candidate]  # a batch to try before any is drawn
    tally: Tally = field(default_factory=Tally)  # where it runs in this process, an interrupt leaves this part full


@dataclass(frozen=True)
class Search:
    triage: Triage
    has_several_passes: bool

    def run(self, share: Share, corpus: Corpus, until: float) -> Tally:
        """Tries one batch, and more while there is time."""
        random, tally = Random(share.seed), share.tally
        self.warm_up()
        while tally.drawn < share.most and (not tally.drawn or time.time() < until):
            is_given = share.first and not tally.drawn
            batch = share.first if is_given else corpus.draw(random, min(BATCH, share.most - tally.drawn))
            with one_run():
                self._try_batch(batch, tally)
            tally.drawn += len(batch)
        return tally

    @property
    def _quickly(self) -> dict[str, Any]:
        effort, seconds = self.triage.options["effort"] * _SCREENING, self.triage.options["time_limit"]
        return {"effort": effort, "explains": False, "time_limit": seconds * _TIME_TO_SCREEN}

    def warm_up(self) -> None:
        """Loads the judge, so that no program's time goes on that, and forked workers inherit it."""
        families()
        self._screen(*(_IDENTITY.replace("NAME", name) for name in ("%x", "%y")))

    def _screen(self, before: str, after: str) -> Verdict:
        # The clock is read between ops, and one op on such a tensor can take minutes.
        if changes.most_elements(before + after) > _MOST_ELEMENTS * max(self.triage.options["effort"], 1):
            return Verdict(Status.UNJUDGED, "its tensors are too large to fuzz; give smaller seeds", is_late=True)
        try:
            return compare((Snapshot(before), Snapshot(after)), **self.triage.judging(**self._quickly))
        except Exception as error:  # one odd program must not end a run of hours
            return Verdict(Status.UNJUDGED, f"Congrue failed with {type(error).__name__}: {error}")

    def _try_batch(self, batch: Sequence[Candidate], tally: Tally) -> None:
        tool, valid = self.triage.tool, dict[str, Candidate]()
        for candidate, text in zip(batch, tool.verified([each.text for each in batch])):
            if isinstance(text, str) and candidate.text:
                valid.setdefault(text, candidate)
            else:
                _note(tally, candidate, reports.INVALID)
        for (before, candidate), after in zip(valid.items(), tool.transformed(list(valid))):
            if isinstance(after, Failure):
                _note(tally, candidate, self._failed(before, after, tally))
            else:
                self._judge(candidate, before, after, tally)

    def _failed(self, text: str, failure: Failure, tally: Tally) -> str:
        # To name the pass takes another run of the tool, so a failure that has been met is taken at its word.
        known = [each for each in tally.finds if each.step.failure and each.step.failure.signature == failure.signature]
        if known and failure.kind != "hang":
            tally.finds.append(known[0])
        elif failure.kind != "error" and (find := self.triage.find_in(text, self.triage.check(text))):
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
        holds, is_refuted = bool(verdict), verdict.status is Status.REFUTED
        # Where the last form cannot be judged, those on the way may be.
        if is_refuted or (not holds and self.has_several_passes and _may_be_bridged(verdict)):
            # The same effort draws the same inputs, so it finds the difference again.
            checked = self.triage.check(before, **self._quickly | {"explains": is_refuted})
            if is_refuted and not checked.guilty:
                checked = self.triage.check(before)
            if find := self.triage.find_in(before, checked):
                tally.finds.append(find)
                return _note(tally, candidate, reports.FAILED)
            holds = bool(checked) and not is_refuted
        worth = min(_SHORT / len(old), 1)
        if holds:
            tally.kept.setdefault(lost | {f"+{name}" for name in changes.lost_ops(new, old)}, before)
            return _note(tally, candidate, reports.HELD, lost, worth)
        cause = "no single pass could be blamed" if is_refuted else re.sub(r"\b\d[\d,]*", "N", verdict.detail)
        tally.obstacles[cause[:200]] += 1
        _note(tally, candidate, reports.UNJUDGED, lost, worth * _UNJUDGED)


def _may_be_bridged(verdict: Verdict) -> bool:
    return not verdict.is_late and not any(part.lacks_inputs for part in verdict.parts)


def _note(tally: Tally, candidate: Candidate, fate: str, lost: frozenset[str] | None = None, worth: float = 1) -> None:
    """A failure earns nothing, or a shallow bug would draw the whole search to itself."""
    tally.programs[fate] += 1
    is_seed = not any("." in op for op in candidate.ops)
    rewards = {op: 0 if lost is None else worth if op in lost or is_seed else worth * _INDIRECT for op in candidate.ops}
    for op, reward in {**rewards, "": max(rewards.values(), default=0 if lost is None else worth)}.items():
        tally.weights.note(candidate.family, op, reward, fate == reports.INVALID)
