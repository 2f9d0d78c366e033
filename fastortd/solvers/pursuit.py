"""OR-TPCA on complete data, wholly in the Fourier domain.

At the optimum, the data splits as X = W Y + Y D. Y is the dual point, W has L's singular vectors
and values (the "sizes"), and D is diagonal with each sample's ||E_j|| / lam (the "distances").

The state is Douglas-Rachford's, Z = L + t Y, so thresholding it gives L, a dual point of spectral
norm at most 1, and with them a duality gap. Douglas-Rachford itself would go on as if every
distance were t, and crawls when they differ widely. This step keeps the singular vectors fixed and
solves for the sizes and distances, which costs little beside the decomposition. A proximal term on
Y, weighted by the "damping", keeps that problem smooth where samples fit exactly.
"""

from typing import NamedTuple

import numpy as np

from ..fourier import Fourier
from ..kernels import pursuit
from ..kernels.compression import Compression
from ..kernels.lanes import BATCH
from ..kernels.runtime import Array
from ..kernels.thresholding import decompose, row_blocks
from ..subspace import Subspace
from .scaling import unit_scale

# Which Newton rounds also update the sizes; all of them update the distances.
_ROUNDS = (False, False, True, True, False)
_NO_RADII = np.empty(0)


class Coordinates(NamedTuple):
    """L's column space, and L and X within it, in multiples of `unit`."""

    subspace: Subspace
    unit: float
    low_rank: Array
    data: Array
    leftovers: Array  # (frequencies, samples): X's energy outside it


class PursuitStep:
    """min ||L||_tnn + lam * sum_j ||X[j] - L[j]||, for X of shape (samples, rows, *tubes)."""

    depths = (3, 1)
    move_dtype = np.dtype(np.float32)

    def __init__(self, X: Array, lam: float, tol: float) -> None:
        self._lam, self._tol, self.unit = lam, tol, unit_scale(X)
        self._fourier = Fourier.of(X.shape[2:])
        self._compression = Compression(self._fourier.forward(X, 1 / self.unit))
        self._X = self._compression.compressed
        self._Z = self._X.copy()
        self.state = self._Z.view(X.dtype).reshape(-1)
        count, samples, width = self._X.shape
        self._parts = row_blocks(count, samples)
        self._along = np.zeros((2, count, width, samples + BATCH), self._X.dtype)
        self._subtract = bool(np.finfo(X.dtype).eps < 1e-5 * tol**2)

        real = self._X.view(X.dtype)
        self._norms = norms = np.sqrt(np.vecdot(real, real).sum(axis=0, dtype=float))
        typical = float(np.median(norms[norms > 0])) / lam if norms.any() else 1.0
        self._least_damping = 100 * float(np.finfo(X.dtype).eps) * typical
        self._penalty = 0.05 * typical
        self._distances = np.full(samples, self._penalty)
        self._damping, self._relief, self._last_gap = 0.0, 1.0, np.inf

    def evaluate(self, move: Array) -> float:
        t, lam, weights = self._penalty, self._lam, self._fourier.weights
        thresholds = t * weights
        self._spectra = spectra = decompose(self._Z, thresholds, 0.01 * self._tol * thresholds)
        self._clipped = spectra.clipped(thresholds)
        self._sizes = np.maximum(spectra.values / weights[:, None] - t, 0)
        self._vectors = spectra.leading(spectra.ranks, self._Z.dtype)
        sums = np.empty((7, *self._X.shape[:2]))
        pursuit.split(
            self._X,
            self._Z,
            self._vectors,
            spectra.ranks,
            self._clipped,
            self._parts,
            self._subtract,
            self._along,
            sums,
        )
        rr, rp, pp, xp, xx, xz, zz = sums.sum(axis=1)
        self._leftovers = sums[4]
        xx, zz = np.maximum(xx, 0), np.maximum(zz, 0)
        self._across = xx, xz, zz
        self._residuals = np.sqrt(rr + xx)
        self._slack = lam * self._residuals - (rp + xz) / t
        self._primal = weights**2 @ self._sizes.sum(axis=1) + lam * self._residuals.sum()
        # Shrinking samples into the lam-ball cannot raise the spectral norm.
        self._dual = np.sum((xp + xz) * lam / np.maximum(np.sqrt(pp + zz), lam * t))
        return 0.0  # The bounds are already there.

    def bounds(self, move: Array) -> tuple[float, float]:
        return float(self._primal), float(self._dual)

    def propose(self, move: Array) -> bool:
        changed = self._choose_damping()
        pull_across = self._damping / self._penalty
        pull = pull_across * self._clipped
        self._balance(pull, pull_across)
        distances = self._distances + self._damping
        wanted = 1 / np.mean(1 / distances)
        if not 1 / 1.5 < wanted / self._penalty < 1.5:
            self._penalty, changed = wanted, True
        pursuit.propose(
            self._X,
            self._Z,
            self._vectors,
            self._spectra.ranks,
            self._along,
            pull,
            distances,
            self._sizes,
            self._penalty,
            pull_across,
            self._parts,
            move.reshape(*self._X.shape[:2], -1),
        )
        return changed

    @property
    def misfits(self) -> Array:
        return self._residuals / np.where(self._norms > 0, self._norms, 1)

    def split(self) -> Coordinates:
        vectors = self._compression.expand(self._vectors)
        subspace = Subspace(self._fourier, vectors, self._spectra.ranks)
        data, state = (part[:, : subspace.rank, :-BATCH][subspace.used] for part in self._along)
        kept = 1 - self._clipped[:, : subspace.rank][subspace.used]
        state *= kept[:, None].astype(self.state.dtype)
        data, state = np.conj(data, out=data), np.conj(state, out=state)
        return Coordinates(subspace, self.unit, state, data, np.maximum(self._leftovers, 0))

    def _choose_damping(self) -> bool:
        """Damp in step with the distances, and more where many samples fit exactly."""
        exact, absolute_gap = self._distances == 0, self._primal - self._dual
        gap, exact_slack = absolute_gap / self._primal, self._slack[exact].sum() / absolute_gap
        # Too much damping holds faintly noisy samples at distance zero, and their slack shows it.
        if exact_slack > 0.8 and gap > 0.4 * self._last_gap:
            self._relief /= 4
        elif exact_slack < 0.1 and gap > 0.6 * self._last_gap:
            self._relief = min(2 * self._relief, 1.0)
        self._last_gap = gap
        share = self._relief * max(0.6 * exact.mean(), 0.1) if self._damping else 0.003
        wanted = max(share * self._residuals.mean() / self._lam, self._least_damping)
        if wanted / 2.25 < self._damping < wanted * 2.25:
            return False
        self._damping = wanted
        return True

    def _balance(self, pull: Array, pull_across: float) -> None:
        """Find the sizes and distances at which the dual point meets both of its norm limits."""
        xx, xz, zz = self._across
        across = np.maximum(xx + 2 * pull_across * xz + pull_across**2 * zz, 0)
        sums = np.empty((2, *self._X.shape[:2]))
        for with_sizes in _ROUNDS:
            damped = self._distances + self._damping
            radii = self._fourier.weights if with_sizes else _NO_RADII
            pursuit.balance(
                self._along, self._spectra.ranks, pull, damped, radii, self._sizes, sums
            )
            energy, slope = sums.sum(axis=1) + 1e-300
            energy += across / damped**2
            slope += across / damped**3
            step = (np.sqrt(energy) / self._lam - 1) * energy / slope
            self._distances = np.maximum(self._distances + step, 0)
