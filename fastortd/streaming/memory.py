"""Refuse work that cannot fit in memory before it starts."""

import psutil

_SURELY_FITS = 2**26


def check_memory(needed: float, what: str, advice: str) -> None:
    if needed > _SURELY_FITS and needed > (available := psutil.virtual_memory().available):
        raise MemoryError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB "
            f"is available. {advice}"
        )
