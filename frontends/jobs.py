"""One optimisation, from text to text: whole, or in pieces that workers can share."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from congrue import mlir, progress
from congrue.engine.egraph.report import Report
from congrue.engine.errors import InputError
from congrue.engine.ir.parser import collector_paused
from congrue.engine.language.library import Rules
from congrue.engine.memory import one_run
from congrue.engine.options import Options
from congrue.engine.parallel import map_tasks
from congrue.engine.rewriting.rounds import optimize_modules
from congrue.mlir.pieces import cut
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
    def run(self, reading: mlir.Reading | None = None) -> Result:
        """`reading` is that of the whole text, if it has been started."""
        ends = time.time() + self.options.time_limit  # by the clock that workers share
        stays_here = self.options.explain or self.options.on_iteration  # a history cannot be sent back
        jobs, scheduler = (1, None) if stays_here else (self.jobs, self.scheduler)
        work = partial(replace(self, text="")._optimize, ends)
        if not reading and (found := cut(self.text, self.is_split, jobs > 1 or bool(scheduler))):
            with suppress(InputError):  # the whole text gives the right place, or reads although a piece did not
                outcomes = list(map_tasks(work, found.pieces, jobs, scheduler))
                report = Report()
                for _, each in outcomes:
                    report.add(each)
                return Result(found.join([text for text, _ in outcomes]), report, self)
        ((text, report),) = map_tasks(partial(work, reading=reading), [self.text], jobs, scheduler)
        return Result(text, report, self)

    @one_run()
    def _optimize(self, ends: float, text: str, reading: mlir.Reading | None = None) -> tuple[str, Report]:
        with collector_paused(), mlir.blaming_invalid_ops(text, self.file, self.mlir_opt, self.is_split):
            documents = (reading or self.read(text)).documents()
            watcher = self.options.on_iteration or progress.note_iteration
            options = replace(self.options, time_limit=max(0.0, ends - time.time()), on_iteration=watcher)
            report = optimize_modules([each.module.op for each in documents], list(self.rules), options)
            return mlir.write_all(documents, self.generic), report
