"""Solvers work at unit scale, so that squares and single-precision history stay in range."""

import math

import numpy as np

from ..kernels.runtime import Array


def unit_scale(X: Array) -> float:
    """One if X is near that size, or else a power of two: dividing by it is exact."""
    exponent = math.frexp(max(float(X.max()), -float(X.min())))[1]
    return 1.0 if 0 <= exponent <= 8 else math.ldexp(0.5, exponent)


def working_copy(
    X: Array, scale: float, dual_sizes: list[float], tol: float
) -> tuple[Array, float]:
    """X / scale in C order, and the least penalty at which its rounding still allows `tol`.

    The state holds the dual point times the penalty, and each term of the objective limits that
    point's entries to about its own of `dual_sizes`. The copy is in single precision where the
    terms are balanced and the least penalty is an ordinary one.
    """
    single = (
        X.astype(np.float32, order="C", copy=False)
        if scale == 1
        else np.divide(X, scale, out=np.empty(X.shape, np.float32), casting="same_kind")
    )
    rounding = float(np.finfo(np.float32).eps * np.linalg.norm(single)) / X.size**0.5
    least = rounding / (tol * min(dual_sizes))
    if tol >= 1e-5 and least <= 2 and max(dual_sizes) <= 20 * min(dual_sizes):
        return single, least
    return np.divide(X, scale, dtype=float, order="C"), 0.0
