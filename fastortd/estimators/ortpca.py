"""Outlier-robust tensor PCA."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..collection.refit import Detector, fit_model
from ..kernels.runtime import Array, threads
from ..solvers.driver import Options
from ..streaming.stream import Block, Stream
from .samples import SampleDecomposition


class ORTPCA(SampleDecomposition):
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

    _larger_route = "fastortd.FastORTPCA streams it, from memory, disk or Dask."

    def fit(self, X: ArrayLike, y: None = None, mask: ArrayLike | None = None) -> Self:
        """Decompose X. NaN, masked entries and ``mask == False`` are missing; y is ignored."""
        options, stream = self._solver_options(), Stream(self._whole(X, mask), self.sample_axis)
        self._prepare(stream, block := stream.take())
        with threads(self.n_jobs):
            fit = self._fit_refined if self.refine else self._fit_convex
            low_rank, sparse = fit(block, options)
        if block.observed is not None:
            sparse *= block.observed
        self.low_rank_, self.sparse_ = (np.moveaxis(A, 0, stream.axis) for A in (low_rank, sparse))
        return self

    def _fit_convex(self, block: Block, options: Options) -> tuple[Array, Array]:
        detector, low_rank = self._solve_as_given(block, options)
        self._label_own(detector, block)
        self._adopt(detector.model, is_blank=False)
        return low_rank, block.X - low_rank

    def _fit_refined(self, block: Block, options: Options) -> tuple[Array, Array]:
        X, (detector, samples) = block.X, self._solve_and_refit(block, options)
        self._label_own(detector, block)
        inliers = self.scores_ <= max(self.threshold_, self.scores_.min())
        model = fit_model(samples, samples.distinct(inliers), self._fixed_rank)
        self._adopt(model, is_blank=model.subspace.rank == 0 and not X.any())
        coordinates = model.coordinates(samples)
        del samples
        low_rank = self._fourier.inverse(model.subspace.expand(coordinates), self._scale)
        sparse = np.zeros(X.shape, X.dtype)
        sparse[self.outliers_] = X[self.outliers_] - low_rank[self.outliers_]
        return low_rank, sparse

    def _label_own(self, detector: Detector, block: Block) -> None:
        self._detector, scores = detector, detector.scorer.scores
        if block.observed is not None:  # Gaps are filled afresh, exactly as `predict` fills them.
            scores = self._scoring(detector)(block)
        self._label(scores, detector.scorer.threshold(self._false_alarm(len(scores))))
