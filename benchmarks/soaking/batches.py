"""Optimises one module of generated functions, and holds each against its source.

Congrue's interpreter says on which inputs a source is defined and which of its results are poison, since no oracle
can. It also judges the pair on a batch of inputs. Then the oracle runs both programs on some of those inputs.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

import numpy as np

import congrue
from congrue import mlir
from congrue.engine.heads import Head
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Module, Op
from congrue.engine.ir.printer import print_module
from congrue.engine.semantics import CannotRun
from congrue.engine.verification.exhibits import counterexample
from congrue.engine.verification.freedoms import Watch
from congrue.engine.verification.inputs import Inputs, Space
from congrue.engine.verification.programs import Program, Scope
from congrue.engine.verification.trials import Trial, Unjudgeable
from congrue.engine.verification.views import Seen, View
from soaking import oracles

LANES = 24
ROWS = 2  # of them, for the oracle
_LAYOUTS = 10  # tried before a source counts as undefined

AGREED, FREE, UNCHANGED, WRONG = "agree", "within a freedom", "unchanged", "wrong"
OVERRULED = "agree on a second opinion"  # the oracle saw a difference that neither another nor the interpreter sees
UNDEFINED, UNRUN = "undefined", "not run"


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)  # each is a file for `congrue opt`, headed by what went wrong
    refusals: Counter[str] = field(default_factory=Counter)  # why the oracle did not run a program


@dataclass
class _Pair:
    source: Program
    target: Program
    rows: list[list[Constant]] = field(default_factory=list)
    expected: list[tuple[list[Seen], bool]] = field(default_factory=list)  # per row, and whether there was a choice

    def job(self, *, alone: bool = False) -> oracles.Job:
        twin = re.sub(r'(@|sym_name = ")f(?=\d)', r"\1g", _definitions(self.target))
        names = [self.source.name, f"g{self.source.name[1:]}"]
        text = _definitions(self.source) + ("" if alone else twin)
        return oracles.Job(text, names[: 1 if alone else 2], self.source.signature, self.rows)

    def fault(self, cause: str) -> str:
        comments = [*cause.splitlines(), "It became:", *_text(self.target).splitlines()]
        return "".join(f"// {line}\n" for line in comments) + _text(self.source)


def _text(program: Program) -> str:
    whole = program.scope.module
    return print_module(Module(Op(whole.name, attributes=whole.attributes, regions=[[Block((), program.roots)]])))


def _definitions(program: Program) -> str:
    return _text(program).partition("\n")[2].rpartition("})")[0]


def soak(text: str, oracle: oracles.Oracle | None, random: Random, tally: Tally, **options: object) -> None:
    """`options` are for `congrue.optimize`."""
    try:
        optimised = congrue.optimize(text, generic=True, **options).text
    except Exception as error:  # one crash must not cost a long run its other findings
        tally.faults.append(f"// Optimising this module fails: {error!r}\n{text}")
        tally.counts[WRONG] += 1
        return
    scopes = [Scope(mlir.read(each).module.op) for each in (text, optimised)]
    pairs = []
    for name in filter(re.compile(r"f\d+").fullmatch, scopes[0].symbols):
        pair = _Pair(*(Program(scope.symbols[name][0], scope) for scope in scopes))
        with np.errstate(all="ignore"):
            outcome = (
                UNCHANGED if pair.source.fingerprint() == pair.target.fingerprint() else _judge(pair, random, tally)
            )
        if outcome == AGREED and oracle and any(map(_crashes_mlir, pair.source.heads + pair.target.heads)):
            tally.counts[UNRUN] += 1
            tally.refusals["mlir-opt 22 crashes on two dynamic sizes in one group of expand_shape"] += 1
        elif outcome == AGREED and oracle:
            pairs.append(pair)
        else:
            tally.counts[outcome] += 1
    if oracle:
        for pair, answer in zip(pairs, oracle([each.job() for each in pairs])):
            tally.counts[_settle(pair, answer, oracle, tally)] += 1


def _settle(pair: _Pair, answer: oracles.Answer | oracles.Refused, oracle: oracles.Oracle, tally: Tally) -> str:
    if isinstance(answer, oracles.Refused):
        (alone,) = oracle([pair.job(alone=True)])
        if isinstance(alone, oracles.Refused):
            tally.refusals[re.sub(r"\d+", "N", str(alone).split("error: ", 1)[-1].partition("\n")[0])[:80]] += 1
            return UNRUN
        outcome, cause = WRONG, f"The oracle runs the source, but not the output: {str(answer)[:600]}"
    else:
        outcome, cause = _compare(pair, answer)
    if outcome == WRONG and any(map(_confuses_mlir, pair.source.heads + pair.target.heads)):
        tally.refusals["mlir-opt 22 takes the wrong stride where a slice drops some of its sizes of 1"] += 1
        return UNRUN
    if outcome == WRONG:
        (again,) = oracles.second_opinion(oracle)([pair.job()])
        if not isinstance(again, oracles.Refused) and _compare(pair, again)[0] != WRONG:
            return OVERRULED
        tally.faults.append(pair.fault(cause))
    return outcome


def _crashes_mlir(head: Head) -> bool:
    groups = head.attrs["reassociation"] if head.op.name == "tensor.expand_shape" else ()
    return any([head.type.shape[axis] for axis in group].count(None) > 1 for group in groups)


def _confuses_mlir(head: Head) -> bool:
    if head.op.name not in ("tensor.extract_slice", "tensor.insert_slice"):
        return False
    part = head.type if "extract" in head.op.name else head.operand_types[0]
    return 1 in part.shape and len(part.shape) < len(head.attrs["static_sizes"])


def _judge(pair: _Pair, random: Random, tally: Tally) -> str:
    """By the interpreter. It leaves the inputs for the oracle in the pair."""
    trial = Trial(pair.source, pair.target, frozenset(), 64)
    space = Space(pair.source, pair.target, trial.topology.devices)
    for _ in range(1 if space.is_static and not space.splits else _LAYOUTS):
        inputs = space.draw(space.layout(random), 6 if pair.source.loops else LANES, random, random.randrange(8))
        try:
            views = list(trial.run(pair.source, inputs, Watch(trial.budget)))
            if not any(view.finished.any() for view in views):
                continue
            if len(failing := trial.examine(inputs, views).failing()):
                one = inputs.take(failing[:1])
                found = [counterexample(trial, space, one, each) for each in trial.examine(one).guilty[:1]]
                tally.faults += [pair.fault(f"The interpreter refutes it: {each}") for each in found]
                if found:
                    return WRONG
        except (CannotRun, Unjudgeable):
            continue
        usable = list(_usable(views, inputs))
        has_numbers = space.devices == 1 and all(each.element.kind != "other" for each in space.types)
        for view, row in random.sample(usable, min(len(usable), ROWS)) if has_numbers else ():
            given = (each.in_lanes(len(inputs)).data[view.inputs[row], ...] for each in inputs.arrays)
            shaped = ((t.element.with_shape(x.shape) if t.is_shaped else t, x) for t, x in zip(space.types, given))
            pair.rows.append([Constant.of(*each) for each in shaped])
            is_free = any(view.holds(where)[row] for where in view.outcome.freedoms.values())
            pair.expected.append(([each.rows((row, 0)) for each in view.seen], is_free))
        if usable:
            return AGREED
    return UNDEFINED


def _usable(views: list[View], inputs: Inputs) -> Iterator[tuple[View, int]]:
    """The inputs without poison on which the source is defined."""
    clean = np.ones(len(inputs), bool)
    for poison in (each.poison for each in inputs.arrays if each.poison is not None):
        clean &= ~poison.in_lanes(len(inputs) * inputs.devices).data.reshape(len(inputs), -1).any(1)
    for view in views:
        yield from ((view, row) for row in np.flatnonzero(view.finished & clean[view.inputs]))


def _compare(pair: _Pair, answer: oracles.Answer) -> tuple[str, str]:
    """The outcome, and its cause if that is WRONG."""
    results, outcome = iter(answer), AGREED
    for row, (expected, is_free) in zip(pair.rows, pair.expected):
        before, after = ([next(results) for _ in expected] for _ in range(2))
        for number, (ours, old, new) in enumerate(zip(expected, before, after)):
            if _agree(ours, old, new):
                continue
            if not is_free:
                given = ", ".join(each.text for each in row)
                spelled = (" ".join(str(each.tolist()).split()) for each in (old, new, np.asarray(ours.data)))
                cause = "On ({}), result {} is {} before and {} after; the interpreter says {}."
                return WRONG, cause.format(given, number, *spelled)
            outcome = FREE  # the judge has accepted it on this input
    return outcome, ""


def _agree(expected: Seen, old: np.ndarray, new: np.ndarray) -> bool:
    if not old.shape == new.shape == np.shape(expected.data):
        return False
    same = old == new
    if expected.element.is_float:
        old, new = old.astype(np.float64), new.astype(np.float64)
        same = (same & (np.signbit(old) == np.signbit(new))) | (np.isnan(old) & np.isnan(new))
    return bool(np.all(same if expected.poison is None else same | expected.poison))
