"""Centring and scaling a tensor, and the way back."""

import numpy as np

from ..kernels.runtime import Array
from ..solvers.scaling import unit_scale
from .sampling import along, entries_of, row_medians, slices_of


class Standardiser:
    """Maps Y to (Y - level) / (unit * profile), with a bulk of size one and zeros in the gaps."""

    def __init__(self, Y: Array, observed: Array | None, centre: bool = True) -> None:
        self._Y, self._observed, self._range = Y, observed, unit_scale(Y)
        self._level = self._levels() if centre else np.zeros(())
        sizes = np.abs(
            entries_of(Y, observed) / self._range
            - entries_of(np.broadcast_to(self._level, Y.shape), observed)
        )
        self._size = float(np.quantile(sizes, 0.9) or sizes.max() or 1.0)
        self.unit = self._size * self._range

    def apply(self, profile: Array, dtype: type) -> Array:
        result = np.divide(self._Y, self._range, dtype=float, order="C")
        result -= self._level
        result /= self._size * profile
        if self._observed is not None:
            result *= self._observed
        # The limit keeps the energies of absurd values, such as fill codes, finite.
        return np.clip(result, -1e12, 1e12, out=result).astype(dtype, copy=False)

    def undo(self, tensor: Array, profile: Array) -> Array:
        result = np.multiply(tensor, self._size * profile, dtype=float)
        result += self._level
        result *= self._range
        return result.astype(self._Y.dtype, copy=False)

    def _levels(self) -> Array:
        """The median, or each slice's along a mode where that removes far more.

        Subtracting can add one to the rank, so data that is roughly centred is left alone.
        """
        sample = entries_of(self._Y, self._observed) / self._range
        centre, size = np.median(sample), _bulk(sample)
        left = _bulk(sample - centre)
        best, least = (
            (np.array(centre, float), 0.3 * left)
            if left < 0.7 * size
            else (np.zeros(()), 0.3 * size)
        )
        for mode, length in enumerate(self._Y.shape):
            if self._Y.size >= 32 * length:
                rows = slices_of(self._Y, self._observed, mode, 500) / self._range
                medians = row_medians(rows)
                if (left := _bulk(rows - medians[:, None])) < least:
                    best, least = along(medians, mode, self._Y.ndim), left
        return best


def _bulk(values: Array) -> float:
    values = np.abs(values[~np.isnan(values)])
    return float(np.quantile(values, 0.75)) if values.size else np.inf
