"""Circular unfolding and folding, fused with the sums that solvers need.

Rotating a C-ordered tensor's modes is the transpose of one matrix: the modes that move to the back
index its rows.
"""

import numpy as np

from .runtime import Array, parallel_kernel

Term = tuple[float, Array]
_TILE = 64


def add_rotated(lead: int, rotated: list[Term], plain: list[Term], out: Array) -> None:
    """out = the sum of the `plain` terms, plus that of the `rotated` ones with their modes rotated.

    Arrays are flat, and the first `lead` entries' worth of modes move to the back. There are one or
    two rotated terms and up to two plain ones; `out` may be one of those.
    """
    (a, A), (b, B) = rotated[0], rotated[1] if rotated[1:] else (0.0, rotated[0][1])
    (c, C), (d, D) = (*plain, (0.0, plain[0][1] if plain else out), (0.0, out))[:2]
    weights = np.array([a, b, c, d], np.result_type(A, B, C, D))
    _add_transposed(lead, A, B, C, D, weights, bool(plain), out)


@parallel_kernel
def _add_transposed(
    worker: int,
    workers: int,
    lead: int,
    A: Array,
    B: Array,
    C: Array,
    D: Array,
    weights: Array,
    with_plain: bool,
    out: Array,
) -> None:
    a, b, c, d = weights[0], weights[1], weights[2], weights[3]
    # Unsigned indices spare the checks for negative ones, which stop loops from vectorising.
    index = np.uint64
    rows, cols = len(out) // lead, lead
    if rows == 1:
        rows, cols = cols, rows
    height = _TILE * max(_TILE // cols, 1)
    width = _TILE * _TILE // min(height, rows) if cols >= _TILE else cols
    across = (cols + width - 1) // width
    tiles, tile = across * ((rows + height - 1) // height), np.empty(_TILE * _TILE, weights.dtype)
    for number in range(tiles * worker // workers, tiles * (worker + 1) // workers):
        top, left = number // across * height, number % across * width
        tall, wide = index(min(height, rows - top)), index(min(width, cols - left))
        for j in range(wide):
            start = index(top) + (index(left) + j) * index(rows)
            if b:
                for i in range(tall):
                    tile[j * tall + i] = a * A[start + i] + b * B[start + i]
            else:
                for i in range(tall):
                    tile[j * tall + i] = a * A[start + i]
        # A single column is its own transpose, so it goes as one long row.
        lines, length, step = (index(1), tall, index(1)) if cols == 1 else (tall, wide, tall)
        for i in range(lines):
            start = index(left) + (index(top) + i) * index(cols)
            if with_plain:
                for j in range(length):
                    out[start + j] = tile[j * step + i] + c * C[start + j] + d * D[start + j]
            else:
                for j in range(length):
                    out[start + j] = tile[j * step + i]
