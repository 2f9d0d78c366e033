"""Refuse work that cannot fit in memory before it starts."""

from math import prod

import psutil

from .sources import Source

_SURELY_FITS = 2**26


def check_memory(needed: float, what: str, advice: str) -> None:
    if needed > _SURELY_FITS and needed > (available := psutil.virtual_memory().available):
        raise MemoryError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB "
            f"is available. {advice}"
        )


def fit_bytes(source: Source, copies: float) -> float:
    """What a fit takes that works on this many copies of the whole tensor."""
    to_convert = not source.is_loaded or source.X.dtype != source.dtype
    return (copies + to_convert) * prod(source.shape) * source.dtype.itemsize
