"""Circular unfolding and folding, whole or a block of rows at a time.

Rotating a C-ordered tensor's modes is the transpose of one matrix: the first `lead` entries' worth
of modes, which move to the back, index its rows. The last `width` entries' worth are then the
unfolding's columns. Solvers never rotate: they fold blocks that stay in the cache.
"""

from typing import Any

import numpy as np

from .runtime import Array, inner, parallel_kernel

_TILE = 64
_index = np.uint64  # Spares the checks for negative indices, which stop loops from vectorising.


def rotate(tensor: Array, lead: int) -> Array:
    """The flat tensor with its first `lead` entries' worth of modes moved to the back."""
    if lead in (1, tensor.size):
        return tensor
    rotated = np.empty(tensor.size, tensor.dtype)
    _transpose(tensor.reshape(lead, -1), rotated)
    return rotated


def unfolded(tensor: Array, width: int, lead: int, rows: Array | None = None) -> Array:
    """The matrix that the kernels see in a flat tensor, or some of its rows.

    They take a transposed block for an adjoint, so it may be the unfolding's conjugate.
    """
    chosen: Any = slice(None) if rows is None else rows
    if not is_transposed.py_func(width, lead):
        runs = tensor.reshape(lead, -1, width // lead).swapaxes(0, 1)
        return runs[chosen].reshape(-1, width)
    fibres = tensor.reshape(-1, width, tensor.size // lead).swapaxes(1, 2)
    if rows is not None:
        fibres = fibres[np.divmod(rows, fibres.shape[1])]
    return fibres.reshape(-1, width).conj()


def set_rows(tensor: Array, width: int, lead: int, row: Array) -> None:
    """Make every row of a real unfolding equal to `row`."""
    if is_transposed.py_func(width, lead):
        tensor.reshape(-1, width, tensor.size // lead)[:] = row[:, None]
    else:
        tensor.reshape(lead, -1, width // lead)[:] = row.reshape(lead, 1, -1)


@inner
def is_transposed(width: int, lead: int) -> bool:
    """Whether the tensor is (before, width, after), so that blocks are (width, rows).

    Otherwise it is (lead, rows, width / lead), and blocks are (rows, width).
    """
    return lead >= width


@inner
def unfold_block(tensor: Array, runs: Array, block: Array) -> None:
    for there, here, length, count, far, near in runs:
        for line in range(count):
            source, target = _index(there + line * far), _index(here + line * near)
            for i in range(_index(length)):
                block[target + i] = tensor[source + i]


@inner
def fold_block(block: Array, runs: Array, tensor: Array) -> None:
    for there, here, length, count, far, near in runs:
        for line in range(count):
            target, source = _index(there + line * far), _index(here + line * near)
            for i in range(_index(length)):
                tensor[target + i] = block[source + i]


@inner
def block_runs(size: int, width: int, lead: int, start: int, stop: int) -> Array:
    """Where rows `start` to `stop` of an unfolding lie, as groups of evenly spaced runs.

    A group is its start in the tensor and in the block, the length and number of its runs, and
    their spacing in the tensor and in the block.
    """
    rows = stop - start
    if is_transposed(width, lead):
        after = size // lead
        first = start // after
        runs = np.empty(((stop - 1) // after + 1 - first, 6), np.intp)
        for b in range(first, first + len(runs)):
            left, right = max(start, b * after), min(stop, (b + 1) * after)
            there = left + b * (width - 1) * after
            _set(runs[b - first], (there, left - start, right - left, width, after, rows))
        return runs
    after, runs = width // lead, np.empty((lead, 6), np.intp)
    length, count = (rows * width, 1) if lead == 1 else (after, rows)
    for b in range(lead):
        _set(runs[b], (b * (size // lead) + start * after, b * after, length, count, after, width))
    return runs


@inner
def _set(row: Array, values: tuple[int, ...]) -> None:
    for i in range(len(values)):
        row[i] = values[i]


@parallel_kernel
def _transpose(worker: int, workers: int, matrix: Array, out: Array) -> None:
    cols, rows = matrix.shape
    source = matrix.reshape(-1)
    height = _TILE * max(_TILE // cols, 1)
    width = _TILE * _TILE // min(height, rows) if cols >= _TILE else cols
    across = (cols + width - 1) // width
    tiles, tile = across * ((rows + height - 1) // height), np.empty(_TILE * _TILE, out.dtype)
    for number in range(tiles * worker // workers, tiles * (worker + 1) // workers):
        top, left = number // across * height, number % across * width
        tall, wide = _index(min(height, rows - top)), _index(min(width, cols - left))
        for j in range(wide):
            start = _index(top) + (_index(left) + j) * _index(rows)
            for i in range(tall):
                tile[j * tall + i] = source[start + i]
        for i in range(tall):
            start = _index(left) + (_index(top) + i) * _index(cols)
            for j in range(wide):
                out[start + j] = tile[j * tall + i]
