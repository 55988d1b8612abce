"""`congrue.fuzz`: rounds of searching and reducing, until the time is up."""

import math
import os
import sys
import time as clock
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import count
from typing import Any

from congrue import progress as display
from congrue.checking import checked_options
from congrue.engine.errors import CongrueError, InputError, did_you_mean
from congrue.engine.files import plain
from congrue.engine.generation.families import families
from congrue.engine.parallel import map_tasks
from congrue.engine.verification.verdicts import counted
from congrue.fuzzing.corpus import SEEDS, Candidate, Corpus, taken_apart
from congrue.fuzzing.groups import Groups
from congrue.fuzzing.reports import HELD, Find, FuzzReport
from congrue.fuzzing.search import BATCH, Search, Share, Tally
from congrue.fuzzing.tool import Tool
from congrue.fuzzing.triage import Triage
from congrue.mlir.document import SPLIT_MARKER
from congrue.pipelines.checking import pieces_of
from congrue.pipelines.commands import Command, Words
from congrue.pipelines.dumps import listed_passes
from congrue.pipelines.histories import LISTING, record, refusal

SECONDS, PASS_TIME_LIMIT, TIME_LIMIT = 60.0, 10.0, 20.0
_LONGEST_ROUND = 15.0  # seconds for which workers search before they share what they have learnt
_TASKS_FOR_A_CLUSTER = 16


@display.working("fuzzing")
def fuzz(
    command: Words,
    seeds: str | Iterable[str] | Mapping[str, str] = (),
    *,
    time: float = SECONDS,
    programs: int | None = None,
    ops: str | Iterable[str] = (),
    generate: bool = True,
    output: str | os.PathLike[str] | None = None,
    seed: int = 0,
    pass_time_limit: float = PASS_TIME_LIMIT,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[Find], None] = lambda _: None,
    **options: Any,
) -> FuzzReport:
    """Look for programs on which `command`, such as `"mlir-opt --canonicalize"`, goes wrong, for `time` seconds.

    `seeds` are texts to mutate, or a mapping from file names to such texts. `ops` names the dialects or ops to
    generate programs of, and `generate=False` keeps to the seeds. It stops early after `programs` programs, or on an
    interrupt. Each find is written into the folder `output`, if there is one. The other options are those of `check`.
    """
    started = clock.time()
    if not (0 < time < math.inf and pass_time_limit > 0):
        raise CongrueError("error: the time must be positive and finite")
    if jobs < 1 or (programs is not None and programs < 1):
        raise CongrueError(f"error: {f'jobs may not be {jobs}' if jobs < 1 else 'there must be at least one program'}")
    options = checked_options(**{"effort": 1, "time_limit": TIME_LIMIT, "seed": seed, **options})
    options["index_width"] = options.get("index_width") or 64
    tool, groups = Tool(Command.of(command), pass_time_limit, started + time), Groups(output, progress)
    length = record("module {}", tool.command, "<an empty module>", pass_time_limit).length
    if listed_passes(tool.command.with_passes([]).run("module {}", [LISTING], pass_time_limit).log):
        raise CongrueError(f"error: {tool.command.name} adds passes of its own; name them all in the command")
    corpus, remarks = _read_seeds(_named(seeds), replace(tool, deadline=math.inf))
    corpus.wanted, corpus.generates = _wanted_ops([ops] if isinstance(ops, str) else ops), generate
    if not (generate or corpus.seeds):
        raise CongrueError("error: there is no seed with a function to mutate, and nothing is to be generated")
    campaign = _Campaign(Search(Triage(tool, options), length > 1), corpus, groups, seed, programs or sys.maxsize)
    is_interrupted = False
    try:
        campaign.run(jobs, scheduler)
    except KeyboardInterrupt:
        is_interrupted = True
    finds, total = groups.finish(), campaign.total
    counts = total.programs, total.changed_ops, total.obstacles
    return FuzzReport(str(tool.command), finds, *counts, clock.time() - started, seed, is_interrupted, remarks)


def _named(seeds: str | Iterable[str] | Mapping[str, str]) -> Mapping[str, str]:
    if not isinstance(seeds, Mapping):
        seeds = {f"<seed {n}>": text for n, text in enumerate([seeds] if isinstance(seeds, str) else seeds, 1)}
    if not all(isinstance(each, str) for each in seeds.values()):
        raise TypeError("fuzz takes the texts of its seeds")
    return seeds


