"""Solvers work at unit scale, so that squares and single-precision history stay in range."""

import math

from ..kernels.runtime import Array


def unit_scale(X: Array) -> float:
    """One if X is near that size, or else a power of two: dividing by it is exact."""
    exponent = math.frexp(max(float(X.max()), -float(X.min())))[1]
    return 1.0 if 0 <= exponent <= 8 else math.ldexp(0.5, exponent)
