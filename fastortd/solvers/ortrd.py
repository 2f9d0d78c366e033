"""ORTRD's convex problem: Eq. 5 of Qiu et al. (2024)."""

from dataclasses import dataclass

import numpy as np

from ..kernels.runtime import Array
from ..unfoldings import ring_unfoldings
from .bounded import BoundedStep
from .driver import Convergence, Options, solve
from .general import solve_general
from .misfit import Groups
from .norms import UnfoldingNorm
from .scaling import unit_scale


@dataclass(frozen=True)
class Problem:
    lam: float
    alpha: Array
    tau: dict[int, float]  # For the modes that may hold outliers.
    phi: float | None = None
    varrho: float | None = None


@dataclass(frozen=True)
class Solution:
    convergence: Convergence
    low_rank: Array
    sparse: Array
    latent: "Latent"


@dataclass(frozen=True)
class Shares:
    """Latent outliers that split `sparse` in proportion to one weight per fibre of each mode."""

    sparse: Array
    weights: dict[int, Array]

    def __contains__(self, mode: int) -> bool:
        return mode in self.weights

    def __getitem__(self, mode: int) -> Array:
        if len(self.weights) == 1:
            return self.sparse.copy()
        total = sum(map(self._along_fibres, self.weights))
        share = self._along_fibres(mode) / np.where(total, total, 1)
        return (self.sparse * share).astype(self.sparse.dtype)

    def _along_fibres(self, mode: int) -> Array:
        shape = [1 if k == mode else size for k, size in enumerate(self.sparse.shape)]
        return self.weights[mode].reshape(shape).astype(float)


Latent = dict[int, Array] | Shares


def solve_ortrd(Y: Array, observed: Array | None, problem: Problem, options: Options) -> Solution:
    """Y is zero where it is not observed. The bounds cost nothing unless they bind."""
    solution = _solve_unbounded(Y, observed, problem, options)
    return (
        solution
        if _within_bounds(solution, problem)
        else _solve_bounded(Y, observed, problem, options)
    )


def _solve_unbounded(
    Y: Array, observed: Array | None, problem: Problem, options: Options
) -> Solution:
    norm = UnfoldingNorm(ring_unfoldings(Y.shape), problem.lam * problem.alpha)
    kinds = [_fibres(Y.shape, k, tau) for k, tau in problem.tau.items()]
    split = solve_general(Y, observed, norm, kinds, noisy=True, options=options)
    latent = Shares(split.sparse, dict(zip(problem.tau, split.multipliers, strict=True)))
    return Solution(split.convergence, split.low_rank, split.sparse, latent)


def _solve_bounded(
    Y: Array, observed: Array | None, problem: Problem, options: Options
) -> Solution:
    scale, phi, varrho = unit_scale(Y), problem.phi, problem.varrho
    norm = UnfoldingNorm(ring_unfoldings(Y.shape), problem.lam * problem.alpha / scale)
    terms = [
        [_fibres(Y.shape, k, tau / scale)]
        + [
            _fibres(Y.shape, other, varrho / scale)
            for other in range(Y.ndim)
            if varrho and other != k
        ]
        for k, tau in problem.tau.items()
    ]
    scaled = np.divide(Y, scale, dtype=float, order="C")
    step = BoundedStep(
        scaled, observed, norm, terms, phi and phi / scale, options.tol, scale * scale
    )
    convergence = solve(step, options)
    low_rank, latent = ((scale * part).astype(Y.dtype) for part in step.solution())
    return Solution(
        convergence, low_rank, latent.sum(axis=0), dict(zip(problem.tau, latent, strict=True))
    )


def _within_bounds(solution: Solution, problem: Problem) -> bool:
    if problem.phi is not None and np.abs(solution.low_rank).max() > problem.phi:
        return False
    return problem.varrho is None or all(
        np.linalg.norm(solution.latent[k], axis=other).max() <= problem.varrho
        for k in problem.tau
        for other in range(solution.sparse.ndim)
        if other != k
    )


def _fibres(shape: tuple[int, ...], mode: int, weight: float) -> Groups:
    return Groups.spanning(shape, mode, mode + 1, weight)
