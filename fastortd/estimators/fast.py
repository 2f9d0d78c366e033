"""OR-TPCA from a random seed of samples, for collections of any size."""

from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from ..collection import blocks
from ..collection.clusters import (
    LEAST_CLUSTER,
    Mixture,
    alike,
    is_genuine,
    noise_level,
    sketched_frequencies,
)
from ..collection.refit import Detector, Model, fit_model, truncated_detector
from ..kernels.runtime import Array, threads
from ..selection import USUAL_SEED, first_seed_size, seed_size
from ..solvers.driver import Options
from ..streaming.memory import check_memory
from ..streaming.on_demand import OnDemand
from ..streaming.sources import Source
from ..streaming.stream import Block, Stream
from ..streaming.writing import PARTS, PathLike, created, store
from ..validation import check_count, check_flag, check_seed
from .base import collected_warnings, warn
from .samples import SampleDecomposition

_SKETCH_BYTES, _MOST_CLUSTERS = 2**25, 8
_REPETITIVE_BYTES = 2**27
_INPUT_AND_CACHES = "_stream", "low_rank_", "sparse_"


class _Seed(NamedTuple):
    detector: Detector
    model: Model  # Of all the seed's inliers.
    noise: float  # The level under that model.
    distinct: int  # How many samples differ.


