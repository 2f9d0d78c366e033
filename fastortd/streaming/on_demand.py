"""A result that is computed from its input, sample by sample, when it is read."""

from math import prod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..kernels.runtime import Array, threads
from .memory import check_memory
from .sources import spelled_out
from .stream import BlockFunction, Stream


class OnDemand(NDArrayOperatorsMixin):
    """Shaped like the input. Indexing computes the samples that it names; NumPy computes all."""

    def __init__(self, stream: Stream, function: BlockFunction, n_jobs: int | None) -> None:
        self._stream, self._function, self._n_jobs = stream, function, n_jobs
        self.shape, self.dtype = stream.source.shape, stream.source.dtype
        self.ndim, self.size = len(self.shape), prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape}, computed when read>"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"A result that is computed when read has no {name}; index it, or pass it to np.asarray"
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.samples(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = (np.asarray(each) if isinstance(each, OnDemand) else each for each in inputs)
        if any(isinstance(each, OnDemand) for each in options.get("out", ())):
            return NotImplemented
        return getattr(ufunc, method)(*arrays, **options)

    def __getitem__(self, key: Any) -> Array:
        keys, axis = key if isinstance(key, tuple) else (key,), self._stream.axis
        if any(k is None or (np.ndim(k) > 1 and np.asarray(k).dtype == bool) for k in keys):
            return np.asarray(self.samples()[key])  # Keys and axes do not pair up.
        return self._indexed(spelled_out(key, self.ndim), axis)

    def _indexed(self, keys: list[Any], axis: int) -> Array:
        chosen = np.arange(self._stream.count)[keys[axis]]
        indices, places = np.unique(chosen, return_inverse=True)
        if isinstance(keys[axis], slice):
            keys[axis] = slice(None, None, -1 if (keys[axis].step or 1) < 0 else 1)
        else:
            keys[axis] = places.reshape(chosen.shape)
        return self.samples(indices)[tuple(keys)]

    def samples(self, indices: Array | None = None) -> Any:
        """These samples, in ascending order, or all of them. Dask's stay lazy."""
        stream = self._stream
        if not stream.source.is_dask:
            needed = (stream.count if indices is None else len(indices)) * stream.sample_bytes
            check_memory(needed, "This result", "Index fewer samples, or call save().")
        with threads(self._n_jobs):
            found = stream.map(self._function, stream.sample_shape, self.dtype, indices)
        return np.moveaxis(found, 0, stream.axis)
