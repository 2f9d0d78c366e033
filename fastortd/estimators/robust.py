"""The whole family of convex low-rank plus outlier models."""

from collections.abc import Sequence
from math import prod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..family import LOW_RANK, OUTLIERS, Structure
from ..findings import marked, worst_first
from ..kernels.runtime import Array, threads
from ..selection import MAD_TO_DEVIATION
from ..solvers.driver import Convergence, Options
from ..solvers.general import solve_general
from ..solvers.misfit import Groups
from ..solvers.ortpca import solve_ortpca
from ..validation import (
    check_axis,
    check_choice,
    check_modes,
    check_number,
    check_per_mode,
    is_auto,
    listed,
    observed_tensor,
    unobserved_slices,
)
from .base import Decomposition, warn


class RobustDecomposition(Decomposition):
    """The convex optimum of any pairing of a low-rank norm with a kind of outlier.

    Minimises ``low_rank_weight * ||L|| + outlier_weight * (the sum of the norms of E's groups)``
    subject to ``X = L + E``. With `noise`, half of ``||X - L - E||^2`` replaces the constraint. It
    covers RPCA, Outlier Pursuit, TRPCA, HoRPCA, TT-RPCA and RTRC; see docs/models.md.

    Parameters
    ----------
    low_rank : "matrix", "tubal", "tucker", "train" or "ring"
        The nuclear norm of one unfolding; the tubal nuclear norm of X as (n1, n2, *tubes); or the
        plain sum of the nuclear norms of the mode, train or circular unfoldings.
    outliers : "entries", "fibres" or "slices"
        The groups that are either clean or corrupted as a whole.
    low_rank_weight : "auto" or float
        "auto" is 1 without noise, and follows the noise's spectral norm with it.
    outlier_weight : "auto" or float, or one float per mode for fibres
        "auto" is the low-rank weight times the method's usual ratio.
    noise : float
        The standard deviation of dense noise, in X's units. Zero means none.
    modes : None or sequence of int
        The modes of the fibres. None is all of them for "ring", and otherwise the last.
    sample_axis : int
        The axis that indexes the slices, and the rows of the "matrix" unfolding.
    tol, max_iter, n_jobs, verbose
        As for `ORTRD`.

    Attributes
    ----------
    low_rank_, sparse_ : arrays shaped like X
        L, with gaps filled, and E, which is zero at gaps. A slice with nothing observed is NaN in
        L.
    low_rank_weight_, outlier_weight_
        The weights that were used. For fibres the second has one entry per mode.
    converged_, gap_, n_iter_, history_
        How the solve went.
    """

    def __init__(
        self,
        low_rank: str = "ring",
        outliers: str = "entries",
        *,
        low_rank_weight: str | float = "auto",
        outlier_weight: str | ArrayLike = "auto",
        noise: float = 0,
        modes: Sequence[int] | None = None,
        sample_axis: int = 0,
        tol: float = 1e-4,
        max_iter: int = 2000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.low_rank = low_rank
        self.outliers = outliers
        self.low_rank_weight = low_rank_weight
        self.outlier_weight = outlier_weight
        self.noise = noise
        self.modes = modes
        self.sample_axis = sample_axis
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: None = None, mask: ArrayLike | None = None) -> Self:
        """Decompose X. NaN, masked entries and ``mask == False`` are missing; y is ignored."""
        options = self._solver_options()
        check_choice("low_rank", self.low_rank, LOW_RANK)
        check_choice("outliers", self.outliers, OUTLIERS)
        check_number("noise", self.noise, zero=True)
        X, observed = observed_tensor(*self._whole(X, mask).read(), self._min_order)
        structure = Structure(
            self.low_rank, X.shape, check_axis("sample_axis", self.sample_axis, X.ndim)
        )
        self._choose_weights(structure, 1.0 if observed is None else float(observed.mean()))
        with threads(self.n_jobs):
            convergence, self.low_rank_, self.sparse_ = self._solve(X, observed, structure, options)
        self._report(convergence)
        self._warn_if_degenerate(X)
        for mode in range(X.ndim):
            if (blank := unobserved_slices(observed, mode)).size:
                np.moveaxis(self.low_rank_, mode, 0)[blank] = np.nan
                warn(
                    f"Along axis {mode}, low_rank_ is NaN at {listed(blank)}: nothing is observed."
                )
        return self

    def findings(self) -> Array:
        """The groups whose part of ``sparse_`` stands out, as in `ORTRD.findings`.

        On real data the optimum leaves a little nearly everywhere. So a group's score is the median
        size of its entries over the robust deviation of all, and it is listed above 3 (entries: 5).
        """
        check_is_fitted(self)
        sizes, order = np.abs(self.sparse_), self.sparse_.ndim
        least = max(self.noise, 10 * self.tol * np.nanmean(np.abs(self.low_rank_)), 1e-30)
        sizes /= max(MAD_TO_DEVIATION * np.median(sizes), least)
        if self.outliers == "entries":
            return worst_first([marked("entry", [], sizes > 5, sizes)])
        others = [k for k in range(order) if k != self.sample_axis % order]
        spans = [others] if self.outliers == "slices" else [[k] for k in self._modes(order)]
        scores = (np.median(sizes, axis=along) for along in spans)
        return worst_first(
            marked(self.outliers[:-1], along, score > 3, score)
            for along, score in zip(spans, scores, strict=True)
        )

    def _memory(self, shape: tuple[int, ...], itemsize: int) -> float:
        terms = Structure(self.low_rank, shape, 0).norm(1.0, 0).copies
        return 8.0 * prod(shape) * (5.5 + 1.5 * terms)

    def _modes(self, order: int) -> list[int]:
        usual = None if self.low_rank == "ring" else [-1]
        return check_modes(usual if self.modes is None else self.modes, order)

    def _choose_weights(self, structure: Structure, share: float) -> None:
        check_number("low_rank_weight", self.low_rank_weight, "auto")
        default = self.noise * structure.weight_for_noise(share) or 1.0
        self.low_rank_weight_ = (
            default if is_auto(self.low_rank_weight) else float(self.low_rank_weight)
        )
        order, given = len(structure.shape), self.outlier_weight
        if self.outliers == "fibres":
            usual = [
                self.low_rank_weight_ * structure.outlier_weight((k,), share) for k in range(order)
            ]
            self.outlier_weight_: Array | float = check_per_mode(
                "outlier_weight", usual if is_auto(given) else given, order
            )
        else:
            check_number("outlier_weight", given, "auto")
            group = tuple(
                k for k in range(order) if k != structure.axis and self.outliers == "slices"
            )
            ratio = structure.outlier_weight(group, share)
            self.outlier_weight_ = (
                self.low_rank_weight_ * ratio if is_auto(given) else float(np.asarray(given))
            )

    def _solve(
        self, X: Array, observed: Array | None, structure: Structure, options: Options
    ) -> tuple[Convergence, Array, Array]:
        first = structure.axis if self.outliers == "slices" else 0
        tubal_slices = self.low_rank == "tubal" and self.outliers == "slices"
        is_ortpca = tubal_slices and self.noise == 0 and self.low_rank_weight_ == 1
        if is_ortpca and observed is None and first < 2:  # It has a faster step of its own.
            solution = solve_ortpca(
                X.swapaxes(0, first), None, float(self.outlier_weight_), options
            )
            low_rank = solution.low_rank().swapaxes(0, first)
            return solution.convergence, low_rank, X - low_rank

        # The kernels need each slice in one piece, so its axis goes first.
        there, back = (np.roll(range(X.ndim), shift) for shift in (-first, first))
        Y = np.ascontiguousarray(X.transpose(there))
        observed = None if observed is None else np.ascontiguousarray(observed.transpose(there))
        norm = structure.norm(self.low_rank_weight_, first)
        split = solve_general(Y, observed, norm, self._groups(Y.shape), self.noise > 0, options)
        return split.convergence, split.low_rank.transpose(back), split.sparse.transpose(back)

    def _groups(self, shape: tuple[int, ...]) -> list[Groups]:
        weights = np.broadcast_to(self.outlier_weight_, len(shape))
        if self.outliers != "fibres":
            first, stop = (1, len(shape)) if self.outliers == "slices" else (0, 0)
            return [Groups.spanning(shape, first, stop, weights[0])]
        return [Groups.spanning(shape, k, k + 1, weights[k]) for k in self._modes(len(shape))]

    def _warn_if_degenerate(self, X: Array) -> None:
        size = np.abs(X).mean()
        if np.abs(self.low_rank_).mean() < 1e-3 * size:
            warn("The low-rank part is zero. Raise outlier_weight or lower low_rank_weight.")
        elif (
            not (self.noise or is_auto(self.outlier_weight))
            and np.abs(self.sparse_).mean() < 1e-4 * size
        ):
            warn("The low-rank part is the whole input. Lower outlier_weight to separate outliers.")
