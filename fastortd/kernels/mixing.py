"""Inner products and linear combinations of long vectors, for Anderson acceleration."""

import numpy as np

from .runtime import Array, parallel_kernel

_BLOCK = 2048


def inner_products(vectors: Array, rows: Array) -> Array:
    """The products of `vectors[rows]` with the last of them."""
    partial = np.empty((-(-vectors.shape[1] // _BLOCK), len(rows)))
    _inner_products(vectors, rows, partial)
    return partial.sum(axis=0)


@parallel_kernel
def _inner_products(worker: int, workers: int, vectors: Array, rows: Array, partial: Array) -> None:
    blocks = len(partial)
    for block in range(blocks * worker // workers, blocks * (worker + 1) // workers):
        start = block * _BLOCK
        newest = vectors[rows[-1], start : start + _BLOCK]
        for k in range(len(rows)):
            other, total = vectors[rows[k], start:], 0.0
            for i in range(len(newest)):
                total += np.float64(newest[i]) * other[i]
            partial[block, k] = total


@parallel_kernel
def add_combination(
    worker: int, workers: int, vectors: Array, rows: Array, weights: Array, keep: int, state: Array
) -> None:
    """Add `weights @ vectors[rows]` to `state`, and store that sum in row `keep`."""
    total, stop = np.empty(_BLOCK, vectors.dtype), len(state) * (worker + 1) // workers
    for start in range(len(state) * worker // workers, stop, _BLOCK):
        target = state[start : min(start + _BLOCK, stop)]
        for i in range(len(target)):
            total[i] = 0
        for k in range(len(rows)):
            source, weight = vectors[rows[k], start:], weights[k]
            for i in range(len(target)):
                total[i] += weight * source[i]
        kept = vectors[keep, start:]
        for i in range(len(target)):
            kept[i] = total[i]
            target[i] += total[i]
