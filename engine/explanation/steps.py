"""`--explain`: the named steps that lead from the input to the output, and no others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, Any

from congrue.engine.egraph.folder import fold_results
from congrue.engine.egraph.report import Entry, Pass
from congrue.engine.enodes import ENode
from congrue.engine.errors import CongrueError
from congrue.engine.explanation.derivations import Derivation, Hop, Numbering, in_order
from congrue.engine.explanation.naming import Namer, parts_within, written
from congrue.engine.explanation.proofs import Prover
from congrue.engine.heads import Body
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.parser import collector_paused, parse
from congrue.engine.ir.printer import print_op
from congrue.engine.ir.types import index_width
from congrue.engine.language.notation import to_module
from congrue.engine.language.rule import Rule
from congrue.engine.options import Options
from congrue.engine.rewriting.batch import Batch
from congrue.engine.terms import Term, drafted, leaf, postorder

if TYPE_CHECKING:
    from congrue.engine.verification.verdicts import Verdict

LARGEST_SPELLED_OPERAND = 3  # in ops and leaves; a larger one gets a name
LARGEST_WHOLE = 24  # a result of up to this size is shown in full after each step
LARGEST_SPELLED_SIDE = 200
MOST_FOLLOWED_DERIVATIONS = 200
DEPTHS = (0, 2, 6, 20, 200)  # to which a step's operands are judged with it, in turn


@dataclass(eq=False)
class Step:
    """One use of a rule, or one run of the passes over the skeleton, whose `before` and `after` are whole modules."""

    name: str
    function: str
    before: str
    after: str
    options: Options
    rule: Rule | None = None
    is_backward: bool = False  # an equality, used from right to left
    terms: tuple[Term, Term] | None = None
    operands: Sequence[Term] = ()  # the terms that the text of the sides gives by name
    definitions: dict[str, str] = field(default_factory=dict)  # of the names that appear here first
    whole: str = ""  # the result that the step is part of, as it now stands, if that is small and says more

    def context(self) -> list[tuple[str, str]]:
        lines = [("giving", self.whole)] if self.whole else []
        return lines + [("where", f"{name} = {text}") for name, text in self.definitions.items()]

    def __str__(self) -> str:
        if self.terms is None:
            return f"{self.name} (on the whole module)"
        lines = [("", self.before), ("=>", self.after), *self.context()]
        return "\n".join([self.name + " (right to left)" * self.is_backward, *(f"{a:>10} {b}" for a, b in lines)])

    def programs(self, depth: int = 0) -> tuple[Op, Op]:
        """Two modules. What the sides share is an argument, but for its top `depth` levels."""
        if self.terms is None:
            return parse(self.before).op, parse(self.after).op
        sides, leaves = self._cut(depth)
        return to_module(sides[0], leaves), to_module(sides[1], leaves)

    def check(self, time_limit: float = 60, seed: int = 0, known: dict[Any, Verdict] | None = None) -> Verdict:
        """Judge this step alone. A guard may have looked into the operands, so they come along as far as it takes.

        `known` keeps verdicts for other steps of the same run.
        """
        from congrue.engine.verification import Status, Verdict, judge

        allow = self.options.allow | (self.rule.needs if self.rule else frozenset())
        given = partial(judge, allow=allow, index_width=self.options.index_width, seed=seed, time_limit=time_limit)
        known = {} if known is None else known
        for depth in DEPTHS:
            programs = self.programs(depth)
            key = (allow, *map(print_op, programs))
            if key not in known:
                known[key] = given(*programs, effort=0.3, prove=False)
            verdict = known[key]
            if verdict or verdict.is_late or self.terms is None:
                return verdict
            if self._stands_alone(depth):
                if verdict.counterexample:
                    instance = self._spelled(depth)
                    return replace(verdict, counterexample=replace(verdict.counterexample, instance=instance), parts=())
                if depth:  # one step down may give it inputs on which it is defined; more would only cost more
                    return verdict
        return Verdict(Status.UNJUDGED, "it rests on a long chain of operands") if verdict.counterexample else verdict

    def _cut(self, depth: int) -> tuple[list[Term], list[Term]]:
        """The two sides, and their leaves."""
        assert self.terms
        cut = dict.fromkeys(self.operands)
        for _ in range(depth):
            cut = {part: None for term in cut for part in term.args or (term,) if not part.constant}
        inputs = {term: leaf(term.type) for term in cut if term.args or term.key == "leaf"}
        return [_substituted(term, inputs) for term in self.terms], list(inputs.values())

    def _stands_alone(self, depth: int) -> bool:
        """Whether nothing below this depth bears on the step: there is nothing, or the rule does as much without it."""
        sides, _ = self._cut(depth)
        if self.rule is None or len(postorder(sides)) == len(postorder(self.terms or ())):
            return True
        left, right = sides[::-1] if self.is_backward else sides
        number, params = Numbering(), {**self.rule.parameters, **self.options.params}
        with index_width(self.options.index_width or 64):
            return number(right) in [
                number(match.right)
                for match in self.rule.matches(left, self.options.allow, params=params, must_pay=False)
            ]

    def _spelled(self, depth: int) -> tuple[str, ...]:
        """The sides, with the names that a counterexample gives their inputs."""
        sides, leaves = self._cut(depth)
        names = {each: f"%arg{place}" for place, each in enumerate(leaves)}
        is_small = all(parts_within(side, LARGEST_SPELLED_SIDE) for side in sides)
        return tuple(written(side, names) for side in sides) if is_small else ()


class Explanation(Sequence[Step]):
    def __init__(self, history: list[Batch | Pass], options: Options) -> None:
        self.options = options
        with collector_paused(), index_width(options.index_width or 64):
            self._stages = [stage if isinstance(stage, Pass) else _Round(stage) for stage in history]

    @cached_property
    def steps(self) -> list[Step]:
        steps = []
        numbers = count()
        with collector_paused():
            for stage in self._stages:
                if isinstance(stage, Pass):
                    steps.append(Step(", ".join(stage.names), "", stage.before, stage.after, self.options))
                else:
                    steps += stage.steps(Namer(stage.batch, numbers), self.options)
        return steps

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, position: Any) -> Any:
        return self.steps[position]

    def __str__(self) -> str:
        lines, function = [], ""
        for number, step in enumerate(self.steps, 1):
            if step.function not in ("", function):
                lines.append(f"in @{step.function}:")
            function = step.function
            lines.append(f"{number:>3}. {step}")
        return "\n".join(lines) or "no rule was needed"

    def replay(self) -> int:
        """Apply each step's rule afresh, from the input's terms, and give how many results match the output's.

        Raises CongrueError if one does not. Passes over the skeleton are taken as recorded.
        """
        with index_width(self.options.index_width or 64):
            return sum(stage.replay(self.options) for stage in self._stages if isinstance(stage, _Round))


class _Round:
    def __init__(self, batch: Batch) -> None:
        prover = Prover(batch)
        self.batch, self.roots, self.number = batch, prover.roots(), prover.number

    def steps(self, namer: Namer, options: Options) -> Iterator[Step]:
        seen: set[Derivation] = set()
        shown: set[tuple[int, int]] = set()
        for root, _, unit in self.roots:
            wholes = self._wholes(root)
            for hop in in_order(root, seen):
                if isinstance(hop, Hop) and (cause := hop.entry.cause):
                    numbers = self.number(hop.ends[0]), self.number(hop.ends[1])
                    if numbers not in shown:
                        shown.add(numbers)
                        terms = self.number.terms[numbers[0]], self.number.terms[numbers[1]]
                        operands = [self.number.terms[self.number(term)] for term in _boundary(hop.entry)]
                        local = namer(operands, LARGEST_SPELLED_OPERAND)
                        rule = cause if isinstance(cause, Rule) else None
                        before, after = (written(term, local) for term in terms)
                        name, function = rule.name if rule else str(cause), self.batch.units[unit].name
                        step = Step(name, function, before, after, options, rule, not hop.is_forward, terms, operands)
                        if (whole := wholes.get(numbers)) and parts_within(whole, LARGEST_WHOLE):
                            whole = self.number.terms[self.number(whole)]
                            text = written(whole, namer([whole], LARGEST_WHOLE))
                            step.whole = text if text != after else ""
                        step.definitions = namer.definitions()
                        yield step

    def _wholes(self, root: Derivation) -> dict[tuple[int, int], Term]:
        """For a small result: the whole of it after each step, by the numbers of the step's sides."""
        wholes: dict[tuple[int, int], Term] = {}
        visits = count()

        def follow(derivation: Derivation, within: Callable[[Term], Term]) -> Term:
            current = derivation.start
            for hop in derivation.hops if next(visits) < MOST_FOLLOWED_DERIVATIONS else ():
                before, current = hop.ends
                if hop.entry.cause:
                    wholes.setdefault((self.number(before), self.number(current)), within(current))
                    continue
                current = before
                for place, operand in enumerate(hop.operands):
                    put = partial(_with_operand, current, place)
                    current = put(follow(operand, partial(_nested, within, put)))
            return current

        if parts_within(root.start, LARGEST_WHOLE):
            follow(root, lambda term: term)
        return wholes if next(visits) <= MOST_FOLLOWED_DERIVATIONS else {}

    def replay(self, options: Options) -> int:
        number, seen = self.number, set[Derivation]()
        ends: dict[Derivation, Term] = {}
        for root, _, _ in self.roots:
            for derivation in (item for item in in_order(root, seen) if isinstance(item, Derivation)):
                current = derivation.start
                for hop in derivation.hops:
                    before, after = hop.ends
                    if number(current) != number(before) or (hop.entry.cause and not self._repeats(hop, options)):
                        raise CongrueError(f"error: a step by {hop.entry.cause} does not apply")
                    current = after if hop.entry.cause else Term(before.head, tuple(ends[d] for d in hop.operands))
                ends[derivation] = current
        loosely = Numbering(_without_bodies)
        if any(loosely(ends[root]) != loosely(output) for root, output, _ in self.roots):
            raise CongrueError("error: the steps do not lead to the output")
        return len(self.roots)

    def _repeats(self, hop: Hop, options: Options) -> bool:
        rule, before, after, *_ = hop.entry
        if isinstance(rule, Rule):
            made = [
                match.right
                for match in rule.matches(
                    before, options.allow, params={**rule.parameters, **options.params}, must_pay=False
                )
            ]
        else:
            made = [
                Term(head)
                for head in fold_results(before.args[0] if before.key == "result" else before, options.index_width)
                or ()
            ]
        return self.number(after) in map(self.number, made)


