"""OR-TPCA's convex problem, on the step that suits the data."""

from dataclasses import dataclass

import numpy as np

from ..kernels.runtime import Array
from .consensus import ConsensusStep
from .driver import Convergence, Options, solve
from .misfit import Groups, Misfit
from .norms import TubalNorm
from .penalty import Penalty
from .pursuit import PursuitStep
from .scaling import unit_scale


@dataclass(frozen=True)
class Solution:
    convergence: Convergence
    low_rank: Array
    misfits: Array  # Each sample's ||E_j|| / ||X_j||.
    basis: tuple[Array, Array] | None  # L's vectors and ranks by frequency, if they came for free.


def solve_ortpca(X: Array, observed: Array | None, lam: float, options: Options) -> Solution:
    """X is (samples, rows, *tubes), and zero where it is not observed."""
    if observed is None:
        pursuit = PursuitStep(X, lam, options.tol)
        del X  # The step has its spectrum, and a caller's temporary can go.
        convergence = solve(pursuit, options)
        return Solution(convergence, pursuit.low_rank(), pursuit.misfits, pursuit.basis())

    samples, scale = Groups.spanning(X.shape, 1, X.ndim, lam), unit_scale(X)
    X = np.divide(X, scale, order="C")
    norms = samples.norms(X).ravel()
    penalty = Penalty(0.1 * (float(norms.mean()) or 1.0) / lam, X.size)
    misfit = Misfit(X, [samples], 0.0, observed)
    step = ConsensusStep(X, TubalNorm(X.shape), misfit, penalty, options.tol, scale)
    convergence, low_rank = solve(step, options), step.low_rank()
    misfits = samples.norms((X - low_rank) * observed).ravel() / np.where(norms > 0, norms, 1)
    low_rank *= scale
    return Solution(convergence, low_rank, misfits, None)