def _read_seeds(files: Mapping[str, str], tool: Tool) -> tuple[Corpus, list[str]]:
    """A test file may have parts that are meant to be invalid, so only a file without a valid part is an error."""
    seeds, scripts, remarks = list[str](), list[str](), list[str]()
    for file, text in files.items():
        pieces = [each for each in pieces_of(plain(text), tool.command.marker or SPLIT_MARKER) if each[1].strip()]
        valid = [each for each in tool.verified([piece for _, piece in pieces]) if isinstance(each, str)]
        if pieces and not valid:
            line, piece = pieces[0]
            outcome = tool.command.with_passes([]).run("\n" * (line - 1) + piece, (), tool.time_limit)
            failure = outcome.failure(outcome.log)
            raise (
                refusal(failure, tool.command, file) if failure else InputError("the tool prints nothing for it", file)
            )
        if len(valid) < len(pieces):
            remarks.append(f"{file}: left out {counted(len(pieces) - len(valid), 'part')} that the tool does not take")
        for each in valid:
            has_function, script = taken_apart(each)
            seeds += [each] * has_function
            scripts += [script] * bool(script)
    return Corpus(list(dict.fromkeys(seeds)), list(dict.fromkeys(scripts))), remarks


def _wanted_ops(names: Iterable[str]) -> list[str]:
    wanted: list[str] = []
    for name in filter(None, (part.strip() for each in names for part in each.split(","))):
        known = sorted({op for family in families().values() for op in family.ops})
        if not (found := [op for op in known if fnmatchcase(op, name) or op.startswith(f"{name}.")]):
            known += sorted({op.partition(".")[0] for op in known})
            raise CongrueError(f"error: no op to generate is named '{name}'{did_you_mean(name, known)}")
        wanted += found
    return wanted


class _Campaign:
    def __init__(self, search: Search, corpus: Corpus, groups: Groups, seed: int, most: int) -> None:
        self.search, self.corpus, self.groups, self.seed, self.left = search, corpus, groups, seed, most
        self.total = Tally()
        self.untried = [Candidate(text, SEEDS, [str(n)]) for n, text in enumerate(corpus.seeds)]

    def run(self, jobs: int, scheduler: str | None) -> None:
        workers = _TASKS_FOR_A_CLUSTER if scheduler and jobs == 1 else jobs
        self.search.warm_up()
        started, deadline = clock.time(), self.search.triage.tool.deadline
        for turn in count():
            if (now := clock.time()) >= deadline:
                return
            # Alone, a round is one batch, so that the same seed gives the same programs on any machine.
            seconds = min(_LONGEST_ROUND, (now - started) / 2, (deadline - now) / 2) + 1 if workers > 1 else 0
            tasks: list[Find | Share] = [*self.groups.take(workers)]
            if workers > 1 or not tasks:
                tasks += self._searches(turn, workers)
            if not tasks:
                return
            self._run_round(tasks, min(now + seconds, deadline), jobs, scheduler)

    def _run_round(self, tasks: list[Find | Share], until: float, jobs: int, scheduler: str | None) -> None:
        unfinished = tasks[:]
        try:
            for outcome in map_tasks(partial(_work, self.search, self.corpus, until), tasks, jobs, scheduler):
                task = unfinished.pop(0)
                if isinstance(outcome, Tally):
                    self._learn(outcome)
                elif isinstance(task, Find):
                    self.groups.add(task, outcome)
                self._show()
        except KeyboardInterrupt:
            for task in unfinished:
                if isinstance(task, Share):
                    self._learn(task.tally)
            raise

    def _searches(self, turn: int, workers: int) -> list[Share]:
        share = max(self.left // workers, min(self.left, BATCH))
        tasks: list[Share] = []
        for worker in range(min(workers, self.left // share) if self.left > 0 else 0):
            first, self.untried = self.untried[: min(BATCH, share)], self.untried[min(BATCH, share) :]
            tasks.append(Share(f"{self.seed} {turn} {worker}", share, first))
        return tasks

    def _learn(self, tally: Tally) -> None:
        self.left -= tally.drawn
        self.total.programs += tally.programs
        self.total.changed_ops += tally.changed_ops
        self.total.obstacles += tally.obstacles
        self.corpus.weights.add(tally.weights)
        self.groups.waiting += tally.finds
        for change, text in tally.kept.items():
            self.corpus.keep(change, text)

    def _show(self) -> None:
        programs = self.total.programs
        display.note(
            f"{counted(programs.total(), 'program')}, {programs[HELD]:,} held, {counted(len(self.groups), 'find')}"
        )


def _work(search: Search, corpus: Corpus, until: float, task: Find | Share) -> Find | Tally:
    if isinstance(task, Find):
        return search.triage.reduced(task)
    # A worker that was busy reducing comes to its search late.
    return Tally() if until < clock.time() - 1 and not task.first else search.run(task, corpus, until)
