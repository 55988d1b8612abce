"""Optimises one module of generated functions, and holds each against its source.

Congrue's interpreter says on which inputs a source is defined and which of its results are poison, since no oracle
can. It also judges the pair on a batch of inputs. Then the oracle runs both programs on some of those inputs.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

import numpy as np

import congrue
from congrue import mlir
from congrue.engine.heads import Head
from congrue.engine.ir.constants import Constant, float_dtype, float_info
from congrue.engine.ir.nodes import Block, Module, Op
from congrue.engine.ir.printer import print_module
from congrue.engine.semantics import CannotRun
from congrue.engine.verification.counterexamples import counterexample
from congrue.engine.verification.differential import Trial, Unjudgeable
from congrue.engine.verification.inputs import Inputs, InputSpace
from congrue.engine.verification.monitoring import Monitor
from congrue.engine.verification.observations import Observation, ObservedValue
from congrue.engine.verification.programs import Program, Scope
from soaking import oracles, trials
from soaking.tallies import AGREED, DOUBTFUL, FREE, INSIDE, OVERRULED, UNCHANGED, UNDEFINED, WRONG, Tally, reproducer

LANES = 24
ROWS = 2  # of them, for the oracle
_LAYOUTS = 10  # tried before a source counts as undefined
_NEAR_ULPS = 4


@dataclass
class _Pair:
    source: Program
    target: Program
    rows: list[list[Constant]] = field(default_factory=list)
    expected: list[tuple[list[ObservedValue], list[str]]] = field(default_factory=list)  # per row, with its freedoms

    def job(self, *, alone: bool = False) -> oracles.Job:
        twin = re.sub(r'(@|sym_name = ")f(?=\d)', r"\1g", _definitions(self.target))
        names = [self.source.name, f"g{self.source.name[1:]}"]
        text = _definitions(self.source) + ("" if alone else twin)
        return oracles.Job(text, names[: 1 if alone else 2], self.source.signature, self.rows)

    def is_unchanged(self) -> bool:
        if self.source.fingerprint() == self.target.fingerprint():
            return True
        functions = [*self.source.roots, *self.target.roots]
        return len(functions) == 2 and all(map(_only_computes, functions)) and trials.is_same(*functions)

    def fault(self, cause: str) -> str:
        return reproducer(cause, _text(self.source), _text(self.target))


def _only_computes(function: Op) -> bool:
    """Whether it is one block, and does nothing but give its results."""
    return len(function.regions[0]) == 1 and all(op.results for block in function.blocks() for op in block.ops[:-1])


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
            outcome = UNCHANGED if pair.is_unchanged() else _judge(pair, random, tally)
        heads = pair.source.heads + pair.target.heads
        if outcome == AGREED and oracle and any(map(_crashes_mlir, heads)):
            tally.counts[tally.refuse("mlir-opt 22 crashes on two dynamic sizes in one group of expand_shape")] += 1
        elif outcome == AGREED and oracle and any(map(_confuses_mlir, heads)):
            tally.counts[tally.refuse("mlir-opt 22 takes the wrong stride where a slice drops a size of 1")] += 1
        elif outcome == AGREED and oracle:
            pairs.append(pair)
        else:
            tally.counts[INSIDE if outcome == AGREED else outcome] += 1
    if oracle:
        for pair, answer in zip(pairs, oracle([each.job() for each in pairs])):
            tally.counts[_settle(pair, answer, oracle, tally)] += 1


def _settle(pair: _Pair, answer: oracles.Answer | oracles.Refused, oracle: oracles.Oracle, tally: Tally) -> str:
    if isinstance(answer, oracles.Refused):
        (alone,) = oracle([pair.job(alone=True)])
        if isinstance(alone, oracles.Refused):
            return tally.refuse(alone)
        outcome, cause = WRONG, f"The oracle runs the source, but not the output: {str(answer)[:600]}"
    else:
        outcome, cause = _compare(pair, answer)
    if outcome == WRONG and not isinstance(answer, oracles.Crashed):
        (again,) = oracles.second_opinion(oracle)([pair.job()])
        if not isinstance(again, oracles.Refused) and _sides_with_interpreter(pair, again):
            outcome = OVERRULED
    if outcome == WRONG:
        tally.faults.append(pair.fault(cause))
    elif outcome in (DOUBTFUL, OVERRULED):
        tally.doubts.append(pair.fault(cause))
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
    space = InputSpace(pair.source, pair.target, trial.topology.devices)
    for _ in range(1 if space.is_static and not space.splits else _LAYOUTS):
        inputs = space.draw(space.layout(random), 6 if pair.source.loops else LANES, random, random.randrange(8))
        try:
            views = list(trial.run(pair.source, inputs, Monitor(trial.budget)))
            if not any(view.finished.any() for view in views):
                continue
            if len(failing := trial.examine(inputs, views).failing()):
                one = inputs.take(failing[:1])
                found = [counterexample(trial, space, one, each) for each in trial.examine(one).confirmed[:1]]
                tally.faults += [pair.fault(f"The interpreter refutes it: {each}") for each in found]
                if found:
                    return WRONG
        except CannotRun, Unjudgeable:
            continue
        usable = list(_usable(views, inputs))
        has_numbers = space.devices == 1 and all(each.element.kind != "other" for each in space.types)
        for view, row in random.sample(usable, min(len(usable), ROWS)) if has_numbers else ():
            given = (each.in_lanes(len(inputs)).data[view.inputs[row], ...] for each in inputs.arrays)
            shaped = ((t.element.with_shape(x.shape) if t.is_shaped else t, x) for t, x in zip(space.types, given))
            pair.rows.append([Constant.of(*each) for each in shaped])
            freedoms = [name for name, where in view.outcome.freedoms.items() if view.holds(where)[row]]
            results = view.seen[: len(pair.source.signature.outputs)]  # the oracle does not show the globals
            pair.expected.append(([each.rows((row, 0)) for each in results], freedoms))
        if usable:
            return AGREED
    return UNDEFINED


def _usable(views: list[Observation], inputs: Inputs) -> Iterator[tuple[Observation, int]]:
    """The inputs without poison on which the source is defined."""
    clean = np.ones(len(inputs), bool)
    for poison in (each.poison for each in inputs.arrays if each.poison is not None):
        clean &= ~poison.in_lanes(len(inputs) * inputs.devices).data.reshape(len(inputs), -1).any(1)
    for view in views:
        yield from ((view, row) for row in np.flatnonzero(view.finished & clean[view.inputs]))


def _results(pair: _Pair, answer: oracles.Answer) -> Iterator[tuple[int, int, ObservedValue, np.ndarray, np.ndarray]]:
    """The row and the number of each result, what the interpreter says, and the oracle's before and after."""
    results = iter(answer)
    for row, (expected, _) in enumerate(pair.expected):
        before, after = ([next(results) for _ in expected] for _ in range(2))
        yield from ((row, number, *each) for number, each in enumerate(zip(expected, before, after)))


