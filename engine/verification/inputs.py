"""Batches of inputs for one function: all there are, or drawn ones.

A layout fixes what the lanes of a batch share: the shapes, and the integers that must fit them. Most layouts of a
function with dynamic shapes are undefined, so sizes come from a palette of two or three, which makes them agree often.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import Any

import numpy as np

from congrue.engine import sampling
from congrue.engine.analysis.transfers import most_dynamic_elements
from congrue.engine.dialects.stablehlo.run_time_checks import bounds
from congrue.engine.generation.elements import ElementSampler, from_bits
from congrue.engine.ir.types import Type
from congrue.engine.semantics.arrays import Array, carrier, refuse_if_too_large
from congrue.engine.semantics.buffers import as_scalars
from congrue.engine.semantics.opaque import largest_modest_index
from congrue.engine.semantics.outcomes import HUGE_ANSWERS, Arrangement
from congrue.engine.verification.aliasing import Aliasing
from congrue.engine.verification.programs import Program, flattened
from congrue.engine.verification.verdicts import Need

MOST_BITS = 16  # of an input, for trying every one
_LARGEST_SIZE = 64  # for an integer that may become a size
_MOST_ELEMENTS = 4096  # of an argument with a dynamic shape
_USUAL_ELEMENTS = 256  # in all of those; a batch of larger ones has fewer lanes
_FEWEST_LANES = 12
_HIGHEST_RANK = 5
MOST_STEERED = 6  # elements of a structural parameter; more of them are indices, and no shape
_HIGHEST_THRESHOLD_RANK = 24
PATTERNS = 8  # of sizes, which `Space.patterned` goes through
_ALL_DISTINCT = 2
AROUND = 6  # the first of those that lie around a threshold


@dataclass(frozen=True)
class Inputs:
    """One array per parameter, tuples flattened, and then per global; input `n` has the lanes from `n * devices`."""

    arrays: Sequence[Array]
    salts: np.ndarray  # per input: decides what unknown ops return, and which result the target picks among several
    devices: int = 1
    aliases: Mapping[int, int] = field(default_factory=dict)  # a memref that is the same buffer as an earlier one
    arrangement: Arrangement = field(default_factory=Arrangement)

    def __len__(self) -> int:
        return len(self.salts)

    def take(self, chosen: np.ndarray) -> Inputs:
        lanes = chosen if self.devices == 1 else (chosen[:, None] * self.devices + np.arange(self.devices)).ravel()
        arrays = [each.move(lambda data: data[lanes]) for each in self.arrays]
        return replace(self, arrays=arrays, salts=self.salts[chosen])

    def arguments(self, types: Sequence[Type]) -> list[Any]:
        """As a function with these parameters takes them; an integer may change its signedness."""
        given: list[Array] = []

        def build(type: Type) -> Any:
            if type.kind == "tuple":
                return tuple(map(build, type.members))
            twin, element = self.aliases.get(len(given)), carrier(as_scalars(type).element)
            given.append(self.arrays[len(given)].bitcast(element) if twin is None else given[twin])
            return given[-1]

        built = list(map(build, types))
        return [*built, *self.arrays[len(given) :]]


@dataclass(frozen=True)
class Layout:
    shapes: Sequence[tuple[int, ...]]
    fixed: Mapping[int, Sequence[int]] = field(default_factory=dict)  # the elements of structural parameters
    is_fitted: bool = False  # a search has found it, so other elements than those are of little use


def _bounded(type: Type, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Within the type's own bounds, or else with a product that fits an index."""
    if not type.is_ranked:
        return shape
    if type.encoding:
        return tuple(size if most is None else min(size, most) for size, most in zip(shape, bounds(type)))
    sizes, room = list(shape), most_dynamic_elements(type)
    for axis in [axis for axis, given in enumerate(type.shape) if given is None]:
        sizes[axis] = min(sizes[axis], room)
        room //= sizes[axis] or 1
    return tuple(sizes)


def _small_enough(drawn: tuple[int, ...], declared: Sequence[int | None]) -> tuple[int, ...]:
    """Dynamic sizes fall to 3, and at a high rank the first ones fall to 1."""
    if math.prod(filter(None, drawn)) <= _MOST_ELEMENTS:
        return drawn
    small = [min(size, 3) if given is None else size for size, given in zip(drawn, declared)]
    for axis in [axis for axis, given in enumerate(declared) if given is None][:-_HIGHEST_RANK]:
        small[axis] = min(small[axis], 1)
    return tuple(small)


