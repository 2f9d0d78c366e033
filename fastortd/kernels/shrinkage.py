"""Norms and shrinkage of groups of entries.

A tensor viewed as (before, length, after) has one group per [i, :, k]. That covers the fibres of
any mode, and the slices of the first.
"""

import numpy as np

from .runtime import Array, inner, parallel_kernel

_TILE = 128
_NEWTON_STEPS = 6


def group_norms(groups: Array) -> Array:
    """The (before, after) norms of a C-ordered (before, length, after) array."""
    energies = np.empty((groups.shape[0], groups.shape[2]))
    _energies(groups, energies)
    if not 1e-200 < energies.max() < np.inf and 0 < (size := float(np.abs(groups).max())) < np.inf:
        _energies(groups / size, energies)  # The squares were out of range.
        return size * np.sqrt(energies)
    return np.sqrt(energies, out=energies)


def shrink_groups(groups: Array, threshold: float, out: Array) -> None:
    """Shorten each group by `threshold`, or to zero."""
    norms = group_norms(groups)
    scale_groups(groups, np.maximum(norms - threshold, 0) / np.where(norms > 0, norms, 1), out)


def clip_groups(groups: Array, limit: float) -> None:
    """Shorten in place the groups that are longer than `limit`."""
    scale_groups(groups, limit / np.maximum(group_norms(groups), limit), groups)


@inner
def _tiles(worker: int, workers: int, before: int, after: int) -> tuple[int, int, int]:
    """A worker's range of tiles, and the number of tiles for each leading index."""
    across = (after + _TILE - 1) // _TILE
    return before * across * worker // workers, before * across * (worker + 1) // workers, across


@parallel_kernel
def _energies(worker: int, workers: int, groups: Array, energies: Array) -> None:
    before, length, after = groups.shape
    first, last, across = _tiles(worker, workers, before, after)
    for tile in range(first, last):
        i, start = tile // across, tile % across * _TILE
        if after == 1:
            total = 0.0
            for j in range(length):
                total += np.float64(groups[i, j, 0]) ** 2
            energies[i, 0] = total
            continue
        totals = energies[i, start : start + _TILE]
        for k in range(len(totals)):
            totals[k] = 0.0
        for j in range(length):
            row = groups[i, j, start:]
            for k in range(len(totals)):
                totals[k] += np.float64(row[k]) ** 2


@parallel_kernel
def scale_groups(worker: int, workers: int, groups: Array, gains: Array, out: Array) -> None:
    before, length, after = groups.shape
    if after == 1:
        for i in range(before * worker // workers, before * (worker + 1) // workers):
            for j in range(length):
                out[i, j, 0] = gains[i, 0] * groups[i, j, 0]
        return
    for row in range(
        before * length * worker // workers, before * length * (worker + 1) // workers
    ):
        i, j = divmod(row, length)
        for k in range(after):
            out[i, j, k] = gains[i, k] * groups[i, j, k]


@parallel_kernel
def settle_groups(
    worker: int, workers: int, excess: Array, divisor: Array, multipliers: Array, limit: float
) -> None:
    """Make each group of excess / divisor as long as `limit`, or leave it shorter.

    A group's non-negative multiplier is part of the divisor all along it; both are updated. Doing
    this for several modes in turn projects on the intersection of their limits.
    """
    before, length, after = excess.shape
    first, last, across = _tiles(worker, workers, before, after)
    energies = np.empty(_TILE, excess.dtype)
    slopes = np.empty(_TILE, excess.dtype)
    one = np.float32(1)
    for tile in range(first, last):
        i, start = tile // across, tile % across * _TILE
        count = min(_TILE, after - start)
        if after == 1:
            energy = slope = 0.0
            for j in range(length):
                inverse = one / divisor[i, j, 0]
                square = np.square(excess[i, j, 0] * inverse)
                energy += square
                slope += square * inverse
            energies[0], slopes[0] = energy, slope
        else:
            for k in range(count):
                energies[k] = slopes[k] = 0.0
            for j in range(length):
                values, divisors = excess[i, j, start:], divisor[i, j, start:]
                for k in range(count):
                    inverse = one / divisors[k]
                    square = np.square(values[k] * inverse)
                    energies[k] += square
                    slopes[k] += square * inverse

        for k in range(start, start + count):
            energy, slope = energies[k - start], slopes[k - start]
            if multipliers[i, k] == 0 and energy <= limit**2:
                continue
            for _ in range(_NEWTON_STEPS):  # On 1 / norm, which is nearly linear in the multiplier.
                error = np.sqrt(energy) / limit - 1
                step = (
                    max(error * energy / slope, -multipliers[i, k]) if slope else -multipliers[i, k]
                )
                multipliers[i, k] += step
                energy = slope = 0.0
                for j in range(length):
                    divisor[i, j, k] += step
                    inverse = 1 / divisor[i, j, k]
                    square = (excess[i, j, k] * inverse) ** 2
                    energy += square
                    slope += square * inverse
                if abs(np.sqrt(energy) / limit - 1) < 1e-3 or multipliers[i, k] == 0:
                    break


@parallel_kernel
def proximal_point(
    worker: int,
    workers: int,
    Y: Array,
    excess: Array,
    divisor: Array,
    step: float,
    limit: float,
    out: Array,
) -> None:
    """out = Y - excess + step * (excess / divisor, clipped at the limit)"""
    part = slice(len(Y) * worker // workers, len(Y) * (worker + 1) // workers)
    data, values, divisors, target = Y[part], excess[part], divisor[part], out[part]
    for i in range(len(data)):
        target[i] = data[i] - values[i] + step * min(max(values[i] / divisors[i], -limit), limit)
