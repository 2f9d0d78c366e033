"""Which fibres and entries of a standardised residual are more than noise."""

from collections.abc import Iterable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..kernels.evidence import CAP, fibre_sums
from ..kernels.runtime import Array
from ..selection import MAD_TO_DEVIATION
from .sampling import entries_of, robust_deviation, row_medians

_SUSPECT = 3.7  # Fibres that score above this are down-weighted, whether or not they are reported.
_HOT = 4.5  # The same for single entries.
_CERTAIN = 40.0  # Above the threshold for any false-alarm rate.
_SHORT = 16  # A fibre shorter than this says little by itself, so its surroundings count for more.
_BUSIEST = 30  # However busy its surroundings, a fibre with this much of the noise's energy is bad.


class Fibres(NamedTuple):
    """Some fibres of one mode, and which of their entries owe their residual to the fibre alone."""

    mode: int
    view: tuple[int, int, int]
    where: tuple[Array, slice, Array]
    own: Array
    offset: Array  # Whether each has a constant offset.

    def of(self, tensor: Array) -> Array:
        return tensor.reshape(self.view)[self.where]

    def assign(self, tensor: Array, rows: Array) -> None:
        tensor.reshape(self.view)[self.where] = rows


class Defects:
    """Scores every fibre for excess energy and for a constant offset, and keeps the larger.

    A bad fibre puts one bad entry in each fibre that crosses it. So single entries count for
    little, and each mode is judged without the entries that the other modes' fibres explain. Real
    detail that the model missed comes in patches, so a defect also has to stand out from its
    neighbours.
    """

    def __init__(
        self,
        residual: Array,
        observed: Array | None,
        modes: Iterable[int],
        profile: Array | None = None,
    ) -> None:
        """`residual` is float32, C-ordered, and zero where it is not observed.

        `profile` is what it was divided by, beyond one common level.
        """
        self._residual, shape = residual, residual.shape
        self._variances = np.ones([1] * len(shape)) if profile is None else profile**2
        self._modes = sorted(modes, key=lambda k: -shape[k])
        self._views = [
            (prod(shape[:k]), size, prod(shape[k + 1 :])) for k, size in enumerate(shape)
        ]
        self._cover = np.zeros(shape, np.uint8)  # How many things explain each entry.
        if observed is not None:
            self._cover += ~observed
        self._suspects = [np.zeros(view[::2], np.uint8) for view in self._views]
        self._offsets: dict[int, Array] = {}
        scores = {}
        for k in 2 * self._modes:
            scores[k] = self._score(k)
            self._set_suspects(k, scores[k] > _SUSPECT)
        self.scores = [
            (scores[k] if k in scores else self._score(k)).reshape(np.delete(shape, k))
            for k in range(len(shape))
        ]

    def condemn(self, fibres: dict[int, Array]) -> None:
        """Give the top score to fibres that are known to be bad."""
        for k, marked in fibres.items():
            self.scores[k][marked] = max(self.scores[k].max(), _CERTAIN)

    def fibres(self, false_alarm: float) -> list[Array]:
        limit = threshold(false_alarm)
        return [(scores > limit) & (k in self._modes) for k, scores in enumerate(self.scores)]

    def entries(self, false_alarm: float) -> Array:
        """The hot entries that are not on a reported fibre."""
        hot = np.zeros(self._residual.shape, bool)
        elsewhere = ~on_fibres(dict(enumerate(self.fibres(false_alarm))), hot.shape)
        hot[self._isolated(-float(ndtri(false_alarm / 2)), elsewhere)] = True
        return hot

    def suspects(self) -> Iterator[Fibres]:
        for k in self._modes:
            before, after = np.nonzero(self._suspects[k])
            if before.size:
                view, index = self._views[k], (before, slice(None), after)
                alone = self._cover.reshape(view)[index] == 1
                sizes = np.abs(self._residual.reshape(view)[index])
                typical = row_medians(np.where(alone, sizes, np.nan))[:, None]
                own = alone & (sizes < np.maximum(6 * typical, _HOT))
                yield Fibres(k, view, index, own, self._offsets[k][before, after])

    def excess_variance(self) -> Array:
        """For each entry, its defect's variance over the noise's; zero if it has none."""
        variance, hot = np.zeros_like(self._residual), self._isolated(_HOT, self._cover == 0)
        variance[hot] = self._residual[hot] ** 2
        for fibres in self.suspects():
            rows = fibres.of(self._residual)
            own, count = rows * fibres.own, np.maximum(fibres.own.sum(axis=1), 1)
            # An offset pulls the same way all along the fibre, so it counts once per entry.
            excess = (np.sum(own**2, axis=1) + fibres.offset * np.sum(own, axis=1) ** 2) / count
            excess = np.maximum(np.maximum(excess, 1)[:, None], (rows - own) ** 2)
            fibres.assign(variance, np.maximum(fibres.of(variance), excess))
        return variance

    def _set_suspects(self, mode: int, suspects: Array) -> None:
        suspects = suspects.view(np.uint8)
        before, after = np.nonzero(suspects != self._suspects[mode])
        change = suspects[before, after] - self._suspects[mode][before, after]  # Wraps to subtract.
        self._cover.reshape(self._views[mode])[before, :, after] += change[:, None]
        self._suspects[mode] = suspects

    def _score(self, mode: int) -> Array:
        view, shape = self._views[mode], self._cover.shape[:mode] + self._cover.shape[mode + 1 :]
        sums: Array = np.zeros((5, view[0], view[2]), np.float32)
        fibre_sums(
            self._residual.reshape(view), self._cover.reshape(view), self._suspects[mode], sums
        )
        seen, (count, total, capped, energy, peak) = sums[0] > 0, sums
        count = np.maximum(count, 1)
        mean, hot = total / count, (peak >= CAP**2) & (count > 4)  # One hot entry is no evidence.
        count = count - hot
        capped = np.maximum(capped - hot * np.float32(CAP**2), 0) / count
        power = np.maximum(energy - hot * peak, 0) / count

        short = view[1] < _SHORT
        around = _kth_largest(_neighbours(power.reshape(shape)), 2 if short else len(shape))
        busy = np.clip(
            1 + 4 * (around.reshape(power.shape) - 1 - np.sqrt(0.5 / count)), 1, _BUSIEST
        )
        variance = 2 / (9 * count)  # Wilson and Hilferty's cube root makes a mean square normal.
        excess = np.minimum(capped, power / busy)
        loudness = (np.cbrt(excess) - 1 + variance) / np.sqrt(variance)
        # Where most entries are gross there is no doubt, however loud the other fibres are.
        loudness = np.where(excess > 0.6 * CAP**2, loudness, _against_the_bulk(loudness, seen))
        offset = mean * np.sqrt(count / np.maximum(capped - mean**2, busy if short else 1))
        offset = np.abs(_against_the_bulk(offset, seen))
        if not short:  # A real line, such as a road, shifts the whole of its slice a little.
            offset /= np.clip(
                _spread_in_line(offset.reshape(shape)), 1, 0.45 * view[1] ** 0.5
            ).reshape(offset.shape)
        self._offsets[mode] = offset > _SUSPECT
        # Capping makes gross fibres tie, so the damage in the data's own units ranks them.
        damage = (power.reshape(shape) * self._variances.mean(axis=mode)).reshape(power.shape)
        bonus = (
            np.log(np.maximum(damage / CAP**2, 1), dtype=np.float32)
            * (loudness > _SUSPECT)
            * (power > CAP**2)
        )
        return seen * (np.maximum(loudness, offset) + bonus)

    def _isolated(self, limit: float, among: Array) -> tuple[Array, ...]:
        """The entries that exceed `limit`, and as many times the entries around them."""
        residual = self._residual
        index = np.unravel_index(np.flatnonzero((np.abs(residual) > limit) & among), residual.shape)
        around = [
            np.abs(residual[(*index[:k], _reflect(index[k] + side, size), *index[k + 1 :])])
            for k, size in enumerate(residual.shape)
            for side in (-1, 1)
            if size > 1
        ]
        alone = np.abs(residual[index]) > limit * _kth_largest(around, residual.ndim)
        return tuple(part[alone] for part in index)