class FastORTPCA(SampleDecomposition):
    """`ORTPCA` for large collections: solve on a random seed, and stream the rest through it.

    This is Algorithm 2 of Zhou and Feng (2017). X may be an array, a memory map, or an HDF5, Zarr
    or Dask array, and is read a block at a time. The model keeps a reference to X and no copy, so
    leave X open and unchanged until the results have been read. A pickle leaves X out.

    Parameters
    ----------
    n_seed : "auto" or int
        The number of samples to solve on. "auto" follows the rank found. A number is kept to.
    clusters : bool
        With `n_seed` and `rank` at "auto", take in small low-rank clusters of samples that the seed
        missed. False flags them, as `ORTPCA` does.
    random_state : None, int or numpy.random.Generator
        Draws the seed.
    lam, sample_axis, rank, false_alarm, tol, max_iter, n_jobs, verbose
        As for `ORTPCA`. `lam` applies to the seed.
    refine : bool
        False projects on the subspace of the seed's convex optimum, less what lies in the noise.

    Attributes
    ----------
    low_rank_, sparse_ : arrays shaped like X
        As for `ORTPCA`, but computed when read. They are NumPy arrays if X is one, Dask arrays if
        X is one, and otherwise compute just the samples that are indexed. See `save`.
    seed_ : int array
        The samples that the subspace was found from.
    outliers_, scores_, threshold_, rank_, components_
        As for `ORTPCA`.
    lam_, converged_, gap_, n_iter_, history_
        Those of the convex solve on the seed.
    """

    def __init__(
        self,
        lam: str | float = "auto",
        *,
        sample_axis: int = 0,
        rank: str | int = "auto",
        refine: bool = True,
        false_alarm: str | float = "auto",
        n_seed: str | int = "auto",
        clusters: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            lam,
            sample_axis=sample_axis,
            rank=rank,
            refine=refine,
            false_alarm=false_alarm,
            tol=tol,
            max_iter=max_iter,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.n_seed = n_seed
        self.clusters = clusters
        self.random_state = random_state

    def fit(self, X: Any, y: None = None, mask: Any = None) -> Self:
        """Find the subspace and score every sample. Missing values are as for `ORTPCA`."""
        options, rng = self._solver_options(), check_seed(self.random_state)
        check_count("n_seed", self.n_seed, "auto")
        check_flag("clusters", self.clusters)
        stream = Stream(Source(X, mask, self._min_order), self.sample_axis, self.verbose)
        for name in _INPUT_AND_CACHES:
            self.__dict__.pop(name, None)
        order = rng.permutation(stream.count)
        with threads(self.n_jobs):
            detector, model, noise, _ = self._grow_seed(stream, order, options)
            self._score(stream, Mixture([detector], self._false_alarm(stream.count)))
            if self.clusters and self.n_seed == "auto" and self.rank == "auto":
                model = self._take_in_clusters(stream, order, options, model, noise)
            self._adopt(model, is_blank=noise <= 1e-300)
        self._stream, self._in_sparse = stream, self.outliers_ | (not self.refine)
        return self

    @cached_property
    def low_rank_(self) -> Any:
        return self._presented("low_rank")

    @cached_property
    def sparse_(self) -> Any:
        return self._presented("sparse")

    def save(
        self,
        low_rank: PathLike | None = None,
        sparse: PathLike | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        """Write either part, or both, block by block to .npy, .h5, .zarr, .tif or .mat files.

        A file gets its name only once it is complete. A Dask cluster writes to .zarr.
        """
        if low_rank is None and sparse is None:
            raise ValueError("Name a file for low_rank, for sparse, or for both")
        parts = {name: self._on_demand(name) for name in PARTS}
        stream, targets = self._stream, {"low_rank": low_rank, "sparse": sparse}
        reads, chunks = stream.reads(stream.count), list(stream.source.shape)
        chunks[stream.axis] = reads[0].stop
        with created(targets, stream.source, overwrite, tuple(chunks)) as outs:
            if stream.source.is_dask:
                store({name: parts[name].samples() for name in outs}, outs)
                return
            for read in tqdm(reads, "Writing", disable=not self.verbose):
                region = (*[slice(None)] * stream.axis, read)
                for name, out in outs.items():
                    out[region] = parts[name][region]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in _INPUT_AND_CACHES}

    def _presented(self, name: str) -> Any:
        part, source = self._on_demand(name), self._stream.source
        return part.samples() if source.is_loaded or source.is_dask else part

    def _on_demand(self, name: str) -> OnDemand:
        check_is_fitted(self)
        if "_stream" not in self.__dict__:
            raise AttributeError(
                f"{name}_ needs the fitted X, which a pickle leaves out. "
                "Use inverse_transform(transform(X))."
            )
        function = {
            "low_rank": partial(blocks.low_rank, self._model, self._scale),
            "sparse": partial(blocks.sparse, self._model, self._scale, self._in_sparse),
        }[name]
        return OnDemand(self._stream, function, self.n_jobs)

    def _grow_seed(self, stream: Stream, order: Array, options: Options) -> _Seed:
        """Solve on more samples until there are enough for the rank that they show."""
        is_auto, count = self.n_seed == "auto", stream.count
        size = first_seed_size(prod(stream.sample_shape))
        size = max(size, seed_size(self._fixed_rank or 0, count)) if is_auto else int(self.n_seed)
        while True:
            self.seed_ = np.sort(order[: count if is_auto and count < 1.5 * size else size])
            with collected_warnings() as warnings:
                block = self._take_seed(stream, self.seed_)
                self._prepare(stream, block)
                seed = self._fit_seed(block, options, count)
            rank, size = seed.model.subspace.rank, len(self.seed_)
            # A small seed shows no rank at all if the true one is too high for it.
            wanted = max(seed_size(rank, count), 2 * size * (rank == 0 and size < USUAL_SEED))
            if seed.distinct < size / 2:
                # Blank and repeated samples say nothing new.
                enough = max(wanted, USUAL_SEED) * size // seed.distinct
                wanted = max(wanted, min(enough, _REPETITIVE_BYTES // stream.sample_bytes))
            if not is_auto or size == count or wanted <= 1.25 * size:
                break
            size = wanted
        for warning in warnings:
            warn(str(warning), type(warning))
        return seed

    def _take_seed(self, stream: Stream, indices: Array) -> Block:
        needed = self._memory((len(indices), *stream.sample_shape), stream.source.dtype.itemsize)
        check_memory(needed, f"A seed of {len(indices)} samples", "Lower n_seed.")
        return stream.take(indices)

    def _fit_seed(self, block: Block, options: Options, count: int) -> _Seed:
        if self.refine:
            detector, samples = self._solve_and_refit(block, options)
        else:
            detector, low_rank = self._solve_as_given(block, options)
            samples = self._samples(block.filled(low_rank), block.observed)
        scores = detector.scorer.scores
        limit = max(detector.scorer.threshold(self._false_alarm(count)), scores.min())
        inliers = samples.distinct(scores <= limit)
        model = fit_model(samples, inliers, self._fixed_rank)
        if not self.refine:
            detector = truncated_detector(detector, samples, inliers, model.subspace.ranks)
            model = detector.model
        distinct = int(samples.distinct(np.ones(len(scores), bool)).sum())
        return _Seed(detector, model, noise_level(model, model.project(samples)), distinct)

    def _score(self, stream: Stream, mixture: Mixture) -> None:
        self._detector = mixture
        self._label(stream.gather(self._scoring(mixture), (), float), mixture.threshold)

    def _take_in_clusters(
        self, stream: Stream, order: Array, options: Options, model: Model, noise: float
    ) -> Model:
        """Give each genuine cluster among the outliers a detector, and a share in the subspace."""
        assert isinstance(self._detector, Mixture)
        suspected, main, rows = self.outliers_.copy(), model, self._sample_shape[0]
        shape = len(sketched_frequencies(len(self._fourier.weights))), rows
        dtype, most = model.subspace.vectors.dtype, len(self.seed_)
        sketch = partial(blocks.sketch, main, self._scale)
        for _ in range(_MOST_CLUSTERS):
            suspects = order[suspected[order]][: max(_SKETCH_BYTES // (16 * shape[0] * rows), 64)]
            if len(suspects) < LEAST_CLUSTER:
                break
            suspects.sort()
            sketches = stream.gather(sketch, shape, dtype, suspects)
            similar = suspects[alike(sketches, rows - main.subspace.rank)]
            if len(similar) < LEAST_CLUSTER:
                break
            block = self._take_seed(stream, np.sort(order[np.isin(order, similar)][:most]))
            twin = clone(self).set_params(lam="auto", refine=True)
            with collected_warnings():
                twin._prepare(stream, block)
                twin._scale = self._scale
                detector, own, *_ = twin._fit_seed(block, options, stream.count)
            if not is_genuine(self._samples(block.X, block.observed), own, main, noise):
                suspected[similar] = False
                continue
            known = self._detector
            self._score(stream, Mixture([*known.detectors, detector], known.false_alarm))
            self.seed_ = np.union1d(self.seed_, block.indices)
            suspected &= self.outliers_
        if len(self._detector.detectors) == 1:
            return model
        block = self._take_seed(stream, self.seed_)
        samples = self._samples(block.X, block.observed)
        return fit_model(samples, samples.distinct(~self.outliers_[self.seed_]), None)
