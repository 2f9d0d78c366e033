"""Project the slices of a spectrum on a subspace, and back.

Slice f has the basis `vectors[f, :rank]` and the rows `starts[f]` to `starts[f + 1]` of the
coordinates, which have a column per sample.
"""

import numpy as np

from .lapack import PLAIN, TRANSPOSED, multiply
from .runtime import Array, parallel_kernel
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
    duals, rest = np.empty_like(vectors[0]), np.empty((_BLOCK_ROWS, width), spectrum.dtype)
    flat = rest.view(spectrum.real.dtype)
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
            if not residuals.size:
                continue
            for j in range(rows):
                for i in range(width):
                    rest[j, i] = block[j, i]
            multiply(own, TRANSPOSED, vectors[f, :rank], PLAIN, rest[:rows], -1.0, 1.0)
            for j in range(rows):
                energy = 0.0
                for i in range(flat.shape[1]):
                    energy += np.float64(flat[j, i]) ** 2
                residuals[f, start + j] = energy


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
