"""What it costs to explain Y - T by outliers and noise."""

from dataclasses import dataclass
from math import prod

import numpy as np

from ..kernels.runtime import Array
from ..kernels.shrinkage import clip_groups, group_norms, settle_groups


@dataclass(frozen=True)
class Groups:
    """One kind of outlier: the tensor viewed as `shape` has a group per [i, :, k]."""

    shape: tuple[int, int, int]
    weight: float

    @classmethod
    def spanning(cls, shape: tuple[int, ...], first: int, stop: int, weight: float) -> "Groups":
        """The groups that run along modes `first` to `stop - 1`."""
        return cls((prod(shape[:first]), prod(shape[first:stop]), prod(shape[stop:])), weight)

    def norms(self, tensor: Array) -> Array:
        return group_norms(tensor.reshape(self.shape))


class Misfit:
    """min over the S_k of ||R - sum S_k||^2 / (2 softness) + sum_k weight_k * (S_k's group norms).

    R is Y - T on the observed entries, and a softness of zero allows no noise. At the optimum each
    S_k is the dual point W times one multiplier per group, so no S_k is stored.
    """

    def __init__(
        self, size: int, kinds: list[Groups], softness: float, observed: Array | None
    ) -> None:
        self.kinds, self.softness = kinds, softness
        self.multipliers = [np.zeros((kind.shape[0], kind.shape[2])) for kind in kinds]
        self._missing = None if observed is None else ~observed.reshape(-1)
        # W = excess / divisor, which an infinite divisor makes zero where nothing was observed.
        self._divisor, self._base = np.zeros(size), 0.0
        if self._missing is not None:
            self._divisor[self._missing] = np.inf

    def dual_point(self, excess: Array, step: float, sweeps: int, out: Array) -> None:
        """The W for which V + step * W is the proximal point of V, given excess = Y - V."""
        if self._base != self.softness + step:
            self._divisor += self.softness + step - self._base
            self._base = self.softness + step
        for _ in range(sweeps if len(self.kinds) > 1 else 1):
            for kind, multipliers in zip(self.kinds, self.multipliers, strict=True):
                views = excess.reshape(kind.shape), self._divisor.reshape(kind.shape)
                settle_groups(*views, multipliers, kind.weight)
        np.divide(excess, self._divisor, out=out)

    def value(self, W: Array) -> float:
        """The cost at the proximal point that goes with the last dual point."""
        pairs = zip(self.kinds, self.multipliers, strict=True)
        outliers = sum(kind.weight * np.vdot(scalars, kind.norms(W)) for kind, scalars in pairs)
        return float(outliers + self.softness * inner(W, W) / 2)

    def value_of_residual(self, residual: Array) -> float:
        """The cost of any residual, in closed form, for a single kind of group."""
        (kind,) = self.kinds
        norms = kind.norms(self._zero_missing(residual))
        dual = np.minimum(norms / self.softness, kind.weight) if self.softness else kind.weight
        return float(np.sum(dual * (norms - self.softness * dual / 2)))

    def make_feasible(self, W: Array) -> None:
        """Move W in place to where the dual objective is finite."""
        self._zero_missing(W)
        for kind in self.kinds:
            clip_groups(W.reshape(kind.shape), kind.weight)

    def _zero_missing(self, tensor: Array) -> Array:
        if self._missing is not None:
            np.copyto(tensor, 0, where=self._missing)
        return tensor


def inner(a: Array, b: Array) -> float:
    """An inner product that is summed in double precision."""
    return float(np.einsum("i,i", a, b, dtype=float))