def _with_operand(term: Term, place: int, operand: Term) -> Term:
    return Term(term.head, (*term.args[:place], operand, *term.args[place + 1 :]))


def _nested(outer: Callable[[Term], Term], inner: Callable[[Term], Term], term: Term) -> Term:
    return outer(inner(term))


def _without_bodies(term: Term) -> Any:
    """Placement moves the constants of a body, so bodies are compared by their other ops. One op alone is a name."""
    if not term.head.op.payloads:
        return term.head
    attrs = dict(term.attrs)
    for name in (payload.name for payload in term.head.op.payloads):
        if type(body := attrs[name]) is Body:
            attrs[name] = " ".join(op.name for op in body.block.ops[:-1] if op.operands)
    return term.head.op, term.type, *attrs.values()


def _boundary(entry: Entry) -> list[Term]:
    """Where the sides of a firing end: the terms that the rule took as they were, constants apart."""
    built = set(drafted(entry.after))
    taken = [arg for term in drafted(entry.after) for arg in term.args if arg not in built] if built else [entry.after]
    taken = [term for term in taken if term.args or term.key == "leaf"]
    # A helper may have reached below the matched ops for them, and then the way down is shown too.
    inside = {entry.before, *entry.matched}
    if not set(taken) <= {arg for term in inside for arg in term.args} | inside:
        leading, oldest = set(taken), min(map(_age, taken))
        below = postorder([entry.before], lambda term: term in taken or 0 <= _age(term) < oldest) if oldest >= 0 else []
        for term in below:
            if leading.intersection(term.args):
                leading.add(term)
        inside |= leading
    inside.difference_update(taken)
    edge = (arg for term in postorder([entry.before], lambda term: term not in inside) for arg in term.args)
    return list(dict.fromkeys(term for term in (*edge, *taken) if term not in inside and not term.constant))


def _age(term: Term) -> int:
    return term.id if isinstance(term, ENode) else -1


def _substituted(root: Term, inputs: dict[Term, Term]) -> Term:
    made = dict(inputs)
    for term in postorder([root], made.__contains__):
        made[term] = Term(term.head, tuple(made[arg] for arg in term.args))
    return made[root]
