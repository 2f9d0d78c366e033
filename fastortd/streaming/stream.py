"""Apply a function to the samples of a collection, a block at a time."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from tqdm import tqdm

from ..kernels.runtime import Array, thread_map, threads
from ..validation import check_axis, listed, observed_tensor, unobserved_slices
from .sources import Source, loaded

_READ_BYTES, _LARGEST_READ = 2**25, 2**27
_BLOCK_BYTES = 2**22  # A block and its spectrum stay in the cache.


class Block(NamedTuple):
    """Some samples, along axis 0, with zeros in their gaps."""

    X: Array
    observed: Array | None
    indices: Array

    @classmethod
    def checked(cls, X: Any, mask: Any, indices: Array, axis: int) -> "Block":
        """From data that has its samples along `axis`."""
        X, observed = observed_tensor(X, mask, 2, place={axis: indices})
        if (blank := unobserved_slices(observed, axis)).size:
            raise ValueError(
                f"X has no observed entries in sample {listed(indices[blank])}; leave it out"
            )
        moved = None if observed is None else np.moveaxis(observed, axis, 0)
        return cls(np.moveaxis(X, axis, 0), moved, indices)

    def filled(self, values: Array) -> Array:
        return self.X if self.observed is None else np.where(self.observed, self.X, values)


BlockFunction = Callable[[Block], Array]


class Stream:
    """The samples along one axis of a source."""

    def __init__(self, source: Source, axis: int, verbose: bool = False) -> None:
        self._verbose = verbose
        self.source, self.axis = source, check_axis("sample_axis", axis, len(source.shape))
        self.count = source.shape[self.axis]
        self.sample_shape = source.shape[: self.axis] + source.shape[self.axis + 1 :]
        self.sample_bytes = prod(self.sample_shape) * source.dtype.itemsize

    def take(self, indices: Array | None = None) -> Block:
        """These samples, in ascending order, or all of them."""
        indices = np.arange(self.count) if indices is None else indices
        return Block.checked(*self.source.read(self._region(indices)), indices, self.axis)

    def map(
        self,
        function: BlockFunction,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        indices: Array | None = None,
    ) -> Any:
        """The results, of this shape for each sample, along axis 0. Dask's stay lazy."""
        indices = np.arange(self.count) if indices is None else indices
        if self.source.is_dask:
            return self._map_lazily(function, shape, dtype, indices)
        out = np.empty((len(indices), *shape), dtype)
        reads = self.reads(len(indices))
        for part in tqdm(reads, "Streaming") if self._verbose and len(reads) > 1 else reads:
            data = self.source.read(self._region(indices[part]))
            _apply(function, self.axis, *data, indices[part], out[part])
        return out

    def gather(self, *arguments: Any) -> Array:
        """`map`, computed at once."""
        return loaded(self.map(*arguments))

    def reads(self, count: int) -> list[slice]:
        """Runs of samples to read at a time, in whole chunks of the file where that is possible."""
        chunks = getattr(self.source.X, "chunks", None)
        chunk = chunks[self.axis] if isinstance(chunks, tuple) else 1
        if not isinstance(chunk, int) or chunk * self.sample_bytes > _LARGEST_READ:
            chunk = max(_LARGEST_READ // self.sample_bytes, 1)
        step = max(_READ_BYTES // (chunk * self.sample_bytes), 1) * chunk
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]

    def _region(self, indices: Array) -> tuple[Any, ...]:
        first, last = int(indices[0]), int(indices[-1])
        chosen = slice(first, last + 1) if last - first + 1 == len(indices) else indices
        return (*[slice(None)] * self.axis, chosen)

    def _map_lazily(
        self, function: BlockFunction, shape: tuple[int, ...], dtype: DTypeLike, indices: Array
    ) -> Any:
        import dask.array as da

        X, mask = self.source.select(self._region(indices))
        order = X.ndim
        if X.npartitions > X.numblocks[self.axis]:  # Each sample has to be in one piece.
            X = X.rechunk({k: "auto" if k == self.axis else -1 for k in range(order)})
        new_axes = dict(enumerate(shape, order))
        return da.blockwise(
            partial(_task, function, self.axis, shape, dtype),
            (self.axis, *new_axes),
            *(X, range(order)),
            *((None, None) if mask is None else (da.asarray(mask).rechunk(X.chunks), range(order))),
            *(da.from_array(indices, chunks=(X.chunks[self.axis],)), (self.axis,)),
            new_axes=new_axes,
            concatenate=True,
            meta=np.empty((0,) * (1 + len(shape)), dtype),
        )


def _apply(
    function: BlockFunction, axis: int, X: Array, mask: Array | None, indices: Array, out: Array
) -> None:
    def work(part: slice) -> None:
        region = (*[slice(None)] * axis, part)
        own_mask = None if mask is None else mask[region]
        out[part] = function(Block.checked(X[region], own_mask, indices[part], axis))

    count = len(indices)
    blocks = min(max(X.size * max(X.itemsize, 4) // _BLOCK_BYTES // 2 * 2, 1), count)
    thread_map(work, [slice(count * k // blocks, count * (k + 1) // blocks) for k in range(blocks)])


def _task(
    function: BlockFunction,
    axis: int,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    X: Array,
    mask: Array | None,
    indices: Array,
) -> Array:
    out = np.empty((len(indices), *shape), dtype)
    if len(indices):
        with threads(1):  # Dask already runs a task on every core.
            _apply(function, axis, X, mask, indices, out)
    return out
