"""From a program that went wrong to the guilty pass, and on to a reduced file for a bug report."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from congrue.engine.errors import CongrueError
from congrue.fuzzing.changes import ops_in
from congrue.fuzzing.reports import Find
from congrue.fuzzing.tool import Tool
from congrue.pipelines.checking import check_passes
from congrue.pipelines.reducing import reduce, run_line
from congrue.pipelines.reports import PipelineVerdict

_SECONDS_TO_REDUCE = 60.0
_LANES = 200
_IMPATIENCE = 10  # a candidate for a hang is given this much less time, since most of those tried do hang


@dataclass(frozen=True)
class Triage:
    tool: Tool
    options: Mapping[str, Any]  # for the judge

    def judging(self, **changes: Any) -> dict[str, Any]:
        options = {**self.options, "prove": False, "lanes": _LANES, "long_loops": self.options["effort"] > 1, **changes}
        return options | {"time_limit": min(options["time_limit"], self.tool.seconds_left)}

    def check(self, text: str, **changes: Any) -> PipelineVerdict:
        """Runs one program alone, and pass by pass."""
        seconds = self.tool.seconds
        try:
            verdict = check_passes(text, self.tool.command, pass_time_limit=seconds, **self.judging(**changes))
        except Exception as error:  # one odd program must not end a run of hours
            return PipelineVerdict(error=f"{type(error).__name__}: {error}")
        failure = verdict.failed and verdict.failed.failure
        if failure and failure.kind == "hang" and seconds < self.tool.time_limit:
            return PipelineVerdict(error="the time ran out")
        return verdict

    def find_in(self, text: str, verdict: PipelineVerdict) -> Find | None:
        if (step := verdict.guilty or verdict.failed) is None:
            return None
        command = self.tool.command
        find = Find(verdict, ops_in(step.before or text), f"{run_line(command)}{text}\n", str(command))
        return None if find.kind == "error" or (find.kind == "invalid IR" and self._is_declined(text)) else find

    def _is_declined(self, text: str) -> bool:
        """A pass that declines an op words its error as the verifier would, but fails without the verifier too."""
        outcome = self.tool.command.run(text, ["--verify-each=false", "--mlir-print-op-generic"], self.tool.seconds)
        failure = outcome.failure(outcome.log)
        return failure is not None and failure.kind in ("error", "invalid IR")

    def reduced(self, find: Find) -> Find:
        """As it was, if it does not go wrong again."""
        patience = self.tool.seconds / (_IMPATIENCE if find.kind == "hang" else 1)
        options = self.judging(reduce_time_limit=min(_SECONDS_TO_REDUCE, self.tool.seconds_left))
        with suppress(CongrueError):
            made = reduce(find.text, self.tool.command, found=find.verdict, pass_time_limit=patience, **options)
            # A program that is merely slow passes for a hang while the patience is short.
            verdict = self.check(made.program) if find.kind == "hang" else made.verdict
            step = verdict.guilty or verdict.failed
            if step and (smaller := Find(verdict, ops_in(step.before), made.text, made.command)).kind == find.kind:
                return replace(smaller, is_reduced=made.is_minimal)
        return find
