"""NumPy's own `broadcast_arrays` stops at 32 axes, and a tensor of that rank has one more for its lanes."""

from itertools import zip_longest
from typing import Any

import numpy as np


def broadcast_shape(*arrays: Any) -> tuple[int, ...]:
    axes = zip_longest(*(np.shape(each)[::-1] for each in arrays), fillvalue=1)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in axes)[::-1]


def broadcast_arrays(*arrays: Any) -> list[np.ndarray]:
    shape = broadcast_shape(*arrays)
    return [np.broadcast_to(each, shape) for each in arrays]
