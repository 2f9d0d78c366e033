"""Douglas-Rachford splitting for any low-rank norm and misfit, in the data's own domain.

Each nuclear norm has a state Z_m = L_m + P_m, where L_m is Z_m thresholded at the penalty t and
P_m / t is that term's dual point. The misfit's proximal map brings the copies together in T.
"""

import numpy as np

from ..kernels.folding import add_transposed, move_towards, transpose
from ..kernels.runtime import Array
from .misfit import Misfit, inner
from .norms import LowRankNorm
from .penalty import Penalty

_RELAXATION = 1.7


class ConsensusStep:
    """min norm(T) + misfit(Y - T). Y is C-ordered, near unit scale, and zero where missing.

    The bounds are reported in multiples of `unit`.
    """

    depths = (5, 1)

    def __init__(
        self, Y: Array, norm: LowRankNorm, misfit: Misfit, penalty: float, tol: float, unit: float
    ) -> None:
        self._shape, self._Y, self._norm, self.misfit = Y.shape, Y.reshape(-1), norm, misfit
        self._accuracy, self._penalty = 0.01 * tol, Penalty(penalty, len(norm.leads) * Y.size)
        # A move also holds the dual points, whose rounding bounds the gap that can be reached.
        self.move_dtype = np.dtype(np.float32 if tol >= 1e-6 else Y.dtype)
        self._Z = self._spread(self._Y)
        self.state = self._Z.reshape(-1)
        self._T, self.dual_point = np.empty_like(self._Y), np.empty_like(self._Y)
        self._thresholded_is_primal = len(norm.leads) == len(misfit.kinds) == 1
        self._guess, self._restarted, self._unit = 1.0, True, unit

    def evaluate(self, move: Array) -> float:
        Z, P, count = self._Z, move.reshape(self._Z.shape), len(self._Z)
        self._thresholded_norm = self._norm.clip(Z, self._penalty.value, self._accuracy, P)
        ratio = self._penalty.adapt(self.state, move)
        if ratio != 1:
            self.state += (ratio - 1) * move
            move *= ratio
            self._restarted = True
        excess = self._gather(self._Y, Z, -1 / count, P, 2 / count, out=self._T)
        step = self._penalty.value / count
        self.misfit.dual_point(excess, step, 3 if self._restarted else 1, out=self.dual_point)
        np.subtract(self._Y, excess, out=self._T)
        self._T += step * self.dual_point
        return self._guess

    def bounds(self, move: Array) -> tuple[float, float]:
        P = move.reshape(self._Z.shape)
        return self._primal(P) * self._unit, self._dual(P) * self._unit

    def propose(self, move: Array) -> bool:
        dual_size = np.linalg.norm(move)
        for lead, Z, P in zip(self._norm.leads, self._Z, move.reshape(self._Z.shape), strict=True):
            move_towards(
                self._T.reshape(lead, -1), Z.reshape(-1, lead), _RELAXATION, P.reshape(-1, lead)
            )
        self._guess = float(0.05 * np.linalg.norm(move) / dual_size) if dual_size else 0.0
        restarted, self._restarted = self._restarted, False
        return restarted

    def low_rank(self) -> Array:
        """The solution whose objective `bounds` last gave."""
        if not self._thresholded_is_primal:
            return self._T.reshape(self._shape)
        P = np.empty_like(self._Z)  # Once more at full precision, so that the rank is exact.
        self._norm.clip(self._Z, self._penalty.value, self._accuracy, P)
        return self._thresholded(P).reshape(self._shape)

    def _thresholded(self, P: Array) -> Array:
        return self._gather(np.zeros_like(self._Y), self._Z, 1.0, P, -1.0)

    def _primal(self, P: Array) -> float:
        if self._thresholded_is_primal:  # It is exactly low-rank, and its norm is known.
            residual = self._Y - self._thresholded(P)
            return self._thresholded_norm + self.misfit.value_of_residual(residual)
        accuracy = self._accuracy * np.linalg.norm(self._T) / self._T.size**0.25
        return self._norm.value(self._spread(self._T), accuracy) + self.misfit.value(
            self.dual_point
        )

    def _dual(self, P: Array) -> float:
        """Sum the terms' dual points, make that feasible, share the change out, and scale back."""
        t, count = self._penalty.value, len(P)
        total = self._gather(np.zeros_like(self._Y), P, 1 / t, P, 0.0)
        W = total.copy()
        self.misfit.make_feasible(W)
        gain, energy = inner(W, self._Y), self.misfit.softness * inner(W, W)
        W -= total
        del total
        shares = np.empty(P.shape, P.dtype)
        for lead, own, share in zip(self._norm.leads, P, shares, strict=True):
            change = W.reshape(lead, -1)
            add_transposed(
                change, t / count, change, 0.0, own.reshape(-1, lead), share.reshape(-1, lead)
            )
        scale = 1 / max(self._norm.dual_value(shares) / t, 1)
        return scale * gain - scale**2 * energy / 2

    def _spread(self, tensor: Array) -> Array:
        copies = np.empty((len(self._norm.leads), tensor.size), tensor.dtype)
        for lead, copy in zip(self._norm.leads, copies, strict=True):
            transpose(tensor.reshape(lead, -1), copy.reshape(-1, lead))
        return copies

    def _gather(
        self, base: Array, A: Array, a: float, B: Array, b: float, out: Array | None = None
    ) -> Array:
        """base plus a * A_m + b * B_m for every copy, folded back. In place without `out`."""
        out = base if out is None else out
        for lead, A_m, B_m in zip(self._norm.leads, A, B, strict=True):
            A_m, B_m = A_m.reshape(-1, lead), B_m.reshape(-1, lead)
            add_transposed(A_m, a, B_m, b, base.reshape(lead, -1), out.reshape(lead, -1))
            base = out
        return out
