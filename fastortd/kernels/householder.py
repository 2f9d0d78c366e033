"""Reduce a Hermitian matrix to a real tridiagonal one, and bring its eigenvectors back.

LAPACK does both at under half the speed on matrices that fit in the cache. Here one pass over the
matrix applies the last reflection and multiplies by the next. Reflection k is I - tau[k] u u^H, and
u, of length k, is kept in row k.
"""

from typing import Any

import numpy as np

from .lanes import aligned_zeros, conjugate, fence, fma, lane_count, load, store, total, zeros_like
from .runtime import Array, inlined, inner

_ROWS = 4  # The triangle is packed in tiles of this many rows by one set of lanes.


@inner
def tridiagonalise(matrix: Array, scale: float, diagonal: Array, beside: Array, tau: Array) -> None:
    """Reduce `scale` times the matrix with this lower triangle, which gets the reflections."""
    width, lanes = len(matrix), lane_count(matrix)
    tiles, starts = _pack(matrix, scale)
    padded = (width + 15) // 16 * 16
    # The matrix is always `tiles` - v w^H - w v^H. All four are zero past the present size.
    u, v = aligned_zeros(padded, tau), aligned_zeros(padded, tau)
    w, y = aligned_zeros(padded, tau), aligned_zeros(padded, tau)
    for k in range(width - 1, -1, -1):
        row, squares = starts[k // _ROWS] + k % _ROWS * lanes, zeros_like(u)
        factors = -v[k], -w[k]
        for j in range(0, k + 1, lanes):
            entries = _updated(load(tiles, row + j * _ROWS), factors, load(v, j), load(w, j))
            store(u, j, conjugate(entries))
        diagonal[k] = u[k].real
        for j in range(k, min(k + lanes, padded)):
            u[j] = v[j] = w[j] = 0
        for j in range(0, k, lanes):
            squares = fma(conjugate(load(u, j)), load(u, j), squares)
        length, tau[k] = np.sqrt(total(squares).real), 0
        if k:
            beside[k] = -np.copysign(length, u[k - 1].real)
        if length > 1e-150:
            tau[k], factor = 1 - u[k - 1] / beside[k], 1 / (u[k - 1] - beside[k])
            for j in range(0, k, lanes):
                store(u, j, fma(load(u, j), factor, zeros_like(u)))
            u[k - 1] = 1
        for j in range(width):
            matrix[k, j] = u[j]

        _update_and_multiply(tiles, k, v, w, u, y)
        overlap = zeros_like(u)
        for j in range(0, k, lanes):
            overlap = fma(conjugate(load(y, j)), load(u, j), overlap)
        along = -0.5 * (tau[k].real ** 2 + tau[k].imag ** 2) * total(overlap).real
        for j in range(0, k, lanes):
            store(w, j, fma(load(u, j), along, fma(load(y, j), tau[k], zeros_like(u))))
            store(v, j, load(u, j))


@inner
def reflect(reflections: Array, tau: Array, columns: Array, out: Array) -> None:
    """Turn the tridiagonal matrix's eigenvectors into the first one's, conjugated, as rows.

    Each pass over a narrow panel applies two reflections and takes the products with the next two.
    """
    width, lanes = len(tau), lane_count(reflections)
    panel, crossings = aligned_zeros(2 * lanes * width, tau), np.empty(width, tau.dtype)
    for k in range(width - 1):
        crossing = tau[0]
        for i in range(k):
            crossing += reflections[k + 1, i].conjugate() * reflections[k, i]
        crossings[k] = -crossing
    zero, odd = zeros_like(panel), width % 2
    for first in range(0, len(out), 2 * lanes):
        count = min(2 * lanes, len(out) - first)
        for i in range(width):
            for j in range(count):
                panel[2 * lanes * i + j] = columns[i, first + j]
        left = right = zero, zero
        for k in range(odd, width + 1, 2):
            done, due = max(k - 2, 0), min(k, width - 2)
            left_sums = right_sums = zero, zero
            for i in range(min(k + 1, width) * (width > 1)):
                old = reflections[done, i], reflections[done + 1, i]
                new = reflections[due, i].conjugate(), reflections[due + 1, i].conjugate()
                left_sums = _reflected(panel, 2 * lanes * i, left, old, new, left_sums)
                right_sums = _reflected(panel, 2 * lanes * i + lanes, right, old, new, right_sums)
                fence()
            pair = -tau[due], -tau[due + 1], crossings[due]
            left, right = _shares(left_sums, pair, zero), _shares(right_sums, pair, zero)
        for j in range(count):
            for i in range(width):
                out[first + j, i] = panel[2 * lanes * i + j].conjugate()


@inner
def _pack(matrix: Array, scale: float) -> tuple[Array, Array]:
    """The tiles, and where each group of rows starts. Squares on the diagonal hold both halves."""
    width, lanes = len(matrix), lane_count(matrix)
    side = max(lanes, _ROWS)
    starts, size = np.empty((width + _ROWS - 1) // _ROWS, np.intp), 0
    for group in range(len(starts)):
        starts[group] = size
        size += (group * _ROWS // side + 1) * side * _ROWS
    tiles = aligned_zeros(np.intp(size), matrix[0])
    for i in range(width):
        row, corner = starts[i // _ROWS] + i % _ROWS * lanes, i // side * side
        for j in range(0, corner, lanes):
            store(
                tiles, row + j * _ROWS, fma(load(matrix, i * width + j), scale, zeros_like(tiles))
            )
        for j in range(corner, min(corner + side, width)):
            entry = matrix[i, j] if j <= i else matrix[j, i].conjugate()
            tiles[row + j // lanes * lanes * _ROWS + j % lanes] = scale * entry
    return tiles, starts


@inner
def _update_and_multiply(tiles: Array, size: int, v: Array, w: Array, u: Array, y: Array) -> None:
    """tiles -= v w^H + w v^H, then y = tiles @ u, on the leading `size` rows and columns."""
    lanes, zero, at = lane_count(tiles), zeros_like(tiles), 0
    for i in range(0, size, _ROWS):
        first, second = _row_factors(v, w, u, i), _row_factors(v, w, u, i + 1)
        third, fourth = _row_factors(v, w, u, i + 2), _row_factors(v, w, u, i + 3)
        a = b = c = d = zero
        for j in range(0, i + _ROWS, lanes):
            column, above = (load(v, j), load(w, j), load(u, j)), conjugate(load(y, j))
            a, above = _tile_row(tiles, at, first, column, a, above)
            b, above = _tile_row(tiles, at + lanes, second, column, b, above)
            c, above = _tile_row(tiles, at + 2 * lanes, third, column, c, above)
            d, above = _tile_row(tiles, at + 3 * lanes, fourth, column, d, above)
            if j + lanes <= i:
                store(y, j, conjugate(above))
            at += _ROWS * lanes
            fence()
        y[i], y[i + 1], y[i + 2], y[i + 3] = total(a), total(b), total(c), total(d)


@inlined
def _row_factors(v: Array, w: Array, u: Array, i: int) -> Any:
    return -v[i], -w[i], u[i].conjugate()


@inlined
def _updated(entries: Any, factors: Any, v: Any, w: Any) -> Any:
    return fma(conjugate(v), factors[1], fma(conjugate(w), factors[0], entries))


@inlined
def _tile_row(tiles: Array, at: int, factors: Any, column: Any, across: Any, above: Any) -> Any:
    entries = _updated(load(tiles, at), factors, column[0], column[1])
    store(tiles, at, entries)
    return fma(entries, column[2], across), fma(entries, factors[2], above)


@inlined
def _reflected(panel: Array, at: int, shares: Any, old: Any, new: Any, sums: Any) -> Any:
    entries = fma(shares[1], old[1], fma(shares[0], old[0], load(panel, at)))
    store(panel, at, entries)
    return fma(entries, new[0], sums[0]), fma(entries, new[1], sums[1])


@inlined
def _shares(sums: Any, pair: Any, zero: Any) -> Any:
    """How much of each of two reflections' vectors to add."""
    first = fma(sums[0], pair[0], zero)
    return first, fma(fma(first, -pair[2], sums[1]), pair[1], zero)
