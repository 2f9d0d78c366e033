"""MATLAB files, with their axes as MATLAB shows them.

Fields are named as in MATLAB. The arrays in a cell or struct array, if they are alike, are stacked
along a new first axis.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from ..extras import require
from .stored import Contents, Stack, Stored, entry

_NUMERIC = {
    "double",
    "single",
    "logical",
    *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
}
_SPARSE = "a sparse matrix; save full() of it"


def read_mat(path: Path, stack: ExitStack) -> Contents:
    if scipy.io.matlab.matfile_version(path)[0] == 2:
        variables = stack.enter_context(require("h5py").File(path, "r"))
        walk = _walk_hdf5
    else:
        variables, walk = scipy.io.loadmat(path), _walk
    own = (name for name in variables if not name.startswith(("__", "#")))
    return {name: found for top in own for name, found in walk(top, variables[top]).items()}


def _walk(name: str, value: Any, /) -> Contents:
    if scipy.sparse.issparse(value):
        return {name: _SPARSE}
    if isinstance(value, scipy.io.matlab.MatlabOpaque | scipy.io.matlab.MatlabFunction):
        return {name: _foreign("object")}
    if (kind := getattr(value, "classname", "tensor")) != "tensor":
        return {name: _foreign(kind)}
    if value.dtype.names:
        fields = (_walk(f"{name}.{field}", value[field]) for field in value.dtype.names)
        return {name: found for contents in fields for name, found in contents.items()}
    if value.dtype == object:
        return _stacked(name, [_walk(name, item) for item in value.ravel(order="F")])
    return {name: entry(value)}


def _walk_hdf5(name: str, node: Any, /) -> Contents:
    kind = node.attrs.get("MATLAB_class", b"cell")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if "MATLAB_sparse" in node.attrs:
        return {name: _SPARSE}
    if "MATLAB_empty" in node.attrs:
        return {name: "empty"}
    if kind in ("struct", "tensor"):
        fields = (_walk_hdf5(f"{name}.{field}", node[field]) for field in node)
        return {name: found for contents in fields for name, found in contents.items()}
    if kind == "cell" and node.dtype == object:
        return _stacked(name, [_walk_hdf5(name, node.file[item]) for item in node[...].flat])
    if kind in _NUMERIC or kind == "cell":
        return {name: entry(node, is_reversed=True)}
    return {name: "text" if kind == "char" else _foreign(kind)}


def _stacked(name: str, items: list[Contents]) -> Contents:
    if len(items) < 2:
        return items[0] if items else {name: "empty"}
    return {key: _stack([item.get(key, "") for item in items]) for key in items[0]}


def _stack(entries: list[Stored | str]) -> Stored | str:
    layers = [each for each in entries if isinstance(each, Stored)]
    if len(layers) < len(entries) or len({layer.shape for layer in layers}) > 1:
        return "a cell or struct array whose elements are not numeric arrays of one size"
    dtype = np.result_type(*{layer.stored_dtype for layer in layers})
    return entry(Stack(lambda index: layers[index][...], len(layers), layers[0].shape, dtype))


def _foreign(kind: str) -> str:
    return f"a MATLAB {kind}; save double(full()) of it"
