"""Finds the first op at which two programs part, by walking back from the value that differs.

While both ran the same op, the walk follows an operand that differs, in step. From where their ops differ, each side
goes on alone, through values that the other side never had. That is a guess: equal values may be a coincidence.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from congrue.engine.ir.types import Type
from congrue.engine.semantics.arrays import Array
from congrue.engine.verification.recording import Node, Recording

_INTEGER, _INDEX = 0, -1
_POISON = -(3**39)


class Point(NamedTuple):
    node: Node
    position: int | None  # of the element that matters, in row-major order


type Path = list[Point]  # back from the value that differs, to where the programs part


class Run:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    def bits(self, value: Array, is_spread: bool = False) -> np.ndarray:
        """Integers that are equal where the elements are, with one for all NaNs and one for poison."""
        data = self.recording.elements(value, is_spread)
        if value.element.is_integer:
            bits = np.array(list(map(hash, data))) if data.dtype == object else data.astype(np.int64)
        else:
            wide = data.real + data.imag * np.pi if data.dtype.kind == "c" else data
            bits = np.where(data != data, np.nan, wide.astype(np.float64)).view(np.int64)
        if value.poison is None:
            return bits
        return np.where(np.resize(self.recording.elements(value.poison, is_spread), bits.shape), _POISON, bits)

    def bits_of(self, node: Node) -> np.ndarray:
        return np.zeros(0, np.int64) if node.value is None else self.bits(node.value, node.is_spread)

    @cached_property
    def _values(self) -> dict[tuple[int, int], set[bytes]]:
        found: dict[tuple[int, int], set[bytes]] = {}
        for node in self.recording.nodes:
            if node.value is not None:
                bits = self.bits_of(node)
                element = node.value.element
                for kind in (_INTEGER, _INDEX) if element.kind == "int" else (_kind(element),):
                    found.setdefault((kind, len(bits)), set()).add(bits.tobytes())
        return found

    @cached_property
    def _elements(self) -> dict[int, np.ndarray]:
        found: dict[int, list[bytes]] = {}
        for (kind, _), values in self._values.items():
            found.setdefault(kind, []).extend(values)
        return {kind: np.unique(np.frombuffer(b"".join(values), np.int64)) for kind, values in found.items()}

    def lacks(self, node: Node, bits: np.ndarray) -> np.ndarray:
        """Per element of the other run's node: whether it is new to this run.

        Where this run had values of that size, one must be the same throughout. Otherwise it worked in other pieces.
        """
        kind = _kind(node.value.element) if node.value is not None else 0
        alike = self._values.get((kind, len(bits)), ())
        if bits.tobytes() in alike or kind not in self._elements:
            return np.zeros(len(bits), bool)
        known = self._elements[kind]
        new = known[np.searchsorted(known, bits) % len(known)] != bits if len(known) else np.ones(len(bits), bool)
        return new if new.any() or not alike or len(bits) == 1 else np.ones(len(bits), bool)

    def repeats_argument(self, node: Node) -> bool:
        """Whether it only widens, reshapes or broadcasts an argument, which the other run was given too."""
        while len(node.operands) == 1 and type(node.operands[0]) is Array and not node.is_spread:
            given, made = self.bits(node.operands[0]), self.bits_of(node)
            if not (np.isin(made, given).all() if len(made) > len(given) else np.array_equal(made, given)):
                break
            if node.sources[0] is None:
                return True
            node = node.sources[0]
        return False

    def behind(self, point: Point) -> Iterator[Point | None]:
        """What it was made from, in the order of its operands."""
        node, position = point
        is_copied = position is not None and node.writers is not None
        size = len(self.bits_of(node))
        for source in node.sources[: len(node.operands) if is_copied else None]:
            yield Point(source, position if len(self.bits_of(source)) == size else None) if source else None
        if position is not None and node.writers is not None and node.origins is not None:
            written = self.recording.writer(int(node.writers[position]), int(node.origins[position]))
            yield written and Point(*written)


def _kind(element: Type) -> int:
    """Lowerings change the widths of integers. Indices stay apart from narrow ones, whose 0 and 1 they would hide."""
    if element.is_integer:
        return _INDEX if element.is_index or element.width == 64 else _INTEGER
    return element.width


def paths(runs: tuple[Run, Run], ours: Point | None, theirs: Point | None) -> tuple[Path, Path]:
    """For the source and for the target. A side has no point where no op of it made the value."""
    source, target = [ours] if ours else [], [theirs] if theirs else []
    while source and target and _are_alike(source[-1].node, target[-1].node):
        pairs = list(zip(runs[0].behind(source[-1]), runs[1].behind(target[-1])))
        differing = [found for a, b in pairs if a and b and (found := _differing(runs, a, b))]
        if not differing:
            return source, target
        source.append(differing[0][0])
        target.append(differing[0][1])
    return _alone(runs[0], runs[1], source), _alone(runs[1], runs[0], target)


def _are_alike(a: Node, b: Node) -> bool:
    shapes = [None if each.value is None else each.value.rank for each in (a, b)]
    return (a.op.name, a.trips, len(a.operands), shapes[0]) == (b.op.name, b.trips, len(b.operands), shapes[1])


def _differing(runs: tuple[Run, Run], a: Point, b: Point) -> tuple[Point, Point] | None:
    """The two, at an element in which they differ."""
    ours, theirs = runs[0].bits_of(a.node), runs[1].bits_of(b.node)
    if len(ours) != len(theirs):
        return a, b
    if not (differs := ours != theirs).any():
        return None
    position = a.position if a.position is not None and differs[a.position] else int(differs.argmax())
    return Point(a.node, position), Point(b.node, position)


def _alone(run: Run, other: Run, path: Path) -> Path:
    """Go on through the values that the other run never had. Constants, indices and views are only means to an end."""

    def as_new(point: Point | None) -> Point | None:
        if point is None or point.node.value is None or not (point.node.operands or point.node.op.regions):
            return None
        result = point.node.result
        if result and (result.type.kind == "memref" or point.node.value.element.is_integer != is_integer):
            return None
        if run.repeats_argument(point.node):
            return None
        bits = run.bits_of(point.node)
        # Poison that has not reached the difference is only an unused part, such as padding.
        new = other.lacks(point.node, bits) & (is_poison or bits != _POISON)
        if point.position is not None and new[point.position]:
            return point
        return Point(point.node, int(new.argmax())) if new.any() else None

    while path:
        node = path[-1].node
        is_integer = node.value is None or node.value.element.is_integer
        is_poison = _POISON in run.bits_of(node)[path[-1].position :][: None if path[-1].position is None else 1]
        behind = list(run.behind(path[-1]))
        is_access = node.places is not None or node.writers is not None
        if is_access and not node.op.regions:  # follow the data, and not the address
            behind = [each for each in behind if each and _holds(each.node, node)]
        earlier = next(filter(None, map(as_new, behind)), None)
        if earlier is None:
            break
        path.append(earlier)
    return path


def _holds(source: Node, access: Node) -> bool:
    return source.value is not None and access.value is not None and source.value.element is access.value.element
