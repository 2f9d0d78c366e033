"""From OR-TPCA's convex solution to a subspace of the inliers and a detector of the rest."""

from dataclasses import dataclass

import numpy as np

from ..kernels.runtime import Array
from ..selection import noise_edge, rounding_error
from ..subspace import PrincipalAxes, Subspace
from .samples import Projection, Samples
from .scores import SampleScorer, energy_by_row

_CORE_SHARES = (1.0, 0.85, 0.85)  # Of the inliers, in each round.
_MOST_FILLINGS, _FINEST_FILLING = 100, 1e-7


@dataclass(frozen=True)
class Model:
    """A subspace, with what it takes to fill a sample's gaps from it."""

    subspace: Subspace
    ridge: Array  # Each dimension's noise over its signal, as variances.
    resolution: float  # Residuals below this share of a sample's norm are numerical error.

    def project(self, samples: Samples) -> Projection:
        return self.filled(samples).project(self.subspace)

    def coordinates(self, samples: Samples) -> Array:
        return self.subspace.project(self.filled(samples).spectrum)

    def filled(self, samples: Samples) -> Samples:
        samples.refill(self.subspace, self.ridge, steps=100)
        return samples


@dataclass(frozen=True)
class Detector:
    model: Model
    scorer: SampleScorer

    def score(self, samples: Samples) -> Array:
        return self.scorer.score(self.model.project(samples))


def refit_detector(samples: Samples, misfits: Array, tol: float, rank: int | None) -> Detector:
    """Fit the most ordinary samples, score all, and repeat (concentration, as in ROBPCA).

    Leaving the least ordinary inliers out keeps undetected outliers from masking themselves.
    """
    inliers, scores = _plausible(misfits, tol), misfits
    for share in _CORE_SHARES:
        inliers = samples.distinct(inliers)
        core = inliers & (scores <= np.quantile(scores[inliers], share, method="higher"))
        model = fit_model(samples, core, rank)
        scorer = SampleScorer(
            model.subspace, model.project(samples), core, inliers, model.resolution
        )
        scores = scorer.held_out_scores
        inliers = scores <= max(scorer.threshold(), np.median(scores))
    return Detector(model, scorer)


def convex_detector(
    subspace: Subspace, projection: Projection, gappy: Samples | None, misfits: Array, tol: float
) -> Detector:
    """Score against the convex solution's own subspace, which is only as exact as its gap."""
    inliers = _plausible(misfits, tol)
    signal = energy_by_row(projection.coordinates.compress(inliers, axis=1)) / inliers.sum()
    ridge = _ridge(subspace, signal, projection.residuals[:, inliers].mean(axis=1))
    model = Model(subspace, ridge, tol)
    if gappy is not None:
        projection = model.project(gappy)
    return Detector(model, SampleScorer(subspace, projection, inliers, inliers, tol))


def truncated_detector(full: Detector, samples: Samples, inliers: Array, ranks: Array) -> Detector:
    """The same on the leading part of its subspace. One of full rank would remove nothing."""
    subspace = full.model.subspace
    kept = (np.arange(subspace.rank) < ranks[:, None])[subspace.used]
    model = Model(subspace.truncated(ranks), full.model.ridge[kept], full.model.resolution)
    scorer = SampleScorer(
        model.subspace, model.project(samples), inliers, inliers, model.resolution
    )
    return Detector(model, scorer)


def fit_model(samples: Samples, chosen: Array, rank: int | None) -> Model:
    """The principal subspace of the chosen samples, in turns with filling the gaps from it.

    A direction that came from a poor filling would go on confirming itself, so directions are let
    in only as they come to stand above the filling's error.
    """
    rounding, weights = rounding_error(samples.spectrum.dtype), samples.fourier.weights
    ranks = np.zeros(len(weights), int)
    for _ in range(_MOST_FILLINGS):
        stack = np.compress(chosen, samples.spectrum, axis=1)
        # Rows that are blank in every sample, such as a border, say nothing about the noise.
        live_rows = max(int(stack.any(axis=(0, 1)).sum()), 1)
        axes = PrincipalAxes(samples.fourier, stack)
        largest, doubt = float(axes.values.max()) or 1.0, samples.doubt
        noise = noise_edge(axes.values, stack.shape[1], live_rows) / samples.observed_share
        edge = max(noise, rounding * largest)
        admitted = np.arange(axes.values.shape[1]) < ranks[:, None]
        above = axes.values > np.where(admitted, edge, max(edge, doubt * largest))
        ranks = above.sum(axis=1)
        subspace = axes.leading(above if rank is None else axes.values[:, :rank] > 0)

        energies = (axes.values * weights[:, None]) ** 2
        leading = np.arange(energies.shape[1]) < subspace.ranks[:, None]
        ridge = _ridge(subspace, energies[leading], np.sum(energies, axis=1, where=~leading))
        if not samples.incomplete.size:
            return Model(subspace, ridge, max(rounding, 1e-11))
        change = np.linalg.norm(samples.refill(subspace, ridge, steps=2)[chosen]) / largest
        samples.doubt = min(max(doubt / 3, 5 * change), 0.3)
        if samples.doubt <= max(edge / largest, _FINEST_FILLING, 10 * rounding):
            break
    return Model(subspace, ridge, max(rounding, min(10 * samples.doubt, 10 * _FINEST_FILLING)))


def _ridge(subspace: Subspace, signal: Array, leftover: Array) -> Array:
    noise = leftover / np.maximum(subspace.vectors.shape[2] - subspace.ranks, 1)
    noise = np.repeat(noise, subspace.ranks)
    return noise / np.maximum(signal, 1e-6 * noise + 1e-300)


def _plausible(misfits: Array, tol: float) -> Array:
    """Samples that the convex solve explains about as well as most."""
    return misfits <= 2 * np.median(misfits) + 10 * tol
