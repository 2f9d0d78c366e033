"""Constant offsets on many fibres at once.

Together they are low-rank, and a model fitted to the data takes them for signal. But centring every
fibre removes them exactly, so a subspace learnt from centred fibres can judge the fibres' means.
"""

from typing import NamedTuple

import numpy as np

from ..kernels.runtime import Array
from ..selection import MAD_TO_DEVIATION
from .noise import matrix_noise
from .sampling import size_quantile, slices_of

_SHORTEST = 12
_MANY, _GROSS = 0.03, 10  # Few and faint ones are no threat to the model, and could be real.


class _Signal(NamedTuple):
    basis: Array  # As rows.
    variances: Array
    noise: float


def remove_common_offsets(tensor: Array, observed: Array | None = None) -> None:
    """Subtract them in place, as a start for the refit, which judges each one again.

    Entries that are not observed are zero, and stay so.
    """
    limit = 3 * size_quantile(tensor, observed, 0.99)
    for mode in np.flatnonzero(np.array(tensor.shape) >= _SHORTEST).tolist():
        counts = tensor.shape[mode] if observed is None else observed.sum(axis=mode, keepdims=True)
        tamed = np.clip(tensor, -limit, limit)  # One absurd entry is not an offset.
        means = tamed.sum(axis=mode, keepdims=True) / np.maximum(counts, 1)
        signals = {
            k: _centred_signal(tamed, observed, means, k)
            for k, size in enumerate(tensor.shape)
            if k != mode and _SHORTEST <= size <= min(1000, tensor.size / size / 2)
        }
        shares = {k: len(signal.basis) / tensor.shape[k] for k, signal in signals.items()}
        if min(shares.values(), default=1) <= 0.5:
            across = min(shares, key=shares.__getitem__)
            rows = np.moveaxis(means, across, -1)
            offsets = _sparse_part(rows.reshape(-1, rows.shape[-1]), signals[across])
            offsets = np.moveaxis(offsets.reshape(rows.shape), -1, across)
            if offsets.any():  # Junk has a mean too, but it is not constant.
                tamed -= means if observed is None else means * observed
                offsets *= offsets**2 > _scatter(tamed, mode, across, signals[across].basis)
            if np.mean(offsets != 0) < _MANY:
                offsets *= np.abs(offsets) > _GROSS * signals[across].noise
            if offsets.any():
                tensor -= offsets if observed is None else offsets * observed


def _scatter(centred: Array, mode: int, across: int, basis: Array) -> Array:
    """Each fibre's mean square without the signal along `across`. `centred` is overwritten."""
    rows, basis = np.moveaxis(centred, across, -1), basis.astype(centred.dtype)
    rows -= rows @ basis.T @ basis
    return np.square(centred, out=centred).mean(axis=mode, keepdims=True)


def _centred_signal(tensor: Array, observed: Array | None, means: Array, mode: int) -> _Signal:
    most, means = max(1000, 8 * tensor.shape[mode]), np.broadcast_to(means, tensor.shape)
    sample = slices_of(tensor, observed, mode, most) - slices_of(means, None, mode, most)
    sample = np.nan_to_num(sample).T
    noise = matrix_noise(sample, sample.shape[1])
    squares, vectors = np.linalg.eigh(sample.T @ sample)
    above = squares > (1.05 * noise * np.sqrt(sample.shape).sum()) ** 2
    return _Signal(vectors[:, above].T, squares[above] / len(sample), noise)


def _sparse_part(rows: Array, signal: _Signal) -> Array:
    """What lies off the subspace in a few entries of a row whose other entries fit it closely.

    The limit for an offset comes down step by step. Directions that vary less than it are held
    back, or they would fit the offsets.
    """
    basis, variances, noise = signal
    offsets, limits = np.zeros(rows.shape), np.full((len(rows), 1), np.inf)
    level, gains = np.median(rows, axis=0), variances == variances.max(initial=0)
    for _ in range(30):
        signal_part = ((rows - offsets - level) @ basis.T * gains) @ basis
        level = np.median(rows - signal_part, axis=0)
        residuals = rows - level - signal_part
        sizes = np.abs(residuals)
        limits = np.maximum(0.75 * np.minimum(limits, sizes.max(axis=1, keepdims=True)), noise)
        offsets = residuals * (sizes > limits)
        gains = variances / (variances + 0.3 * (limits**2 - noise**2))
    fitting = MAD_TO_DEVIATION * np.median(sizes, axis=1, keepdims=True) < noise
    # Offsets far larger than what the subspace leaves of the row are the search going astray.
    centred = rows - level
    left = centred - centred @ basis.T @ basis
    needed = np.vecdot(offsets, offsets) < 3 * np.vecdot(left, left)
    return offsets * (fitting & needed[:, None])