def _compare(pair: _Pair, answer: oracles.Answer) -> tuple[str, str]:
    """The worst outcome of any result, and its cause."""
    found = {AGREED: ""}
    for row, number, ours, old, new in _results(pair, answer):
        if not _agree(ours, old, new):
            given, freedoms = ", ".join(each.text for each in pair.rows[row]), pair.expected[row][1]
            cause = "On ({}), result {} is {} before and {} after; the interpreter says {}. Freedoms: {}."
            spelled = (each.tolist() for each in (old, new, np.asarray(ours.data)))
            outcome = WRONG if not freedoms else FREE if _agree(ours, old, new, _NEAR_ULPS) else DOUBTFUL
            found[outcome] = cause.format(given, number, *spelled, ", ".join(freedoms) or "none")
    return next((each, found[each]) for each in (WRONG, DOUBTFUL, FREE, AGREED) if each in found)


def _sides_with_interpreter(pair: _Pair, answer: oracles.Answer) -> bool:
    """On both programs. To agree with itself is too little, since an oracle may make the same wrong rewrite."""
    return all(
        _agree(ours, np.asarray(ours.data), each) for _, _, ours, *both in _results(pair, answer) for each in both
    )


def _agree(expected: ObservedValue, old: np.ndarray, new: np.ndarray, ulps: int = 0) -> bool:
    if not old.shape == new.shape == np.shape(expected.data):
        return False
    with np.errstate(all="ignore"):
        if expected.element.is_float:
            old, new, limits = old.astype(np.float64), new.astype(np.float64), float_info(float_dtype(expected.element))
            same = ((old == new) & (np.signbit(old) == np.signbit(new))) | (np.isnan(old) & np.isnan(new))
            if ulps:
                unit = float(limits.eps) * np.maximum(np.minimum(abs(old), abs(new)), float(limits.tiny))
                same |= abs(old - new) <= ulps * unit
        else:  # each side extends an integer in its own way
            same = (old.astype(np.uint64) ^ new.astype(np.uint64)) << np.uint64(64 - expected.element.width) == 0
    return bool(np.all(same if expected.poison is None else same | expected.poison))
