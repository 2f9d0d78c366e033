"""The level of noise in a low-rank tensor, and its profile along a mode.

A profile is an array that broadcasts to the tensor: each slice's noise over the typical slice's.
Dividing by it whitens the noise and changes no rank.
"""

import numpy as np

from ..kernels.folding import unfolded
from ..kernels.runtime import Array, thread_map
from ..kernels.thresholding import decompose
from ..selection import MAD_TO_DEVIATION
from ..unfoldings import Unfolding
from .sampling import along, chosen, row_medians, slices_of

_SAMPLE_SHAPE = 4000, 400
_UNEVEN = 1.8  # Texture alone makes some slices look noisier by up to about this much.
_QUANTILES = np.array([0.5, 0.65, 0.8])


def noise_level(tensor: Array, unfoldings: list[Unfolding], measured: float) -> float:
    """The least level at which white noise would give some unfolding's smaller singular values.

    Signal only ever raises them, so the most redundant unfolding is the one to trust.
    """
    levels = (matrix_noise(tensor, *each, measured) for each in unfoldings if each.width > 1)
    return min(levels, default=0.0)


def matrix_noise(tensor: Array, width: int, lead: int = 1, measured: float = 1.0) -> float:
    """Where gaps were filled from a model, the smallest values only echo that model."""
    rows, cols = map(chosen, (tensor.size // width, width), _SAMPLE_SHAPE)
    sample = unfolded(tensor, width, lead, rows)
    sample = sample.take(cols, axis=1) if len(cols) < width else np.ascontiguousarray(sample)
    values = decompose(sample[None], np.inf, 1e-7 * np.linalg.norm(sample)).values[0]
    rank, level, last = 0, np.inf, int(max(1 - 2.5 * (1 - measured), 0.5) * len(cols))
    for _ in range(2):  # Again without the signal, which uses up rows and columns.
        height, width = len(rows) - rank, len(cols) - rank
        positions = np.minimum((_QUANTILES * width).astype(int), last - rank)
        expected = _noise_values(width / height, (positions + 0.5) / width) * np.sqrt(height)
        level = min(level, float(np.min(values[rank + positions] / expected)))
        rank = min(int(np.sum(values > level * np.sqrt(sample.shape).sum())), int(0.7 * last))
    return level


def _noise_values(ratio: float, shares: Array) -> Array:
    """The singular values of unit noise that these shares of them exceed (Marchenko and Pastur)."""
    angles = (np.arange(512) + 0.5) * np.pi / 512
    squares = 1 + ratio + 2 * np.sqrt(ratio) * np.cos(angles)
    density = np.sin(angles) ** 2 / squares
    return np.sqrt(np.interp(shares, (np.cumsum(density) - density / 2) / density.sum(), squares))


def first_profile(Y: Array, observed: Array | None) -> Array:
    """From regressing each slice on the others, which needs no idea of their units.

    The mode that predicts itself best is used. Signal leaks in, so only large differences count.
    """
    best, least = np.ones([1] * Y.ndim), np.inf
    for mode, spreads in enumerate(
        thread_map(lambda k: _regression_spreads(Y, observed, k), range(Y.ndim))
    ):
        if spreads is not None and (badness := np.log(spreads).mean()) < least:
            uneven = spreads.max() > 4 * spreads.min()
            best = along(spreads / np.median(spreads) if uneven else np.ones(1), mode, Y.ndim)
            least = badness
    return best


def _regression_spreads(Y: Array, observed: Array | None, mode: int) -> Array | None:
    size = Y.shape[mode]
    if not 2 <= size <= min(1000, Y.size / size / 4):
        return None
    rows = slices_of(Y, observed, mode, max(10 * size, 1500))
    seen, rows = ~np.isnan(rows), np.nan_to_num(rows - row_medians(rows)[:, None])
    limits = 3 * np.quantile(np.abs(rows), 0.97, axis=1, keepdims=True)
    rows = np.clip(rows, -limits, limits)
    lengths = np.sqrt(np.mean(rows**2, axis=1, keepdims=True))
    if not lengths.all():
        return None
    rows /= lengths
    for _ in range(3):  # Outliers leak into the other slices' residuals, so they are taken out.
        precision = np.linalg.inv(rows @ rows.T / rows.shape[1] + 1e-10 * np.eye(size))
        residuals = precision @ rows / precision.diagonal()[:, None]
        spreads = np.maximum(row_medians(np.where(seen, np.abs(residuals), np.nan)), 1e-4)[:, None]
        rows -= 0.7 * residuals * (~seen | (np.abs(residuals) > 6 * spreads))
    # The refit can lower a slice's level, but one that starts far too low would fit itself.
    low = np.quantile(spreads, 0.2)
    return (np.where(spreads < 0.75 * low, low, spreads) * lengths)[:, 0]


def next_profile(
    profile: Array, residual: Array, observed: Array | None, usable: Array | None
) -> Array:
    """Correct a profile by the standardised residual that it led to."""
    best, most = np.ones([1] * residual.ndim), 0.0
    for mode in np.flatnonzero(
        np.array(profile.shape if profile.size > 1 else residual.shape) > 1
    ).tolist():
        rows = np.abs(slices_of(residual, usable, mode, 2000))
        # A slice that is nearly all defects is rather a noisy slice.
        everything = np.abs(slices_of(residual, observed, mode, 2000))
        swamped = np.isfinite(rows).sum(axis=1) < 0.4 * np.isfinite(everything).sum(axis=1)
        rows[swamped] = everything[swamped]
        bulk = rows < 3 * MAD_TO_DEVIATION * row_medians(rows)[:, None]
        counts = bulk.sum(axis=1)
        if np.median(counts) < 20:
            continue
        spreads = np.sqrt(np.sum(rows**2, axis=1, where=bulk) / np.maximum(counts, 1))
        change = np.where(
            counts < 20, 1, np.clip(spreads / np.median(spreads[counts >= 20]), 0.2, 20)
        )
        logs = np.log(change * profile.ravel())
        logs -= np.median(logs)
        # Differences that chance or a slightly wrong model could give are left out.
        logs[np.abs(logs) < 0.08 + 3.5 / np.sqrt(np.maximum(counts, 20))] = 0
        if np.mean(logs**2) > most and np.abs(logs).max() > np.log(_UNEVEN):
            best, most = along(np.exp(logs), mode, residual.ndim), float(np.mean(logs**2))
    return best


def separate(noise: Array) -> tuple[float, Array, Array]:
    """Given deviations as a typical one, times a profile per mode, times what those leave over."""
    if not noise.any():
        return 0.0, np.ones_like(noise), np.ones_like(noise)
    logs = np.log(noise / noise.max())
    centred, axes = logs - logs.mean(), set(range(noise.ndim))
    profile = np.exp(sum(centred.mean(axis=tuple(axes - {k}), keepdims=True) for k in axes))
    return float(np.exp(logs.mean()) * noise.max()), profile, np.exp(centred) / profile
