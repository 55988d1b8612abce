"""One round on a batch of functions that share an e-graph: encode, saturate, extract, place."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from congrue.engine.cost import Costs
from congrue.engine.egraph.builder import Builder
from congrue.engine.egraph.encoding import Encoder, Settled
from congrue.engine.egraph.report import Report
from congrue.engine.egraph.rule_index import RuleIndex, Shortlists
from congrue.engine.egraph.saturation import Saturation
from congrue.engine.enodes import ENode
from congrue.engine.extraction.choices import Choices
from congrue.engine.extraction.greedy import extract, parts_of
from congrue.engine.extraction.placement import Placer
from congrue.engine.heads import Decoder
from congrue.engine.ir.nodes import MODULE, Op, Region
from congrue.engine.options import Options
from congrue.engine.passes.context import Context, MemoryLimits
from congrue.engine.passes.repetition import nest_inside
from congrue.engine.pruning import pruned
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


def owners_in(module: Op) -> Iterator[tuple[Op, Decoder]]:
    """The ops whose regions may be units, also in nested modules."""
    decoder, members = Decoder(module), module.members()
    for owner in [module] if any(op.results for op in members) else members:
        if owner.name == MODULE and owner is not module:
            yield from owners_in(owner)
        else:
            yield owner, decoder


@dataclass
class Run:
    """What all batches of one optimisation share."""

    options: Options
    shortlists: Shortlists
    costs: Costs
    deadline: float
    has_index: bool = True
    report: Report = field(default_factory=Report)
    withheld: dict[Op, frozenset[str]] = field(default_factory=dict)  # for the module as it now stands
    settled: Settled = field(default_factory=dict)
    memory_limits: MemoryLimits = field(default_factory=dict)
    can_write: Callable[[Term], bool] | None = None  # where the module's platform lacks f64, or some `matrix` ops


class Batch:
    def __init__(self, units: Sequence[Unit], run: Run, shortlists: Shortlists | None = None) -> None:
        self.units, self.run = units, run
        self.builder = Builder(
            run.shortlists if shortlists is None else shortlists, run.options, run.costs, run.report, run.has_index
        )
        self.encoder = Encoder(self.builder, partial(nest_inside, Context(Op(MODULE), run.options)))
        self.builder.can_write = run.can_write
        self.encoder.withheld = run.withheld

    def rewrite(self, saturate: bool = True, whatever_the_cost: bool = False) -> list[Unit]:
        """Rewrite the units in place. Gives those in which another round may find more."""
        run, encoder, nodes = self.run, self.encoder, self.builder.nodes
        if not whatever_the_cost:
            self.builder.deadline = run.deadline
            encoder.settled = run.settled
        for unit in self.units:
            encoder.unit(unit.regions, unit.decoder)
        self.saturation = saturation = Saturation(self.builder, run.deadline)
        if saturate:
            saturation.run(encoder.roots, encoder.start())
        self.builder.finish()
        self.classes = saturation.classes
        self.choices = choices = Choices(self.classes, encoder.roots, run.costs)
        encoded = costs = self.costs()
        if choices.options:
            self._extract()
            costs = self.costs()
        # The lowest bits only break ties.
        kept = {n for n, cost in enumerate(costs) if whatever_the_cost or cost - len(nodes) <= encoder.input_costs[n]}
        placer = Placer(choices, encoder.scopes)
        placer.place(kept)
        unfinished = placer.followed_links if saturation.has_ended else kept
        again = [n for n in sorted(unfinished) if self._is_worth_a_round(n, encoded[n], costs[n] + len(nodes))]
        if not whatever_the_cost:
            self._note_settled(placer, kept, again)
        if run.options.explain:
            self.kept, self.output_roots = kept, self._read_back()
            run.report.history.append(self)
        else:
            self._release()
        return [self.units[n] for n in again] + self._retry_without_casts(kept, saturate)

    def _is_worth_a_round(self, unit: int, before: int, after: int) -> bool:
        if self.units[unit].size > LARGE_UNIT and 0 < before - after <= LEAST_GAIN * before:
            pruned("further rounds on a large function that gained little")
            return False
        return after < before

    def _note_settled(self, placer: Placer, kept: set[int], again: list[int]) -> None:
        """For the functions that may be encoded again: those with another round, and those that a pass may change."""
        blocks = Counter(scope.unit for scope in self.encoder.scopes.values())
        if units := kept.intersection([*again, *(unit for unit, count in blocks.items() if count > 1)]):
            searched = self.saturation.finished() or self.encoder.quiet
            self.run.settled.update(placer.settled(node for node in searched if node.scope.unit in units))

    def _release(self) -> None:
        """The collector is paused, so the cycles must be cut for the e-graph to be freed before the next is built."""
        for scope in self.encoder.scopes.values():
            scope.steps = []
        for node in self.builder.nodes:
            node.eclass = None

    def _retry_without_casts(self, kept: set[int], saturate: bool) -> list[Unit]:
        """Casts that never met their opposites must not cost a function all its other rewrites."""
        lost = [unit for n, unit in enumerate(self.units) if n not in kept]
        if not lost or not self.builder.has_added_casts:
            return []
        careful = Batch(lost, self.run, self.builder.shortlists)
        careful.builder.may_add_casts = False
        return careful.rewrite(saturate)

    def _read_back(self) -> list[ENode]:
        """The roots as they now stand in the IR, for an explanation to be held against."""
        run = self.run
        encoder = Encoder(
            Builder(Shortlists(RuleIndex()), replace(run.options, explain=False), run.costs, Report(), False)
        )
        for unit in self.units:
            encoder.unit(unit.regions, unit.decoder)
        return encoder.roots

    def _extract(self) -> None:
        run, made = self.run, self.builder.nodes[self.saturation.input_size :]
        touched = {self.choices.leaders[node.id] for node in (*self.classes.matched, *made)}
        for part in parts_of(self.choices, touched):
            extract(self.choices, part, run.deadline + EXTRACTION_GRACE)
        if run.options.extract == "exact":
            from congrue.engine.extraction.exact import extract_exactly

            if not extract_exactly(self.choices, run.deadline):
                run.report.hit("time")

    def costs(self) -> list[int]:
        totals, choices = [0] * len(self.units), self.choices
        for node, cost, references in zip(choices.nodes, choices.costs, choices.references):
            if references:
                totals[node.scope.unit] += cost
        return totals
