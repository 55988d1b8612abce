"""Many programs through one process of a tool that may crash or hang on any of them."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from congrue.mlir.document import SPLIT_MARKER
from congrue.pipelines.commands import Command
from congrue.pipelines.tools import Failure, Outcome, diagnosed

_FLAGS = ("--mlir-disable-threading", "--mlir-print-op-generic", "--split-input-file", "--dump-pass-pipeline")
_START = re.compile(r"^Pass Manager with.*\n.*\n", re.M)  # is logged as each program enters the passes
_MARKER = re.compile(rf"^{SPLIT_MARKER}$", re.M)
_LEAST_SECONDS = 1.0


@dataclass(frozen=True)
class Tool:
    command: Command
    time_limit: float  # for one program
    deadline: float  # by the clock that workers share

    @property
    def seconds(self) -> float:
        """How long a run may be silent now. Near the deadline that is too short to show a hang."""
        return min(self.time_limit, max(self.deadline - time.time(), _LEAST_SECONDS))

    def _run(self, command: Command, texts: Sequence[str]) -> tuple[Outcome, list[str]]:
        outcome = command.run(f"\n{SPLIT_MARKER}\n".join(texts), _FLAGS, self.seconds)
        return outcome, [each.strip() for each in _MARKER.split(outcome.output)]

    def verified(self, texts: Sequence[str]) -> list[str]:
        """Each in the generic form as the tool prints it, or "" if the tool does not take it."""
        if not texts:
            return []
        outcome, outputs = self._run(self.command.with_passes([]), texts)
        if not _has_died(outcome) and len(outputs) == len(texts):
            return outputs
        if len(texts) == 1 or time.time() > self.deadline:
            return [""] * len(texts)
        return self.verified(texts[: len(texts) // 2]) + self.verified(texts[len(texts) // 2 :])

    def transformed(self, texts: Sequence[str]) -> dict[int, str | Failure]:
        """What the passes make of each valid program, by its position. Those for which time ran out are missing."""
        results: dict[int, str | Failure] = {}
        pending = [list(range(len(texts)))]
        while pending and (not results or time.time() < self.deadline):
            if not (places := pending.pop()):
                continue
            outcome, outputs = self._run(self.command, [texts[each] for each in places])
            logs = _START.split(outcome.log)[1:] or [outcome.log]
            if not _has_died(outcome) and len(outputs) == len(logs) == len(places):
                results |= {n: output or diagnosed(log, "it failed") for n, output, log in zip(places, outputs, logs)}
            elif _has_died(outcome) and len(logs) <= len(places):
                if outcome.code is None and outcome.seconds_allowed < self.time_limit:
                    break
                last = len(logs) - 1
                results[places[last]] = outcome.failure(logs[last]) or diagnosed(logs[last], "it failed")
                # What it had made of those before may have died in its buffer.
                kept = list(zip(places[:last], outputs[:-1], logs))
                results |= {n: output or diagnosed(log, "it failed") for n, output, log in kept}
                pending += [places[last + 1 :], places[len(kept) : last]]
            elif len(places) > 1:
                pending += [places[len(places) // 2 :], places[: len(places) // 2]]
            else:
                results[places[0]] = diagnosed(outcome.log, "its output cannot be told apart")
        return results


def _has_died(outcome: Outcome) -> bool:
    failure = outcome.failure(outcome.log)
    return failure is not None and failure.kind in ("crash", "hang")
