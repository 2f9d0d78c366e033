"""Douglas-Rachford splitting for any low-rank norm and misfit, in the data's own domain.

Each nuclear norm has a state Z_m = L_m + P_m, where L_m is Z_m thresholded at the penalty t and
P_m / t is that term's dual point. The misfit's proximal map brings the copies together in T.
"""

import numpy as np

from ..kernels.copies import add_to_each, gather
from ..kernels.runtime import Array
from .misfit import EntryMisfit, Misfit, inner
from .norms import LowRankNorm
from .penalty import RELAXATION, Penalty


class ConsensusStep:
    """min norm(T) + misfit(Y - T). Y is C-ordered, near unit scale, and zero where missing."""

    depths = (2, 0)

    def __init__(
        self, Y: Array, norm: LowRankNorm, misfit: Misfit, penalty: Penalty, tol: float, unit: float
    ) -> None:
        self._shape, self._Y, self._norm, self._misfit = Y.shape, Y.reshape(-1), norm, misfit
        self._accuracy, self.unit = 0.01 * tol, unit
        # A move also holds the dual points, whose rounding bounds the gap that can be reached.
        self.move_dtype = np.dtype(np.float32 if tol >= 1e-6 else Y.dtype)
        self._Z = np.tile(self._Y, (norm.copies, 1))
        self.state = self._Z.reshape(-1)
        self._penalty = penalty
        self._T, self._excess = np.empty_like(self._Y), np.empty_like(self._Y)

    def evaluate(self, move: Array) -> float:
        Z, P, count = self._Z, move.reshape(self._Z.shape), len(self._Z)
        # Coarse while far off.
        accuracy = max(self._accuracy, 0.01 * min(self._penalty.guess, 0.01))
        self._clip(P, accuracy)
        self._penalty.adapt(self.state, move)
        gather([(-1 / count, Z), (2 / count, P)], self._excess, base=self._Y)
        sweeps = 3 if self._penalty.changed else 1
        self._misfit.proximal(self._Y, self._excess, self._penalty.value / count, sweeps, self._T)
        return self._penalty.guess

    def bounds(self, move: Array) -> tuple[float, float]:
        P = move.reshape(self._Z.shape)
        return self._primal(P), self._dual(P)

    def propose(self, move: Array) -> bool:
        P = move.reshape(self._Z.shape)
        add_to_each(RELAXATION, self._T, [(RELAXATION, P), (-RELAXATION, self._Z)], P)
        return self._penalty.observe(move)

    def low_rank(self) -> Array:
        """The solution whose objective `bounds` last gave."""
        return self._T.reshape(self._shape)

    def outliers(self) -> Array:
        """The sum of the S_k that go with `low_rank()`."""
        return self._misfit.outliers(self._excess).reshape(self._shape)

    def _clip(self, P: Array, accuracy: float) -> None:
        self._norm.clip(self._Z, self._penalty.value, accuracy, P)

    def _primal(self, P: Array) -> float:
        return self._norm.value(self._T, self._accuracy) + self._misfit.value(self._excess)

    def _dual(self, P: Array) -> float:
        """Sum the terms' dual points, make that feasible, share the change out, and scale back."""
        t = self._penalty.value
        W = gather([(1 / t, P)], np.empty_like(self._Y))
        self._misfit.make_feasible(W)
        gain, energy = inner(W, self._Y), self._misfit.softness * inner(W, W)
        change = gather([(-1 / t, P)], W, base=W)
        scale = 1 / max(self._norm.dual_bound(P, change, t, self._accuracy), 1)
        return scale * gain - scale**2 * energy / 2


class ThresholdedStep(ConsensusStep):
    """For one copy and one kind of group. L is then a solution, whose objective is cheap.

    Without noise, a small penalty settles L long before the dual point, and a large one does the
    reverse. So once L has settled it is put by, and the first penalty comes back to prove it.
    That pays only for entries, and not at a tight tolerance.
    """

    def __init__(
        self, Y: Array, norm: LowRankNorm, misfit: Misfit, penalty: Penalty, tol: float, unit: float
    ) -> None:
        super().__init__(Y, norm, misfit, penalty, tol, unit)
        self._tol, self._first_penalty = tol, penalty.value
        self._may_hold = isinstance(misfit, EntryMisfit) and not misfit.softness and tol >= 1e-5
        self._recent: list[float] = []
        self._best = np.inf, self._Z, penalty.value  # An objective, with its state and penalty.

    def low_rank(self) -> Array:
        """Thresholded once more at full precision, so that the rank is exact."""
        _, Z, penalty = self._best
        Z = Z.astype(float, copy=False)
        P = np.empty_like(Z)
        self._norm.clip(Z, penalty, self._accuracy, P)
        return np.subtract(Z, P, out=P).reshape(self._shape)

    def _clip(self, P: Array, accuracy: float) -> None:
        penalty = self._penalty
        self._thresholded_norm = self._norm.clip(self._Z, penalty.value, accuracy, P)
        if not self._may_hold or penalty.is_held:
            return
        self._recent = [*self._recent[-2:], self._objective(P)]
        if len(self._recent) == 3 and np.ptp(self._recent) < 0.3 * self._tol * self._recent[-1]:
            self._put_by(self._recent[-1])
            self._recent = []
            penalty.hold(self._first_penalty / 2)

    def _primal(self, P: Array) -> float:
        objective = self._objective(P)
        if not self._penalty.is_held:  # If this one is not the last, it is replaced.
            self._best = objective, self._Z, self._penalty.value
        elif objective < self._best[0]:
            self._put_by(objective)
        return self._best[0]

    def _objective(self, P: Array) -> float:
        residual = gather([(-1.0, self._Z), (1.0, P)], np.empty_like(self._Y), base=self._Y)
        return self._thresholded_norm + self._misfit.value_of_residual(residual)

    def _put_by(self, objective: float) -> None:
        self._best = objective, self._Z.copy(), self._penalty.value
