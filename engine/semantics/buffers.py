"""Mutable memory. A buffer is a strided view; the machine reads and writes it, since it knows which lanes run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from congrue.engine.ir.types import I64, Type
from congrue.engine.semantics.arrays import Array


@dataclass(eq=False)
class Storage:
    """One allocation. Where several threads share it, they are consecutive lanes of the machine."""

    contents: Array  # flat
    lanes: int
    freed: Array | None = None  # a boolean per lane


@dataclass(frozen=True)
class Buffer:
    """Make a view with `dataclasses.replace`."""

    storage: Storage
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def holding(contents: Array, lanes: int = 1) -> "Buffer":
        return Buffer(Storage(contents.flatten(), lanes), contents.shape, row_major(contents.shape))

    @property
    def element(self) -> Type:
        return self.storage.contents.element

    def positions(self) -> Array:
        """Where each element lies in the storage."""
        grids = np.indices(self.shape, sparse=True)
        return Array.of(I64, np.asarray(sum((grid * step for grid, step in zip(grids, self.strides)), self.offset)))


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
