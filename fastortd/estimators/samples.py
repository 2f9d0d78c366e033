"""What `ORTPCA` and `FastORTPCA` share: fitting a detector, and applying it to new samples."""

from functools import partial
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..collection import blocks
from ..collection.refit import Detector, Model, convex_detector, refit_detector
from ..collection.samples import Normalisation, Projection, Samples
from ..collection.scores import default_false_alarm
from ..findings import marked, worst_first
from ..fourier import Fourier
from ..kernels.runtime import Array, threads
from ..selection import rounding_error, sample_weight
from ..solvers.driver import Options
from ..solvers.ortpca import solve_ortpca
from ..solvers.pursuit import Coordinates
from ..solvers.scaling import unit_scale
from ..streaming.sources import Source, is_dask
from ..streaming.stream import Block, Stream
from ..subspace import PrincipalAxes
from ..validation import (
    check_count,
    check_flag,
    check_number,
    finite_array,
    listed,
    unobserved_slices,
)
from .base import Decomposition, warn


class SampleDecomposition(OutlierMixin, TransformerMixin, Decomposition):
    """Methods for new samples read them a block at a time, and keep a Dask array lazy."""

    _model: Model
    _detector: blocks.Scoring
    scores_: Array
    outliers_: Array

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

    def fit(self, X: Any, y: None = None, mask: Any = None) -> Self:
        raise NotImplementedError

    def transform(self, X: Any, mask: Any = None) -> Array:
        """Each sample's coefficients on ``components_``, a (rank_, *tubes) array made one row."""
        stream = self._new_samples(X, mask)
        encode, width = partial(blocks.codes, self._model, self._scale), self._code_width
        with threads(self.n_jobs):
            return stream.map(encode, (width,), stream.source.dtype)

    def inverse_transform(self, codes: ArrayLike) -> Array:
        """The samples that the rows of `codes` stand for, laid out like the fitted X."""
        check_is_fitted(self)
        if np.shape(codes)[1:] != (self._code_width,):
            raise ValueError(
                f"codes must have shape (samples, {self._code_width}), not {np.shape(codes)}"
            )
        decode = partial(blocks.decoded, self._model.subspace)
        with threads(self.n_jobs):
            if is_dask(codes):
                stream = Stream(Source(codes, None, 2), 0)
                samples = stream.map(decode, self._sample_shape, stream.source.dtype)
            else:
                codes = finite_array(codes, "codes", 2) if self._code_width else np.asarray(codes)
                samples = decode(Block(codes, None, np.arange(len(codes))))
        return np.moveaxis(samples, 0, self._axis)

    def score_samples(self, X: Any, mask: Any = None) -> Array:
        """The negated outlier scores: lower is more outlying, as in scikit-learn."""
        stream = self._new_samples(X, mask)
        with threads(self.n_jobs):
            return -stream.map(self._scoring(self._detector), (), float)

    def decision_function(self, X: Any, mask: Any = None) -> Array:
        """Negative for outliers."""
        return self.score_samples(X, mask) - self.offset_

    def predict(self, X: Any, mask: Any = None) -> Array:
        """-1 for outliers and 1 for inliers."""
        return np.where(self.decision_function(X, mask) < 0, -1, 1)

    def fit_predict(self, X: Any, y: None = None, mask: Any = None) -> Array:
        return np.where(self.fit(X, mask=mask).outliers_, -1, 1)

    def fit_transform(self, X: Any, y: None = None, mask: Any = None) -> Array:
        return self.fit(X, mask=mask).transform(X, mask)

    def findings(self) -> Array:
        """The outliers, worst first, as records of "kind", "index" and "score".

        The kind is "sample", and the index is -1 along the other axes.
        """
        check_is_fitted(self)
        others = set(range(len(self._sample_shape) + 1)) - {self._axis}
        return worst_first([marked("sample", others, self.outliers_, self.scores_)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _code_width(self) -> int:
        return self.rank_ * self._fourier.length

    @property
    def _fixed_rank(self) -> int | None:
        return None if self.rank == "auto" else int(self.rank)

    def _memory(self, shape: tuple[int, ...], itemsize: int) -> float:
        return 5.0 * prod(shape) * itemsize

    def _prepare(self, stream: Stream, block: Block) -> None:
        """Check the options against the samples to be solved on, and settle their layout."""
        X = block.X
        if self.rank != "auto" and int(self.rank) > min(X.shape[:2]):
            raise ValueError(
                f"rank={self.rank} is impossible with {len(X)} samples of {X.shape[1]} rows"
            )
        if (blank := unobserved_slices(block.observed, 1)).size:
            warn(f"Row {listed(blank)} is missing from every sample, so its filling means nothing.")
        self._axis, self._sample_shape, self.n_features_in_ = stream.axis, X.shape[1:], X[0].size
        self._fourier, self._scale = Fourier.of(X.shape[2:]), unit_scale(X)
        self.lam_ = sample_weight(self.lam, *X.shape[:2])

    def _solve_as_given(self, block: Block, options: Options) -> tuple[Detector, Array]:
        """A detector on the convex optimum's subspace, and L."""
        X, observed, _ = block
        solution = solve_ortpca(X, observed, self.lam_, options)
        self._report(solution.convergence)
        low_rank, optimum, samples = solution.low_rank(), solution.optimum, None
        if isinstance(optimum, Coordinates):
            subspace = optimum.subspace
            projection = Projection(optimum.data, optimum.leftovers, np.ones(len(X), bool))
        else:
            axes = PrincipalAxes(self._fourier, self._fourier.forward(low_rank, 1 / self._scale))
            size = np.linalg.norm(X / self._scale) * self._fourier.length**0.5
            subspace = axes.leading(axes.values > rounding_error(X.dtype) * size)
            samples = self._samples(block.filled(low_rank), observed)
            projection = samples.project(subspace)
        # Clean low-rank data is rightly all L, which the default lam should not be blamed for.
        if self.lam != "auto" or subspace.rank in (0, min(X.shape[:2])):
            self._warn_if_degenerate(solution.misfits, X)
        return convex_detector(
            subspace, projection, samples, solution.misfits, options.tol
        ), low_rank

    def _solve_and_refit(self, block: Block, options: Options) -> tuple[Detector, Samples]:
        """A detector on the most ordinary samples' subspace, and the samples with gaps filled."""
        X, observed, _ = block
        normalisation = Normalisation(self._scale)
        solution = solve_ortpca(normalisation.apply(X, observed), observed, self.lam_, options)
        self._report(solution.convergence)
        if self.lam != "auto":
            self._warn_if_degenerate(solution.misfits, X)
        if observed is not None:
            X = block.filled(normalisation.undo(solution.low_rank()))
        misfits = solution.misfits
        del solution
        samples = self._samples(X, observed)
        return refit_detector(samples, misfits, options.tol, self._fixed_rank), samples

    def _adopt(self, model: Model, is_blank: bool) -> None:
        self._model = model
        self.components_, self.rank_ = model.subspace.basis(), model.subspace.rank
        if self.refine and self.rank_ == 0 and not is_blank:
            warn(
                "The low-rank part is zero: nothing in X stands above its noise. "
                "Pass rank= to force one."
            )

    def _label(self, scores: Array, threshold: float) -> None:
        self.scores_, self.threshold_ = scores, threshold
        self.outliers_, self.offset_ = scores > threshold, -threshold

    def _false_alarm(self, count: int) -> float:
        return default_false_alarm(count) if self.false_alarm == "auto" else float(self.false_alarm)

    def _scoring(self, detector: blocks.Scoring) -> partial[Array]:
        return partial(blocks.scores, detector, self._fourier, self._scale)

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

    def _new_samples(self, X: Any, mask: Any) -> Stream:
        check_is_fitted(self)
        if np.ndim(X) != len(self._sample_shape) + 1:
            raise ValueError(
                f"X has {np.ndim(X)} axes, but the fitted data had {len(self._sample_shape) + 1}. "
                "Reshape your data: a single sample keeps its sample axis, with length 1."
            )
        stream = Stream(Source(X, mask, self._min_order), self._axis)
        if stream.sample_shape != self._sample_shape:
            raise ValueError(
                f"X has samples of shape {stream.sample_shape}, "
                f"but the fitted ones had {self._sample_shape}"
            )
        return stream

    def _solver_options(self) -> Options:
        check_number("lam", self.lam, "auto", "paper")
        check_number("false_alarm", self.false_alarm, "auto", below=1)
        check_flag("refine", self.refine)
        check_count("rank", self.rank, "auto")
        if self.rank != "auto" and not self.refine:
            raise ValueError("rank needs refine=True: the convex problem finds its own rank")
        return super()._solver_options()
