"""Rounding floats once, into any format."""

import numpy as np


def to_odd(nearest: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Round to odd instead, given the sign of what was lost: rounding again then equals rounding once."""
    even = (nearest.view(f"i{nearest.itemsize}") & 1) == 0
    towards = np.where(error > 0, np.inf, -np.inf).astype(nearest.dtype)
    return np.where(even & ((error > 0) | (error < 0)), np.nextafter(nearest, towards), nearest)


def rounded(data: np.ndarray, target: np.dtype) -> np.ndarray:
    if data.dtype == target:
        return data
    if target.itemsize < 4 and data.dtype == np.float64 and target != np.float16:  # ml_dtypes rounds through f32
        single = data.astype(np.float32)
        data = to_odd(single, data - single)
    elif data.itemsize < 4:
        data = data.astype(np.float32)
    return data.astype(target)
