"""A matrix's leading singular values and vectors, from its Gram matrix."""

import numpy as np

from .householder import reflect, tridiagonalise
from .lanes import BATCH
from .runtime import Array, inner, pasted
from .tridiagonal import EPS, eigenvalues_above, eigenvectors

UNRESOLVED = -1


@pasted
def leading_eigenpairs(
    gram: Array, floor: float, accuracy: float, values: Array, vectors: Array
) -> int:
    """Find a matrix's singular values, and its right vectors above `floor`, from its Gram matrix.

    Returns the number of vectors, or UNRESOLVED where rounding would move the thresholded matrix by
    more than `accuracy`. `gram` is overwritten.
    """
    width = live = len(gram)
    trace = 0.0
    for i in range(width):
        trace += gram[i, i].real
    for i in range(width):  # A blank column's singular value is zero, however coarse the rest are.
        live -= gram[i, i].real < 1e-28 * trace
        values[i] = 0.0
    if not 1e-280 < trace < np.inf:
        return 0 if trace == 0 and 1e-140 < accuracy < np.inf else UNRESOLVED
    if trace <= floor * floor < np.inf:
        return 0

    # From here on the trace is one.
    diagonal, beside, squares = np.empty(width), np.empty(width + 1), np.empty(width + BATCH)
    beside[0] = beside[width] = 0.0
    tau, size = np.empty(width, gram.dtype), np.sqrt(trace)
    tridiagonalise(gram, 1 / trace, diagonal, beside, tau)
    least = floor / size if floor < np.inf else 0.0
    count = min(eigenvalues_above(diagonal, beside, max(least * least, 1e-18), squares), live)
    if count == 0:
        return 0
    for i in range(count):
        values[i] = size * np.sqrt(squares[i])
    rounding, accuracy = EPS * squares[0], max(accuracy, 1e-12 * values[0]) / size
    if rounding > accuracy * max(least, values[live - 1] / size, np.sqrt(rounding)):
        return UNRESOLVED
    if floor == np.inf:
        return 0

    columns = np.empty((width, count + BATCH))
    residual = eigenvectors(diagonal, beside, squares, columns)
    if residual > 30 * np.sqrt(width) * rounding or not _separate(
        columns, squares[:count], rounding / accuracy
    ):
        return UNRESOLVED
    reflect(gram, tau, columns, vectors[:count])
    return count


@inner
def _separate(columns: Array, squares: Array, blur: float) -> bool:
    """Orthogonalise vectors whose eigenvalues nearly tie. False if two of them came out alike."""
    for j in range(len(squares)):
        left = 1.0
        for k in range(j - 1, -1, -1):
            if squares[k] - squares[j] > 10 * blur * np.sqrt(squares[k]):
                break
            overlap = 0.0
            for i in range(len(columns)):
                overlap += columns[i, j] * columns[i, k]
            for i in range(len(columns)):
                columns[i, j] -= overlap * columns[i, k]
            left -= overlap * overlap
        if not left > 0.9:
            return False
        if left < 1:
            for i in range(len(columns)):
                columns[i, j] /= np.sqrt(left)
    return True
