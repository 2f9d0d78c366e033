"""ENVI cubes, as (line, sample, band) whatever their interleave."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ..extras import require
from .stored import Contents, Stored, UnreadableFile, entry

_DATA_SUFFIXES = "", ".img", ".dat", ".raw", ".bin", ".bil", ".bip", ".bsq", ".hyspex"


def header_of(path: Path) -> Path | None:
    """The header that is this file, or that lies beside it."""
    names = (stem + suffix for stem in (path.name, path.stem) for suffix in (".hdr", ".HDR"))
    return next((path.with_name(name) for name in names if path.with_name(name).is_file()), None)


def read_envi(header: Path, given: Path, byte_order: str | None) -> Contents:
    fields = _fields(header)
    for name in "lines", "samples", "bands", "data type", "interleave":
        if name not in fields:
            raise UnreadableFile(f"{header} has no '{name}' line")
    if "byte order" not in fields and byte_order is None and fields["data type"] != "1":
        raise UnreadableFile(
            f"{header} has no 'byte order' line, so its numbers can be read in two ways. Pass "
            "--byte-order or byte_order= as little (PCs write that) or big."
        )
    fields.setdefault("byte order", int(byte_order == "big"))
    interleave = fields["interleave"].lower()
    if interleave not in ("bil", "bip", "bsq"):
        raise UnreadableFile(f"{header} has interleave {interleave!r}, not bil, bip or bsq")

    envi = require("spectral.io.envi")
    envi.check_compatibility(fields)
    layout = envi.gen_params(fields)
    data = _data_file(header) if given.suffix.lower() == ".hdr" else given
    expected = layout.nrows * layout.ncols * layout.nbands * np.dtype(layout.dtype).itemsize
    found = data.stat().st_size - layout.offset
    if not expected <= found < expected + expected / max(layout.nrows, layout.ncols, layout.nbands):
        raise UnreadableFile(f"{header} describes {expected} bytes, but {data} has {found}")
    layout.filename = str(data)
    cube = getattr(envi, f"{interleave.title()}File")(layout, fields)
    cube.fid.close()
    ignored = float(fields.get("data ignore value", "nan"))
    stored = entry(cube.open_memmap(interleave="bip"), {"missing_value": ignored})
    if isinstance(stored, Stored):
        stored.filename = data
    return {header.stem: stored}


def _fields(header: Path) -> dict[str, Any]:
    """The library takes neither a byte-order mark nor text in another system's encoding."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Parameters with non-lowercase")
        plain = Path(folder, "plain.hdr")
        plain.write_text(header.read_text("ascii", errors="ignore").lstrip())
        return dict(require("spectral.io.envi").read_envi_header(str(plain)))


def _data_file(header: Path) -> Path:
    names = {header.stem + case for suffix in _DATA_SUFFIXES for case in (suffix, suffix.upper())}
    found = sorted(
        path for path in header.parent.iterdir() if path.name in names and path.is_file()
    )
    if len(found) != 1:
        which = ", ".join(path.name for path in found) or "none"
        raise UnreadableFile(
            f"{header} needs one data file of the same name beside it, and there is {which}. "
            "Name the data file itself."
        )
    return found[0]
