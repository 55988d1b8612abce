"""From dumps to the whole module after each pass.

A pass manager takes one function through all of its passes before it starts on the next. So the module as it would
stand after one of those passes is never printed, and is put together here from the dumps of its functions.
"""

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
    line: int = 0  # of its first dump in the log
    problem: str = ""
    pieces: dict[Site, Printed] = field(default_factory=dict)


def runs(dumps: Sequence[Dump]) -> Iterator[tuple[Dump | None, Dump | None]]:
    """The dumps before and after each run of a pass. Passes that another runs, as `inline` does, are part of it."""
    partners: dict[int, int] = {}
    pending: list[int] = []
    for place, dump in enumerate(dumps):
        if not dump.is_after:
            pending.append(place)
        elif matching := [each for each in pending if dumps[each].source.name == dump.source.name]:
            partners[matching[-1]] = place
            del pending[pending.index(matching[-1]) :]
    place = 0
    while place < len(dumps):
        last = partners.get(place, place)
        yield None if dumps[place].is_after else dumps[place], dumps[last] if dumps[last].is_after else None
        place = last + 1


class Splicer:
    """Takes the runs in order. `stages[0]` is the input."""

    def __init__(self, start: Printed | None, on_any_op: frozenset[str] = frozenset()) -> None:
        self.stages = [Stage(Pass("input"), start)]
        self._on_any_op = on_any_op  # the passes whose runs on ops of several kinds are one step
        self._incomplete: list[Stage] = []  # spliced since the last dump of the whole module
        self._unfinished: Pass = UNLOGGED  # a pass of which the log has the start and not the end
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
        if before and before.printed and (is_whole or (before.scope and not self._open)):
            self.observe(before.printed, before.line)
        if after is None:
            if not is_whole and self._unfinished is not UNLOGGED and first.printed:
                self._splice(self._unfinished, None, first)
            self._unfinished = first.source if is_whole or self._base else UNLOGGED
        elif after.printed is None:
            self._add_whole(Stage(after.source, None, line=after.line, problem="its dump is cut short"))
        elif is_whole:
            self._add_whole(Stage(after.source, after.printed, line=after.line))
        else:
            self._splice(after.source, before, after)

    def stop(self, dump: Dump) -> Stage:
        """The stage of a run that did not get to its end."""
        if self._is_whole(dump):
            if dump.printed and not dump.is_after:
                self.observe(dump.printed, dump.line)
            return Stage(dump.source, None)
        found = self._candidates(dump)
        return self._stage_for(found[0], dump.source, dump.line) if found else Stage(dump.source, None)

    def observe(self, whole: Printed, line: int = 0) -> None:
        """A dump of the whole module that no pass is known to have led to."""
        self.close()
        if len(self.stages) == 1 and self._base is None:
            self.stages[0].printed = whole
        if self._base is None or whole.body != self._base.body or self._unfinished is not UNLOGGED:
            self._add_whole(Stage(self._unfinished, whole, line=line))

    def close(self) -> None:
        """Put together the module after each of the open stages."""
        pieces: dict[Site, Printed] = {}
        base = printed = self._base
        for stage in self._open if base else ():
            pieces |= stage.pieces
            printed = stage.printed = base.replacing(pieces) if base and stage.pieces else printed
        self._incomplete += self._open
        self._rebase(printed)

    def _add_whole(self, stage: Stage) -> None:
        self.close()
        for each in self._incomplete:
            if each.printed and stage.printed:
                each.printed = each.printed.completed_from(stage.printed)
        self.stages.append(stage)
        self._incomplete, self._unfinished = [], UNLOGGED
        self._rebase(stage.printed)

    def _is_whole(self, dump: Dump) -> bool:
        if dump.printed is None:
            return True
        own, top = dump.printed.site, self._base and self._base.site
        if dump.scope:
            return dump.scope == (own.kind, own.name)
        if own.kind != (top.kind if top else MODULE):
            return False
        found = self._candidates(dump)
        return not found or any(each.start == 0 for each in found)

    def _candidates(self, dump: Dump) -> list[Site]:
        """The ops of the module that the dump may be of."""
        assert dump.printed
        base, own = self._base, dump.printed.site
        kind, name = dump.scope or (own.kind, own.name)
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
            self._add_whole(Stage(source, after.printed, after.scope[0], after.line))
        elif len(pieces) != 1:
            problem = "the log does not show where its function stands; add --mlir-print-ir-module-scope"
            self._add_whole(Stage(source, None, line=after.line, problem=problem))
        else:
            site, piece = pieces[0]
            stage = self._stage_for(site, source, after.line)
            earlier = named.printed if named is not after and not after.scope else self._latest.get(site)
            if earlier is None or earlier.body != piece.body:
                stage.pieces[site] = self._latest[site] = piece

    def _stage_for(self, site: Site, source: Pass, line: int) -> Stage:
        """The first open stage of this pass that the op has yet to go through."""
        for place in range(self._reached.get(site, 0), len(self._open)):
            stage = self._open[place]
            if stage.source == source and (stage.kind == site.kind or source.name in self._on_any_op):
                break
        else:
            place, stage = len(self._open), Stage(source, None, site.kind, line)
            self._open.append(stage)
            self.stages.append(stage)
        self._reached[site] = place + 1
        return stage
