"""Files of named arrays: NumPy, HDF5, NetCDF and Zarr."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ..extras import require
from .stored import Contents, UnreadableFile, entry

_PICKLED = "pickled Python objects, which are never loaded; save a plain array of numbers"


def read_npy(path: Path, _: ExitStack) -> Contents:
    try:
        return {path.stem: entry(np.lib.format.open_memmap(path, "r"))}
    except ValueError as error:
        if "Python objects" in str(error):
            return {path.stem: _PICKLED}
        raise UnreadableFile(f"{path} is cut short, or is not a .npy file: {error}") from error


def read_npz(path: Path, stack: ExitStack) -> Contents:
    archive = stack.enter_context(
        np.lib.npyio.NpzFile(stack.enter_context(path.open("rb")), allow_pickle=False)
    )
    contents: Contents = {}
    for name in archive.files:
        try:
            contents[name] = entry(np.asarray(archive[name]))
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            contents[name] = _PICKLED
    return contents


def read_hdf5(path: Path, stack: ExitStack) -> Contents:
    h5py = require("h5py")
    contents: Contents = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            # Zero is what HDF5 fills with when nobody chose, so it marks nothing.
            is_marked = node.dtype.kind in "iuf" and node.fillvalue != 0
            default = {"_FillValue": node.fillvalue} if is_marked else {}
            contents[name] = entry(node, default | dict(node.attrs))

    stack.enter_context(h5py.File(path, "r")).visititems(visit)
    return contents


def read_netcdf(path: Path, stack: ExitStack) -> Contents:
    netcdf = require("netCDF4")
    groups, contents = [stack.enter_context(netcdf.Dataset(path))], {}
    for group in groups:
        groups += group.groups.values()
        for name, variable in group.variables.items():
            # The library would also mask 255 and 65535, which in an image mean white.
            variable.set_auto_maskandscale(False)
            code = getattr(variable.dtype, "str", "")[1:]
            is_marked = code in ("i2", "i4", "f4", "f8")
            default = {"_FillValue": netcdf.default_fillvals[code]} if is_marked else {}
            contents[f"{group.path}/{name}".lstrip("/")] = entry(variable, default | vars(variable))
    return contents


def read_zarr(path: Path, _: ExitStack) -> Contents:
    zarr = require("zarr")
    root = zarr.open(path, mode="r")
    nodes = [(path.stem, root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)
    return {
        name: entry(node, {"_FillValue": node.fill_value or []} | dict(node.attrs))
        for name, node in sorted(nodes, key=lambda pair: pair[0])
        if isinstance(node, zarr.Array)
    }
