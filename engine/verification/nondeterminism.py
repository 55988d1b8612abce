"""Where several results are allowed, a run picks among them here.

Discrete choices (the sign of a zero, a last bit) are simply drawn. Rounding under a free order cannot be enumerated,
so each such op is perturbed by its error bound, and a few perturbed runs show how far every result may move. Nothing
else gets any tolerance: a result that no free op feeds must match bit for bit.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from operator import add, and_, or_
from typing import Any

import numpy as np

from congrue.engine.heads import Head
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import F64, I1, parse_type
from congrue.engine.ops import Accumulation
from congrue.engine.semantics.arrays import Array, primitive, where
from congrue.engine.semantics.derived import all_of, any_of, float_parts, is_nan, make_complex
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.lanes import FALSE, TRUE
from congrue.engine.semantics.outcomes import ANYTHING
from congrue.engine.verification.budget import ELEMENTS_PER_STEP, Budget
from congrue.engine.verification.monitoring import Monitor, steps_for
from congrue.engine.verification.tolerances import (
    ADDS,
    CONTRACTIONS,
    DIVIDES,
    EXACT,
    FUNCTIONS,
    MULTIPLIES,
    NARROWS,
    REACH,
    ROUNDING,
    Tolerances,
    promised_bits,
    short_name,
)

ORDER = "reduction order"

_COMPLEX = parse_type("complex<f64>")
_NOISE = "rounding"
_APPROXIMATE_ULPS = 16
_STEPS_PER_PERTURBATION = 10
_REDUCTIONS = ("stablehlo.reduce", "stablehlo.reduce_window")


class Perturber(Monitor):
    """Takes any allowed result, at random."""

    def __init__(
        self,
        budget: Budget,
        seed: int,
        tolerances: Tolerances,
        allow: frozenset[str],
        is_source: bool,
        exaggerates: bool = False,
        only_chooses: bool = False,
    ) -> None:
        """An op of the source is perturbed as its own flags allow, and one of the target as any of the source's do.

        Errors are exaggerated to find out which results a free op feeds at all. With `only_chooses` there are none.
        """
        super().__init__(budget)
        self.rng = np.random.default_rng(seed)
        self.tolerances, self.inexact = tolerances, tolerances.inexact
        self.allow, self.is_source, self.exaggerates = allow, is_source, exaggerates
        self.only_chooses = only_chooses
        self.has_perturbed = False  # whether any rounding was found to be free
        self._constants: dict[int, Array] = {}  # what a folder could have computed, by identity
        self._foldable = False
        self._quiet = False
        self._machine: Any = None

    def noise(self, shape: tuple[int, ...]) -> np.ndarray:
        """Numbers from -1 to 1. Some lanes get one sign throughout, which chance would never give a large tensor."""
        # The devices of one run lean together: a reduction over them may need the same choice from all.
        together = math.gcd(shape[0], self._machine.devices) if self._machine else 1
        lean = self.rng.choice([0, 0, 0, 2, -2], (shape[0] // together,) + (1,) * (len(shape) - 1)).repeat(together, 0)
        return np.clip(self.rng.uniform(-1, 1, shape) + lean, -1, 1)

    def must_see(self, heads: Sequence[Head], freedoms: Sequence[str]) -> bool:
        return "nan bits" in freedoms

    def rounding(self, ops: Sequence[Op]) -> Hashable:
        fused, solitary = self.tolerances.fused.intersection(ops), tuple(map(self.tolerances.solitary.get, ops))
        return self.inexact, self.allow, self.is_source, self.exaggerates, self.only_chooses, fused, solitary

    def rounded(self, machine: Machine, head: Head, operands: Sequence[Any], meaning: Callable[..., Any]) -> Any:
        order = machine.outcome.freedoms.get(ORDER)
        made = meaning(machine, head, *operands)
        self._machine = machine
        if self._quiet or not head.op.effect.floats:
            return made
        return self._perturbed(machine, head, operands, made, order)

    def dice(self, cause: str, machine: Machine) -> np.ndarray:
        self._machine = machine
        self.has_perturbed |= cause == _NOISE
        return np.packbits(self.noise((machine.lanes, 64)) > 0, 1).view(np.uint64)[:, 0]

    def choose(self, cause: str, lanes: int, shape: tuple[int, ...]) -> Array:
        if self._quiet or (cause == "approximation" and not self._foldable):
            return FALSE
        if cause == "nan bits" and short_name(self._machine.op.name).startswith("bitcast"):
            self._machine.state["nan bits"] = True
        return Array(I1, self.noise((lanes, *shape)) > 0)

    def stray(self, result: Array, error: Array) -> Array:
        if self._quiet or self.only_chooses or not self.is_source:
            return result
        machine, value = self._machine, _reals(result)
        self._open(machine, ~np.isfinite(error.data))
        self.has_perturbed = True
        self.budget.spend(_STEPS_PER_PERTURBATION * (0.2 + machine.lanes * result.size / ELEMENTS_PER_STEP))
        step = np.nan_to_num(self.noise((machine.lanes, *result.shape)) * _like(error.data, value), posinf=0, neginf=0)
        step = step + 1j * step * self.noise(step.shape) if result.element.kind == "complex" else step
        moved = Array.per_lane(result.element, np.where(step == 0, value, value + step))
        return Array(result.element, moved.data, result.poison, computed=True)

    def around(self, machine: Machine, head: Head, operands: Sequence[Any], meaning: Callable[..., Any]) -> Any:
        if self._quiet:
            return meaning(machine, head, *operands)
        foldable = all(type(each) is Array and (each.lanes == 1 or id(each) in self._constants) for each in operands)
        # The functions of f64 have no wider type to be computed in, so they are themselves a last bit off.
        self._machine, self._foldable = machine, foldable or head.type.element is F64
        order = machine.outcome.freedoms.get(ORDER)
        made = super().around(machine, head, operands, meaning)
        if machine.state.pop("nan bits", False):
            self._open(machine, np.isnan(_reals(operands[0])))
        if not head.op.effect.floats:
            return made
        made = made if self.is_source else self._coarsened(machine, head, operands, made)
        made = self._perturbed(machine, head, operands, made, order)
        if foldable:
            self._constants.update((id(each), each) for each in (made if type(made) is list else [made]))
        return made

    def _perturbed(self, machine: Machine, head: Head, operands: Sequence[Any], made: Any, order: Array | None) -> Any:
        """What a meaning has made, with errors. `order` is the freedom of that name as it was before."""
        if self.only_chooses:
            return made
        noted = machine.outcome.freedoms.get(ORDER) is not order
        results = made if type(made) is list else [made]
        for number, each in enumerate(results):
            if _is_real(each):
                sums = self._sums(machine, head, noted)
                results[number] = self._perturb(machine, head, operands, each, number if sums else None)
        return results if type(made) is list else results[0]

    def _sums(self, machine: Machine, head: Head, noted: bool) -> bool:
        if head.op.name in _REDUCTIONS:
            return any(short_name(op.name) in ADDS | MULTIPLIES for op in machine.op.walk())
        return _accumulation(head) is not None or (noted and short_name(head.op.name) not in ROUNDING)

    def _granted(self, head: Head) -> frozenset[str]:
        if not self.is_source:
            return self.inexact
        granted = (head.flags | self.allow) & self.inexact
        return granted | {"contract"} if self._machine.op in self.tolerances.fused else granted

    def _perturb(
        self, machine: Machine, head: Head, operands: Sequence[Any], result: Array, number: int | None
    ) -> Array:
        """`number` says which result of a sum or product this is; it is None for any other op."""
        name, granted = short_name(head.op.name), self._granted(head)
        free = "reassoc" in granted or (granted and not self.is_source)
        is_loose = ("elementwise" in head.op.classes or head.op.takes_permissions) and (
            (free and name in ROUNDING) or _is_loosened(head, granted)
        )
        if number is None and not is_loose:
            return result
        reals, value = [_doubles(each) for each in operands if _is_real(each)], _doubles(result)
        info = float_info(float_dtype(result.element))

        def noise() -> Array:
            if machine.is_compiling:
                return machine.noise(_NOISE, result.shape)  # type: ignore[attr-defined]
            return Array(F64, self.noise((machine.lanes, *result.shape)).astype(np.float64, copy=False))

        if number is None:
            scale = self._rounding_error(machine, head, granted, reals, value, info)
        else:
            scale = self._sum_error(machine, head, operands, number, bool(free), info)
            if self.is_source and self._is_coarse(head):
                scale = scale + Array(F64, self._coarse_error(machine, head, operands, info))
            if head.accumulation not in (None, Accumulation.PRODUCT):  # A back end may start a sum from +0.
                value = where(noise() > 0, value + 0.0, value)
        self.has_perturbed = True
        if not machine.is_compiling:
            self.budget.spend(_STEPS_PER_PERTURBATION * (0.2 + machine.lanes * result.size / ELEMENTS_PER_STEP))
        step = noise() * scale * float(info.eps) ** (2 / 3 if self.exaggerates else 1)
        if "reassoc" in granted:
            # Regrouping is a law of the reals, which have no infinity, no NaN and one zero.
            if not machine.settings.tests or "reassoc" in head.flags:
                for each in (*reals, value) if self.is_source else ():
                    machine.note_freedom(ANYTHING, ~_is_finite(each))
            else:  # A program that tests for them keeps them, but another grouping may not make NaN of an infinity.
                machine.note_freedom(ANYTHING, _has_infinity(reals) & any_of(is_nan(value)))
            value = where(value.eq(0) & (noise() > 0), -value, value)
        moves = _is_finite(step) & step.ne(0)
        step = make_complex(step, step * noise()) if result.element.kind == "complex" else step
        perturbed = where(moves, value + step, value).convert(result.element)
        return Array(result.element, perturbed.data, result.poison, perturbed.symbolic, computed=True)

    def _rounding_error(
        self, machine: Machine, head: Head, granted: frozenset[str], reals: Sequence[Array], value: Array, info: Any
    ) -> Array:
        """An elementwise op's error bound in epsilons."""
        name, sizes, scale = short_name(head.op.name), list(map(abs, reals)), abs(value)
        if name in ADDS:
            scale = sizes[0] * sizes[1] + sizes[2] if name == "fma" else reduce(add, sizes)
        ordinary = reduce(and_, ((size < math.inf) & (size > 0) for size in sizes), TRUE)
        scale = where(ordinary & (scale < float(info.smallest_normal)), float(info.smallest_normal), scale)
        scale = scale * _APPROXIMATE_ULPS if name in FUNCTIONS and "afn" in granted else scale
        reach = abs(value) + scale
        machine.note_freedom(ANYTHING, ordinary & (reach.eq(math.inf) if name in FUNCTIONS else ~(reach < math.inf)))
        if "reassoc" in granted and name in (MULTIPLIES | DIVIDES) - ADDS:
            machine.note_freedom(ANYTHING, ordinary & value.eq(0))  # like an overflow: 0 / (a * b) may become 0 / 0
        joint = granted - self.tolerances.solitary.get(machine.op, frozenset())
        if self.is_source and not ("reassoc" in joint or _is_loosened(head, joint)):
            return scale.like(0.0)
        if name in NARROWS:  # Where nothing is rounded, no rounding can be left out.
            scale = where(value.eq(reals[0].convert(value.element)), 0.0, scale)
        if not self.is_source and name in ADDS - MULTIPLIES:
            # A sum that cancels is exact. An error there would make a number of the target's 0 / 0.
            scale = where(value.eq(0), 0.0, scale)
        is_whole = name in ADDS | MULTIPLIES and not self.exaggerates
        return where(_is_exact(reals, scale, info), 0.0, scale) if is_whole else scale

    def _on_sizes(
        self, machine: Machine, head: Head, operands: Sequence[Any], number: int, change: Callable[[Array], Array]
    ) -> Array:
        """The op's result on the finite magnitudes of its operands, after `change` is applied to those."""

        def changed(x: Array) -> Array:
            size = abs(_doubles(x))
            return change(where(size < math.inf, size, 0.0)).convert(x.element)

        given = [changed(each) if _is_real(each) else each for each in operands]
        if not machine.is_compiling:
            self.budget.spend(_STEPS_PER_PERTURBATION * sum(map(steps_for, operands)))
        self._quiet = True
        try:
            made = head.op.meaning(machine, head, *given)  # type: ignore[misc]
        finally:
            self._quiet = False
        return abs(_doubles(made[number] if type(made) is list else made))

    def _sum_error(
        self, machine: Machine, head: Head, operands: Sequence[Any], number: int, regrouped: bool, info: Any
    ) -> Array:
        """A sum's error bound in epsilons: the sum of the terms' magnitudes, times a factor for their number."""
        again, tiny = partial(self._on_sizes, machine, head, operands, number), float(info.smallest_normal)
        kind, inner = _accumulation(head), {short_name(op.name) for op in machine.op.walk()}
        count = again(lambda size: (size > 0).convert(F64))
        if kind is Accumulation.PRODUCT or (inner & MULTIPLIES and not inner & ADDS):
            up = again(lambda size: where(size > 1, size, 1.0))
            down = again(lambda size: where((size > 0) & (size < 1), size, 1.0))
            machine.note_freedom(ANYTHING, ~_is_finite(up) | (down < tiny))
            return where(count > 0, up * down * (operands[0].size // max(up.size, 1) + 1), 0.0)
        total, reals = again(lambda size: size), [_doubles(each) for each in operands if _is_real(each)]
        # Two terms add up to the same in any order, but a contraction may also fuse its products.
        # The count itself overflows to NaN in a small format without infinity.
        varies = ~(count <= (2 if kind is Accumulation.SUM or head.op.name in _REDUCTIONS else 1)) | int(regrouped)
        if kind is Accumulation.SUM_OF_PRODUCTS:  # a product that underflows may keep its sign
            varies = varies | ((count > 0) & (total < tiny))
        # An infinite operand counts as a term, although it was left out of the magnitudes.
        machine.note_freedom(ANYTHING, (varies | _has_infinity(reals)) & ~(total < float(info.max) / 2))
        if kind or (head.op.name in _REDUCTIONS and inner <= {"add", "return"}):
            varies = varies & ~_is_exact(reals, total, info)
        floor, factor = count * tiny, where(count > 256, count / 16, primitive("sqrt", count))
        return where(varies, where(total < floor, floor, total) * factor, 0.0)

    def _is_coarse(self, head: Head) -> bool:
        return self.tolerances.is_coarse and head.op.name in CONTRACTIONS and promised_bits(head) != EXACT

    def _coarse_error(self, machine: Machine, head: Head, operands: Sequence[Any], info: Any) -> Any:
        """The error on a back end whose products keep only the bits they promise. A nonzero salt selects it."""
        assert machine.settings.salts is not None
        salted = machine.widen(Array(I1, machine.settings.salts[machine.outcome.lanes] != 0)).data
        total = self._on_sizes(machine, head, operands, 0, lambda size: size).data
        return _like(salted, total) * total * 2.0 ** -promised_bits(head) / float(info.eps)

    def _coarsened(self, machine: Machine, head: Head, operands: Sequence[Any], made: Any) -> Any:
        """A target's product with the error of `_coarse_error` added."""
        if not self._is_coarse(head) or not _is_real(made) or self._quiet:
            return made
        info, value = float_info(made.data.real.dtype), _reals(made)
        step = np.nan_to_num(self._coarse_error(machine, head, operands, info) * float(info.eps) / 2, posinf=0)
        return Array.per_lane(made.element, np.where(step == 0, value, value + step)).with_poison(made.poison)

    def _open(self, machine: Machine, condition: np.ndarray) -> None:
        machine.note_freedom(ANYTHING, Array(I1, condition))


class TargetChoices(Perturber):
    """A target's own choices, which the source must allow too. Each input's salt makes them, so that they replay."""

    stray: Any = None

    def __init__(self, budget: Budget, salts: np.ndarray, tolerances: Tolerances) -> None:
        super().__init__(budget, 0, tolerances, frozenset(), True)
        self.inexact = tolerances.taken
        self.salts = salts  # per lane
        self._outcome: Any = None
        self._turn = 0

    def noise(self, shape: tuple[int, ...]) -> np.ndarray:
        outcome = self._machine.outcome
        self._outcome, self._turn = outcome, self._turn + 1 if outcome is self._outcome else 0
        bits = np.repeat(self.salts[outcome.lanes] >> self._turn % 16 & 1, shape[0] // len(outcome.lanes))
        return np.broadcast_to(bits.reshape(-1, *(1,) * (len(shape) - 1)), shape)

    def must_see(self, heads: Sequence[Head], freedoms: Sequence[str]) -> bool:
        return any(head.flags & self.inexact for head in heads)

    rounding = Monitor.rounding

    def dice(self, cause: str, machine: Machine) -> np.ndarray:
        """Compiled code knows less exactly which NaNs arithmetic has made, so it leaves their bits alone."""
        return (Monitor if cause in ("approximation", "nan bits") else Perturber).dice(self, cause, machine)

    def choose(self, cause: str, lanes: int, shape: tuple[int, ...]) -> Array:
        is_running = self._machine is not None and lanes % len(self._machine.outcome.lanes) == 0
        return Array(I1, self.noise((lanes, *shape)) > 0) if is_running and cause != "approximation" else FALSE

    def around(self, machine: Machine, head: Head, operands: Sequence[Any], meaning: Callable[..., Any]) -> Any:
        self._machine = machine
        made = self._coarsened(machine, head, operands, Monitor.around(self, machine, head, operands, meaning))
        return (
            self._perturb(machine, head, operands, made, None) if head.flags & self.inexact and _is_real(made) else made
        )


def _accumulation(head: Head) -> Accumulation | None:
    return Accumulation.SUM_OF_PRODUCTS if head.op.name in CONTRACTIONS else head.accumulation


def _is_loosened(head: Head, granted: frozenset[str]) -> bool:
    name = short_name(head.op.name)
    if name in NARROWS:
        return (
            "contract" in granted and head.operand_types[0].is_float and head.operand_types[0].width > head.type.width
        )
    return any(name in REACH[flag] for flag in granted - {"reassoc"})


def _is_exact(operands: Sequence[Array], size: Array, info: Any) -> Array:
    """Small whole numbers add up and multiply to the same in any order. There a missing term cannot hide."""
    exact = size < 2.0 ** int(info.nmant)
    for each in operands:
        for part in float_parts(each):
            exact = exact & all_of(_is_finite(part) & part.eq(primitive("trunc", part)))
    return exact


def _is_finite(x: Array) -> Array:
    return abs(x) < math.inf


def _doubles(x: Array) -> Array:
    return x.frozen().convert(_COMPLEX if x.element.kind == "complex" else F64)


def _has_infinity(values: Sequence[Array]) -> Array:
    return reduce(or_, (any_of(abs(each).eq(math.inf)) for each in values), FALSE)


def _is_real(value: Any) -> bool:
    return type(value) is Array and value.element.kind in ("float", "complex")


def _reals(value: Array) -> np.ndarray:
    return value.data.astype(np.complex128 if value.element.kind == "complex" else np.float64)


def _like(data: np.ndarray, model: np.ndarray) -> np.ndarray:
    return data.reshape(len(data), *(1,) * (model.ndim - data.ndim), *data.shape[1:])
