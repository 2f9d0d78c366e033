"""Tell a small cluster of genuine samples from the outliers that a seed's subspace takes it for."""

from dataclasses import dataclass

import numpy as np

from ..kernels.compression import Compression
from ..kernels.runtime import Array
from ..kernels.thresholding import decompose
from .refit import Detector, Model
from .samples import Projection, Samples

LEAST_CLUSTER = 16
_SKETCHED, _CORE = 8, 12


@dataclass(frozen=True)
class Mixture:
    """A sample is as ordinary as the detector that suits it best finds it."""

    detectors: list[Detector]
    false_alarm: float

    @property
    def threshold(self) -> float:
        return self.detectors[0].scorer.threshold(self.false_alarm)

    def score(self, samples: Samples) -> Array:
        scores = [
            each.score(samples) * (self.threshold / each.scorer.threshold(self.false_alarm))
            for each in self.detectors
        ]
        return np.asarray(np.min(scores, axis=0))


def sketched_frequencies(count: int) -> Array:
    """Mostly low ones, where real data has its energy."""
    return np.unique(np.geomspace(1, count, _SKETCHED).round().astype(int)) - 1


def residual_sketch(model: Model, samples: Samples) -> Array:
    """A few slices of each sample's residual, as (samples, slices, rows) of norm one."""
    chosen = sketched_frequencies(len(samples.spectrum))
    slices, vectors = model.filled(samples).spectrum[chosen], model.subspace.vectors[chosen]
    rest = (slices - slices @ vectors.conj().mT @ vectors).swapaxes(0, 1)
    norms = np.linalg.norm(rest, axis=(1, 2), keepdims=True)
    return np.nan_to_num(rest / np.where(norms > 0, norms, 1))


def alike(sketches: Array, spare_rows: int) -> Array:
    """Which samples have residuals in a few common directions. Most may have nothing in common.

    The half that leans most towards the leading directions is kept, again and again. The span of
    the last few then holds the rest of their cluster, and little of anything else.
    """
    stack, chosen = np.ascontiguousarray(sketches.swapaxes(0, 1)), np.arange(len(sketches))
    most = min(_CORE, spare_rows // 3)
    if not most:
        return np.zeros(len(sketches), bool)
    while len(chosen) > _CORE:
        own = np.ascontiguousarray(stack[:, chosen])
        shares = _shares(own, own.copy(), max(most // 3, 1))
        chosen = chosen[np.argsort(-shares)[: max(len(chosen) // 2, _CORE)]]
    return _shares(stack, np.ascontiguousarray(stack[:, chosen]), most) > 0.7


def is_genuine(cluster: Samples, own: Model, main: Model, main_noise: float) -> bool:
    """Whether the cluster is low-rank under the same noise as the rest, and more than one pattern.

    Foreign images can be low-rank too, but what is left of them is not the same noise.
    """
    count, rows = cluster.spectrum.shape[1:]
    if not 0 < own.subspace.rank <= min(count / 3, rows / 2):
        return False
    foreign = np.median(main.project(cluster).residuals.sum(axis=0))
    fitted = own.project(cluster)
    left, noise = np.median(fitted.residuals.sum(axis=0)), noise_level(own, fitted)
    variation = np.var(fitted.coordinates, axis=1).sum()
    return bool(10 * left < min(foreign, variation) and 1 / 4 < noise / main_noise < 4)


def noise_level(model: Model, projection: Projection) -> float:
    """The typical residual energy for each dimension that the model leaves."""
    subspace = model.subspace
    spare = np.maximum(subspace.vectors.shape[2] - subspace.ranks, 1)
    level = np.median(np.median(projection.residuals, axis=1) / spare)
    typical = np.median(np.linalg.norm(projection.coordinates, axis=0)) ** 2 / spare.sum()
    return float(level + max(model.resolution, 1e-5) ** 2 * typical + 1e-300)


def _shares(stack: Array, spanning: Array, directions: int) -> Array:
    """Each sample's energy in the leading directions of `spanning`, which is overwritten."""
    compression = Compression(spanning)
    spectra = decompose(compression.compressed, 1e-2, accuracy=1e-3)
    vectors = spectra.leading(np.minimum(spectra.ranks, directions), stack.dtype)
    return np.asarray(
        np.sum(np.abs(stack @ compression.expand(vectors).conj().mT) ** 2, axis=(0, 2))
    )
