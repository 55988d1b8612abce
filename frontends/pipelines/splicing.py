"""From dumps to the whole module after each pass.

A pass manager takes one function through all of its passes before it starts on the next. So the module as it would
stand after one of those passes is never printed, and is put together here from the dumps of its functions.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from congrue.engine.ir.nodes import MODULE
from congrue.pipelines.commands import Pass
from congrue.pipelines.dumps import Dump
from congrue.pipelines.printed import Printed, Site, pattern_of, sites

UNLOGGED = Pass("passes that the log leaves out")


@dataclass
class Stage:
    """The module after a pass, or why it is not known."""

    source: Pass
    printed: Printed | None
    kind: str = ""  # of the ops that the pass ran on; "" for the whole module
    depth: int = 0  # of those ops in the module, where it is known
    problem: str = ""
    pieces: dict[Site, Printed] = field(default_factory=dict)


def runs(dumps: Sequence[Dump]) -> Iterator[tuple[Dump | None, Dump | None]]:
    """The dumps before and after each run of a pass. Passes that another runs, as `inline` does, are part of it."""
    ends: dict[int, int] = {}
    pending: list[int] = []
    for place, dump in enumerate(dumps):
        if not dump.is_after:
            pending.append(place)
        elif same := [each for each in pending if dumps[each].source.name == dump.source.name]:
            # Threads work on several functions at once, and a pass may rename its op.
            start = next((each for each in reversed(same) if dumps[each].subject == dump.subject), same[-1])
            pending.remove(start)
            ends[start] = place
    paired, running = set(ends.values()), list[int]()
    for place, dump in enumerate(dumps):
        running = [each for each in running if ends[each] > place]
        if place in paired or any(_is_inside(dump, dumps[each], dumps[ends[each]]) for each in running):
            continue
        running += [place] if place in ends else []
        yield (None, dump) if dump.is_after else (dump, dumps[ends[place]] if place in ends else None)


def _is_inside(dump: Dump, start: Dump, end: Dump) -> bool:
    """Whether it is of the op that a running pass has, or of one inside that. Other threads work beside it."""
    kind, outer = dump.subject[0], start.subject[0]
    if kind == outer:
        return dump.subject == start.subject
    texts = (each.printed.body for each in (start, end) if each.printed)
    return outer == MODULE or any(re.search(pattern_of(kind), text) for text in texts)


class Splicer:
    """Takes the runs in order. `stages[0]` is the input, and the list is whole after `close`."""

    def __init__(self, start: Printed | None, on_any_op: frozenset[str] = frozenset()) -> None:
        self.stages = [Stage(Pass("input"), start)]
        self._on_any_op = on_any_op  # the passes whose runs on ops of several kinds are one step
        self._incomplete: list[Stage] = []  # spliced since the last dump of the whole module
        # The passes of which the log has the start and not the end: on the whole module, and on each op in it.
        self._unfinished: list[Pass] = []
        self._started: dict[tuple[str, str], Pass] = {}
        self._rebase(start)

    def _rebase(self, base: Printed | None) -> None:
        self._base = base
        self._sites: dict[str, dict[str, list[Site]]] = {}
        self._open: list[Stage] = []
        self._reached: dict[Site, int] = {}  # how many of the open stages each op has been through
        self._latest: dict[Site, Printed] = {}

    def add(self, before: Dump | None, after: Dump | None) -> None:
        first = before or after
        assert first
        is_whole = self._is_whole(first)
        if before and before.printed and (is_whole or (before.scope and not (self._open or self._started))):
            self.observe(before.printed)
        if after is None:
            self._start(first, is_whole)
        elif after.printed is None:
            self._add_whole(Stage(after.source, None, problem="its dump is cut short"))
        elif is_whole:
            self._add_whole(Stage(after.source, after.printed))
        else:
            self._splice(after.source, before, after)

    def _start(self, dump: Dump, is_whole: bool) -> None:
        """What a pass is given is what the one before has left. A function alone tells too little of a module's."""
        if is_whole or self._unfinished:
            self._unfinished += [dump.source] if dump.source not in self._unfinished else []
            return
        if dump.subject in self._started:
            self._splice(self._started[dump.subject], None, dump)
        self._started[dump.subject] = dump.source

    def stop(self, dump: Dump) -> Stage:
        """The stage of a run that did not get to its end."""
        if self._is_whole(dump):
            if dump.printed and not dump.is_after:
                self.observe(dump.printed)
            return Stage(dump.source, None)
        found = self._candidates(dump)
        return self._stage_for(found[0], dump.source) if found else Stage(dump.source, None)

    def observe(self, whole: Printed) -> None:
        """A dump of the whole module that no pass is known to have led to."""
        self.close()
        if len(self.stages) == 1 and self._base is None:
            self.stages[0].printed = whole
        if passes := list(dict.fromkeys([*self._unfinished, *self._started.values()])):
            self._add_whole(Stage(Pass(" or ".join(map(str, passes))) if passes[1:] else passes[0], whole))
        elif self._base is None or whole.body != self._base.body:
            self._add_whole(Stage(UNLOGGED, whole))

    def close(self) -> None:
        """Put together the module after each of the open stages."""
        pieces: dict[Site, Printed] = {}
        base = printed = self._base
        for stage in self._open if base else ():
            pieces |= stage.pieces
            printed = stage.printed = base.replacing(pieces) if base and stage.pieces else printed
        self._incomplete += self._open
        self.stages += self._open
        self._rebase(printed)

    def _add_whole(self, stage: Stage) -> None:
        self.close()
        for each in self._incomplete:
            if each.printed and stage.printed:
                each.printed = each.printed.completed_from(stage.printed)
        self.stages.append(stage)
        self._incomplete, self._unfinished, self._started = [], [], {}
        self._rebase(stage.printed)

    def _is_whole(self, dump: Dump) -> bool:
        if dump.printed is None:
            return True
        own, top = dump.printed.site, self._base.site if self._base else None
        if dump.scope:
            return dump.scope == (own.kind, own.name)
        if own.kind != (top.kind if top else MODULE):
            return False
        found = self._candidates(dump)
        is_another = top is not None and "" != top.name != own.name != ""  # so one of the two is an inner module
        return any(each.start == 0 for each in found) if found else not is_another

    def _candidates(self, dump: Dump) -> list[Site]:
        """The ops of the module that the dump may be of."""
        assert dump.printed
        base, own, (kind, name) = self._base, dump.printed.site, dump.subject
        if base is None:
            return []
        if kind not in self._sites:
            self._sites[kind] = {}
            for site in sites(base.body, pattern_of(kind)):
                self._sites[kind].setdefault(site.name, []).append(site)
        found = self._sites[kind].get(name, [])
        if len(found) > 1 and not dump.scope:
            opening = dump.printed.body[: dump.printed.body.index("\n") + 1]
            found = [each for each in found if each.location == own.location] or found
            found = [each for each in found if base.body.startswith(each.margin + opening, each.start)] or found
        return found

    def _splice(self, source: Pass, before: Dump | None, after: Dump) -> None:
        assert after.printed
        named = before if before and before.printed else after
        found = self._candidates(named)
        # An op inside one that has been replaced must be looked for in the new text, and so must one around it.
        is_new = len(found) != 1 or found[0] not in self._reached
        if self._open and is_new and (not found or any(new.overlaps(old) for new in found for old in self._reached)):
            self.close()
            found = self._candidates(named)
        pieces = [(site, after.printed) for site in found]
        if after.scope:
            theirs = [
                each for each in sites(after.printed.body, pattern_of(after.scope[0])) if each.name == after.scope[1]
            ]
            pieces = list(zip(found, map(after.printed.at, theirs))) if len(theirs) == len(found) else []
        if after.scope and len(pieces) != 1:
            self._add_whole(Stage(source, after.printed, after.scope[0]))
        elif len(pieces) != 1:
            problem = "the log does not show where its function stands; add --mlir-print-ir-module-scope"
            self._add_whole(Stage(source, None, problem=problem))
        else:
            site, piece = pieces[0]
            stage = self._stage_for(site, source)
            earlier = named.printed if named is not after and not after.scope else self._latest.get(site)
            if earlier is None or earlier.body != piece.body:
                stage.pieces[site] = self._latest[site] = piece

    def _stage_for(self, site: Site, source: Pass) -> Stage:
        """The first open stage of this pass that the op has yet to go through."""
        depth, passed = len(site.margin) // 2, self._reached.get(site, 0)
        ahead = [place for place in range(passed, len(self._open)) if self._open[place].depth == depth]
        for place in ahead:
            stage = self._open[place]
            if stage.source == source and (stage.kind == site.kind or source.name in self._on_any_op):
                break
        else:
            # A log of changes only shows other ops going straight on to later passes.
            place = next((each for each in ahead if self._open[each].kind == site.kind), len(self._open))
            self._open.insert(place, stage := Stage(source, None, site.kind, depth))
            self._reached = {each: count + (count > place) for each, count in self._reached.items()}
        self._reached[site] = place + 1
        return stage
