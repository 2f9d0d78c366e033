"""Slices and fibres without information: finding them, setting them aside, putting them back."""

import numpy as np
import scipy.ndimage

from ..kernels.runtime import Array
from ..validation import unobserved_slices
from .sampling import slices_of

_ENOUGH = 8  # Equal values in a row that are no coincidence.
_MOST_BAD = 0.25  # If more of a mode's slices are lifeless, that is how the data is.


class Survey:
    """Sorts each mode's slices into good, border and bad.

    A slice is lifeless if it is constant, or constant along another mode. Lifeless slices at either
    end are a border. Others are bad, as are repeats of the slice before and those never observed.
    """

    def __init__(self, Y: Array, observed: Array | None) -> None:
        self._Y, self._observed = Y, observed
        self.bad = [np.zeros(size, bool) for size in Y.shape]
        self.good = [np.ones(size, bool) for size in Y.shape]
        while self._set_aside():  # A dead row hides a saturated column until it is gone.
            pass

    def crop(self, tensor: Array) -> Array:
        """The good part of anything that broadcasts to the tensor."""
        for mode, good in enumerate(self.good):
            if tensor.shape[mode] > 1 and not good.all():
                tensor = tensor.compress(good, axis=mode)
        return tensor

    def crop_mask(self, observed: Array | None) -> Array | None:
        cropped = None if observed is None else self.crop(observed)
        return None if cropped is None or cropped.all() else cropped

    def pad(self, tensor: Array, fill: float, without: int | None = None) -> Array:
        """The reverse of `crop`, for a tensor that may lack one mode."""
        masks = [good for mode, good in enumerate(self.good) if mode != without]
        masks = [
            good if size == good.sum() else np.ones(1, bool)
            for good, size in zip(masks, tensor.shape, strict=True)
        ]
        if all(good.all() for good in masks):
            return tensor
        padded = np.full([len(good) for good in masks], fill, tensor.dtype)
        padded[np.ix_(*masks)] = tensor
        return padded

    def restore(self, clean: Array) -> tuple[Array, dict[int, Array]]:
        """The whole tensor, and by mode the bad slices that had to stay NaN."""
        result, lost = self.pad(clean, np.nan), {}
        for mode, (good, bad) in enumerate(zip(self.good, self.bad, strict=True)):
            for index in np.flatnonzero(~good & ~bad):
                np.moveaxis(result, mode, 0)[index] = self._border(mode, int(index))
        for mode, (good, bad) in enumerate(zip(self.good, self.bad, strict=True)):
            if bad.any() and _is_ordered(clean, mode):
                _interpolate(
                    np.moveaxis(result, mode, 0), np.flatnonzero(good), np.flatnonzero(bad)
                )
            elif bad.any():
                lost[mode] = np.flatnonzero(bad)
        for mode, indices in lost.items():
            np.moveaxis(result, mode, 0)[indices] = np.nan
        return result, lost

    def _border(self, mode: int, index: int) -> Array:
        values = self._Y.take(index, mode)
        if self._observed is None:
            return values
        seen = self._observed.take(index, mode)
        return np.where(seen, values, np.median(values[seen]))

    def _set_aside(self) -> bool:
        Y, observed = self.crop(self._Y), self.crop_mask(self._observed)
        for mode in range(Y.ndim):
            remaining = np.flatnonzero(self.good[mode])
            border, bad = _classify(Y, observed, mode)
            if (border | bad).any():
                self.good[mode][remaining[border | bad]] = False
                self.bad[mode][remaining[bad]] = True
                return True
        return False


def is_repeated(Y: Array, observed: Array | None, mode: int) -> bool:
    """Whether all the slices of a short mode are equal, as in grey images saved as colour."""
    if Y.shape[mode] > 4:
        return False
    stacks = (np.moveaxis(A, mode, 0) for A in (Y, observed) if A is not None)
    return all(np.array_equal(stack[0], other) for stack in stacks for other in stack[1:])


