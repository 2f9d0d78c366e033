"""Write files so that they appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from ..extras import require
from .memory import check_memory
from .sources import Source

PathLike = str | os.PathLike[str]
PARTS = "low_rank", "sparse"
_LIBRARIES = {".npy": "numpy", ".h5": "h5py", ".hdf5": "h5py", ".zarr": "zarr"}
_LIBRARIES |= {".tif": "tifffile", ".tiff": "tifffile", ".mat": "scipy"}


def is_zarr(path: Path) -> bool:
    return any((path / mark).is_file() for mark in ("zarr.json", ".zarray", ".zgroup"))


def _is_one_array(path: Path) -> bool:
    zarr = require("zarr")
    return isinstance(zarr.open(path, mode="r"), zarr.Array)


def check_format(path: Path, source: Source) -> None:
    """Find out before any work is done whether a result can be written this way."""
    suffix, size = path.suffix.lower(), prod(source.shape) * source.dtype.itemsize
    if suffix not in _LIBRARIES:
        raise ValueError(f"{path} must end in one of {', '.join(_LIBRARIES)}")
    require(_LIBRARIES[suffix])
    if suffix == ".mat" and size >= 2**31:
        raise ValueError("A .mat file holds under 2 GB; write .h5, which MATLAB's h5read opens")


def check_targets(
    targets: Iterable[Path], overwrite: bool, inputs: Sequence[Path], how: str = "overwrite=True"
) -> None:
    seen = set()
    for target in targets:
        real = target.resolve()
        for given in map(Path.resolve, inputs):
            inside = is_zarr(given) and given in real.parents
            if real == given or real in given.parents or inside:
                raise ValueError(f"{target} holds the input, which is never overwritten")
        if real in seen:
            raise ValueError(f"{target} is named for two results")
        if target.is_dir() and not (is_zarr(target) and _is_one_array(target)):
            raise IsADirectoryError(f"{target} is a folder, and not of a single Zarr array")
        if target.exists() and not overwrite:
            raise FileExistsError(f"{target} exists; pass {how} to replace it")
        seen.add(real)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A place to write `target`. It takes that name only if the block ends without an error."""
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to write {target.name} in")
    with tempfile.TemporaryDirectory(".partial", f".{target.name}.", target.parent) as folder:
        yield (draft := Path(folder, "unfinished"))
        publish(draft, target)


def publish(draft: Path, target: Path) -> None:
    """Rename a file or a folder. The draft's own folder is about to be removed."""
    if target.is_dir() or (draft.is_dir() and target.exists()):
        target.rename(draft.with_name(f"{draft.name}.replaced"))
    draft.replace(target)


@contextmanager
def created(
    targets: dict[str, PathLike | None],
    source: Source,
    overwrite: bool,
    chunks: tuple[int, ...] | None = None,
) -> Iterator[dict[str, Any]]:
    """For each name that has a path, an array of zeros on disk with the source's shape."""
    paths = {name: Path(target) for name, target in targets.items() if target is not None}
    for path in paths.values():
        check_format(path, source)
    check_targets(paths.values(), overwrite, source.files())
    with ExitStack() as stack:
        drafts = {name: stack.enter_context(staged(path)) for name, path in paths.items()}
        needed = len(paths) * prod(source.shape) * source.dtype.itemsize
        for path in paths.values():  # A memory map on a full disk would crash the process.
            if needed > (free := shutil.disk_usage(path.parent).free):
                raise OSError(
                    f"The results take {needed / 1e9:.1f} GB, "
                    f"and {path.parent} has {free / 1e9:.1f} GB free"
                )
        yield {
            name: stack.enter_context(
                _array(drafts[name], path.suffix.lower(), name, source, chunks)
            )
            for name, path in paths.items()
        }


def store(arrays: dict[str, Any], outs: dict[str, Any], *also: Any) -> tuple[Any, ...]:
    """Compute Dask arrays into `created` ones, in one go with `also`, whose values are returned."""
    import dask
    import dask.array as da

    is_shared = all(hasattr(out, "store") for out in outs.values())  # Zarr, which workers can open.
    sources = [
        arrays[name].rechunk(out.chunks) if is_shared else arrays[name]
        for name, out in outs.items()
    ]
    writes = da.store(sources, list(outs.values()), lock=not is_shared, compute=False)
    return dask.compute(writes, *also, scheduler=None if is_shared else "threads")[1:]


@contextmanager
def _array(
    path: Path, suffix: str, name: str, source: Source, chunks: tuple[int, ...] | None
) -> Iterator[Any]:
    shape, dtype = source.shape, source.dtype
    if suffix == ".zarr":
        zarr = require("zarr")
        yield zarr.create_array(
            path, shape=shape, dtype=dtype, chunks=chunks or "auto", fill_value=0
        )
    elif suffix in (".h5", ".hdf5"):
        with require("h5py").File(path, "w") as file:
            yield file.create_dataset(name, shape, dtype)
    elif suffix == ".mat":
        check_memory(2 * prod(shape) * dtype.itemsize, "A .mat file", "Write .h5 or .npy.")
        yield (array := np.zeros(shape, dtype))
        scipy.io.savemat(path, {name: array}, appendmat=False)
    else:
        if suffix == ".npy":
            mapped = np.lib.format.open_memmap(path, "w+", dtype, shape)
        else:
            tifffile = require("tifffile")
            mapped = tifffile.memmap(path, shape=shape, dtype=dtype, photometric="minisblack")
        yield mapped
        mapped.flush()
