"""Solvers work at unit scale, so that squares and single-precision history stay in range."""

import math

import numpy as np

from ..kernels.runtime import Array


def unit_scale(X: Array) -> float:
    """A power of two near the largest magnitude in X: dividing by it is exact."""
    return math.ldexp(0.5, math.frexp(max(float(X.max()), -float(X.min())))[1])


def working_copy(
    X: Array, scale: float, dual_sizes: list[float], tol: float
) -> tuple[Array, float]:
    """X / scale in C order, and the least penalty at which its rounding still allows `tol`.

    The state holds the dual point times the penalty, and each term of the objective limits that
    point's entries to about its own of `dual_sizes`. The copy is in single precision where the
    terms are balanced and the least penalty is an ordinary one.
    """
    single = np.divide(X, scale, out=np.empty(X.shape, np.float32), casting="same_kind")
    rounding = float(np.finfo(np.float32).eps * np.linalg.norm(single)) / X.size**0.5
    least = rounding / (tol * min(dual_sizes))
    if tol >= 1e-5 and least <= 2 and max(dual_sizes) <= 20 * min(dual_sizes):
        return single, least
    return np.divide(X, scale, dtype=float, order="C"), 0.0
