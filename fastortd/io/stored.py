"""An array in a file, decoded as it is read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..kernels.runtime import Array
from ..streaming.sources import spelled_out
from ..validation import working_dtype


class UnreadableFile(ValueError):
    """A file is damaged, ambiguous or holds no tensor. The message says which."""


class Stored:
    """Indexing gives real values, unpacked, with NaN for the missing ones.

    `attributes` may have those of the CF conventions: _FillValue, missing_value, valid_min,
    valid_max, valid_range, _Unsigned, scale_factor and add_offset.
    """

    name = ""
    filename: Path | None = None
    labels: Sequence[str] = ()  # For a folder, the file that each index of axis 0 comes from.

    def __init__(self, raw: Any, attributes: Mapping[str, Any], is_reversed: bool = False) -> None:
        self._raw, self._attributes, self._step = raw, attributes, -1 if is_reversed else 1
        self.shape, self.stored_dtype = tuple(raw.shape)[:: self._step], np.dtype(raw.dtype)
        self.ndim, self.dtype = len(self.shape), working_dtype(self.stored_dtype)
        chunks = getattr(raw, "chunks", None)
        self.chunks = chunks[:: self._step] if isinstance(chunks, tuple) else None

    def __len__(self) -> int:
        return int(self.shape[0])

    def __repr__(self) -> str:
        return f"<{self.name} in {self.filename}: {describe(self)}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self[...], dtype, copy=copy)

    def __getitem__(self, key: Any) -> Array:
        with explained(self.filename):
            raw = np.asanyarray(self._raw[tuple(spelled_out(key, self.ndim)[:: self._step])])
        return self._decoded(raw.T if self._step < 0 else raw)

    def _decoded(self, raw: Array) -> Array:
        attributes, gaps, raw = self._attributes, np.ma.getmask(raw), np.asarray(raw)
        is_unsigned = str(attributes.get("_Unsigned")).lower() in ("true", "b'true'")
        if is_unsigned:
            raw = raw.view(raw.dtype.str.replace("i", "u"))

        def numbers(name: str) -> Array:
            found = np.ravel(attributes.get(name, []))
            if found.dtype.kind not in "iuf":
                return np.empty(0)
            is_rounded = raw.dtype.kind == "f"  # A float32 array marks gaps with a float32.
            return (
                found.astype(raw.dtype)
                if is_rounded or (is_unsigned and found.dtype.kind == "i")
                else found
            )

        for mark in (*numbers("_FillValue"), *numbers("missing_value")):
            gaps = gaps | (raw == mark)
        values = raw.astype(self.dtype, copy=False)
        if is_packed := "scale_factor" in attributes or "add_offset" in attributes:
            values = values * float(np.ravel(attributes.get("scale_factor", 1))[0])
            values += float(np.ravel(attributes.get("add_offset", 0))[0])
        for name, end, beyond in ("valid_min", 0, np.less), ("valid_max", 1, np.greater):
            for limit in (*numbers(name), *numbers("valid_range")[end : end + 1]):
                # Fractional limits on packed integers are in the unpacked units.
                is_unpacked = is_packed and limit.dtype.kind == "f" != raw.dtype.kind
                gaps = gaps | beyond(values if is_unpacked else raw, limit)
        return np.where(gaps, np.nan, values) if np.any(gaps) else values


Contents = dict[str, Stored | str]  # By name, an array or what else it is.


class Stack:
    """Arrays of one shape along a new first axis. Each is read when it is indexed."""

    def __init__(
        self, read: Callable[[int], Array], count: int, shape: tuple[int, ...], dtype: np.dtype
    ) -> None:
        self._read, self.shape, self.dtype = read, (count, *shape), dtype

    def __getitem__(self, keys: tuple[Any, ...]) -> Array:
        chosen = np.arange(self.shape[0])[keys[0]]
        layers = [self._read(index)[keys[1:]] for index in np.ravel(chosen).tolist()]
        stacked = np.ma.stack(layers) if any(map(np.ma.is_masked, layers)) else np.array(layers)
        return stacked if chosen.ndim else stacked[0]


def entry(
    raw: Any, attributes: Mapping[str, Any] | None = None, is_reversed: bool = False
) -> Stored | str:
    """The array, or the reason that it cannot be a tensor."""
    dtype = np.dtype(raw.dtype) if isinstance(raw.dtype, np.dtype | type) else np.dtype(object)
    if dtype.kind == "c" or dtype.names == ("real", "imag"):
        return "complex, and the models need real numbers"
    if dtype.kind not in "biuf":
        return "text" if dtype.kind in "SU" else "not an array of numbers"
    if raw.shape is None or 0 in raw.shape:
        return "empty"
    return Stored(raw, attributes or {}, is_reversed)


def describe(found: Stored | str) -> str:
    if isinstance(found, str):
        return found
    return f"{' x '.join(map(str, found.shape)) or 'one'} {found.stored_dtype.name}"


@contextmanager
def explained(path: Path | None) -> Iterator[None]:
    """Libraries raise all sorts of errors on a damaged file, and few of them name it."""
    try:
        yield
    except (UnreadableFile, ModuleNotFoundError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise UnreadableFile(f"Cannot read {path}: {error or type(error).__name__}") from error
