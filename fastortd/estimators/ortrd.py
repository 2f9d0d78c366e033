"""Multi-mode outlier-robust tensor ring decomposition."""

from collections.abc import Sequence
from math import prod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..cleaning.defects import on_fibres, threshold
from ..cleaning.pipeline import Cleaned, clean, solve_as_given
from ..cleaning.sampling import size_quantile
from ..cleaning.settings import Settings
from ..cores import fit_cores
from ..findings import marked, table, worst_first
from ..kernels.runtime import Array, threads
from ..solvers.ortrd import Latent, Shares
from ..unfoldings import ring_unfoldings
from ..validation import (
    check_axis,
    check_flag,
    check_modes,
    check_noise,
    check_number,
    check_per_mode,
    check_ring_weights,
    is_auto,
    listed,
    observed_tensor,
)
from .base import Decomposition, warn


class ORTRD(Decomposition):
    """Clean a tensor of order three or more of noise, gaps, and bad fibres in any of its modes.

    Solves Eq. 5 of Qiu et al., "Towards Multi-Mode Outlier Robust Tensor Ring Decomposition"
    (AAAI 2024)::

        min ||Y - T - sum_k S_k||^2 / 2 + lam * sum_k alpha_k ||T_<k>||_*
            + sum_k tau_k * (the sum of the norms of S_k's mode-k fibres)

    By default the data is centred and whitened first, and afterwards the defects are detected and
    the clean tensor is refitted without them.

    Parameters
    ----------
    lam : "auto" or float
        The weight of the low-rank term.
    tau : "auto", float, or one float per mode
        The weight of the outliers: the paper's tau * beta_k.
    modes : None or sequence of int
        The modes whose fibres may be outliers. None allows all.
    noise : "auto", float or array
        The noise's standard deviation, in X's units. An array broadcasts to X.
    alpha : None or one float per mode
        The weights of the circular unfoldings. None is 1 / order each.
    phi : None or float
        A bound on ``abs(T)``.
    varrho : None or float
        A bound on the norm of every mode-l fibre of S_k, for l other than k.
    refine : bool
        False returns the convex optimum of the data as given.
    false_alarm : float
        The most that a clean fibre, or a clean entry, risks being flagged under Gaussian noise.
    tol : float
        The convex solve stops at this relative duality gap, (primal - dual) / primal.
    max_iter : int
        It also stops, with a warning, after this many iterations.
    n_jobs : int or None
        The number of threads. None and -1 use every core.
    verbose : bool
        Show a progress bar with the gap.

    Attributes
    ----------
    low_rank_ : array shaped like X
        The best estimate of the clean tensor, or the convex optimum's T. Gaps are filled. A bad
        slice that cannot be filled is NaN, with a warning.
    sparse_ : array shaped like X
        ``X - low_rank_`` on what is flagged, or the sum of the optimum's S_k. Zero at gaps.
    repaired_ : array shaped like X
        X with only its flagged and missing entries replaced from ``low_rank_``.
    outliers_ : list of bool arrays
        ``outliers_[k]`` marks the bad mode-k fibres; it has X's shape without axis k.
    scores_ : list of arrays
        Each fibre's standardised residual. Those above ``threshold_`` are outliers.
    hot_entries_ : bool array shaped like X
        Isolated bad entries.
    bad_slices_ : list of int arrays
        For each mode, the slices that are dead, saturated, stuck or never observed.
    flagged_ : bool array shaped like X
        The observed entries that are hot, or on a bad fibre or slice.
    noise_ : float or array
        The noise's deviation. Where it differs along a mode, an array that broadcasts to X.
    lam_, tau_
        The penalties of the convex solve. ``tau_`` has one entry per mode.
    converged_, gap_, n_iter_, history_
        How the convex solve went. ``history_`` has the fields "primal", "dual" and "gap".
    """

    _min_order = 3

    def __init__(
        self,
        lam: str | float = "auto",
        tau: str | ArrayLike = "auto",
        *,
        modes: Sequence[int] | None = None,
        noise: str | ArrayLike = "auto",
        alpha: ArrayLike | None = None,
        phi: float | None = None,
        varrho: float | None = None,
        refine: bool = True,
        false_alarm: float = 1e-5,
        tol: float = 1e-4,
        max_iter: int = 2000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.tau = tau
        self.modes = modes
        self.noise = noise
        self.alpha = alpha
        self.phi = phi
        self.varrho = varrho
        self.refine = refine
        self.false_alarm = false_alarm
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: None = None, mask: ArrayLike | None = None) -> Self:
        """Decompose X. NaN, masked entries and ``mask == False`` are missing; y is ignored."""
        options = self._solver_options()
        X, observed = observed_tensor(*self._whole(X, mask).read(), self._min_order)
        settings = self._settings(X.shape)
        with threads(self.n_jobs):
            if self.refine:
                cleaned, solution = clean(X, observed, settings, options), None
            else:
                cleaned, solution = solve_as_given(X, observed, settings, options)
        self._expose(cleaned, X, observed)
        if solution is None:
            self.sparse_ = np.zeros(X.shape, X.dtype)
            removed = X[self.flagged_] - self.low_rank_[self.flagged_]
            self.sparse_[self.flagged_] = np.nan_to_num(removed)
            self._latent: Latent = Shares(self.sparse_, dict(enumerate(self.outliers_)))
        else:
            self.sparse_, self._latent = solution.sparse, solution.latent
        self._report(cleaned.convex.convergence)
        self._warn_if_degenerate(cleaned)
        return self

    def findings(self) -> Array:
        """What is flagged, worst first, as records of "kind", "index" and "score".

        The kinds are "slice", "fibre" and "entry". An index is -1 along the axes that a finding
        spans. Bad slices score infinity.
        """
        check_is_fitted(self)
        order, hot = self.sparse_.ndim, np.nonzero(self.hot_entries_)
        sizes = np.abs(self.sparse_[hot]) / np.broadcast_to(self.noise_, self.sparse_.shape)[
            hot
        ].clip(1e-300)
        tables = [table("entry", order, range(order), np.transpose(hot), sizes)]
        for k in range(order):
            tables.append(table("slice", order, [k], self.bad_slices_[k][:, None], np.inf))
            tables.append(marked("fibre", [k], self.outliers_[k], self.scores_[k]))
        return worst_first(tables)

    def latent(self, mode: int) -> Array:
        """S_k: the part of ``sparse_`` that the fibres of one mode account for."""
        check_is_fitted(self)
        mode = check_axis("mode", mode, self.sparse_.ndim)
        return self._latent[mode] if mode in self._latent else np.zeros_like(self.sparse_)

    def to_tensor_ring(self, rank: int | Sequence[int] | None = None) -> list[Array]:
        """Cores (r_k, d_k, r_k+1) of ``low_rank_``, as ``tensorly.tr_tensor.TRTensor`` takes them.

        `rank` is one number or one per core. None finds small ranks that lose about half of
        the noise's size. See `fastortd.ring.fit_cores`.
        """
        check_is_fitted(self)
        if np.isnan(self.low_rank_).any():
            raise ValueError("low_rank_ has NaN slices; drop them and use fastortd.ring.fit_cores")
        size = size_quantile(self.low_rank_, None, 0.7) or np.inf  # About its root mean square.
        tol = float(np.clip(0.5 * np.nanmean(self.noise_) / size, 1e-6, 0.5))
        with threads(self.n_jobs):
            return fit_cores(self.low_rank_, rank, tol)

    def _memory(self, shape: tuple[int, ...], itemsize: int) -> float:
        return 8.0 * prod(shape) * max(2 * len(set(ring_unfoldings(shape))), 6)

    def _expose(self, cleaned: Cleaned, X: Array, observed: Array | None) -> None:
        self.lam_, self.tau_ = cleaned.convex.lam, cleaned.convex.tau
        self.noise_ = cleaned.noise if cleaned.noise.size > 1 else float(cleaned.noise.item())
        self.low_rank_, self.scores_ = cleaned.low_rank, cleaned.scores
        self.outliers_, self.threshold_ = cleaned.fibres, threshold(self.false_alarm)
        self.hot_entries_, self.bad_slices_ = cleaned.hot_entries, cleaned.bad_slices
        self.flagged_ = self.hot_entries_ | on_fibres(dict(enumerate(self.outliers_)), X.shape)
        for mode, indices in enumerate(self.bad_slices_):
            np.moveaxis(self.flagged_, mode, 0)[indices] = True
        replaced = self.flagged_
        if observed is not None:
            self.flagged_, replaced = replaced & observed, replaced | ~observed
        self.repaired_ = np.where(replaced, self.low_rank_, X)

    def _warn_if_degenerate(self, cleaned: Cleaned) -> None:
        reason = "their neighbours are no guide" if self.refine else "refine=False cannot fill them"
        for mode, indices in cleaned.lost_slices.items():
            warn(
                f"Along axis {mode}, low_rank_ is NaN at {listed(indices)}: "
                f"these slices hold no usable data, and {reason}."
            )
        outcome = f"At lam={self.lam_:.3g} the convex low-rank part is"
        all_defaults = self.refine and is_auto(self.lam) and is_auto(self.tau)
        if not is_auto(self.lam) and cleaned.convex.residual_share < 1e-5:
            warn(f"{outcome} the whole input. Raise lam.")
        elif not all_defaults and cleaned.convex.low_rank_share < 1e-3:
            warn(f"{outcome} zero. Lower lam or raise tau.")

    def _settings(self, shape: tuple[int, ...]) -> Settings:
        check_number("lam", self.lam, "auto")
        check_number("phi", self.phi, None)
        check_number("varrho", self.varrho, None)
        check_number("false_alarm", self.false_alarm, below=1)
        check_flag("refine", self.refine)
        return Settings(
            lam=None if self.lam == "auto" else float(self.lam),
            tau=None if is_auto(self.tau) else check_per_mode("tau", self.tau, len(shape)),
            alpha=check_ring_weights(self.alpha, len(shape)),
            modes=check_modes(self.modes, len(shape)),
            noise=check_noise(self.noise, shape),
            phi=self.phi,
            varrho=self.varrho,
            false_alarm=self.false_alarm,
        )
