"""Files of named arrays: NumPy, HDF5, NetCDF and Zarr."""

from base64 import b64decode
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..extras import require
from .stored import Contents, Stored, UnreadableFile, entry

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
    file, names = stack.enter_context(h5py.File(path, "r")), list[str]()
    by_dataset: dict[Any, Stored | str] = {}
    file.visit_links(names.append)
    contents: Contents = {}
    for name in names:
        if (node := file.get(name)) is None:
            contents[name] = "a link to a file or an array that is not there"
        elif isinstance(node, h5py.Dataset):
            found = entry(node, _own_fill(node.fillvalue) | dict(node.attrs))
            contents[name] = by_dataset.setdefault(node, found)  # Links share one entry.
    return contents


def read_netcdf(path: Path, stack: ExitStack) -> Contents:
    netcdf = require("netCDF4")
    groups, contents = [stack.enter_context(netcdf.Dataset(path))], {}
    if groups[0].data_model.startswith("NETCDF3"):  # The library would read zeros past the end.
        needed = sum(each.size * each.dtype.itemsize for each in groups[0].variables.values())
        if needed > path.stat().st_size:
            raise UnreadableFile(f"{path} is cut short: its variables take {needed} bytes")
    for group in groups:
        groups += group.groups.values()
        for name, variable in group.variables.items():
            # The library would also mask 255 and 65535, which in an image mean white.
            variable.set_auto_maskandscale(False)
            code = getattr(variable.dtype, "str", "")[1:]
            is_marked = code in ("i2", "i4", "i8", "f4", "f8")
            default = {"_FillValue": netcdf.default_fillvals[code]} if is_marked else {}
            contents[f"{group.path}/{name}".lstrip("/")] = entry(variable, default | vars(variable))
    return contents


def read_zarr(path: Path, _: ExitStack) -> Contents:
    zarr = require("zarr")
    root = zarr.open(path, mode="r")
    nodes = [(path.stem, root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)
    return {
        name: entry(node, _zarr_attributes(node))
        for name, node in sorted(nodes, key=lambda pair: pair[0])
        if isinstance(node, zarr.Array)
    }


def _zarr_attributes(node: Any) -> dict[str, Any]:
    attributes = _own_fill(node.fill_value) | dict(node.attrs)
    if node.dtype.kind == "f" and isinstance(attributes.get("_FillValue"), str):
        with suppress(ValueError):  # xarray writes a double in base 64. Others write "NaN".
            attributes["_FillValue"] = np.frombuffer(b64decode(attributes["_FillValue"]), "<f8")
    return attributes


def _own_fill(value: Any) -> dict[str, Any]:
    """Zero and one are what arrays start from when nobody chose, so they mark nothing."""
    is_mark = isinstance(value, np.integer | np.floating) and value not in (0, 1)
    return {"_FillValue": value} if is_mark else {}
