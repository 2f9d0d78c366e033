"""What it costs to explain Y - T by outliers and noise."""

from dataclasses import dataclass
from math import prod

import numpy as np

from ..kernels.runtime import Array
from ..kernels.shrinkage import (
    clip_groups,
    group_norms,
    proximal_point,
    settle_groups,
    shrink_groups,
)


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
        self, like: Array, kinds: list[Groups], softness: float, observed: Array | None
    ) -> None:
        self.kinds, self.softness = kinds, softness
        self.multipliers = [np.zeros((kind.shape[0], kind.shape[2])) for kind in kinds]
        self._missing = None if observed is None else ~observed.reshape(-1)
        # W = excess / divisor, which an infinite divisor makes zero where nothing was observed.
        self._divisor, self._base = np.empty(like.size, like.dtype), 0.0

    def proximal(self, Y: Array, excess: Array, step: float, sweeps: int, out: Array) -> None:
        """The proximal point V + step * W of V, given excess = Y - V."""
        self._set_step(step)
        for _ in range(sweeps if len(self.kinds) > 1 else 1):
            for kind, multipliers in zip(self.kinds, self.multipliers, strict=True):
                views = excess.reshape(kind.shape), self._divisor.reshape(kind.shape)
                settle_groups(*views, multipliers, kind.weight)
        proximal_point(Y, excess, self._divisor, step, np.inf, out)

    def value(self, excess: Array) -> float:
        """The cost at the last proximal point."""
        W, pairs = excess / self._divisor, zip(self.kinds, self.multipliers, strict=True)
        cost = sum(kind.weight * np.vdot(scalars, kind.norms(W)) for kind, scalars in pairs)
        self._rebuild_divisor()  # Sheds the rounding errors of its updates.
        return float(cost + self.softness * inner(W, W) / 2)

    def outliers(self, excess: Array) -> Array:
        """The sum of the S_k at the last proximal point."""
        return excess / self._divisor * self._add_multipliers(np.zeros_like(excess))

    def value_of_residual(self, residual: Array) -> float:
        """The cost of any residual, in closed form, for a single kind of group."""
        (kind,) = self.kinds
        norms = kind.norms(self._zero_missing(residual))
        dual = np.minimum(norms / self.softness, kind.weight) if self.softness else kind.weight
        return float(np.sum(dual * (norms - self.softness * dual / 2)))

    def outliers_of_residual(self, residual: Array) -> Array:
        (kind,) = self.kinds
        groups = self._zero_missing(residual).reshape(kind.shape)
        shrink_groups(groups, self.softness * kind.weight, out=groups)
        return residual

    def make_feasible(self, W: Array) -> None:
        """Move W in place to where the dual objective is finite."""
        self._zero_missing(W)
        for kind in self.kinds:
            clip_groups(W.reshape(kind.shape), kind.weight)

    def _set_step(self, step: float) -> None:
        if self._base != self.softness + step:
            self._base = self.softness + step
            self._rebuild_divisor()

    def _rebuild_divisor(self) -> None:
        self._divisor[:] = self._base
        self._add_multipliers(self._divisor)
        if self._missing is not None:
            np.copyto(self._divisor, np.inf, where=self._missing)

    def _add_multipliers(self, tensor: Array) -> Array:
        for kind, multipliers in zip(self.kinds, self.multipliers, strict=True):
            before, after = np.divmod(np.flatnonzero(multipliers > 0), multipliers.shape[1])
            tensor.reshape(kind.shape)[before, :, after] += multipliers[before, after, None]
        return tensor

    def _zero_missing(self, tensor: Array) -> Array:
        if self._missing is not None:
            np.copyto(tensor, 0, where=self._missing)
        return tensor


class EntryMisfit(Misfit):
    """Groups of one entry need no multipliers: their dual point is the excess, clipped."""

    def proximal(self, Y: Array, excess: Array, step: float, sweeps: int, out: Array) -> None:
        self._set_step(step)
        proximal_point(Y, excess, self._divisor, step, self.kinds[0].weight, out)

    def value(self, excess: Array) -> float:
        weight, outliers = self.kinds[0].weight, self.outliers(excess)
        W = (excess - outliers) / self._divisor
        return float(weight * np.abs(outliers).sum(dtype=float) + self.softness * inner(W, W) / 2)

    def value_of_residual(self, residual: Array) -> float:
        if self.softness:
            return super().value_of_residual(residual)
        sizes = np.abs(self._zero_missing(residual), out=residual)
        return self.kinds[0].weight * float(sizes.sum())  # Pairwise, so single precision is enough.

    def outliers(self, excess: Array) -> Array:
        limit = self._divisor * self.kinds[0].weight
        return excess - np.clip(excess, -limit, limit)

    def make_feasible(self, W: Array) -> None:
        weight = self.kinds[0].weight
        np.clip(self._zero_missing(W), -weight, weight, out=W)

    def _add_multipliers(self, tensor: Array) -> Array:
        return tensor


def inner(a: Array, b: Array) -> float:
    """An inner product that is summed in double precision."""
    return float(np.einsum("i,i", a, b, dtype=float))
