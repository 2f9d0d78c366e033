"""What counts as a tensor that can be read in pieces, and what can be known without reading it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from ..kernels.runtime import Array
from ..validation import check_form, check_mask_shape, real_array, working_dtype

Region = tuple[Any, ...]


class Source:
    """X and its mask, unread: arrays, memory maps, or HDF5, Zarr or Dask arrays."""

    def __init__(self, X: Any, mask: Any, min_order: int) -> None:
        self.X = X if _is_sliceable(X) else real_array(X, "X", min_order)
        self.mask = mask if mask is None or _is_sliceable(mask) else np.asarray(mask)
        check_form(self.X, "X", min_order)
        if self.mask is not None:
            check_mask_shape(self.mask.shape, self.X.shape)
        self.shape: tuple[int, ...] = tuple(self.X.shape)
        self.dtype = working_dtype(self.X.dtype)

    @property
    def is_dask(self) -> bool:
        return is_dask(self.X)

    @property
    def is_loaded(self) -> bool:
        return isinstance(self.X, np.ndarray) and not isinstance(self.X, np.memmap)

    def select(self, region: Region) -> tuple[Any, Any]:
        """That part of X and of its mask. Dask's stay lazy."""
        return self.X[region], None if self.mask is None else self.mask[region]

    def read(self, region: Region = (...,)) -> tuple[Array, Array | None]:
        X, mask = self.select(region)
        return loaded(X), None if mask is None else loaded(mask)

    def files(self) -> list[Path]:
        """Where the data lives, as far as its libraries tell."""
        return [*_files(self.X), *_files(self.mask)]


def is_dask(array: Any) -> bool:
    return hasattr(array, "dask") and hasattr(array, "numblocks")


def loaded(array: Any) -> Array:
    """A NumPy array, which keeps its mask if it has one."""
    return np.asanyarray(array.compute() if is_dask(array) else array)


def spelled_out(key: Any, order: int) -> list[Any]:
    """An index as a list with one item per axis."""
    keys = list(key) if isinstance(key, tuple) else [key]
    gap = next((i for i, each in enumerate(keys) if each is ...), len(keys))
    before, after = keys[:gap], keys[gap + 1 :]
    return [*before, *[slice(None)] * (order - len(before) - len(after)), *after]


def _is_sliceable(X: Any) -> bool:
    dtype = getattr(X, "dtype", None)
    is_numeric = isinstance(dtype, np.dtype) and dtype.kind != "O"
    return is_numeric and not (scipy.sparse.issparse(X) or isinstance(X, np.matrix | np.generic))


def _files(array: Any) -> list[Path]:
    if is_dask(array):
        layers = (layer for name, layer in array.dask.layers.items() if "original-" in name)
        return [path for layer in layers for stored in layer.values() for path in _files(stored)]
    places = (
        getattr(array, "filename", None),  # A memory map
        getattr(getattr(array, "file", None), "filename", None),  # HDF5
        *(getattr(getattr(array, "store", None), name, None) for name in ("root", "path")),  # Zarr
    )
    found = [Path(place) for place in places if isinstance(place, str | os.PathLike)]
    return found + (_files(array.base) if isinstance(array, np.ndarray) else [])