def as_scores(residual: Array) -> Array:
    """A standardised residual as `Defects` takes it, with squares that stay finite."""
    return np.clip(residual, -1e12, 1e12).astype(np.float32, order="C", copy=False)


def threshold(false_alarm: float) -> float:
    """The score that a clean fibre exceeds at most this often. It has three tails to do so by."""
    return -float(ndtri(false_alarm / 3))


def on_fibres(fibres: dict[int, Array], shape: tuple[int, ...]) -> Array:
    """Which entries lie on any of the marked fibres of each mode."""
    covered = np.zeros(shape, bool)
    for k, marked in fibres.items():
        np.moveaxis(covered, k, -1)[marked] = True
    return covered


def _spread_in_line(sizes: Array) -> Array:
    """For each entry, the largest robust deviation among the lines of entries through it."""
    spread = np.zeros_like(sizes)
    for axis in np.flatnonzero(np.array(sizes.shape) >= _SHORT):
        line = np.sort(sizes, axis=axis).take([sizes.shape[axis] // 2], axis=axis)
        np.maximum(spread, MAD_TO_DEVIATION * line - 3 / sizes.shape[axis] ** 0.5, out=spread)
    return spread


def _neighbours(values: Array) -> list[Array]:
    return [
        values.take(_reflect(np.arange(size) + side, size), axis=k)
        for k, size in enumerate(values.shape)
        for side in (-1, 1)
        if size > 1
    ]


def _reflect(index: Array, size: int) -> Array:
    return size - 1 - np.abs(size - 1 - np.abs(index))


def _kth_largest(arrays: list[Array], k: int) -> Array:
    """Entry by entry, of non-negative arrays; zero if there are fewer than k."""
    largest = [np.zeros((), np.float32)] * k
    for array in arrays:
        for place, held in enumerate(largest):
            largest[place], array = np.maximum(held, array), np.minimum(held, array)
    return largest[-1]


def _against_the_bulk(statistic: Array, seen: Array) -> Array:
    """Real residuals vary more than white noise does, and then their own spread sets the scale."""
    sample = entries_of(statistic, None if seen.all() else seen)
    if sample.size < 30:
        return statistic
    centre = np.median(sample)
    return (statistic - max(centre, 0)) / max(robust_deviation(sample - centre, None), 1.0)
