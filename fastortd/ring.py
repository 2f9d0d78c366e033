"""Tensor-ring algebra and the two norms of ORTRD (Qiu et al., 2024).

Modes count from 0. float32 stays float32, and inputs are never written to.
"""

from collections.abc import Sequence
from math import prod
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .cores import cores_to_tensor, fit_cores
from .kernels.folding import rotate
from .kernels.runtime import Array
from .kernels.shrinkage import group_norms, shrink_groups
from .solvers.misfit import Groups, Misfit
from .solvers.norms import UnfoldingNorm
from .solvers.scaling import unit_scale
from .unfoldings import ring_unfoldings
from .validation import (
    check_axis,
    check_modes,
    check_number,
    check_per_mode,
    check_ring_weights,
    finite_array,
    real_array,
)

__all__ = [
    "cores_to_tensor",
    "fit_cores",
    "fold",
    "group_norm",
    "nuclear_norm",
    "shrink_fibres",
    "unfold",
]


def unfold(X: ArrayLike, k: int) -> Array:
    """The circular unfolding X_<k>.

    Its columns run over the ceil(order / 2) modes from k on, cyclically, and its rows over the
    modes that follow those; both in C order. It is a view of X where a view will do.
    """
    X = real_array(X, "X", min_order=2)
    lead, rows, transposed = _layout(X.shape, k)
    if not X.flags.c_contiguous:
        first = k + (X.ndim + 1) // 2
        return X.transpose([(first + i) % X.ndim for i in range(X.ndim)]).reshape(rows, -1)
    if transposed:
        return X.reshape(-1, rows).T
    return rotate(X, lead).reshape(rows, -1)


def fold(M: ArrayLike, k: int, shape: Sequence[int]) -> Array:
    """The tensor of this shape whose unfolding k is M; a view of M where a view will do."""
    M, shape = real_array(M, "M", min_order=2), tuple(shape)
    lead, rows, transposed = _layout(shape, k)
    if M.shape != (rows, prod(shape) // rows):
        raise ValueError(
            f"Unfolding {k} of {shape} is {rows} x {prod(shape) // rows}, not {M.shape}"
        )
    if transposed and M.flags.f_contiguous:
        return M.T.reshape(shape)
    return rotate(np.ascontiguousarray(M), M.size // lead).reshape(shape)


def nuclear_norm(X: ArrayLike, alpha: ArrayLike | None = None) -> float:
    """``sum_k alpha_k ||X_<k>||_*``, by default with every alpha_k at 1 / order."""
    X = finite_array(X, "X", min_order=2)
    norm = UnfoldingNorm(ring_unfoldings(X.shape), check_ring_weights(alpha, X.ndim))
    scale = unit_scale(X)
    return scale * norm.value(np.divide(X, scale, order="C").reshape(-1), accuracy=0.0)


def shrink_fibres(X: ArrayLike, tau: ArrayLike, modes: Sequence[int] | None = None) -> Array:
    """The minimiser of ``group_norm(S, tau, modes) + ||S - X||_F^2 / 2``.

    It is X less its projection on the tensors whose mode-k fibres are no longer than tau_k. With
    one mode, that shortens each fibre by tau.
    """
    X = finite_array(X, "X", min_order=1)
    limits, chosen = check_per_mode("tau", tau, X.ndim), check_modes(modes, X.ndim)
    if len(chosen) == 1:
        fibres, result = _fibres(X, chosen[0]), np.empty(X.shape, X.dtype, _order(X))
        shrink_groups(fibres, limits[chosen[0]], _fibres(result, chosen[0]))
        return result
    scale = unit_scale(X)
    excess, kinds = _flat(X, scale), _fibre_kinds(X, limits / scale, chosen)
    misfit, point = Misfit(excess, kinds, 1.0, None), np.empty_like(excess)
    outliers = np.zeros_like(excess)
    for _ in range(10_000):
        misfit.proximal(excess, excess, 0.0, 3, point)
        outliers, before = misfit.outliers(excess), outliers
        if np.abs(outliers - before).max() <= 1e-4 * np.finfo(X.dtype).eps ** 0.5:
            break
    return np.multiply(outliers, scale, dtype=X.dtype).reshape(X.shape)


def group_norm(
    S: ArrayLike, beta: ArrayLike = 1.0, modes: Sequence[int] | None = None, tol: float = 1e-6
) -> float:
    """The multi-mode group norm, to a relative accuracy of `tol` (the paper's Definition 4).

    It is the least ``sum_k beta_k * (the sum of the norms of S_k's mode-k fibres)`` over all ways
    of writing S as a sum of one S_k for each of `modes`.
    """
    check_number("tol", tol, below=1)
    S = finite_array(S, "S", min_order=1)
    weights, chosen = check_per_mode("beta", beta, S.ndim), check_modes(modes, S.ndim)
    if len(chosen) == 1:
        return float(weights[chosen[0]] * group_norms(_fibres(S, chosen[0])).sum())
    scale, kinds = unit_scale(S), _fibre_kinds(S, weights, chosen)
    S = _flat(S, scale)
    # The method of multipliers on the dual: the largest <W, S> with W's fibres no longer than beta.
    misfit, W, point = Misfit(S, kinds, 0.0, None), np.zeros_like(S), np.empty_like(S)
    first, step = kinds[0], float(np.abs(S).max() / max(kind.weight for kind in kinds)) or 1.0
    for iteration in range(100_000):
        excess = S + step * W
        misfit.proximal(excess, excess, step, 2, point)
        W = point / step
        upper = misfit.value(excess) + first.weight * first.norms(S - misfit.outliers(excess)).sum()
        feasible = W.copy()
        misfit.make_feasible(feasible)
        if upper - np.dot(feasible, S) <= tol * upper:
            break
        step *= 0.7 if iteration < 8 else 1
    return float(upper * scale)


def _fibre_kinds(X: Array, weights: Array, modes: list[int]) -> list[Groups]:
    return [Groups.spanning(X.shape, k, k + 1, weights[k]) for k in modes]


def _order(X: Array) -> Literal["C", "F"]:
    return "F" if np.isfortran(X) else "C"


def _fibres(X: Array, mode: int) -> Array:
    """X as the kernels' (before, length, after), without a copy if it is contiguous."""
    X, mode = (X.T, X.ndim - 1 - mode) if np.isfortran(X) else (np.ascontiguousarray(X), mode)
    return X.reshape(Groups.spanning(X.shape, mode, mode + 1, 1.0).shape)


def _flat(X: Array, scale: float) -> Array:
    return np.divide(X, scale, dtype=float, order="C").reshape(-1)


def _layout(shape: tuple[int, ...], k: int) -> tuple[int, int, bool]:
    """The rotation that gives unfolding k, its height, and whether it is a transposed view."""
    order, k = len(shape), check_axis("k", k, len(shape))
    first = (k + (order + 1) // 2) % order
    return prod(shape[:first]), prod((shape * 2)[first : first + order // 2]), k == 0
