"""The tool under test, held to the time that is left."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from congrue.pipelines.commands import Command
from congrue.pipelines.faults import outputs
from congrue.pipelines.tools import Failure

_LEAST_SECONDS = 1.0


@dataclass(frozen=True)
class Tool:
    command: Command
    time_limit: float  # for one program
    deadline: float  # by the clock that workers share

    @property
    def seconds_left(self) -> float:
        """A little is always left, to finish what has been started."""
        return max(self.deadline - time.time(), _LEAST_SECONDS)

    @property
    def seconds(self) -> float:
        """How long a run may be silent now."""
        return min(self.time_limit, self.seconds_left)

    def verified(self, texts: Sequence[str]) -> Iterator[str | Failure]:
        """Each in the generic form as the tool prints it, or why the tool does not take it."""
        return self._outputs(self.command.with_passes([]), texts)

    def transformed(self, texts: Sequence[str]) -> Iterator[str | Failure]:
        return self._outputs(self.command, texts)

    def _outputs(self, command: Command, texts: Sequence[str]) -> Iterator[str | Failure]:
        """They end early at the deadline."""
        seconds = self.seconds
        for output in outputs(command, texts, seconds):
            if isinstance(output, Failure) and output.kind == "hang" and seconds < self.time_limit:
                return
            yield output.strip() if isinstance(output, str) else output
            if time.time() > self.deadline:
                return
