"""Outlier-robust tensor PCA."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..collection.refit import Detector, convex_detector, fit_model, refit_detector
from ..collection.samples import Normalisation, Samples
from ..fourier import Fourier
from ..kernels.runtime import Array, threads
from ..selection import rounding_error, sample_weight
from ..solvers.driver import Options
from ..solvers.ortpca import solve_ortpca
from ..solvers.scaling import unit_scale
from ..subspace import PrincipalAxes, Subspace
from ..validation import (
    check_axis,
    check_count,
    check_flag,
    check_number,
    finite_array,
    listed,
    observed_tensor,
    unobserved_slices,
)
from .base import Decomposition, warn


class ORTPCA(OutlierMixin, TransformerMixin, Decomposition):
    """Find the outlying samples of a collection, and the low-rank structure of the rest.

    Solves ``min ||L||_tnn + lam * sum_j ||E_j||_F`` subject to ``X = L + E`` (Zhou and Feng,
    "Outlier-Robust Tensor PCA", CVPR 2017), then refits the subspace on the inliers. Of the axes
    other than the samples', the first holds the rows and the rest are Fourier transformed. A matrix
    gives Outlier Pursuit.

    Parameters
    ----------
    lam : "auto", "paper" or float
        The weight of the outliers; a larger one leaves fewer. "paper" is 1 / sqrt(ln n).
    sample_axis : int
        The axis that indexes the samples. The paper's layout has 1.
    rank : "auto" or int
        The tubal rank of the refitted subspace. "auto" keeps what stands above the noise.
    refine : bool
        False returns the convex optimum of the data as given.
    false_alarm : "auto" or float
        The chance that a clean sample is flagged. "auto" is 0.001 over the number of samples.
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
        Each sample's projection on the subspace, or the convex optimum's L. Gaps are filled.
    sparse_ : array shaped like X
        ``X - low_rank_`` on the outliers, or the optimum's E. It is zero at missing entries.
    outliers_ : bool array (n,)
        Equal to ``predict(X) == -1``.
    scores_ : array (n,)
        Higher is more outlying, in robust standard deviations.
    threshold_ : float
        Samples that score above it are outliers. ``offset_`` is its negative.
    rank_ : int
        The tubal rank of ``low_rank_``.
    components_ : array (rows, rank_, *tubes)
        A basis U of the subspace: U * U^T projects on it.
    lam_ : float
        The weight that was used.
    converged_, gap_, n_iter_, history_
        How the convex solve went. ``history_`` has the fields "primal", "dual" and "gap".
    """

    def __init__(
        self,
        lam: str | float = "auto",
        *,
        sample_axis: int = 0,
        rank: str | int = "auto",
        refine: bool = True,
        false_alarm: str | float = "auto",
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.sample_axis = sample_axis
        self.rank = rank
        self.refine = refine
        self.false_alarm = false_alarm
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: None = None, mask: ArrayLike | None = None) -> Self:
        """Decompose X. NaN, masked entries and ``mask == False`` are missing; y is ignored."""
        options = self._solver_options()
        X, observed, axis = self._collection(X, mask)
        self._check_options(X, observed)
        self._axis, self._sample_shape, self.n_features_in_ = axis, X.shape[1:], X[0].size
        self._fourier, self._scale = Fourier(X.shape[2:]), unit_scale(X)
        self.lam_ = sample_weight(self.lam, *X.shape[:2])
        with threads(self.n_jobs):
            fit = self._fit_refined if self.refine else self._fit_convex
            low_rank, sparse = fit(X, observed, options)
            self.components_, self.rank_ = self._model.subspace.basis(), self._model.subspace.rank
        if observed is not None:
            sparse *= observed
        self.low_rank_, self.sparse_ = np.moveaxis(low_rank, 0, axis), np.moveaxis(sparse, 0, axis)
        return self

    def transform(self, X: ArrayLike, mask: ArrayLike | None = None) -> Array:
        """Each sample's coefficients on ``components_``, a (rank_, *tubes) array made one row."""
        with threads(self.n_jobs):
            samples = self._new_samples(X, mask)
            coordinates = self._model.project(samples).coordinates
            coefficients = self._model.subspace.coefficients(coordinates, self._scale)
        return coefficients.reshape(len(coefficients), self.rank_ * self._fourier.length)

    def inverse_transform(self, codes: ArrayLike) -> Array:
        """The samples that the rows of `codes` stand for, laid out like the fitted X."""
        check_is_fitted(self)
        width = self.rank_ * self._fourier.length
        codes = finite_array(codes, "codes", min_order=2) if width else np.asarray(codes)
        if codes.shape[1:] != (width,):
            raise ValueError(f"codes must have shape (samples, {width}), not {codes.shape}")
        with threads(self.n_jobs):
            coefficients = codes.reshape(len(codes), self.rank_, *self._fourier.tubes)
            return np.moveaxis(self._model.subspace.combine(coefficients), 0, self._axis)

    def score_samples(self, X: ArrayLike, mask: ArrayLike | None = None) -> Array:
        """The negated outlier scores: lower is more outlying, as in scikit-learn."""
        with threads(self.n_jobs):
            samples = self._new_samples(X, mask)
            return -self._detector.score(samples)

    def decision_function(self, X: ArrayLike, mask: ArrayLike | None = None) -> Array:
        """Negative for outliers."""
        return self.score_samples(X, mask) - self.offset_

    def predict(self, X: ArrayLike, mask: ArrayLike | None = None) -> Array:
        """-1 for outliers and 1 for inliers."""
        return np.where(self.decision_function(X, mask) < 0, -1, 1)

    def fit_predict(self, X: ArrayLike, y: None = None, mask: ArrayLike | None = None) -> Array:
        return np.where(self.fit(X, mask=mask).outliers_, -1, 1)

    def fit_transform(self, X: ArrayLike, y: None = None, mask: ArrayLike | None = None) -> Array:
        return self.fit(X, mask=mask).transform(X, mask)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit_convex(
        self, X: Array, observed: Array | None, options: Options
    ) -> tuple[Array, Array]:
        solution = solve_ortpca(X, observed, self.lam_, options)
        self._report(solution.convergence)
        low_rank = solution.low_rank
        if solution.basis is None:
            axes = PrincipalAxes(self._fourier, self._fourier.forward(low_rank, 1 / self._scale))
            size = np.linalg.norm(X / self._scale) * self._fourier.length**0.5
            subspace = axes.leading(axes.values > rounding_error(X.dtype) * size)
        else:
            subspace = Subspace(self._fourier, *solution.basis)
        # Clean low-rank data is rightly all L, which the default lam should not be blamed for.
        if self.lam != "auto" or subspace.rank in (0, min(X.shape[:2])):
            self._warn_if_degenerate(solution.misfits, X)
        filled = X if observed is None else np.where(observed, X, low_rank)
        samples = self._samples(filled, observed)
        self._label(convex_detector(samples, subspace, solution.misfits, options.tol), X, observed)
        self._model = self._detector.model
        return low_rank, X - low_rank

    def _fit_refined(
        self, X: Array, observed: Array | None, options: Options
    ) -> tuple[Array, Array]:
        filled, misfits = self._solve_normalised(X, observed, options)
        samples = self._samples(filled, observed)
        rank = None if self.rank == "auto" else int(self.rank)
        self._label(refit_detector(samples, misfits, options.tol, rank), X, observed)
        inliers = self.scores_ <= max(self.threshold_, self.scores_.min())
        self._model = fit_model(samples, samples.distinct(inliers), rank)
        subspace, coordinates = self._model.subspace, self._model.project(samples).coordinates
        del samples
        if subspace.rank == 0 and X.any():
            warn(
                "The low-rank part is zero: nothing in X stands above its noise. "
                "Pass rank= to force one."
            )
        low_rank = self._fourier.inverse(subspace.expand(coordinates), self._scale)
        sparse = np.zeros(X.shape, X.dtype)
        sparse[self.outliers_] = X[self.outliers_] - low_rank[self.outliers_]
        return low_rank, sparse

    def _solve_normalised(
        self, X: Array, observed: Array | None, options: Options
    ) -> tuple[Array, Array]:
        """X with its gaps filled by the convex solve, and each sample's relative misfit."""
        normalisation = Normalisation(self._scale)
        solution = solve_ortpca(normalisation.apply(X, observed), observed, self.lam_, options)
        self._report(solution.convergence)
        if self.lam != "auto":
            self._warn_if_degenerate(solution.misfits, X)
        if observed is not None:
            X = np.where(observed, X, normalisation.undo(solution.low_rank))
        return X, solution.misfits

    def _label(self, detector: Detector, X: Array, observed: Array | None) -> None:
        self._detector = detector
        self.scores_ = detector.scorer.scores
        if observed is not None:  # Gaps are filled afresh, exactly as `predict` fills them.
            self.scores_ = detector.score(self._samples(X, observed))
        false_alarm = None if self.false_alarm == "auto" else float(self.false_alarm)
        self.threshold_ = detector.scorer.threshold(false_alarm)
        self.outliers_, self.offset_ = self.scores_ > self.threshold_, -self.threshold_

    def _warn_if_degenerate(self, misfits: Array, X: Array) -> None:
        if misfits.mean() <= 5 * min(self.tol, 1e-4) and X.any():
            warn(
                f"At lam={self.lam_:.3g} the convex low-rank part is the whole input. "
                "Lower lam to separate outliers."
            )
        elif misfits.any() and np.all(np.abs(misfits[misfits > 0] - 1) < 1e-5):
            warn(f"At lam={self.lam_:.3g} the convex low-rank part is zero. Raise lam.")

    def _samples(self, X: Array, observed: Array | None) -> Samples:
        return Samples(X, observed, self._fourier, self._scale)

    def _new_samples(self, X: ArrayLike, mask: ArrayLike | None) -> Samples:
        check_is_fitted(self)
        if np.ndim(X) != len(self._sample_shape) + 1:
            raise ValueError(
                f"X has {np.ndim(X)} axes, but the fitted data had {len(self._sample_shape) + 1}. "
                "Reshape your data: a single sample keeps its sample axis, with length 1."
            )
        X, observed, _ = self._collection(X, mask, self._axis)
        if X.shape[1:] != self._sample_shape:
            raise ValueError(
                f"X has samples of shape {X.shape[1:]}, "
                f"but the fitted ones had {self._sample_shape}"
            )
        return self._samples(X, observed)

    def _collection(
        self, X: ArrayLike, mask: ArrayLike | None, axis: int | None = None
    ) -> tuple[Array, Array | None, int]:
        """X and its mask with the samples first, and where they were."""
        X, observed = observed_tensor(X, mask, min_order=2)
        axis = check_axis("sample_axis", self.sample_axis, X.ndim) if axis is None else axis
        if observed is not None:
            if (blank := unobserved_slices(observed, axis)).size:
                raise ValueError(
                    f"Nothing is observed in sample {listed(blank)}; leave it out of X"
                )
            observed = np.moveaxis(observed, axis, 0)
        return np.moveaxis(X, axis, 0), observed, axis

    def _check_options(self, X: Array, observed: Array | None) -> None:
        check_number("lam", self.lam, "auto", "paper")
        check_number("false_alarm", self.false_alarm, "auto", below=1)
        check_flag("refine", self.refine)
        check_count("rank", self.rank, "auto")
        if self.rank != "auto" and not self.refine:
            raise ValueError("rank needs refine=True: the convex problem finds its own rank")
        if self.rank != "auto" and int(self.rank) > min(X.shape[:2]):
            raise ValueError(
                f"rank={self.rank} is impossible with {len(X)} samples of {X.shape[1]} rows"
            )
        if (blank := unobserved_slices(observed, 1)).size:
            warn(f"Row {listed(blank)} is missing from every sample, so its filling means nothing.")
