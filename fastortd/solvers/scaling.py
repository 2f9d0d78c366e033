"""Solvers work at unit scale, so that squares and single-precision history stay in range."""

import math

from ..kernels.runtime import Array


def unit_scale(X: Array) -> float:
    """A power of two near the largest magnitude in X: dividing by it is exact."""
    return math.ldexp(0.5, math.frexp(max(float(X.max()), -float(X.min())))[1])
