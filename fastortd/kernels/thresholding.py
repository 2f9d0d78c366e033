"""Singular value decomposition and thresholding of a stack of matrices.

A stack is a C-ordered array with one matrix per leading index. The matrices have the same number of
entries but may differ in width, as a tensor's unfoldings do. The work is in the Gram matrix of the
columns, so callers put the short side last.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .eigen import UNRESOLVED, gram_matrix, leading_eigenpairs
from .lapack import ADJOINT, PLAIN, multiply
from .runtime import Array, kernel, parallel_kernel, thread_map

_TASKS = 8  # A short stack is cut into about this many row blocks, to share among the cores.
_BLOCK_ROWS = 256


class Spectra(NamedTuple):
    """The singular values and leading right singular vectors of each matrix in a stack."""

    values: Array  # (count, widest), descending
    vectors: Array  # (count, widest, widest); matrix m's fill the start of its block, row by row
    ranks: Array  # how many vectors each matrix has
    widths: Array

    def clipped(self, thresholds: Array) -> Array:
        """The share of each singular value that thresholding removes."""
        above = self.values > thresholds[:, None]
        return np.divide(thresholds[:, None], self.values, np.ones(above.shape), where=above)

    def leading(self, ranks: Array | None = None) -> Array:
        """For equal widths: the first `ranks` vectors of each matrix, padded with zeros."""
        ranks = self.ranks if ranks is None else ranks
        used = np.arange(ranks.max()) < ranks[:, None]
        return np.where(used[:, :, None], self.vectors[:, : ranks.max()], 0)


def decompose(
    stack: Array, floors: ArrayLike, accuracy: ArrayLike = 0.0, widths: Array | None = None
) -> Spectra:
    """All singular values, and the vectors of those above `floors` (none if that is infinite).

    `accuracy` is the error allowed in a thresholded matrix, at least 1e-12 of its norm. Matrices
    that the Gram route cannot resolve so finely go through QR and SVD.
    """
    count, flat = len(stack), stack.reshape(len(stack), -1)
    widths = np.full(count, stack.shape[-1]) if widths is None else widths
    widest = int(widths.max())
    floors, accuracy = np.full(count, floors, float), np.full(count, accuracy, float)
    values, ranks = np.zeros((count, widest)), np.empty(count, np.intp)
    vectors = np.empty((count, widest, widest), stack.dtype)

    # Partial Gram matrices pay only while they are small beside the matrix.
    parts = min(_TASKS // count, flat.shape[1] // (4 * widest**2)) if flat.size > 2**16 else 0
    grams = np.empty((count, parts * (parts > 1), widest**2), np.promote_types(stack.dtype, float))
    if grams.size:
        _partial_grams(flat, widths, grams)
    _decompose(flat, widths, grams, floors, accuracy, values, vectors, ranks)

    def decompose_exactly(m: int) -> None:
        width = widths[m]
        triangle: Any = np.linalg.qr(flat[m].reshape(-1, width).astype(grams.dtype), mode="r")
        if floors[m] == np.inf:
            found, right = np.linalg.svdvals(triangle), np.empty(0)
        else:
            found, right = np.linalg.svd(triangle, full_matrices=False)[1:]
        values[m] = np.pad(found, (0, widest - len(found)))
        ranks[m] = np.count_nonzero(found > floors[m])
        vectors[m].reshape(-1)[: ranks[m] * width] = right[: ranks[m]].ravel()

    thread_map(decompose_exactly, np.flatnonzero(ranks == UNRESOLVED).tolist())
    return Spectra(values, vectors, ranks, widths)


def reweight(stack: Array, spectra: Spectra, gains: Array, out: Array, rest: float = 0.0) -> None:
    """Multiply each leading singular value by its gain, and all the others by `rest`.

    `out` may be `stack`, or have a lower precision.
    """
    count = len(stack)
    flat, flat_out = stack.reshape(count, -1), out.reshape(count, -1)
    parts = row_blocks(count, flat.shape[1] // int(spectra.widths.max()))
    _reweight(
        flat, spectra.widths, spectra.vectors, spectra.ranks, gains - rest, rest, parts, flat_out
    )


def threshold(stack: Array, thresholds: Array, out: Array) -> None:
    """Singular value thresholding of each matrix."""
    spectra = decompose(stack, thresholds)
    reweight(stack, spectra, 1 - spectra.clipped(thresholds), out)


def row_blocks(count: int, rows: int) -> int:
    """Into how many tasks to cut each matrix. The thread count plays no part, so results repeat."""
    return max(min(_TASKS // count, rows // 128) // 2 * 2, 1)


@kernel
def row_range(rows: int, part: int, parts: int) -> tuple[int, int]:
    return rows * part // parts, rows * (part + 1) // parts


@parallel_kernel
def _partial_grams(worker: int, workers: int, stack: Array, widths: Array, grams: Array) -> None:
    for task in range(worker, len(grams) * grams.shape[1], workers):
        m, part = divmod(task, grams.shape[1])
        width = widths[m]
        matrix = stack[m].reshape(-1, width)
        start, stop = row_range(len(matrix), part, grams.shape[1])
        gram_matrix(matrix[start:stop], grams[m, part, : width * width].reshape(width, width))


@parallel_kernel
def _decompose(
    worker: int,
    workers: int,
    stack: Array,
    widths: Array,
    grams: Array,
    floors: Array,
    accuracy: Array,
    values: Array,
    vectors: Array,
    ranks: Array,
) -> None:
    for m in range(worker, len(stack), workers):
        width = widths[m]
        gram = np.empty((width, width), grams.dtype)
        if grams.size:
            for i in range(width):
                for j in range(i, width):
                    gram[i, j] = grams[m, 0, i * width + j]
                for part in range(1, grams.shape[1]):
                    for j in range(i, width):
                        gram[i, j] += grams[m, part, i * width + j]
        else:
            gram_matrix(stack[m].reshape(-1, width), gram)
        basis = vectors[m].reshape(-1)[: width * width].reshape(width, width)
        ranks[m] = leading_eigenpairs(gram, floors[m], accuracy[m], values[m], basis)


@parallel_kernel
def _reweight(
    worker: int,
    workers: int,
    stack: Array,
    widths: Array,
    vectors: Array,
    ranks: Array,
    gains: Array,
    rest: float,
    parts: int,
    out: Array,
) -> None:
    for task in range(worker, len(stack) * parts, workers):
        m, part = divmod(task, parts)
        width, rank = widths[m], ranks[m]
        matrix, target = stack[m].reshape(-1, width), out[m].reshape(-1, width)
        first, last = row_range(len(matrix), part, parts)
        basis = vectors[m].reshape(-1)[: rank * width].reshape(rank, width)
        scaled = np.empty((rank, width), stack.dtype)
        for j in range(rank):
            for i in range(width):
                scaled[j, i] = gains[m, j] * basis[j, i]

        # At a high rank, one product with the whole operator is cheaper than two thin ones.
        whole = rank * width + (last - first) * width < 2 * (last - first) * rank
        operator = np.empty((width * whole, width), stack.dtype)
        if whole:
            multiply(basis, ADJOINT, scaled, PLAIN, operator, 1.0, 0.0)
        coordinates = np.empty((_BLOCK_ROWS, rank), stack.dtype)
        product = np.empty((_BLOCK_ROWS, width), stack.dtype)
        for start in range(first, last, _BLOCK_ROWS):
            rows = min(_BLOCK_ROWS, last - start)
            block = matrix[start : start + rows]
            if whole:
                multiply(block, PLAIN, operator, PLAIN, product[:rows], 1.0, 0.0)
            else:
                multiply(block, PLAIN, basis, ADJOINT, coordinates[:rows], 1.0, 0.0)
                multiply(coordinates[:rows], PLAIN, scaled, PLAIN, product[:rows], 1.0, 0.0)
            _add_scaled(product.reshape(-1), rest, block.reshape(-1), target[start:].reshape(-1))


@kernel
def _add_scaled(a: Array, scale: float, b: Array, out: Array) -> None:
    for i in range(len(b)):
        out[i] = a[i] + scale * b[i]
