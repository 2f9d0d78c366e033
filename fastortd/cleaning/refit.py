"""From a rough robust estimate to the best one: model, detect, fill, and again."""

from dataclasses import dataclass

import numpy as np

from ..kernels.runtime import Array
from .defects import Defects, Fibres, as_scores
from .filters import Filters
from .noise import next_profile
from .sampling import robust_deviation
from .standardise import Standardiser

FINEST = 1e-6  # Noise below this share of the data's size counts as none.
_MOST_ROUNDS = 60
_CORRECTIONS = 3  # Of the noise profile.
# A Gaussian model is too sure that real detail resembles its neighbours, so a suspect entry's own
# value gets this many times the weight that its variance would give it.
_BENEFIT_OF_DOUBT = 10


@dataclass(frozen=True)
class KnownNoise:
    level: float
    uneven: Array  # What the profile leaves of each entry's deviation.


class Refit:
    """Treats defects as nearly missing, fills them from a model of the rest, and denoises.

    Every round judges every entry afresh, so nothing that the convex solve got wrong need last.
    """

    def __init__(
        self,
        standardiser: Standardiser,
        observed: Array | None,
        filled: Array,
        profile: Array,
        modes: list[int],
        known: KnownNoise | None,
    ) -> None:
        """`filled` is the standardised data with its gaps filled and gross outliers tamed."""
        self._standardiser = standardiser
        self._observed = observed
        self._modes = modes
        self._known = known
        self._filled, self._filters = filled, Filters(filled.shape)
        self._usable = observed
        self._trusted_share = 1.0 if observed is None else float(observed.mean())
        self.profile, self.noise = profile, np.inf
        self._corrections_left = 0 if known else _CORRECTIONS
        self.defects: Defects | None = None

    def run(self, doubt: float) -> tuple[Array, Defects]:
        """The standardised estimate and the defects. `doubt` is the noise to assume at first."""
        self._fit_filters(doubt)
        moved = np.inf
        for _ in range(_MOST_ROUNDS):
            noise, moved_before = self.noise, moved
            moved, rescaled = self._detect_and_fill()
            stalled = moved > 0.85 * moved_before  # Borderline defects flicker for ever.
            doubt = moved / self._filters.least_edge
            self._fit_filters(min(max(doubt, noise / 3), noise / 1.5 if stalled else noise))
            if self.noise < noise / 1.8 and not self._known:
                self._corrections_left = _CORRECTIONS  # Earlier ones saw mostly leftover defects.
            still = stalled or moved < 0.1 * noise * self._filled.size**0.5
            if self._settled and still and self.noise > 0.95 * noise and rescaled < 0.03:
                break
        assert self.defects is not None
        estimate = self._filters.denoise(self._filled.reshape(-1))
        return estimate.reshape(self._filled.shape), self.defects

    def _fit_filters(self, doubt: float) -> None:
        """A filled fibre's error is itself of rank one, and a filter that let it in would go on
        confirming it. So the assumed noise comes down no faster than `doubt` allows."""
        flat = self._filled.reshape(-1)
        size = float(np.linalg.norm(flat)) / flat.size**0.5 or 1.0
        self._finest = FINEST * size
        if self._known:
            level = self._known.level
        else:
            level = self._filters.noise_level(flat, self._trusted_share)
        self._settled = doubt <= 1.5 * max(level, self._finest)
        self.noise = max(level if self._settled else doubt, self._finest)
        self._filled = self._filled.astype(
            np.float32 if self.noise > 2e-4 * size else float, copy=False
        )
        self._filters.fit(self._filled.reshape(-1), self.noise)

    def _detect_and_fill(self) -> tuple[float, float]:
        """Returns the norm of the change in the filling, and the mean change in the log profile."""
        filled = self._filled
        data = self._standardiser.apply(self.profile, filled.dtype.type)
        share = self._filters.residual_share(filled.dtype).reshape(filled.shape)
        residual, profile = self._standardised_residual(data, share), self.profile
        # A slice that is trusted too much fits itself, so repeated corrections would drift.
        if self._settled and self._corrections_left and self.noise > 3 * self._finest:
            profile = next_profile(profile, residual, self._observed, self._usable)
            if self._corrections_left == _CORRECTIONS and np.mean(profile == 1) > 0.5:
                profile = np.maximum(profile, 1)  # Where noise is mostly even, quiet needs proof.
                profile = profile if profile.max() > 1 else np.ones([1] * profile.ndim)
            self._corrections_left -= 1
        rescale = self.profile / profile
        residual *= rescale
        self.defects = Defects(residual, self._observed, self._modes, profile)

        where, weights = self._weights(self.defects.excess_variance(), share)
        guess, values = filled.flat[where], data.flat[where]
        filled[...] = data
        del data, share
        filled.flat[where] = guess
        self._filters.fill(filled.reshape(-1), where, values, weights, 0.02 * self.noise)
        moved = float(np.linalg.norm(filled.flat[where] - guess))
        filled *= rescale
        self.profile = profile
        return moved, float(np.abs(np.log(rescale)).mean())

    def _standardised_residual(self, data: Array, share: Array) -> Array:
        """Each entry less its prediction from all the others, over the deviation of that."""
        residual = self._filters.residual(self._filled)
        residual += share * (data - self._filled)
        residual /= np.sqrt(share)
        if self._observed is not None:
            residual *= self._observed
        if self._known:
            residual /= self._known.uneven
        # On the way down, defects have to be caught before the filters are fine enough to see them.
        least = (0.9 if self._settled else 0.3) * self.noise
        spread = max(robust_deviation(residual, self._usable), least, 5 * self._finest)
        residual = as_scores(residual / spread)

        for fibres in (self.defects or Defects(residual, self._observed, self._modes)).suspects():
            singly = fibres.of(residual)
            jointly = self._whole_residual(fibres, data, share) / spread
            if self._known:
                jointly /= fibres.of(np.broadcast_to(self._known.uneven, data.shape))
            jointly = np.where(fibres.own, as_scores(jointly), singly)
            better = np.sum(jointly**2 - singly**2, axis=1, keepdims=True) < 0
            fibres.assign(residual, np.where(better, jointly, singly))
        return residual

    def _whole_residual(self, fibres: Fibres, data: Array, share: Array) -> Array:
        """A suspect fibre was replaced as a whole, and the model may well accept it as a whole."""
        rows = np.where(fibres.own, fibres.of(data), fibres.of(self._filled))
        if self._filters.specialises_in(fibres.mode):
            return self._filters.fibre_residual(rows, fibres.own)
        restored = self._filled.copy()
        fibres.assign(restored, rows)
        return fibres.of(self._filters.residual(restored)) / np.sqrt(fibres.of(share))

    def _weights(self, variance: Array, share: Array) -> tuple[Array, Array]:
        """The entries to fill, and how strongly each is drawn to its own value."""
        self._usable = variance == 0 if self._observed is None else (variance == 0) & self._observed
        if self._known:
            known = np.where(self._known.uneven > 1.5, self._known.uneven**2 - 1, 0)
            variance = variance * (1 + known) + _BENEFIT_OF_DOUBT * known
        if self._observed is not None:
            variance[~self._observed] = np.inf
        where = np.flatnonzero(variance)
        weights = (_BENEFIT_OF_DOUBT * share.flat[where] / variance.flat[where]).astype(share.dtype)
        self._trusted_share = max(1 - float(np.sum(1 / (1 + weights))) / share.size, 0.01)
        return where, weights
