"""Read a tensor from the files that users have. Nothing here unpickles anything."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path

import numpy as np

from ..kernels.runtime import Array
from ..streaming.memory import check_memory
from ..streaming.writing import PathLike, is_zarr
from ..validation import check_choice
from . import containers, envi, images, matlab
from .stored import Contents, Stored, UnreadableFile, describe, explained

__all__ = ["Stored", "UnreadableFile", "load", "open_tensor", "variables"]

_READERS = {
    ".npy": containers.read_npy,
    ".npz": containers.read_npz,
    ".mat": matlab.read_mat,
    **dict.fromkeys((".h5", ".hdf5", ".he5", ".hdf", ".nxs"), containers.read_hdf5),
    **dict.fromkeys((".nc", ".nc4"), containers.read_netcdf),
    ".zarr": containers.read_zarr,
    **dict.fromkeys((".tif", ".tiff"), images.read_tiff),
}


def load(path: PathLike, variable: str | None = None, *, byte_order: str | None = None) -> Array:
    """The tensor in a file or a folder of images, with NaN for what the file marks as missing.

    `variable` names it, unless there is one clear choice. `byte_order`, "little" or "big", is for
    an ENVI header that states none. See docs/files.md for the formats and their axes.
    """
    with open_tensor(path, variable, byte_order=byte_order) as tensor:
        needed = prod(tensor.shape) * tensor.dtype.itemsize
        check_memory(needed, str(path), "open_tensor() reads it a piece at a time.")
        return np.array(tensor[...], order="C")


@contextmanager
def open_tensor(
    path: PathLike, variable: str | None = None, *, byte_order: str | None = None
) -> Iterator[Stored]:
    """As `load`, but unread, for `FastORTPCA` and `Tiled`. The file closes with the block."""
    with ExitStack() as stack:
        yield _choose(Path(path), _contents(Path(path), byte_order, stack), variable)


def variables(path: PathLike, *, byte_order: str | None = None) -> dict[str, str]:
    """Each variable's shape and type, or why it is not a tensor."""
    with ExitStack() as stack:
        contents = _contents(Path(path), byte_order, stack)
        return {name: describe(entry) for name, entry in contents.items()}


def _contents(path: Path, byte_order: str | None, stack: ExitStack) -> Contents:
    if byte_order is not None:
        check_choice("byte_order", byte_order, ("little", "big"))
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}")
    reader = containers.read_zarr if is_zarr(path) else _READERS.get(path.suffix.lower())
    with explained(path):
        if reader:
            contents = reader(path, stack)
        elif path.is_dir():
            contents = images.read_folder(path)
        elif header := envi.header_of(path):
            contents = envi.read_envi(header, path, byte_order)
        else:
            raise UnreadableFile(
                f"{path} is of no known format. Those are {', '.join(_READERS)}, "
                "ENVI with its .hdr file, and a folder of images."
            )
    for name, entry in contents.items():
        if isinstance(entry, Stored):
            entry.name, entry.filename = name, entry.filename or path
    return contents


def _choose(path: Path, contents: Contents, variable: str | None) -> Stored:
    """Unless one is named: the only candidate, or the largest if the rest are only matrices."""
    if variable is not None:
        found = contents.get(variable.lstrip("/"), contents.get(f"{variable}.data"))
        if isinstance(found, Stored):
            return found
        if found is None:
            raise UnreadableFile(f"{path} has no variable {variable!r}. It holds:{_list(contents)}")
        raise UnreadableFile(f"{variable} in {path} is {found}")
    arrays = {name: each for name, each in contents.items() if isinstance(each, Stored)}
    orders = {name: sum(size > 1 for size in each.shape) for name, each in arrays.items()}
    candidates = {name: each for name, each in arrays.items() if orders[name] > 1}
    if not candidates:
        raise UnreadableFile(
            f"{path} has no real array of two or more axes. It holds:{_list(contents)}"
        )
    largest = max(candidates, key=lambda name: prod(candidates[name].shape))
    tensors = {each for name, each in candidates.items() if orders[name] > 2}
    if len(set(candidates.values())) == 1 or tensors == {candidates[largest]}:
        return candidates[largest]
    raise UnreadableFile(
        f"{path} has several candidates; name one with --variable or variable=:"
        f"{_list(dict(candidates))}"
    )


def _list(contents: Contents) -> str:
    lines = [f"\n  {name}: {describe(entry)}" for name, entry in contents.items()]
    more = f"\n  and {len(lines) - 40} more" if len(lines) > 40 else ""
    return "".join(lines[:40]) + more or " nothing"
