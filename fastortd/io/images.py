"""Multi-page TIFF files and folders of images, with the pages or files along axis 0."""

import logging
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ..extras import require
from ..kernels.runtime import Array
from .stored import Contents, Stack, Stored, UnreadableFile, entry, explained

_TIFF = ".tif", ".tiff"
_PICTURES = *_TIFF, ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".pgm", ".ppm", ".webp"


def read_tiff(path: Path, stack: ExitStack) -> Contents:
    tifffile = require("tifffile")
    tifffile.logger().addFilter(_raise_errors)
    stack.callback(tifffile.logger().removeFilter, _raise_errors)
    file = stack.enter_context(tifffile.TiffFile(path))
    series, attributes = file.series, _nodata(file)
    first = series[0]
    if len(series) > 1 and len({(each.shape, each.dtype) for each in series}) == 1:
        pages = Stack(lambda index: series[index].asarray(), len(series), first.shape, first.dtype)
        return {path.stem: entry(pages, attributes)}  # They were appended one by one.
    names = [path.stem] if len(series) == 1 else [f"series{k}" for k in range(len(series))]
    return {
        name: entry(each.asarray(out="memmap"), attributes)
        for name, each in zip(names, series, strict=True)
    }


def read_folder(folder: Path) -> Contents:
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    paths = sorted((path for path in visible if path.suffix.lower() in _PICTURES), key=_by_number)
    if not paths:
        raise UnreadableFile(f"{folder} holds no images ({', '.join(_PICTURES)})")
    # Editors save a colour image that happens to be grey as a grey one.
    model = next((path for path in paths if _is_colour(path)), paths[0])
    first = _picture(model)

    def read(index: int) -> Array:
        picture = _picture(paths[index])
        if picture.shape == first.shape[:-1] and first.shape[-1] == 3:
            picture = np.ma.stack([picture] * 3, axis=-1)
        if (picture.shape, picture.dtype) != (first.shape, first.dtype):
            raise UnreadableFile(
                f"{paths[index]} is {picture.shape} {picture.dtype}, but {model.name} is "
                f"{first.shape} {first.dtype}. All images need the same size and depth."
            )
        return picture

    stored = Stored(Stack(read, len(paths), first.shape, first.dtype), {})
    stored.labels = [path.name for path in paths]
    return {folder.resolve().name: stored}


def _nodata(file: Any) -> dict[str, float]:
    mark = file.pages[0].tags.valueof("GDAL_NODATA")
    return {} if mark is None else {"missing_value": float(mark)}


def _is_measurement(path: Path) -> bool:
    """A TIFF that holds more than an ordinary picture does, and that Pillow would spoil."""
    if path.suffix.lower() not in _TIFF:
        return False
    tifffile = require("tifffile")
    with explained(path), tifffile.TiffFile(path) as file:
        page = file.pages[0]
        is_plain = page.samplesperpixel == 1 or page.photometric == tifffile.PHOTOMETRIC.RGB
        return bool(page.bitspersample > 8 or len(file.pages) > 1 or _nodata(file) or not is_plain)


def _raise_errors(record: logging.LogRecord) -> bool:
    """Of a file that is cut short, tifffile would log an error and return the first page."""
    if record.levelno >= logging.ERROR:
        raise ValueError(record.getMessage())
    return True


def _by_number(path: Path) -> tuple[list[Any], str]:
    """frame2 comes before frame10."""
    parts = re.split("([0-9]+)", path.name.casefold())
    return [int(part) if k % 2 else part for k, part in enumerate(parts)], path.name


def _is_colour(path: Path) -> bool:
    if _is_measurement(path):
        return False
    pillow = require("PIL.Image")
    with explained(path), pillow.open(path) as image:
        return _is_colour_image(image)


def _is_colour_image(image: Any) -> bool:
    if image.mode == "P":
        return bool(np.ptp(np.reshape(image.getpalette(), (-1, 3)), axis=1).any())
    return image.mode not in ("1", "L", "LA", "I", "I;16", "I;16B", "F")


def _picture(path: Path) -> Array:
    """Upright, as grey or RGB values. Transparent pixels are masked."""
    if _is_measurement(path):
        with explained(path), require("tifffile").TiffFile(path) as file:
            values = file.asarray()
            return np.ma.array(values, mask=values == _nodata(file).get("missing_value", np.nan))
    pillow, operations = require("PIL.Image"), require("PIL.ImageOps")
    with explained(path), pillow.open(path) as image:
        operations.exif_transpose(image, in_place=True)
        if image.mode[0] in "IF":  # Deeper than 8 bits.
            return np.asarray(image)
        values = np.asarray(image.convert("RGB" if _is_colour_image(image) else "L"))
        if not image.has_transparency_data:
            return values
        is_clear = np.asarray(image.convert("RGBA"))[..., 3] == 0
        return np.ma.array(values, mask=np.broadcast_to(is_clear.T, values.T.shape).T)
