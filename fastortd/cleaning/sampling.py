"""Small fixed samples of a tensor, for statistics that need no pass over all of it."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..kernels.runtime import Array
from ..selection import MAD_TO_DEVIATION


@lru_cache(maxsize=64)
def chosen(size: int, most: int) -> Array:
    """All indices, or a fixed random choice of them: a stride could fall in step with a mode."""
    if size <= most:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).choice(size, most, replace=False))


def entries_of(tensor: Array, observed: Array | None) -> Array:
    index = chosen(tensor.size, 2**13)
    if observed is None:
        return tensor.take(index) if tensor.flags.c_contiguous else tensor.flat[index]
    sample = tensor.flat[index[observed.flat[index]]]
    return sample if sample.size > 100 else tensor[observed]


def slices_of(tensor: Array, observed: Array | None, mode: int, most: int = 4000) -> Array:
    """A row per slice with up to `most` of its entries, NaN where they are missing."""
    others = tuple(np.delete(tensor.shape, mode))
    index: Any = (
        slice(None),
        *np.unravel_index(chosen(tensor.size // tensor.shape[mode], most), others),
    )
    rows = np.moveaxis(tensor, mode, 0)[index].astype(float, order="C")
    if observed is not None:
        rows[~np.moveaxis(observed, mode, 0)[index]] = np.nan
    return rows


def row_medians(rows: Array) -> Array:
    """Each row's median without its NaN, or zero if that is all it has."""
    counts, ordered = np.sum(~np.isnan(rows), axis=1), np.sort(rows, axis=1)
    middle = np.stack([(counts - 1) // 2, counts // 2], axis=1)
    return np.nan_to_num(np.take_along_axis(ordered, middle, axis=1).mean(axis=1))


def size_quantile(tensor: Array, observed: Array | None, share: float) -> float:
    """The magnitude that this share of the entries stays under."""
    sample = np.abs(entries_of(tensor, observed))
    place = int(share * sample.size)
    return float(np.partition(sample, place)[place]) if sample.size else 0.0


def robust_deviation(tensor: Array, observed: Array | None) -> float:
    """The standard deviation about zero, as the bulk of the entries shows it."""
    return MAD_TO_DEVIATION * size_quantile(tensor, observed, 0.5)


def along(vector: Array, mode: int, order: int) -> Array:
    """The vector shaped to broadcast along one mode."""
    return vector.reshape([-1 if k == mode else 1 for k in range(order)])
