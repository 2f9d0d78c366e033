"""OR-TPCA's convex problem, on the step that suits the data."""

from dataclasses import dataclass

import numpy as np

from ..kernels.runtime import Array
from .driver import Convergence, Options, solve
from .general import solve_general
from .misfit import Groups
from .norms import TubalNorm
from .pursuit import Coordinates, PursuitStep
from .scaling import unit_scale


@dataclass(frozen=True)
class Solution:
    convergence: Convergence
    misfits: Array  # Each sample's ||E_j|| / ||X_j||.
    optimum: Array | Coordinates  # L, or for complete data its factors.

    def low_rank(self) -> Array:
        if not isinstance(self.optimum, Coordinates):
            return self.optimum
        subspace, unit, coordinates, *_ = self.optimum
        return subspace.fourier.inverse(subspace.expand(coordinates), unit)


def solve_ortpca(X: Array, observed: Array | None, lam: float, options: Options) -> Solution:
    """X is (samples, rows, *tubes), and zero where it is not observed."""
    if observed is None:
        pursuit = PursuitStep(X, lam, options.tol)
        del X  # The step has its spectrum, and a caller's temporary can go.
        convergence = solve(pursuit, options)
        return Solution(convergence, pursuit.misfits, pursuit.split())

    samples = Groups.spanning(X.shape, 1, X.ndim, lam)
    split = solve_general(X, observed, TubalNorm(X.shape), [samples], noisy=False, options=options)
    scale = unit_scale(X)
    norms, errors = (
        samples.norms(np.divide(A, scale, order="C")).ravel() for A in (X, split.sparse)
    )
    return Solution(split.convergence, errors / np.where(norms > 0, norms, 1), split.low_rank)
