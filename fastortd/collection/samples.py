"""A collection of samples, held as a spectrum with its gaps filled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..fourier import Fourier
from ..kernels.runtime import Array
from ..subspace import Subspace


@dataclass(frozen=True)
class Projection:
    """Samples split into their part in a subspace and the rest."""

    coordinates: Array  # (dimensions, samples)
    residuals: Array  # (frequencies, samples): energies, as if every entry had been observed
    complete: Array  # whether each sample was wholly observed


class Samples:
    """X / scale, for X of shape (samples, rows, *tubes). Its missing entries are a first guess."""

    def __init__(self, X: Array, observed: Array | None, fourier: Fourier, scale: float) -> None:
        self.fourier, self.spectrum = fourier, fourier.forward(X, 1 / scale)
        self._entries = X[0].size
        self._counts = np.full(len(X), self._entries)
        if observed is not None:
            self._counts = observed.sum(axis=tuple(range(1, X.ndim)))
        self.incomplete = np.flatnonzero(self._counts < self._entries)
        self.observed_share = float(self._counts.mean() / self._entries)
        # The filling's error, over the largest singular value.
        self.doubt = 0.0 if observed is None else 0.3
        if observed is not None:
            self._filled, self._observed = X[self.incomplete] / scale, observed[self.incomplete]

    def refill(self, subspace: Subspace, ridge: Array, steps: int) -> Array:
        """Fill the gaps from `subspace`. Returns how far each sample moved."""
        changes = np.zeros(len(self._counts))
        if self.incomplete.size:
            before, is_all = self._filled, len(self.incomplete) == len(changes)
            spectrum = self.spectrum if is_all else self.spectrum.take(self.incomplete, axis=1)
            self._filled = subspace.complete(before, spectrum, self._observed, ridge, steps)
            self.spectrum[:, slice(None) if is_all else self.incomplete] = self.fourier.forward(
                self._filled
            )
            moves = (self._filled - before).reshape(len(before), -1)
            changes[self.incomplete] = np.sqrt(np.vecdot(moves, moves))
        return changes

    def distinct(self, chosen: Array) -> Array:
        """`chosen` without repeats of a sample, which would pass their noise off as signal."""
        indices, kept = np.flatnonzero(chosen), np.zeros_like(chosen)
        kept[indices[np.unique(self._fingerprints[indices], return_index=True)[1]]] = True
        return kept

    @cached_property
    def _fingerprints(self) -> Array:
        real = self.spectrum.view(self.spectrum.real.dtype)
        probe = np.random.default_rng(0).standard_normal((len(real), real.shape[2]))
        return np.einsum("fjr,fr->j", real, probe)

    def project(self, subspace: Subspace) -> Projection:
        residuals = np.empty(self.spectrum.shape[:2])
        coordinates = subspace.project(self.spectrum, residuals)
        spare = np.maximum(self._counts - subspace.dimensions, 1)
        residuals *= max(self._entries - subspace.dimensions, 1) / spare
        return Projection(coordinates, residuals, self._counts == self._entries)


class Normalisation:
    """Gives each sample mean 0 and norm 1. Neither step raises the rank.

    Without it one large outlier, or a common offset, would take up the whole objective.
    """

    def __init__(self, scale: float) -> None:
        self._scale = scale

    def apply(self, X: Array, observed: Array | None) -> Array:
        axes, result = tuple(range(1, X.ndim)), np.divide(X, self._scale, order="C")
        where = True if observed is None else observed
        self._means = result.mean(axis=axes, keepdims=True, where=where, dtype=float).astype(
            X.dtype
        )
        flat = result.reshape(len(X), -1)
        if observed is not None:  # Means of what happens to be observed do add one to the rank.
            self._means *= self._means**2 > 0.5 * np.mean(
                result**2, axis=axes, keepdims=True, where=where
            )
        np.subtract(result, self._means, out=result, where=where)
        self._norms = np.sqrt(np.vecdot(flat, flat)).reshape(self._means.shape)
        rounding = np.finfo(X.dtype).eps * np.abs(self._means) * flat.shape[1] ** 0.5
        result /= np.where(self._norms > rounding, self._norms, np.inf)
        return result

    def undo(self, normalised: Array) -> Array:
        return (normalised * self._norms + self._means) * self._scale
