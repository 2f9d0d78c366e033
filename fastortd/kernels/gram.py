"""The Gram matrix of an unfolding, in double precision.

BLAS spends most of its time repacking a narrow matrix, so those are multiplied here.
"""

from typing import Any

import numpy as np

from .folding import block_runs, is_transposed, unfold_block
from .lanes import (
    BATCH,
    aligned_zeros,
    conjugate,
    fence,
    fma,
    lane_count,
    load,
    store,
    total,
    zeros_like,
)
from .lapack import ADJOINT, PLAIN, UPPER, herk
from .runtime import Array, inlined, inner

_ROWS, _ENTRIES, _NARROW = 192, 2**12, 160


@inner
def gram_matrix(tensor: Array, width: int, lead: int, part: int, parts: int, gram: Array) -> None:
    """The lower triangle of M^H M, flat, for one part of the rows of the unfolding M."""
    height, transposed = tensor.size // width, is_transposed(width, lead)
    first, last = height * part // parts, height * (part + 1) // parts
    step = max(_ROWS, _ENTRIES // width) * (1 + (transposed and width <= _NARROW))
    step = _padded(-((first - last) // max((last - first) // step, 1))) + 8
    stride, block = _padded(width), aligned_zeros(step * (width + 4), gram)
    sums = aligned_zeros(stride * stride, gram) if width <= _NARROW else gram
    for start in range(first, last, step):
        rows = min(step, last - start)
        runs = block_runs(tensor.size, width, lead, start, start + rows)
        if transposed:
            for i in range(len(runs)):
                runs[i, 5] = step
            for i in range(width):
                for j in range(rows, min(rows + 8, step)):
                    block[i * step + j] = 0
        unfold_block(tensor, runs, block)
        if width > _NARROW:
            side, spacing = (ADJOINT, step) if transposed else (PLAIN, width)
            keep = 1.0 if start > first else 0.0
            herk((UPPER, side, width, rows, 1.0, block, spacing, keep, gram, width))
        elif transposed:
            _add_inner_products(block, width, rows, step, sums, stride)
        else:
            _add_outer_products(block, width, rows, sums, stride)
    if width <= _NARROW:
        for i in range(width):
            for j in range(i + 1):
                gram[i * width + j] = sums[i * stride + j]


@inlined
def _padded(size: int) -> int:
    return (size + BATCH - 1) // BATCH * BATCH


@inner
def _add_outer_products(block: Array, width: int, rows: int, sums: Array, stride: int) -> None:
    """For a (rows, width) block. Tiles that overhang it spoil only the padding of `sums`."""
    lanes, zero = lane_count(block), zeros_like(block)
    for j in range(0, width, 2 * lanes):
        for i in range(j, width, 4):
            left = right = zero, zero, zero, zero
            for at in range(0, rows * width, width):
                factors = _four(block, np.uint64(at + i))
                left = _times_four(conjugate(load(block, at + j)), factors, left)
                right = _times_four(conjugate(load(block, at + j + lanes)), factors, right)
                fence()
            for k in range(4):
                at = (i + k) * stride + j
                store(sums, at, fma(conjugate(left[k]), 1.0, load(sums, at)))
                store(sums, at + lanes, fma(conjugate(right[k]), 1.0, load(sums, at + lanes)))


@inner
def _add_inner_products(
    block: Array, width: int, rows: int, step: int, sums: Array, stride: int
) -> None:
    """For a (width, rows) block whose lines are `step` apart, and padded with zeros."""
    lanes, zero = lane_count(block), zeros_like(block)
    for i in range(0, width, 4):
        for j in range(0, min(i + 4, width), 3):
            a = b = c = zero, zero, zero, zero
            for k in range(0, rows, lanes):
                at, other = i * step + k, j * step + k
                factors = (
                    load(block, at),
                    load(block, at + step),
                    load(block, at + 2 * step),
                    load(block, at + 3 * step),
                )
                a = _times_four(conjugate(load(block, other)), factors, a)
                b = _times_four(conjugate(load(block, other + step)), factors, b)
                c = _times_four(conjugate(load(block, other + 2 * step)), factors, c)
                fence()
            for k in range(4):
                at = (i + k) * stride + j
                sums[at] += total(a[k])
                if j + 1 < width:
                    sums[at + 1] += total(b[k])
                if j + 2 < width:
                    sums[at + 2] += total(c[k])


@inlined
def _four(block: Array, at: Any) -> Any:
    return block[at], block[at + np.uint64(1)], block[at + np.uint64(2)], block[at + np.uint64(3)]


@inlined
def _times_four(lanes: Any, factors: Any, sums: Any) -> Any:
    return (
        fma(lanes, factors[0], sums[0]),
        fma(lanes, factors[1], sums[1]),
        fma(lanes, factors[2], sums[2]),
        fma(lanes, factors[3], sums[3]),
    )
