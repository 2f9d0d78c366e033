"""Outlier scores of whole samples, from their split into a subspace and the rest."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import boxcox, stdtrit

from ..kernels.projection import moments
from ..kernels.runtime import Array
from ..selection import MAD_TO_DEVIATION, rounding_error
from ..subspace import Subspace
from .samples import Projection

_LEAST_SPREAD = 0.01  # Energies within a few per cent of each other are alike, however regular.
_MAD_EFFICIENCY = 0.37  # A MAD of n values is as steady as a deviation of this many times n.


class _Energies(NamedTuple):
    residual: Array  # (frequencies, samples)
    whitened: Array
    plain: Array


class SampleScorer:
    """Scores a sample by the most unusual of four distances, in robust standard deviations.

    They are its distance from the subspace; its distance from the centre within the subspace,
    whitened and plain; and how unusually its residual is spread over the frequencies.

    The subspace was fitted to the `core` samples, which flatters them. The scale is therefore taken
    from leave-one-out distances of the `inliers`, so that it holds for new samples too. Residuals
    below `resolution` times a sample's norm count as zero.
    """

    def __init__(
        self,
        subspace: Subspace,
        projection: Projection,
        core: Array,
        inliers: Array,
        resolution: float,
    ) -> None:
        self._resolution = resolution
        self._learn_core(subspace, projection, core)
        fresh, held_out = self._energies(projection, core)

        whole = inliers & projection.complete
        profiles = np.hstack(
            [_profile(energies.residual[:, whole]) for energies in (fresh, held_out)]
        )
        profiles = profiles if whole.any() else np.zeros((len(profiles), 1))
        self._profile = profiles.mean(axis=1, keepdims=True)
        self._profile_variance = profiles.var(axis=1, keepdims=True) + _LEAST_SPREAD**2

        residual, whitened, plain, unevenness = self._distances(held_out)
        unevenness = np.maximum(
            unevenness, self._distances(fresh)[-1]
        )  # Fitting skews it both ways.
        # Where the subspace explains nearly everything, a sample inside it has to be far out.
        loose_fit = bool(np.median(residual[inliers] / plain[inliers]) > 0.003)
        self._scales = [
            _Scale(residual[inliers], sharp=True),
            _Scale(whitened[inliers], sharp=loose_fit),
            _Scale(plain[inliers], sharp=loose_fit),
            _Scale(unevenness[whole], sharp=False),
        ]
        self._freedom = _MAD_EFFICIENCY * max(int(inliers.sum()) - 1, 1)
        self.scores = self._combine(fresh, projection.complete)
        self.held_out_scores = self._combine(held_out, projection.complete)

    def threshold(self, false_alarm: float | None = None) -> float:
        """The score that a clean Gaussian sample exceeds with about this probability."""
        false_alarm = false_alarm or default_false_alarm(len(self.scores))
        return -float(stdtrit(self._freedom, false_alarm / len(self._scales)))

    def score(self, projection: Projection) -> Array:
        return self._combine(self._energies(projection, core=None)[0], projection.complete)

    def _learn_core(self, subspace: Subspace, projection: Projection, core: Array) -> None:
        frequency, count = np.nonzero(subspace.used)[0], len(subspace.ranks)
        dimensions = len(frequency)
        self._by_frequency = scipy.sparse.csr_array(
            (np.ones(dimensions), (frequency, np.arange(dimensions))), (count, dimensions)
        )
        coordinates, count_in = projection.coordinates.compress(core, axis=1), core.sum()
        self._centre = coordinates.mean(axis=1, keepdims=True)
        totals = energy_by_row(coordinates)
        typical = (totals.sum() + projection.residuals[:, core].sum()) / count_in
        self._floor = self._resolution**2 * (typical or 1.0) / count
        self._inverse_totals = 1 / (totals[:, None] + self._floor)
        variances = energy_by_row(coordinates - self._centre) / count_in + self._floor
        # A frequency counts by its share of the variance; the many faint ones would drown the rest.
        self._whitening = ((self._by_frequency @ variances)[frequency] / variances)[:, None]

    def _energies(self, projection: Projection, core: Array | None) -> list[_Energies]:
        """The energies of new samples, and the same with each `core` sample left out of the fit."""
        sums = np.empty((4, *projection.residuals.shape))
        weights = self._centre.ravel(), self._whitening.ravel(), self._inverse_totals.ravel()
        moments(projection.coordinates, self._by_frequency.indptr.astype(np.intp), *weights, sums)
        squares, centred, whitened, leverage = sums
        resolution = max(self._resolution, rounding_error(projection.coordinates.dtype))
        residual = np.maximum(projection.residuals - resolution**2 * squares.sum(axis=0), 0)
        # As in regression, a fit scales residual energy by 1 - leverage inside it, 1 + outside.
        plain, outside = centred.sum(axis=0), 1 + leverage
        fresh = _Energies(residual / outside + self._floor, whitened.sum(axis=0), plain)
        if core is None:
            return [fresh]
        inside = np.maximum(1 - leverage, 0.05)
        held_out = _Energies(
            residual / np.where(core, inside, outside) + self._floor,
            np.sum(whitened / np.where(core, inside, 1), axis=0),
            plain,
        )
        return [fresh, held_out]

    def _distances(self, energies: _Energies) -> list[Array]:
        residual, whitened, plain = energies
        unevenness = np.sum(
            (_profile(residual) - self._profile) ** 2 / self._profile_variance, axis=0
        )
        floor = self._floor * len(residual)
        return [residual.sum(axis=0), whitened + floor, plain + floor, unevenness + 1]

    def _combine(self, energies: _Energies, complete: Array) -> Array:
        pairs = zip(self._scales, self._distances(energies), strict=True)
        deviations = np.array([scale.deviations(distances) for scale, distances in pairs])
        deviations[-1, ~complete] = 0  # Gaps themselves reshape a residual's spectrum.
        return np.logaddexp.reduce(2 * deviations) / 2  # A maximum that still ranks near-ties.


class _Scale:
    """Turns positive values into robust standard deviations above their median.

    A cube root makes Gaussian energies normal (Wilson and Hilferty). Energies that range widely
    come from samples of different strength, whose longer tail needs the logarithm, as does all not
    `sharp`.
    """

    def __init__(self, values: Array, sharp: bool) -> None:
        self._median, self._power, self._spread = 1.0, 0.0, np.inf
        if values.size:
            self._median = float(np.median(values))
            # Near the median both transforms agree, so one spread serves for either.
            spread = MAD_TO_DEVIATION * float(np.median(np.abs(np.log(values / self._median))))
            self._spread = max(spread, _LEAST_SPREAD)
            self._power = 1 / 3 if sharp and spread < 0.7 else 0.0

    def deviations(self, values: Array) -> Array:
        return boxcox(values / self._median, self._power) / self._spread


def default_false_alarm(samples: int) -> float:
    """One clean collection in a thousand then has any sample flagged."""
    return 1e-3 / samples


def energy_by_row(values: Array) -> Array:
    real = values.view(values.real.dtype)
    return np.asarray(np.vecdot(real, real), float)


def _profile(residual: Array) -> Array:
    logs = np.log(residual)
    return logs - logs.mean(axis=0)