def _classify(Y: Array, observed: Array | None, mode: int) -> tuple[Array, Array]:
    """Which slices of a mode are border, and which are bad."""
    slices, nothing = np.moveaxis(Y, mode, 0), np.zeros(Y.shape[mode], bool)
    seen = (
        np.broadcast_to(True, slices.shape) if observed is None else np.moveaxis(observed, mode, 0)
    )
    if (blank := unobserved_slices(observed, mode)).size:
        return nothing, np.isin(range(len(slices)), blank)
    lifeless = _lifeless(slices, seen)
    border = np.logical_and.accumulate(lifeless) | np.logical_and.accumulate(lifeless[::-1])[::-1]
    if border.any():
        return border if np.sum(~border) > 1 else nothing, nothing
    rows = slices_of(Y, None, mode, 16)
    for i in np.flatnonzero(np.all(rows[1:] == rows[:-1], axis=1)) + 1:
        lifeless[i] |= seen[i].sum() >= _ENOUGH and np.array_equal(slices[i], slices[i - 1])
    return nothing, lifeless if lifeless.sum() <= _MOST_BAD * len(slices) else nothing


def _lifeless(slices: Array, seen: Array) -> Array:
    # Two cuts through all the slices at once rule out nearly every one.
    possible = np.zeros(len(slices), bool)
    for axis in range(1, slices.ndim):
        before = (slice(None),) * axis
        a, b = (*before, slices.shape[axis] // 2), (*before, slices.shape[axis] // 3)
        possible |= np.all(
            (slices[a] == slices[b]) | ~seen[a] | ~seen[b], axis=tuple(range(1, slices.ndim - 1))
        )
    for i in np.flatnonzero(possible):
        values = np.where(seen[i], slices[i], np.nan)
        possible[i] = any(_is_constant(values, axis) for axis in (None, *range(values.ndim)))
    return possible


def _is_constant(values: Array, axis: int | None) -> bool:
    low, high = np.fmin.reduce(values, axis), np.fmax.reduce(values, axis)
    return not np.any(low < high) and np.sum(~np.isnan(values)) >= _ENOUGH * np.sum(low == high)


def _is_ordered(clean: Array, mode: int) -> bool:
    """Whether neighbouring slices are far more alike than slices in general."""
    rows, size = slices_of(clean, None, mode, 1000), clean.shape[mode]
    if size < 5:
        return False
    rows /= np.abs(rows).max() or 1.0
    lags = np.unique(np.linspace(2, size - 2, 12).astype(int))
    near, *far = (np.mean((rows - np.roll(rows, lag, axis=0)) ** 2, axis=1) for lag in (1, *lags))
    return bool(np.median(near[1:]) < (0.5 if size >= 16 else 0.3) * np.median(far))


def _interpolate(slices: Array, good: Array, bad: Array) -> None:
    """Linearly between the nearest good slices, or from the nearest one past either end."""
    for index, position in zip(bad, np.interp(bad, good, np.arange(len(good))), strict=True):
        low, high = good[int(position)], good[int(np.ceil(position))]
        slices[index] = slices[low] + float(position % 1) * (slices[high] - slices[low])


def dead_fibres(Y: Array, observed: Array | None, modes: list[int]) -> dict[int, Array]:
    """Lone fibres that hold zero, or the data's extreme, throughout: dead or saturated pixels.

    A dark spectrum fits any linear model, so no residual would give them away.
    """
    seen, found = np.broadcast_to(True, Y.shape) if observed is None else observed, {}
    stuck = np.array([0, Y.min(), Y.max()])
    for k in modes:
        fibres, known = np.moveaxis(Y, k, -1), np.moveaxis(seen, k, -1)
        middle = fibres[..., Y.shape[k] // 2]
        dead = np.isin(middle, stuck)
        rows, counted = fibres[dead], known[dead]
        equal = (rows == middle[dead][:, None]) | ~counted
        dead[dead] = equal.all(axis=1) & (counted.sum(axis=1) >= _ENOUGH)
        if dead.any():  # A patch of them is a shadow, a highlight or a margin.
            dead &= scipy.ndimage.uniform_filter(dead.astype(float), 3) < 0.4
        if dead.any() and dead.mean() < _MOST_BAD:
            found[k] = dead
    return found
