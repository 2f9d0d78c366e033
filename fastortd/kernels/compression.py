"""Shorten the rows of wide matrices without changing their inner products (an LQ factorisation)."""

import numpy as np

from .lapack import LEFT, PLAIN, geqrf, unmqr
from .runtime import Array, parallel_kernel


class Compression:
    """The rows of each matrix in a (count, rows, width) stack, in a basis of their own span.

    `stack` is overwritten. One that is not wide is left as it is.
    """

    def __init__(self, stack: Array) -> None:
        count, rows, self.width = stack.shape
        self.compressed = stack
        if rows < self.width:
            self._reflectors, self._scalars = stack, np.empty((count, rows), stack.dtype)
            _factorise(stack, self._scalars)
            self.compressed = np.tril(stack[:, :, :rows])

    def expand(self, vectors: Array) -> Array:
        """Rows in the short basis, (count, any, short), back in the original one."""
        count, number, short = vectors.shape
        if short == self.width:
            return vectors
        expanded = np.zeros((count, number, self.width), vectors.dtype)
        expanded[:, :, :short] = vectors
        _reflect(self._reflectors, self._scalars, expanded)
        return expanded


@parallel_kernel
def _factorise(worker: int, workers: int, stack: Array, scalars: Array) -> None:
    for m in range(worker, len(stack), workers):
        _, rows, width = stack.shape
        work, info = np.empty(64 * rows, stack.dtype), np.empty(1, np.int32)
        geqrf((width, rows, stack[m], width, scalars[m], work, work.size, info))


@parallel_kernel
def _reflect(worker: int, workers: int, reflectors: Array, scalars: Array, vectors: Array) -> None:
    for m in range(worker, len(vectors), workers):
        _, number, width = vectors.shape
        work, info = np.empty(64 * number + 4160, vectors.dtype), np.empty(1, np.int32)
        Q, rows = reflectors[m], scalars.shape[1]
        unmqr(
            (
                LEFT,
                PLAIN,
                width,
                number,
                rows,
                Q,
                width,
                scalars[m],
                vectors[m],
                width,
                work,
                work.size,
                info,
            )
        )
