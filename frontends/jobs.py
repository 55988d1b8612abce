"""One optimisation, from text to text: whole, or in pieces that workers can share."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest

from congrue import mlir, progress
from congrue.engine.egraph.report import Report
from congrue.engine.errors import InputError
from congrue.engine.ir.parser import collector_paused
from congrue.engine.language.library import Rules
from congrue.engine.memory import one_run
from congrue.engine.options import Options
from congrue.engine.parallel import map_tasks
from congrue.engine.rewriting.rounds import optimize_modules
from congrue.mlir.pieces import Start
from congrue.results import Result


@dataclass(frozen=True)
class Job:
    text: str = field(repr=False)
    file: str
    mlir_opt: str | None
    is_split: bool
    generic: bool
    rules: Rules
    options: Options
    jobs: int
    scheduler: str | None

    def read(self, text: str) -> mlir.Reading:
        return mlir.Reading(text, self.file, self.mlir_opt, self.is_split)

    @one_run()
    @progress.working("optimising")
    def run(self, start: Start | None = None) -> Result:
        """`start` is that of this job's text, if the caller has made it."""
        ends = time.time() + self.options.time_limit  # by the clock that workers share
        stays_here = self.options.explain or self.options.on_iteration  # a history cannot be sent back
        jobs, scheduler = (1, None) if stays_here else (self.jobs, self.scheduler)
        found, reading = start or Start.of(self.text, self.read, self.is_split, self.jobs, self.scheduler)
        work = partial(replace(self, text="")._optimize, ends)
        if found:
            with suppress(InputError):  # the whole text gives the right place, or reads although a piece did not
                if jobs > 1 or scheduler:
                    outcomes = list(map_tasks(work, found.pieces, jobs, scheduler))
                else:
                    outcomes = list(self._in_turn(ends, found.pieces, reading))
                report = Report()
                for _, each in outcomes:
                    report.add(each)
                return Result(found.join([text for text, _ in outcomes]), report, self)
        ((text, report),) = map_tasks(partial(work, reading=None if found else reading), [self.text], jobs, scheduler)
        return Result(text, report, self)

    def _in_turn(self, ends: float, pieces: list[str], reading: mlir.Reading | None) -> Iterator[tuple[str, Report]]:
        """While one piece is optimised, converters read the next and write the last."""
        unwritten: list[Callable[[], tuple[str, Report]]] = []
        for piece, following in zip_longest(pieces, pieces[1:]):
            reading, current = self.read(following) if following else None, reading
            unwritten.append(self._start(ends, piece, current))
            if unwritten[1:]:
                yield unwritten.pop(0)()
        yield unwritten[0]()

    def _optimize(self, ends: float, text: str, reading: mlir.Reading | None = None) -> tuple[str, Report]:
        return self._start(ends, text, reading)()

    @one_run()
    def _start(self, ends: float, text: str, reading: mlir.Reading | None) -> Callable[[], tuple[str, Report]]:
        """Optimises a text and starts to write it. Gives the function that waits for the output."""
        blaming = partial(mlir.blaming_invalid_ops, text, self.file, self.mlir_opt, self.is_split)
        with collector_paused(), blaming():
            documents = (reading or self.read(text)).documents()
            watcher = self.options.on_iteration or progress.note_iteration
            options = replace(self.options, time_limit=max(0.0, ends - time.time()), on_iteration=watcher)
            report = optimize_modules([each.module.op for each in documents], list(self.rules), options)
            writing = mlir.Writing(documents, self.generic)

        def finish() -> tuple[str, Report]:
            with collector_paused(), blaming():
                return writing.text(), report

        return finish
