"""A drop-in for TensorLy 0.10's ``robust_pca``: the same arguments give the same iterates."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .kernels.multipliers import BLOCK, update_entries
from .kernels.runtime import Array, threads
from .kernels.thresholding import decompose, reweight
from .unfoldings import mode_unfoldings
from .validation import check_number, real_array

__all__ = ["accelerated_tensorly", "patch_tensorly", "robust_pca", "unpatch_tensorly"]

_HOMES = "tensorly.decomposition", "tensorly.decomposition.robust_decomposition"
_ONE_CACHE = 2**16  # Entries so few that passing them between cores costs more than it saves.
_originals: dict[Any, Callable[..., Any]] = {}


def robust_pca(
    X: ArrayLike,
    mask: ArrayLike | None = None,
    tol: float = 1e-6,
    reg_E: float = 1.0,
    reg_J: float = 1.0,
    mu_init: float = 1e-4,
    mu_max: float = 1e10,
    learning_rate: float = 1.1,
    n_iter_max: int = 100,
    return_errors: bool = False,
    verbose: int = 1,
) -> tuple[Array, Array] | tuple[Array, Array, list[float]]:
    """Split X into D + E, minimising ``reg_J * sum_k ||D_(k)||_* + reg_E * ||mask * E||_1``.

    It runs ADMM with a penalty that grows from `mu_init` by `learning_rate` up to `mu_max`, for
    `n_iter_max` iterations or until both constraints hold to the absolute tolerance `tol`. As in
    TensorLy, running out of iterations is silent, and the result need not be the optimum;
    ``RobustDecomposition("tucker")`` solves the same model to a duality gap.

    `mask` is 1 where X is observed and 0 where it is missing, or any weights, and broadcasts to X.
    NaN under a zero counts as zero. Returns (D, E), and with `return_errors` also the norm of
    X - D - E after each iteration.
    """
    X, weights = _checked(X, mask)
    for name, value in ("mu_init", mu_init), ("mu_max", mu_max), ("learning_rate", learning_rate):
        check_number(name, value)
    for name, value in ("reg_E", reg_E), ("reg_J", reg_J):
        check_number(name, value, zero=True)

    def iterate(margin: float) -> tuple[Array, Array, list[float]] | None:
        """None if the residual fell from `margin` times the tolerance to below it in one step."""
        modes, flat = _Modes(X), X.reshape(-1)
        D, E, U = (np.zeros(X.size, X.dtype) for _ in range(3))
        mu, errors = float(mu_init), [float(np.linalg.norm(flat))]
        for iteration in range(n_iter_max):
            next_mu = float(min(mu * learning_rate, mu_max))
            modes.clip(reg_J / mu, in_place=errors[-1] / margin > tol)
            energies = np.empty((-(-X.size // BLOCK), 1 + len(modes.counts)))
            stacks = modes.counts, modes.clipped, modes.tensors
            update_entries(flat, weights, reg_E / mu, mu / next_mu, D, E, U, *stacks, energies)
            (error, *distances), mu = np.sqrt(energies.sum(axis=0)), next_mu
            errors.append(error)
            if iteration > 1 and error <= tol:
                distance = np.linalg.norm(D) if modes.are_zero else np.max(distances)
                if np.isnan(distance) and margin < np.inf:
                    return None
                if distance <= tol:
                    if verbose:
                        print(f"\nConverged in {iteration} iterations")
                    break
        return D.reshape(X.shape), E.reshape(X.shape), errors[1:]

    with threads(1 if X.size < _ONE_CACHE else None):
        found = iterate(margin=100) or iterate(margin=np.inf)
    assert found is not None
    return found if return_errors else found[:2]


def patch_tensorly() -> None:
    """Make ``tensorly.decomposition.robust_pca`` run this one whenever its backend is NumPy.

    A name that was imported from there before this call still refers to TensorLy's own.
    """
    tensorly = import_module("tensorly")
    if _originals:
        return
    _originals.update({home: home.robust_pca for home in map(import_module, _HOMES)})
    original = tensorly.decomposition.robust_pca

    @wraps(original)
    def dispatch(*arguments: Any, **options: Any) -> Any:
        ours = _originals and tensorly.get_backend() == "numpy"
        return (robust_pca if ours else original)(*arguments, **options)

    for home in _originals:
        home.robust_pca = dispatch


def unpatch_tensorly() -> None:
    """Undo `patch_tensorly`."""
    while _originals:
        home, original = _originals.popitem()
        home.robust_pca = original


@contextmanager
def accelerated_tensorly() -> Iterator[None]:
    """`patch_tensorly` for the length of a ``with`` block."""
    was_patched = bool(_originals)
    patch_tensorly()
    try:
        yield
    finally:
        if not was_patched:
            unpatch_tensorly()


class _Modes:
    """Each mode's tensor to threshold: D plus that mode's multiplier over mu.

    Modes that stay equal share one: a matrix's two, and all of them until something survives.
    """

    def __init__(self, X: Array) -> None:
        self._modes = Counter(sorted(mode_unfoldings(X.shape), reverse=True))
        self._accuracy = max(3e-9, float(np.finfo(X.dtype).eps)) * float(np.linalg.norm(X))
        self.counts, self.are_zero = np.array([X.ndim]), True  # Once thresholded.
        self.tensors = self.clipped = np.zeros((1, X.size), X.dtype)

    def clip(self, threshold: float, in_place: bool) -> None:
        """Find what thresholding removes from each tensor's unfolding.

        In place, that spares a third of the memory traffic but loses what the stopping rule needs.
        """
        if self.are_zero:
            if np.linalg.norm(self.tensors) <= threshold:
                return
            self.counts, self.are_zero = np.array(list(self._modes.values())), False
            self.tensors = self.clipped = np.tile(self.tensors, (len(self.counts), 1))
        if self.clipped is self.tensors and not in_place:
            self.clipped = np.empty_like(self.tensors)
        spectra = decompose(self.tensors, threshold, self._accuracy, list(self._modes))
        shares = spectra.clipped(np.full(len(self.counts), threshold))
        reweight(self.tensors, spectra, shares, self.clipped, rest=1.0)


def _checked(X: ArrayLike, mask: ArrayLike | None) -> tuple[Array, Array]:
    """X in C order, and flat weights for its entries, which are empty without a mask."""
    X = np.asarray(X)
    if X.dtype.kind == "c":
        real_array(X.real, "X", min_order=1)
        X = X.astype(np.complex64 if X.itemsize == 8 else complex, copy=False)
    else:
        X = real_array(X, "X", min_order=1)
    weights = np.empty(0, X.real.dtype)
    if mask is not None:
        given = real_array(mask, "mask", min_order=0)
        if not np.all(given >= 0):
            raise ValueError("mask must hold non-negative weights")
        try:
            weights = np.broadcast_to(given, X.shape).astype(X.real.dtype, order="C").reshape(-1)
        except ValueError:
            raise ValueError(f"mask has shape {given.shape}, but X has shape {X.shape}") from None
        X = np.where((given == 0) & ~np.isfinite(X), 0, X)
    if not np.isfinite(X).all():
        raise ValueError("X contains NaN or infinity outside the mask's zeros")
    return np.require(X, requirements=["C", "W"]), weights
