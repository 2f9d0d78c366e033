"""Project the slices of a spectrum on a subspace, and back.

Slice f has the basis `vectors[f, :rank]` and the rows `starts[f]` to `starts[f + 1]` of the
coordinates, which have a column per sample.
"""

import numpy as np

from .lanes import square
from .lapack import PLAIN, TRANSPOSED, multiply
from .runtime import Array, inlined, inner, kernel, parallel_kernel
from .thresholding import row_range

_BLOCK_ROWS = 128


@parallel_kernel
def project(
    worker: int,
    workers: int,
    spectrum: Array,
    vectors: Array,
    starts: Array,
    parts: int,
    coordinates: Array,
    residuals: Array,
) -> None:
    """Unless `residuals` is empty, it gets the energy left over in each slice of each sample."""
    _, samples, width = spectrum.shape
    duals, rest = (
        np.empty(vectors.shape[1:], vectors.dtype),
        np.empty((_BLOCK_ROWS, width), spectrum.dtype),
    )
    for task in range(worker, len(spectrum) * parts, workers):
        f, part = divmod(task, parts)
        rank, (first, last) = starts[f + 1] - starts[f], row_range(samples, part, parts)
        for k in range(rank):
            for i in range(width):
                duals[k, i] = vectors[f, k, i].conjugate()
        for start in range(first, last, _BLOCK_ROWS):
            rows = min(_BLOCK_ROWS, last - start)
            block = spectrum[f, start : start + rows]
            own = coordinates[starts[f] : starts[f + 1], start : start + rows]
            multiply(duals[:rank], PLAIN, block, TRANSPOSED, own, 1.0, 0.0)
            if residuals.size:
                _leftovers(block, own, vectors[f, :rank], rest[:rows], residuals[f, start:])


@inner
def _leftovers(block: Array, coordinates: Array, basis: Array, rest: Array, out: Array) -> None:
    """By Pythagoras, except for the samples of which that would leave too few digits."""
    real, is_formed = block.real.dtype, False
    least, samples, leftovers = np.finfo(real).eps ** 0.3, block.view(real), rest.view(real)
    for j in range(len(block)):
        out[j] = 0.0
    for k in range(len(coordinates)):
        for j in range(len(block)):
            out[j] += square(coordinates[k, j])
    for j in range(len(block)):
        whole = _energy(samples, j)
        out[j] = whole - out[j]
        if out[j] < least * whole:
            if not is_formed:
                for row in range(len(block)):
                    for i in range(block.shape[1]):
                        rest[row, i] = block[row, i]
                multiply(coordinates, TRANSPOSED, basis, PLAIN, rest, -1.0, 1.0)
                is_formed = True
            out[j] = _energy(leftovers, j)


@inlined
def _energy(matrix: Array, row: int) -> float:
    total = 0.0
    for i in range(matrix.shape[1]):
        total += np.float64(matrix[row, i]) ** 2
    return total


@parallel_kernel
def expand(
    worker: int,
    workers: int,
    coordinates: Array,
    vectors: Array,
    starts: Array,
    parts: int,
    spectrum: Array,
) -> None:
    for task in range(worker, len(spectrum) * parts, workers):
        f, part = divmod(task, parts)
        first, last = row_range(spectrum.shape[1], part, parts)
        own = coordinates[starts[f] : starts[f + 1], first:last]
        multiply(own, TRANSPOSED, vectors[f, : len(own)], PLAIN, spectrum[f, first:last], 1.0, 0.0)


@kernel
def moments(
    coordinates: Array, starts: Array, centre: Array, whitening: Array, leverage: Array, sums: Array
) -> None:
    """By slice and sample: the energy, the centred energy, that whitened, and the leverage."""
    count = coordinates.shape[1]
    plain, centred = np.empty(count), np.empty(count)
    for f in range(len(starts) - 1):
        for kind in range(4):
            for j in range(count):
                sums[kind, f, j] = 0.0
        for k in range(starts[f], starts[f + 1]):
            middle = centre[k]
            for j in range(count):
                plain[j], centred[j] = square(coordinates[k, j]), square(coordinates[k, j] - middle)
            for kind, weight in enumerate((1.0, 1.0, whitening[k], leverage[k])):
                source, target = centred if 0 < kind < 3 else plain, sums[kind, f]
                for j in range(count):
                    target[j] += weight * source[j]
