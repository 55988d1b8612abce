"""Tests for the reducer: does a smaller program still show what went wrong with a pass?"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from congrue.engine.errors import CongrueError
from congrue.engine.permissions import permissions
from congrue.engine.verification.verdicts import Counterexample, Verdict
from congrue.mlir.document import SPLIT_MARKER
from congrue.mlir.reading import MARKER_LINE
from congrue.pipelines.commands import Command
from congrue.pipelines.dumps import run_for_ir
from congrue.pipelines.histories import Snapshot
from congrue.pipelines.judging import compare
from congrue.pipelines.tools import Failure

_FLAGS = ("--mlir-disable-threading", "--mlir-print-op-generic")
# No dialect has this op, so the tool's complaint about it shows how far it has got.
_FENCE = "congrue_fence"
_AT_FENCE = re.compile(rf"^.*error: .*'{_FENCE}'.*\n(?:{_FENCE}\n *\^\n)?", re.M)
_LEAST_EFFORT = 0.05


def outputs(command: Command, texts: Sequence[str], time_limit: float) -> Iterator[str | Failure]:
    """What the command makes of each text. Starting it takes longer than a small text does, so one process has all."""
    if len(texts) == 1:
        outcome = run_for_ir(command, texts[0], _FLAGS, time_limit)
        yield outcome.failure(outcome.log) or outcome.output
    elif texts:
        whole = f"\n{SPLIT_MARKER}\n{_FENCE}\n{SPLIT_MARKER}\n".join(texts)
        outcome = run_for_ir(command, whole, [*_FLAGS, "--split-input-file"], time_limit)
        said, printed = _AT_FENCE.split(outcome.log), MARKER_LINE.split(outcome.output)[::2]
        failure = outcome.failure(said[-1])
        if failure and failure.kind in ("crash", "hang"):  # which loses all output
            yield from outputs(command, texts[: len(said) - 1], time_limit)
            yield failure
            yield from outputs(command, texts[len(said) :], time_limit)
        elif len(said) == len(printed) == len(texts):
            yield from (text if text.strip() else outcome.failure(log) or text for text, log in zip(printed, said))
        else:
            yield from (each for text in texts for each in outputs(command, [text], time_limit))


class SameFailure:
    """The tool crashes, hangs or fails as it did, on a program that it takes to be valid."""

    def __init__(self, command: Command, failure: Failure, time_limit: float) -> None:
        self.command, self._failure, self._time_limit = command, failure, time_limit

    def shows_in(self, text: str) -> bool:
        return all(self([text]))

    def __call__(self, texts: Sequence[str]) -> Iterator[bool]:
        for text, output in zip(texts, outputs(self.command, texts, self._time_limit)):
            is_same = isinstance(output, Failure) and output.signature == self._failure.signature
            yield is_same and isinstance(next(outputs(self.command.with_passes([]), [text], self._time_limit)), str)


class SameRefutation:
    """The output differs from the input in the same way, and on inputs that are as ordinary."""

    def __init__(self, command: Command, found: Counterexample, options: Mapping[str, Any], time_limit: float) -> None:
        self.command, self.found, self._time_limit = command, found, time_limit
        self._kinds = {found.kind, "value"}
        self._options: dict[str, Any] = {**options, "function": None, "replay": None, "explains": False}
        self._options |= {} if found.needs else {"ordinary_inputs": True}
        self._options |= {"index_width": found.index_width} if found.index_width else {}

    def shows_in(self, text: str) -> bool:
        """Also settles on the least work, and the most permissions, with which it does: most candidates hold."""
        (output,) = outputs(self.command, [text], self._time_limit)
        if isinstance(output, Failure):
            return False
        pair, asked = (Snapshot(text), Snapshot(output)), self._options
        self._options = asked | {"allow": permissions((), fast_math=True)}
        if not self._replays(pair):
            self._options = asked
        quick = self._options | {"effort": asked.get("effort", 1) * _LEAST_EFFORT, "prove": False}
        if self._searches(pair, quick):
            self._options = quick
        return self._replays(pair) or self._searches(pair, self._options)

    def __call__(self, texts: Sequence[str]) -> Iterator[bool]:
        for text, output in zip(texts, outputs(self.command, texts, self._time_limit)):
            pair = None if isinstance(output, Failure) else (Snapshot(text), Snapshot(output))
            yield pair is not None and (self._replays(pair) or self._searches(pair, self._options))

    def _replays(self, pair: tuple[Snapshot, Snapshot]) -> bool:
        with suppress(CongrueError):  # the function is gone, or takes other arguments now
            known = {"function": self.found.function, "replay": self.found.text}
            return self._accepts(compare(pair, **self._options | known))
        return False

    def _searches(self, pair: tuple[Snapshot, Snapshot], options: Mapping[str, Any]) -> bool:
        with suppress(CongrueError):
            return self._accepts(compare(pair, **options))
        return False

    def _accepts(self, verdict: Verdict) -> bool:
        for found in (part.counterexample for part in verdict.parts):
            if found and found.kind in self._kinds and set(found.needs) <= set(self.found.needs):
                self.found = found
                return True
        return False
