"""Circular unfolding and folding, fused with the sums that the solver needs.

Rotating a C-ordered tensor's modes is the transpose of one matrix: the modes that move to the back
index its rows.
"""

from .runtime import Array, kernel, parallel_kernel

_TILE = 32


@kernel
def _tile_shape(rows: int, cols: int) -> tuple[int, int, int, int]:
    """Tile height and width for writing a (rows, cols) matrix, the tiles per row, and in all."""
    width = cols if rows == 1 else _TILE * max(_TILE // rows, 1)
    width, height = min(width, 4096), _TILE * max(_TILE // cols, 1)
    across = (cols + width - 1) // width
    return height, width, across, across * ((rows + height - 1) // height)


@parallel_kernel
def add_transposed(
    worker: int, workers: int, A: Array, a: float, B: Array, b: float, base: Array, out: Array
) -> None:
    """out = base + (a * A + b * B).T"""
    rows, cols = out.shape
    height, width, across, tiles = _tile_shape(rows, cols)
    for tile in range(tiles * worker // workers, tiles * (worker + 1) // workers):
        top, left = tile // across * height, tile % across * width
        lower_a, lower_b = A[left:], B[left:]
        for i in range(top, min(top + height, rows)):
            target, start = out[i, left : left + width], base[i, left:]
            for j in range(len(target)):
                target[j] = start[j] + a * lower_a[j, i] + b * lower_b[j, i]


@parallel_kernel
def move_towards(
    worker: int, workers: int, T: Array, Z: Array, relaxation: float, P: Array
) -> None:
    """P = relaxation * (T.T - (Z - P))"""
    rows, cols = P.shape
    height, width, across, tiles = _tile_shape(rows, cols)
    for tile in range(tiles * worker // workers, tiles * (worker + 1) // workers):
        top, left = tile // across * height, tile % across * width
        lower = T[left:]
        for i in range(top, min(top + height, rows)):
            target, state = P[i, left : left + width], Z[i, left:]
            for j in range(len(target)):
                target[j] = relaxation * (lower[j, i] - state[j] + target[j])


@parallel_kernel
def transpose(worker: int, workers: int, A: Array, out: Array) -> None:
    """out = A.T"""
    rows, cols = out.shape
    height, width, across, tiles = _tile_shape(rows, cols)
    for tile in range(tiles * worker // workers, tiles * (worker + 1) // workers):
        top, left = tile // across * height, tile % across * width
        lower = A[left:]
        for i in range(top, min(top + height, rows)):
            target = out[i, left : left + width]
            for j in range(len(target)):
                target[j] = lower[j, i]