class InputSpace:
    """The inputs of a source and its target."""

    def __init__(
        self,
        source: Program,
        target: Program,
        devices: int = 1,
        poison: bool = True,
        is_ordinary: bool = False,
        index_width: int = 64,
    ) -> None:
        dialects = {name.partition(".")[0] for name in source.names + target.names} - {"func", "sdy"}
        # StableHLO and TOSA have no poison, so a program in nothing else is never given any.
        self._has_poison = poison and not (dialects and dialects <= {"stablehlo", "chlo", "tosa"})
        self.devices, self.poison = devices, self._has_poison and not is_ordinary
        self.is_ordinary, self.index_width = is_ordinary, index_width
        steering = source.structural | target.structural
        leaves = [(n, leaf) for n, value in enumerate(source.parameters) for leaf in flattened(value.type)]
        self.aliasing = Aliasing(source, target, is_ordinary)
        self.names = [*(f"%arg{number}" for number, _ in leaves), *(f"@{name}" for name in self.aliasing.globals)]
        leaves += enumerate(self.aliasing.globals.values(), len(source.parameters))
        self.types = [as_scalars(leaf) for _, leaf in leaves]
        self.numbers = [number for number, _ in leaves]  # of the parameter that each belongs to
        self.structural = [place for place, (number, _) in enumerate(leaves) if number in steering]
        self.indices = {
            place
            for place, (number, type) in enumerate(zip(self.numbers, self.types))
            if type.is_index or (type.is_integer and type.width == index_width == 64 and number in source.cast_to_index)
        }
        self.constants = [*source.constants, *target.constants]
        self.is_static = all(type.is_static for type in self.types)
        self.computes_shapes = source.computes_shapes or target.computes_shapes
        self.splits = bool(self.structural) and (self.computes_shapes or source.loops)
        self.parts_ways = self.computes_shapes or source.jumps or target.jumps  # then lanes cannot share a run
        self.source, self.target = source, target
        shapes = {type.shape for type in source.types | target.types if any(type.shape)}
        self.templates = sorted(shapes, key=str)  # an argument that is cast to one of these must have its sizes
        pairs = (map(self.numbers.index, pair) for pair in self.aliasing.pairs if pair[1] < len(source.parameters))
        self.twins = [(a, b) for a, b in pairs if leaves[a][1] is leaves[b][1]]

    @property
    def ruled_out(self) -> tuple[Need, ...]:
        """What these programs could be given, and are not."""
        possible = {
            Need.POISON: self._has_poison and bool(self.types),
            Need.ALIASING: self.aliasing.may_alias,
            Need.HUGE_INDEX: bool(self.indices) or self.source.asks_for_index,
            Need.STRIDES: bool(self.aliasing.spaced),
        }
        return tuple(need for need, is_possible in possible.items() if is_possible and self.is_ordinary)

    @cached_property
    def largest_index(self) -> int:
        """That is not huge. It is larger where the programs themselves speak of large ones."""
        spelled = self.source.thresholds | self.target.thresholds
        near = (2 * each for each in spelled if each < 1 << self.index_width // 2 - 2)
        return max([largest_modest_index(self.index_width), *near])

    def modest(self, place: int, data: np.ndarray) -> np.ndarray:
        """The same numbers, with smaller ones for the huge indices."""
        return np.fmod(data, self.largest_index + 1) if place in self.indices else data

    @cached_property
    def thresholds(self) -> list[int]:
        spelled = {each for each in self.source.thresholds | self.target.thresholds if each < _MOST_ELEMENTS}
        return sorted(spelled | self.source.wrapping_sizes | self.target.wrapping_sizes) or [2]

    @cached_property
    def sizes(self) -> list[int]:
        """The sizes worth trying on any axis: the static ones, and small ones around the thresholds."""
        static = {size for type in self.source.types | self.target.types for size in type.shape if size is not None}
        near = {max(each + step, 0) for each in self.thresholds if each <= _LARGEST_SIZE for step in (-1, 0, 1)}
        return sorted(static | near) or [2]

    def every(self, most: int) -> Inputs | None:
        """All inputs, poison included; None if they are too many."""
        if (
            not self.is_static
            or self.aliasing.varies
            or any(type.element.kind not in sampling.NUMBERS for type in self.types)
        ):
            return None
        counts = [(type.size or 0) * self.devices for type in self.types]
        if sum(count * type.width for count, type in zip(counts, self.types)) > MOST_BITS:
            return None
        total = math.prod((2**type.width + self.poison) ** count for count, type in zip(counts, self.types))
        if total > most:
            return None
        rest, arrays = np.arange(total)[:, None], []
        for count, type in zip(counts, self.types):
            base = 2**type.width + self.poison if count else 1
            digits = (rest // base ** np.arange(count) % base).reshape(total * self.devices, *type.shape)
            values = digits if type.is_integer else from_bits(type.element, digits)
            arrays.append(Array.per_lane(type.element, values, digits == base - self.poison))
            rest = rest // base**count
        return Inputs(arrays, np.zeros(total, np.int64), self.devices)

    def layout(self, random: Random, favourites: Sequence[int] = ()) -> Layout:
        pool = [*favourites, *favourites, 1, 2, 3, 4, random.choice(self.sizes), random.choice(self.sizes)]
        palette = [random.choice(pool) for _ in range(random.choice((1, 2, 2, 3, 4)))]
        shapes: list[tuple[int, ...]] = []
        for place, type in enumerate(self.types):
            wanted = type.shape if type.is_ranked else (None,) * random.randint(0, _HIGHEST_RANK)
            alike = [shape for other, shape in zip(self.types, shapes) if other.shape == type.shape]
            if alike and not type.is_ranked and random.random() < 0.6:
                wanted = random.choice(alike) if not any(t.is_ranked for t in self.types[:place]) else wanted
            if wanted == (None,) and place in self.structural and shapes and random.random() < 0.5:
                wanted = (len(random.choice(shapes)),)
            templates = [each for each in self.templates if len(each) == len(wanted)]
            chance = random.random()
            if templates and chance < 0.25:
                wanted = tuple(
                    mine if mine is not None else other for mine, other in zip(wanted, random.choice(templates))
                )
            elif chance > 0.85:  # room for a slice
                wanted = tuple(max(*palette, self.sizes[-1]) + 1 if size is None else size for size in wanted)
            drawn = tuple(random.choice(palette) if size is None else size for size in wanted)
            declared = type.shape if type.is_ranked else (None,) * len(drawn)
            shapes.append(_small_enough(drawn, declared))
        return self._laid_out(shapes, random)

    def patterned(self, turn: int, random: Random) -> Layout:
        """One of the ways in which dynamic sizes relate, each of which chance alone might miss in a few draws."""
        distinct, rank = random.sample(range(2, 8), 6), random.randint(1, 3)
        usual, (lap, pattern) = distinct[0], divmod(turn, PATTERNS)
        wanted = [
            type.shape if type.is_ranked else self._unknown_shape(pattern, rank, place, random)
            for place, type in enumerate(self.types)
        ]
        free = [(place, axis) for place, shape in enumerate(wanted) for axis, size in enumerate(shape) if size is None]
        odd_place, odd_axis = random.choice(free or [(0, 0)])
        threshold = random.choice(self.thresholds[-3:])
        if lap and free and pattern >= AROUND:  # a long check puts each threshold on each axis
            axes = sorted({axis for _, axis in free})
            odd_axis, threshold = (
                axes[lap % len(axes)],
                self.thresholds[~((lap - 1) // len(axes) % len(self.thresholds))],
            )

        def size_of(place: int, axis: int) -> int:
            return (
                usual,
                distinct[axis % 6],
                distinct[free.index((place, axis)) % 6],
                1 if axis == odd_axis else usual,
                1 if place == odd_place else usual,
                0 if axis == odd_axis else usual,
                threshold + 1 if axis == odd_axis or threshold < 16 else 2,
                max(threshold - usual % 2, 0) if axis == odd_axis or threshold < 16 else 2,
            )[pattern]

        shapes = [
            tuple(size_of(place, axis) if size is None else size for axis, size in enumerate(shape))
            for place, shape in enumerate(wanted)
        ]
        most = 4 * max(_MOST_ELEMENTS, threshold)
        fits = all(type.is_static or math.prod(filter(None, own)) <= most for type, own in zip(self.types, shapes))
        return self._laid_out(shapes, random) if fits else self.layout(random)

    def _unknown_shape(self, pattern: int, usual_rank: int, place: int, random: Random) -> tuple[int | None, ...]:
        """A shape for an unranked type. Its rank varies, and may lie around a threshold."""
        ranks = [each for each in self.thresholds if _HIGHEST_RANK <= each < _HIGHEST_THRESHOLD_RANK]
        if pattern == AROUND and ranks:
            return (1,) * random.choice(ranks[-2:]) + (None,)
        return (None,) * ((usual_rank + place) % 4 if pattern == _ALL_DISTINCT else usual_rank)

    def _laid_out(self, shapes: Sequence[tuple[int, ...]], random: Random) -> Layout:
        shapes = self.bounded(shapes)
        return Layout(shapes, {place: self._fitting(random, shapes, place) for place in self.structural})

    def bounded(self, shapes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        return list(map(_bounded, self.types, shapes))

    def _fitting(self, random: Random, shapes: Sequence[tuple[int, ...]], place: int) -> list[int]:
        """Integers that stand a chance as indices into, or as a new shape for, some other argument."""
        count, other = math.prod(shapes[place]), random.choice(shapes)
        chance = random.random()
        if shapes[place] and count and chance < 0.7:
            return list(
                other if len(other) == count and chance < 0.2 else sampling.factors(random, math.prod(other), count)
            )
        sizes = [size for shape in shapes for size in shape] or [2]
        size, hint = random.choice(sizes), random.choice(self.sizes)
        pool = [
            0,
            0,
            1,
            1,
            2,
            3,
            size,
            size,
            size - 1,
            hint,
            math.prod(other),
            math.prod(other) // (hint or 1),
            size // 2,
        ]
        return [random.choice(pool) for _ in range(count)]

    def near(self, layout: Layout, random: Random) -> Layout:
        """A layout that differs a little, in the hope that it fits too."""
        present = [size for shape in layout.shapes for size in shape] + [
            n for row in layout.fixed.values() for n in row
        ]
        old = random.choice(present or [1])
        new = max(0, old + random.choice((-1, 1, 1, 2, old, -old)))
        chance = random.choice((0.3, 0.6, 1, 1))

        def change(size: int) -> int:
            return new if size == old and new <= _LARGEST_SIZE and random.random() < chance else size

        shapes = [
            tuple(
                size if type.is_ranked and type.shape[axis] is not None else change(size)
                for axis, size in enumerate(shape)
            )
            for type, shape in zip(self.types, layout.shapes)
        ]
        shapes = [
            _bounded(type, new) if math.prod(new) <= _MOST_ELEMENTS else was
            for type, new, was in zip(self.types, shapes, layout.shapes)
        ]
        fixed = {place: list(map(change, row)) for place, row in layout.fixed.items()}
        for place, row in fixed.items():
            if len(row) != math.prod(shapes[place]) or random.random() < 0.2:
                fixed[place] = self._fitting(random, shapes, place)
        return Layout(shapes, fixed)

    def plain(self, layout: Layout, filler: int) -> Inputs:
        """One input, in which all that the layout leaves open is this number."""
        arrays = [
            Array.of(type.element, np.reshape(np.array(layout.fixed[place], np.int64), shape))
            if place in layout.fixed
            else Array.full(carrier(type.element), shape, filler)
            for place, (type, shape) in enumerate(zip(self.types, layout.shapes))
        ]
        return Inputs(arrays, np.zeros(1, np.int64), self.devices, arrangement=self.aliasing.usual)

    def draw(
        self,
        layout: Layout,
        count: int,
        random: Random,
        table: int,
        extra: Sequence[int | float] = (),
        is_tame: bool = False,
        is_free: bool = False,
    ) -> Inputs:
        """A batch; `extra` are numbers to treat like the program's constants.

        With `is_free`, structural integers are drawn like any others, whatever the layout says.
        """
        steering = random.choice(
            ("fixed", "fixed", "small", "free") if self.splits else ("fixed", "small", "free", "free")
        )
        steering = "free" if is_free else "fixed" if layout.is_fitted or is_tame else steering
        if self.splits and steering != "fixed":
            count = min(count, 24)  # lanes that part ways are run one group at a time
        dynamic = sum(math.prod(shape) for type, shape in zip(self.types, layout.shapes) if not type.is_static)
        count = min(count, max(_FEWEST_LANES, count * _USUAL_ELEMENTS // max(dynamic, 1)))
        sampler = ElementSampler(random.getrandbits(48), count, [*self.constants, *extra], table, self.devices)
        extents = self._extents(layout) if is_tame else []
        arrays: list[Array] = []
        for place, (type, shape) in enumerate(zip(self.types, layout.shapes)):
            refuse_if_too_large(shape)
            element = carrier(type.element)
            drawn = sampler.tame(element, shape, extents) if is_tame else sampler.draw(element, shape)
            if place in layout.fixed and not (is_tame and drawn[0].size > MOST_STEERED):
                drawn = self._steer(drawn, np.reshape(layout.fixed[place], shape), steering, sampler.rng)
            elif alike := [each for each in arrays if each.element is element and each.shape == shape]:
                # Many mistakes show only where two values are equal.
                drawn = np.where(sampler.echoes(shape), random.choice(alike).data, drawn).astype(drawn.dtype)
            if self.source.factorises and (element.is_float or element.kind == "complex"):
                drawn = sampler.solvable(element, drawn)
            poison = sampler.poison(shape) if self.poison and not is_tame and element is type.element else None
            arrays.append(Array.per_lane(element, self.modest(place, drawn) if self.is_ordinary else drawn, poison))
        twins = [(a, b) for a, b in self.twins if layout.shapes[a] == layout.shapes[b]]
        first, second = random.choice(twins) if twins and not is_tame and random.random() < 0.3 else (0, 0)
        salts = sampler.rng.integers(0, 1 << 16, count) * sampler.rng.integers(0, 2, count)
        salts = salts & ~HUGE_ANSWERS if self.is_ordinary else salts
        arrangement = self.aliasing.draw(
            dict(zip(self.numbers, layout.shapes)), random, may_overlap=not (second or is_tame)
        )
        return Inputs(arrays, salts, self.devices, {second: first} if second else {}, arrangement)

    def _extents(self, layout: Layout) -> list[int]:
        """The sizes that an index may have to stay below, the safest first but for 1."""
        return [*sorted({size for shape in (*layout.shapes, *self.templates) for size in shape if size} - {1}), 1]

    def around(self, limits: Sequence[int], lanes: int, random: Random) -> Iterator[Inputs]:
        """Batches in which one integer, or the sizes on one axis, lie around these numbers, and all else is small."""
        values = np.array([each + step for each in limits[-8:] for step in (-1, 0, 1, 2)])
        values = values[-3:-1] if self.parts_ways or lanes < len(values) else values
        small = self.patterned(0, random)
        for chosen in self.structural:
            count = len(values) * min(3 if self.parts_ways else 8, max(lanes // len(values), 1))
            rng, inputs = np.random.default_rng(random.getrandbits(48)), self.draw(small, count, random, 0)
            arrays = [each.frozen() for each in inputs.arrays]
            for place in self.structural:
                shape = (len(inputs), *arrays[place].shape)
                data = np.resize(values, shape) if place == chosen else rng.choice((0, 1, 1), shape)
                arrays[place] = Array.per_lane(arrays[place].element, data.repeat(self.devices, 0))
            yield replace(inputs, arrays=arrays)
        for axis in sorted({axis for type in self.types for axis, size in enumerate(type.shape) if size is None}):
            for size in limits[-1] + 1, limits[-1]:
                shapes = [
                    tuple(
                        given if type.shape[at : at + 1] != (None,) else size if at == axis else 1
                        for at, given in enumerate(shape)
                    )
                    for type, shape in zip(self.types, small.shapes)
                ]
                if max(map(math.prod, shapes)) <= 16 * _MOST_ELEMENTS:
                    yield self.draw(self._laid_out(shapes, random), min(lanes, 8), random, 0)

    def _steer(self, drawn: np.ndarray, fixed: np.ndarray, steering: str, rng: np.random.Generator) -> np.ndarray:
        shape = (len(drawn) // self.devices, *fixed.shape)
        chosen = np.broadcast_to(fixed.astype(np.int64), shape)
        if steering != "fixed":
            chosen = np.where(rng.random(shape) < 0.4, chosen, rng.integers(-1, 6, shape))
        chosen = np.repeat(chosen, self.devices, 0)
        if steering != "free":
            return chosen
        usable = (drawn <= 9) & (drawn >= -2) if self.computes_shapes else True
        return np.where(usable, drawn, chosen.astype(drawn.dtype))
