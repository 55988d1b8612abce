"""One round on a batch of functions that share an e-graph: encode, saturate, extract, place."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from congrue.engine.cost import Costs
from congrue.engine.egraph.builder import Builder
from congrue.engine.egraph.classes import Classes
from congrue.engine.egraph.encoding import Encoder
from congrue.engine.egraph.report import Report
from congrue.engine.egraph.rule_index import Selection
from congrue.engine.egraph.saturation import Saturation
from congrue.engine.extraction.choices import Choices
from congrue.engine.extraction.greedy import extract, parts_of
from congrue.engine.extraction.placement import Placer
from congrue.engine.heads import Decoder
from congrue.engine.ir.nodes import Op, Region
from congrue.engine.options import Options
from congrue.engine.terms import Term

# Once the time is up, extraction may take this much longer, so that what was found is not lost.
EXTRACTION_GRACE = 0.5
# A round takes as long as the last and gains less, so a large function gets another only after a gain of this share.
LARGE_UNIT = 20_000
LEAST_GAIN = 0.01


class Unit(NamedTuple):
    """Regions that share no term with any others: a function's, as a rule."""

    regions: Sequence[Region]
    decoder: Decoder
    size: int  # in ops
    name: str


@dataclass
class Run:
    """What all batches of one optimisation share."""

    options: Options
    selection: Selection
    costs: Costs
    deadline: float
    has_index: bool = True
    report: Report = field(default_factory=Report)
    withheld: dict[Op, frozenset[str]] = field(default_factory=dict)  # for the module as it now stands


class Batch:
    def __init__(self, units: Sequence[Unit], run: Run, selection: Selection | None = None) -> None:
        self.units, self.run = units, run
        self.builder = Builder(selection or run.selection, run.options, run.costs, run.report, run.has_index)
        self.encoder = Encoder(self.builder)
        self.encoder.withheld = run.withheld

    def rewrite(self, saturate: bool = True, whatever_the_cost: bool = False) -> list[Unit]:
        """Rewrite the units in place. Gives those in which another round may find more."""
        run, terms = self.run, self.builder.terms
        if not whatever_the_cost:
            self.builder.deadline = run.deadline
        self.saturation = saturation = Saturation(self.builder, run.deadline)
        with closing(saturation):
            if saturate:
                self.encoder.after_stretch = saturation.preload
            for unit in self.units:
                self.encoder.unit(unit.regions, unit.decoder)
            input_size = len(terms)
            self.classes = saturation.run(self.encoder.roots) if saturate else Classes(terms)
        self.choices = choices = Choices(self.classes, self.encoder.roots, run.costs)
        encoded = self.costs() if choices.options else None
        if choices.options:
            self._extract({choices.leaders[term.id] for term in (*self.classes.matched, *terms[input_size:])})
        costs = self.costs()
        # The lowest bits only break ties.
        kept = {
            n for n, cost in enumerate(costs) if whatever_the_cost or cost - len(terms) <= self.encoder.input_costs[n]
        }
        placer = Placer(choices, self.encoder.scopes)
        placer.place(kept)
        if run.options.explain:
            self.kept, self.output_roots = kept, self._read_back()
            run.report.history.append(self)
        retried = self._retry_without_gambles(kept, saturate)
        if encoded is None:
            return retried
        unfinished = placer.followed_links if saturation.is_saturated else kept
        least_gains = [LEAST_GAIN * cost * (unit.size > LARGE_UNIT) for unit, cost in zip(self.units, encoded)]
        gained = [n for n in sorted(unfinished) if encoded[n] - costs[n] > len(terms) + least_gains[n]]
        return [self.units[n] for n in gained] + retried

    def _retry_without_gambles(self, kept: set[int], saturate: bool) -> list[Unit]:
        """Casts that never met their opposites must not cost a function all its other rewrites."""
        lost = [unit for n, unit in enumerate(self.units) if n not in kept]
        if not lost or not self.builder.has_gambled:
            return []
        careful = Batch(lost, self.run, self.builder.selection)
        careful.builder.may_gamble = False
        return careful.rewrite(saturate)

    def _read_back(self) -> list[Term]:
        """The roots as they now stand in the IR, for an explanation to be held against."""
        run = self.run
        encoder = Encoder(Builder(Selection(), replace(run.options, explain=False), run.costs, Report(), False))
        for unit in self.units:
            encoder.unit(unit.regions, unit.decoder)
        return encoder.roots

    def _extract(self, touched: set[int]) -> None:
        run = self.run
        for part in parts_of(self.choices, touched):
            extract(self.choices, part, run.deadline + EXTRACTION_GRACE)
        if run.options.extract == "exact":
            from congrue.engine.extraction.exact import extract_exactly

            if not extract_exactly(self.choices, run.deadline):
                run.report.hit("time")

    def costs(self) -> list[int]:
        totals, choices = [0] * len(self.units), self.choices
        for term, cost, references in zip(choices.terms, choices.costs, choices.references):
            if references:
                totals[term.scope.unit] += cost
        return totals
