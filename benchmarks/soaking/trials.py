"""Judges programs that come with their arguments, by an outside oracle alone: Congrue's interpreter has no say."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np

import congrue
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value, clone_region
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_op
from congrue.engine.ir.types import function as function_type
from congrue.engine.ir.types import parse_type
from soaking import oracles, rounding
from soaking.drafts import Sample
from soaking.oracles import Answer, Job, Oracle, Refused
from soaking.tallies import AGREED, FREE, OVERRULED, UNCHANGED, UNDEFINED, UNRUN, WRONG, Tally, reproducer

_MOVED_RUNS = range(4), range(4, 12), range(12, 64)  # their seeds; most differences need only the first few
_MOST_REDUCED = 5  # faults of one batch


@dataclass
class _Case:
    source: Op
    rows: list[list[Constant]]
    expected: Answer = field(default_factory=list)
    target: Op | None = None
    outcome: str = ""
    cause: str = ""

    def job(self, function: Op, random: Random | None = None) -> Job:
        text = print_op(rounding.with_wide_sums(function, random))
        return Job(text, [_name(function)], parse_type(self.source.get("function_type")), self.rows)

    def settle(self, outcome: str, cause: str = "") -> None:
        self.outcome, self.cause = outcome, cause


def soak(samples: Sequence[Sample], oracle: Oracle, tally: Tally, **options: Any) -> None:
    """`options` are for `congrue.optimize`."""
    cases = [_Case(next(parse(each.text).op.walk()), each.rows) for each in samples]
    _judge(cases, oracle, options)
    for case in cases:
        tally.counts[tally.refuse(case.cause) if case.outcome == UNRUN else case.outcome] += 1
    for number, case in enumerate(each for each in cases if each.outcome == WRONG):
        tally.faults.append(_report(_reduced(case, oracle, options) if number < _MOST_REDUCED else case, options))
    tally.doubts += [_report(case, options) for case in cases if case.outcome == OVERRULED]


def _name(function: Op) -> str:
    return function.get("sym_name").strip('"')


def _judge(cases: Sequence[_Case], oracle: Oracle, options: dict[str, Any]) -> None:
    for number, case in enumerate(cases):
        case.source.set("sym_name", f'"f{number}"')
    for case, answer in zip(cases, oracle([each.job(each.source) for each in cases])):
        if isinstance(answer, Refused):
            case.settle(UNRUN, str(answer))
        else:
            case.expected = answer
    _optimise([each for each in cases if not each.outcome], options)
    changed = [each for each in cases if not each.outcome]
    for case, answer in zip(changed, oracle([each.job(each.target) for each in changed])):
        case.settle(*_compare(case, answer, oracle))


def _optimise(cases: Sequence[_Case], options: dict[str, Any]) -> None:
    """All in one module. If that fails, each half, down to the function to blame."""
    if not cases:
        return
    text = "".join(print_op(each.source) for each in cases)
    try:
        targets = parse(congrue.optimize(text, generic=True, **options).text).op.symbols()
    except Exception as error:  # one crash must not cost a long run its other findings
        if len(cases) == 1:
            cases[0].settle(WRONG, f"Optimising it fails: {error!r}")
        else:
            _optimise(cases[: len(cases) // 2], options)
            _optimise(cases[len(cases) // 2 :], options)
        return
    for case in cases:
        case.target = targets[_name(case.source)]
        if is_same(case.source, case.target):
            case.settle(UNCHANGED)


def is_same(source: Op, target: Op) -> bool:
    """But for dead ops and the order of the others, which are no test of `opt`."""
    source, target = (_pruned(each, each.regions[0][0].ops[-1].operands) for each in (source, target))
    return print_op(source) == print_op(target)


def _compare(case: _Case, answer: Answer | Refused, oracle: Oracle) -> tuple[str, str]:
    if isinstance(answer, Refused):
        cause = f"The oracle runs the source, but not the output: {str(answer)[:600]}"
    elif not (cause := _difference(case, answer, [case.expected])):
        return AGREED, ""
    elif rounding.has_inexact_ops(case.source):
        allowed = [case.expected]
        for seeds in _MOVED_RUNS[: 2 if oracle is oracles.xla else None]:
            runs = oracle([case.job(case.source, Random(seed)) for seed in seeds])
            allowed += [each for each in runs if not isinstance(each, Refused)]
            if not (cause := _difference(case, answer, allowed)):
                return FREE, ""
    if oracle is oracles.mlir_runner and oracles.is_out_of_bounds(case.job(case.source)):
        return UNDEFINED, ""
    # XLA simplifies floats, so it might undo a wrong rewrite. It is asked only about what the other cannot run.
    if (oracle is oracles.mlir_runner or isinstance(answer, Refused)) and not isinstance(answer, oracles.Crashed):
        (again,) = oracles.second_opinion(oracle)([case.job(case.target)])
        if not isinstance(again, Refused) and not _difference(case, again, [case.expected]):
            return OVERRULED, cause
    return WRONG, cause


def _difference(case: _Case, answer: Answer, allowed: Sequence[Answer]) -> str:
    """Nothing if each element is one that some allowed run gave, or lies between two."""
    for number, (found, *runs) in enumerate(zip(answer, *allowed, strict=True)):
        if found.shape != runs[0].shape or not _is_among(found, np.stack(runs)):
            row, result = divmod(number, len(answer) // len(case.rows))
            given = ", ".join(each.text for each in case.rows[row])
            return f"On ({given}), result {result} is {runs[0].tolist()} before and {found.tolist()} after."
    return ""


def _is_among(found: np.ndarray, runs: np.ndarray) -> bool:
    if found.dtype.kind in "biu":
        return bool((runs == found).any(0).all())
    if found.dtype.kind == "c":
        return _is_among(found.real, runs.real) and _is_among(found.imag, runs.imag)
    with np.errstate(invalid="ignore"):
        found, runs = found.astype(np.float64), runs.astype(np.float64)
    same = ((runs == found) & (np.signbit(runs) == np.signbit(found))) | (np.isnan(runs) & np.isnan(found))
    is_finite = np.isfinite(runs)
    return bool((same.any(0) | ((is_finite & (runs < found)).any(0) & (is_finite & (runs > found)).any(0))).all())


def _pruned(function: Op, results: Sequence[Value]) -> Op:
    """A copy that returns these values, with only the ops that they need, in the order of their need."""
    (block,) = function.regions[0]
    inside, kept = set(block.ops), dict[Op, None]()

    def keep(op: Op | None) -> None:
        if op in inside and op not in kept:
            for operand in (operand for each in (op, *op.walk()) for operand in each.operands):
                keep(operand.op)
            kept[op] = None

    for each in results:
        keep(each.op)
    region = clone_region([Block(block.arguments, [*kept, Op("func.return", results)])], {})
    copy = Op(function.name, properties=function.properties, regions=[region])
    signature = function_type((each.type for each in block.arguments), (each.type for each in results))
    copy.set("function_type", signature.text)
    return copy


def _reduced(case: _Case, oracle: Oracle, options: dict[str, Any]) -> _Case:
    """The smallest part of the program that still comes out wrong."""
    ops = [op for op in case.source.regions[0][0].ops if op.operands and len(op.results) == 1]
    if any(op.name == "tensor.empty" for op in case.source.walk()):  # others may pass on its arbitrary contents
        ops = [op for op in ops if op.name.startswith("linalg.")]
    numbers = [op.results for op in ops if op.results[0].type.element.kind != "other"]
    parts = [_Case(_pruned(case.source, each), case.rows) for each in numbers]
    _judge(parts, oracle, options)
    wrong = [each for each in parts if each.outcome == WRONG]
    return min(wrong, key=lambda each: len(each.source.regions[0][0].ops), default=case)


def _report(case: _Case, options: dict[str, Any]) -> str:
    source = print_op(case.source)
    if not case.target:
        return reproducer(case.cause, source)
    fired = congrue.optimize(source, generic=True, **options).report.fired
    return reproducer(f"{case.cause}\nFired: {', '.join(fired)}", source, print_op(case.target))
