"""Move blocks of transformed tubes to and from the frequency-major layout."""

from .runtime import Array, kernel


@kernel
def gather(
    tubes: Array, rows: int, kept: Array, weights: Array, spectrum: Array, start: int
) -> None:
    """spectrum[f, start + j] = weights[f] * tubes[j, kept[f]]"""
    for f in range(len(kept)):
        target, column, weight = spectrum[f, start:], kept[f], weights[f]
        for j in range(rows):
            value = tubes[j, column]
            target[j] = complex(weight * value.real, weight * value.imag)


@kernel
def scatter(
    spectrum: Array,
    start: int,
    sources: Array,
    weights: Array,
    signs: Array,
    tubes: Array,
    rows: int,
) -> None:
    """The reverse of `gather`. A sign of -1 makes a frequency the conjugate of its source."""
    for column in range(len(sources)):
        source, weight = spectrum[sources[column], start:], weights[column]
        signed = weight * signs[column]
        for j in range(rows):
            tubes[j, column] = complex(weight * source[j].real, signed * source[j].imag)
