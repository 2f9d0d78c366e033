"""ORTRD with its bounds on T's entries and on the latent outliers' cross fibres.

The bounds need each S_k as a variable, so this takes many times the memory of the consensus step.
Every term of the objective gets a copy of its variable, and the data term ties them together.
"""

import numpy as np

from ..kernels.copies import add_to_each, gather
from ..kernels.runtime import Array
from ..kernels.shrinkage import clip_groups
from .misfit import Groups, inner
from .norms import LowRankNorm
from .penalty import RELAXATION, Penalty


class BoundedStep:
    """Eq. 5 of Qiu et al. `terms[k]` lists S_k's own fibres, then those that `varrho` bounds."""

    depths = (8, 1)

    def __init__(
        self,
        Y: Array,
        observed: Array | None,
        norm: LowRankNorm,
        terms: list[list[Groups]],
        phi: float | None,
        tol: float,
        unit: float,
    ) -> None:
        self._shape, self._Y, self._norm, self._terms = Y.shape, Y.reshape(-1), norm, terms
        self._observed = True if observed is None else observed.reshape(-1)
        self._phi, self._accuracy, self.unit = phi, 0.01 * tol, unit
        self._rows = norm.copies, norm.copies + (phi is not None)
        self.state = np.zeros((self._rows[1] + sum(map(len, terms))) * Y.size)
        self.move_dtype, self._penalty = self.state.dtype, Penalty(3.0, self.state.size)

    def evaluate(self, move: Array) -> float:
        t = self._penalty.value
        (Z, Z_box, Z_latent), (P, P_box, P_latent) = self._split(self.state), self._split(move)
        self._norm.clip(Z, t, self._accuracy, P)
        P_box[:] = Z_box - self._within_box(Z_box)
        P_latent[:] = Z_latent
        for (own, *bounds), states, duals in zip(self._terms, Z_latent, P_latent, strict=True):
            clip_groups(duals[0].reshape(own.shape), t * own.weight)
            for bound, state, dual in zip(bounds, states[1:], duals[1:], strict=True):
                clip_groups(dual.reshape(bound.shape), bound.weight)
                np.subtract(state, dual, out=dual)
        self._penalty.adapt(self.state, move)

        T = np.sum(Z_box - 2 * P_box, axis=0)
        T = gather([(1.0, Z), (-2.0, P)], T, base=T) / self._rows[1]
        S = np.mean(Z_latent - 2 * P_latent, axis=1)
        step_T = self._penalty.value / self._rows[1]
        step_S = self._penalty.value / Z_latent.shape[1]
        W = self._observed * (self._Y - T - S.sum(axis=0)) / (1 + step_T + len(S) * step_S)
        self._T, self._S = T + step_T * W, S + step_S * W
        return self._penalty.guess

    def bounds(self, move: Array) -> tuple[float, float]:
        return self._primal(move), self._dual(move)

    def propose(self, move: Array) -> bool:
        move -= self.state
        P, P_box, P_latent = self._split(move)
        add_to_each(1.0, self._T, [(1.0, P)], P)
        P_box += self._T
        P_latent += self._S[:, None]
        move *= RELAXATION
        return self._penalty.observe(move)

    def solution(self) -> tuple[Array, Array]:
        """T and the stacked S_k whose objective `bounds` last gave."""
        return self._feasible[0].reshape(self._shape), self._feasible[1].reshape(-1, *self._shape)

    def _primal(self, move: Array) -> float:
        T = self._within_box(self._T)
        S = self._observed * (self._split(self.state)[2][:, 0] - self._split(move)[2][:, 0])
        cost = self._norm.value(T, self._accuracy)
        for (own, *bounds), latent in zip(self._terms, S, strict=True):
            for bound in bounds:  # Shortening one mode's fibres never lengthens another's.
                clip_groups(latent.reshape(bound.shape), bound.weight)
            cost += own.weight * float(own.norms(latent).sum())
        self._feasible, residual = (T, S), self._observed * (self._Y - T - S.sum(axis=0))
        return cost + inner(residual, residual) / 2

    def _dual(self, move: Array) -> float:
        """A bound's support function is finite, so it absorbs what the other terms cannot."""
        t, (P, P_box, P_latent) = self._penalty.value, self._split(move)
        nuclear = gather([(1 / t, P)], np.empty_like(self._Y))
        W, cost = self._observed * (nuclear + P_box.sum(axis=0) / t), 0.0
        for (own, *bounds), duals in zip(self._terms, P_latent, strict=True):
            if not bounds:
                clip_groups(W.reshape(own.shape), own.weight)
                continue
            shares = duals[1:] / t
            rest = W - shares.sum(axis=0)
            shares[0] += rest
            clip_groups(rest.reshape(own.shape), own.weight)
            shares[0] -= rest
            cost += sum(
                b.weight * b.norms(share).sum() for b, share in zip(bounds, shares, strict=True)
            )
        change = W - nuclear
        if self._phi is not None:
            cost, change = cost + self._phi * np.abs(change).sum(), 0 * change
        scale = 1 / max(self._norm.dual_bound(P, change, t, self._accuracy), 1)
        return float(scale * (inner(W, self._Y) - cost) - scale**2 * inner(W, W) / 2)

    def _within_box(self, T: Array) -> Array:
        return T if self._phi is None else np.clip(T, -self._phi, self._phi)

    def _split(self, flat: Array) -> tuple[Array, Array, Array]:
        nuclear, box, latent = np.split(flat.reshape(-1, self._Y.size), self._rows)
        return nuclear, box, latent.reshape(len(self._terms), -1, self._Y.size)
